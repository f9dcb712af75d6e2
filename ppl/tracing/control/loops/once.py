"""Tracing the body of a `for` once: its variables, its arrays, and what is left after it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ppl.primitives.core import Array, Shape, shape_of
from ppl.primitives.structure import positions, reshaped, total
from ppl.tracing.array import BOOL, Traced, as_array, dtype_of, lift, wrap
from ppl.tracing.buffers import as_buffer
from ppl.tracing.control.branches.flow import Block, Flow, JumpTarget
from ppl.tracing.control.branches.merging import is_numeric
from ppl.tracing.control.effects import collect, raise_where
from ppl.tracing.control.loops.carrying import Carried, LoopFacts, refuse_loop
from ppl.tracing.control.loops.counters import Counters
from ppl.tracing.control.loops.lists import ListInLoop, lists_as_arrays
from ppl.tracing.control.loops.passes import Cells, Passes, is_table
from ppl.tracing.control.loops.sequences import Indexable
from ppl.tracing.control.loops.tables import TabledArrays, cells_of
from ppl.tracing.runs import state

#: A value that a loop leaves behind, and what puts it in its place.
Result = tuple[Array, Callable[[Array], None]]


def can_trace_once(facts: LoopFacts, length: int | Traced) -> bool:
    run = state.run
    if not (run and run.rolls and "unroll" not in facts.hints):
        return False
    if isinstance(length, Traced):
        return is_table(length)
    # A loop that is entered many times gets new code each time it is traced once. Unrolled, all
    # those passes are rolled up together by the compiler, which is then the cheaper way.
    run.paths.hints.tried[facts.place] += 1
    if run.paths.hints.tried[facts.place] > 8 + length // 16:
        run.paths.hints.retrace(facts.place, "unroll")
    return True


def trace_once(flow: Flow, facts: LoopFacts, items: Indexable, body: Block) -> bool | None:
    """Run a `for` by tracing its body once, after any passes that must be run apart.

    An inner loop joins the trace of the one around it. The outermost loop has all the results
    computed, and then hands each to its callback.
    """
    for _ in range(facts.peeled):
        first = partial(flow.until, "continue", partial(_first_pass, body, items))
        if flow.branch(items.length > 0, first, lambda: False):
            return True
        items = items.after(1)
    run = state.run
    assert run is not None
    if isinstance(run, Passes):
        for value, then in _traced(run, flow, facts, items, body):
            then(value)
        return False
    with Passes(run) as trace:
        for value, then in _traced(trace, flow, facts, items, body):
            trace.collect(value, partial(_with_only_row, then))
    for wanted, rows in zip(trace.wanted, run.assemble(trace), strict=True):
        wanted.then(rows)
    return False


def _afterwards(action: Callable[[Array], None]) -> Result:
    """Return a result with a dummy value, whose action runs after those listed before it."""
    return np.float64(0), action


def _first_pass(body: Block, items: Indexable) -> bool | None:
    return body(items.at(0))


def _with_only_row(then: Callable[[Array], None], rows: Array) -> None:
    then(reshaped(rows, rows.shape[1:]))


def _traced(
    trace: Passes, flow: Flow, facts: LoopFacts, items: Indexable, body: Block
) -> list[Result]:
    with lists_as_arrays(trace, facts, body, items.length) as lists:
        results = _Loop(trace, facts, body).run(flow, items, lists)
    return results + [_afterwards(stand_in.hand_back) for stand_in in lists]


class _Loop(TabledArrays):
    """One loop, while its body is traced."""

    def __init__(self, trace: Passes, facts: LoopFacts, body: Block) -> None:
        self._carried = carried = Carried(facts, body)
        super().__init__(trace, carried)
        self._facts, self._body = facts, body
        self._lists = [(x, len(x)) for x in carried.values(facts.appended) if type(x) is list]

    def add_up(self, term: Any, then: Callable[[Any], None]) -> None:
        self.trace.collect(lift(term), lambda rows: then(wrap(total(rows))))

    def run(self, flow: Flow, items: Indexable, stand_ins: list[ListInLoop]) -> list[Result]:
        """Move what the body changes into stores, trace the body, and read the stores back."""
        trace, carried = self.trace, self._carried
        arrays = [array for array in carried.arrays if not cells_of(array)]
        stores = [trace.new_store(lift(array), trace.space) for array in arrays]
        saved = [array.replace(cells) for array, cells in zip(arrays, stores, strict=True)]
        variables = [trace.new_store(lift(leaf), trace.space) for leaf in carried.leaves]
        counts, outer = trace.table(items.length), trace.space
        lengths = np.unique(counts[trace.active()]).astype(int)
        counters = Counters(trace, self._facts, carried)

        with self._opened(counts) as position:
            shapes = list(map(np.shape, carried.leaves))
            carried.enter(list(map(wrap, self._values(variables, shapes, counters.firsts()))))
            results = self._pass_results(flow, partial(items.at, position), counters, stand_ins)
            shapes = list(map(shape_of, results))
            for shape in shapes[len(variables) :]:  # These variables are first set in the body.
                variables.append(trace.new_store(np.full(shape, np.nan), outer))
            for cells, value in zip(variables, results, strict=True):
                trace.write(cells, positions(shape_of(value)), value, trace.active())
            listed = self._listed_variables() if lengths.any() else []
            lists = [self._appended(x, start, position, lengths) for x, start in self._lists]

        after = list(map(self._released, arrays, stores, saved))
        values: list[Any] = []
        for value in self._values(variables, shapes, counters.lasts()):
            after.append((value, lambda x: values.append(wrap(x))))
        after.append(_afterwards(lambda _: carried.leave(values)))
        for cells, shape, then in filter(None, lists):
            after.append((self._read(cells, shape), then))
        after.append(_afterwards(lambda _: self._relist(listed)))
        return after

    def _listed_variables(self) -> list[tuple[list[Any], int, int]]:
        """Find the arrays that a pass both appends and hands on: list, position and slot."""
        return [
            (items, position, slot)
            for items, start in self._lists
            for position in range(start - len(items), 0)
            if is_numeric(items[position]) and np.ndim(items[position])
            for slot, result in enumerate(self._carried.latest)
            if result is items[position]
        ]

    def _relist(self, listed: list[tuple[list[Any], int, int]]) -> None:
        """Make each of them one array again, so that a later write changes both."""
        for items, position, slot in listed:
            items[position] = self._carried.latest[slot]

    def _pass_results(
        self, flow: Flow, item: Callable[[], Any], counters: Counters, stand_ins: list[ListInLoop]
    ) -> list[Array]:
        """Trace the body, check what it has done, and return what it hands to the next pass."""
        try:
            self._trace_pass(flow, item)
        except Exception:  # A wrong guess at a counter may be to blame, so try without it first.
            counters.give_up()
            raise
        results = list(map(lift, self._carried.results(*(x for x, _ in self._lists))))
        counters.check(results)
        for stand_in in stand_ins:
            stand_in.check()
            self._require_unshared([lent for lent, _ in stand_in.lent])
        return results

    def _read(self, cells: Cells, shape: Shape) -> Array:
        return self.trace.read(cells, positions(shape))

    def _values(
        self, variables: list[Cells], shapes: list[Shape], known: dict[int, Array]
    ) -> list[Array]:
        """Read the carried numbers from their stores, except for the counters in `known`."""
        pairs = enumerate(zip(variables, shapes, strict=True))
        return [known[slot] if slot in known else self._read(*pair) for slot, pair in pairs]

    @contextmanager
    def _opened(self, counts: np.ndarray) -> Iterator[Traced]:
        paths = self.trace.paths
        outer, earlier, mask = paths.loop, paths.raised, paths.mask
        paths.loop, paths.raised = self, []
        self._forget_reads()
        with self.trace.within(counts, self._facts.place) as position:
            yield position
            for where, error in paths.raised:
                collect(partial(raise_where, error=error), where, has_heeded_mask=True)
        self._forget_reads()
        paths.loop, paths.raised, paths.mask = outer, earlier, mask

    def _forget_reads(self) -> None:
        """Make stored arrays be read afresh, since a read holds for one place in one loop only."""
        for array in self._carried.start.arrays:
            if cells_of(array):
                array.cells()[0].writes += 1

    def _trace_pass(self, flow: Flow, item: Callable[[], Any]) -> None:
        """Trace the body once for each group of passes, as the arms of a chain of `if`s."""
        targets = {kind: JumpTarget(self.trace.paths.mask) for kind in flow.targets}
        groups = self.trace.groups(self.trace.space)
        one_pass: Block = partial(flow.until, "continue", lambda: self._body(item()))
        each_group = one_pass
        for number in range(groups.max()):
            test = self.trace.tabled(groups == number, BOOL)
            each_group = partial(flow.branch, test, one_pass, each_group)
        with flow.apart(targets):
            is_stopped = each_group()
        if is_stopped or any(target.paths for target in targets.values()):
            refuse_loop("a pass leaves the loop")

    def _appended(
        self, items: list[Any], start: int, position: Traced, lengths: np.ndarray
    ) -> tuple[Cells, Shape, Callable[[Array], None]] | None:
        """Take what the pass has added to a list, and keep that of every pass in a store."""
        added = items[start:]
        del items[start:]
        if not added:
            return None
        if len(lengths) > 1 or not all(map(is_numeric, added)):
            refuse_loop("a list grows unevenly")
        self._require_unshared(added)
        value, dtype, trace = lift(as_array(added)), dtype_of(added), self.trace
        shape = (lengths[0] * len(added), *value.shape[1:])
        assert trace.space.parent
        cells = trace.new_store(np.zeros(shape), trace.space.parent)
        index = lift(position * math.prod(value.shape) + positions(value.shape))
        trace.write(cells, index, value, trace.active())
        return cells, shape, lambda rows: items.extend(_writable(wrap(rows, dtype)))

    def _require_unshared(self, items: list[Any]) -> None:
        for item in (x for x in items if type(x) is Traced and x.ndim):
            if self.is_shared(item) or self._carried.writes_inputs:
                refuse_loop("a list holds an array that is written to")

    def _released(
        self, array: Traced, cells: Cells, saved: tuple[np.ndarray, np.ndarray]
    ) -> Result:
        """Give an array its own cells back. Those that the loop wrote to get their last values."""
        is_written = np.zeros(array.size, bool)
        for write in cells.store.writes[1:]:
            is_written[write.cells.at(write.index, write.space)[write.rows] % array.size] = True
        array.put_back(saved)
        key = is_written.reshape(array.shape)
        return self.trace.read(cells, np.flatnonzero(key)), lambda x: array.fill_cells(key, x)


def _writable(x: Any) -> Any:
    return as_buffer(x) if type(x) is np.ndarray and x.ndim > 1 else x
