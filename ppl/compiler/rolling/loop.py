"""The primitive for recurrences: a list of steps that read and write one vector of memory.

Tables say where each step reads and writes, so lags, nested loops and branches on data need no
special cases. The derivative is another such loop, run backwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.primitives.core import Array, Primitive, Shape, add_all, shape_of, size_of
from ppl.primitives.elementwise import chain
from ppl.primitives.graph import Graph, Node, ancestors, batch, is_a, pull_back, replay, substitute
from ppl.primitives.structure import concatenate, gather, positions, reshaped, starts_of

# Each output of a step costs a pass to find its row of the Jacobian.
_MOST_SEEDS = 2
_LARGE_TABLE, _FIRST_ROWS = 10_000, 4096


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


def cells_of(table: np.ndarray, arrays: Sequence[Array]) -> np.ndarray:
    """Widen a table with a column for each array into one with a column for each element."""
    sizes = [size_of(x) for x in arrays]
    return table.repeat(sizes, axis=1) + np.concatenate([np.arange(n) for n in [0, *sizes]])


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

    def graphs(self, plan: Plan) -> Sequence[Graph]:
        return [body.graph for body in plan.bodies]

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], output: Array, *pieces: Array, plan: Plan
    ) -> Sequence[Array]:
        reads = [cotangent]
        bodies = [_adjoint(body, output, reads) for body in plan.bodies]
        result = loop(*reads, plan=Plan(bodies, plan.order[::-1], accumulate=True))
        return concatenate.vjp(result, wanted, output, *pieces)

    def batch(self, batched: Sequence[bool], *pieces: Array, plan: Plan) -> Array:
        rows = concatenate.batch(batched, *pieces)
        count, size = rows.shape

        def repeated(table: np.ndarray) -> np.ndarray:
            return np.concatenate([table + row * size for row in range(count)])

        bodies = [
            b._replace(reads=repeated(b.reads), writes=repeated(b.writes)) for b in plan.bodies
        ]
        plan = Plan(bodies, np.tile(plan.order, count), plan.accumulate)
        return reshaped(loop(rows, plan=plan), rows.shape)


def unrolled(graph: Graph, *inputs: Array) -> list[Array]:
    """As `replay`, but take a loop's steps one by one, for a trace that knows no loops."""
    values = dict(zip(graph.inputs, inputs, strict=True))
    for node in ancestors(graph.outputs, values):
        operation = _step_by_step if is_a(node, loop) else node.primitive
        values[node] = operation(*substitute(node.args, values), **node.params)
    return substitute(graph.outputs, values)


def _step_by_step(*pieces: Array, plan: Plan) -> Array:
    """Run a plan that does not accumulate, with no write into an array."""
    memory = concatenate(*pieces)
    written: dict[int, Array] = {}
    rows = [zip(body.reads, body.writes, strict=True) for body in plan.bodies]
    for number in plan.order:
        graph, (reads, writes) = plan.bodies[number].graph, next(rows[number])
        inputs = [
            reshaped(written[at], x.shape)
            if at in written
            else gather(memory, at + positions(x.shape))
            for x, at in zip(graph.inputs, reads, strict=True)
        ]
        written.update(zip(writes, replay(graph, *inputs), strict=True))
    index, parts = positions(memory.shape), [memory, *written.values()]
    for (at, value), start in zip(written.items(), starts_of(parts)[1:], strict=True):
        index[at : at + size_of(value)] = start + np.arange(size_of(value))
    return gather(concatenate(*parts), index)


def _adjoint(body: Body, memory: Array, pieces: list[Array]) -> Body:
    """Return the step that carries cotangents back, and add what else it reads to `pieces`.

    Partial derivatives do not depend on the cotangents, so those of all steps are computed
    beforehand, as array operations. Only multiplying and adding is left in the loop.
    """
    builder = Builder(SIMPLIFY)
    inputs = [builder.input(x.shape) for x in body.graph.inputs]
    outputs = replay(body.graph, *inputs)
    builder.exact = False
    seeds = [builder.input(shape_of(y)) for y in outputs]
    slots = np.flatnonzero(body.active)
    results = _cotangents(outputs, seeds, [inputs[slot] for slot in slots])

    in_loop = set(seeds)
    partials: dict[Node, None] = {}
    for node in ancestors(results):
        if any(_is_among(x, in_loop) for x in node.args):
            in_loop.add(node)
            partials.update(
                (x, None) for x in node.args if isinstance(x, Node) and x not in in_loop
            )
    # What depends on no cotangent is zero.
    found = [(slot, y) for slot, y in zip(slots, results, strict=True) if _is_among(y, in_loop)]
    results = [result for _, result in found]

    addresses = dict(zip(inputs, body.reads.T, strict=True))
    values = {x: _all_steps(memory, column, x.shape) for x, column in addresses.items()}
    for y, column in zip(outputs, body.writes.T, strict=True):
        if isinstance(y, Node):
            values[y] = _all_steps(memory, column, y.shape)
    for node in ancestors(partials, values):
        values[node] = batch(
            node, [values[x] if isinstance(x, Node) else (x, False) for x in node.args]
        )
    columns = []
    for node in partials:
        (value, stacked), rows = values[node], np.arange(len(body.reads))
        if node in addresses and (few := few_distinct(addresses[node][:, None], size_of(value))):
            value, rows = _all_steps(memory, addresses[node][few[0]], node.shape)[0], few[1]
        columns.append(sum(map(size_of, pieces)) + rows * node.size * stacked)
        pieces.append(value)

    reads = np.column_stack([body.writes, *columns])
    writes = body.reads[:, [slot for slot, _ in found]]
    return Body(Graph([*seeds, *partials], results), reads[::-1], writes[::-1], ())


def few_distinct(rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return where each distinct row of a table first is, and which one each row is.

    That pays if the rows mostly repeat, and stand for vectors whose whole `size` is large.
    """
    if size < max(_LARGE_TABLE, 4 * len(rows)):
        return None
    keys = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
    if 4 * len(np.unique(first := keys[:_FIRST_ROWS])) > len(first):
        return None
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _is_among(x: Array, nodes: set[Node]) -> bool:
    return isinstance(x, Node) and x in nodes


def _cotangents(
    outputs: Sequence[Array], seeds: Sequence[Node], inputs: Sequence[Node]
) -> list[Array]:
    """Pull the seeds back, or multiply them by the step's Jacobian if that leaves less to do."""
    nodes = ancestors(outputs)
    direct = pull_back(nodes, zip(outputs, seeds, strict=True), inputs)
    if len(seeds) > _MOST_SEEDS or any(seed.shape for seed in seeds):
        return direct
    rows = [pull_back(nodes, [(y, np.float64(1))], inputs) for y in outputs]
    by_jacobian = [
        add_all(
            [
                chain(seed, slope)
                for seed, slope in zip(seeds, column, strict=True)
                if slope is not None
            ]
        )
        for column in zip(*rows, strict=True)
    ]

    def work(results: Sequence[Array]) -> int:
        waiting = set(seeds)
        for node in ancestors(results):
            if any(isinstance(x, Node) and x in waiting for x in node.args):
                waiting.add(node)
        return sum(node.size for node in waiting)

    return by_jacobian if work(by_jacobian) < work(direct) else direct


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
