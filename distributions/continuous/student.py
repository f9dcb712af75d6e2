"""Student's t and Cauchy distributions, whole and folded."""

import numpy as np

from distributions.arrays import Array, Shape, choose, is_plain
from distributions.formulas import LOG_2, LOG_PI, log_beta_below_logit, log_gamma_draws
from distributions.special import betaln, log1mexp, log_rising, softplus
from distributions.supports import Positive, Real, non_negative, real
from distributions.univariate import Univariate


def _log1p_square(z: Array, divisor: Array = None) -> Array:
    """Return log(1 + z**2 / divisor).

    Past 1e154 the square overflows. Plain values get a second formula there; a traced one
    gives -inf density, rather than every model paying for a second logarithm.
    """
    square = np.square(z) if divisor is None else np.square(z) / divisor
    if not is_plain(square):
        return np.log1p(square)
    return choose(
        square == np.inf,
        lambda: 2 * np.log(np.abs(z)) - (0.0 if divisor is None else np.log(divisor)),
        lambda: np.log1p(square),
    )


def _log_t(z: Array, df: Array, scale: Array, constant: float = 0.0) -> Array:
    normaliser = log_rising(0.5 * df, 0.5) - 0.5 * (np.log(df) + LOG_PI) + constant
    return -0.5 * (df + 1) * _log1p_square(z, df) - np.log(scale) + normaliser


def _log_beyond(z: Array, df: Array) -> Array:
    """Return log P(|T| > |z|)."""
    return log_beta_below_logit(0.5 * df, 0.5, np.log(df) - 2 * np.log(np.abs(z)))


def _t_logcdf(z: Array, df: Array) -> Array:
    log_tail = _log_beyond(z, df) - LOG_2
    # The folded form has a kink at zero, which would lose the derivative there.
    centre = np.log1p(2 * z * np.exp(_log_t(np.float64(0), df, 1.0))) - LOG_2
    is_centre = np.square(z) < 1e-16 * np.minimum(df, 1.0)
    return np.where(is_centre, centre, np.where(z < 0, log_tail, np.log1p(-np.exp(log_tail))))


def t_stretch(rng: np.random.Generator, df: Array, shape: Shape) -> Array:
    """Draw the random scales that turn standard normals into t variates."""
    log_precision = log_gamma_draws(rng, 0.5 * df, shape) - np.log(0.5 * df)
    return np.exp(np.minimum(-0.5 * log_precision, 700))


def _t_draws(rng: np.random.Generator, df: Array, shape: Shape) -> Array:
    return rng.standard_normal(shape) * t_stretch(rng, df, shape)


def t_variance(df: Array) -> Array:
    """Return the variance of a standard t."""
    return np.where(df > 2, df / (df - 2), np.where(df > 1, np.inf, np.nan))


class StudentT(Univariate):
    """Student's t with `df` degrees of freedom, shifted by `loc` and stretched by `scale`."""

    df: Positive
    loc: Real = 0.0
    scale: Positive = 1.0

    support = real
    examples = ({"df": 7.0, "loc": 1.0, "scale": 2.0}, {"df": 0.8, "loc": -3.0, "scale": 0.5})
    extremes = ({"df": 1e12, "loc": 0.0, "scale": 1.0}, {"df": 0.1, "loc": 0.0, "scale": 1e-100})

    def _logpdf(self, x: Array) -> Array:
        return _log_t((x - self.loc) / self.scale, self.df, self.scale)

    def _logcdf(self, x: Array) -> Array:
        return _t_logcdf((x - self.loc) / self.scale, self.df)

    def _logsf(self, x: Array) -> Array:
        return _t_logcdf((self.loc - x) / self.scale, self.df)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.loc + self.scale * _t_draws(rng, self.df, shape)

    def _mean(self) -> Array:
        return np.where(self.df > 1, self.loc, np.nan)

    def _variance(self) -> Array:
        return np.square(self.scale) * t_variance(self.df)


class SkewStudentT(Univariate):
    """Jones and Faddy's skew t. Its tails are those of a t with `2 * left` and `2 * right` df."""

    left: Positive
    right: Positive
    loc: Real = 0.0
    scale: Positive = 1.0

    support = real
    examples = ({"left": 7.0, "right": 4.0, "loc": 1.0, "scale": 2.0},)
    extremes = ({"left": 0.2, "right": 1e3, "loc": 0.0, "scale": 1e-50},)

    def _log_odds(self, x: Array) -> Array:
        """Return the logit of the Beta(left, right) variate that gives `x`."""
        return 2 * np.arcsinh((x - self.loc) / (self.scale * np.sqrt(self.left + self.right)))

    def _logpdf(self, x: Array) -> Array:
        left, right, log_odds = self.left, self.right, self._log_odds(x)
        kernel = (left + 0.5) * log_odds - (left + right + 1) * softplus(log_odds)
        normaliser = betaln(left, right) + 0.5 * np.log(left + right) - 2 * LOG_2
        return kernel - np.log(self.scale) - normaliser

    def _logcdf(self, x: Array) -> Array:
        return log_beta_below_logit(self.left, self.right, self._log_odds(x))

    def _logsf(self, x: Array) -> Array:
        return log_beta_below_logit(self.right, self.left, -self._log_odds(x))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        log_odds = log_gamma_draws(rng, self.left, shape) - log_gamma_draws(rng, self.right, shape)
        return self.loc + self.scale * np.sqrt(self.left + self.right) * np.sinh(0.5 * log_odds)


class HalfStudentT(Univariate):
    """The absolute value of a StudentT(df, 0, scale)."""

    df: Positive
    scale: Positive = 1.0

    support = non_negative
    examples = ({"df": 6.0, "scale": 2.5},)
    extremes = ({"df": 1e12, "scale": 1e100}, {"df": 0.1, "scale": 1.0})

    def _logpdf(self, x: Array) -> Array:
        return _log_t(x / self.scale, self.df, self.scale, LOG_2)

    def _logsf(self, x: Array) -> Array:
        return _log_beyond(x / self.scale, self.df)

    def _logcdf(self, x: Array) -> Array:
        z = x / self.scale
        near_zero = np.log(z) + _log_t(np.float64(0), self.df, 1.0, LOG_2)
        return np.where(z < 1e-50, near_zero, log1mexp(self._logsf(x)))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.scale * np.abs(_t_draws(rng, self.df, shape))

    def _mean(self) -> Array:
        df = self.df
        standard = 2 * np.sqrt(df / np.pi) * np.exp(log_rising(0.5 * df, 0.5)) / (df - 1)
        return np.where(df > 1, self.scale * standard, np.inf)

    def _variance(self) -> Array:
        return np.square(self.scale) * t_variance(self.df) - np.square(self._mean())


def _cauchy_logcdf(z: Array) -> Array:
    tail = np.arctan(1 / z) / np.pi
    centre = np.log(0.5 + np.arctan(z) / np.pi)
    return np.where(z < -1, np.log(-tail), np.where(z > 1, np.log1p(-tail), centre))


class Cauchy(Univariate):
    """The Cauchy distribution with median `loc` and half-width `scale`."""

    loc: Real = 0.0
    scale: Positive = 1.0

    support = real
    examples = ({"loc": 1.0, "scale": 2.5},)
    extremes = ({"loc": 0.0, "scale": 1e-100}, {"loc": 0.0, "scale": 1e200})

    def _logpdf(self, x: Array) -> Array:
        return -_log1p_square((x - self.loc) / self.scale) - np.log(self.scale) - LOG_PI

    def _logcdf(self, x: Array) -> Array:
        return _cauchy_logcdf((x - self.loc) / self.scale)

    def _logsf(self, x: Array) -> Array:
        return _cauchy_logcdf((self.loc - x) / self.scale)

    def _quantile(self, p: Array) -> Array:
        tails = np.sign(p - 0.5) / np.tan(np.pi * np.minimum(p, 1 - p))
        z = np.where(np.abs(p - 0.5) < 0.25, np.tan(np.pi * (p - 0.5)), tails)
        return self.loc + self.scale * z

    def _mean(self) -> Array:
        return np.nan

    def _variance(self) -> Array:
        return np.nan


class HalfCauchy(Univariate):
    """The absolute value of a Cauchy(0, scale)."""

    scale: Positive = 1.0

    support = non_negative
    examples = ({"scale": 2.5},)
    extremes = ({"scale": 1e-100}, {"scale": 1e200})

    def _logpdf(self, x: Array) -> Array:
        return -_log1p_square(x / self.scale) - np.log(self.scale) + (LOG_2 - LOG_PI)

    def _logcdf(self, x: Array) -> Array:
        return self._log_angle(x / self.scale)

    def _logsf(self, x: Array) -> Array:
        return self._log_angle(self.scale / x)

    @staticmethod
    def _log_angle(z: Array) -> Array:
        near_one = np.log1p(-2 / np.pi * np.arctan(1 / z))
        return np.where(z > 1, near_one, np.log(2 / np.pi * np.arctan(z)))

    def _quantile(self, p: Array) -> Array:
        tangent = np.tan(np.pi / 2 * np.minimum(p, 1 - p))
        return self.scale * np.where(p < 0.5, tangent, 1 / tangent)

    def _mean(self) -> Array:
        return np.inf

    def _variance(self) -> Array:
        return np.nan
