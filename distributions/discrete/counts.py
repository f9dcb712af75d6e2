"""Counts with no upper bound."""

from collections.abc import Iterable

import numpy as np

from distributions.arrays import Array, Shape
from distributions.base import Requirement
from distributions.formulas import (
    is_large,
    log_beta_below_logit,
    log_binomial,
    log_multichoose,
    log_poisson,
    times_log,
    times_log1m,
)
from distributions.special import gammaln, log_gammainc, log_gammaincc
from distributions.supports import NonNegative, Positive, Probability, Real, counts
from distributions.univariate import Univariate


def _poisson_draws(rng: np.random.Generator, rate: Array, shape: Shape) -> Array:
    # Vague priors reach rates whose counts no 64-bit integer holds; those saturate.
    return rng.poisson(np.minimum(rate, 9e18), shape)


class Poisson(Univariate):
    """The Poisson distribution with mean `rate`."""

    rate: NonNegative

    support = counts
    examples = ({"rate": 3.5},)
    extremes = ({"rate": 1e12}, {"rate": 1e-200}, {"rate": 0.0})

    def _logpdf(self, x: Array) -> Array:
        if is_large(x):
            return log_poisson(x, self.rate)
        return times_log(x, self.rate) - self.rate - gammaln(x + 1)

    def _logcdf(self, x: Array) -> Array:
        return log_gammaincc(x + 1, self.rate)

    def _logsf(self, x: Array) -> Array:
        return log_gammainc(x + 1, self.rate)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return _poisson_draws(rng, self.rate, shape)

    def _mean(self) -> Array:
        return self.rate

    def _variance(self) -> Array:
        return self.rate


class PoissonLog(Univariate):
    """Poisson(exp(log_rate))."""

    log_rate: Real

    support = counts
    examples = ({"log_rate": 1.2},)
    extremes = ({"log_rate": 20.0}, {"log_rate": -800.0})

    def _logpdf(self, x: Array) -> Array:
        rate = np.exp(self.log_rate)
        result = x * self.log_rate - rate - gammaln(x + 1)
        if is_large(x):
            return np.where(np.abs(self.log_rate) < 500, log_poisson(x, rate), result)
        return result

    def _logcdf(self, x: Array) -> Array:
        return log_gammaincc(x + 1, np.exp(self.log_rate))

    def _logsf(self, x: Array) -> Array:
        next_count = (x + 1) * self.log_rate - gammaln(x + 2)
        return np.where(self.log_rate < -500, next_count, log_gammainc(x + 1, self._mean()))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return _poisson_draws(rng, np.exp(self.log_rate), shape)

    def _mean(self) -> Array:
        return np.exp(self.log_rate)

    def _variance(self) -> Array:
        return np.exp(self.log_rate)


class NegativeBinomial(Univariate):
    """An overdispersed count, given by keywords in one of two ways.

    With `n` and `p` it is the number of failures before the `n`th success. With `mean` and
    `dispersion` its variance is `mean + mean**2 / dispersion`.
    """

    n: Positive = None
    p: Probability = None
    mean_: NonNegative = None
    dispersion: Positive = None

    support = counts
    examples = ({"n": 3.5, "p": 0.4}, {"mean": 6.0, "dispersion": 2.0})
    extremes = (
        {"mean": 5.0, "dispersion": 1e14},
        {"mean": 1e9, "dispersion": 3.0},
        {"mean": 1e9, "dispersion": 1e9},
        {"mean": 2.0, "dispersion": 1e-6},
        {"mean": 0.0, "dispersion": 2.0},
        {"n": 3.0, "p": 1.0},
    )

    def __init__(
        self, *, n: Array = None, p: Array = None, mean: Array = None, dispersion: Array = None
    ) -> None:
        given = [value is not None for value in (n, p, mean, dispersion)]
        if given not in ([True, True, False, False], [False, False, True, True]):
            raise ValueError("NegativeBinomial takes either n= and p=, or mean= and dispersion=")
        self.n, self.p, self.mean_, self.dispersion = n, p, mean, dispersion
        self.__post_init__()

    def _requirements(self) -> Iterable[Requirement]:
        if self.p is not None:
            yield "p", self.p > 0, "be greater than 0"

    def _size_and_odds(self) -> tuple[Array, Array]:
        """Return the number of successes and the odds of a failure."""
        if self.p is None:
            return self.dispersion, self.mean_ / self.dispersion
        return self.n, (1 - self.p) / self.p

    def _logpdf(self, x: Array) -> Array:
        size, odds = self._size_and_odds()
        if is_large(x):
            p = 1 / (1 + odds)
            return log_binomial(size, x, p, odds * p) - np.log1p(x / size)
        kernel = times_log(x, odds) - (size + x) * np.log1p(odds)
        return kernel + log_multichoose(size, x)

    def _logcdf(self, x: Array) -> Array:
        size, odds = self._size_and_odds()
        return log_beta_below_logit(size, x + 1, -np.log(odds))

    def _logsf(self, x: Array) -> Array:
        size, odds = self._size_and_odds()
        return log_beta_below_logit(x + 1, size, np.log(odds))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        size, odds = self._size_and_odds()
        return _poisson_draws(rng, odds * rng.standard_gamma(size, shape), shape)

    def _mean(self) -> Array:
        size, odds = self._size_and_odds()
        return size * odds

    def _variance(self) -> Array:
        return self._mean() * (1 + self._size_and_odds()[1])


class Geometric(Univariate):
    """The number of failures before the first success, which has probability `p`."""

    p: Probability

    support = counts
    examples = ({"p": 0.3},)
    extremes = ({"p": 1e-12}, {"p": 1.0})

    def _requirements(self) -> Iterable[Requirement]:
        yield "p", self.p > 0, "be greater than 0"

    def _logpdf(self, x: Array) -> Array:
        return times_log1m(x, self.p) + np.log(self.p)

    def _logsf(self, x: Array) -> Array:
        return (x + 1) * np.log1p(-self.p)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.geometric(self.p, shape) - 1

    def _mean(self) -> Array:
        return (1 - self.p) / self.p

    def _variance(self) -> Array:
        return self._mean() / self.p
