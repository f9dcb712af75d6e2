"""Sequential Monte Carlo from a prior to its posterior, by powers of the likelihood.

At each power a few particles are resampled, and every step of their short NUTS runs is a new
particle, so none of the kernel's work is wasted (Dau and Chopin, 2022).
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from samplers.chain import Chain
from samplers.density import Density
from samplers.kernel.layout import STATISTICS
from samplers.settings import NUTS

# Each power is the highest at which the weights keep this share of their effective size.
_KEPT_SHARE = 0.7
# Warm-up goes on from another particle every few draws, so that it tunes for all the modes.
_TUNING = NUTS(warmup=120, max_depth=8)
_DRAWS_BETWEEN_HOPS = 4
# The step is halved, at most this often, while more than this share of the runs never move.
_HALVINGS, _STUCK_SHARE = 5, 0.01


class TemperingPath(NamedTuple):
    """The density of prior times likelihood to a power, and the log likelihood at each row."""

    density: Callable[[float], Density]
    log_likelihood: Callable[[np.ndarray], np.ndarray]


def resample(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return shuffled indices. Evenly spaced picks repeat an index only if its weight needs it."""
    totals = np.cumsum(weights)
    picks = (np.arange(count) + rng.uniform()) / count * totals[-1]
    return rng.permutation(np.searchsorted(totals, picks))


class Population:
    """Particles that begin as draws from the prior. Each `advance` takes them to the next power.

    Attributes:
        log_evidence: the logarithm of the integral at this power, over that of the prior.
        stuck: the share of the last runs that never moved.
        least_ancestors: the least effective number of particles that any stage resampled from.
    """

    def __init__(
        self,
        path: TemperingPath,
        points: np.ndarray,
        steps: int,
        rng: np.random.Generator,
        stop: ctypes.c_int64,
    ) -> None:
        self._path, self._steps, self._rng, self._stop = path, steps, rng, stop
        self._place(points)
        self.power = self.log_evidence = self.stuck = 0.0
        self.stages = self.gradient_evaluations = 0
        self.least_ancestors = float(len(points))

    @property
    def is_possible(self) -> bool:
        """Whether any particle has a likelihood."""
        return bool(np.isfinite(self._log_likelihoods).any())

    def advance(self) -> None:
        """Reweight, resample and move. If `stop` is set, the particles are left unfinished."""
        log_likelihoods, left = self._log_likelihoods, 1 - self.power
        increase = _increase(log_likelihoods[np.isfinite(log_likelihoods)], left)
        highest = log_likelihoods.max()
        weights = np.exp(increase * (log_likelihoods - highest))
        self.log_evidence += increase * highest + math.log(weights.mean())
        self.least_ancestors = min(self.least_ancestors, _effective_size(weights))
        # In this order each mode's particles lie together, and so keep their exact share.
        order = _along_widest_axis(self.points, weights)
        ancestors = order[resample(weights[order], len(weights) // self._steps, self._rng)]
        power = 1.0 if increase == left else self.power + increase
        self._place(self._moved(self.points[ancestors], self._path.density(power)))
        self.power, self.stages = power, self.stages + 1

    def _place(self, points: np.ndarray) -> None:
        self.points = points
        is_finite = np.isfinite(points).all(axis=1)
        values = np.full(len(points), -np.inf)
        values[is_finite] = self._path.log_likelihood(points[is_finite])
        self._log_likelihoods = np.where(np.isfinite(values), values, -np.inf)

    def _moved(self, starts: np.ndarray, density: Density) -> np.ndarray:
        """Return every step of a run from each start."""
        count, dim = starts.shape
        chain = Chain(density, dim, _TUNING, self._rng, _one_of(starts), self._stop)
        for hop in range(0, _TUNING.warmup or 0, _DRAWS_BETWEEN_HOPS):
            chain.move_to(starts[hop // _DRAWS_BETWEEN_HOPS % count])
            chain.advance(_DRAWS_BETWEEN_HOPS)
        positions = np.zeros((count, self._steps, dim))
        stats = np.empty((self._steps, len(STATISTICS)))
        for _ in range(_HALVINGS + 1):
            for start, rows in zip(starts, positions, strict=True):
                chain.move_to(start)
                chain.record(rows, stats, chain.iteration)
                chain.advance(self._steps)
            self.stuck = float((positions[:, -1] == starts).all(axis=1).mean())
            if self.stuck <= _STUCK_SHARE:
                break
            state = chain.save()
            state["step_size"] /= 2
            chain = Chain(density, dim, _TUNING, state, None, self._stop)
        self.gradient_evaluations += chain.gradient_evaluations
        return positions.reshape(-1, dim)


def _one_of(points: np.ndarray) -> Callable[[np.random.Generator], np.ndarray]:
    return lambda rng: points[rng.integers(len(points))]


def _effective_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _increase(log_likelihoods: np.ndarray, most: float) -> float:
    """Return by how much the power can rise. Under a vague prior that is at first very little."""
    shortfalls = log_likelihoods - log_likelihoods.max()

    def is_mild(log_increase: float) -> bool:
        weights = np.exp(math.exp(log_increase) * shortfalls)
        return _effective_size(weights) >= _KEPT_SHARE * len(weights)

    low, high = -740.0, math.log(most)
    if is_mild(high):
        return most
    while high - low > 0.01:
        middle = (low + high) / 2
        low, high = (middle, high) if is_mild(middle) else (low, middle)
    return math.exp(low)


def _along_widest_axis(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the indices of the points that have weight, in order of one principal component."""
    kept = np.flatnonzero(weights)
    centred = points[kept] - np.median(points[kept], axis=0)
    centred = np.arcsinh(centred / (np.median(np.abs(centred), axis=0) + 1e-150))
    scores = centred[:, 0]
    for _ in range(10):
        scores = centred @ (scores @ centred)
        scores /= np.abs(scores).max() + 1e-300
    return kept[np.argsort(scores)]
