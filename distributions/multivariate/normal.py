"""Normal and Student's t distributions of vectors and matrices."""

from dataclasses import KW_ONLY

import numpy as np

from distributions.arrays import Array, Shape, as_array, diagonal, pad, transpose
from distributions.base import Distribution
from distributions.continuous.student import t_stretch, t_variance
from distributions.formulas import HALF_LOG_2PI, LOG_PI, half_log_det
from distributions.special import cholesky, log_rising, solve_triangular
from distributions.supports import (
    CholeskyFactor,
    Covariance,
    Positive,
    PositiveEntries,
    Real,
    RealEntries,
    RealMatrixEntries,
    ZeroSum,
    real_matrices,
    real_vectors,
)

_COV = [[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]]
_CHOL = [[1.5, 0.0, 0.0], [0.4, 0.9, 0.0], [-0.2, 0.3, 0.6]]
_LOC = [1.0, -2.0, 0.5]


def _solve(lower: Array, vectors: Array, transposed: bool = False) -> Array:
    """Solve a triangular system for each vector, in one call if they share the matrix."""
    if lower.ndim > 2:
        return solve_triangular(lower, vectors[..., None], transposed)[..., 0]
    columns = transpose(np.reshape(vectors, (-1, vectors.shape[-1])))
    return np.reshape(transpose(solve_triangular(lower, columns, transposed)), vectors.shape)


def _times(vectors: Array, matrix: Array) -> Array:
    """Return `vector @ matrix` for each vector."""
    return vectors @ matrix if matrix.ndim == 2 else (vectors[..., None, :] @ matrix)[..., 0, :]


def _taken(array: np.ndarray, order: np.ndarray, axis: int) -> np.ndarray:
    """Like `np.take_along_axis`, for arrays whose leading axes broadcast."""
    ndim = max(array.ndim, order.ndim)
    array, order = (x[(None,) * (ndim - x.ndim)] for x in (array, order))
    return np.take_along_axis(array, order, axis)


class _Elliptical(Distribution):
    """A `loc` plus a linear map of spherical noise, the map being given in one of four ways."""

    loc: RealEntries
    cov: Covariance = None
    _: KW_ONLY
    scale: PositiveEntries = None
    chol: CholeskyFactor = None
    precision: Covariance = None

    support = real_vectors

    def __post_init__(self) -> None:
        forms = ("cov", "scale", "chol", "precision")
        given = [name for name in forms if getattr(self, name) is not None]
        if len(given) != 1:
            raise ValueError(f"{self._name} takes exactly one of cov, scale=, chol= and precision=")
        if self.cov is not None:
            self.cov = as_array(self.cov)
            if self.cov.ndim < 2:
                raise ValueError(
                    f"{self._name}'s cov must be a matrix, but has shape {self.cov.shape}; "
                    "give standard deviations as scale="
                )
        super().__post_init__()
        shapes = {name: getattr(self, name).shape for name in ("loc", *given)}
        sizes = {name: shape[-1] for name, shape in shapes.items() if shape}
        if not sizes:
            raise ValueError(f"{self._name} needs a vector loc or scale to give its dimension")
        if len(sizes) == 2 and sizes.get("scale") == 1:
            del sizes["scale"]
        self._set_event_size(**sizes)

    def _whiten(self, x: Array) -> tuple[Array, Array]:
        """Return the spherical noise behind `x`, and the log determinant of the map."""
        if self.scale is not None:
            log_scale = np.log(self.scale)
            if log_scale.shape:
                log_scale = np.sum(log_scale, axis=-1) / log_scale.shape[-1]
            return (x - self.loc) / self.scale, self.event_shape[0] * log_scale
        if self.precision is not None:
            factor = cholesky(self.precision)
            return _times(x - self.loc, factor), -half_log_det(factor)
        factor = cholesky(self.cov) if self.chol is None else self.chol
        return _solve(factor, x - self.loc), half_log_det(factor)

    def _logpdf(self, x: Array) -> Array:
        return self._from_noise(*self._whiten(x), self.event_shape[0])

    def _from_noise(self, noise: Array, log_det: Array, size: Array) -> Array:
        """Return the log density of `size` entries, given what `_whiten` makes of them."""
        raise NotImplementedError

    def _marginal(self, x: Array, known: np.ndarray) -> Array:
        residual, size = np.where(known, x - self.loc, 0.0), known.shape[-1]
        if self.scale is not None:
            log_det = np.sum(np.where(known, np.log(self.scale), 0.0), axis=-1)
            return self._from_noise(residual / self.scale, log_det, known.sum(-1))
        cov, patterns = self._matrix(), known
        rows: Array = ...
        if cov.ndim == 2:  # Rows with the same gaps share a factorisation.
            patterns, rows = np.unique(known.reshape(-1, size), axis=0, return_inverse=True)
            rows = rows.reshape(known.shape[:-1])
        # A gap becomes an independent standard entry at its mean, which adds nothing.
        factor = cholesky(np.where(patterns[..., None] & patterns[..., None, :], cov, np.eye(size)))
        noise = _solve(factor[rows], residual)
        return self._from_noise(noise, half_log_det(factor)[rows], known.sum(-1))

    def _each_given(self, x: Array, known: np.ndarray) -> Array:
        # One factorisation serves all entries (Sundararajan and Keerthi, 2001).
        identity, residual = np.eye(len(known)), x - self.loc
        cov = self._matrix() if self.scale is None else identity * np.square(self.scale)
        root = solve_triangular(cholesky(np.where(np.outer(known, known), cov, identity)), identity)
        noise, links = root @ np.where(known, residual, 0.0), root @ (cov * known[:, None])
        precision = np.sum(np.square(root), axis=0)
        variance = np.where(known, 1 / precision, diagonal(cov) - np.sum(np.square(links), axis=0))
        error = np.where(known, noise @ root / precision, residual - noise @ links)
        own = np.square(error) / variance
        rest, size = np.maximum(noise @ noise - np.where(known, own, 0.0), 0.0), known.sum() - known
        together = self._from_noise(np.sqrt(rest + own)[:, None], 0.5 * np.log(variance), size + 1)
        return together - self._from_noise(np.sqrt(rest)[:, None], 0.0, size)

    def _sample_given(self, rng: np.random.Generator, x: Array, known: np.ndarray) -> Array:
        residual = np.where(known, x - self.loc, 0.0)
        if self.scale is not None:
            return self._colour(self._noise_given(rng, residual / self.scale, known))
        # With the known entries first, they fix the first entries of the noise and no others.
        first = known.reshape(-1, known.shape[-1])[0]
        order = np.argsort(~(first if np.all(known == first) else known), kind="stable")
        cov = _taken(_taken(self._matrix(), order[..., None], -2), order[..., None, :], -1)
        factor = cholesky(cov)
        noise = _solve(factor, _taken(residual, order, -1))
        noise = self._noise_given(rng, noise, _taken(known, order, -1))
        return self.loc + _taken(_times(noise, transpose(factor)), np.argsort(order), -1)

    def _noise_given(self, rng: np.random.Generator, noise: Array, known: np.ndarray) -> Array:
        """Draw spherical noise whose `known` entries are those of `noise`."""
        return np.where(known, noise, rng.standard_normal(known.shape))

    def _matrix(self) -> Array:
        """Return `cov`, however it was given but for `scale`."""
        if self.precision is not None:
            inverse = solve_triangular(cholesky(self.precision), np.eye(self.event_shape[0]))
            return transpose(inverse) @ inverse
        return self.cov if self.chol is None else self.chol @ transpose(self.chol)

    def _colour(self, noise: Array) -> Array:
        if self.scale is not None:
            return self.loc + self.scale * noise
        if self.precision is not None:
            return self.loc + _solve(cholesky(self.precision), noise, transposed=True)
        factor = cholesky(self.cov) if self.chol is None else self.chol
        return self.loc + _times(noise, transpose(factor))

    def _mean(self) -> Array:
        return self.loc

    def _variance(self) -> Array:
        return diagonal(self._matrix()) if self.scale is None else np.square(self.scale)


class MvNormal(_Elliptical):
    """The multivariate normal distribution with mean `loc`.

    Give one of `cov`, a covariance matrix; `scale`, a scalar or vector of standard deviations;
    `chol`, the lower Cholesky factor of the covariance; or `precision`, its inverse.
    """

    examples = (
        {"loc": _LOC, "cov": _COV},
        {"loc": _LOC, "scale": 1.5},
        {"loc": 0.5, "scale": [0.5, 1.0, 2.0]},
        {"loc": _LOC, "chol": _CHOL},
        {"loc": _LOC, "precision": _COV},
    )
    extremes = (
        {"loc": [0.0, 0.0], "cov": [[1e-100, 0.5], [0.5, 1e100]]},
        {"loc": [0.0], "cov": [[2.0]]},
    )

    def _from_noise(self, noise: Array, log_det: Array, size: Array) -> Array:
        return -0.5 * np.sum(np.square(noise), axis=-1) - log_det - size * HALF_LOG_2PI

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self._colour(rng.standard_normal(shape + self.event_shape))


class _HasDegrees(Distribution):
    """Puts `df` ahead of the parameters that a class inherits from an earlier base."""

    df: Positive


class MvStudentT(_Elliptical, _HasDegrees):
    """The multivariate t with `df` degrees of freedom, and otherwise MvNormal's parameters.

    Its covariance is `cov * df / (df - 2)`.
    """

    examples = ({"df": 9.0, "loc": _LOC, "cov": _COV}, {"df": 9.0, "loc": _LOC, "scale": 1.5})
    extremes = ({"df": 1e12, "loc": _LOC, "cov": _COV}, {"df": 0.3, "loc": _LOC, "chol": _CHOL})

    def _from_noise(self, noise: Array, log_det: Array, size: Array) -> Array:
        df, half_dim = self.df, 0.5 * size
        normaliser = log_rising(0.5 * df, half_dim) - half_dim * (np.log(df) + LOG_PI)
        kernel = -(0.5 * df + half_dim) * np.log1p(np.sum(np.square(noise), axis=-1) / df)
        return kernel - log_det + normaliser

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        stretch = t_stretch(rng, self.df, shape)[..., None]
        return self._colour(stretch * rng.standard_normal(shape + self.event_shape))

    def _noise_given(self, rng: np.random.Generator, noise: Array, known: np.ndarray) -> Array:
        df, squares = self.df + known.sum(-1), np.sum(np.square(noise), axis=-1, where=known)
        stretch = t_stretch(rng, df, df.shape) * np.sqrt((self.df + squares) / df)
        return np.where(known, noise, stretch[..., None] * rng.standard_normal(known.shape))

    def _mean(self) -> Array:
        return np.where(self.df[..., None] > 1, self.loc, np.nan)

    def _variance(self) -> Array:
        return super()._variance() * t_variance(self.df)[..., None]


class MatrixNormal(Distribution):
    """A normal matrix with cov(X[i, j], X[k, l]) = row_cov[i, k] * column_cov[j, l]."""

    loc: RealMatrixEntries
    row_cov: Covariance
    column_cov: Covariance

    support = real_matrices
    examples = ({"loc": [_LOC, _LOC[::-1]], "row_cov": [[1, 0.4], [0.4, 2]], "column_cov": _COV},)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.event_shape = self.row_cov.shape[-1], self.column_cov.shape[-1]
        if self.loc.shape[-2:] not in ((), self.event_shape):
            raise ValueError(
                f"MatrixNormal's covariances give matrices of shape {self.event_shape}, "
                f"but loc has shape {self.loc.shape}"
            )

    def _logpdf(self, x: Array) -> Array:
        rows, columns = self.event_shape
        left, right = cholesky(self.row_cov), cholesky(self.column_cov)
        noise = solve_triangular(right, transpose(solve_triangular(left, x - self.loc)))
        log_det = columns * half_log_det(left) + rows * half_log_det(right)
        kernel = -0.5 * np.sum(np.square(noise), axis=(-2, -1))
        return kernel - log_det - rows * columns * HALF_LOG_2PI

    def _marginal(self, x: Array, known: np.ndarray) -> Array:
        flat = (*known.shape[:-2], -1)
        return self._centred()._marginal(np.reshape(x - self.loc, flat), known.reshape(flat))

    def _sample_given(self, rng: np.random.Generator, x: Array, known: np.ndarray) -> Array:
        flat = (*known.shape[:-2], -1)
        drawn = self._centred()._sample_given(
            rng, (x - self.loc).reshape(flat), known.reshape(flat)
        )
        return self.loc + drawn.reshape(x.shape)

    def _centred(self) -> MvNormal:
        """Return the distribution of the flattened matrix, less its mean."""
        cov = self.row_cov[..., :, None, :, None] * self.column_cov[..., None, :, None, :]
        cov = np.reshape(cov, (*cov.shape[:-4], *[self.event_shape[0] * self.event_shape[1]] * 2))
        return MvNormal(0.0, cov)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        noise = rng.standard_normal(shape + self.event_shape)
        return self.loc + cholesky(self.row_cov) @ noise @ transpose(cholesky(self.column_cov))

    def _mean(self) -> Array:
        return self.loc

    def _variance(self) -> Array:
        return diagonal(self.row_cov)[..., :, None] * diagonal(self.column_cov)[..., None, :]


class ZeroSumNormal(Distribution):
    """`dim` independent Normal(0, scale) numbers, less their mean.

    The density is with respect to area on the plane where the entries sum to zero.
    """

    dim: int
    scale: Positive = 1.0

    support = ZeroSum()
    examples = ({"dim": 4, "scale": 2.0},)
    extremes = ({"dim": 2, "scale": 1e-100}, {"dim": 50, "scale": 1e100})

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_event_size(dim=self.dim)

    def _logpdf(self, x: Array) -> Array:
        kernel = -0.5 * np.sum(np.square(x / self.scale[..., None]), axis=-1)
        return kernel - (self.dim - 1) * (np.log(self.scale) + HALF_LOG_2PI)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        noise = rng.standard_normal((*shape, self.dim - 1))
        return self.scale[..., None] * self.support.bijector.forward(noise)

    def _mean(self) -> Array:
        return 0.0

    def _variance(self) -> Array:
        return np.square(self.scale)[..., None] * (1 - 1 / self.dim)


class GaussianRandomWalk(Distribution):
    """The positions after each of `steps` Normal(drift, scale) steps from `start`."""

    steps: int
    scale: Positive = 1.0
    drift: Real = 0.0
    start: Real = 0.0

    support = real_vectors
    examples = ({"steps": 4, "scale": 0.7, "drift": 0.3, "start": -1.0},)
    extremes = ({"steps": 1, "scale": 1e-100}, {"steps": 300, "scale": 1e100})

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_event_size(steps=self.steps)

    def _logpdf(self, x: Array) -> Array:
        is_first = np.arange(self.steps) == 0
        previous = np.where(is_first, self.start[..., None], pad(x[..., :-1], before=0.0))
        noise = (x - previous - self.drift[..., None]) / self.scale[..., None]
        kernel = -0.5 * np.sum(np.square(noise), axis=-1)
        return kernel - self.steps * (np.log(self.scale) + HALF_LOG_2PI)

    def _marginal(self, x: Array, known: np.ndarray) -> Array:
        times = np.arange(1, self.steps + 1)
        last = np.maximum.accumulate(pad(known * times, before=0.0)[..., :-1], axis=-1).astype(int)
        previous = np.take_along_axis(x, np.maximum(last - 1, 0), axis=-1)
        change = x - np.where(last == 0, self.start[..., None], previous)
        gaps = times - last
        scale = self.scale[..., None] * np.sqrt(gaps)
        return MvNormal(self.drift[..., None] * gaps, scale=scale)._marginal(change, known)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        noise = np.cumsum(rng.standard_normal((*shape, self.steps)), axis=-1)
        return self._mean() + self.scale[..., None] * noise

    def _sample_given(self, rng: np.random.Generator, x: Array, known: np.ndarray) -> Array:
        # A free walk, moved onto the known positions by a straight line between each two.
        free = self._sample(rng, known.shape[:-1])
        misses = pad(np.where(known, x - free, 0.0), before=0.0)
        times, end = np.arange(1, self.steps + 1), self.steps + 1
        last = np.maximum.accumulate(known * times, axis=-1)
        coming = np.minimum.accumulate(np.where(known, times, end)[..., ::-1], axis=-1)[..., ::-1]
        coming = np.where(coming == end, last, coming)
        before, after = (np.take_along_axis(misses, time, -1) for time in (last, coming))
        return free + before + (after - before) * (times - last) / np.maximum(coming - last, 1)

    def _mean(self) -> Array:
        return self.start[..., None] + self.drift[..., None] * np.arange(1.0, self.steps + 1)

    def _variance(self) -> Array:
        return np.square(self.scale)[..., None] * np.arange(1.0, self.steps + 1)
