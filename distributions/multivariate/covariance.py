"""Distributions of correlation and covariance matrices."""

from collections.abc import Iterable

import numpy as np

from distributions.arrays import Array, Shape, diagonal, transpose
from distributions.base import Distribution, Requirement
from distributions.formulas import LOG_2, LOG_PI, half_log_det, log_gamma_draws
from distributions.special import betaln, cholesky, gammaln, solve_triangular
from distributions.supports import (
    Cholesky,
    CholeskyFactor,
    Correlation,
    CorrelationCholesky,
    Covariance,
    Positive,
    positive_definite,
)


class _LKJFamily(Distribution):
    """Correlations whose partial correlations, column by column, are independent betas."""

    dim: int
    eta: Positive = 1.0

    examples = ({"dim": 3, "eta": 2.0}, {"dim": 2, "eta": 1.0})
    extremes = ({"dim": 15, "eta": 1.0}, {"dim": 4, "eta": 1e6}, {"dim": 1, "eta": 2.0})

    def __post_init__(self) -> None:
        super().__post_init__()
        self.event_shape = (self._set_event_size(dim=self.dim),) * 2

    def _log_normaliser(self) -> Array:
        column_sizes = np.arange(1.0, self.dim)
        concentrations = self.eta[..., None] + 0.5 * (column_sizes - 1)
        return np.sum(column_sizes * betaln(concentrations, 0.5), axis=-1)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        _, columns = np.tril_indices(self.dim, -1)
        concentrations = self.eta[..., None] + 0.5 * (self.dim - 2 - columns)
        first, second = log_gamma_draws(rng, concentrations, (2, *shape, len(columns)))
        return self.support.bijector.forward(0.5 * (first - second))


class LKJ(_LKJFamily):
    """A `dim` by `dim` correlation matrix with density proportional to det(R)**(eta - 1)."""

    support = Correlation()

    def _logpdf(self, x: Array) -> Array:
        return 2 * (self.eta - 1) * half_log_det(cholesky(x)) - self._log_normaliser()

    def _mean(self) -> Array:
        return np.eye(self.dim)

    def _variance(self) -> Array:
        return (1 - np.eye(self.dim)) / (2 * self.eta[..., None, None] + self.dim - 1)


class LKJCholesky(_LKJFamily):
    """The lower Cholesky factor of an LKJ(dim, eta) matrix."""

    support = CorrelationCholesky()

    def _logpdf(self, x: Array) -> Array:
        powers = 2 * (self.eta[..., None] - 1) + np.arange(self.dim - 1.0, -1, -1)
        return np.sum(powers * np.log(diagonal(x)), axis=-1) - self._log_normaliser()


class _WishartFamily(Distribution):
    """What the Wishart distribution and its inverse share."""

    df: Positive

    def _requirements(self) -> Iterable[Requirement]:
        least = self.event_shape[0] - 1
        yield "df", self.df > least, f"be greater than the dimension less one ({least})"

    def _log_density(self, x_factor: Array, numerator: Array, denominator: Array) -> Array:
        """Return the log density, which depends on `x` and `scale` through their ratio."""
        df, dim = self.df, self.event_shape[0]
        ratio = solve_triangular(denominator, numerator)
        log_gamma = np.sum(gammaln(0.5 * (df[..., None] - np.arange(dim))), axis=-1)
        normaliser = log_gamma + 0.25 * dim * (dim - 1) * LOG_PI + 0.5 * dim * LOG_2 * df
        log_det = df * (half_log_det(numerator) - half_log_det(denominator))
        trace = np.sum(np.square(ratio), axis=(-2, -1))
        return log_det - 0.5 * trace - (dim + 1) * half_log_det(x_factor) - normaliser

    def _bartlett(self, rng: np.random.Generator, shape: Shape) -> Array:
        """Draw Cholesky factors of Wishart(df, identity) matrices."""
        dim = self.event_shape[0]
        lengths = np.sqrt(rng.chisquare(self.df[..., None] - np.arange(dim), (*shape, dim)))
        return (
            np.tril(rng.standard_normal((*shape, dim, dim)), -1) + np.eye(dim) * lengths[..., None]
        )


class _OfCovariances(_WishartFamily):
    scale: Covariance

    support = positive_definite
    examples = ({"df": 14.0, "scale": [[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]]},)
    extremes = ({"df": 1e5, "scale": [[1e-50, 0.5], [0.5, 1e50]]}, {"df": 0.5, "scale": [[2.0]]})

    def _diagonal_products(self) -> Array:
        return diagonal(self.scale)[..., :, None] * diagonal(self.scale)[..., None, :]


class Wishart(_OfCovariances):
    """The sum of the outer products of `df` MvNormal(0, scale) vectors, for any real `df`."""

    def _logpdf(self, x: Array) -> Array:
        factor = cholesky(x)
        return self._log_density(factor, factor, cholesky(self.scale))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        root = cholesky(self.scale) @ self._bartlett(rng, shape)
        return root @ transpose(root)

    def _mean(self) -> Array:
        return self.df[..., None, None] * self.scale

    def _variance(self) -> Array:
        return self.df[..., None, None] * (np.square(self.scale) + self._diagonal_products())


class InverseWishart(_OfCovariances):
    """The inverse of a Wishart(df, inv(scale)) matrix."""

    def _logpdf(self, x: Array) -> Array:
        factor = cholesky(x)
        return self._log_density(factor, cholesky(self.scale), factor)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        root = solve_triangular(self._bartlett(rng, shape), transpose(cholesky(self.scale)))
        return transpose(root) @ root

    def _mean(self) -> Array:
        spare = self.df[..., None, None] - self.event_shape[0]
        return np.where(spare > 1, self.scale / (spare - 1), np.nan)

    def _variance(self) -> Array:
        spare = self.df[..., None, None] - self.event_shape[0]
        spread = (spare + 1) * np.square(self.scale) + (spare - 1) * self._diagonal_products()
        finite = spread / (spare * np.square(spare - 1) * (spare - 3))
        return np.where(spare > 3, finite, np.where(spare > 1, np.inf, np.nan))


class _OfFactors(_WishartFamily):
    chol: CholeskyFactor

    support = Cholesky()
    examples = ({"df": 14.0, "chol": [[1.5, 0.0, 0.0], [0.4, 0.9, 0.0], [-0.2, 0.3, 0.6]]},)
    extremes = ({"df": 1e5, "chol": [[1e-25, 0.0], [1e24, 1e25]]}, {"df": 0.5, "chol": [[2.0]]})

    def _log_jacobian(self, x: Array) -> Array:
        """Return that of the map from a factor to its matrix."""
        dim = self.event_shape[0]
        return np.sum(np.arange(dim, 0.0, -1) * np.log(diagonal(x)), axis=-1) + dim * LOG_2


class WishartCholesky(_OfFactors):
    """The lower Cholesky factor of a Wishart(df, chol @ chol.T) matrix."""

    def _logpdf(self, x: Array) -> Array:
        return self._log_density(x, x, self.chol) + self._log_jacobian(x)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.chol @ self._bartlett(rng, shape)


class InverseWishartCholesky(_OfFactors):
    """The lower Cholesky factor of an InverseWishart(df, chol @ chol.T) matrix."""

    def _logpdf(self, x: Array) -> Array:
        return self._log_density(x, self.chol, x) + self._log_jacobian(x)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        # Reversed and transposed, Bartlett's factor is a lower L for which L.T @ L is Wishart.
        lower = transpose(self._bartlett(rng, shape)[..., ::-1, ::-1])
        return np.tril(self.chol @ solve_triangular(lower, np.eye(self.event_shape[0])))
