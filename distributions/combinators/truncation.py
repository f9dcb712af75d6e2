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
    is_plain,
    larger,
    smaller,
)
from distributions.base import Requirement
from distributions.combinators.rows import is_split, rows_of, split_logpdf
from distributions.combinators.stack import kind_of
from distributions.combinators.wrapper import Wrapper
from distributions.continuous.flat import Flat
from distributions.supports import Integers, Interval, Limit, WithAtoms
from distributions.univariate import Univariate

_ROUNDS = 200
_DRAWS_IN_A_ROUND = 2000
_COUNTED = 16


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
        has_formula = type(self.base)._quantile is not Univariate._quantile
        if has_formula and not self.support.discrete:
            return self._by_inversion(rng, shape)
        draws = np.array(self.base._draw(rng, shape), float)
        missed = np.flatnonzero(~self.support._contains(draws))
        if not missed.size:
            return draws
        if not kind_of(self):  # Its rows cannot be parted, so all are drawn again.
            for _ in range(_ROUNDS):
                draws = np.where(self.support._contains(draws), draws, self.base._draw(rng, shape))
                if always(self.support._contains(draws)):
                    return draws
            return np.where(self.support._contains(draws), draws, self._by_inversion(rng, shape))
        rest, is_rare = rows_of(self, shape, missed), missed.size > draws.size / 2
        if is_rare and self.support.discrete and self.upper is None and always(self.lower == 1):
            draws.flat[missed] = rest._by_counting(rng, missed.size)
        else:
            draws.flat[missed] = rest._by_rejection(rng, missed.size)
        return draws

    def _by_rejection(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw again for the rows that miss, for as long as that is cheaper than a search."""
        draws, missed, rest = np.empty(count), np.arange(count), self
        for _ in range(_ROUNDS):
            fresh = rest.base._draw(rng, (1 + _DRAWS_IN_A_ROUND // missed.size, missed.size))
            inside = rest.support._contains(fresh)
            draws[missed] = fresh[np.argmax(inside, axis=0), np.arange(missed.size)]
            missed = missed[~inside.any(axis=0)]
            if not missed.size:
                return draws
            rest = rows_of(self, (count,), missed)
            if not inside.any():
                break
        draws[missed] = rest._by_inversion(rng, missed.shape)
        return draws

    def _by_counting(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Take off one mass after another from a uniform level: quick if the draws are small."""
        log_mass = self._positive_log_mass() + np.zeros(count)
        levels, draws, left = rng.random(count), np.empty(count), np.arange(count)
        for value in range(1, _COUNTED + 1):
            levels -= np.exp(rows_of(self.base, (count,), left).logpdf(value) - log_mass)
            draws[left], more = value, levels > 0
            left, levels, log_mass = left[more], levels[more], log_mass[more]
            if not left.size:
                return draws
        rest = Truncated(rows_of(self.base, (count,), left), _COUNTED + 1)
        draws[left] = rest._by_rejection(rng, left.size)
        return draws

    def _positive_log_mass(self) -> Array:
        if not always((log_mass := self._log_mass()) > -np.inf):
            raise ValueError(f"cannot draw from {self!r}: no probability lies between its bounds")
        return log_mass

    def _by_inversion(self, rng: np.random.Generator, shape: Shape) -> Array:
        base, support, mass = self.base, self.support, np.exp(self._positive_log_mass())
        if type(base)._quantile is Univariate._quantile or not always(mass > 1e-6):
            return super()._sample(rng, shape)  # Far in a tail only a search on the log CDF works.
        levels = np.exp(base.logcdf(self._start())) + mass * rng.random(shape)
        draws = base._quantile(np.clip(levels, 1e-300, 1 - 2.0**-53))
        return np.clip(draws, support.lower, support.upper)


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
        for bound in (self.lower, self.upper):
            if bound is not None and is_plain(x) and is_split(self, x == bound):
                return split_logpdf(self, x, x == bound)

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
