"""Normal distributions with a skew."""

import functools
import math

import numpy as np

from distributions.arrays import Array, Shape, choose
from distributions.formulas import HALF_LOG_2PI, LOG_2, LOG_PI
from distributions.special import erfcx, log1mexp, log_ndtr, ndtr, owens_t
from distributions.supports import Positive, Real, positive, real
from distributions.univariate import Univariate


def _log_scaled_tail(z: Array) -> Array:
    """Return log P(Z > z) + z**2 / 2 for z >= 0: a normal tail without its fast decay."""
    return np.log(erfcx(z / math.sqrt(2))) - LOG_2


@functools.cache
def _gauss_rules() -> tuple[np.ndarray, ...]:
    """Return nodes and weights for the integral of exp(-s) f(s), then for that over (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(32)
    return *np.polynomial.laguerre.laggauss(32), (nodes + 1) / 2, weights / 2


def _skew_normal_left(z: Array, shape: Array) -> Array:
    """Return the log CDF for z <= 0.

    The CDF is the integral of exp(-z**2 (1 + t**2) / 2) / (1 + t**2) / pi over t > shape.
    Owen's T gives it until that cancels or underflows, and quadrature from there on.
    """
    square = np.square(z)

    def light_tail() -> Array:
        nodes, weights, _, _ = _gauss_rules()
        t_square = np.square(shape)[..., None] + 2 * nodes / square[..., None]
        integral = np.sum(weights / (np.sqrt(t_square) * (1 + t_square)), axis=-1)
        return np.log(integral / square) - 0.5 * square * (1 + np.square(shape)) - LOG_PI

    def far_tail() -> Array:
        _, _, nodes, weights = _gauss_rules()
        reach = np.maximum(shape, 9 / z)
        t_square = np.square(reach[..., None] * nodes)
        heights = np.exp(-0.5 * square[..., None] * t_square) / (1 + t_square)
        integral = reach * np.sum(weights * heights, axis=-1)
        return log_ndtr(z) + np.log1p(-integral / np.pi * np.exp(-_log_scaled_tail(-z)))

    def central() -> Array:
        return np.log(ndtr(z) - 2 * owens_t(z, shape))

    return choose(z * shape < -2.5, light_tail, lambda: choose(z < -30, far_tail, central))


def _skew_normal_logcdf(z: Array, shape: Array) -> Array:
    side = np.where(z > 0, -1.0, 1.0)
    log_tail = _skew_normal_left(np.maximum(side * z, -1e150), side * shape)
    return np.where(z > 0, log1mexp(np.minimum(log_tail, 0.0)), log_tail)


class SkewNormal(Univariate):
    """The density 2 phi(z) Phi(shape * z) / scale, where z = (x - loc) / scale."""

    loc: Real = 0.0
    scale: Positive = 1.0
    shape: Real = 0.0

    support = real
    examples = ({"loc": 1.0, "scale": 2.0, "shape": 3.0}, {"loc": 0, "scale": 1, "shape": -0.5})
    extremes = ({"loc": 0, "scale": 1e-100, "shape": 1e4}, {"loc": 0, "scale": 1, "shape": 0})

    def _logpdf(self, x: Array) -> Array:
        z = (x - self.loc) / self.scale
        kernel = -0.5 * np.square(z) + log_ndtr(self.shape * z)
        return kernel - np.log(self.scale) + (LOG_2 - HALF_LOG_2PI)

    def _logcdf(self, x: Array) -> Array:
        return _skew_normal_logcdf((x - self.loc) / self.scale, self.shape)

    def _logsf(self, x: Array) -> Array:
        return _skew_normal_logcdf((self.loc - x) / self.scale, -self.shape)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        skewed = self.shape * np.abs(rng.standard_normal(shape)) + rng.standard_normal(shape)
        return self.loc + self.scale * skewed / np.hypot(1, self.shape)

    def _standard_mean(self) -> Array:
        return math.sqrt(2 / math.pi) * self.shape / np.sqrt(1 + np.square(self.shape))

    def _mean(self) -> Array:
        return self.loc + self.scale * self._standard_mean()

    def _variance(self) -> Array:
        return np.square(self.scale) * (1 - np.square(self._standard_mean()))


class ExGaussian(Univariate):
    """A Normal(loc, scale) plus an independent exponential with mean `tau`."""

    loc: Real = 0.0
    scale: Positive = 1.0
    tau: Positive = 1.0

    support = real
    examples = ({"loc": 1.0, "scale": 0.7, "tau": 2.0},)
    extremes = ({"loc": 0, "scale": 1, "tau": 1e-9}, {"loc": 0, "scale": 1e-5, "tau": 1})

    def _log_delayed(self, z: Array) -> Array:
        """Return the log chance that the normal is below z and the sum above: log(tau * pdf)."""
        ratio = self.scale / self.tau
        normal_like = _log_scaled_tail(ratio - z) - 0.5 * np.square(z)
        return np.where(z < ratio, normal_like, ratio * (0.5 * ratio - z) + log_ndtr(z - ratio))

    def _logpdf(self, x: Array) -> Array:
        return self._log_delayed((x - self.loc) / self.scale) - np.log(self.tau)

    def _logcdf(self, x: Array) -> Array:
        z = (x - self.loc) / self.scale
        left = _log_scaled_tail(self.scale / self.tau - z) - _log_scaled_tail(-z)
        log_share = np.where(z < 0, left, self._log_delayed(z) - log_ndtr(z))
        return log_ndtr(z) + log1mexp(np.minimum(log_share, 0.0))

    def _logsf(self, x: Array) -> Array:
        z = (x - self.loc) / self.scale
        return np.minimum(np.logaddexp(log_ndtr(-z), self._log_delayed(z)), 0.0)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.normal(self.loc, self.scale, shape) + rng.exponential(self.tau, shape)

    def _mean(self) -> Array:
        return self.loc + self.tau

    def _variance(self) -> Array:
        return np.square(self.scale) + np.square(self.tau)


class InverseGaussian(Univariate):
    """The Wald distribution, with the given `mean` and variance `mean**3 / shape`."""

    mean_: Positive
    shape: Positive

    support = positive
    examples = ({"mean": 1.5, "shape": 4.0},)
    extremes = ({"mean": 1.0, "shape": 1e10}, {"mean": 1e3, "shape": 1e-2})

    def __init__(self, mean: Array, shape: Array) -> None:
        self.mean_, self.shape = mean, shape
        self.__post_init__()

    def _logpdf(self, x: Array) -> Array:
        kernel = -0.5 * self.shape * np.square((x - self.mean_) / self.mean_) / x
        return kernel + 0.5 * np.log(self.shape) - 1.5 * np.log(x) - HALF_LOG_2PI

    def _arguments(self, x: Array) -> tuple[Array, Array]:
        """Return z, and a log r such that the CDF is Phi(z) + r exp(-z**2 / 2)."""
        root = np.sqrt(self.shape) / np.sqrt(x) / self.mean_
        return root * (x - self.mean_), _log_scaled_tail(root * (x + self.mean_))

    def _logcdf(self, x: Array) -> Array:
        z, reflected = self._arguments(x)
        return np.minimum(np.logaddexp(log_ndtr(z), reflected - 0.5 * np.square(z)), 0.0)

    def _logsf(self, x: Array) -> Array:
        z, reflected = self._arguments(x)
        scaled_tail = np.where(z > 0, _log_scaled_tail(z), log_ndtr(-z) + 0.5 * np.square(z))
        return log_ndtr(-z) + log1mexp(np.minimum(reflected - scaled_tail, 0.0))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        # One of the two roots mean * ratio and mean / ratio, in a form that cannot cancel.
        half = 0.5 * np.square(rng.standard_normal(shape)) * self.mean_ / self.shape
        ratio = 1 + half + np.sqrt(half * (half + 2))
        return self.mean_ * np.where(rng.random(shape) * (1 + ratio) < 1, ratio, 1 / ratio)

    def _mean(self) -> Array:
        return self.mean_

    def _variance(self) -> Array:
        return self.mean_**3 / self.shape
