"""The trace under which a `for` loop's body runs once, and stands for all its passes.

A value that depends on the pass, but on no parameter, is a `table` with a row for each pass. Any
other is an operation to be done in each. Whatever a pass hands on lives in a `Store`, whose reads
and writes are only noted here: the compiler finds the write that each read sees.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ppl.errors import user_location
from ppl.primitives.core import Array, Primitive, Shape, Value, shape_of
from ppl.primitives.elementwise import absolute, less_equal, logical_and, logical_or
from ppl.primitives.graph import Node, is_a
from ppl.primitives.structure import positions
from ppl.tracing.array import BOOL, INT, Traced, as_python, lift
from ppl.tracing.control.paths import Raised
from ppl.tracing.limits import MAX_OPERATIONS, Budget
from ppl.tracing.runs import CannotCompile, TracedRun, refuse, state

#: No table may have more entries.
MAX_TABLE = 2**25
_MOST_GROUPS = 48
_LARGEST_INTEGER = 2.0**53


class Space:
    """All the passes that one loop makes, over all the passes of the loops around it.

        for i in range(3):      # counts [3], so 3 passes
            for j in range(i):  # counts [0, 1, 2], so 3 passes

    The root space stands for the code outside any loop, and has one pass.
    """

    def __init__(self, parent: Space | None, counts: np.ndarray, place: Hashable) -> None:
        self.parent, self.counts, self.place = parent, counts, place
        self.depth: int = parent.depth + 1 if parent else 0
        self.count = int(counts.sum())
        self.is_open = True
        #: What happens in a pass, in order.
        self.events: list[PerPass | Write | Space] = []
        self._rows = {self: np.arange(self.count)}
        if parent:
            owners = np.repeat(np.arange(parent.count), counts)
            self._rows |= {outer: rows[owners] for outer, rows in parent._rows.items()}

    def rows_in(self, outer: Space) -> np.ndarray:
        """Return, for each pass, the pass of an enclosing loop in which it lies."""
        return self._rows[outer]

    def lies_in(self, outer: Space) -> bool:
        return outer in self._rows

    def positions(self) -> np.ndarray:
        """Return each pass's number within its loop."""
        return np.arange(self.count) - np.repeat(np.cumsum(self.counts) - self.counts, self.counts)


class PerPass(Node):
    """A value for each pass of a space: a `table`, a `Read`, or the result of a primitive."""

    __slots__ = ("space", "table")
    space: Space
    table: np.ndarray | None


class Store:
    """The memory of a variable or an array that a loop changes, as the list of writes to it."""

    def __init__(self) -> None:
        self.writes: list[Write] = []


class Cells(Value):
    """Some of a store's cells. `addresses` has a row for each pass of `space`."""

    def __init__(self, trace: Passes, store: Store, space: Space, addresses: np.ndarray) -> None:
        self.trace, self.store, self.space, self.addresses = trace, store, space, addresses
        # With one spare entry, no array is ever the whole of this value. So every use of it is a
        # gather, which `Passes.apply` turns into a `Read`.
        self.shape = (addresses.shape[1] + 1,)

    def at(self, index: Array, space: Space) -> np.ndarray:
        """Return the addresses that an index picks in each pass of a space within its own."""
        require_small(space.count, shape_of(index))
        rows = space.rows_in(self.space).reshape(-1, *[1] * len(shape_of(index)))
        index = table_in(index, space) if isinstance(index, PerPass) else index
        return self.addresses[rows, np.asarray(index, np.intp)]


class Read(PerPass):
    """What some cells hold at this point of a pass."""

    __slots__ = ("cells", "index")
    cells: Cells
    index: Array


class Write(NamedTuple):
    """A value that goes into some cells, in the passes that `rows` marks."""

    space: Space
    cells: Cells
    index: Array  # type: ignore[assignment]
    value: Array
    rows: np.ndarray


class Wanted(NamedTuple):
    """A value that is needed after the loop. `then` gets it with a row for each pass in `rows`."""

    value: Array
    space: Space
    rows: np.ndarray
    then: Callable[[Array], None]


def is_table(x: object) -> bool:
    """Tell whether a value depends on the pass, and on no parameter."""
    value = x.read() if type(x) is Traced else x
    return type(value) is PerPass and value.table is not None


def mask_as_positions(key: Any) -> Any:
    """Turn a boolean index that is a table, as in `x[group == j]`, into the positions it picks.

    Any other key is returned as it is.
    """
    if not (type(key) is Traced and key.dtype == BOOL and key.ndim == 1 and is_table(key)):
        return key
    trace = key.read().trace
    active = trace.active()
    marks = (trace.table(key) != 0) & active[:, None]
    counts = marks.sum(axis=1)
    if np.ptp(counts[active]):  # Group the passes by their counts, or failing that unroll them.
        trace.split(trace.space, counts)
        trace.unroll(key.read().space, "the number of elements selected")
    table = np.zeros((len(marks), counts.max()))
    table[active] = marks.nonzero()[1].reshape(table[active].shape)
    return trace.tabled(table)


def table_in(x: Array, space: Space) -> np.ndarray:
    """Return a table's rows for the passes of its own space, or of one inside that."""
    return x.table if x.space is space else x.table[space.rows_in(x.space)]


def are_equal(a: Array, b: Array, depth: int = 8) -> bool:
    """Tell whether two values are the same computation, looking at most `depth` operations back."""
    if not isinstance(a, Value) and not isinstance(b, Value):
        return np.array_equal(a, b)
    if a is b or not (isinstance(a, Node) and isinstance(b, Node)):
        return a is b
    if is_table(a) or is_table(b):
        return is_table(a) and is_table(b) and _are_equal_tables(a, b)
    if not (depth and a.primitive):
        return False
    if (a.primitive, a.params, len(a.args)) != (b.primitive, b.params, len(b.args)):
        return False
    return all(are_equal(x, y, depth - 1) for x, y in zip(a.args, b.args, strict=True))


def _are_equal_tables(a: Array, b: Array) -> bool:
    return a.space is b.space and np.array_equal(a.table, b.table)


def require_small(count: int, shape: Shape) -> None:
    if count * math.prod(shape) > MAX_TABLE:
        refuse(CannotCompile("a loop needs too large a table", user_location()))


class Passes(TracedRun):
    """The trace of one outermost loop and all the loops in it. It runs inside the trace `outer`."""

    rolls = True

    def __init__(self, outer: TracedRun) -> None:
        super().__init__(outer.plain)
        self.paths, self.row_labels = outer.paths, outer.row_labels
        self.follows_integers = outer.follows_integers
        self.root = self.space = Space(None, np.ones(1, np.intp), None)
        self.wanted: list[Wanted] = []
        self.array_writes = 0
        self._budget = Budget()

    @contextmanager
    def within(self, counts: np.ndarray, place: Hashable) -> Iterator[Traced]:
        """Open a loop with a count for each pass of the current one. Yield its position."""
        parent, mask = self.space, self.paths.mask
        counts = np.where(self.active(), counts, 0).astype(np.intp)
        if counts.sum(dtype=float) > 8 * MAX_OPERATIONS:
            if parent is not self.root:  # Without the loop around it, this one may still fit.
                self.paths.hints.retrace(parent.place, "unroll")
            refuse(CannotCompile("a loop has too many passes", user_location()))
        self.space = space = Space(parent, counts, place)
        self.paths.mask = None if is_table(mask) else mask
        try:
            yield as_python(self.tabled(space.positions(), INT))
        finally:
            self.space, self.paths.mask, space.is_open = parent, mask, False
            parent.events.append(space)

    def tabled(self, table: np.ndarray, dtype: np.dtype = INT) -> Traced:
        """Return the value that is a row of `table` in each pass."""
        node = PerPass(self, None, (), {}, table.shape[1:])
        node.space, node.table = self.space, table.astype(float)
        return Traced(node, dtype)

    def table(self, x: Any) -> np.ndarray:
        """Return a constant, or a value that depends on the pass alone, for each pass."""
        if not isinstance(value := lift(x), Value):
            return np.broadcast_to(value, (self.space.count, *shape_of(value)))
        if not is_table(value):
            refuse(CannotCompile("an index depends on a parameter", user_location()))
        return table_in(value, self.space)

    def active(self) -> np.ndarray:
        """Mark the passes in which the running code may be reached."""
        mask = self.paths.mask
        return self._possible(None if mask is None else mask.read(), {})

    def _possible(self, test: Array, known: dict[Array, np.ndarray]) -> np.ndarray:
        """Mark the passes in which a test may be true, judging by the tables that it is made of."""
        if is_table(test):
            return table_in(test, self.space) != 0
        if not (self.owns(test) and is_a(test, logical_and, logical_or)):
            return np.ones(self.space.count, bool)
        if test not in known:
            first, second = (self._possible(x, known) for x in test.args)
            known[test] = first & second if test.primitive is logical_and else first | second
        return known[test]

    def apply(self, primitive: Primitive, args: Sequence[Array], params: dict[str, Any]) -> Array:
        if type(args[0]) is Cells:
            return self.read(*args)
        own = [x for x in args if self.owns(x)]
        if self.finished or not all(x.space.is_open for x in own):
            refuse(CannotCompile("a value is kept beyond its loop", user_location()))
        node = PerPass(self, primitive, args, params, primitive.shape(*args, **params))
        # What does not change in the inner loops is done outside them.
        node.space = space = max((x.space for x in own), key=lambda space: space.depth)
        node.table = None
        self._budget.spend(node)
        self.count(node.size)
        if all(is_table(x) or not isinstance(x, Value) for x in args):
            require_small(space.count, node.shape)
            columns = [table_in(x, space) if self.owns(x) else x for x in args]
            table = primitive.batch(list(map(self.owns, args)), *columns, **params)
            node.table = np.broadcast_to(table, (space.count, *node.shape))
            node.primitive, node.args = None, ()
        else:
            space.events.append(node)
        return node

    def new_store(self, first: Array, space: Space) -> Cells:
        """Make a store with its own cells for each pass of `space`, which start as `first`."""
        require_small(space.count, shape := shape_of(first))
        cells = Cells(self, Store(), space, positions((space.count, math.prod(shape))))
        self._note(Write(space, cells, positions(shape), first, np.ones(space.count, bool)))
        return cells

    def read(self, cells: Cells, index: Array) -> Read:
        node = Read(self, None, (), {}, shape_of(index))
        node.space, node.table, node.cells, node.index = self.space, None, cells, index
        self.space.events.append(node)
        return node

    def write(self, cells: Cells, index: Array, value: Array, rows: np.ndarray) -> None:
        if self.owns(value) and not value.space.is_open:
            refuse(CannotCompile("a value is kept beyond its loop", user_location()))
        self._note(Write(self.space, cells, index, value, rows))

    def _note(self, write: Write) -> None:
        write.cells.store.writes.append(write)
        write.space.events.append(write)

    def collect(self, value: Array, then: Callable[[Array], None]) -> None:
        """Call `then`, after the outermost loop, with a row for each pass that reaches here."""
        self.wanted.append(Wanted(value, self.space, np.flatnonzero(self.active()), then))

    def decided(self, x: Any) -> Any:
        """Return a table as a plain number if it is the same in all active passes, and else `x`."""
        if is_table(x) and len(rows := self.table(x)[self.active()]) and (rows == rows[0]).all():
            return rows[0].astype(x.dtype).item()
        return x

    def concrete(self, value: Value, use: str) -> Array:
        """Return a value's numbers if all passes agree, or else start again with a hint."""
        assert isinstance(value, PerPass)
        if is_table(value) and value.space.is_open:
            rows = table_in(value, self.space)[self.active()]
            if (rows == rows[0]).all():
                return rows[0]
            self.split(value.space, value.table)
        return self.unroll(value.space, use)

    def split(self, space: Space, table: Any) -> None:
        """Start again, with the passes grouped by their rows of a table.

        The body is then traced once for each group, in which the table is a constant. This returns
        if it would make no new group, or too many.
        """
        rows = self.space.rows_in(space)[self.active()]
        kinds = np.zeros(space.count, np.intp)
        kinds[rows] = np.unique(table[rows], axis=0, return_inverse=True)[1].ravel()
        old = self.groups(space)
        groups = np.unique(old * space.count + kinds, return_inverse=True)[1]
        if old.max() < groups.max() < min(_MOST_GROUPS, space.count / 4):
            self.paths.hints.learn({(space.place, space.count): groups}, _MOST_GROUPS)

    def groups(self, space: Space) -> np.ndarray:
        """Return the group of each pass. The grouping affects only speed, and never the result."""
        return self.paths.hints.learned((space.place, space.count), np.zeros(space.count, np.intp))

    def note_integer(self, value: Value) -> None:
        """Leave a loop to Python if an integer in it reaches 2**53, where floats are not exact."""
        assert isinstance(value, PerPass)
        if not is_table(value):
            if state.skim and state.skim.is_tracing:
                test = less_equal(_LARGEST_INTEGER, absolute(value))
                self.paths.raised.append(Raised(Traced(test, BOOL), CannotCompile("overflow")))
        elif np.any(abs(table_in(value, self.space)[self.active()]) >= _LARGEST_INTEGER):
            self.unroll(value.space, "a large integer")

    def note_text(self, value: Value) -> None:
        """Unroll a loop that formats a table, since the text may be a name, as in `f"x{i}"`."""
        mask = self.paths.mask
        is_message = self.paths.is_raising and mask is not None and not is_table(mask)
        assert isinstance(value, PerPass)
        if is_table(value) and not (self.finished or is_message):
            self.unroll(value.space, "text")

    def unroll(self, space: Space, use: str) -> NoReturn:
        self.paths.hints.retrace(space.place, "unroll")
        refuse(CannotCompile(f"{use} depends on a parameter", user_location()))

    def example(self, x: Array) -> Array:
        """Return numbers for a value, so that opaque code can be run to find its result's shape.

        A value in a loop that is traced once has none, so that loop is unrolled.
        """
        if self.owns(x):
            self.unroll(x.space, "a shape")
        return self.outer.example(x)  # type: ignore[union-attr]
