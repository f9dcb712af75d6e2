"""Adaptive random-walk Metropolis, which needs no gradient."""

import ctypes
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from samplers.density import NativeDensity, NativeTarget
from samplers.settings import MH, warmup_draws
from samplers.start import find_start
from samplers.stepping import SteppingChain

# A walk in more dimensions could not learn correlations in any reasonable warm-up.
_LARGEST_DENSE = 100


def acceptance_target(dim: int) -> float:
    """Return about the best acceptance rate for a normal target: 0.44, falling to 0.234."""
    return 0.234 + 0.206 / dim


def adaptation_gain(iteration: int, warmup: int) -> float:
    """Return how strongly an iteration tunes the proposals: from 1 down to 0 after warm-up."""
    return (1 - iteration / warmup) ** 2 if iteration < warmup else 0.0


class MetropolisChain(SteppingChain):
    """A walk with normal steps. Its statistics are `lp` and `acceptance_rate`.

    `density` returns a log density, alone or with a gradient that is ignored. During warm-up each
    step stretches the proposal along its own direction if it was likelier to be accepted than the
    target rate, and shrinks it if not (after Vihola, 2012). This learns scales and correlations
    from acceptance alone, so it also suits a density that changes between steps.
    """

    def __init__(
        self,
        density: NativeDensity | Callable[[np.ndarray], Any],
        dim: int,
        sampler: MH,
        origin: np.random.Generator | Mapping[str, Any],
        init: Any = None,
        stop: ctypes.c_int64 | None = None,
    ) -> None:
        super().__init__(origin, stop)
        is_native = isinstance(density, NativeDensity)
        self._density: Any = NativeTarget(density).evaluate if is_native else density  # type: ignore[arg-type]
        self._warmup = warmup_draws(sampler)
        self._acceptance_rate = math.nan
        if isinstance(origin, Mapping):
            self._log_density, self._factor = origin["log_density"], np.array(origin["factor"])
        else:
            find_start(self.move_to, dim, init, self.rng)
            self._factor = (np.eye(dim) if dim <= _LARGEST_DENSE else np.ones(dim)) / dim**0.5

    def move_to(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Continue from `position`, and return the density there and an empty gradient."""
        self.position = np.array(position, float)
        self._log_density = self._evaluate(self.position)
        return self._log_density, np.zeros(0)

    def step(self) -> None:
        factor, noise = self._factor, self.rng.standard_normal(len(self.position))
        jump = factor @ noise if factor.ndim == 2 else factor * noise
        proposal = self.position + jump
        value = self._evaluate(proposal)
        rate = math.exp(min(0.0, value - self._log_density)) if math.isfinite(value) else 0.0
        if self.rng.random() < rate:
            self.position, self._log_density = proposal, value
        self._acceptance_rate = rate
        if gain := adaptation_gain(self.iteration, self._warmup):
            excess = gain * (rate - acceptance_target(len(noise)))
            along = math.expm1(excess) * noise / (noise @ noise)
            factor += np.outer(jump, along) if factor.ndim == 2 else jump * along
            factor *= math.exp(excess / 4)  # All directions together, which is quicker at first.

    def statistics(self) -> tuple[float, float]:
        return self._log_density, self._acceptance_rate

    def save(self) -> dict[str, Any]:
        return super().save() | {"log_density": self._log_density, "factor": self._factor.copy()}

    def _evaluate(self, position: np.ndarray) -> float:
        result = self._density(position.copy())
        return float(result[0] if isinstance(result, tuple | list) else result)
