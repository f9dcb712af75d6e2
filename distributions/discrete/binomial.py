"""Successes in a fixed number of trials."""

import numpy as np

from distributions.arrays import Array, Shape
from distributions.formulas import (
    is_large,
    log_beta_below_logit,
    log_binomial,
    log_choose,
    times_log,
    times_log1m,
)
from distributions.special import expit, log_betainc, softplus
from distributions.supports import Count, Integers, Limit, Probability, Real, binary
from distributions.univariate import Univariate


class Bernoulli(Univariate):
    """1 with probability `p`, else 0."""

    p: Probability

    support = binary
    examples = ({"p": 0.3},)
    extremes = ({"p": 0.0}, {"p": 1.0}, {"p": 1e-200})

    def _logpdf(self, x: Array) -> Array:
        # This is p or 1 - p with one logarithm, and stays right when p is 0 or 1.
        return np.log((1 - x) + (2 * x - 1) * self.p)

    def _logcdf(self, x: Array) -> Array:
        return np.log1p(-self.p)

    def _logsf(self, x: Array) -> Array:
        return np.log(self.p)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.random(shape) < self.p

    def _mean(self) -> Array:
        return self.p

    def _variance(self) -> Array:
        return self.p * (1 - self.p)


class BernoulliLogit(Univariate):
    """1 with probability `expit(logit)`, else 0."""

    logit: Limit

    support = binary
    examples = ({"logit": -0.7},)
    extremes = ({"logit": 800.0}, {"logit": -40.0})

    def _logpdf(self, x: Array) -> Array:
        return -softplus((1 - 2 * x) * self.logit)

    def _logcdf(self, x: Array) -> Array:
        return -softplus(self.logit)

    def _logsf(self, x: Array) -> Array:
        return -softplus(-self.logit)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.random(shape) < expit(self.logit)

    def _mean(self) -> Array:
        return expit(self.logit)

    def _variance(self) -> Array:
        return expit(self.logit) * expit(-self.logit)


class Binomial(Univariate):
    """The number of successes in `n` trials that each succeed with probability `p`."""

    n: Count
    p: Probability

    examples = ({"n": 12, "p": 0.3},)
    extremes = (
        {"n": 10**10, "p": 0.4},
        {"n": 10**12, "p": 1e-12},
        {"n": 5, "p": 0.0},
        {"n": 5, "p": 1.0},
        {"n": 0, "p": 0.5},
    )

    @property
    def support(self) -> Integers:
        return Integers(0, self.n)

    def _logpdf(self, x: Array) -> Array:
        n, p = self.n, self.p
        if is_large(n):
            return log_binomial(x, n - x, p, 1 - p)
        return times_log(x, p) + times_log1m(n - x, p) + log_choose(n, x)

    def _logcdf(self, x: Array) -> Array:
        return log_beta_below_logit(self.n - x, x + 1, np.log1p(-self.p) - np.log(self.p))

    def _logsf(self, x: Array) -> Array:
        return log_betainc(x + 1, self.n - x, self.p)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.binomial(self.n.astype(np.int64), self.p, shape)

    def _mean(self) -> Array:
        return self.n * self.p

    def _variance(self) -> Array:
        return self.n * self.p * (1 - self.p)


class BinomialLogit(Univariate):
    """Binomial(n, expit(logit))."""

    n: Count
    logit: Real

    examples = ({"n": 12, "logit": -0.7},)
    extremes = ({"n": 10**10, "logit": 0.4}, {"n": 7, "logit": 800.0}, {"n": 7, "logit": -50.0})

    @property
    def support(self) -> Integers:
        return Integers(0, self.n)

    def _logpdf(self, x: Array) -> Array:
        n, logit = self.n, self.logit
        # Counting the rarer outcome keeps the two terms from cancelling, with one softplus.
        sign = np.where(2 * x > n, -1.0, 1.0)
        rarer, its_logit = np.minimum(x, n - x), sign * logit
        result = rarer * its_logit - n * softplus(its_logit) + log_choose(n, x)
        if is_large(n):
            saddle = log_binomial(x, n - x, expit(logit), expit(-logit))
            return np.where(np.abs(logit) < 500, saddle, result)
        return result

    def _logcdf(self, x: Array) -> Array:
        return log_beta_below_logit(self.n - x, x + 1, -self.logit)

    def _logsf(self, x: Array) -> Array:
        return log_beta_below_logit(x + 1, self.n - x, self.logit)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.binomial(self.n.astype(np.int64), expit(self.logit), shape)

    def _mean(self) -> Array:
        return self.n * expit(self.logit)

    def _variance(self) -> Array:
        return self._mean() * expit(-self.logit)
