"""One chain: its state, and the Python that runs between the stages of its warm-up."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from samplers import estimation
from samplers.density import Density, NativeDensity, NativeTarget, PythonTarget
from samplers.kernel import layout
from samplers.kernel.cache import load_kernel
from samplers.metric import Metric, leapfrog_cost
from samplers.settings import HMC, NUTS, warmup_draws
from samplers.start import find_start
from samplers.warmup import Stage, schedule

_HISTORY_NUMBERS = 2**22
_LARGEST_DENSE = 10_000
_SHARP_BEND = 2.0

# The names under which a chain saves its state. Stored runs rely on them.
_NUMBERS = tuple(field[0] for field in layout.State._fields_)
_VECTORS = {"position": layout.POSITION, "gradient": layout.GRADIENT, "scale": layout.SCALE}
_WINDOWS = {
    "window": slice(layout.WINDOW, layout.WINDOW + layout.WINDOW_ROWS),
    "next_window": slice(layout.NEXT_WINDOW, layout.NEXT_WINDOW + layout.WINDOW_ROWS),
}


class Chain:
    """A Markov chain that advances any number of iterations at a time, to the same draws.

    It starts from a generator and `init`, or goes on from what `save` returned. Setting `stop`
    ends `advance` within one gradient, and undoes the unfinished draw.
    """

    def __init__(
        self,
        density: Density,
        dim: int,
        sampler: NUTS | HMC,
        origin: np.random.Generator | Mapping[str, Any],
        init: Any = None,
        stop: ctypes.c_int64 | None = None,
    ) -> None:
        self._kernel = load_kernel()
        self._stop = ctypes.c_int64(0) if stop is None else stop
        self._target = (
            NativeTarget(density)
            if isinstance(density, NativeDensity)
            else PythonTarget(density, dim, self._stop)
        )
        self._recordings: list[tuple[int, int, np.ndarray, np.ndarray]] = []
        self._frame = frame = layout.Frame(
            dim=dim,
            blocks=layout.count_blocks(dim),
            density=self._target.address,
            workspace=self._target.workspace_address,
            stop=ctypes.addressof(self._stop),
            warmup=warmup_draws(sampler),
            step_size=1.0,
            needs_step_size=True,
        )
        self._stages = schedule(frame.warmup)
        self._configure(sampler)

        table = layout.aligned_zeros(layout.LEVELS + layout.LEVEL_ROWS * self._max_depth, dim)
        self.vectors = table[: layout.STATE_ROWS, :dim]
        frame.vectors = table.ctypes.data
        self._last_window_end = max((s.end for s in self._stages if s.learns_metric), default=0)
        length = min(self._last_window_end * 2 // 3, max(48, _HISTORY_NUMBERS // dim))
        self.history = np.zeros((0 if self._wanted_metric == "diag" else length, 2, dim))
        frame.history, frame.history_length = self.history.ctypes.data, len(self.history)
        self.metric = Metric()
        if isinstance(origin, Mapping):
            self._restore(origin)
        else:
            self._start(origin, init)

    def _start(self, rng: np.random.Generator, init: Any) -> None:
        frame = self._frame
        self.move_to(find_start(self.move_to, frame.dim, init, rng))
        words = rng.bit_generator.random_raw(4).tolist()
        frame.random_0, frame.random_1, frame.random_2, frame.random_3 = words
        # Where the gradient is steep, the target is probably narrow.
        steepness = np.abs(self.vectors[layout.GRADIENT]) if self._last_window_end else 0.0
        self.vectors[layout.SCALE] = (1 + steepness) ** -0.5

    def save(self) -> dict[str, Any]:
        """Return a copy of all that changes, as numbers, strings and arrays by name."""
        state = {name: getattr(self._frame, name) for name in _NUMBERS}
        state |= {name: self.vectors[row].copy() for name, row in _VECTORS.items()}
        state |= self.metric.save(self._frame.dim)
        if 0 < self.iteration < self._last_window_end:
            state |= {name: self.vectors[rows].copy() for name, rows in _WINDOWS.items()}
            state["history"] = self.history[: self.iteration].copy()
        return state

    def _restore(self, state: Mapping[str, Any]) -> None:
        for name in _NUMBERS:
            setattr(self._frame, name, state[name])
        for name, row in _VECTORS.items():
            self.vectors[row] = state[name]
        self.metric = Metric.restore(state)
        if "history" in state:
            for name, rows in _WINDOWS.items():
                self.vectors[rows] = state[name]
            self.history[: self.iteration] = state["history"]

    def _configure(self, sampler: NUTS | HMC) -> None:
        frame = self._frame
        tuning = sampler if isinstance(sampler, NUTS) else NUTS()
        self._max_depth, self._wanted_metric = tuning.max_depth, tuning.metric
        if tuning.metric == "dense" and frame.dim > _LARGEST_DENSE:
            raise ValueError(
                f"A dense metric in {frame.dim} dimensions would need "
                f"{frame.dim**2 * 8e-9:.1f} GB for each chain. Use metric='lowrank' or 'auto'."
            )
        frame.target_accept = tuning.target_accept
        if isinstance(sampler, HMC):
            frame.transition, frame.mean_steps = layout.TRANSITION_HMC, sampler.n_steps
            if sampler.step_size is not None:
                frame.step_size, frame.needs_step_size = sampler.step_size, False
                self._stages = (Stage(frame.warmup),)

    @property
    def iteration(self) -> int:
        """How many iterations are finished, warm-up included."""
        return self._frame.iteration

    @property
    def divergences(self) -> int:
        """How many iterations after warm-up diverged."""
        return self._frame.divergences

    @property
    def gradient_evaluations(self) -> int:
        """How often the density was called."""
        return self._frame.gradient_evaluations

    @property
    def step_cost(self) -> float:
        """An estimate of one leapfrog step in nanoseconds, gradient included."""
        metric = self.metric
        return self._target.cost + leapfrog_cost(metric.kind, self._frame.dim, metric.rank)

    def move_to(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Continue from `position`, and return the density and its gradient there.

        Call it with the current position after the density itself has changed.
        """
        position = np.ascontiguousarray(position, dtype=float)
        self.vectors[layout.POSITION] = position
        value, gradient = self._target.evaluate(position)
        self._frame.gradient_evaluations += 1
        self._frame.log_density, self.vectors[layout.GRADIENT] = value, gradient
        return value, gradient

    def record(self, positions: np.ndarray, stats: np.ndarray, first: int, thin: int = 1) -> None:
        """Fill contiguous float64 rows with every `thin`-th draw from iteration `first`."""
        unfinished = [r for r in self._recordings if r[0] + r[1] * len(r[2]) > self.iteration]
        self._recordings = [*unfinished, (first, thin, positions, stats)]

    def advance(self, iterations: int) -> None:
        """Run this many more iterations, or fewer if `stop` is set."""
        frame = self._frame
        goal = frame.iteration + iterations
        while frame.iteration < goal and not self._stop.value:
            stage = next((s for s in self._stages if s.end > frame.iteration), None) or Stage(goal)
            frame.until = min(goal, stage.end)
            frame.gain, frame.max_depth = stage.gain, min(stage.max_depth, self._max_depth)
            frame.learns_metric = stage.learns_metric
            frame.averages_step_size = stage.averages_step_size
            self._attach_metric()
            self._attach_recording()
            self._kernel(ctypes.addressof(frame))
            self._target.raise_pending()
            if frame.iteration == stage.end:
                self._finish(stage)

    def _attach_metric(self) -> None:
        frame, metric = self._frame, self.metric
        frame.metric_kind = layout.METRIC_KINDS.index(metric.kind)
        if metric.kind != "diag":
            frame.rank_blocks = layout.count_blocks(metric.rank)
            frame.first_matrix = metric.first.ctypes.data
            frame.second_matrix = metric.second.ctypes.data

    def _attach_recording(self) -> None:
        """Point the kernel at the recording for this iteration, and stop it at the next edge."""
        frame = self._frame
        frame.thin = 0
        for first, thin, positions, stats in self._recordings:
            end = first + thin * len(positions)
            if frame.iteration < first:
                frame.until = min(frame.until, first)
            elif frame.iteration < end:
                frame.until = min(frame.until, end)
                frame.first_recorded, frame.thin = first, thin
                frame.positions, frame.statistics = positions.ctypes.data, stats.ctypes.data

    def _finish(self, stage: Stage) -> None:
        frame = self._frame
        if stage.averages_step_size:
            self._settle_step_size()
        if stage.learns_metric:
            with np.errstate(all="ignore"):
                bend = 1.0 if self._wanted_metric == "diag" else self._refit_metric()
            if stage.end == self._last_window_end:
                self._guard_against_divergences(bend)
            newer = self.vectors[_WINDOWS["next_window"]]
            self.vectors[_WINDOWS["window"]] = newer
            newer.fill(0)
            frame.window_count = frame.next_window_count
            frame.next_window_count = frame.window_steps = frame.window_divergences = 0

    def _settle_step_size(self) -> None:
        frame = self._frame
        step_size = math.exp(frame.log_step_size_sum / frame.log_step_size_count)
        # One stage sees only a part of a target whose curvature varies. The stage before it counts
        # too, unless a new metric has changed the step size beyond comparison.
        if step_size / 2 < frame.settled_step_size < step_size * 2:
            step_size = math.sqrt(step_size * frame.settled_step_size)
        frame.step_size = frame.settled_step_size = step_size
        frame.log_step_size_sum = frame.log_step_size_count = 0

    def _guard_against_divergences(self, bend: float) -> None:
        """Halve the rejection rate aimed for, at each sign of a funnel.

        The warm-up may not have seen its narrow end, where a step that is too long leaves a chain
        stuck.
        """
        frame = self._frame
        if signs := (frame.window_divergences > 0) + (bend > _SHARP_BEND):
            frame.target_accept = 1 - (1 - frame.target_accept) / 2**signs
            frame.settled_step_size = 0.0

    def _refit_metric(self) -> float:
        """Choose a metric from the window. Return the target's bend, or 1 if nothing changes."""
        frame = self._frame
        available = min(frame.window_count, len(self.history))
        count = estimation.affordable_draws(available, frame.dim, self._estimation_budget())
        # A metric from fewer draws than the present one would probably be worse.
        if count == 0 or count < self.metric.draws:
            return 1.0
        window = self.history[
            np.arange(frame.iteration - count, frame.iteration) % len(self.history)
        ]
        spectrum = estimation.estimate(window[:, 0], window[:, 1], self.vectors[layout.SCALE])
        if spectrum is None:
            return 1.0
        metric = estimation.choose(spectrum, self._wanted_metric, self._target.cost)
        # A chain that stays diagonal is left exactly as metric="diag" would have it.
        if metric.kind == self.metric.kind == "diag":
            return 1.0
        self.metric = metric if metric.kind == "diag" else metric._replace(draws=count)
        self.vectors[layout.SCALE] = spectrum.scale
        frame.needs_step_size = True
        return spectrum.bend

    def _estimation_budget(self) -> float:
        frame = self._frame
        is_last = frame.iteration == self._last_window_end
        if is_last and self._wanted_metric != "auto":
            return math.inf
        squares = self.vectors[layout.WINDOW + 1] * self.vectors[layout.WINDOW + 3]
        return estimation.budget(
            frame.dim,
            steps=frame.window_steps / frame.next_window_count,
            step_cost=self.step_cost,
            misfit=math.sqrt(squares.max()) / frame.window_count,
            early_at=None if is_last else frame.iteration,
        )
