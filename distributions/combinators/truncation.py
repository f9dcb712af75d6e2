"""Truncation, which discards values beyond a bound, and censoring, which hides them."""

from collections.abc import Iterable

import numpy as np

from distributions.arrays import (
    Array,
    Shape,
    always,
    as_array,
    broadcast_shapes,
    choose,
    larger,
    smaller,
)
from distributions.base import Requirement
from distributions.combinators.wrapper import Wrapper
from distributions.continuous.flat import Flat
from distributions.supports import Integers, Interval, Limit, WithAtoms
from distributions.univariate import Univariate


def truncated(base: Univariate, lower: Array = None, upper: Array = None) -> Univariate:
    """Return `base` restricted to `lower <= x <= upper`, and renormalised."""
    if not isinstance(base, Flat):
        return Truncated(base, lower, upper)
    result = Flat(
        base.lower if lower is None else larger(base.lower, as_array(lower)),
        base.upper if upper is None else smaller(base.upper, as_array(upper)),
    )
    return result.expand(broadcast_shapes(result.batch_shape, base.batch_shape))


def censored(base: Univariate, lower: Array = None, upper: Array = None) -> Univariate:
    """Return the distribution of `clip(x, lower, upper)`: a bound has the mass beyond it."""
    return Censored(base, lower, upper)


class _WithBounds(Wrapper):
    """A wrapper with optional bounds."""

    lower: Limit = None
    upper: Limit = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_base_with_tails()
        self._lower = as_array(-np.inf) if self.lower is None else self.lower
        self._upper = as_array(np.inf) if self.upper is None else self.upper


class Truncated(_WithBounds):
    """What `truncated` returns."""

    _name = "truncated"

    @property
    def support(self) -> Interval:
        inner = self.base.support
        lower, upper = larger(inner.lower, self._lower), smaller(inner.upper, self._upper)
        if inner.discrete:
            return Integers(-np.floor(-lower), np.floor(upper))
        return WithAtoms(inner, (), lower, upper) if inner.has_atoms else Interval(lower, upper)

    def _requirements(self) -> Iterable[Requirement]:
        support = self.support
        if support.has_lower and support.has_upper:
            room = support.upper - support.lower
            valid = room >= 0 if support.discrete else room > 0
            if self.upper is not None:
                yield "upper", valid, "leave some of the support between lower and itself"
            elif self.lower is not None:
                yield "lower", valid, "leave some of the support above itself"

    def _start(self) -> Array:
        return self.base._just_below(self._lower)

    def _log_mass(self) -> Array:
        return self.base._log_between(self._start(), self._upper)

    def _logpdf(self, x: Array) -> Array:
        return self.base.logpdf(x) - self._log_mass()

    def _logcdf(self, x: Array) -> Array:
        return self.base._log_between(self._start(), x) - self._log_mass()

    def _logsf(self, x: Array) -> Array:
        return self.base._log_between(x, self._upper) - self._log_mass()

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        base, support = self.base, self.support
        mass = np.exp(self._log_mass())
        if not always(self._log_mass() > -np.inf):
            raise ValueError(f"cannot draw from {self!r}: no probability lies between its bounds")
        if type(base)._quantile is not Univariate._quantile and always(mass > 1e-6):
            levels = np.exp(base.logcdf(self._start())) + mass * rng.random(shape)
            draws = base._quantile(np.clip(levels, 1e-300, 1 - 2.0**-53))
            return np.clip(draws, support.lower, support.upper)
        draws = np.full(shape, np.nan)
        for _ in range(100 if always(mass > 0.05) else 0):
            fresh = base._draw(rng, shape)
            draws = np.where(np.isnan(draws) & support.screen(fresh), fresh, draws)
            if not np.isnan(draws).any():
                return draws
        # Far in a tail only a search on the log CDF still works.
        return np.where(np.isnan(draws), super()._sample(rng, shape), draws)


class Censored(_WithBounds):
    """What `censored` returns."""

    _name = "censored"

    @property
    def support(self) -> Interval:
        inner, bounds = self.base.support, (self._lower, self._upper)
        lower = smaller(larger(inner.lower, self._lower), self._upper)
        upper = larger(smaller(inner.upper, self._upper), self._lower)
        return WithAtoms(inner, bounds, lower, upper)

    def _requirements(self) -> Iterable[Requirement]:
        if self.lower is not None and self.upper is not None:
            yield "upper", self.upper > self.lower, "be greater than lower"
        for name in ("lower", "upper"):
            if self.base.support.discrete and (bound := getattr(self, name)) is not None:
                yield name, bound == np.floor(bound), "be whole, as the distribution is discrete"

    def _logpdf(self, x: Array) -> Array:
        base, lower, upper = self.base, self._lower, self._upper

        def above_lower() -> Array:
            at_upper = self.upper is not None and x == upper
            return choose(
                at_upper, lambda: base.logsf(base._just_below(upper)), lambda: base.logpdf(x)
            )

        return choose(
            self.lower is not None and x == lower, lambda: base.logcdf(lower), above_lower
        )

    def _logcdf(self, x: Array) -> Array:
        return self.base.logcdf(x)

    def _logsf(self, x: Array) -> Array:
        return self.base.logsf(x)

    def _quantile(self, p: Array) -> Array:
        return np.clip(self.base._quantile(p), self._lower, self._upper)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.clip(self.base._draw(rng, shape), self._lower, self._upper)
