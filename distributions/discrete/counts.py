"""Counts with no upper bound."""

from collections.abc import Iterable

import numpy as np

from distributions.arrays import Array, Shape, always, as_array, is_plain
from distributions.base import Distribution, Requirement
from distributions.discrete.finite import Tabulated
from distributions.formulas import (
    is_large,
    log_beta_below_logit,
    log_binomial,
    log_cdf_of_hazard,
    log_gamma_draws,
    log_multichoose,
    log_poisson,
    times_log,
    times_log1m,
)
from distributions.special import betaln, gammaln, log1mexp, log_gammainc, log_gammaincc, softplus
from distributions.special.bessel import log_bessel_series
from distributions.supports import Integers, NonNegative, Positive, Probability, Real, counts
from distributions.univariate import Univariate, enumerate_to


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
        return np.log(-np.expm1(-self.rate)) if always(x == 0) else log_gammainc(x + 1, self.rate)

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
        if always(x == 0):
            return log_cdf_of_hazard(self.log_rate)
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
    `dispersion` its variance is `mean + mean**2 / dispersion`. `log_mean` may stand for `mean`.
    """

    n: Positive = None
    p: Probability = None
    mean_: NonNegative = None
    log_mean: Real = None
    dispersion: Positive = None

    support = counts
    examples = (
        {"n": 3.5, "p": 0.4},
        {"mean": 6.0, "dispersion": 2.0},
        {"log_mean": 1.2, "dispersion": 4.0},
    )
    extremes = (
        {"log_mean": -500.0, "dispersion": 2.0},
        {"mean": 5.0, "dispersion": 1e14},
        {"mean": 1e9, "dispersion": 3.0},
        {"mean": 1e9, "dispersion": 1e9},
        {"mean": 2.0, "dispersion": 1e-6},
        {"mean": 0.0, "dispersion": 2.0},
        {"n": 3.0, "p": 1.0},
    )

    def __init__(
        self,
        *,
        n: Array = None,
        p: Array = None,
        mean: Array = None,
        dispersion: Array = None,
        log_mean: Array = None,
    ) -> None:
        self.n, self.p, self.mean_, self.log_mean, self.dispersion = (
            n,
            p,
            mean,
            log_mean,
            dispersion,
        )
        if [*self.parameters] not in (
            ["n", "p"],
            ["mean", "dispersion"],
            ["log_mean", "dispersion"],
        ):
            raise ValueError(
                "NegativeBinomial takes either n= and p=, or dispersion= and one of mean= and "
                "log_mean="
            )
        self.__post_init__()

    def _requirements(self) -> Iterable[Requirement]:
        if self.p is not None:
            yield "p", self.p > 0, "be greater than 0"

    def _size_and_odds(self) -> tuple[Array, Array]:
        """Return the number of successes and the odds of a failure."""
        if self.p is not None:
            return self.n, (1 - self.p) / self.p
        mean = np.exp(self.log_mean) if self.mean_ is None else self.mean_
        return self.dispersion, mean / self.dispersion

    def _size_and_log_odds(self) -> tuple[Array, Array]:
        if self.log_mean is not None:
            return self.dispersion, self.log_mean - np.log(self.dispersion)
        size, odds = self._size_and_odds()
        return size, np.log(odds)

    def _logpdf(self, x: Array) -> Array:
        size, odds = self._size_and_odds()
        if is_large(x):
            p = 1 / (1 + odds)
            return log_binomial(size, x, p, odds * p) - np.log1p(x / size)
        if self.log_mean is None:
            kernel = times_log(x, odds) - (size + x) * np.log1p(odds)
        else:
            size, log_odds = self._size_and_log_odds()
            kernel = x * log_odds - (size + x) * softplus(log_odds)
        return kernel + log_multichoose(size, x)

    def _logcdf(self, x: Array) -> Array:
        size, log_odds = self._size_and_log_odds()
        return log_beta_below_logit(size, x + 1, -log_odds)

    def _logsf(self, x: Array) -> Array:
        size, log_odds = self._size_and_log_odds()
        if always(x == 0):
            return log1mexp(self._logpdf(as_array(0)))
        return log_beta_below_logit(x + 1, size, log_odds)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        size, odds = self._size_and_odds()
        return _poisson_draws(rng, odds * rng.standard_gamma(size, shape), shape)

    def _mean(self) -> Array:
        size, odds = self._size_and_odds()
        return size * odds

    def _variance(self) -> Array:
        return self._mean() * (1 + self._size_and_odds()[1])


class BetaNegativeBinomial(Tabulated):
    """A NegativeBinomial(n=n, p=p) whose `p` is drawn from Beta(alpha, beta)."""

    n: Positive
    alpha: Positive
    beta: Positive

    support = counts
    examples = ({"n": 3.0, "alpha": 14.0, "beta": 6.5},)
    extremes = ({"n": 1e4, "alpha": 0.5, "beta": 1e-3},)

    def _logpdf(self, x: Array) -> Array:
        odds = betaln(self.alpha + self.n, self.beta + x) - betaln(self.alpha, self.beta)
        return log_multichoose(self.n, x) + odds

    def _last(self, x: Array) -> Array:
        return np.max(np.where(np.isfinite(x), x, 0.0), initial=0.0) if is_plain(x) else x

    def _logsf(self, x: Array) -> Array:
        return log1mexp(self._logcdf(x))

    def _quantile(self, p: Array) -> Array:
        last = 16.0
        while np.any(self.logcdf(last) < np.log(p)):
            last *= 4
        values = enumerate_to(last, self).reshape(-1, *[1] * len(self._result_shape(p)))
        return np.sum(np.cumsum(np.exp(self.logpdf(values)), axis=0) < p, axis=0)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        failure, size, success = (
            log_gamma_draws(rng, concentration, shape)
            for concentration in (self.beta, self.n, self.alpha)
        )
        return _poisson_draws(rng, np.exp(size + failure - success), shape)

    def _mean(self) -> Array:
        return np.where(self.alpha > 1, self.n * self.beta / (self.alpha - 1), np.inf)

    def _variance(self) -> Array:
        spare = self.alpha - 1
        finite = self._mean() * (self.n + spare) * (self.beta + spare) / (spare * (spare - 1))
        return np.where(spare > 1, finite, np.where(spare > 0, np.inf, np.nan))


class Skellam(Distribution):
    """A Poisson(first) count less an independent Poisson(second) one."""

    first: NonNegative
    second: NonNegative

    support = Integers()
    examples = ({"first": 3.5, "second": 1.2},)
    extremes = (
        {"first": 9.0, "second": 11.0},
        {"first": 1e4, "second": 8e3},
        {"first": 25.0, "second": 0.0},
    )

    def _logpdf(self, x: Array) -> Array:
        first, second = self.first, self.second
        lead = times_log(np.maximum(x, 0), first) + times_log(np.maximum(-x, 0), second)
        return lead - first - second + log_bessel_series(np.abs(x), first * second)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return _poisson_draws(rng, self.first, shape) - _poisson_draws(rng, self.second, shape)

    def _mean(self) -> Array:
        return self.first - self.second

    def _variance(self) -> Array:
        return self.first + self.second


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
