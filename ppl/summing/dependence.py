"""Which terms of a recorded log density each integer can change.

The integers are followed through the primitives element by element. The answer may list too much
but never too little: a primitive with no rule here makes each of its results depend on all of its
arguments.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.compiler.rolling.loop import Body, Plan, loop
from ppl.primitives.core import Array, shape_of, size_of
from ppl.primitives.elementwise import Elementwise, where
from ppl.primitives.graph import Node, ancestors, is_a, replay
from ppl.primitives.linalg import cholesky, matmul, solve_lower
from ppl.primitives.structure import (
    broadcast,
    concatenate,
    cumprod,
    cumsum,
    gather,
    positions,
    reduce_max,
    reduce_sum,
    reshape,
    scatter,
    starts_of,
    total,
)

# If one number depends on more integers than this, they are marked as entangled and not followed.
_WIDEST = 32
NOTHING = -1


class Dependence(NamedTuple):
    """`terms` is a vector whose sum differs from the density by what no integer changes.

    Row t of `touched` lists the integers that term t may depend on, padded with NOTHING. It leaves
    out those that are `entangled`, which may change any term.
    """

    terms: Array
    touched: np.ndarray
    entangled: np.ndarray


def dependence(parts: Sequence[Array], integers: Node) -> Dependence:
    """Analyse the `summands` of a density, of which `integers` is an input."""
    reach = Reach(integers)
    reach.follow(parts)
    terms: list[Array] = [np.zeros(1)]
    rows = [np.full((1, 1), NOTHING)]
    for part in parts:
        if isinstance(part, Node) and part in reach.of:
            sets = reach.of[part].reshape(part.size, -1)
            is_uniform = (sets == sets[0]).all()  # Then machine code may as well add them up.
            terms.append(total(part) if is_uniform else part)
            rows.append(sets[:1] if is_uniform else sets)
    return Dependence(concatenate(*terms), _stacked(rows), reach.entangled)


def colours_of(touched: np.ndarray, integers: Iterable[int], count: int) -> np.ndarray:
    """Colour some integers greedily, so that no two of one colour share a row of `touched`.

    The result has a colour for all `count` integers, and 0 for those that were not asked for.
    """
    colours = np.zeros(count, int)
    shared = touched[(touched != NOTHING).sum(axis=1) > 1]
    rows_of = defaultdict(list)
    for row in np.unique(shared, axis=0).tolist():
        taken: set[int] = set()
        for integer in row:
            rows_of[integer].append(taken)
    if not rows_of:
        return colours
    for integer in integers:
        taken = set().union(*rows_of[integer])
        colours[integer] = colour = next(c for c in range(len(taken) + 1) if c not in taken)
        for used in rows_of[integer]:
            used.add(colour)
    return colours


class Reach:
    """For each node that depends on the integers, a set of them for each of its elements.

    The sets lie along an extra last axis.
    """

    def __init__(self, integers: Node, followed: np.ndarray | bool = True) -> None:
        self.of = {integers: np.where(followed, np.arange(integers.size), NOTHING)[:, None]}
        self.entangled = np.zeros(integers.size, bool)

    def follow(self, outputs: Sequence[Array]) -> None:
        for node in ancestors(outputs, self.of):
            if any(isinstance(x, Node) and x in self.of for x in node.args):
                sets = self._through(node, *map(self.sets, node.args))
                self.of[node] = np.broadcast_to(sets, (*node.shape, sets.shape[-1]))

    def sets(self, x: Array) -> np.ndarray:
        if isinstance(x, Node) and x in self.of:
            return self.of[x]
        return np.empty((*shape_of(x), 0), int)

    def choices(self, index: Node) -> np.ndarray | None:
        """Return rows that hold each value that each element of an index may take, if known."""
        return None

    def _through(self, node: Node, *args: np.ndarray) -> np.ndarray:
        first = args[0]
        if is_a(node, where) and not isinstance(test := node.args[0], Node):
            chosen = np.asarray(test, bool)[..., None]
            return self._union(
                np.where(chosen, args[1], NOTHING), np.where(chosen, NOTHING, args[2])
            )
        if isinstance(node.primitive, Elementwise) or is_a(node, broadcast):
            return self._union(*args)
        if is_a(node, reshape):
            return first.reshape(*node.shape, -1)
        if is_a(node, concatenate):
            return _stacked([_rows(sets) for sets in args])
        if has_fixed_index(node, gather):
            return _rows(first)[np.asarray(node.args[1], np.intp)]
        if is_a(node, gather):
            if (first == NOTHING).all() or (choices := self.choices(node.args[1])) is None:
                return self._union(self._pooled(first), args[1])
            read = np.where(choices[..., None] < 0, NOTHING, _rows(first)[choices])
            return self._union(
                self._tidied(np.moveaxis(read, 0, -2).reshape(*node.shape, -1)), args[1]
            )
        if has_fixed_index(node, scatter):
            return self._scattered(_rows(first), np.ravel(node.args[1]).astype(np.intp), node.size)
        if is_a(node, reduce_sum, reduce_max):
            return self._along(first, node.params["axes"])
        if is_a(node, cumsum, cumprod):
            return self._along(first, (-1,))
        if is_a(node, loop) and not (plan := node.params["plan"]).accumulate:
            return self._looped(_stacked([_rows(sets) for sets in args]), plan)
        if is_a(node, matmul):
            return self._union(self._along(first, (-1,)), self._along(args[1], (-2,)))
        if is_a(node, solve_lower):
            return self._union(self._along(first, (-2, -1)), self._along(args[1], (-2,)))
        if is_a(node, cholesky):
            return self._along(first, (-2, -1))
        return self._union(*map(self._pooled, args))

    def _union(self, *args: np.ndarray) -> np.ndarray:
        """Join the sets of arrays that broadcast together."""
        present = [sets for sets in args if sets.shape[-1]]
        if len(present) == 1:
            return present[0]
        shape = np.broadcast_shapes(*(sets.shape[:-1] for sets in present))
        wide = [np.broadcast_to(sets, (*shape, sets.shape[-1])) for sets in present]
        return self._tidied(np.concatenate(wide, axis=-1))

    def _along(self, sets: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        """Join the sets along some negative axes, which stay with length 1."""
        *shape, width = sets.shape
        kept = [1 if axis - len(shape) in axes else n for axis, n in enumerate(shape)]
        moved = np.moveaxis(sets, [axis - 1 for axis in axes], range(-len(axes) - 1, -1))
        return self._tidied(moved.reshape(*kept, width * math.prod(shape[a] for a in axes)))

    def _pooled(self, sets: np.ndarray) -> np.ndarray:
        return self._tidied(sets.ravel())

    def _scattered(self, rows: np.ndarray, index: np.ndarray, size: int) -> np.ndarray:
        counts = np.bincount(index, minlength=size)
        if counts.max() > _WIDEST:
            return self._pooled(rows)
        order = np.argsort(index)
        turn = np.arange(len(index)) - (np.cumsum(counts) - counts)[index[order]]
        table = np.full((size, counts.max(), rows.shape[-1]), NOTHING)
        table[index[order], turn] = rows[order]
        return self._tidied(table.reshape(size, -1))

    def _looped(self, sets: np.ndarray, plan: Plan) -> np.ndarray:
        """Give each cell that a loop writes all the integers of the recurrence that it is in."""
        from scipy.sparse import coo_array, csgraph

        size, seeds = len(sets), np.flatnonzero((sets != NOTHING).any(axis=1))
        sources, targets = np.concatenate([_flow(body) for body in plan.bodies], axis=1)

        def network(sources: np.ndarray, targets: np.ndarray) -> coo_array:
            return coo_array((np.ones(len(sources)), (sources, targets)), (size + 1,) * 2)

        # Recurrences that only share a parameter stay apart.
        rooted = network(np.r_[sources, np.full_like(seeds, size)], np.r_[targets, seeds]).tocsr()
        is_live = np.isin(sources, csgraph.breadth_first_order(rooted, size)[0])
        count, labels = csgraph.connected_components(
            network(sources[is_live], targets[is_live]), directed=False
        )
        cells, slots = np.nonzero(sets != NOTHING)
        pairs = np.unique(labels[cells] * np.int64(len(self.entangled)) + sets[cells, slots])
        owners, members = np.divmod(pairs, len(self.entangled))
        is_crowded = np.bincount(owners)[owners] > _WIDEST
        self.entangled[members[is_crowded]] = True
        if is_crowded.all():
            return np.full(1, NOTHING)
        return self._scattered(members[~is_crowded, None], owners[~is_crowded], count)[labels[:-1]]

    def _tidied(self, sets: np.ndarray) -> np.ndarray:
        """Drop repeats, and give up on the members of sets that are too large."""
        if not sets.size:
            return sets
        sets = np.sort(sets)
        sets[..., 1:][sets[..., 1:] == sets[..., :-1]] = NOTHING
        is_member = sets != NOTHING
        crowded = is_member & (is_member.sum(-1, keepdims=True) > _WIDEST)
        self.entangled[sets[crowded]] = True
        sets[crowded] = NOTHING
        return np.sort(sets)[..., -max(1, (sets != NOTHING).sum(-1).max()) :]


def has_fixed_index(node: Node, primitive: object) -> bool:
    return is_a(node, primitive) and not isinstance(node.args[1], Node)


def _flow(body: Body) -> np.ndarray:
    """Return the edges along which a loop's steps pass values, as two rows of addresses.

    Each column has an address that a step reads, and below it one that the step may change by that.
    """
    builder, inputs = Builder(SIMPLIFY), body.graph.inputs
    flat = builder.input((sum(map(size_of, inputs)),))
    pieces = zip(inputs, starts_of(inputs), strict=True)
    outputs = replay(body.graph, *(gather(flat, start + positions(x.shape)) for x, start in pieces))
    reach = Reach(flat)
    reach.follow(outputs)
    sets = _stacked([_rows(reach.sets(y)) for y in outputs])
    everywhere = np.flatnonzero(reach.entangled)
    sets = np.hstack([sets, np.broadcast_to(everywhere, (len(sets), len(everywhere)))])
    reads, writes = (
        np.hstack([at[:, None] + np.arange(size_of(x)) for x, at in zip(xs, table.T, strict=True)])
        for xs, table in ((inputs, body.reads), (outputs, body.writes))
    )
    written, slots = np.nonzero(sets != NOTHING)
    return np.array([reads[:, sets[written, slots]].ravel(), writes[:, written].ravel()])


def _rows(sets: np.ndarray) -> np.ndarray:
    return sets.reshape(math.prod(sets.shape[:-1]), sets.shape[-1])


def _stacked(tables: Sequence[np.ndarray]) -> np.ndarray:
    """Put tables of sets one beneath another."""
    result = np.full((sum(map(len, tables)), max(t.shape[1] for t in tables)), NOTHING)
    start = 0
    for table in tables:
        result[start : start + len(table), : table.shape[1]] = table
        start += len(table)
    return result
