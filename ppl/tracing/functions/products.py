"""Matrix products, and the factorisations that distributions need."""

from typing import Any

import numpy as np

from ppl.primitives import linalg
from ppl.primitives.structure import reshaped
from ppl.tracing.array import apply, as_array, lift, wrap
from ppl.tracing.registry import implements


@implements("numpy.matmul")
def matmul(a: Any, b: Any) -> Any:
    a, b = lift(a), lift(b)
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-2:][0]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} are not aligned")
    rows, columns = a.shape[-2:-1], b.shape[-2:][1:]
    product = linalg.matmul(
        a if rows else reshaped(a, (1, *a.shape)), b if columns else reshaped(b, (*b.shape, 1))
    )
    return wrap(reshaped(product, product.shape[:-2] + rows + columns))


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


@implements("numpy.outer")
def outer(a: Any, b: Any) -> Any:
    return as_array(a).reshape(-1, 1) * as_array(b).ravel()


@implements("numpy.trace")
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.diagonal(as_array(a), offset, axis1, axis2).sum(-1)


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
