"""Triangular linear algebra that answers with NaN, so that a sampler can reject the point."""

from typing import Any

import numpy as np

from distributions.special.dispatch import dispatching, floats

# Substitution in NumPy takes a Python step for each row, and LAPACK one for each matrix.
# Up to this many rows that is cheap, and it saves importing SciPy.
_FEW_ROWS = 4


@dispatching
def cholesky(a: Any) -> Any:
    """Return the lower Cholesky factor of each matrix in `a`, reading its lower triangle.

    The factor of a matrix that is not finite and positive definite is NaN throughout.
    """
    a = _square_matrices(a)
    try:
        factor = np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        if a.ndim == 2:
            return np.full(a.shape, np.nan)
        return np.stack([cholesky(part) for part in a])
    factor[~np.isfinite(factor).all(axis=(-2, -1))] = np.nan
    return factor


@dispatching
@np.errstate(all="ignore")
def solve_triangular(lower: Any, b: Any, transpose: bool = False) -> Any:
    """Solve `lower @ x = b`, or `lower.T @ x = b`, reading the lower triangle alone.

    `lower` is (..., n, n) and `b` is (..., n, k); their batch axes broadcast. The solution
    for a matrix with a zero on its diagonal is NaN throughout.
    """
    lower, b = _square_matrices(lower), floats(b)
    size = lower.shape[-1]
    if b.ndim < 2 or b.shape[-2] != size:
        raise ValueError(f"Expected a right-hand side of shape (..., {size}, k), not {b.shape}.")
    batch = np.broadcast_shapes(lower.shape[:-2], b.shape[:-2])
    b = np.broadcast_to(b, batch + b.shape[-2:])
    if b.size == 0:
        return np.empty(b.shape)
    by_rows = size <= max(_FEW_ROWS, lower.size // size**2)
    solution = (_substitute if by_rows else _solve_with_lapack)(lower, b, transpose)
    singular = (np.diagonal(lower, axis1=-2, axis2=-1) == 0.0).any(axis=-1)
    solution[np.broadcast_to(singular, batch)] = np.nan
    return solution


def _square_matrices(a: Any) -> np.ndarray:
    a = floats(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"Expected square matrices, not an array of shape {a.shape}.")
    return a


def _substitute(lower: np.ndarray, b: np.ndarray, transpose: bool) -> np.ndarray:
    size = lower.shape[-1]
    matrix = np.swapaxes(lower, -1, -2) if transpose else lower
    solution = np.empty(b.shape)
    for index in reversed(range(size)) if transpose else range(size):
        row = slice(index, index + 1)
        known = slice(index + 1, size) if transpose else slice(index)
        residual = b[..., row, :] - matrix[..., row, known] @ solution[..., known, :]
        solution[..., row, :] = residual / matrix[..., row, row]
    return solution


def _solve_with_lapack(lower: np.ndarray, b: np.ndarray, transpose: bool) -> np.ndarray:
    from scipy.linalg.lapack import dtrtrs

    def solve(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
        # LAPACK is column-major, so it can read the transpose without a copy.
        return dtrtrs(matrix.T, columns, lower=0, trans=int(not transpose))[0]

    size = lower.shape[-1]
    if lower.size == size**2:
        rows_first = np.moveaxis(b, -2, 0)
        solved = solve(lower.reshape(size, size), rows_first.reshape(size, -1))
        return np.moveaxis(solved.reshape(rows_first.shape), 0, -2)
    lower = np.broadcast_to(lower, b.shape[:-1] + (size,))
    solution = np.empty(b.shape)
    for index in np.ndindex(b.shape[:-2]):
        solution[index] = solve(lower[index], b[index])
    return solution
