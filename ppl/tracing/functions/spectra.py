"""Eigenvalues, singular values, QR, norms and the matrix exponential."""

from typing import Any, NamedTuple

import numpy as np

from ppl.primitives import factorisations
from ppl.tracing.array import apply, as_array
from ppl.tracing.functions.products import cholesky, require_square, solve_lower
from ppl.tracing.functions.reductions import Axis
from ppl.tracing.functions.solvers import symmetric
from ppl.tracing.registry import implements
from ppl.tracing.runs import refuse_unknown


class Eigen(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class Singular(NamedTuple):
    U: Any
    S: Any
    Vh: Any


class QR(NamedTuple):
    Q: Any
    R: Any


def _eigen(a: Any, lower: bool, scipy: bool = False) -> Eigen:
    packed = apply(factorisations.eigh, symmetric(a, lower), lower=bool(lower), scipy=scipy)
    return Eigen(packed[..., -1, :], packed[..., :-1, :])


@implements("numpy.linalg.eigh")
def eigh(a: Any, UPLO: str = "L") -> Eigen:
    return _eigen(a, UPLO.upper() == "L")


@implements("numpy.linalg.eigvalsh")
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return eigh(a, UPLO).eigenvalues


@implements("scipy.linalg.eigh")
def scipy_eigh(
    a: Any, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True
) -> Any:
    result = _eigen(a, lower, scipy=True)
    return result.eigenvalues if eigvals_only else tuple(result)


@implements("scipy.linalg.eigvalsh")
def scipy_eigvalsh(a: Any, *, lower: bool = True, check_finite: bool = True) -> Any:
    return _eigen(a, lower).eigenvalues


@implements("numpy.linalg.svd", "scipy.linalg.svd")
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """Read the decomposition from the top eigenpairs of `[[0, a], [a.T, 0]]`."""
    a = as_array(a)
    *stack, rows, columns = a.shape
    if compute_uv and full_matrices and rows != columns:
        refuse_unknown("svd with full_matrices=True, whose extra vectors are arbitrary")
    below = np.pad(a.mT, [(0, 0)] * len(stack) + [(rows, 0), (0, columns)])
    values, vectors = (x[..., ::-1][..., : min(rows, columns)] for x in eigh(below))
    if not compute_uv:
        return abs(values)
    overlap = apply(factorisations.left_singular_vectors, a) * vectors[..., :rows, :]
    # The vectors of a zero singular value cannot be told apart in this way.
    distinct = (values > 1e-14 * values[..., :1])[..., None, :]
    scale = np.where(distinct, np.sign(np.sum(overlap, -2, keepdims=True)) * np.sqrt(2), np.nan)
    return Singular(
        vectors[..., :rows, :] * scale, abs(values), (vectors[..., rows:, :] * scale).mT
    )


@implements("numpy.linalg.svdvals", "scipy.linalg.svdvals")
def svdvals(a: Any) -> Any:
    return svd(a, compute_uv=False)


@implements("numpy.linalg.qr")
def qr(a: Any, mode: str = "reduced") -> Any:
    """Factor by Cholesky, which is exact once a constant `R` has made the columns orthonormal."""
    a = as_array(a)
    if mode not in ("reduced", "r"):
        refuse_unknown(f"qr with mode={mode!r}")
    tall = a[..., : a.shape[-2]]
    rows = solve_lower(apply(factorisations.qr_triangle, tall).mT, tall.mT)
    rows = solve_lower(cholesky(rows @ rows.mT), rows)
    return np.triu(rows @ a) if mode == "r" else QR(rows.mT, np.triu(rows @ a))


@implements("scipy.linalg.expm")
def expm(A: Any) -> Any:
    return apply(factorisations.expm, require_square(A))


def _vector_norm(x: Any, order: Any, axis: Axis) -> Any:
    if order in (None, 2):
        return np.sqrt(np.sum(np.square(x), axis, keepdims=True))
    if order in (np.inf, -np.inf):
        return (np.max if order > 0 else np.min)(abs(x), axis, keepdims=True)
    if order == 0:
        return np.sum(x != 0, axis, float, keepdims=True)
    return np.sum(abs(x) ** order, axis, keepdims=True) ** (1 / order)


def _matrix_norm(x: Any, order: Any, axes: tuple[int, ...]) -> Any:
    if order in (None, "fro"):
        return _vector_norm(x, 2, axes)
    extreme: Any = np.sum if order == "nuc" else np.max if order > 0 else np.min
    if order in ("nuc", 2, -2):
        return np.expand_dims(extreme(svdvals(np.moveaxis(x, axes, (-2, -1))), -1), axes)
    if abs(order) not in (1, np.inf):
        raise ValueError("Invalid norm order for matrices.")
    summed, compared = axes if abs(order) == 1 else axes[::-1]
    return extreme(np.sum(abs(x), summed, keepdims=True), compared, keepdims=True)


@implements("numpy.linalg.norm", "scipy.linalg.norm")
def norm(x: Any, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Any:
    x = as_array(x)
    axes = tuple(range(x.ndim)) if axis is None else tuple(np.atleast_1d(axis).tolist())
    if len(axes) > 2 and ord is not None:
        raise ValueError("Improper number of dimensions to norm.")
    result = (_matrix_norm if len(axes) == 2 else _vector_norm)(x, ord, axes)
    return result if keepdims else np.squeeze(result, axes)[()]


@implements("scipy.spatial.distance.cdist")
def cdist(XA: Any, XB: Any, metric: str = "euclidean") -> Any:
    gaps = as_array(XA)[:, None] - as_array(XB)
    if metric == "sqeuclidean":
        return np.sum(np.square(gaps), -1)
    if metric not in ("euclidean", "cityblock"):
        refuse_unknown(f"cdist with metric={metric!r}")
    return norm(gaps, 2 if metric == "euclidean" else 1, -1)


@implements("scipy.spatial.distance.pdist")
def pdist(X: Any, metric: str = "euclidean") -> Any:
    return cdist(X, X, metric)[np.triu_indices(len(X), 1)]


@implements("scipy.spatial.distance.squareform")
def squareform(X: Any) -> Any:
    from scipy.spatial import distance

    X = as_array(X)
    if X.ndim == 2:
        return require_square(X)[np.triu_indices(len(X), 1)]
    return np.append(0.0, X)[distance.squareform(1 + np.arange(X.size).reshape(X.shape))]


@implements("numpy.linalg.cond")
def cond(x: Any) -> Any:
    sizes = svdvals(x)
    return sizes[..., 0] / sizes[..., -1]
