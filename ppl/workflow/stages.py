"""Evaluate a graph for thousands of draws: as machine code where that pays, and else in NumPy."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from ppl.compiler import Computation
from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.compiler.rolling.loop import Plan
from ppl.primitives.core import Array, shape_of, size_of
from ppl.primitives.graph import Graph, Node, ancestors, batch, every_node, replay
from ppl.primitives.structure import concatenate, gather, starts_of
from ppl.workflow.chance import random
from samplers.threads import available_cores

# Compiling a stage takes about as long as NumPy needs to work through this many numbers.
_NUMBERS_PER_COMPILATION = 5_000_000
# The fixed cost of one call of NumPy, in the same unit.
_NUMBERS_PER_CALL = 5_000
# The arrays of one call should stay in the cache, and all those of a block must fit in memory.
_CACHED_NUMBERS = 2**16
_STORED_NUMBERS = 2**25


class _Call(NamedTuple):
    """A function from the rows of some nodes to those of others."""

    function: Callable[..., Sequence[np.ndarray]]
    inputs: Sequence[Node]
    outputs: Sequence[Node]


class Stages:
    """A graph that is evaluated `repeats` times for each of `count` draws.

    Only NumPy can draw random numbers, so the random operations divide the others into stages. A
    heavy stage, or one with a loop, becomes machine code. A light one runs in NumPy, with each
    operation done for many draws at once.
    """

    def __init__(self, graph: Graph, count: int, repeats: int = 1) -> None:
        self._graph, self._count, self._calls = graph, count, list[_Call]()
        self._recurrences: list[_Recurrence] = []
        stages = _staged(graph)
        self._used = {x for x in graph.outputs if isinstance(x, Node)}
        for number, nodes in sorted(stages.items(), reverse=True):
            own = set(nodes)
            inputs = list(dict.fromkeys(x for node in nodes for x in _nodes(node) if x not in own))
            work = sum(count * node.size + _NUMBERS_PER_CALL for node in nodes) * repeats
            if number % 2 == 0 and (
                work > _NUMBERS_PER_COMPILATION or any(map(_inner_graphs, nodes))
            ):
                outputs = [node for node in nodes if node in self._used]
                self._calls[:0] = [_Call(_compiled(Graph(inputs, outputs)), inputs, outputs)]
            else:
                self._calls[:0] = [self._call_of(node, repeats) for node in nodes]
            self._used.update(inputs)
        # These size the blocks of draws. For one draw, `held` counts the numbers that are kept,
        # `calls` the calls that are made, and `numbers` all that they compute, also inside loops.
        self.held = sum(node.size for call in self._calls for node in call.outputs)
        self.held += sum(node.size for node in graph.inputs if node in self._used)
        self.calls = len(self._calls) + sum(loop.calls for loop in self._recurrences)
        self.numbers = self.held + sum(loop.numbers for loop in self._recurrences)

    def _call_of(self, node: Node, repeats: int) -> _Call:
        if not _inner_graphs(node):
            return _Call(partial(_apply, node), _nodes(node), [node])
        self._recurrences.append(_Recurrence(node, self._count, repeats))
        return _Call(self._recurrences[-1], _nodes(node), [node])

    def __call__(self, *inputs: np.ndarray) -> list[Array]:
        """Return the outputs for some draws. One that is constant has no rows."""
        pairs = zip(self._graph.inputs, inputs, strict=True)
        values = {node: np.asarray(rows, float) for node, rows in pairs if node in self._used}
        for function, arguments, outputs in self._calls:
            values.update(zip(outputs, function(*map(values.get, arguments)), strict=True))
        return [values[x] if isinstance(x, Node) else x for x in self._graph.outputs]

    def results(self, inputs: Sequence[np.ndarray], dtypes: Sequence[np.dtype]) -> list[np.ndarray]:
        """Return the outputs for all draws, in blocks that depend on nothing but the graph."""
        results = [
            np.empty((self._count, *shape_of(output)), dtype)
            for output, dtype in zip(self._graph.outputs, dtypes, strict=True)
        ]
        cached = _CACHED_NUMBERS * (1 + self.calls) // (1 + self.numbers)
        size = 1 + min(cached, _STORED_NUMBERS // (1 + self.held))

        @np.errstate(all="ignore")
        def fill(start: int) -> None:
            block = slice(start, start + size)
            for result, values in zip(results, self(*(x[block] for x in inputs)), strict=True):
                result[block] = values

        # The many short calls of a recurrence would only contend for Python's lock.
        pool = ThreadPoolExecutor(1 if self._recurrences else available_cores())
        try:
            list(pool.map(fill, range(0, self._count, size)))
        finally:
            pool.shutdown(cancel_futures=True)
        return results


class _Recurrence:
    """A `loop` whose later steps read its draws. All the draws of a block take a step together."""

    def __init__(self, node: Node, count: int, repeats: int) -> None:
        self._node = node
        self._plan: Plan = node.params["plan"]
        steps = [len(body.reads) for body in self._plan.bodies]
        self._bodies = [
            Stages(body.graph, count, repeats * times)
            for body, times in zip(self._plan.bodies, steps, strict=True)
        ]
        self.calls: int = int(np.dot(steps, [body.calls for body in self._bodies]))
        self.numbers: int = int(np.dot(steps, [body.numbers for body in self._bodies]))

    def __call__(self, *rows: np.ndarray) -> list[np.ndarray]:
        count, given, plan, pieces = len(rows[0]), iter(rows), self._plan, self._node.args
        memory = np.empty((self._node.size, count))  # A step reads and writes whole rows of it.

        def cells(x: Array, start: int) -> np.ndarray:
            return memory[start : start + size_of(x)].T.reshape(count, *shape_of(x))

        for piece, start in zip(pieces, starts_of(pieces), strict=True):
            cells(piece, start)[...] = next(given) if isinstance(piece, Node) else piece
        tables = [zip(b.reads.tolist(), b.writes.tolist(), strict=True) for b in plan.bodies]
        for number in plan.order.tolist():
            graph, (reads, writes) = plan.bodies[number].graph, next(tables[number])
            results = self._bodies[number](*map(cells, graph.inputs, reads))
            for output, start, values in zip(graph.outputs, writes, results, strict=True):
                cells(output, start)[...] = values
        return [memory.T]


def _staged(graph: Graph) -> dict[int, list[Node]]:
    """Put each operation in its first possible stage: an odd one if it draws, or else an even."""
    stages, numbers = defaultdict(list), dict.fromkeys(graph.inputs, 0)
    for node in ancestors(graph.outputs, graph.inputs):
        held = (x for inner in _inner_graphs(node) for x in every_node(inner))
        draws = any(x.primitive is random for x in (node, *held))
        earliest = max(map(numbers.__getitem__, _nodes(node)))
        is_drawing_stage = earliest % 2 == 1
        numbers[node] = earliest if is_drawing_stage == draws else earliest + 1
        stages[numbers[node]].append(node)
    return stages


def _nodes(node: Node) -> list[Node]:
    return [x for x in node.args if isinstance(x, Node)]


def _inner_graphs(node: Node) -> Sequence[Graph]:
    return node.primitive.graphs(**node.params)


def _compiled(part: Graph) -> Callable[..., list[np.ndarray]]:
    builder = Builder(SIMPLIFY)
    inputs = [builder.input(x.shape) for x in part.inputs]
    return Computation(Graph(inputs, replay(part, *inputs))).map()


def _apply(node: Node, *rows: np.ndarray) -> list[np.ndarray]:
    """Do one operation in NumPy, for many draws.

    Concatenations and gathers are done directly, since their batch rules would build an index as
    large as the result.
    """
    count, given = len(rows[0]), iter(rows)
    columns = [(next(given), True) if isinstance(x, Node) else (x, False) for x in node.args]
    if node.primitive is concatenate:
        flat = [np.reshape(x, (count if has_rows else 1, -1)) for x, has_rows in columns]
        result = np.hstack([np.broadcast_to(x, (count, x.shape[1])) for x in flat])
    elif node.primitive is not gather:
        result = batch(node, columns)[0]
    elif not columns[1][1]:
        result = rows[0].reshape(count, -1)[:, np.asarray(node.args[1], np.intp)]
    else:  # As in machine code, an index that is out of range gives NaN.
        is_inside = rows[-1] >= 0
        columns[1] = np.where(is_inside, rows[-1], 0), True
        result = np.where(is_inside, batch(node, columns)[0], np.nan)
    return [np.asarray(result, float)]
