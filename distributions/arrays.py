"""Array helpers that work alike on plain arrays and on traced duck arrays.

A *plain* value is a NumPy array or scalar, whose contents may be inspected. Anything else
may be traced, and must only meet NumPy's dispatching functions.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

_PLAIN = (np.generic, np.ndarray, float, int)
_FLOAT = np.dtype(np.float64)


def quiet() -> np.errstate:
    """Return a context in which NumPy issues no floating-point warnings."""
    return np.errstate(all="ignore")


def as_array(value: Any) -> Array:
    """Return `value` as float64, leaving duck arrays alone and stacking lists that hold them."""
    kind = type(value)
    if kind is np.float64:
        return value
    if kind is float or kind is int:
        return np.float64(value)
    if kind is np.ndarray:
        if value.dtype is _FLOAT:
            return value
        if value.dtype == object:
            return as_array(value.tolist())
    elif isinstance(value, list | tuple):
        if _holds_duck_array(value):
            return np.stack([as_array(item) for item in value])
    elif isinstance(value, np.ndarray):
        value = np.ma.filled(value.astype(_FLOAT), np.nan)
    elif _is_duck_array(kind):
        return value
    elif value is None or isinstance(value, str):
        raise TypeError(f"expected a number or an array of numbers, not {value!r}")
    return np.asarray(value, dtype=_FLOAT)[()]


def _holds_duck_array(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_duck_array, value))
    return not isinstance(value, _PLAIN) and _is_duck_array(type(value))


def _is_duck_array(kind: type) -> bool:
    """Tell arrays that must stay as they are from containers of plain data."""
    return hasattr(kind, "__array_function__") and not hasattr(kind, "to_numpy")


def is_plain(value: Array) -> bool:
    """Return whether the contents of `value` are known, so that Python may branch on them."""
    return isinstance(value, _PLAIN)


def always(condition: Array) -> bool:
    """Return whether `condition` is known to hold everywhere; false if it is traced."""
    if condition is np.True_ or condition is True:
        return True
    return isinstance(condition, np.ndarray) and bool(condition.all())


def never(condition: Array) -> bool:
    """Return whether `condition` is known to hold nowhere; false if it is traced."""
    if condition is np.False_ or condition is False:
        return True
    return isinstance(condition, np.ndarray) and not condition.any()


def both(first: Array, second: Array) -> Array:
    """Return `first & second`, where the literal `True` stands for "no test"."""
    if first is True:
        return second
    return first if second is True else first & second


def keep(condition: Array, value: Array, otherwise: Array) -> Array:
    """Return `np.where(...)`, or `value` unbroadcast if the condition is known to hold."""
    return value if always(condition) else np.where(condition, value, otherwise)


def choose(condition: Array, if_true: Callable[[], Array], if_false: Callable[[], Array]) -> Array:
    """Return `np.where` of two lazy arms, or one alone, unbroadcast, if the other is unneeded."""
    if always(condition):
        return if_true()
    if never(condition):
        return if_false()
    return np.where(condition, if_true(), if_false())


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Return `np.broadcast_shapes(*shapes)`, quickly where they are equal or empty."""
    result: Shape = ()
    for shape in shapes:
        if shape and shape != result:
            result = np.broadcast_shapes(result, shape) if result else shape
    return result


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Return whether an array of `shape` can be broadcast to `target`."""
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def spread(value: Array, shape: Shape) -> Array:
    """Return `value` broadcast to `shape`: a NumPy scalar, or an array the caller may write to."""
    if not is_plain(value):
        return value if value.shape == shape else np.broadcast_to(value, shape)
    if not shape:
        return np.asarray(value)[()]
    return value if np.shape(value) == shape else np.full(shape, value)


def as_shape(shape: object) -> Shape:
    """Return an integer, or a sequence of them, as a tuple of sizes."""
    if isinstance(shape, np.ndarray):  # A model's tuple argument arrives as an array.
        shape = shape.tolist()
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in sizes):
        raise ValueError(f"a shape is made of non-negative integers, not {shape!r}")
    return tuple(map(as_size, sizes))


def as_size(size: int | np.integer) -> int:
    """Return a Python integer. One of a subclass stays as it is, since it may name its axis."""
    return size if isinstance(size, int) and not isinstance(size, bool) else int(size)


def sum_last(value: Array, count: int) -> Array:
    """Sum over the last `count` axes."""
    return np.sum(value, axis=tuple(range(-count, 0))) if count else value


def all_last(condition: Array, count: int) -> Array:
    """Return whether `condition` holds throughout the last `count` axes, if it has any."""
    if condition is True or not count or not condition.shape:
        return condition
    return np.all(condition, axis=tuple(range(-count, 0)))


def larger(first: Array, second: Array) -> Array:
    """Return the larger of two bounds, so that a constant stays one where the other is idle."""
    return _extremum(np.maximum, first, second, idle=-np.inf)


def smaller(first: Array, second: Array) -> Array:
    """Return the smaller of two bounds, so that a constant stays one where the other is idle."""
    return _extremum(np.minimum, first, second, idle=np.inf)


def _extremum(function: np.ufunc, first: Array, second: Array, idle: float) -> Array:
    for one, other in (first, second), (second, first):
        if is_plain(one) and always(one == idle):
            return other
        if is_plain(one) and always(one == -idle):
            return one
    return function(first, second)


def diagonal(matrix: Array) -> Array:
    """Return the diagonals of a batch of matrices."""
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def transpose(matrix: Array) -> Array:
    """Transpose a batch of matrices."""
    return np.swapaxes(matrix, -1, -2)


def pad(vector: Array, before: float | None = None, after: float | None = None) -> Array:
    """Add a constant entry at either end of the last axis."""
    shape = (*vector.shape[:-1], 1)
    head = [] if before is None else [np.full(shape, before)]
    tail = [] if after is None else [np.full(shape, after)]
    return np.concatenate([*head, vector, *tail], axis=-1)


def pick(table: Array, index: Array) -> Array:
    """Return `table[..., index]` with the leading axes broadcast against `index`.

    An index out of range, or not whole, reads an arbitrary entry, for the caller to mask.
    """
    size = table.shape[-1]
    if not is_plain(index):
        # Comparing, rather than indexing, needs no traced integers.
        return np.sum(np.where(index[..., None] == np.arange(size), table, 0.0), axis=-1)
    column = np.clip(np.nan_to_num(index), 0, size - 1).astype(np.intp)
    if table.ndim == 1:
        return table[column]
    row_starts = np.arange(0, table.size, size).reshape(table.shape[:-1])
    return np.reshape(table, (table.size,))[row_starts + column]
