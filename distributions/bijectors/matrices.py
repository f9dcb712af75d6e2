"""Bijectors from flat vectors onto constrained matrices.

Each Jacobian is that of the matrix's free entries: its lower triangle, without the
diagonal where the other entries determine it.
"""

import math

import numpy as np

from distributions.arrays import Array, Shape, diagonal, pad, transpose
from distributions.bijectors.base import Bijector
from distributions.formulas import LOG_2
from distributions.special import cholesky, softplus


class _FromTriangle(Bijector):
    """A map whose input lists a lower triangle row by row."""

    input_ndim = 1
    output_ndim = 2
    #: 0 if the triangle includes the diagonal, else -1.
    _offset = 0

    def inverse_shape(self, shape: Shape) -> Shape:
        rows = shape[-1] + self._offset
        return (*shape[:-2], rows * (rows + 1) // 2)

    def forward_shape(self, shape: Shape) -> Shape:
        dim = (math.isqrt(8 * shape[-1] + 1) - 1) // 2 - self._offset
        return (*shape[:-1], dim, dim)

    def _unpack(self, vector: Array) -> Array:
        """Return the triangle as a matrix, with zeros elsewhere."""
        dim = self.forward_shape(vector.shape)[-1]
        size = vector.shape[-1]
        source = np.full((dim, dim), size)
        source[np.tril_indices(dim, self._offset)] = np.arange(size)
        return pad(vector, after=0.0)[..., source]

    def _pack(self, matrix: Array) -> Array:
        rows, columns = np.tril_indices(matrix.shape[-1], self._offset)
        return matrix[..., rows, columns]


class ToCorrelationCholesky(_FromTriangle):
    """Builds the Cholesky factor of a correlation matrix from partial correlations tanh(u)."""

    _offset = -1

    def _forward(self, u: Array) -> tuple[Array, Array]:
        factor, log_jacobian, _ = self._factor(u)
        return factor, log_jacobian

    def _factor(self, u: Array) -> tuple[Array, Array, Array]:
        """Return the factor, the log Jacobian, and the log of the factor's diagonal."""
        log_sech = LOG_2 + u - softplus(2 * u)
        shrinkage = self._unpack(log_sech)
        # The length that a row has left when it reaches each column.
        log_length = pad(np.cumsum(shrinkage, axis=-1)[..., :-1], before=0.0)
        factor = (self._unpack(np.tanh(u)) + np.eye(shrinkage.shape[-1])) * np.exp(log_length)
        log_jacobian = np.sum(2 * log_sech + self._pack(log_length), axis=-1)
        return factor, log_jacobian, diagonal(log_length)

    def _inverse(self, x: Array) -> Array:
        from_here = np.cumsum(np.square(x)[..., ::-1], axis=-1)[..., ::-1]
        after_here = pad(from_here[..., 1:], after=0.0)
        return np.arcsinh(self._pack(x) / np.sqrt(self._pack(after_here)))


class ToCorrelation(ToCorrelationCholesky):
    """Builds a correlation matrix from its Cholesky factor."""

    def _forward(self, u: Array) -> tuple[Array, Array]:
        factor, log_jacobian, log_diagonal = self._factor(u)
        dim = factor.shape[-1]
        matrix = np.where(np.eye(dim, dtype=bool), 1.0, factor @ transpose(factor))
        return matrix, log_jacobian + np.sum(np.arange(dim - 1.0, -1, -1) * log_diagonal, axis=-1)

    def _inverse(self, x: Array) -> Array:
        return super()._inverse(cholesky(x))


class ToCholesky(_FromTriangle):
    """Builds a Cholesky factor whose diagonal is given in logs."""

    def _forward(self, u: Array) -> tuple[Array, Array]:
        factor, log_diagonal = self._factor(u)
        return factor, np.sum(log_diagonal, axis=-1)

    def _factor(self, u: Array) -> tuple[Array, Array]:
        raw = self._unpack(u)
        return np.where(np.eye(raw.shape[-1], dtype=bool), np.exp(raw), raw), diagonal(raw)

    def _inverse(self, x: Array) -> Array:
        return self._pack(np.where(np.eye(x.shape[-1], dtype=bool), np.log(x), x))


class ToPositiveDefinite(ToCholesky):
    """Builds a covariance matrix from its Cholesky factor."""

    def _forward(self, u: Array) -> tuple[Array, Array]:
        factor, log_diagonal = self._factor(u)
        dim = factor.shape[-1]
        log_jacobian = np.sum(np.arange(dim + 1.0, 1, -1) * log_diagonal, axis=-1) + dim * LOG_2
        return factor @ transpose(factor), log_jacobian

    def _inverse(self, x: Array) -> Array:
        return super()._inverse(cholesky(x))
