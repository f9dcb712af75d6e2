"""Distributions on the real line with two exponential tails."""

import numpy as np

from distributions.arrays import Array
from distributions.formulas import LOG_2
from distributions.special import log1mexp, logit, softplus
from distributions.supports import Positive, Real, real
from distributions.univariate import Univariate


def _laplace_logcdf(z: Array) -> Array:
    return np.where(z < 0, z - LOG_2, np.log1p(-0.5 * np.exp(-z)))


class Laplace(Univariate):
    """The double exponential distribution, with density proportional to exp(-|x - loc| / scale)."""

    loc: Real = 0.0
    scale: Positive = 1.0

    support = real
    examples = ({"loc": 1.0, "scale": 2.0},)
    extremes = ({"loc": 0.0, "scale": 1e-200}, {"loc": 0.0, "scale": 1e200})

    def _logpdf(self, x: Array) -> Array:
        return -np.abs(x - self.loc) / self.scale - np.log(self.scale) - LOG_2

    def _logcdf(self, x: Array) -> Array:
        return _laplace_logcdf((x - self.loc) / self.scale)

    def _logsf(self, x: Array) -> Array:
        return _laplace_logcdf((self.loc - x) / self.scale)

    def _quantile(self, p: Array) -> Array:
        return self.loc + self.scale * np.where(p < 0.5, np.log(2 * p), -np.log(2 * (1 - p)))

    def _mean(self) -> Array:
        return self.loc

    def _variance(self) -> Array:
        return 2 * np.square(self.scale)


class AsymmetricLaplace(Univariate):
    """Exponential tails of mean `scale * asymmetry` below `loc` and `scale / asymmetry` above.

    `loc` is the q-quantile where `asymmetry = sqrt(q / (1 - q))`.
    """

    loc: Real = 0.0
    scale: Positive = 1.0
    asymmetry: Positive = 1.0

    support = real
    examples = ({"loc": 1.0, "scale": 2.0, "asymmetry": 0.6},)
    extremes = ({"loc": 0, "scale": 1, "asymmetry": 1e8}, {"loc": 0, "scale": 1, "asymmetry": 1e-8})

    def _exponent(self, x: Array) -> Array:
        z = (x - self.loc) / self.scale
        return np.where(z < 0, z / self.asymmetry, -z * self.asymmetry)

    def _log_sides(self) -> tuple[Array, Array]:
        """Return the log masses below and above `loc`."""
        log_odds = 2 * np.log(self.asymmetry)
        return -softplus(-log_odds), -softplus(log_odds)

    def _logpdf(self, x: Array) -> Array:
        return self._exponent(x) - np.log(self.scale * (self.asymmetry + 1 / self.asymmetry))

    def _logcdf(self, x: Array) -> Array:
        (below, above), exponent = self._log_sides(), self._exponent(x)
        return np.where(x < self.loc, below + exponent, log1mexp(above + exponent))

    def _logsf(self, x: Array) -> Array:
        (below, above), exponent = self._log_sides(), self._exponent(x)
        return np.where(x < self.loc, log1mexp(below + exponent), above + exponent)

    def _quantile(self, p: Array) -> Array:
        below, above = self._log_sides()
        left = (np.log(p) - below) * self.asymmetry
        right = (above - np.log1p(-p)) / self.asymmetry
        return self.loc + self.scale * np.where(left < 0, left, right)

    def _mean(self) -> Array:
        return self.loc + self.scale * (1 / self.asymmetry - self.asymmetry)

    def _variance(self) -> Array:
        return np.square(self.scale * self.asymmetry) + np.square(self.scale / self.asymmetry)


class Logistic(Univariate):
    """The distribution with P(X <= x) = expit((x - loc) / scale)."""

    loc: Real = 0.0
    scale: Positive = 1.0

    support = real
    examples = ({"loc": 1.0, "scale": 2.0},)
    extremes = ({"loc": 0.0, "scale": 1e-200}, {"loc": 0.0, "scale": 1e200})

    def _logpdf(self, x: Array) -> Array:
        z = (x - self.loc) / self.scale
        return z - 2 * softplus(z) - np.log(self.scale)

    def _logcdf(self, x: Array) -> Array:
        return -softplus((self.loc - x) / self.scale)

    def _logsf(self, x: Array) -> Array:
        return -softplus((x - self.loc) / self.scale)

    def _quantile(self, p: Array) -> Array:
        return self.loc + self.scale * logit(p)

    def _mean(self) -> Array:
        return self.loc

    def _variance(self) -> Array:
        return np.square(np.pi * self.scale) / 3
