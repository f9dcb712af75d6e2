"""Distributions with a probability of their own for zero."""

import numpy as np

from distributions.arrays import Array, Shape, always, as_array, choose, larger, smaller
from distributions.combinators.rows import rows_of
from distributions.combinators.stack import kind_of
from distributions.combinators.truncation import Truncated
from distributions.combinators.wrapper import Wrapper
from distributions.special import log1mexp
from distributions.supports import Probability, WithAtoms
from distributions.univariate import Univariate


def zero_inflated(base: Univariate, p_zero: Array) -> Univariate:
    """Return zero with probability `p_zero`, and otherwise `base`, which may add more zeros."""
    return ZeroInflated(base, p_zero)


def hurdle(base: Univariate, p_zero: Array) -> Univariate:
    """Return zero with probability `p_zero`, and otherwise `base` given that it is not zero."""
    return Hurdle(base, p_zero)


class _ExtraZeros(Wrapper):
    """An atom at zero, and a multiple of `base` everywhere else."""

    p_zero: Probability

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_univariate_base()

    @property
    def support(self) -> WithAtoms:
        inner, zero = self.base.support, as_array(0)
        return WithAtoms(inner, (zero,), smaller(inner.lower, zero), larger(inner.upper, zero))

    def _log_base_zero(self) -> Array:
        """Return the log of the probability, not the density, that `base` gives to zero."""
        support = self.base.support
        if support.discrete:
            return self.base.logpdf(0.0)
        if support.has_atoms:
            zero = as_array(0)
            return self.base._log_between(self.base._just_below(zero), zero)
        return as_array(-np.inf)

    def _log_multiple(self) -> Array:
        raise NotImplementedError

    def _log_zero(self) -> Array:
        raise NotImplementedError

    def _logpdf(self, x: Array) -> Array:
        return choose(x == 0, self._log_zero, lambda: self.base.logpdf(x) + self._log_multiple())

    def _log_outer_tail(self, x: Array) -> Array:
        """Return the log mass of the tail at `x` that does not hold zero."""
        tail = choose(x < 0, lambda: self.base.logcdf(x), lambda: self.base.logsf(x))
        return np.minimum(tail + self._log_multiple(), 0.0)

    def _logcdf(self, x: Array) -> Array:
        tail = self._log_outer_tail(x)
        return np.where(x < 0, tail, log1mexp(tail))

    def _logsf(self, x: Array) -> Array:
        tail = self._log_outer_tail(x)
        return np.where(x < 0, log1mexp(tail), tail)

    def _mean(self) -> Array:
        return np.exp(self._log_multiple()) * self.base.mean()

    def _variance(self) -> Array:
        multiple = np.exp(self._log_multiple())
        return multiple * (self.base.variance() + (1 - multiple) * np.square(self.base.mean()))


class ZeroInflated(_ExtraZeros):
    """What `zero_inflated` returns."""

    _name = "zero_inflated"

    def _log_multiple(self) -> Array:
        return np.log1p(-self.p_zero)

    def _log_zero(self) -> Array:
        p, log_base = self.p_zero, self._log_base_zero()
        # The direct sum has the right derivative at p = 0, where only underflow needs care.
        return np.where(
            (p == 0) & (log_base < -700), log_base, np.log(p + (1 - p) * np.exp(log_base))
        )

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.where(rng.random(shape) < self.p_zero, 0, self.base._draw(rng, shape))


class Hurdle(_ExtraZeros):
    """What `hurdle` returns."""

    _name = "hurdle"

    def _log_multiple(self) -> Array:
        return np.log1p(-self.p_zero) - log1mexp(self._log_base_zero())

    def _log_zero(self) -> Array:
        return np.log(self.p_zero)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        nonzero, support = self.base, self.base.support
        if support.discrete and always(support.lower >= 0):
            nonzero = Truncated(self.base, lower=1)
        elif support.has_atoms:
            return super()._sample(rng, shape)
        is_zero = rng.random(shape) < self.p_zero
        if not kind_of(nonzero):
            return np.where(is_zero, 0, nonzero._draw(rng, shape))
        draws, rows = np.zeros(shape), np.flatnonzero(~is_zero)
        draws.flat[rows] = rows_of(nonzero, shape, rows)._draw(rng, rows.shape)
        return draws
