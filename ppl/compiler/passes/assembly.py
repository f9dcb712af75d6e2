"""Computing each operation of a body that was traced once, for all the passes of its loop.

An operation that does not depend on its own result from an earlier pass becomes one array
operation, over just the passes whose results are used. The other operations form cycles. A cycle of
additions becomes a sum (`totals.py`), and any other a native loop (`recurrences.py`).
"""

from collections.abc import Container, Sequence

import numpy as np

from ppl.compiler.passes.recurrences import compute_recurrence
from ppl.compiler.passes.totals import compute_total
from ppl.compiler.passes.values import PassValues
from ppl.compiler.passes.wiring import Wiring
from ppl.compiler.rolling.groups import cycles
from ppl.primitives.core import Array, Value, shape_of
from ppl.primitives.elementwise import where
from ppl.primitives.graph import batch
from ppl.primitives.structure import broadcasted, gather, scatter
from ppl.tracing.control.loops.passes import Passes, PerPass, Read, Space, is_table, table_in


def assembled(trace: Passes) -> list[Array]:
    """Return what is wanted of the loop, computed in the trace around it."""
    wiring = Wiring(trace.root)
    demand = _Demand(wiring)
    for value, space, rows, _ in trace.wanted:
        demand.add(value, space, rows)
    order = demand.cycles()
    for nodes in reversed(order):
        demand.pass_on(nodes)
    values = PassValues(wiring)
    for nodes in order:
        if demand.is_cycle(nodes):
            if not compute_total(nodes, demand.of_others, values):
                compute_recurrence(trace.root, nodes, demand.of_others, values)
        elif len(rows := np.flatnonzero(demand.of_others[nodes[0]])):
            values.put(nodes[0], rows, *_at_once(nodes[0], rows, values))
    return [_rows_of(value, space, rows, values) for value, space, rows, _ in trace.wanted]


def _rows_of(x: Array, space: Space, rows: np.ndarray, values: PassValues) -> Array:
    shape = (len(rows), *shape_of(x))
    return broadcasted(values.fetch(x, space, rows)[0], shape) if all(shape) else np.zeros(shape)


def _at_once(node: PerPass, rows: np.ndarray, values: PassValues) -> tuple[Array, bool]:
    """Compute an operation for these passes. Also tell whether the result has a row for each."""
    if node.primitive is gather and _is_known(node.args[1]):
        return values.gathered(node, rows), True
    if _is_choice(node):
        ids = (values.wiring.ids(x, node.space)[rows] for x in node.args[1:])
        test, *arms = (_widened(x, node) for x in (table_in(node.args[0], node.space)[rows], *ids))
        return values.take(np.where(test, *arms)), True
    columns = [values.fetch(x, node.space, rows) for x in node.args]
    if node.primitive is scatter and is_table(node.args[1]):
        index = np.clip(np.nan_to_num(columns[1][0]), 0, node.size - 1).astype(np.intp)
        columns[1] = index, columns[1][1]
    result, has_rows = batch(node, columns)
    shape = (len(rows), *node.shape) if has_rows else node.shape
    return broadcasted(result, shape), has_rows


def _widened(rows: np.ndarray, node: PerPass) -> np.ndarray:
    aligned = rows.reshape(len(rows), *[1] * (1 + len(node.shape) - rows.ndim), *rows.shape[1:])
    return np.broadcast_to(aligned, (len(rows), *node.shape))


def _is_known(x: Array) -> bool:
    return is_table(x) or not isinstance(x, Value)


def _is_choice(node: PerPass) -> bool:
    """Tell whether a node is a `where` whose test is known in each pass, and so needs one arm."""
    return node.primitive is where and is_table(node.args[0]) and not node.args[0].shape


def _is_operation(x: Array) -> bool:
    return type(x) is PerPass and not is_table(x)


class _Demand:
    """For each operation, the passes in which operations outside its own cycle need it."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self.of_others: dict[PerPass, np.ndarray] = {}
        self._needs: dict[PerPass, list[PerPass]] = {}

    def add(self, x: Array, space: Space, rows: np.ndarray, own: Container[PerPass] = ()) -> None:
        """Note that `x` is needed in these passes, unless it is among a cycle's `own` nodes."""
        if type(x) is Read:
            numbers, passes, _ = self._wiring.places(self._wiring.ids(x, space)[rows])
            for number in np.flatnonzero(np.bincount(numbers.ravel())):
                source = self._wiring.sources[number]
                if _is_operation(source):
                    self.add(source, source.space, passes[numbers == number], own)
        elif _is_operation(x) and x not in own:
            needed = self.of_others.setdefault(x, np.zeros(x.space.count, bool))
            needed[space.rows_in(x.space)[rows]] = True

    def cycles(self) -> list[list[PerPass]]:
        """Group the operations that may be needed into cycles, each after those that it needs.

        An operation that is in no cycle makes a group by itself.
        """
        nodes = list(self.of_others)
        numbers = {node: number for number, node in enumerate(nodes)}
        for node in nodes:  # It grows as we go.
            self._needs[node] = [y for x in node.args for y in self._sources(x)]
            for source in self._needs[node]:
                if source not in numbers:
                    numbers[source] = len(nodes)
                    nodes.append(source)
                    self.of_others[source] = np.zeros(source.space.count, bool)
        needs = [dict.fromkeys(numbers[x] for x in self._needs[node]) for node in nodes]
        return [[nodes[number] for number in cycle] for cycle in cycles(needs)]

    def _sources(self, x: Array) -> list[PerPass]:
        found = [x]
        if type(x) is Read:
            numbers = self._wiring.places(self._wiring.ids(x, x.space))[0]
            found = [self._wiring.sources[n] for n in np.flatnonzero(np.bincount(numbers.ravel()))]
        return list(filter(_is_operation, found))

    def is_cycle(self, nodes: Sequence[PerPass]) -> bool:
        is_used = any(self.of_others[node].any() for node in nodes)
        return is_used and (len(nodes) > 1 or nodes[0] in self._needs[nodes[0]])

    def pass_on(self, nodes: Sequence[PerPass]) -> None:
        """Note that the arguments of some operations are needed wherever the operations are."""
        if self.is_cycle(nodes):
            own = set(nodes)
            for node in nodes:
                for x in node.args:
                    self.add(x, node.space, np.arange(node.space.count), own)
            return
        node = nodes[0]
        rows = np.flatnonzero(self.of_others[node])
        if _is_choice(node):
            test = table_in(node.args[0], node.space)[rows] != 0
            self.add(node.args[1], node.space, rows[test])
            self.add(node.args[2], node.space, rows[~test])
        else:
            for x in node.args:
                self.add(x, node.space, rows)
