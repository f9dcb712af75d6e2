"""The normal distribution and its relatives."""

import math

import numpy as np

from distributions.arrays import Array, Shape
from distributions.formulas import HALF_LOG_2PI, LOG_2
from distributions.special import log1mexp, log_gammainc, log_ndtr, ndtri
from distributions.supports import Positive, Real, non_negative, positive, real
from distributions.univariate import Univariate


class Normal(Univariate):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    loc: Real = 0.0
    scale: Positive = 1.0

    support = real
    examples = ({"loc": -1.5, "scale": 2.0},)
    extremes = ({"loc": 0.0, "scale": 1e-200}, {"loc": 1e100, "scale": 1e200})

    def _logpdf(self, x: Array) -> Array:
        return -0.5 * np.square((x - self.loc) / self.scale) - np.log(self.scale) - HALF_LOG_2PI

    def _logcdf(self, x: Array) -> Array:
        return log_ndtr((x - self.loc) / self.scale)

    def _logsf(self, x: Array) -> Array:
        return log_ndtr((self.loc - x) / self.scale)

    def _quantile(self, p: Array) -> Array:
        return self.loc + self.scale * ndtri(p)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.loc + self.scale * rng.standard_normal(shape)

    def _mean(self) -> Array:
        return self.loc

    def _variance(self) -> Array:
        return np.square(self.scale)


class HalfNormal(Univariate):
    """The absolute value of a Normal(0, scale)."""

    scale: Positive = 1.0

    support = non_negative
    examples = ({"scale": 2.0},)
    extremes = ({"scale": 1e-200}, {"scale": 1e200})

    def _logpdf(self, x: Array) -> Array:
        return -0.5 * np.square(x / self.scale) - np.log(self.scale) + (LOG_2 - HALF_LOG_2PI)

    def _logcdf(self, x: Array) -> Array:
        z = x / self.scale
        near_zero = np.log(z) + (LOG_2 - HALF_LOG_2PI)
        return np.where(z < 1e-8, near_zero, log_gammainc(0.5, 0.5 * np.square(z)))

    def _logsf(self, x: Array) -> Array:
        z = x / self.scale
        return np.where(z < 0.01, log1mexp(self._logcdf(x)), LOG_2 + log_ndtr(-z))

    def _quantile(self, p: Array) -> Array:
        from scipy.special import erfinv

        return self.scale * math.sqrt(2) * erfinv(p)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.scale * np.abs(rng.standard_normal(shape))

    def _mean(self) -> Array:
        return self.scale * math.sqrt(2 / math.pi)

    def _variance(self) -> Array:
        return np.square(self.scale) * (1 - 2 / math.pi)


class LogNormal(Univariate):
    """A number whose logarithm is Normal(loc, scale)."""

    loc: Real = 0.0
    scale: Positive = 1.0

    support = positive
    examples = ({"loc": 0.7, "scale": 0.4},)
    extremes = ({"loc": 0.0, "scale": 1e-5}, {"loc": -100.0, "scale": 30.0})

    def _logpdf(self, x: Array) -> Array:
        log_x = np.log(x)
        square = np.square((log_x - self.loc) / self.scale)
        return -0.5 * square - np.log(self.scale) - log_x - HALF_LOG_2PI

    def _logcdf(self, x: Array) -> Array:
        return log_ndtr((np.log(x) - self.loc) / self.scale)

    def _logsf(self, x: Array) -> Array:
        return log_ndtr((self.loc - np.log(x)) / self.scale)

    def _quantile(self, p: Array) -> Array:
        return np.exp(self.loc + self.scale * ndtri(p))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.lognormal(self.loc, self.scale, shape)

    def _mean(self) -> Array:
        return np.exp(self.loc + 0.5 * np.square(self.scale))

    def _variance(self) -> Array:
        return np.expm1(np.square(self.scale)) * np.square(self._mean())
