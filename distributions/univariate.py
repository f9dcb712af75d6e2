"""What distributions of a single number add to the base: tails and quantiles."""

from collections.abc import Callable

import numpy as np

from distributions.arrays import Array, Shape, as_array, choose, quiet, spread
from distributions.base import Distribution
from distributions.special import log1mexp


class Univariate(Distribution):
    """A distribution of one number.

    A subclass may define `_logcdf` or `_logsf`, and both if each far tail needs its own
    formula. They see only values strictly inside the support's bounds, floored if discrete.
    `_quantile` defaults to a search, and `_sample` to inversion.
    """

    def logcdf(self, x: Array) -> Array:
        """Return log P(X <= x)."""
        return self._tail(x, self._logcdf, below=-np.inf, above=0.0)

    def logsf(self, x: Array) -> Array:
        """Return log P(X > x)."""
        return self._tail(x, self._logsf, below=0.0, above=-np.inf)

    def quantile(self, p: Array) -> Array:
        """Return the least x with P(X <= x) >= p, as a float; NaN unless 0 <= p <= 1."""
        p = as_array(p)
        shape = self._result_shape(p)
        with quiet():
            lower, upper = self.support.lower, self.support.upper
            inside = (p > 0) & (p < 1)
            x = np.clip(self._quantile(np.where(inside, p, 0.5)), lower, upper)
            ends = np.where(p == 0, lower, np.where(p == 1, upper, np.nan))
            return spread(self._where_valid(np.where(inside, x, ends)), shape)

    def _tail(self, x: Array, formula: Callable, below: float, above: float) -> Array:
        x = as_array(x)
        shape = self._result_shape(x)
        with quiet():
            support = self.support
            if support.discrete:
                x = np.floor(x)
            # Values outside still go through the formula, so that NaN parameters show.
            result = formula(x)
            is_below = x < support.lower if self._has_atoms else x <= support.lower
            result = choose(x >= support.upper, lambda: above, lambda: result)
            result = choose(is_below | (x == -np.inf), lambda: below, lambda: result)
            return spread(self._where_valid(result), shape)

    @property
    def _has_atoms(self) -> bool:
        """Whether single values, the lower bound among them, may have positive probability."""
        return self.support.discrete

    def _logcdf(self, x: Array) -> Array:
        if type(self)._logsf is Univariate._logsf:
            raise NotImplementedError(
                f"{self._name} has no distribution function, so it cannot be truncated or censored"
            )
        return log1mexp(self._logsf(x))

    def _logsf(self, x: Array) -> Array:
        return log1mexp(self._logcdf(x))

    def _quantile(self, p: Array) -> Array:
        return self._search(np.log(p), np.log1p(-p))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self._quantile(np.maximum(rng.random(shape), 2.0**-54))

    def _search(self, log_below: Array, log_above: Array) -> Array:
        """Return the quantile with these log tail masses, bisecting on the smaller tail.

        Doubles are ordered as their bit patterns are, so 64 halvings find any of them.
        """
        discrete = self.support.discrete
        shape = self._result_shape(as_array(log_below))
        in_lower_tail = log_below <= log_above
        # Rounding must not carry a level that a step of the CDF just reaches on to the next step.
        slack = 1e-13 if discrete else 0.0

        def value(key: Array) -> Array:
            return key.astype(float) if discrete else np.sign(key) * np.abs(key).view(float)

        def reached(x: Array) -> Array:
            return choose(
                in_lower_tail,
                lambda: self.logcdf(x) >= log_below * (1 + slack),
                lambda: self.logsf(x) <= log_above * (1 - slack),
            )

        limit = 2**53 if discrete else np.float64(np.inf).view(np.int64)
        low, high = np.full(shape, -limit), np.full(shape, limit)
        while np.any(low + 1 < high):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            enough = reached(value(middle))
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return np.where(np.isnan(self.logcdf(value(high))), np.nan, value(high))
