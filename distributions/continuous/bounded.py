"""Distributions on an interval."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np

from distributions.arrays import Array, Shape
from distributions.base import Requirement
from distributions.continuous.flat import Bounded
from distributions.formulas import (
    HALF_LOG_2PI,
    TINY,
    is_large,
    log_beta_below_logit,
    log_binomial,
    times_log,
    times_log1m,
)
from distributions.special import betaln, expit, log1mexp, log_ndtr, logit, ndtri
from distributions.supports import Interval, Positive, Real, unit_interval
from distributions.univariate import Univariate


def _inside_unit_interval(x: Array) -> Array:
    """Move draws that rounded to 0 or 1, where a density may be infinite, just inside."""
    return np.clip(x, TINY, 1 - 2.0**-53)


class Beta(Univariate):
    """The beta distribution with mean `alpha / (alpha + beta)`.

    It may be given by keywords as that `mean`, and the `precision`, which is `alpha + beta`.
    """

    alpha: Positive = None
    beta: Positive = None
    mean_: Annotated[Array, Interval(0, 1, open=True)] = None
    precision: Positive = None

    support = unit_interval
    examples = (
        {"alpha": 2.0, "beta": 5.0},
        {"alpha": 0.7, "beta": 1.0},
        {"mean": 0.3, "precision": 8.0},
    )
    extremes = ({"alpha": 1e10, "beta": 3e10}, {"alpha": 0.05, "beta": 1e8})

    def __init__(
        self,
        alpha: Array = None,
        beta: Array = None,
        *,
        mean: Array = None,
        precision: Array = None,
    ) -> None:
        given = [value is not None for value in (alpha, beta, mean, precision)]
        if given not in ([True, True, False, False], [False, False, True, True]):
            raise ValueError("Beta takes either alpha and beta, or mean= and precision=")
        self.alpha, self.beta, self.mean_, self.precision = alpha, beta, mean, precision
        self.__post_init__()

    def _shapes(self) -> tuple[Array, Array]:
        if self.precision is None:
            return self.alpha, self.beta
        return self.mean_ * self.precision, (1 - self.mean_) * self.precision

    def _logpdf(self, x: Array) -> Array:
        alpha, beta = self._shapes()
        result = times_log(alpha - 1, x) + times_log1m(beta - 1, x) - betaln(alpha, beta)
        if is_large(alpha) and is_large(beta):
            saddle = log_binomial(alpha - 1, beta - 1, x, 1 - x) + np.log(alpha + beta - 1)
            return np.where((alpha > 2) & (beta > 2), saddle, result)
        return result

    def _logcdf(self, x: Array) -> Array:
        return log_beta_below_logit(*self._shapes(), logit(x))

    def _logsf(self, x: Array) -> Array:
        return log_beta_below_logit(*self._shapes()[::-1], -logit(x))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return _inside_unit_interval(rng.beta(*self._shapes(), shape))

    def _mean(self) -> Array:
        alpha, beta = self._shapes()
        return alpha / (alpha + beta)

    def _variance(self) -> Array:
        alpha, beta = self._shapes()
        return self._mean() * (beta / (alpha + beta)) / (alpha + beta + 1)


class Kumaraswamy(Univariate):
    """The distribution on (0, 1) with P(X > x) = (1 - x**alpha)**beta."""

    alpha: Positive
    beta: Positive

    support = unit_interval
    examples = ({"alpha": 2.0, "beta": 5.0},)
    extremes = ({"alpha": 0.2, "beta": 1e6}, {"alpha": 1e4, "beta": 2.0})

    def _log_complement(self, x: Array) -> Array:
        return log1mexp(self.alpha * np.log(x))

    def _logpdf(self, x: Array) -> Array:
        alpha, beta = self.alpha, self.beta
        at_edge = (beta == 1) & (x == 1)
        upper = np.where(at_edge, 0.0, (beta - 1) * self._log_complement(x))
        return times_log(alpha - 1, x) + upper + (np.log(alpha) + np.log(beta))

    def _logsf(self, x: Array) -> Array:
        return self.beta * self._log_complement(x)

    def _logcdf(self, x: Array) -> Array:
        log_power = self.alpha * np.log(x)
        return np.where(log_power < -500, np.log(self.beta) + log_power, log1mexp(self._logsf(x)))

    def _quantile(self, p: Array) -> Array:
        return _inside_unit_interval(np.exp(log1mexp(np.log1p(-p) / self.beta) / self.alpha))

    def _raw_moment(self, order: int) -> Array:
        return self.beta * np.exp(betaln(1 + order / self.alpha, self.beta))

    def _mean(self) -> Array:
        return self._raw_moment(1)

    def _variance(self) -> Array:
        return self._raw_moment(2) - np.square(self._raw_moment(1))


class LogitNormal(Univariate):
    """A probability whose logit is Normal(loc, scale)."""

    loc: Real = 0.0
    scale: Positive = 1.0

    support = Interval(0, 1, open=True)
    examples = ({"loc": 0.5, "scale": 0.8},)
    extremes = ({"loc": -100.0, "scale": 10.0}, {"loc": 0.0, "scale": 1e-4})

    def _logpdf(self, x: Array) -> Array:
        square = np.square((logit(x) - self.loc) / self.scale)
        return -0.5 * square - np.log(self.scale) - (np.log(x * (1 - x)) + HALF_LOG_2PI)

    def _logcdf(self, x: Array) -> Array:
        return log_ndtr((logit(x) - self.loc) / self.scale)

    def _logsf(self, x: Array) -> Array:
        return log_ndtr((self.loc - logit(x)) / self.scale)

    def _quantile(self, p: Array) -> Array:
        return _inside_unit_interval(expit(self.loc + self.scale * ndtri(p)))


class Triangular(Bounded):
    """A density that rises in a line from `lower` to `mode` and falls in a line to `upper`."""

    lower: Real
    upper: Real
    mode: Real

    examples = ({"lower": -1.0, "upper": 3.0, "mode": 0.5},)
    extremes = ({"lower": 0, "upper": 1e-9, "mode": 0}, {"lower": 0, "upper": 1e9, "mode": 1e9})

    def _requirements(self) -> Iterable[Requirement]:
        yield from super()._requirements()
        between = (self.mode >= self.lower) & (self.mode <= self.upper)
        yield "mode", between, "lie between lower and upper"

    def _log_height(self, x: Array) -> Array:
        """Return the log of the density relative to its peak."""
        rising = (x - self.lower) / (self.mode - self.lower)
        falling = (self.upper - x) / (self.upper - self.mode)
        return np.log(np.where(x < self.mode, rising, np.where(x > self.mode, falling, 1.0)))

    def _logpdf(self, x: Array) -> Array:
        return self._log_height(x) + np.log(2 / (self.upper - self.lower))

    def _log_tail(self, x: Array, near: Array, far: Array) -> Array:
        """Return the log mass between `x` and the `near` end."""
        to_x, to_mode, width = x - near, self.mode - near, far - near
        corner = 2 * np.log(to_x / width) - np.log(to_mode / width)
        trapezium = (x - self.mode) * (1 + (far - x) / (far - self.mode))
        return np.where(
            to_x / width <= to_mode / width, corner, np.log((to_mode + trapezium) / width)
        )

    def _logcdf(self, x: Array) -> Array:
        return self._log_tail(x, self.lower, self.upper)

    def _logsf(self, x: Array) -> Array:
        return self._log_tail(x, self.upper, self.lower)

    def _quantile(self, p: Array) -> Array:
        width = self.upper - self.lower
        peak = (self.mode - self.lower) / width
        rising = self.lower + width * np.sqrt(p * peak)
        return np.where(p < peak, rising, self.upper - width * np.sqrt((1 - p) * (1 - peak)))

    def _mean(self) -> Array:
        return (self.lower + self.upper + self.mode) / 3

    def _variance(self) -> Array:
        left, right = self.mode - self.lower, self.upper - self.mode
        return (np.square(left) + left * right + np.square(right)) / 18
