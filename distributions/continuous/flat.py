"""Densities that are constant, on the number or on its logarithm."""

from collections.abc import Iterable

import numpy as np

from distributions.arrays import Array, Shape
from distributions.base import Requirement
from distributions.supports import Interval, Limit, Positive, Real
from distributions.univariate import Univariate


class Bounded(Univariate):
    """A distribution whose parameters `lower` and `upper` bound its support."""

    @property
    def support(self) -> Interval:
        return Interval(self.__dict__["lower"], self.__dict__["upper"])

    def _requirements(self) -> Iterable[Requirement]:
        yield "upper", self.__dict__["upper"] > self.__dict__["lower"], "be greater than lower"


class Flat(Bounded):
    """The improper prior with log density 0 between two bounds. It has no draws."""

    lower: Limit = -np.inf
    upper: Limit = np.inf

    def _logpdf(self, x: Array) -> Array:
        return np.float64(0)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        raise ValueError("Flat is improper, so it has no draws; use a proper prior such as Normal")


class Uniform(Bounded):
    """The uniform distribution from `lower` to `upper`."""

    lower: Real = 0.0
    upper: Real = 1.0

    examples = ({"lower": -1.0, "upper": 3.0},)
    extremes = ({"lower": 0.0, "upper": 1e-200}, {"lower": -1e200, "upper": 1e200})

    def _logpdf(self, x: Array) -> Array:
        return -np.log(self.upper - self.lower)

    def _logcdf(self, x: Array) -> Array:
        return np.log((x - self.lower) / (self.upper - self.lower))

    def _logsf(self, x: Array) -> Array:
        return np.log((self.upper - x) / (self.upper - self.lower))

    def _quantile(self, p: Array) -> Array:
        return self.lower + (self.upper - self.lower) * p

    def _mean(self) -> Array:
        return 0.5 * (self.lower + self.upper)

    def _variance(self) -> Array:
        return np.square(self.upper - self.lower) / 12


class LogUniform(Bounded):
    """A number from `lower` to `upper` whose logarithm is uniform."""

    lower: Positive
    upper: Positive

    examples = ({"lower": 0.5, "upper": 20.0},)
    extremes = ({"lower": 1e-200, "upper": 1e200},)

    def _log_width(self) -> Array:
        return np.log(self.upper) - np.log(self.lower)

    def _logpdf(self, x: Array) -> Array:
        return -np.log(x) - np.log(self._log_width())

    def _logcdf(self, x: Array) -> Array:
        return np.log((np.log(x) - np.log(self.lower)) / self._log_width())

    def _logsf(self, x: Array) -> Array:
        return np.log((np.log(self.upper) - np.log(x)) / self._log_width())

    def _quantile(self, p: Array) -> Array:
        return np.clip(np.exp(np.log(self.lower) + p * self._log_width()), self.lower, self.upper)

    def _mean(self) -> Array:
        return (self.upper - self.lower) / self._log_width()

    def _variance(self) -> Array:
        return self._mean() * (0.5 * (self.lower + self.upper) - self._mean())
