"""Adaptive random-walk Metropolis, which needs no gradient."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from samplers.sampler import Sampler
from samplers.settings import require_count
from samplers.target import Target
from samplers.threads import State

# A walk in more dimensions could not learn correlations in any reasonable warm-up.
_LARGEST_DENSE = 100


def acceptance_target(dim: int) -> float:
    """Return about the best acceptance rate for a normal target: 0.44, falling to 0.234."""
    return 0.234 + 0.206 / dim


@dataclass(frozen=True)
class MH(Sampler):
    """Random-walk Metropolis, for models that have no gradient. It needs many draws.

    During warm-up each step stretches the proposal along its own direction if it was likelier to
    be accepted than the target rate, and shrinks it if not (after Vihola, 2012). This learns from
    acceptance alone, so it also suits a density that changes between steps.

    Args:
        warmup: how many draws tune the size and shape of the proposals; None is 2000.
    """

    warmup: int | None = None

    statistics = {"acceptance_rate": np.float64}
    takes_integers = True  # In a model they get a walk of their own, by whole steps.
    _default_warmup = 2000

    def __post_init__(self) -> None:
        if self.warmup is not None:
            require_count("warmup (the number of warm-up draws)", self.warmup, least=0)

    def init(self, position: np.ndarray, density: Target, rng: np.random.Generator) -> State:
        dim = len(position)
        factor = np.eye(dim) if dim <= _LARGEST_DENSE else np.ones(dim)
        return {"position": position, "factor": factor / dim**0.5}

    def step(
        self, state: State, density: Target, rng: np.random.Generator, tuning: float
    ) -> tuple[State, dict[str, float]]:
        position, factor = state["position"], state["factor"]
        noise = rng.standard_normal(len(position))
        jump = factor @ noise if factor.ndim == 2 else factor * noise
        here, there = density(position), density(position + jump)
        rate = math.exp(min(0.0, there - here)) if there > -math.inf else 0.0
        if rng.random() < rate:
            position = position + jump
        if tuning:
            excess = tuning**2 * (rate - acceptance_target(len(noise)))
            along = math.expm1(excess) * noise / (noise @ noise)
            factor = factor + (np.outer(jump, along) if factor.ndim == 2 else jump * along)
            factor *= math.exp(excess / 4)  # All directions together, which is quicker at first.
        return {"position": position, "factor": factor}, {"acceptance_rate": rate}
