"""Updating integers, a group of conditionally independent ones at a time."""

from collections.abc import Sequence

import numpy as np

from ppl.gibbs.conditionals import Conditionals, IndependentSet
from samplers.metropolis import acceptance_target

# The most values that are worth evaluating one by one.
LARGEST_ENUMERATION = 256
_STEPS = 2
# The share of proposals that are uniform on a finite support, which lets a walk change modes.
_LEAPS = 0.2
_LARGEST_LOG_SCALE = 30.0


class IntegerSweep:
    """Updates each of some integers once: by enumeration if `exact` and there are few values."""

    def __init__(self, conditionals: Conditionals, spans: Sequence[slice], exact: bool) -> None:
        self._conditionals, self._density = conditionals, conditionals.density
        self._limit = LARGEST_ENUMERATION if exact else 0
        self.groups = [g for s in spans for g in conditionals.groups(range(s.start, s.stop))]

    def update(
        self,
        group: IndependentSet,
        point: np.ndarray,
        log_scales: np.ndarray,
        gain: float,
        rng: np.random.Generator,
    ) -> None:
        """Move a group's integers in `point`, and tune their `log_scales` by `gain`."""
        # An integer's bounds come of what was declared before it and never of its own value, so
        # they may decide how it moves.
        lower, upper = (bound[group.members] for bound in self._density.bounds(point))
        is_narrow = upper - lower < self._limit
        if is_narrow.any():
            self._enumerate(group, point, lower, np.where(is_narrow, upper, -np.inf), rng)
        for _ in range(0 if is_narrow.all() else _STEPS):
            scales = log_scales[group.members]
            rates = self._walk(group, point, lower, upper, ~is_narrow, np.exp(scales), rng)
            tuned = scales + gain * ~is_narrow * (rates - acceptance_target(1))
            log_scales[group.members] = tuned.clip(0, _LARGEST_LOG_SCALE)

    def _enumerate(
        self,
        group: IndependentSet,
        point: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Draw from the exact conditionals. A member with no value between its bounds stays."""
        places = self._density.split + group.members
        candidates = lower + np.arange(np.fmax.reduce(upper - lower) + 1)[:, None]
        is_valid = (candidates <= upper) & (lower > -np.inf)
        candidates = np.where(is_valid, candidates, point[places])
        weights = self._conditionals.log_weights(group, point, candidates)
        scores = np.where(is_valid, weights + rng.gumbel(size=weights.shape), -np.inf)
        chosen = scores.argmax(0), np.arange(len(places))
        point[places] = np.where(scores[chosen] > -np.inf, candidates[chosen], point[places])

    def _walk(
        self,
        group: IndependentSet,
        point: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
        moves: np.ndarray,
        scales: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Take a Metropolis step with symmetric proposals, and return the acceptance rates."""
        places = self._density.split + group.members
        current, noise = point[places], rng.standard_normal(len(places))
        kind, place, luck = rng.random((3, len(places)))
        leap = lower + np.floor(place * (upper - lower + 1))
        step = current + np.copysign(np.ceil(scales * np.abs(noise)), noise)
        proposal = np.where((kind < _LEAPS) & np.isfinite(leap), leap, step)
        is_valid = moves & (proposal >= lower) & (proposal <= upper)
        proposal = np.where(is_valid, proposal, current)
        here, there = self._conditionals.log_weights(group, point, np.array([current, proposal]))
        rates = np.where(is_valid & (there > -np.inf), np.exp(np.minimum(there - here, 0)), 0.0)
        point[places] = np.where(luck < rates, proposal, current)
        return rates
