"""Small matrices as formulas in their entries.

A stack of them then takes a few array operations, and a recurrence keeps one in registers, where a
general routine would take a call or a loop for each matrix.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.compiler.rewriting.lowering import in_scalars
from ppl.compiler.rewriting.movement import thin
from ppl.compiler.rolling.loop import Body, Plan, cells_of, loop
from ppl.primitives.core import Array, add_all, size_of
from ppl.primitives.elementwise import absolute, chain, divide, less, log, logical_and, sqrt, where
from ppl.primitives.factorisations import blocks, determinant, solve
from ppl.primitives.graph import Graph, Node, ancestors, is_a, replay
from ppl.primitives.linalg import cholesky, matmul, solve_lower
from ppl.primitives.structure import (
    broadcasted,
    concatenate,
    cumsum,
    gather,
    picked,
    positions,
    reshaped,
)

_LARGEST_ORDER = 3
_ENTRIES = in_scalars(_LARGEST_ORDER**2)
# A step with more elements than this in all its operations would take too long to compile.
_MOST_ELEMENTS = 400
_LONGEST_ROW, _FEWEST_ROWS = 7, 32

Rows = list[list[Array]]


def _rows(x: Array) -> list[Array]:
    index = positions(x.shape)
    return [thin(picked(x, index[..., i : i + 1, :])) for i in range(x.shape[-2])]


def _entries(x: Array) -> Rows:
    index, order = positions(x.shape), range(x.shape[-1])
    return [[thin(picked(x, index[..., i : i + 1, j : j + 1])) for j in order] for i in order]


def _joined(rows: Rows, node: Node) -> Array:
    shape = (*node.shape[:-2], 1, node.shape[-1] // len(rows[0]))
    return blocks([[broadcasted(x, shape) for x in row] for row in rows])


def _less_products(x: Array, left: Sequence[Array], right: Sequence[Array]) -> Array:
    for a, b in zip(left, right, strict=False):
        x = x - a * b
    return x


def _are_usable(sizes: Sequence[Array]) -> Array:
    return reduce(logical_and, [logical_and(less(0.0, x), less(x, math.inf)) for x in sizes])


@SIMPLIFY.on(cholesky)
def _cholesky(node: Node, a: Node) -> Array:
    if (order := a.shape[-1]) > _LARGEST_ORDER:
        return None
    factor: Rows = []
    for row in _entries(a):
        own: list[Array] = []
        factor.append(own)
        for entry, earlier in zip(row, factor, strict=False):
            rest = _less_products(entry, own, earlier)
            own.append(sqrt(rest) if earlier is own else rest / earlier[-1])
    exists = _are_usable([row[-1] for row in factor])
    padded = [(row + [0.0] * order)[:order] for row in factor]
    return _joined([[where(exists, x, math.nan) for x in row] for row in padded], node)


def _substituted(lower: Rows, right: Sequence[Array]) -> list[Array]:
    solved: list[Array] = []
    for row, x in zip(lower, right, strict=True):
        solved.append(_less_products(x, row, solved) / row[len(solved)])
    return solved


def _substituted_back(upper: Rows, right: Sequence[Array]) -> list[Array]:
    return _substituted([row[::-1] for row in upper[::-1]], right[::-1])[::-1]


@SIMPLIFY.on(solve_lower)
def _solve_lower(node: Node, lower: Array, b: Array, transpose: bool) -> Array:
    if lower.shape[-1] > _LARGEST_ORDER:
        return None
    if transpose:
        solved = _substituted_back(list(map(list, zip(*_entries(lower), strict=True))), _rows(b))
    else:
        solved = _substituted(_entries(lower), _rows(b))
    return _joined([[x] for x in solved], node)


def _eliminate(rows: Rows) -> list[Array]:
    """Make rows upper triangular in place, with partial pivoting. Return the pivots' sizes."""
    for j, top in enumerate(rows):
        for row in rows[j + 1 :]:
            swaps = less(absolute(top[j]), absolute(row[j]))
            for k in range(j, len(top)):
                top[k], row[k] = where(swaps, row[k], top[k]), where(swaps, top[k], row[k])
        for row in rows[j + 1 :]:
            ratio = chain(row[j], divide(1.0, top[j]))
            row[j + 1 :] = [row[k] - ratio * top[k] for k in range(j + 1, len(top))]
    return [absolute(row[j]) for j, row in enumerate(rows)]


@SIMPLIFY.on(solve)
def _solve(node: Node, a: Array, b: Array) -> Array:
    if a.shape[-1] > _LARGEST_ORDER:
        return None
    rows = [[*row, x] for row, x in zip(_entries(a), _rows(b), strict=True)]
    exists = _are_usable(_eliminate(rows))
    solved = _substituted_back([row[:-1] for row in rows], [row[-1] for row in rows])
    return _joined([[where(exists, x, math.nan)] for x in solved], node)


@SIMPLIFY.on(determinant)
def _log_determinant(node: Node, a: Node, **params: bool) -> Array:
    if a.shape[-1] > _LARGEST_ORDER or not params["log"]:
        return None
    size = add_all([log(pivot) for pivot in _eliminate(_entries(a))])
    return where(less(size, math.inf), size, math.nan)


@SIMPLIFY.on(cumsum)
def _short_rows(node: Node, x: Node, reverse: bool) -> Array:
    """Add whole columns, where there are many rows of a few numbers."""
    length, step = x.shape[-1], -1 if reverse else 1
    if length > _LONGEST_ROW or x.size < _FEWEST_ROWS * length:
        return None
    columns = [picked(x, positions(x.shape)[..., j : j + 1]) for j in range(length)]
    return blocks([list(accumulate(columns[::step]))[::step]])


@SIMPLIFY.on(loop)
def _steps_in_scalars(node: Node, *pieces: Array, plan: Plan) -> Array:
    if plan.accumulate or not any(map(_multiplies_small_matrices, plan.bodies)):
        return None
    bodies = [_in_scalars(x) if _multiplies_small_matrices(x) else x for x in plan.bodies]
    return loop(*pieces, plan=Plan(bodies, plan.order, accumulate=False))


def _multiplies_small_matrices(body: Body) -> bool:
    nodes = ancestors(body.graph.outputs)
    if not any(is_a(x, matmul) for x in nodes) or sum(x.size for x in nodes) > _MOST_ELEMENTS:
        return False
    return all(size_of(x) <= _LARGEST_ORDER**2 for node in nodes for x in (node, *node.args))


def _in_scalars(body: Body) -> Body:
    builder, graph = Builder(_ENTRIES), body.graph
    groups = [[builder.input(()) for _ in range(x.size)] for x in graph.inputs]
    arrays = [reshaped(concatenate(*g), x.shape) for g, x in zip(groups, graph.inputs, strict=True)]
    outputs = [gather(y, np.intp(i)) for y in replay(graph, *arrays) for i in range(size_of(y))]
    return Body(
        Graph([x for group in groups for x in group], outputs),
        cells_of(body.reads, graph.inputs),
        cells_of(body.writes, graph.outputs),
        np.repeat(body.active, list(map(len, groups))).tolist(),
    )
