"""Counts with a finite range."""

from collections.abc import Iterable

import numpy as np

from distributions.arrays import Array, Shape
from distributions.base import Requirement
from distributions.formulas import is_large, log_binomial, log_choose, log_multichoose
from distributions.special import logsumexp
from distributions.supports import Count, Integer, Integers, Positive
from distributions.univariate import Univariate, enumerate_to


class Tabulated(Univariate):
    """A distribution on non-negative integers whose tails are sums of its masses."""

    def _last(self, x: Array) -> Array:
        """Return the greatest value that the tails at `x` need."""
        return np.max(self.support.upper)

    def _log_sum(self, x: Array, side: np.ufunc) -> Array:
        column = (-1, *[1] * max(x.ndim, len(self.batch_shape)))
        values = enumerate_to(self._last(x), self).reshape(column)
        log_masses = np.where(side(values, x), self.logpdf(values), -np.inf)
        return np.where(np.isnan(x), np.nan, np.minimum(logsumexp(log_masses, axis=0), 0.0))

    def _logcdf(self, x: Array) -> Array:
        return self._log_sum(x, np.less_equal)

    def _logsf(self, x: Array) -> Array:
        return self._log_sum(x, np.greater)


class BetaBinomial(Tabulated):
    """A Binomial(n, p) whose `p` is drawn from Beta(alpha, beta)."""

    n: Count
    alpha: Positive
    beta: Positive

    examples = ({"n": 12, "alpha": 2.0, "beta": 3.5},)
    extremes = (
        {"n": 20, "alpha": 1e13, "beta": 2e13},
        {"n": 20, "alpha": 1e-9, "beta": 1e-9},
        {"n": 10**10, "alpha": 2.0, "beta": 3.0},
    )

    @property
    def support(self) -> Integers:
        return Integers(0, self.n)

    def _logpdf(self, x: Array) -> Array:
        ways = log_multichoose(self.alpha, x) + log_multichoose(self.beta, self.n - x)
        return ways - log_multichoose(self.alpha + self.beta, self.n)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.binomial(self.n.astype(np.int64), rng.beta(self.alpha, self.beta, shape))

    def _mean(self) -> Array:
        return self.n * self.alpha / (self.alpha + self.beta)

    def _variance(self) -> Array:
        total = self.alpha + self.beta
        return self._mean() * (self.beta / total) * (total + self.n) / (total + 1)


class Hypergeometric(Tabulated):
    """The successes among `n` draws without replacement from `successes + failures` items."""

    successes: Count
    failures: Count
    n: Count

    examples = ({"successes": 9, "failures": 5, "n": 7},)
    extremes = (
        {"successes": 10**8, "failures": 9 * 10**8, "n": 50},
        {"successes": 3, "failures": 0, "n": 3},
    )

    @property
    def support(self) -> Integers:
        return Integers(np.maximum(self.n - self.failures, 0), np.minimum(self.n, self.successes))

    def _requirements(self) -> Iterable[Requirement]:
        yield "n", self.n <= self.successes + self.failures, "be at most successes + failures"

    def _logpdf(self, x: Array) -> Array:
        good, bad, n = self.successes, self.failures, self.n
        total = good + bad
        if not is_large(n):
            return log_choose(good, x) + log_choose(bad, n - x) - log_choose(total, n)
        # The same ratio with a common p in each term, chosen to keep all three small.
        shares = n / np.maximum(total, 1), (total - n) / np.maximum(total, 1)
        ways = log_binomial(x, good - x, *shares) + log_binomial(n - x, bad - n + x, *shares)
        return ways - log_binomial(n, total - n, *shares)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        good, bad, n = (size.astype(np.int64) for size in (self.successes, self.failures, self.n))
        return rng.hypergeometric(good, bad, n, shape)

    def _mean(self) -> Array:
        return self.n * self.successes / np.maximum(self.successes + self.failures, 1)

    def _variance(self) -> Array:
        total = self.successes + self.failures
        return self._mean() * self.failures * (total - self.n) / np.maximum(total * (total - 1), 1)


class DiscreteUniform(Univariate):
    """Each integer from `lower` to `upper`, both included, equally likely."""

    lower: Integer
    upper: Integer

    examples = ({"lower": -2, "upper": 5},)
    extremes = ({"lower": 3, "upper": 3}, {"lower": -(10**12), "upper": 10**12})

    @property
    def support(self) -> Integers:
        return Integers(self.lower, self.upper)

    def _requirements(self) -> Iterable[Requirement]:
        yield "upper", self.upper >= self.lower, "be at least lower"

    def _size(self) -> Array:
        return self.upper - self.lower + 1

    def _logpdf(self, x: Array) -> Array:
        return -np.log(self._size())

    def _logcdf(self, x: Array) -> Array:
        return np.log((x - self.lower + 1) / self._size())

    def _logsf(self, x: Array) -> Array:
        return np.log((self.upper - x) / self._size())

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        lower, upper = self.lower.astype(np.int64), self.upper.astype(np.int64)
        return rng.integers(lower, upper, shape, endpoint=True)

    def _mean(self) -> Array:
        return 0.5 * (self.lower + self.upper)

    def _variance(self) -> Array:
        return (np.square(self._size()) - 1) / 12
