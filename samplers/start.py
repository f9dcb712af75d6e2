"""Finding a point at which a chain can start."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

ATTEMPTS = 100
_CANDIDATES = 8
_HOPELESS = 100


class StartError(ValueError):
    """No start point had a finite log density and gradient.

    Attributes:
        point: the last point tried.
        failed: "density" or "gradient", whichever was not finite there.
        attempts: how many points were tried.
    """

    def __init__(self, point: np.ndarray, failed: str, attempts: int) -> None:
        super().__init__(point, failed, attempts)
        self.point = point
        self.failed = failed
        self.attempts = attempts

    def __str__(self) -> str:
        what = "log density" if self.failed == "density" else "gradient of the log density"
        point = np.array2string(self.point, precision=4, threshold=12)
        where = "the start point" if self.attempts == 1 else f"the last of {self.attempts} tries"
        return (
            f"The chain cannot start: the {what} is not finite at {where}, {point}.\n"
            "Pass a point where the density and its gradient are finite as init=."
        )


def generator(seed: int | np.random.SeedSequence, chain: int) -> np.random.Generator:
    """Return the generator of one chain, which is the same however many chains there are."""
    root = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    # `spawn` would count its calls on the caller's object, and a second run would differ.
    key = (*root.spawn_key, chain)
    return np.random.default_rng(np.random.SeedSequence(root.entropy, spawn_key=key))


def for_each_chain(init: Any, chains: int) -> list[Any]:
    """Return one entry for each chain: None, a point, or a function that draws a point."""
    is_sequence = isinstance(init, list | tuple) or np.ndim(init) > 0
    if not is_sequence or not any(callable(one) or one is None or np.ndim(one) for one in init):
        return [init] * chains
    if len(init) != chains:
        raise ValueError(f"init has {len(init)} start points, but there are {chains} chains.")
    return list(init)


def find_start(
    evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]],
    dim: int,
    init: Any,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the first proposed point that is fit to start from, or raise StartError."""
    attempts = ATTEMPTS if init is None or callable(init) else 1
    candidates = []
    for _ in range(attempts):
        point = _propose(dim, init, rng)
        value, gradient = evaluate(point)
        if math.isfinite(value) and np.isfinite(gradient).all():
            candidates.append((value, point))
            if init is not None or len(candidates) == _CANDIDATES:
                break
    if not candidates:
        raise StartError(point, "gradient" if math.isfinite(value) else "density", attempts)
    # Coming down from a log density like -1e12 can outlast the warm-up. To take the best point
    # instead would gather the chains, and hide other modes from R-hat.
    best = max(value for value, _ in candidates)
    return next(x for value, x in candidates if best - value <= _HOPELESS * (1 + abs(best)))


def _propose(dim: int, init: Any, rng: np.random.Generator) -> np.ndarray:
    if init is None:
        return rng.uniform(-2, 2, dim)
    point = np.array(init(rng) if callable(init) else init, dtype=float)
    if point.shape != (dim,):
        raise ValueError(f"A start point must have shape ({dim},), but init gave {point.shape}.")
    return point
