"""Lists of numbers that a loop both changes and reads, as in `x.append(a * x[-1])`."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import CellType
from typing import Any, NoReturn

import numpy as np

from ppl.tracing.array import FLOAT, Traced, as_array, dtype_of, is_live, lift, wrap
from ppl.tracing.buffers import writable
from ppl.tracing.control.branches.flow import Block
from ppl.tracing.control.branches.merging import is_numeric
from ppl.tracing.control.loops.carrying import LoopFacts, refuse_loop
from ppl.tracing.control.loops.passes import Passes
from ppl.tracing.control.loops.sequences import is_long
from ppl.tracing.control.snapshots import Snapshot, StandIn, closure_of, contents_of


class ListInLoop(StandIn):
    """An array that stands for such a list while the loop is traced.

    It has room for all the items from the start. A list that grows must gain exactly one item in
    each pass, so that its length in any pass is known.
    """

    def __init__(self, trace: Passes, items: list[Any], growth: int) -> None:
        self.items, self._trace, self._outer = items, trace, trace.space
        self._grows = growth > 0
        self.array = writable(np.full((len(items) + growth, *np.shape(items[0])), np.nan))
        self.array[: len(items)] = as_array(items)
        self._added = 0
        #: Each array that was put in or taken out, with its count of writes. A real list would
        #: share these arrays, and this one copies them, so they must not be written to.
        self.lent: list[tuple[Traced, int]] = []

    def _length(self) -> np.ndarray:
        """Return the length that the list has at this point of each pass."""
        space = here = self._trace.space
        while space.parent and space.parent is not self._outer:
            space = space.parent
        earlier_passes = space.positions()[here.rows_in(space)]
        grown = earlier_passes if self._grows else np.zeros_like(earlier_passes)
        return len(self.items) + grown + self._added

    def _place(self, key: Any) -> Traced:
        if dtype_of(key) == FLOAT or np.ndim(key):
            self._refuse()
        index, length = self._trace.table(key), self._length()
        if np.any(((index < -length) | (index >= length))[self._trace.active()]):
            raise IndexError("list index out of range")
        return self._trace.tabled(np.where(index < 0, index + length, index))

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not slice:
            return self._lend(wrap(lift(self.array[self._place(key)])))
        ends = [key.start or 0, -1 if key.stop is None else key.stop]
        if is_live(key) or key.step or max(ends) >= 0:  # Only `x[-3:]` has a fixed length.
            self._refuse()
        return [self[position] for position in range(key.start, key.stop or 0)]

    def __setitem__(self, key: Any, item: Any) -> None:
        is_float = is_numeric(item) and dtype_of(item) == FLOAT
        if not is_float or np.shape(item) != self.array.shape[1:]:
            self._refuse()
        self.array[self._place(key)] = self._lend(item)

    def append(self, item: Any) -> None:
        trace = self._trace
        is_in_each_pass = trace.space.parent is self._outer and trace.paths.mask is None
        if self._added or not (self._grows and is_in_each_pass):
            self._refuse()
        self._added = 1
        self[-1] = item

    def _lend(self, item: Any) -> Any:
        if type(item) is Traced and item.ndim:
            self.lent.append((item, item.cells()[0].writes))
        return item

    def check(self) -> None:
        """Make sure, at the end of the pass, that it has acted as a list would."""
        is_written = any(item.cells()[0].writes != writes for item, writes in self.lent)
        if is_written or (self._grows and not self._added):
            self._refuse()

    def hand_back(self, _: object) -> None:
        self.items[:] = wrap(lift(self.array))

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        refuse_loop("a list is used in a way that an array cannot stand for")

    __iter__ = __len__ = __bool__ = __array__ = __eq__ = _refuse  # type: ignore[assignment]


@contextmanager
def lists_as_arrays(
    trace: Passes, facts: LoopFacts, body: Block, count: Any
) -> Iterator[list[ListInLoop]]:
    """Put a stand-in into each variable that holds such a list."""
    cells: list[tuple[CellType, ListInLoop]] = []
    for name, cell in closure_of(body).items():
        [items] = contents_of(cell) or [None]
        if type(items) is list and name not in facts.assigned:
            growth = count if name in facts.grown and not is_live(count) else 0
            if (growth or (name in facts.written and is_long(len(items)))) and _are_alike(items):
                cell.cell_contents = ListInLoop(trace, items, growth)
                cells.append((cell, cell.cell_contents))
    try:
        if cells and Snapshot([body]).saved.keys() & {id(x.items) for _, x in cells}:
            refuse_loop("a list has two names")
        yield [stand_in for _, stand_in in cells]
    finally:
        for cell, stand_in in cells:
            cell.cell_contents = stand_in.items


def _are_alike(items: list[Any]) -> bool:
    return all(map(is_numeric, items)) and len(set(map(np.shape, items))) == 1
