"""Indexing by something that depends on a parameter, such as the result of `argmax`.

Only a recording meets this: on the other backends such an index is a plain array.
"""

import math
from typing import Any

import numpy as np

from ppl.primitives.structure import gather, positions
from ppl.tracing.array import BOOL, FLOAT, Traced, as_array, cast, is_live, lift, plain_of, wrap
from ppl.tracing.registry import implements


def _is_traced_integer(part: Any) -> bool:
    return type(part) is Traced and part.dtype.kind == "i" and is_live(part)


def _fixed(part: Any) -> Any:
    """Return a part of a key as plain numbers, or refuse to."""
    return np.asarray(part) if type(part) is Traced else part


def flat_positions(shape: tuple[int, ...], key: Any) -> Any:
    """Return the flat position of each element that a key selects; -1 if it is out of range."""
    parts = [
        as_array(p) if isinstance(p, list) else p for p in (key if type(key) is tuple else (key,))
    ]
    traced = [slot for slot, part in enumerate(parts) if _is_traced_integer(part)]
    zeroed = [
        np.zeros(p.shape, int) if slot in traced else _fixed(p) for slot, p in enumerate(parts)
    ]
    flat, valid = positions(shape)[tuple(zeroed)], np.True_
    spans = [
        0 if p is None or p is ... else np.ndim(p) if np.asarray(p).dtype == BOOL else 1
        for p in zeroed
    ]
    for slot in traced:
        after_ellipsis = any(part is ... for part in parts[:slot])
        axis = len(shape) - sum(spans[slot:]) if after_ellipsis else sum(spans[:slot])
        # Let NumPy show where each entry of this index lands in the result.
        part, length = parts[slot], shape[axis]
        ruler = np.arange(part.size).reshape(-1, *[1] * (len(shape) - axis - 1))
        ruler = np.broadcast_to(ruler, (*shape[:axis], part.size, *shape[axis + 1 :]))
        index = part.ravel()[ruler[(*zeroed[:slot], positions(part.shape), *zeroed[slot + 1 :])]]
        valid = valid & (index >= -length) & (index < length)
        flat = flat + np.where(index < 0, index + length, index) * math.prod(shape[axis + 1 :])
    return np.where(valid, flat, -1)


@implements("operator.getitem")
def getitem(container: Any, key: Any) -> Any:
    if not is_live(key) or not isinstance(container, np.ndarray | Traced):
        return container[key]
    index = flat_positions(container.shape, key)
    index = lift(index) if is_live(index) else index
    return wrap(gather(lift(container), index), container.dtype)


@implements("operator.setitem")
def setitem(target: Any, key: Any, new: Any) -> None:
    if type(target) is not Traced:
        target[key] = new
    elif not is_live(key):
        target.write(plain_of(key), new if target.dtype == FLOAT else cast(new, target.dtype))
    elif type(key) is Traced and key.dtype == BOOL and np.ndim(new) == 0:
        mask = key.reshape(key.shape + (1,) * (target.ndim - key.ndim))
        target[...] = np.where(mask, new, target)
    else:
        index = flat_positions(target.shape, key)
        # One cell at a time, so that the last write to a cell wins.
        for position, value in zip(
            np.ravel(index), np.broadcast_to(as_array(new), index.shape).ravel(), strict=True
        ):
            target[...] = np.where(positions(target.shape) == position, value, target)


@implements("numpy.take")
def take(a: Any, indices: Any, axis: int | None = None) -> Any:
    a = as_array(a)
    if axis is None:
        return getitem(a.ravel(), as_array(indices))
    return getitem(a, (slice(None),) * (axis % a.ndim) + (as_array(indices),))


@implements("numpy.take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    arr = as_array(arr)
    if axis is None:
        return take(arr, indices)
    key = list(np.indices(arr.shape, sparse=True))
    key[axis] = indices
    return getitem(arr, tuple(key))
