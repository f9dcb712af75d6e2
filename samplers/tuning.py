"""What warm-up decides between its stages. Within a stage, the kernel adapts by itself."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from samplers import estimation
from samplers.coordinates import Coordinates
from samplers.kernel import layout
from samplers.meeting import affordable_transitions, batch_moments
from samplers.metric import Metric
from samplers.particle import Particle
from samplers.restarts import log_mass_bounds
from samplers.warmup import EXTRA_WINDOW, Stage
from samplers.window import Window

_LARGEST_DENSE = 10_000
_STIFF_SHARES, _STRAIGHT, _SHARP_BEND = (0.01, 0.04), 1.1, 2.0
# A window's two stages may differ by this many standard deviations, and this much in log scale.
_DRIFT, _RESCALING = 2.3, 1.0
_FEWEST_TO_WEIGH = 40


class Tuner:
    """Takes a particle through `stages`, and fits its coordinates, metric and step size."""

    def __init__(
        self,
        particle: Particle,
        stages: tuple[Stage, ...],
        metric: str,
        coordinates: Coordinates | None,
    ) -> None:
        if metric == "dense" and particle.dim > _LARGEST_DENSE:
            raise ValueError(
                f"A dense metric in {particle.dim} dimensions would need "
                f"{particle.dim**2 * 8e-9:.1f} GB for each chain. Use metric='lowrank' or 'auto'."
            )
        self._particle, self._stages = particle, stages
        self._wanted_metric, self._coordinates = metric, coordinates
        self.last_window_end = max((s.end for s in stages if s.learns_metric), default=0)
        self._window = Window(particle, self.last_window_end * 2 // 3)

    def stage(self) -> Stage | None:
        """Return the stage that the next iteration belongs to, or None after warm-up."""
        iteration = self._particle.state.iteration
        if self._particle.adaptation.extra_pending:
            return next(stage for stage in self._stages if stage.end == iteration)
        return next((stage for stage in self._stages if stage.end > iteration), None)

    def finish(self, stage: Stage) -> None:
        """Draw the conclusions from a stage that has just ended."""
        adaptation = self._particle.adaptation
        if stage.averages_step_size:
            self._settle_step_size()
        if not stage.learns_metric:
            return
        is_last = stage.end == self.last_window_end
        with np.errstate(all="ignore"):
            if is_last:
                self._weigh_mode()
                cost = self._mean_steps() * self._particle.step_cost
                adaptation.most_transitions = affordable_transitions(cost)
                if adaptation.extra_iterations < adaptation.extra_allowed and self._is_unsettled():
                    adaptation.extra_pending = EXTRA_WINDOW
            self._tune_coordinates()
            bend = 1.0 if self._wanted_metric == "diag" else self._refit_metric(is_last)
        if is_last and not adaptation.extra_pending:
            self._guard_against_divergences(bend)
        self._window.slide()

    def save(self) -> dict[str, Any]:
        """Return the window for as long as it is needed, and what the chains' meeting needs."""
        iteration, window = self._particle.state.iteration, self._window
        if not (self.last_window_end and 0 < iteration <= self.last_window_end + 1):
            return {}
        if iteration <= self.last_window_end or not self._particle.adaptation.extra_allowed:
            return window.save()
        draws = window.latest(len(window))[0]
        if self._coordinates:
            draws = self._coordinates.to_original(np.ascontiguousarray(draws))[0]
        return window.save() | batch_moments(draws)

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Undo `save`."""
        if "history" in saved:
            self._window.restore(saved)

    def _is_unsettled(self) -> bool:
        """Return whether the chain is still drifting, or its scales are still changing."""
        shift, rescaling = self._window.change()
        # More of the same would not help a chain that has frozen.
        return math.isfinite(shift) and (shift > _DRIFT or rescaling > _RESCALING)

    def _weigh_mode(self) -> None:
        adaptation = self._particle.adaptation
        count = adaptation.next_window_count
        bounds = math.nan, math.nan
        if count >= _FEWEST_TO_WEIGH:
            bounds = log_mass_bounds(self._window, adaptation.window_log_density / count)
        adaptation.least_log_mass, adaptation.most_log_mass = bounds

    def _settle_step_size(self) -> None:
        adaptation = self._particle.adaptation
        step_size = math.exp(adaptation.log_step_size_sum / adaptation.log_step_size_count)
        # One stage sees only a part of a target whose curvature varies. The stage before it counts
        # too, unless a new metric has changed the step size beyond comparison.
        if step_size / 2 < adaptation.settled_step_size < step_size * 2:
            step_size = math.sqrt(step_size * adaptation.settled_step_size)
        self._particle.state.step_size = adaptation.settled_step_size = step_size
        adaptation.log_step_size_sum = adaptation.log_step_size_count = 0

    def _guard_against_divergences(self, bend: float) -> None:
        """Halve the rejection rate aimed for, at each sign of a funnel.

        The signs are trajectories that diverged or needed much smaller steps, and a sharp bend.
        Warm-up may not have seen the narrow end, which a chain with long steps is slow to leave.
        """
        adaptation = self._particle.adaptation
        stiff_share = adaptation.window_divergences / adaptation.next_window_count
        if signs := sum(stiff_share > share for share in _STIFF_SHARES) + (bend > _SHARP_BEND):
            adaptation.target_accept = 1 - (1 - adaptation.target_accept) / 2**signs
            adaptation.settled_step_size = 0.0

    def _tune_coordinates(self) -> None:
        """Let the density choose new coordinates, and carry the particle and window over."""
        particle, window, coordinates = self._particle, self._window, self._coordinates
        if coordinates is None:
            return
        before, position = coordinates.tuning.copy(), particle.vectors[layout.POSITION].copy()
        if (carried := coordinates.tune(*window.latest(len(window)))) is None:
            return
        particle.use(coordinates.density)
        value, gradient = particle.move_to(carried[0][-1])
        if not (
            math.isfinite(value) and np.isfinite(gradient).all() and np.isfinite(carried).all()
        ):
            coordinates.tuning[...] = before
            particle.use(coordinates.density)
            particle.move_to(position)
            return
        window.replace(*carried)
        fitted = np.divide(*window.variances()) ** 0.25
        np.copyto(particle.vectors[layout.SCALE], fitted, where=(fitted > 0) & (fitted < np.inf))
        particle.metric, particle.adaptation.needs_step_size = Metric(), True

    def _refit_metric(self, is_last: bool) -> float:
        """Choose a metric from the window. Return the target's bend, or 1 if nothing changes."""
        particle = self._particle
        count = estimation.affordable_draws(len(self._window), particle.dim, self._budget(is_last))
        # A metric from fewer draws than the present one would probably be worse.
        if count == 0 or count < particle.metric.draws:
            return 1.0
        spectrum = estimation.estimate(*self._window.latest(count), particle.vectors[layout.SCALE])
        if spectrum is None:
            return 1.0
        metric = estimation.choose(spectrum, self._wanted_metric, particle.target.cost)
        # A chain that stays diagonal is left exactly as metric="diag" would have it.
        if metric.kind == particle.metric.kind == "diag":
            return 1.0
        particle.metric = metric if metric.kind == "diag" else metric._replace(draws=count)
        particle.vectors[layout.SCALE] = spectrum.scale
        particle.adaptation.needs_step_size = True
        if is_last and metric.kind != "diag" and spectrum.bend < _STRAIGHT:
            # However slow the window was, this metric mends it, so repeats are worth nothing.
            particle.adaptation.most_transitions = 1
        return spectrum.bend

    def _mean_steps(self) -> float:
        adaptation = self._particle.adaptation
        return adaptation.window_steps / adaptation.next_window_count

    def _budget(self, is_last: bool) -> float:
        particle = self._particle
        if is_last and self._wanted_metric != "auto":
            return math.inf
        return estimation.budget(
            particle.dim,
            steps=self._mean_steps(),
            step_cost=particle.step_cost,
            misfit=math.sqrt(np.multiply(*self._window.variances()).max()),
            early_at=None if is_last else particle.state.iteration,
        )
