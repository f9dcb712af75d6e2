"""The distributions of extreme value theory. A positive `shape` means a heavy upper tail."""

import numpy as np

from distributions.arrays import Array
from distributions.formulas import log_cdf_of_hazard
from distributions.special import gammaln
from distributions.supports import Interval, Positive, Real, real
from distributions.univariate import Univariate

# The Riemann zeta function at 2, 3, 4 and 5, for the series of gammaln about 1.
_ZETA = (np.pi**2 / 6, 1.2020569031595942, np.pi**4 / 90, 1.03692775514337)


def _straighten(z: Array, shape: Array) -> Array:
    """Return log(1 + shape * z) / shape, which with its derivatives is smooth at shape 0."""
    t = np.maximum(shape * z, -1.0)
    series = z * (1 - t * (1 / 2 - t * (1 / 3 - t * (1 / 4 - t / 5))))
    return np.where(np.abs(t) < 1e-3, series, np.log1p(t) / shape)


def _bend(y: Array, shape: Array) -> Array:
    """Invert `_straighten`."""
    return np.where(shape == 0, y, np.expm1(shape * y) / shape)


class Gumbel(Univariate):
    """The distribution of maxima, with P(X <= x) = exp(-exp(-(x - loc) / scale))."""

    loc: Real = 0.0
    scale: Positive = 1.0

    support = real
    examples = ({"loc": 1.0, "scale": 2.0},)
    extremes = ({"loc": 0.0, "scale": 1e-200}, {"loc": 0.0, "scale": 1e200})

    def _logpdf(self, x: Array) -> Array:
        depth = (self.loc - x) / self.scale
        return depth - np.exp(depth) - np.log(self.scale)

    def _logcdf(self, x: Array) -> Array:
        return -np.exp((self.loc - x) / self.scale)

    def _logsf(self, x: Array) -> Array:
        return log_cdf_of_hazard((self.loc - x) / self.scale)

    def _quantile(self, p: Array) -> Array:
        return self.loc - self.scale * np.log(-np.log(p))

    def _mean(self) -> Array:
        return self.loc + self.scale * np.euler_gamma

    def _variance(self) -> Array:
        return np.square(self.scale) * _ZETA[0]


class GeneralizedPareto(Univariate):
    """Excesses over `loc`: P(X > x) = (1 + shape * z)**(-1 / shape), z = (x - loc) / scale."""

    loc: Real = 0.0
    scale: Positive = 1.0
    shape: Real = 0.0

    examples = tuple({"loc": 1.0, "scale": 2.0, "shape": shape} for shape in (0.1, 0.0, -0.4))
    extremes = tuple({"loc": 0.0, "scale": 1.0, "shape": shape} for shape in (1e-12, 5.0, -1.0))

    @property
    def support(self) -> Interval:
        end = self.loc - self.scale / np.where(self.shape < 0, self.shape, -1.0)
        return Interval(self.loc, np.where(self.shape < 0, end, np.inf))

    def _logpdf(self, x: Array) -> Array:
        log_tail = self._logsf(x)
        # At shape -1 the density is flat, right up to the end where the tail vanishes.
        is_flat_end = (self.shape == -1) & (log_tail == -np.inf)
        return np.where(is_flat_end, 0.0, (1 + self.shape) * log_tail) - np.log(self.scale)

    def _logsf(self, x: Array) -> Array:
        return -_straighten((x - self.loc) / self.scale, self.shape)

    def _quantile(self, p: Array) -> Array:
        return self.loc + self.scale * _bend(-np.log1p(-p), self.shape)

    def _mean(self) -> Array:
        return np.where(self.shape < 1, self.loc + self.scale / (1 - self.shape), np.inf)

    def _variance(self) -> Array:
        finite = np.square(self.scale / (1 - self.shape)) / (1 - 2 * self.shape)
        return np.where(self.shape < 0.5, finite, np.where(self.shape < 1, np.inf, np.nan))


class GeneralizedExtremeValue(Univariate):
    """Maxima: P(X <= x) = exp(-(1 + shape * z)**(-1 / shape)), z = (x - loc) / scale.

    `shape` has the opposite sign to SciPy's `c`.
    """

    loc: Real = 0.0
    scale: Positive = 1.0
    shape: Real = 0.0

    examples = tuple({"loc": 1.0, "scale": 2.0, "shape": shape} for shape in (0.1, 0.0, -0.4))
    extremes = tuple({"loc": 0.0, "scale": 1.0, "shape": shape} for shape in (1e-12, 2.0, -1.0))

    @property
    def support(self) -> Interval:
        end = self.loc - self.scale / np.where(self.shape == 0, 1.0, self.shape)
        lower, upper = np.where(self.shape > 0, end, -np.inf), np.where(self.shape < 0, end, np.inf)
        return Interval(lower, upper, open=True)

    def _depth(self, x: Array) -> Array:
        # The cap keeps a value that rounds onto an end of the support from giving inf - inf.
        return np.clip(-_straighten((x - self.loc) / self.scale, self.shape), -1e300, 1e300)

    def _logpdf(self, x: Array) -> Array:
        depth = self._depth(x)
        return (1 + self.shape) * depth - np.exp(depth) - np.log(self.scale)

    def _logcdf(self, x: Array) -> Array:
        return -np.exp(self._depth(x))

    def _logsf(self, x: Array) -> Array:
        return log_cdf_of_hazard(self._depth(x))

    def _quantile(self, p: Array) -> Array:
        return self.loc + self.scale * _bend(-np.log(-np.log(p)), self.shape)

    def _mean(self) -> Array:
        shape = self.shape
        series = np.euler_gamma + sum(z * shape ** (k - 1) / k for k, z in enumerate(_ZETA, 2))
        slope = np.where(np.abs(shape) < 1e-3, series, gammaln(1 - shape) / shape)
        return np.where(shape < 1, self.loc + self.scale * _bend(slope, shape), np.inf)

    def _variance(self) -> Array:
        shape = self.shape
        series = sum(z * (2**k - 2) * shape ** (k - 2) / k for k, z in enumerate(_ZETA, 2))
        direct = (gammaln(1 - 2 * shape) - 2 * gammaln(1 - shape)) / np.square(shape)
        spread = _bend(np.where(np.abs(shape) < 1e-3, series, direct), np.square(shape))
        finite = np.square(self.scale) * np.exp(2 * gammaln(1 - shape)) * spread
        return np.where(shape < 0.5, finite, np.where(shape < 1, np.inf, np.nan))
