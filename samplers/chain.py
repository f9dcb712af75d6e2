"""One chain of NUTS or HMC: how it starts, advances, records its draws and saves its state."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from samplers.coordinates import Coordinates, TunableDensity
from samplers.density import Density
from samplers.kernel import layout
from samplers.metric import Metric
from samplers.particle import Particle
from samplers.settings import HMC, NUTS, warmup_draws
from samplers.start import find_start
from samplers.tuning import Tuner
from samplers.warmup import MOST_EXTRA, Stage, schedule

# Before this iteration, a chain may pass through any region on its way from the start.
_UNDER_WAY = 100


class Chain:
    """A Markov chain that advances any number of iterations at a time, to the same draws.

    It starts from a generator and `init`, or goes on from what `save` returned. Setting `stop`
    ends `advance` within one gradient, and undoes the unfinished draw. If the density `has_edges`,
    where it drops to zero by design, a trajectory that meets one ends without a divergence.
    A chain that `has_run_away` late in warm-up is beyond saving, and goes on in single steps.
    """

    #: How many iterations are finished and recorded, warm-up included.
    iteration: int

    def __init__(
        self,
        density: Density | TunableDensity,
        dim: int,
        sampler: NUTS | HMC,
        origin: np.random.Generator | Mapping[str, Any],
        init: Any = None,
        stop: ctypes.c_int64 | None = None,
        has_edges: bool = False,
        has_run_away: Callable[[np.ndarray], bool] | None = None,
    ) -> None:
        self._has_run_away = has_run_away
        self._coordinates: Coordinates | None = None
        if isinstance(density, TunableDensity):
            if not isinstance(origin, Mapping) or "tuning" in origin:
                self._coordinates = density.coordinates()
            density = self._coordinates.density if self._coordinates else density.original
        settings = sampler if isinstance(sampler, NUTS) else NUTS()
        self._max_depth, self._warmup = settings.max_depth, warmup_draws(sampler)
        self._recordings: list[tuple[int, int, np.ndarray, np.ndarray]] = []
        stop = ctypes.c_int64(0) if stop is None else stop
        self._particle = particle = Particle(density, dim, settings.max_depth, stop)
        self.vectors = particle.vectors
        particle.state.step_size, particle.adaptation.needs_step_size = 1.0, True
        particle.adaptation.target_accept = settings.target_accept
        particle.adaptation.extra_allowed = MOST_EXTRA if sampler.warmup is None else 0
        particle.state.has_edges = has_edges
        stages = schedule(self._warmup)
        if isinstance(sampler, HMC):
            particle.orders.transition = layout.TRANSITION_HMC
            particle.orders.mean_steps = sampler.n_steps
            if sampler.step_size is not None:
                particle.state.step_size = sampler.step_size
                particle.adaptation.needs_step_size, stages = False, (Stage(self._warmup),)
        self._tuner = Tuner(particle, stages, settings.metric, self._coordinates)
        if isinstance(origin, Mapping):
            self.restore(origin)
        else:
            self._start(origin, init)

    def _start(self, rng: np.random.Generator, init: Any) -> None:
        state, self.iteration = self._particle.state, 0
        self.move_to(find_start(self.move_to, self._particle.dim, init, rng))
        words = rng.bit_generator.random_raw(4).tolist()
        state.random_0, state.random_1, state.random_2, state.random_3 = words
        # Where the gradient is steep, the target is probably narrow.
        steepness = np.abs(self.vectors[layout.GRADIENT]) if self._tuner.last_window_end else 0.0
        self.vectors[layout.SCALE] = (1 + steepness) ** -0.5

    def save(self) -> dict[str, Any]:
        """Return a copy of all that changes, as numbers, strings and arrays by name."""
        saved = self._particle.save() | self._tuner.save()
        if coordinates := self._coordinates:
            saved["tuning"], saved["tuned_position"] = coordinates.tuning.copy(), saved["position"]
            saved["position"] = coordinates.to_original(saved["position"][None])[0][0]
        return saved

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Go on from what a chain of the same density and sampler saved."""
        if self._coordinates:
            self._coordinates.tuning[...] = saved["tuning"]
            self._particle.use(self._coordinates.density)
            saved = {**saved, "position": saved["tuned_position"]}
        self._particle.restore(saved)
        self._tuner.restore(saved)
        self.iteration = saved["iteration"]

    @property
    def divergences(self) -> int:
        """How many iterations after warm-up diverged."""
        return self._particle.state.divergences

    @property
    def gradient_evaluations(self) -> int:
        """How often the density was called."""
        return self._particle.state.gradient_evaluations

    @property
    def metric(self) -> Metric:
        """The part of the present metric that mixes coordinates."""
        return self._particle.metric

    @property
    def step_cost(self) -> float:
        """An estimate of one leapfrog step in nanoseconds, gradient included."""
        return self._particle.step_cost

    def move_to(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Continue from `position`, and return the density and gradient that the chain sees there.

        Call it with the current position after the density itself has changed.
        """
        if self._coordinates:
            position = self._coordinates.from_original(position)
        return self._particle.move_to(position)

    def record(self, positions: np.ndarray, stats: np.ndarray, first: int, thin: int = 1) -> None:
        """Fill contiguous float64 rows with every `thin`-th draw from iteration `first`."""
        unfinished = [r for r in self._recordings if r[0] + r[1] * len(r[2]) > self.iteration]
        self._recordings = [*unfinished, (first, thin, positions, stats)]

    def advance(self, iterations: int) -> None:
        """Run this many more iterations, or fewer if `stop` is set."""
        particle, orders = self._particle, self._particle.orders
        goal = self.iteration + iterations
        while self.iteration < goal and not particle.stop.value:
            stage = self._tuner.stage() or Stage(goal)
            is_extra = particle.adaptation.extra_pending > 0
            orders.until = goal if is_extra else min(goal, stage.end)
            orders.refines = stage.refines
            orders.gain, orders.max_depth = stage.gain, min(stage.max_depth, self._max_depth)
            if particle.adaptation.has_run_away:
                orders.max_depth, orders.refines = 1, False
            orders.learns_metric = stage.learns_metric
            orders.averages_step_size = stage.averages_step_size
            orders.counts_divergences = self.iteration >= self._warmup
            self._run_and_record()
            self.iteration = particle.state.iteration
            particle.target.raise_pending()
            if self.iteration == stage.end and not particle.adaptation.extra_pending:
                self._tuner.finish(stage)
                if stage.learns_metric and self.iteration >= _UNDER_WAY and self._has_run_away:
                    particle.adaptation.has_run_away |= self._has_run_away(self.save()["position"])

    def _run_and_record(self) -> None:
        """Run the kernel with the recording for this iteration, as far as its next edge."""
        particle, start = self._particle, self.iteration
        orders, output, rows = particle.orders, particle.output, None
        output.thin = 0
        for first, thin, positions, stats in self._recordings:
            end = first + thin * len(positions)
            if start < first:
                orders.until = min(orders.until, first)
            elif start < end:
                orders.until = min(orders.until, end)
                output.first, output.thin, rows = first, thin, (positions, stats)
                output.positions, output.statistics = positions.ctypes.data, stats.ctypes.data
        particle.run()
        if self._coordinates and rows:
            ends = ((at - output.first) // output.thin for at in (start, particle.state.iteration))
            new = slice(*ends)
            positions, stats = rows[0][new], rows[1][new]
            if len(positions):
                positions[:], log_jacobians = self._coordinates.to_original(positions)
                stats[:, 0] -= log_jacobians
