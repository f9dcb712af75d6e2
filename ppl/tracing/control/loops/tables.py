"""Reading and writing arrays at positions that depend on the pass, in a loop traced once."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ppl.primitives.core import Shape
from ppl.primitives.structure import broadcasted, gather, positions
from ppl.tracing.array import INT, Traced, is_live, is_number, lift, plain_of, wrap
from ppl.tracing.control.branches.selections import Ragged, sliced
from ppl.tracing.control.loops.carrying import Carried, refuse_loop
from ppl.tracing.control.loops.passes import Cells, Passes, is_table, mask_as_positions
from ppl.tracing.functions.indexing import flat_positions, getitem


class Positions(NamedTuple):
    """The flat positions that a key picks in each pass, and whether NumPy would give a view."""

    table: np.ndarray
    is_view: bool


def cells_of(array: Any) -> tuple[Cells, np.ndarray] | None:
    """Return the store's cells that an array stands for, and which of them each entry is."""
    if type(array) is not Traced or array.is_scalar or not array.size:
        return None
    ledger, ids, _ = array.cells()
    value, start = ledger.source(ids.flat[0])
    return (value, ids - start) if type(value) is Cells else None


class TabledArrays:
    """What a loop does with the arrays that its body indexes."""

    def __init__(self, trace: Passes, carried: Carried) -> None:
        self.trace = trace
        outer = trace.paths.loop
        self._around: list[Carried] = [carried]
        #: The rows that stand for views, by their memory.
        self._views: dict[int, Traced] = {}
        if isinstance(outer, TabledArrays):
            self._around, self._views = [*outer._around, carried], outer._views

    def is_shared(self, array: Traced) -> bool:
        """Tell whether an array may outlast the pass, and so be changed by another."""
        return (
            bool(cells_of(array))
            or array.memory in self._views
            or array.memory in self._around[-1].fixed
        )

    def read(self, array: Any, key: Any) -> Any:
        """Return `array[key]`, or None if the key depends on more than the pass."""
        if (ragged := self._ragged(array, key)) is not None:
            return ragged
        key = mask_as_positions(key)
        if (selection := self._selected(array.shape, key)) is None:
            return None
        trace, table = self.trace, selection.table
        if found := cells_of(array):
            cells, table = found[0], found[1].ravel()[table]
            if not selection.is_view:
                return wrap(trace.read(cells, lift(trace.tabled(table))), array.dtype)
            addresses = cells.at(lift(trace.tabled(table)), trace.space).reshape(len(table), -1)
            ledger = array.cells()[0]
            start = ledger.enter(Cells(trace, cells.store, trace.space, addresses))[0]
            shape = table.shape[1:]
            return Traced.of_cells(ledger, start + positions(shape), np.zeros(shape, array.dtype))
        result = wrap(gather(lift(array), lift(trace.tabled(table))), array.dtype)
        if selection.is_view and type(result) is Traced:
            self._views[result.memory] = result
            if type(array) is Traced:
                result.stand_for(array, key)
        return result

    def write(self, array: Traced, key: Any, new: Any) -> bool:
        """Do `array[key] = new` if the array is a store's, and tell whether it was."""
        self.trace.array_writes += 1
        if not (found := cells_of(array)):
            self._note_write(array)
            return False
        trace, (cells, entries) = self.trace, found
        if not is_live(key):
            index = np.asarray(entries[plain_of(key)])
        elif selection := self._selected(array.shape, key):
            index = lift(trace.tabled(entries.ravel()[selection.table]))
        else:
            return False
        value = lift(new)
        value = broadcasted(value, np.broadcast_shapes(value.shape, index.shape))
        if math.prod(value.shape) != math.prod(index.shape):
            refuse_loop("a value does not fit its place")
        if (mask := trace.paths.mask) is not None and not is_table(mask):
            value = lift(np.where(mask, wrap(value), wrap(trace.read(cells, index))))
        trace.write(cells, index, value, trace.active())
        array.cells()[0].changed()
        return True

    def _note_write(self, array: Traced) -> None:
        if array.memory in self._views and not array.cells()[0].origin:
            refuse_loop("a row of a plain array is written to")
        for carried in self._around:
            carried.note_write(array.memory)

    def _ragged(self, array: Any, key: Any) -> Ragged | None:
        """Return the vector that a key picks, if its length changes from pass to pass."""
        parts, trace = _parts_of(key), self.trace
        axes = [axis for axis, part in enumerate(parts) if not is_number(part)]
        if len(parts) != array.ndim or len(axes) != 1 or type(parts[axes[0]]) is not slice:
            return None
        [axis] = axes
        first, counts = sliced(trace, parts[axis], array.shape[axis])
        if np.ptp(counts[trace.active()]) == 0:
            return None
        before, after = parts[:axis], parts[axis + 1 :]
        start, step = trace.tabled(first), parts[axis].step or 1
        return Ragged(trace, counts, lambda i: getitem(array, (*before, start + step * i, *after)))

    def _selected(self, shape: Shape, key: Any) -> Positions | None:
        """Return the positions that a key picks, or None if it depends on a parameter."""
        parts = _parts_of(key)
        bounds = [x for part in parts for x in _bounds_of(part)]
        if not all(is_table(x) and x.dtype == INT for x in bounds if is_live(x)):
            return None
        if any(map(np.ndim, bounds)):  # An index that is an array gives a copy.
            table = self.trace.table(flat_positions(shape, key)).astype(np.intp)
            return self._checked(table, is_view=False)
        # Each pass picks the same pattern of entries, moved by an offset of its own.
        indexing = [slot for slot, p in enumerate(parts) if p is not None and p is not ...]
        ellipsis = next((slot for slot, p in enumerate(parts) if p is ...), len(parts))
        after = sum(slot > ellipsis for slot in indexing)
        axes = [*range(len(indexing) - after), *range(len(shape) - after, len(shape))]
        offsets = np.zeros(self.trace.space.count, np.intp)
        for slot, axis in zip(indexing, axes, strict=True):
            if is_live(parts[slot]):
                starts, parts[slot] = self._shifted(parts[slot], shape[axis])
                offsets += starts * math.prod(shape[axis + 1 :])
        first = np.asarray(positions(shape)[plain_of(tuple(parts))])
        return self._checked(offsets.reshape(-1, *[1] * first.ndim) + first, first.ndim > 0)

    def _shifted(self, part: Any, length: int) -> tuple[np.ndarray, Any]:
        """Return a constant part of a key, and how far each pass moves it along its axis."""
        active = self.trace.active()
        if type(part) is not slice:
            index = np.where(active, self.trace.table(part), 0).astype(np.intp)
            if np.any((index < -length) | (index >= length)):
                raise IndexError("an index is out of range")
            return index % length, 0
        step = 1 if part.step is None else int(part.step)
        first, counts = sliced(self.trace, part, length)
        count = int(counts[active][0])
        if (counts[active] != count).any():
            self.trace.split(self.trace.space, counts)
            refuse_loop("a slice changes its length")
        span = max(count - 1, 0) * abs(step)
        lowest = first if step > 0 else first - span
        starts = np.where(active & (count > 0), lowest, 0)
        if not count:
            return starts, slice(0, 0, step)
        return starts, slice(0, span + 1, step) if step > 0 else slice(span, None, step)

    def _checked(self, table: np.ndarray, is_view: bool) -> Positions:
        if (table[self.trace.active()] < 0).any():
            raise IndexError("an index is out of range")
        return Positions(np.maximum(table, 0), is_view)


def _parts_of(key: Any) -> list[Any]:
    return list(key) if type(key) is tuple else [key]


def _bounds_of(part: Any) -> list[Any]:
    return [part.start, part.stop, part.step] if type(part) is slice else [part]
