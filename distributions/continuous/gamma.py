"""The gamma distribution and its relatives."""

from dataclasses import KW_ONLY

import numpy as np

from distributions.arrays import Array, Shape
from distributions.formulas import TINY, is_large, log_gamma_draws, log_poisson, times_log
from distributions.special import gammaln, log1mexp, log_gammainc, log_gammaincc
from distributions.supports import Positive, non_negative, positive
from distributions.univariate import Univariate


class _GammaFamily(Univariate):
    """The mathematics of a gamma distribution with a `shape`, and a `scale` or else a `rate`."""

    support = non_negative

    def _form(self) -> tuple[Array, Array, Array]:
        """Return the shape, the scale and the rate, one of the last two being None."""
        raise NotImplementedError

    def _default_scale(self) -> None:
        attributes = self.__dict__
        if attributes["rate"] is None:
            if attributes["scale"] is None:
                attributes["scale"] = 1.0
        elif attributes["scale"] is not None:
            raise ValueError(f"{self._name} takes a scale or a rate (1 / scale), not both")

    def _standardise(self, x: Array) -> Array:
        _, scale, rate = self._form()
        return x / scale if rate is None else x * rate

    def _stretch(self, z: Array) -> Array:
        _, scale, rate = self._form()
        return z * scale if rate is None else z / rate

    def _log_rate(self) -> Array:
        _, scale, rate = self._form()
        return -np.log(scale) if rate is None else np.log(rate)

    def _logpdf(self, x: Array) -> Array:
        shape, z = self._form()[0], self._standardise(x)
        result = times_log(shape - 1, x) - z + (shape * self._log_rate() - gammaln(shape))
        if is_large(shape):
            return np.where(shape > 2, log_poisson(shape - 1, z) + self._log_rate(), result)
        return result

    def _logcdf(self, x: Array) -> Array:
        return log_gammainc(self._form()[0], self._standardise(x))

    def _logsf(self, x: Array) -> Array:
        return log_gammaincc(self._form()[0], self._standardise(x))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.maximum(self._stretch(rng.standard_gamma(self._form()[0], shape)), TINY)

    def _mean(self) -> Array:
        return self._stretch(self._form()[0])

    def _variance(self) -> Array:
        return self._stretch(self._mean())


class Gamma(_GammaFamily):
    """The gamma distribution with mean `shape * scale`, or `shape / rate`.

    The second positional argument is a scale, where Stan and PyMC take a rate.
    """

    shape: Positive
    scale: Positive = None
    _: KW_ONLY
    rate: Positive = None

    examples = ({"shape": 3.0, "scale": 2.0}, {"shape": 0.6, "rate": 4.0})
    extremes = ({"shape": 1e10, "rate": 1e10}, {"shape": 0.05, "scale": 1e100})

    def __post_init__(self) -> None:
        self._default_scale()
        super().__post_init__()

    def _form(self) -> tuple[Array, Array, Array]:
        return self.shape, self.scale, self.rate


class Exponential(_GammaFamily):
    """The exponential distribution with mean `scale`, or `1 / rate`.

    The positional argument is a scale, where Stan and PyMC take a rate.
    """

    scale: Positive = None
    _: KW_ONLY
    rate: Positive = None

    examples = ({"scale": 2.0}, {"rate": 3.0})
    extremes = ({"scale": 1e-200}, {"rate": 1e-200})

    def __post_init__(self) -> None:
        self._default_scale()
        super().__post_init__()

    def _form(self) -> tuple[Array, Array, Array]:
        return 1.0, self.scale, self.rate

    def _logpdf(self, x: Array) -> Array:
        return self._log_rate() - self._standardise(x)

    def _logcdf(self, x: Array) -> Array:
        return log1mexp(self._logsf(x))

    def _logsf(self, x: Array) -> Array:
        return -self._standardise(x)

    def _quantile(self, p: Array) -> Array:
        return self._stretch(-np.log1p(-p))


class ChiSquared(_GammaFamily):
    """The sum of `df` squared standard normals: Gamma(df / 2, scale=2)."""

    df: Positive

    examples = ({"df": 5.0},)
    extremes = ({"df": 0.1}, {"df": 1e9})

    def _form(self) -> tuple[Array, Array, Array]:
        return 0.5 * self.df, 2.0, None


class InverseGamma(Univariate):
    """The reciprocal of a Gamma(shape, rate=scale)."""

    shape: Positive
    scale: Positive = 1.0

    support = positive
    examples = ({"shape": 7.0, "scale": 2.0},)
    extremes = ({"shape": 1e10, "scale": 1e10}, {"shape": 0.1, "scale": 1e-100})

    def _logpdf(self, x: Array) -> Array:
        shape, scale = self.shape, self.scale
        if is_large(shape):
            return log_poisson(shape, scale / x) + np.log(shape) - np.log(x)
        return -(shape + 1) * np.log(x) - scale / x + (shape * np.log(scale) - gammaln(shape))

    def _logcdf(self, x: Array) -> Array:
        return log_gammaincc(self.shape, self.scale / x)

    def _logsf(self, x: Array) -> Array:
        return log_gammainc(self.shape, self.scale / x)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.exp(np.minimum(np.log(self.scale) - log_gamma_draws(rng, self.shape, shape), 709))

    def _mean(self) -> Array:
        return np.where(self.shape > 1, self.scale / (self.shape - 1), np.inf)

    def _variance(self) -> Array:
        diverged = np.where(self.shape > 1, np.inf, np.nan)
        return np.where(self.shape > 2, np.square(self._mean()) / (self.shape - 2), diverged)
