"""Matrix products, and the factorisations that distributions need."""

import functools
import math
from typing import Any

import numpy as np

from ppl.primitives import linalg
from ppl.primitives.structure import positions, reshaped, scatter
from ppl.tracing.array import BOOL, FLOAT, INT, apply, as_array, dtype_of, lift, wrap
from ppl.tracing.foreign import is_sparse
from ppl.tracing.functions.shaping import rearranged
from ppl.tracing.registry import implements
from ppl.tracing.runs import refuse_unknown


@implements("numpy.matmul", "numpy.linalg.matmul", "pandas.DataFrame.dot", "pandas.Series.dot")
def matmul(a: Any, b: Any) -> Any:
    if is_sparse(a):
        return sparse_product(a, b)
    if is_sparse(b):
        return sparse_product(b.T, as_array(a).T).T
    dtype, a, b = dtype_of(a, b), lift(a), lift(b)
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-2:][0]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} are not aligned")
    rows, columns = a.shape[-2:-1], b.shape[-2:][1:]
    product = linalg.matmul(
        a if rows else reshaped(a, (1, *a.shape)), b if columns else reshaped(b, (*b.shape, 1))
    )
    product = wrap(
        reshaped(product, product.shape[:-2] + rows + columns), FLOAT if dtype is FLOAT else INT
    )
    return product != 0 if dtype is BOOL else product


@implements("scipy.sparse.csr_array.dot")
def sparse_product(matrix: Any, x: Any) -> Any:
    """Multiply by a constant sparse matrix, at a cost in proportion to its entries."""
    x = as_array(x)
    if matrix.ndim != 2 or x.ndim not in (1, 2) or len(x) != matrix.shape[1]:
        raise ValueError(f"matmul: shapes {matrix.shape} and {x.shape} are not aligned")
    entries, shape = matrix.tocoo(), (matrix.shape[0], *x.shape[1:])
    terms = lift((entries.data * x[entries.col].T).T)
    return wrap(
        reshaped(scatter(terms, positions(shape)[entries.row], size=math.prod(shape)), shape)
    )


@implements("numpy.tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_array(a), as_array(b)
    pair = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    of_a, of_b = (np.atleast_1d(side).astype(int).tolist() for side in pair)
    count = len(of_a)
    a, b = np.moveaxis(a, of_a, range(-count, 0)), np.moveaxis(b, of_b, range(count))
    outer, inner = a.shape[: a.ndim - count], a.shape[a.ndim - count :]
    if inner != b.shape[:count]:
        raise ValueError(f"shape-mismatch for sum: {inner} and {b.shape[:count]}")
    size = int(np.prod(inner))
    return (a.reshape(-1, size) @ b.reshape(size, -1)).reshape(outer + b.shape[count:])[()]


@implements("numpy.dot")
def dot(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements("numpy.outer", "numpy.linalg.outer")
def outer(a: Any, b: Any) -> Any:
    return as_array(a).reshape(-1, 1) * as_array(b).ravel()


@implements("numpy.trace")
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.diagonal(as_array(a), offset, axis1, axis2).sum(-1)


@implements("numpy.inner")
def inner(a: Any, b: Any) -> Any:
    return tensordot(a, b, (-1, -1)) if np.ndim(as_array(a)) and np.ndim(as_array(b)) else dot(a, b)


@implements("numpy.vdot")
def vdot(a: Any, b: Any) -> Any:
    return matmul(as_array(a).ravel(), as_array(b).ravel())


@implements("numpy.vecdot", "numpy.linalg.vecdot")
def vecdot(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(as_array(x), axis, -1) for x in (a, b))
    return matmul(a[..., None, :], b[..., None])[..., 0, 0][()]


@implements("numpy.kron")
def kron(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    left = rearranged([a], lambda numbers: np.kron(numbers, np.ones(b.shape, int)))
    return left * rearranged([b], lambda numbers: np.kron(np.ones(a.shape, int), numbers))


@implements("numpy.cross")
def cross(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        refuse_unknown("numpy.cross, for vectors whose length is not 3")
    after, before = [1, 2, 0], [2, 0, 1]
    return a[..., after] * b[..., before] - a[..., before] * b[..., after]


@implements("numpy.linalg.multi_dot")
def multi_dot(arrays: Any) -> Any:
    return functools.reduce(dot, arrays)


def require_square(a: Any) -> Any:
    a = as_array(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"a square matrix is needed, but the shape is {a.shape}")
    return a


@implements("numpy.linalg.cholesky", "distributions.special.cholesky")
def cholesky(a: Any, *, upper: bool = False) -> Any:
    a = require_square(a)
    return apply(linalg.cholesky, a.mT).mT if upper else apply(linalg.cholesky, a)


@implements("distributions.special.solve_triangular")
def solve_lower(lower: Any, b: Any, transpose: bool = False) -> Any:
    lower, b = require_square(lower), as_array(b)
    if b.ndim < 2 or b.shape[-2] != lower.shape[-1]:
        raise ValueError(f"shapes {lower.shape} and {b.shape} are not aligned")
    return apply(linalg.solve_lower, lower, b, transpose=bool(transpose))
