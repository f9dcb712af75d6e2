"""What distributions of a single number add to the base: tails and quantiles."""

from collections.abc import Callable

import numpy as np

from distributions.arrays import (
    Array,
    Shape,
    always,
    as_array,
    choose,
    is_plain,
    keep,
    never,
    quiet,
    spread,
)
from distributions.base import Distribution
from distributions.special import log1mexp, softplus


class Univariate(Distribution):
    """A distribution of one number.

    A subclass may define `_logcdf` or `_logsf`, and both if each far tail needs its own
    formula. They see only values strictly inside the support's bounds, floored if discrete.
    `_quantile` defaults to a search, and `_sample` to inversion.
    """

    event_shape = Shape()

    def logcdf(self, x: Array) -> Array:
        """Return log P(X <= x)."""
        return self._tail(x, self._logcdf, below=-np.inf, above=0.0)

    def logsf(self, x: Array) -> Array:
        """Return log P(X > x)."""
        return self._tail(x, self._logsf, below=0.0, above=-np.inf)

    def quantile(self, p: Array) -> Array:
        """Return the least x with P(X <= x) >= p, as a float; NaN unless 0 <= p <= 1."""
        self._require_scalar()
        p = as_array(p)
        shape = self._result_shape(p)
        with quiet():
            lower, upper = self.support.lower, self.support.upper
            inside = (p > 0) & (p < 1)
            x = np.clip(self._quantile(np.where(inside, p, 0.5)), lower, upper)
            ends = np.where(p == 0, lower, np.where(p == 1, upper, np.nan))
            return spread(self._where_valid(np.where(inside, x, ends)), shape)

    def _require_scalar(self) -> None:
        # A combinator is univariate only if what it wraps is.
        if self.event_shape:
            raise NotImplementedError(f"{self!r} is multivariate, so it has no tails or quantiles")

    def _tail(
        self, x: Array, formula: Callable[[Array], Array], below: float, above: float
    ) -> Array:
        self._require_scalar()
        x = as_array(x)
        shape = self._result_shape(x)
        with quiet():
            support = self.support
            if support.discrete:
                x = np.floor(x)
            is_below = x < support.lower if support.has_atoms else x <= support.lower
            result = choose(x >= support.upper, lambda: above, lambda: formula(x))
            result = choose(is_below | (x == -np.inf), lambda: below, lambda: result)
            return spread(self._where_valid(result), shape)

    def _just_below(self, x: Array) -> Array:
        """Return the `y` for which P(X <= y) is P(X < x)."""
        support = self.support
        if support.discrete:
            return -np.floor(-x) - 1
        return np.nextafter(x, -np.inf) if support.has_atoms and is_plain(x) else x

    def _log_between(self, start: Array, end: Array) -> Array:
        """Return log P(start < X <= end), as a difference of whichever tails are smaller."""
        if always(start == -np.inf):
            return self.logcdf(end)
        if always(end == np.inf):
            return self.logsf(start)
        below_end, above_start = self.logcdf(end), self.logsf(start)
        in_lower_tail = below_end < above_start
        whole = keep(in_lower_tail, below_end, above_start)
        part = choose(in_lower_tail, lambda: self.logcdf(start), lambda: self.logsf(end))
        log_ratio = np.minimum(part - whole, 0.0)
        result = keep(whole != -np.inf, whole + log1mexp(log_ratio), -np.inf)
        if self.support.has_atoms or never(narrow := log_ratio > -1e-5):
            return result
        # So small a difference is mostly rounding. The midpoint rule replaces it, but only
        # where the two agree to within that rounding, since a flat CDF may span a wide interval.
        midpoint = self.logpdf(0.5 * (start + end)) + np.log(end - start)
        agrees = np.abs(np.exp(midpoint - whole) + np.expm1(log_ratio)) < 1e-14 * (1 - whole)
        return np.where(narrow & agrees, midpoint, result)

    def _has_tails(self) -> bool:
        kind = type(self)
        return kind._logcdf is not Univariate._logcdf or kind._logsf is not Univariate._logsf

    def _logcdf(self, x: Array) -> Array:
        if not self._has_tails():
            raise self._missing("CDF", "define _logcdf(self, x) or _logsf(self, x)")
        return log1mexp(self._logsf(x))

    def _logsf(self, x: Array) -> Array:
        return log1mexp(self._logcdf(x))

    def _quantile(self, p: Array) -> Array:
        return self._search(np.log(p), np.log1p(-p))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        if not self._has_tails() and type(self)._quantile is Univariate._quantile:
            raise self._missing("way to draw", "define _sample(self, rng, shape) or a CDF")
        return self._quantile(np.maximum(rng.random(shape), 2.0**-54))

    def _mean(self) -> Array:
        return self._expect(lambda x: x)

    def _variance(self) -> Array:
        mean = self._mean()
        return np.where(np.isfinite(mean), self._expect(lambda x: np.square(x - mean)), np.nan)

    def _expect(self, function: Callable[[Array], Array]) -> Array:
        """Return E function(X) numerically, as a sum or as an integral over quantiles."""
        if self.event_shape:
            raise NotImplementedError(f"{self!r} has no formula for its moments; use its draws")
        column = (-1, *[1] * len(self.batch_shape))
        if self.support.discrete:
            first, last = self._search(-46.0, 0.0), self._search(0.0, -46.0)
            x = first + enumerate_to(np.nanmax(last - first, initial=0), self).reshape(column)
            return np.sum(np.exp(self.logpdf(x)) * function(x), axis=0)
        # The tanh-sinh rule, whose nodes reach tail probabilities of 1e-100.
        nodes = np.linspace(-5, 5, 1281).reshape(column)
        logits = np.pi * np.sinh(nodes)
        log_below, log_above = -softplus(-logits), -softplus(logits)
        weights = np.pi * np.cosh(nodes) * np.exp(log_below + log_above) / 128
        terms = weights * function(self._search(log_below, log_above))
        # An integrand that has not died away by then diverges.
        size = np.sum(np.abs(terms), axis=0)
        ends = terms[[0, -1]]
        divergence = np.where(np.abs(ends) > 1e-9 * size, ends * np.inf, 0.0)
        return np.sum(terms, axis=0) + np.sum(divergence, axis=0)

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
        x = value(high)
        log_reached = self.logcdf(x)
        if not (discrete or (is_plain(log_reached) and is_plain(log_below))):
            x = self._with_derivatives(x, log_below, log_above)
        return np.where(np.isnan(log_reached), np.nan, x)

    def _with_derivatives(self, x: Array, log_below: Array, log_above: Array) -> Array:
        """Give a quantile the derivatives that a search, made of comparisons, does not carry.

        A step of Newton's method leaves a root where it is, and makes its first derivative
        right. Another does so for the second and third.
        """
        if self.support.has_atoms:
            # There is no density to divide by. A traced value refuses this, naming the line.
            np.asarray(self.logcdf(x) - log_below)
        in_lower_tail = log_below <= log_above
        level = np.where(in_lower_tail, log_below, log_above)
        for _ in range(2):
            tail = np.where(in_lower_tail, self.logcdf(x), self.logsf(x))
            log_density = self.logpdf(x)
            step = np.exp(level - log_density) - np.exp(tail - log_density)
            x = x + np.where(np.isfinite(step), np.where(in_lower_tail, step, -step), 0.0)
        return x


def enumerate_to(last: Array, distribution: Distribution) -> np.ndarray:
    """Return 0, 1, ..., `last`, for a sum that stands in for a formula."""
    if not is_plain(last) or last > 1e7:
        raise NotImplementedError(
            f"{distribution!r} has no formula for this, and its range is too wide to sum over "
            "or depends on a parameter"
        )
    return np.arange(last + 1.0)
