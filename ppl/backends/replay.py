"""Running a tape again at another point, without the function that made it.

A run learns of its point only through the numbers that the tape hands out: a branch's condition,
an index, a comparison. These are its guards. Where they are as before, the function would make
the same tape, so the same operations give the same gradient, to the last bit.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ppl.backends import forward
from ppl.backends.prepared import Scalar
from ppl.backends.reverse import Tape, Taped
from ppl.compiler.rewriting.builder import Builder, Rules
from ppl.primitives.core import PRIMITIVES, Array, Primitive, shape_of
from ppl.primitives.factorisations import eigh
from ppl.primitives.graph import Graph, Node, ancestors, gradient_of, replay, substitute
from ppl.tracing.array import Traced, lift

#: From a point to its value and gradient, or to None if the function must run there.
Replay = Callable[[np.ndarray], tuple[Array, Array] | None]


class _GuardedTape(Tape):
    def __init__(self, plain: Callable[[], object]) -> None:
        super().__init__(plain)
        self.guards: list[Taped] = []

    def apply(self, primitive: Primitive, args: Sequence[Array], params: dict[str, Any]) -> Array:
        result = super().apply(primitive, args, params)
        if not self.owns(result):
            self.guards.append(self.record(result.copy(), primitive, args, params))
        return result

    def concrete(self, value: Any, use: str) -> Array:
        self.guards.append(value)
        return super().concrete(value, use)


def replay_of(f: Scalar, x: np.ndarray, is_forward: bool) -> Replay | None:
    """Tape a scalar function at `x`, and differentiate the tape once for all points.

    None means that it must be run afresh, for an effect, a user's primitive or a test for ties.
    """
    with _GuardedTape(lambda: f(x.copy())) as tape:
        start = tape.record(x, None, (), {})
        result = lift(f(Traced(start)))
    if tape.has_effects or not tape.owns(result):
        return None
    primitives = {node.primitive for node in tape.nodes[1:]}
    if eigh in primitives or not primitives <= {*PRIMITIVES.values()}:
        return None
    builder = Builder(Rules())
    symbols: dict[Node, Array] = {start: (point := builder.input(x.shape))}
    for node in tape.nodes[1:]:
        symbols[node] = node.primitive(*substitute(node.args, symbols), **node.params)
    guards = {symbols[node]: node.value for node in tape.guards}
    if not is_forward:
        gradient = gradient_of(result, start, tape.nodes, lambda x: substitute([x], symbols)[0])
        return _Steps(Graph([point], [symbols[result], gradient]), guards)
    directions = builder.input((min(forward.CHUNK, len(x)), len(x)))
    with forward.Duals(lambda: None) as duals:
        [dual] = replay(Graph([start], [result]), forward.Dual(duals, point, directions))
    if not duals.owns(dual):
        return None
    steps = _Steps(Graph([point, directions], [dual.primal, dual.tangent]), guards)
    return partial(_in_chunks, steps, directions.shape[0])


def _in_chunks(steps: "_Steps", count: int, x: np.ndarray) -> tuple[Array, Array] | None:
    slopes = []
    for start in range(0, len(x), count):
        if (found := steps(x, np.eye(count, len(x), start))) is None:
            return None
        value, tangents = found
        slopes.append(tangents)
    return value, np.concatenate(slopes)[: len(x)]


class _Steps:
    """A graph with two outputs, as a list of NumPy calls that stops at a changed guard."""

    def __init__(self, graph: Graph, guards: dict[Node, Array]) -> None:
        nodes = ancestors([*guards, *graph.outputs], graph.inputs)
        slots = {node: slot for slot, node in enumerate([*graph.inputs, *nodes])}
        self._cells: list[Array] = [None] * len(slots)  # and then the constants

        def slot_of(x: Array) -> int:
            if isinstance(x, Node):
                return slots[x]
            self._cells.append(x)
            return len(self._cells) - 1

        # Tangents are large, so each cell is emptied after its last use.
        last_user = {x: node for node in nodes for x in node.args if isinstance(x, Node)}
        spent: dict[Node, list[int]] = {node: [] for node in nodes}
        for x in last_user.keys() - {x for x in graph.outputs if isinstance(x, Node)}:
            spent[last_user[x]] += [slots[x]] if x.shape else []
        self._steps = [
            (
                partial(node.primitive.evaluate, **node.params),
                [slot_of(x) for x in node.args],
                slots[node],
                guards.get(node),
                spent[node],
            )
            for node in nodes
        ]
        self._outputs = [slot_of(x) for x in graph.outputs]
        self._reads_the_point = graph.inputs[0] in guards

    def __call__(self, *inputs: np.ndarray) -> tuple[Array, Array] | None:
        if self._reads_the_point:
            return None
        cells = [*inputs, *self._cells[len(inputs) :]]
        read = cells.__getitem__
        for evaluate, args, slot, guard, spent in self._steps:
            cells[slot] = value = evaluate(*map(read, args))
            if guard is not None and (
                (value != guard).any() if shape_of(guard) else value != guard
            ):
                return None
            for slot in spent:
                cells[slot] = None
        return cells[self._outputs[0]], cells[self._outputs[1]]
