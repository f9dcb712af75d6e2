"""Indexing by something that depends on a parameter, such as the result of `argmax`.

Only a recording meets this: on the other backends such an index is a plain array.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.primitives.structure import gather, positions
from ppl.tracing.array import (
    BOOL,
    FLOAT,
    Traced,
    as_array,
    dtype_of,
    is_live,
    is_number,
    lift,
    plain_of,
    wrap,
)
from ppl.tracing.buffers import cast
from ppl.tracing.control.branches.merging import selected
from ppl.tracing.control.branches.selections import Masked
from ppl.tracing.control.effects import raise_where
from ppl.tracing.control.loops.passes import is_table, mask_as_positions
from ppl.tracing.functions.shaping import rearranged
from ppl.tracing.handlers import USE, is_caught
from ppl.tracing.registry import implements
from ppl.tracing.runs import concrete, state

# Every item of a list is computed, and all but one are dropped.
_LONGEST_CHOICE = 64


def _is_traced_integer(part: object) -> bool:
    return type(part) is Traced and part.dtype.kind == "i" and is_live(part)


def _fixed(part: object) -> Any:
    """Return a part of a key as plain numbers, or refuse to."""
    return np.asarray(part) if type(part) is Traced else part


def _first_axis(parts: list[Any], slot: int, rank: int) -> int:
    """Return the axis at which one part of a constant key applies."""
    spans = [
        0 if p is None or p is ... else np.ndim(p) if np.asarray(p).dtype == BOOL else 1
        for p in parts
    ]
    after_ellipsis = any(part is ... for part in parts[:slot])
    return rank - sum(spans[slot:]) if after_ellipsis else sum(spans[:slot])


def flat_positions(shape: tuple[int, ...], key: object) -> Any:
    """Return the flat position of each element that a key selects; -1 if it is out of range."""
    parts = [
        as_array(p) if isinstance(p, list) else p for p in (key if type(key) is tuple else (key,))
    ]
    traced = [slot for slot, part in enumerate(parts) if _is_traced_integer(part)]
    if traced and is_caught([IndexError]):
        concrete(lift(parts[traced[0]]), USE)
    zeroed = [
        np.zeros(p.shape, int) if slot in traced else _fixed(p) for slot, p in enumerate(parts)
    ]
    flat, valid = positions(shape)[tuple(zeroed)], np.True_
    for slot in traced:
        axis = _first_axis(zeroed, slot, len(shape))
        # Let NumPy show where each entry of this index lands in the result.
        part, length = parts[slot], shape[axis]
        ruler = np.arange(part.size).reshape(-1, *[1] * (len(shape) - axis - 1))
        ruler = np.broadcast_to(ruler, (*shape[:axis], part.size, *shape[axis + 1 :]))
        index = part.ravel()[ruler[(*zeroed[:slot], positions(part.shape), *zeroed[slot + 1 :])]]
        valid = valid & (index >= -length) & (index < length)
        flat = flat + np.where(index < 0, index + length, index) * math.prod(shape[axis + 1 :])
    return np.where(valid, flat, -1)


def _joined(joiner: Any, parts: tuple[Any, ...]) -> Any:
    """Follow `np.r_[...]` or `np.c_[...]`."""
    directive = parts[:1] if isinstance(parts[0], str) else ()
    arrays = [np.r_[p] if type(p) is slice else p for p in parts[len(directive) :]]
    return rearranged(arrays, lambda *numbers: joiner[(*directive, *numbers)])


@implements("operator.getitem")
def getitem(container: Any, key: Any) -> Any:
    if container is np.r_ or container is np.c_:
        return _joined(container, key if type(key) is tuple else (key,))
    if type(container) in (list, tuple) and _is_traced_integer(key) and not key.shape:
        if not all(map(is_number, container)):
            return _item_of(container, key)
        container = as_array(container)
    if not is_live(key) or not isinstance(container, np.ndarray | Traced):
        return container[key]
    if found := _mask_in(key := _slice_as_mask(key, container), container):
        return Masked(container[found[0]], *found[1:])
    loop = state.run and state.run.paths.loop
    if loop and (result := loop.read(container, key)) is not None:
        return result
    index = flat_positions(container.shape, key)
    result = wrap(
        gather(lift(container), lift(index) if is_live(index) else index), container.dtype
    )
    is_basic = not any(map(np.ndim, key if type(key) is tuple else (key,)))
    if is_basic and type(container) is type(result) is Traced and result.ndim:
        result.stand_for(container, key)  # NumPy gives a view.
    return result


def _slice_as_mask(key: object, array: Any) -> Any:
    """Return the mask for a slice of a vector whose ends depend on a parameter."""
    if type(key) is not slice or key.step is not None or array.ndim != 1:
        return key
    if all(is_table(end) or not is_live(end) for end in (key.start, key.stop)):
        return key
    ends = [0 if key.start is None else key.start, len(array) if key.stop is None else key.stop]
    if dtype_of(*ends) == FLOAT:
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    start, stop = (np.where(end < 0, end + len(array), end) for end in ends)
    return (start <= np.arange(len(array))) & (np.arange(len(array)) < stop)


def _mask_in(key: Any, array: Any) -> tuple[Any, Traced, int] | None:
    """Split `[mask]`, `[mask, j]` or `[:, mask]` into a constant key and a mask of its result.

    The number is that of the axes which NumPy's result would have.
    """
    parts = list(key) if type(key) is tuple else [key]
    slots = [slot for slot, part in enumerate(parts) if not _is_basic(part)]
    if len(slots) != 1 or len(parts) > 2 or type(mask := parts[slots[0]]) is not Traced:
        return None
    if mask.dtype != BOOL or not mask.ndim or is_table(mask):
        return None
    parts[slots[0] : slots[0] + 1] = [slice(None)] * mask.ndim
    shape = np.broadcast_to(0, array.shape)[tuple(parts)].shape
    axis = int(slots[0] == 1 and type(parts[0]) is slice)
    if shape[axis : axis + mask.ndim] != mask.shape:
        return None
    ndim = len(shape) - mask.ndim + 1
    if ndim > 1:
        mask = np.broadcast_to(mask[(..., *[None] * (ndim - 1 - axis))], shape)
    return tuple(parts), mask, ndim


def _is_basic(part: object) -> bool:
    return type(part) in (int, np.int64, slice) and not is_live(part)


def _item_of(items: Sequence[Any], index: Traced) -> Any:
    """Choose among arrays, distributions or the like. An index out of range rejects the point."""
    if len(items) > _LONGEST_CHOICE or is_caught([IndexError]):
        return items[int(index)]
    is_outside = (index < -len(items)) | (index >= len(items))
    mask = state.run.paths.mask if state.run else None
    error = OverflowError("list index out of range")
    raise_where(is_outside if mask is None else mask & is_outside, error)
    return selected(index, items)


@implements("operator.setitem")
def setitem(target: Any, key: Any, new: Any) -> None:
    if type(target) is not Traced:
        target[key] = new
        return
    key = (
        _slice_as_mask(key, target)
        if type(new) is Masked or not np.ndim(new)
        else mask_as_positions(key)
    )
    if type(new) is Masked:
        rest, mask, _ = _mask_in(key, target) or (..., key, 1)
        target[rest] = np.where(mask, new.values_under(mask), target[rest])
    elif not is_live(key):
        target.write(plain_of(key), _cast(new, target))
    elif (
        state.run and (loop := state.run.paths.loop) and loop.write(target, key, _cast(new, target))
    ):
        return
    elif np.ndim(new) == 0 and (chosen := _masked(target.shape, key)) is not None:
        target[...] = np.where(chosen, new, target)
    else:
        index = flat_positions(target.shape, key)
        values = np.broadcast_to(as_array(new), index.shape).ravel()
        # The last write to a cell wins, and a stable sort keeps it last.
        order, cells = np.argsort(np.ravel(index), stable=True), positions(target.shape)
        last = take(order, np.searchsorted(take(index, order), cells, "right") - 1)
        written = np.where(take(index, last) == cells, take(values, last), target)
        target[...] = np.where(np.any(index < 0), np.nan, written)


def _cast(new: Any, target: Traced) -> Any:
    return new if target.dtype == FLOAT else cast(new, target.dtype)


def _masked(shape: tuple[int, ...], key: object) -> Any:
    """Mark the cells that one mask among slices selects; None for any other key."""
    parts = list(key if type(key) is tuple else (key,))
    slots = [i for i, p in enumerate(parts) if np.ndim(p) or is_live(p)]
    if len(slots) != 1 or dtype_of(mask := parts[slots[0]]) != BOOL:
        return None
    parts[slots[0]] = np.ones(np.shape(mask), bool)
    axis = _first_axis(parts, slots[0], len(shape))
    reached = np.zeros(shape, bool)
    reached[tuple(parts)] = True
    return reached & np.reshape(mask, np.shape(mask) + (1,) * (len(shape) - axis - np.ndim(mask)))


# NumPy does not dispatch on `indices`, so the other rules call this one directly.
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
