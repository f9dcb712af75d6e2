"""Linear systems, inverses and determinants, in NumPy's and SciPy's spellings."""

import sys
from typing import Any, NamedTuple

import numpy as np

from ppl.primitives import factorisations
from ppl.tracing.array import apply, as_array
from ppl.tracing.functions.products import cholesky, require_square, solve_lower
from ppl.tracing.registry import implements
from ppl.tracing.runs import refuse_unknown

EPSILON = sys.float_info.epsilon
# A Lyapunov equation as one linear system costs the sixth power of its size.
_LARGEST_KRONECKER, _DOUBLINGS = 16, 30


def symmetric(a: Any, lower: bool) -> Any:
    """Return the symmetric matrix that one triangle stands for."""
    a = require_square(a)
    half = np.tri(a.shape[-1], dtype=bool)
    return np.where(half if lower else half.T, a, a.mT)


def _by_columns(solver: Any, a: Any, b: Any) -> Any:
    """Apply a solver for matrices to a right-hand side that may be a vector."""
    a, b = require_square(a), as_array(b)
    if not b.ndim or b.shape[-2:][0] != a.shape[-1]:
        raise ValueError(f"shapes {a.shape} and {b.shape} are not aligned")
    return solver(a, b[:, None])[..., 0] if b.ndim == 1 else solver(a, b)


@implements("numpy.linalg.solve")
def solve(a: Any, b: Any) -> Any:
    return _by_columns(lambda a, b: apply(factorisations.solve, a, b), a, b)


@implements("numpy.linalg.inv")
def inv(a: Any) -> Any:
    return solve(a, np.eye(require_square(a).shape[-1]))


@implements("numpy.linalg.det")
def det(a: Any) -> Any:
    a = require_square(a)
    # These formulas have a derivative at singular matrices too.
    if a.shape[-1] == 1:
        return a[..., 0, 0] * 1.0
    if a.shape[-1] == 2:
        return a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0]
    if a.shape[-1] == 3:
        return np.sum(a[..., 0, :] * np.cross(a[..., 1, :], a[..., 2, :]), -1)
    return apply(factorisations.determinant, a, log=False)[..., 0, 0][()]


class SignAndLog(NamedTuple):
    sign: Any
    logabsdet: Any


@implements("numpy.linalg.slogdet")
def slogdet(a: Any) -> SignAndLog:
    sign = apply(factorisations.determinant_sign, require_square(a))
    size = apply(factorisations.determinant, a, log=True)
    return SignAndLog(sign[..., 0, 0][()], size[..., 0, 0][()])


@implements("numpy.linalg.matrix_power")
def matrix_power(a: Any, n: int) -> Any:
    a = require_square(a)
    if n < 0:
        return matrix_power(inv(a), -n)
    if n < 2:
        return a if n else np.zeros(a.shape) + np.eye(a.shape[-1])
    half = matrix_power(a @ a, n // 2)
    return half @ a if n % 2 else half


@implements("numpy.linalg.pinv")
def pinv(a: Any, rcond: float = 1e-15) -> Any:
    return apply(factorisations.pseudoinverse, a, cutoff=float(rcond))


@implements("numpy.linalg.lstsq")
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, ...]:
    a, b = as_array(a), as_array(b)
    cutoff = EPSILON * max(a.shape) if rcond is None else EPSILON if rcond < 0 else rcond
    x, sizes = pinv(a, cutoff) @ b, np.linalg.svd(a, compute_uv=False)
    rank = np.sum(sizes > cutoff * sizes[0])
    # NumPy gives no residuals below full rank, but a shape may not depend on a parameter.
    misfit = np.where(rank == a.shape[1], np.sum((b - a @ x) ** 2, 0), np.nan).reshape(-1)
    return x, misfit if a.shape[0] > a.shape[1] else np.zeros(0), rank, sizes


# SciPy's `overwrite_*` and `check_finite` are permissions, which change no result.


@implements("scipy.linalg.solve")
def scipy_solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    if assume_a in ("pos", "positive definite"):
        return cho_solve((scipy_cholesky(a, lower), lower), b)
    if assume_a in ("sym", "symmetric", "her", "hermitian"):
        return solve(symmetric(a, lower), b)
    if assume_a not in (None, "gen", "general"):
        refuse_unknown(f"scipy.linalg.solve with assume_a={assume_a!r}")
    return solve(require_square(a).mT if transposed else a, b)


@implements("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a = require_square(a)
    a = np.where(np.eye(a.shape[-1], dtype=bool), 1.0, a) if unit_diagonal else a
    transpose = (trans not in (0, "N")) == bool(lower)
    return _by_columns(lambda a, b: solve_lower(a, b, transpose), a if lower else a.mT, b)


@implements("scipy.linalg.cholesky")
def scipy_cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return cholesky(a, upper=not lower)


@implements("scipy.linalg.cho_factor")
def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Any, bool]:
    return scipy_cholesky(a, lower), lower


@implements("scipy.linalg.cho_solve")
def cho_solve(
    c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    factor, lower = c_and_lower
    factor = require_square(factor) if lower else require_square(factor).mT
    return _by_columns(lambda a, b: solve_lower(a, solve_lower(a, b), True), factor, b)


@implements("scipy.linalg.inv")
def scipy_inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return inv(a)


@implements("scipy.linalg.det")
def scipy_det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return det(a)


@implements("scipy.linalg.pinv")
def scipy_pinv(a: Any, *, rtol: float | None = None, check_finite: bool = True) -> Any:
    return pinv(a, EPSILON * max(np.shape(as_array(a))[-2:]) if rtol is None else rtol)


@implements("scipy.linalg.solve_discrete_lyapunov")
def solve_discrete_lyapunov(a: Any, q: Any, method: str | None = None) -> Any:
    """Solve `x = a @ x @ a.T + q`. For a large `a` that is not stable, the result is NaN."""
    a, x = require_square(np.atleast_2d(as_array(a))), np.atleast_2d(as_array(q))
    if len(a) <= _LARGEST_KRONECKER:
        return solve(np.eye(a.size) - np.kron(a, a), x.ravel()).reshape(a.shape)
    for _ in range(_DOUBLINGS):  # Each doubles the number of terms of the series.
        x, a = x + a @ x @ a.T, a @ a
    return np.where(np.sum(abs(a)) < 1e-8, x, np.nan)
