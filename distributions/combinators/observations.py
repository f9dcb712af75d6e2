"""Wrappers that change what an observation tells, and leave the draws as they are."""

from typing import cast

import numpy as np

from distributions.arrays import Array, Shape, always, choose, is_plain, keep
from distributions.base import Distribution
from distributions.bijectors.base import Bijector
from distributions.combinators.rows import is_split, split_logpdf
from distributions.combinators.wrapper import Wrapper
from distributions.supports import Flag, Limit, NonNegative, Support
from distributions.univariate import Univariate


def right_censored(base: Univariate, is_censored: Array) -> Univariate:
    """Return `base`, except that a flagged value only says that the true one is greater.

    Flagged values contribute `base.logsf(x)`. Draws are not censored.
    """
    return RightCensored(base, is_censored)


def interval_censored(base: Univariate, upper: Array) -> Univariate:
    """Return `base`, except that a value `x` only says that the true one is from `x` to `upper`.

    Where the two are equal, the value is exact. Draws are not censored.
    """
    return IntervalCensored(base, upper)


def weighted(base: Distribution, weight: Array) -> Distribution:
    """Return `base` with each log density multiplied by its `weight`. Draws ignore the weights."""
    return Weighted(cast(Univariate, base), weight)


class _SurvivalSupport(Support):
    """A support that also holds any censoring time before it begins."""

    def __init__(self, times: Support, is_censored: Array) -> None:
        self.times = times
        self.is_censored = is_censored
        self.discrete, self.has_atoms = times.discrete, times.has_atoms
        self.lower, self.upper = times.lower, times.upper

    def screen(self, x: Array) -> Array:
        inside = self.times.screen(x)
        return inside if always(inside) else inside | ((self.is_censored == 1) & (x < self.upper))

    def is_atom(self, x: Array) -> Array:
        return self.times.is_atom(x) & (self.is_censored != 1)

    @property
    def bijector(self) -> Bijector:
        return self.times.bijector

    def __str__(self) -> str:
        return str(self.times)


class _IntervalSupport(_SurvivalSupport):
    """The starts of intervals that end at `ends`."""

    def __init__(self, times: Support, ends: Array) -> None:
        super().__init__(times, np.True_)
        self.ends = ends

    def screen(self, x: Array) -> Array:
        return np.where(x == self.ends, self.times.screen(x), super().screen(x) & (x < self.ends))

    def is_atom(self, x: Array) -> Array:
        return self.times.is_atom(x) & (x == self.ends)

    def __str__(self) -> str:
        return f"{self.times}, none of them above upper"


class _SameDraws(Wrapper):
    """All but `logpdf` describe `base`."""

    def _unobserved(self) -> Distribution:
        return self.base._unobserved()

    def _logcdf(self, x: Array) -> Array:
        return self.base.logcdf(x)

    def _logsf(self, x: Array) -> Array:
        return self.base.logsf(x)

    def _quantile(self, p: Array) -> Array:
        return self.base._quantile(p)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.base._draw(rng, shape)

    def _mean(self) -> Array:
        return self.base.mean()

    def _variance(self) -> Array:
        return self.base.variance()


class RightCensored(_SameDraws):
    """What `right_censored` returns."""

    is_censored: Flag

    _name = "right_censored"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_base_with_tails()

    @property
    def support(self) -> Support:
        return _SurvivalSupport(self.base.support, self.is_censored)

    def _logpdf(self, x: Array) -> Array:
        base = self.base
        if is_split(self, self.is_censored == 1):
            return split_logpdf(self, x, self.is_censored == 1)
        return choose(self.is_censored == 1, lambda: base.logsf(x), lambda: base.logpdf(x))


class IntervalCensored(_SameDraws):
    """What `interval_censored` returns."""

    upper: Limit

    _name = "interval_censored"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_base_with_tails()

    @property
    def support(self) -> Support:
        return _IntervalSupport(self.base.support, self.upper)

    def _logpdf(self, x: Array) -> Array:
        base, upper = self.base, self.upper
        for flags in (x == upper, upper == np.inf):
            if is_split(self, flags):
                return split_logpdf(self, x, flags)
        return choose(
            x == upper,
            lambda: base.logpdf(x),
            lambda: base._log_between(base._just_below(x), upper),
        )


class Weighted(_SameDraws):
    """What `weighted` returns."""

    weight: NonNegative

    _name = "weighted"

    @property
    def support(self) -> Support:
        return self.base.support

    def _has_tails(self) -> bool:
        return False  # Truncation would have to weight its normaliser too.

    def _weigh(self, log_density: Array) -> Array:
        product = self.weight * log_density
        return keep(self.weight != 0, product, 0.0) if is_plain(self.weight) else product

    def _logpdf(self, x: Array) -> Array:
        return self._weigh(self.base.logpdf(x))

    def _marginal(self, x: Array, known: np.ndarray) -> Array:
        terms = self.base._marginal(x, known)
        return None if terms is None else self._weigh(self.base._where_valid(terms))
