"""Reductions, running totals and sorting."""

# NumPy's stubs take `keepdims` only as a literal.
# mypy: disable-error-code="call-overload"

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ppl.primitives import elementwise, structure
from ppl.primitives.core import Primitive
from ppl.primitives.ordering import argsort as argsort_last
from ppl.primitives.structure import reshaped
from ppl.tracing.array import BOOL, FLOAT, INT, apply, as_array, dtype_of, lift, wrap
from ppl.tracing.registry import implements

Axis = int | tuple[int, ...] | None


def axes_of(x: Any, axis: Axis) -> tuple[int, ...]:
    chosen = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return tuple(sorted(axis - x.ndim for axis in chosen))


def count_of(x: Any, axis: Axis) -> int:
    return math.prod(x.shape[axis] for axis in axes_of(x, axis))


def _without(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(n for axis, n in enumerate(shape, -len(shape)) if axis not in axes)


def _reduce(primitive: Primitive, x: Any, axis: Axis, keepdims: bool, dtype: np.dtype) -> Any:
    axes = axes_of(x, axis)
    value = primitive(lift(x), axes=axes) if axes else lift(x)
    return wrap(value if keepdims else reshaped(value, _without(x.shape, axes)), dtype)


def _as(dtype: Any, x: Any) -> Any:
    return as_array(x) if dtype is None else as_array(x).astype(dtype)


def _countable(x: Any) -> np.dtype:
    return FLOAT if dtype_of(x) is FLOAT else INT


@implements("numpy.sum")
def sum_(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = _as(dtype, a if where is True else np.where(where, as_array(a), 0))
    result = _reduce(structure.reduce_sum, a, axis, keepdims, _countable(a))
    return result if initial is None else result + initial


@implements("numpy.max", "numpy.amax")
def max_(a: Any, axis: Axis = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    a = as_array(a)
    if not count_of(a, axis):
        return np.max(np.zeros(a.shape), axis, keepdims=keepdims, initial=initial)
    result = _reduce(structure.reduce_max, a, axis, keepdims, dtype_of(a))
    return result if initial is None else np.maximum(result, initial)


@implements("numpy.min", "numpy.amin")
def min_(a: Any, axis: Axis = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    flipped = None if initial is None else -initial
    greatest = max_(apply(elementwise.negative, a), axis, keepdims=keepdims, initial=flipped)
    return wrap(lift(-greatest), dtype_of(a))


@implements("numpy.any")
def any_(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return sum_(as_array(a) != 0, axis, keepdims=keepdims) > 0


@implements("numpy.all")
def all_(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return sum_(as_array(a) == 0, axis, keepdims=keepdims) == 0


@implements("numpy.mean")
def mean(
    a: Any, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    a = as_array(a)
    total = sum_(a, axis, dtype, keepdims=keepdims, where=where)
    if where is True:
        return total / count_of(a, axis)
    return total / np.sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)


@implements("numpy.var")
def var(
    a: Any, axis: Axis = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Any:
    a = _as(dtype, a)
    squares = np.square(a - mean(a, axis, keepdims=True))
    return sum_(squares, axis, keepdims=keepdims) / (count_of(a, axis) - ddof)


@implements("numpy.std")
def std(
    a: Any, axis: Axis = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


def with_value(formula: Any, value: Any) -> Any:
    """Return `value` with the derivative of `formula`, which differs from it only by rounding."""
    value, held = (apply(elementwise.stop_gradient, x) for x in (value, formula))
    return np.where(value == held, formula, value + (formula - held))


def _running_product(a: Any, axis: int | None) -> Any:
    """Multiply in NumPy's order, so that a factor of 1 changes nothing. It has no derivative."""
    return along(lambda x: apply(structure.cumprod, x), a, axis)


def folded(combine: Callable[[Any, Any], Any], a: Any, axis: Axis, keepdims: bool) -> Any:
    """Reduce by an associative function, halving the array at each step."""
    axes = axes_of(a, axis)
    rest = _without(a.shape, axes)
    rows = np.moveaxis(a, axes, tuple(range(len(axes)))).reshape(count_of(a, axis), *rest)
    while len(rows) > 1:
        half = len(rows) // 2
        combined = combine(rows[:half], rows[half : 2 * half])
        rows = np.concatenate([combined, rows[-1:]]) if len(rows) % 2 else combined
    return np.expand_dims(rows[0], axes) if keepdims else rows[0]


@implements("numpy.prod")
def prod(a: Any, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    # Not through logarithms, so that zeros and negative factors keep their derivatives.
    a = _as(dtype, a)
    if not a.size:
        return np.prod(np.ones(a.shape), axis, keepdims=keepdims)
    product, count = folded(np.multiply, a * 1, axis, keepdims), count_of(a, axis)
    if a.dtype != FLOAT or count < 4:
        return product
    axes = axes_of(a, axis)
    rows = np.moveaxis(a, axes, range(-len(axes), 0)).reshape(-1, count)
    return with_value(product, _running_product(rows, -1)[:, -1].reshape(product.shape))


def _peak(a: Any, axis: Axis) -> Any:
    """Return what to take from exponents so that they cannot overflow."""
    return apply(elementwise.peak, max_(a, axis, keepdims=True))


@implements("distributions.special.logsumexp")
def logsumexp(a: Any, axis: Axis = None, keepdims: bool = False) -> Any:
    a = as_array(a)
    if count_of(a, axis) == 2:
        return folded(np.logaddexp, a, axis, keepdims)
    peak = _peak(a, axis)
    result = np.log(sum_(np.exp(a - peak), axis, keepdims=True)) + peak
    return result if keepdims else wrap(reshaped(lift(result), _without(a.shape, axes_of(a, axis))))


@implements("scipy.special.logsumexp")
def weighted_logsumexp(a: Any, axis: Axis = None, b: Any = None, keepdims: bool = False) -> Any:
    if b is None:
        return logsumexp(a, axis, keepdims)
    a, b = np.broadcast_arrays(as_array(a), as_array(b))
    peak = _peak(np.where(b == 0, -np.inf, a), axis)
    result = np.log(sum_(apply(elementwise.chain, b, np.exp(a - peak)), axis, keepdims=True)) + peak
    return result if keepdims else np.squeeze(result, axes_of(a, axis))[()]


@implements("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Axis = None) -> Any:
    x = as_array(x)
    x = x - _peak(x, axis)  # first, so that a large offset costs no digits
    return x - np.log(sum_(np.exp(x), axis, keepdims=True))


@implements("scipy.special.softmax")
def softmax(x: Any, axis: Axis = None) -> Any:
    x = as_array(x)
    weights = np.exp(x - apply(elementwise.stop_gradient, max_(x, axis, keepdims=True)))
    return weights / sum_(weights, axis, keepdims=True)


def along(function: Callable[[Any], Any], a: Any, axis: int | None) -> Any:
    """Apply a function of the last axis along another, or to all elements in a row."""
    a = as_array(a)
    if axis is None or not a.ndim:
        return function(a.ravel())
    return np.swapaxes(function(np.swapaxes(a, axis, -1)), axis, -1)


@implements("numpy.cumsum")
def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    a = _as(dtype, a)
    return along(lambda x: wrap(structure.cumsum(lift(x), reverse=False), _countable(x)), a, axis)


def scanned(combine: Callable[[Any, Any], Any], a: Any, axis: int | None) -> Any:
    """Accumulate by an associative function, doubling the span covered at each step."""

    def scan(x: Any) -> Any:
        x, span = x.copy(), 1
        while span < x.shape[-1]:
            x = np.concatenate([x[..., :span], combine(x[..., :-span], x[..., span:])], -1)
            span *= 2
        return x

    return along(scan, a, axis)


@implements("numpy.cumprod")
def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    a = _as(dtype, a) * 1
    products = scanned(np.multiply, a, axis)
    return with_value(products, _running_product(a, axis)) if a.dtype == FLOAT else products


@implements("numpy.diff")
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = as_array(a)
    edge = tuple(1 if i == axis % a.ndim else length for i, length in enumerate(a.shape))
    pieces = [as_array(piece) for piece in (prepend, a, append) if piece is not None]
    if len(pieces) > 1:
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in pieces], axis)
    for _ in range(n):
        a = along(
            lambda x: x[..., 1:] != x[..., :-1] if x.dtype == BOOL else x[..., 1:] - x[..., :-1],
            a,
            axis,
        )
    return a


@implements("numpy.argsort")
def argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return along(lambda x: wrap(argsort_last(lift(x)), INT), a, axis)


@implements("numpy.sort")
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return np.take_along_axis(as_array(a), argsort(a, axis), axis)


def _first_at(extreme: Callable[..., Any]) -> Callable[..., Any]:
    def implementation(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
        a = as_array(a)
        count = count_of(a, axis)
        ranks = np.arange(count).reshape(
            a.shape if axis is None else (-1, *[1] * (a.ndim - axis % a.ndim - 1))
        )
        found = (a == extreme(a, axis, keepdims=True)) | (a != a)
        return np.min(np.where(found, ranks, count), axis, keepdims=keepdims)

    return implementation


implements("numpy.argmax")(_first_at(max_))
implements("numpy.argmin")(_first_at(min_))
