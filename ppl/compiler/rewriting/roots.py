"""The rule `sqrt(x) ** 2 = x`, across the steps of a loop.

A recurrence of standard deviations becomes one of variances, and the roots are taken afterwards,
all at once. Outside a loop the rule is not worth its last digit.
"""

from collections.abc import Iterator

import numpy as np

from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder, Rules
from ppl.compiler.rolling.loop import Body, Plan, loop
from ppl.primitives.core import Array, shape_of
from ppl.primitives.elementwise import multiply, sqrt, square, squared_root
from ppl.primitives.graph import Graph, Node, ancestors, is_a, replay
from ppl.primitives.structure import concatenate, gather, picked, positions

_ROOTS = Rules(SIMPLIFY)


@_ROOTS.on(square, multiply)
def _square_of_a_root(node: Node, x: Array, *other: Array) -> Array:
    return squared_root(x.args[0]) if is_a(x, sqrt) and _is_square(node, x) else None


def _is_square(node: Node, x: Node) -> bool:
    return is_a(node, square, multiply) and all(arg is x for arg in node.args)


def _cells(column: np.ndarray, x: Array) -> np.ndarray:
    """Return the cells of an array, for each address in a column of a table."""
    return column[:, None] + positions(shape_of(x)).ravel()


def _outputs(plan: Plan) -> Iterator[tuple[Array, np.ndarray]]:
    for body in plan.bodies:
        yield from zip(body.graph.outputs, body.writes.T, strict=True)


@SIMPLIFY.on(loop)
def _roots_afterwards(node: Node, *pieces: Array, plan: Plan) -> Array:
    if plan.accumulate or not any(is_a(y, sqrt) for y, _ in _outputs(plan)):
        return None
    is_root, is_written = np.zeros((2, node.size), bool)
    for y, column in _outputs(plan):
        is_written[_cells(column, y)], is_root[_cells(column, y)] = True, is_a(y, sqrt)
    starts: list[np.ndarray] = []  # cells from outside the loop, whose squares it now needs
    bodies = []
    for body in plan.bodies:
        builder, reads, inputs, values = Builder(_ROOTS), body.reads.copy(), [], []
        for x, column in zip(body.graph.inputs, reads.T, strict=True):
            cells = _cells(column, x)
            inputs.append(builder.input(x.shape))
            values.append(sqrt(inputs[-1]) if is_root[cells].any() else inputs[-1])
            if is_root[cells].any():
                others = ~is_root[cells].all(axis=1)
                if is_written[cells[others]].any() or not _is_only_squared(x, body):
                    return None
                column[others] = (
                    node.size + sum(map(np.size, starts)) + x.size * np.arange(others.sum())
                )
                starts.append(cells[others].ravel())
        outputs = replay(
            body.graph._replace(outputs=[_radicand(y) for y in body.graph.outputs]), *values
        )
        bodies.append(body._replace(graph=Graph(inputs, outputs), reads=reads))
    squares = [square(gather(concatenate(*pieces), cells)) for cells in starts]
    memory = loop(*pieces, *squares, plan=Plan(bodies, plan.order, accumulate=False))
    joined = concatenate(memory, sqrt(gather(memory, np.flatnonzero(is_root))))
    return picked(
        joined, np.where(is_root, memory.size + is_root.cumsum() - 1, np.arange(node.size))
    )


def _radicand(y: Array) -> Array:
    return y.args[0] if is_a(y, sqrt) else y


def _is_only_squared(x: Node, body: Body) -> bool:
    nodes = ancestors(body.graph.outputs, body.graph.inputs)
    users = [node for node in nodes if any(arg is x for arg in node.args)]
    return all(y is not x for y in body.graph.outputs) and all(_is_square(y, x) for y in users)
