"""Positive distributions of lifetimes and lengths."""

import math

import numpy as np

from distributions.arrays import Array, Shape
from distributions.base import Distribution
from distributions.formulas import LOG_2, TINY, log_cdf_of_hazard, times_log
from distributions.special import gammaln, log1mexp, logit, softplus
from distributions.special.bessel import log_bessel_series, log_scaled_i0
from distributions.supports import Interval, NonNegative, Positive, non_negative, positive
from distributions.univariate import Univariate


class Weibull(Univariate):
    """The distribution with P(X > x) = exp(-(x / scale)**shape)."""

    shape: Positive
    scale: Positive = 1.0

    support = non_negative
    examples = ({"shape": 1.7, "scale": 2.0},)
    extremes = ({"shape": 0.1, "scale": 1e100}, {"shape": 1e4, "scale": 1.0})

    def _log_hazard(self, x: Array) -> Array:
        return self.shape * (np.log(x) - np.log(self.scale))

    def _logpdf(self, x: Array) -> Array:
        normaliser = np.log(self.shape) - self.shape * np.log(self.scale)
        return times_log(self.shape - 1, x) - np.exp(self._log_hazard(x)) + normaliser

    def _logcdf(self, x: Array) -> Array:
        return log_cdf_of_hazard(self._log_hazard(x))

    def _logsf(self, x: Array) -> Array:
        return -np.exp(self._log_hazard(x))

    def _quantile(self, p: Array) -> Array:
        return np.maximum(self.scale * (-np.log1p(-p)) ** (1 / self.shape), TINY)

    def _mean(self) -> Array:
        return self.scale * np.exp(gammaln(1 + 1 / self.shape))

    def _variance(self) -> Array:
        log_ratio = gammaln(1 + 2 / self.shape) - 2 * gammaln(1 + 1 / self.shape)
        return np.square(self._mean()) * np.expm1(log_ratio)


class Frechet(Univariate):
    """The distribution with P(X <= x) = exp(-(x / scale)**-shape): a Weibull's reciprocal."""

    shape: Positive
    scale: Positive = 1.0

    support = positive
    examples = ({"shape": 9.0, "scale": 2.0},)
    extremes = ({"shape": 0.2, "scale": 1e100}, {"shape": 1e4, "scale": 1.0})

    def _log_power(self, x: Array) -> Array:
        return self.shape * (np.log(self.scale) - np.log(x))

    def _logpdf(self, x: Array) -> Array:
        log_power = self._log_power(x)
        return log_power - np.exp(log_power) - np.log(x) + np.log(self.shape)

    def _logcdf(self, x: Array) -> Array:
        return -np.exp(self._log_power(x))

    def _logsf(self, x: Array) -> Array:
        return log_cdf_of_hazard(self._log_power(x))

    def _quantile(self, p: Array) -> Array:
        return self.scale * (-np.log(p)) ** (-1 / self.shape)


class LogLogistic(Univariate):
    """The distribution with P(X > x) = 1 / (1 + (x / scale)**shape), whose median is `scale`."""

    shape: Positive
    scale: Positive = 1.0

    support = positive
    examples = ({"shape": 9.0, "scale": 2.0},)
    extremes = ({"shape": 0.2, "scale": 1e100}, {"shape": 1e4, "scale": 1.0})

    def _log_odds(self, x: Array) -> Array:
        return self.shape * (np.log(x) - np.log(self.scale))

    def _logpdf(self, x: Array) -> Array:
        log_odds = self._log_odds(x)
        return log_odds - 2 * softplus(log_odds) - np.log(x) + np.log(self.shape)

    def _logcdf(self, x: Array) -> Array:
        return -softplus(-self._log_odds(x))

    def _logsf(self, x: Array) -> Array:
        return -softplus(self._log_odds(x))

    def _quantile(self, p: Array) -> Array:
        return self.scale * np.exp(logit(p) / self.shape)


class Gompertz(Univariate):
    """A lifetime whose hazard is `shape / scale * exp(x / scale)`."""

    shape: Positive
    scale: Positive = 1.0

    support = non_negative
    examples = ({"shape": 0.3, "scale": 2.0},)
    extremes = ({"shape": 1e-100, "scale": 1e50}, {"shape": 1e8, "scale": 1.0})

    def _logpdf(self, x: Array) -> Array:
        return self._logsf(x) + x / self.scale + np.log(self.shape / self.scale)

    def _logsf(self, x: Array) -> Array:
        return -self.shape * np.expm1(x / self.scale)

    def _logcdf(self, x: Array) -> Array:
        z = x / self.scale
        return log_cdf_of_hazard(np.log(self.shape) + z + log1mexp(-z))

    def _quantile(self, p: Array) -> Array:
        return self.scale * np.log1p(-np.log1p(-p) / self.shape)


class Rice(Distribution):
    """The length of a normal point in the plane, whose mean is at `distance` from 0."""

    distance: NonNegative
    scale: Positive = 1.0

    support = positive
    examples = ({"distance": 2.0, "scale": 1.5},)
    extremes = ({"distance": 1e6, "scale": 1.0}, {"distance": 0.0, "scale": 1e-100})

    def _logpdf(self, x: Array) -> Array:
        z, centre = x / self.scale, self.distance / self.scale
        kernel = log_scaled_i0(z * centre) - 0.5 * np.square(z - centre)
        return kernel + np.log(x) - 2 * np.log(self.scale)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        along, across = self.scale * rng.standard_normal((2, *shape))
        return np.hypot(self.distance + along, across)

    def _mean(self) -> Array:
        z = np.square(0.5 * self.distance / self.scale)
        i0, i1 = np.exp(log_scaled_i0(z)), 0.5 * z * np.exp(log_bessel_series(1.0, z * z / 4) - z)
        return self.scale * math.sqrt(math.pi / 2) * (i0 + 2 * z * (i0 + i1))

    def _variance(self) -> Array:
        return 2 * np.square(self.scale) + np.square(self.distance) - np.square(self._mean())


class Rayleigh(Univariate):
    """The length of a pair of independent Normal(0, scale) coordinates."""

    scale: Positive = 1.0

    support = positive
    examples = ({"scale": 2.0},)
    extremes = ({"scale": 1e-200}, {"scale": 1e200})

    def _logpdf(self, x: Array) -> Array:
        return -0.5 * np.square(x / self.scale) + np.log(x) - 2 * np.log(self.scale)

    def _logcdf(self, x: Array) -> Array:
        return log_cdf_of_hazard(2 * np.log(x / self.scale) - LOG_2)

    def _logsf(self, x: Array) -> Array:
        return -0.5 * np.square(x / self.scale)

    def _quantile(self, p: Array) -> Array:
        return self.scale * np.sqrt(-2 * np.log1p(-p))

    def _mean(self) -> Array:
        return self.scale * math.sqrt(math.pi / 2)

    def _variance(self) -> Array:
        return np.square(self.scale) * (2 - math.pi / 2)


class Pareto(Univariate):
    """The distribution with P(X > x) = (scale / x)**shape for x >= scale."""

    shape: Positive
    scale: Positive = 1.0

    examples = ({"shape": 9.0, "scale": 2.0},)
    extremes = ({"shape": 0.2, "scale": 1e-100}, {"shape": 1e5, "scale": 1.0})

    @property
    def support(self) -> Interval:
        return Interval(self.scale)

    def _logpdf(self, x: Array) -> Array:
        return self._logsf(x) - np.log(x) + np.log(self.shape)

    def _logsf(self, x: Array) -> Array:
        return self.shape * (np.log(self.scale) - np.log(x))

    def _quantile(self, p: Array) -> Array:
        return self.scale * np.exp(-np.log1p(-p) / self.shape)

    def _mean(self) -> Array:
        return np.where(self.shape > 1, self.scale * self.shape / (self.shape - 1), np.inf)

    def _variance(self) -> Array:
        finite = np.square(self._mean()) / (self.shape * (self.shape - 2))
        return np.where(self.shape > 2, finite, np.where(self.shape > 1, np.inf, np.nan))
