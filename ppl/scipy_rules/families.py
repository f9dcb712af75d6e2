"""SciPy's distributions as ours. Each function takes SciPy's parameters, under SciPy's names."""

from collections.abc import Callable
from typing import Any

import numpy as np

import distributions as d
from distributions import supports
from distributions.arrays import Array, Shape, always, is_plain
from distributions.combinators.wrapper import Wrapper

Family = Callable[..., Any]


class _ShiftedCount(Wrapper):
    """A discrete distribution, moved by a whole number."""

    loc: supports.Integer

    _name = "shifted"

    @property
    def support(self) -> supports.Support:
        inner = self.base.support
        return supports.Integers(inner.lower + self.loc, inner.upper + self.loc)

    def _logpdf(self, x: Array) -> Array:
        return self.base.logpdf(x - self.loc)

    def _logcdf(self, x: Array) -> Array:
        return self.base.logcdf(x - self.loc)

    def _logsf(self, x: Array) -> Array:
        return self.base.logsf(x - self.loc)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.base._draw(rng, shape) + np.asarray(self.loc, int)

    def _mean(self) -> Array:
        return self.base.mean() + self.loc

    def _variance(self) -> Array:
        return self.base.variance()


def _is(x: Any, number: float) -> bool:
    return is_plain(x) and not np.ndim(x) and always(x == number)


def _moved(base: Any, loc: Any, scale: Any = 1.0) -> Any:
    if base.support.discrete:
        return base if _is(loc, 0) else _ShiftedCount(base, loc)
    scaled = (
        base if _is(scale, 1) else d.transformed(base, d.Scale(np.where(scale > 0, scale, np.nan)))
    )
    return scaled if _is(loc, 0) else d.transformed(scaled, d.Shift(loc))


def _square(matrix: Any, size: int) -> Any:
    """SciPy takes a number or a diagonal for a matrix."""
    return matrix if np.ndim(matrix) == 2 else matrix * np.eye(size)


def _mean_and_matrix(mean: Any, matrix: Any) -> tuple[Any, Any]:
    size = len(np.atleast_1d(matrix if mean is None else mean))
    return np.zeros(size) if mean is None else np.atleast_1d(mean), _square(matrix, size)


def _matrix_normal(mean: Any = None, rowcov: Any = 1.0, colcov: Any = 1.0) -> Any:
    rows, columns = (
        (len(np.atleast_1d(x)) for x in (rowcov, colcov)) if mean is None else mean.shape
    )
    mean = np.zeros((rows, columns)) if mean is None else mean
    return d.MatrixNormal(mean, _square(rowcov, rows), _square(colcov, columns))


# `loc`, and for the continuous ones `scale`, follow the shapes and are always given.
UNIVARIATE: dict[str, Family] = {
    "norm": d.Normal,
    "cauchy": d.Cauchy,
    "gumbel_r": d.Gumbel,
    "laplace": d.Laplace,
    "logistic": d.Logistic,
    "t": d.StudentT,
    "uniform": lambda loc, scale: d.Uniform(loc, loc + scale),
    "exponnorm": lambda K, loc, scale: d.ExGaussian(loc, scale, K * scale),
    "genextreme": lambda c, loc, scale: d.GeneralizedExtremeValue(loc, scale, -c),
    "genpareto": lambda c, loc, scale: d.GeneralizedPareto(loc, scale, c),
    "jf_skew_t": d.SkewStudentT,
    "laplace_asymmetric": lambda kappa, loc, scale: d.AsymmetricLaplace(loc, scale, kappa),
    "skewnorm": lambda a, loc, scale: d.SkewNormal(loc, scale, a),
    "triang": lambda c, loc, scale: d.Triangular(loc, loc + scale, loc + c * scale),
    "truncnorm": lambda a, b, loc, scale: d.truncated(
        d.Normal(loc, scale), *(_bound(z, loc, scale) for z in (a, b))
    ),
    "vonmises": lambda kappa, loc, scale: _moved(d.VonMises(loc / scale, kappa), 0, scale),
    "beta": lambda a, b, loc, scale: _moved(d.Beta(a, b), loc, scale),
    "johnsonsb": lambda a, b, loc, scale: _moved(d.LogitNormal(-a / b, 1 / b), loc, scale),
    "chi2": lambda df, loc, scale: _moved(d.Gamma(df / 2, 2 * scale), loc),
    "expon": lambda loc, scale: _moved(d.Exponential(scale), loc),
    "erlang": lambda a, loc, scale: _moved(d.Gamma(a, scale), loc),
    "fisk": lambda c, loc, scale: _moved(d.LogLogistic(c, scale), loc),
    "gamma": lambda a, loc, scale: _moved(d.Gamma(a, scale), loc),
    "gompertz": lambda c, loc, scale: _moved(d.Gompertz(c, scale), loc),
    "halfcauchy": lambda loc, scale: _moved(d.HalfCauchy(scale), loc),
    "halfnorm": lambda loc, scale: _moved(d.HalfNormal(scale), loc),
    "invgamma": lambda a, loc, scale: _moved(d.InverseGamma(a, scale), loc),
    "invgauss": lambda mu, loc, scale: _moved(d.InverseGaussian(mu * scale, scale), loc),
    "invweibull": lambda c, loc, scale: _moved(d.Frechet(c, scale), loc),
    "lognorm": lambda s, loc, scale: _moved(d.LogNormal(np.log(scale), s), loc),
    "loguniform": lambda a, b, loc, scale: _moved(d.LogUniform(a * scale, b * scale), loc),
    "reciprocal": lambda a, b, loc, scale: _moved(d.LogUniform(a * scale, b * scale), loc),
    "pareto": lambda b, loc, scale: _moved(d.Pareto(b, scale), loc),
    "rayleigh": lambda loc, scale: _moved(d.Rayleigh(scale), loc),
    "rice": lambda b, loc, scale: _moved(d.Rice(b * scale, scale), loc),
    "wald": lambda loc, scale: _moved(d.InverseGaussian(scale, scale), loc),
    "weibull_min": lambda c, loc, scale: _moved(d.Weibull(c, scale), loc),
    "bernoulli": lambda p, loc: _moved(d.Bernoulli(p), loc),
    "betabinom": lambda n, a, b, loc: _moved(d.BetaBinomial(n, a, b), loc),
    "betanbinom": lambda n, a, b, loc: _moved(d.BetaNegativeBinomial(n, a, b), loc),
    "binom": lambda n, p, loc: _moved(d.Binomial(n, p), loc),
    "geom": lambda p, loc: _moved(d.Geometric(p), loc + 1),
    "hypergeom": lambda M, n, N, loc: _moved(d.Hypergeometric(n, M - n, N), loc),
    "nbinom": lambda n, p, loc: _moved(d.NegativeBinomial(n=n, p=p), loc),
    "poisson": lambda mu, loc: _moved(d.Poisson(mu), loc),
    "randint": lambda low, high, loc: d.DiscreteUniform(low + loc, high - 1 + loc),
    "skellam": lambda mu1, mu2, loc: _moved(d.Skellam(mu1, mu2), loc),
}
MULTIVARIATE: dict[str, Family] = {
    "dirichlet": lambda alpha: d.Dirichlet(alpha),
    "dirichlet_multinomial": lambda alpha, n: d.DirichletMultinomial(n, alpha),
    "invwishart": lambda df, scale: d.InverseWishart(df, _mean_and_matrix(None, scale)[1]),
    "matrix_normal": _matrix_normal,
    "multinomial": lambda n, p: d.Multinomial(n, p),
    "multivariate_normal": lambda mean=None, cov=1.0: d.MvNormal(*_mean_and_matrix(mean, cov)),
    "multivariate_t": lambda loc=None, shape=1.0, df=1.0: d.MvStudentT(
        df, *_mean_and_matrix(loc, shape)
    ),
    "wishart": lambda df, scale: d.Wishart(df, _mean_and_matrix(None, scale)[1]),
}


def _bound(z: Any, loc: Any, scale: Any) -> Any:
    """An infinite bound stays a constant, so that the support is known to be open on that side."""
    return z if is_plain(z) and always(np.isinf(z)) else loc + z * scale
