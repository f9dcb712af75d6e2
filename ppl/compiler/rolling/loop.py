"""The primitive for recurrences: a list of steps that read and write one vector of memory.

Tables say where each step reads and writes, so lags, nested loops and branches on data need no
special cases. The derivative is another such loop, run backwards.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.primitives.core import Array, Primitive, Shape, add_all, shape_of, size_of
from ppl.primitives.graph import Graph, Node, ancestors, batch, is_a, pull_back, replay
from ppl.primitives.structure import (
    concatenate,
    gather,
    picked,
    positions,
    reduce_sum,
    reshaped,
    scatter,
    starts_of,
)

# A larger cotangent is added up inside the loop, rather than stored for every step.
_LARGEST_DEFERRED = 16


class Body(NamedTuple):
    """One pattern of step. The tables have a row each time it runs, and hold addresses."""

    graph: Graph
    reads: np.ndarray  # a column for each input
    writes: np.ndarray  # a column for each output
    active: Sequence[bool]  # which inputs may have a derivative


@dataclass(frozen=True, eq=False)
class Plan:
    """The bodies, which of them runs at each step, and whether writes add to what is there."""

    bodies: Sequence[Body]
    order: np.ndarray
    accumulate: bool


class Loop(Primitive):
    """Concatenate the arguments, and run the plan on that memory."""

    def evaluate(self, *pieces: Array, plan: Plan) -> Array:
        memory = concatenate(*pieces)
        rows = [zip(body.reads, body.writes, strict=True) for body in plan.bodies]
        for number in plan.order:
            graph, (reads, writes) = plan.bodies[number].graph, next(rows[number])
            inputs = [
                memory[at + positions(x.shape)] for x, at in zip(graph.inputs, reads, strict=True)
            ]
            for value, at in zip(replay(graph, *inputs), writes, strict=True):
                cells = at + positions(shape_of(value))
                memory[cells] = memory[cells] + value if plan.accumulate else value
        return memory

    def shape(self, *pieces: Array, plan: Plan) -> Shape:
        return concatenate.shape(*pieces)

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], output: Array, *pieces: Array, plan: Plan
    ) -> Sequence[Array]:
        results = np.concatenate([body.writes.ravel() for body in plan.bodies])
        reads = [cotangent]
        adjoints = [_Adjoint(body, output, results) for body in plan.bodies]
        bodies = [adjoint.step(reads) for adjoint in adjoints]
        carried = loop(*reads, plan=Plan(bodies, plan.order[::-1], accumulate=True))
        terms = [term for adjoint in adjoints for term in adjoint.afterwards(carried)]
        written = np.concatenate([body.writes.ravel() for body in bodies])

        def cotangent_of(piece: Array, start: int) -> Array:
            size, parts = size_of(piece), []
            if ((start <= written) & (written < start + size)).any():
                parts.append(gather(carried, start + np.arange(size)))
            for values, cells in terms:
                if len(inside := np.flatnonzero((start <= cells) & (cells < start + size))):
                    parts.append(
                        scatter(picked(values, inside), cells.flat[inside] - start, size=size)
                    )
            return reshaped(add_all(parts), shape_of(piece)) if parts else None

        return [
            cotangent_of(piece, start) if needed else None
            for piece, start, needed in zip(pieces, starts_of(pieces), wanted, strict=True)
        ]


class _Adjoint:
    """The derivative of one body, of which as little as possible is left in the reverse loop.

    Partial derivatives do not depend on the cotangents, so those of all steps are computed
    beforehand, as array operations. Cotangents that no step reads are computed afterwards.
    """

    def __init__(self, body: Body, memory: Array, results: np.ndarray) -> None:
        self.body, builder = body, Builder(SIMPLIFY)
        inputs = [builder.input(x.shape) for x in body.graph.inputs]
        outputs = replay(body.graph, *inputs)
        self.seeds = [builder.input(shape_of(y)) for y in outputs]
        slots = np.flatnonzero(body.active).tolist()
        found = pull_back(
            ancestors(outputs), zip(outputs, self.seeds, strict=True), [inputs[i] for i in slots]
        )
        self.inside: dict[int, Node] = {}
        self.after: dict[int, Node] = {}
        for slot, cotangent in zip(slots, found, strict=True):
            if isinstance(cotangent, Node):
                can_wait = (
                    cotangent.size <= _LARGEST_DEFERRED
                    and not np.isin(body.reads[:, slot], results).any()
                )
                (self.after if can_wait else self.inside)[slot] = cotangent
        self.values: dict[Node, tuple[Array, bool]] = {}
        for x, column in zip([*inputs, *outputs], [*body.reads.T, *body.writes.T], strict=True):
            if isinstance(x, Node):
                self.values[x] = _all_steps(memory, column, x.shape)

    def _for_all_steps(self, wanted: Node) -> tuple[Array, bool]:
        for node in ancestors([wanted], self.values):
            self.values[node] = batch(
                node, [self.values[x] if isinstance(x, Node) else (x, False) for x in node.args]
            )
        return self.values[wanted]

    def step(self, pieces: list[Array]) -> Body:
        """Return the step that carries cotangents back, and add what else it reads to `pieces`."""
        in_loop = set(self.seeds)
        partials: dict[Node, None] = {}
        for node in ancestors(self.inside.values()):
            if any(isinstance(x, Node) and x in in_loop for x in node.args):
                in_loop.add(node)
                partials.update(
                    (x, None) for x in node.args if isinstance(x, Node) and x not in in_loop
                )
        columns, rows = [], np.arange(len(self.body.reads))
        for node in partials:
            value, stacked = self._for_all_steps(node)
            columns.append(sum(map(size_of, pieces)) + rows * node.size * stacked)
            pieces.append(value)
        graph = Graph([*self.seeds, *partials], list(self.inside.values()))
        reads, writes = (
            np.column_stack([self.body.writes, *columns]),
            self.body.reads[:, list(self.inside)],
        )
        return Body(graph, reads[::-1], writes[::-1], ())

    def afterwards(self, carried: Array) -> Iterator[tuple[Array, np.ndarray]]:
        """Yield the other cotangents, each with the addresses of its elements."""
        for seed, column in zip(self.seeds, self.body.writes.T, strict=True):
            self.values[seed] = _all_steps(carried, column, seed.shape)
        for slot, node in self.after.items():
            (value, stacked), starts = self._for_all_steps(node), self.body.reads[:, slot]
            if stacked and (starts == starts[0]).all():
                value, starts = reduce_sum(value, axes=(-len(value.shape),)), starts[:1]
            yield value, starts[:, None] + np.arange(node.size)


def _all_steps(memory: Array, addresses: np.ndarray, shape: Shape) -> tuple[Array, bool]:
    """Return what a column of a table points to: a row for each step, unless they are the same."""
    if (addresses == addresses[0]).all():
        return gather(memory, addresses[0] + positions(shape)), False
    return gather(memory, addresses.reshape(-1, *[1] * len(shape)) + positions(shape)), True


loop = Loop("loop", listed=False)


@SIMPLIFY.on(loop)
def _join_once(node: Node, *pieces: Array, plan: Plan) -> Array:
    if any(is_a(x, concatenate) for x in pieces):
        return loop(
            *[y for x in pieces for y in (x.args if is_a(x, concatenate) else [x])], plan=plan
        )
    return None
