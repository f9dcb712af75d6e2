"""Steps that must be taken one after another, as a native loop: forwards to sum, back to draw."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.compiler.rewriting.movement import compact
from ppl.compiler.rolling.loop import Body, Plan, loop
from ppl.primitives.core import Array, Shape, add_all, size_of
from ppl.primitives.elementwise import divide, exp, log, multiply, stop_gradient
from ppl.primitives.graph import Graph
from ppl.primitives.structure import (
    broadcasted,
    gather,
    picked,
    positions,
    reduce_max,
    reduce_sum,
    reshaped,
    total,
)
from ppl.summing.order import Pattern
from ppl.summing.pooling import NOT_FINITE, Pooled, equal_columns, facts_of, whole
from ppl.summing.steps import along_first, choose, placed, shift, summed


class Sweep:
    """`value` is the log of the sum over the integers of some patterns.

    `tables` has a list for each pattern, of log tables with a column for each turn and lane.
    """

    def __init__(
        self,
        patterns: Sequence[Pattern],
        tables: Sequence[list[Pooled]],
        sizes: np.ndarray,
        maximises: bool,
    ) -> None:
        self._patterns, self._tables, self._maximises = patterns, tables, maximises
        self._shapes = [(*sizes[p.steps[0, 0]].tolist(), p.steps.shape[1]) for p in patterns]
        self._order = np.zeros(sum(len(pattern.turns) for pattern in patterns), int)
        for number, pattern in enumerate(patterns):
            self._order[pattern.turns] = number
        # Plain probabilities need no exponential in the loop. A state may underflow there, which
        # is harmless only if every state leads to every other.
        self._is_plain = not maximises and all(_mixes(x) for own in tables for x in own)

        memory = _Memory()
        self._sums = np.zeros_like(self._order)  # Where each turn's sum lies.
        for pattern, shape in zip(patterns, self._shapes, strict=True):
            self._sums[pattern.turns] = memory.add(np.zeros((len(pattern.turns), *shape[1:])))
        bodies, parts = [], []
        for pattern, own, shape in zip(patterns, tables, self._shapes, strict=True):
            writes = [self._sums[pattern.turns]]
            if self._is_plain:
                shifts = [shift(reduce_max(x, axes=tuple(range(-len(shape), -1)))) for x in own]
                own = [x.trace.lift(exp(x - top)) for x, top in zip(own, shifts, strict=True)]
                parts += [whole(total(top)) for top in shifts]
                writes.append(memory.add(np.zeros((len(pattern.turns), shape[-1]))))
            reads, shapes = zip(*(memory.add_tables(x, shape[-1]) for x in own), strict=True)
            graph = self._step(shape, shapes, pattern.axes)
            table = np.column_stack([*reads, self._sums[pattern.sources]])
            bodies.append(Body(graph, table, np.column_stack(writes), [True] * table.shape[1]))
        self._memory = loop(*memory.pieces, plan=Plan(bodies, self._order, accumulate=False))
        for body, shape in zip(bodies, self._shapes, strict=True):
            if len(shape) == 2:  # Nothing reads these sums.
                parts.append(total(self._logs(body.writes[:, :1] + np.arange(shape[-1]))))
            if self._is_plain:
                parts.append(total(self._logs(body.writes[:, 1:] + np.arange(shape[-1]))))
        self.value = add_all(parts)

    def _logs(self, addresses: np.ndarray) -> Array:
        values = gather(self._memory, addresses)
        return log(values) if self._is_plain else values

    def _step(self, shape: Shape, shapes: Sequence[Shape], axes: Sequence[Shape]) -> Graph:
        """Return the function from a turn's tables, and the sums that it reads, to its own."""
        builder = Builder(SIMPLIFY)
        tables = [builder.input(own) for own in shapes]
        sums = [builder.input((*(shape[axis] for axis in own), shape[-1])) for own in axes]
        terms = tables + [
            picked(x, placed(positions(x.shape), own, len(shape) - 1))
            for x, own in zip(sums, axes, strict=True)
        ]
        terms.sort(key=size_of)
        if not self._is_plain:
            return Graph(
                tables + sums, [summed(broadcasted(add_all(terms), shape), self._maximises)]
            )
        result = along_first(reduce_sum, broadcasted(functools.reduce(multiply, terms), shape))
        scale = stop_gradient(
            reduce_sum(reshaped(result, (size_of(result) // shape[-1], shape[-1])), axes=(-2,))
        )
        scale = reshaped(scale, shape[-1:])
        return Graph(tables + sums, [result * divide(1.0, scale), scale])

    def joints(self) -> list[Array]:
        """Return the log table of each step, given all that was summed out before it."""
        joints = []
        for pattern, own, shape in zip(self._patterns, self._tables, self._shapes, strict=True):
            terms = [whole(x) for x in own]
            for axes, sources in zip(pattern.axes, pattern.sources.T, strict=True):
                cells = positions((*(shape[axis] for axis in axes), 1, shape[-1]))
                cells = (cells + self._sums[sources, None]).reshape(*cells.shape[:-2], -1)
                terms.append(self._logs(placed(cells, axes, len(shape) - 1)))
            columns = len(pattern.turns) * shape[-1]
            joints.append(broadcasted(add_all(terms), (*shape[:-1], columns)))
        return joints

    def draw(self, joints: Sequence[Array], noise: Array) -> tuple[Array, np.ndarray]:
        """Return a vector that holds a draw of the swept integers, and each one's place in it."""
        memory, place = _Memory(), np.zeros(size_of(noise), np.intp)
        for pattern in self._patterns:
            own = pattern.steps[..., 0]
            place[own] = memory.add(np.zeros(own.shape))[:, None] + np.arange(own.shape[1])
        count, bodies = memory.size, []
        for pattern, joint, shape in zip(self._patterns, joints, self._shapes, strict=True):
            builder = Builder(SIMPLIFY)
            logs, level = builder.input(shape), builder.input(shape[-1:])
            others = [builder.input(shape[-1:]) for _ in shape[2:]]
            chosen = choose(logs, others, level, self._maximises).chosen
            places = place[pattern.steps[:, 0]]
            reads = [
                memory.add(gather(joint, _by_turn(positions(joint.shape), shape[-1]))),
                memory.add(gather(noise, pattern.steps[..., 0])),
                places[:, 1:],
            ]
            graph = Graph([logs, level, *others], [chosen])
            bodies.append(Body(graph, np.column_stack(reads)[::-1], places[::-1, :1], ()))
        drawn = loop(*memory.pieces, plan=Plan(bodies, self._order[::-1], accumulate=False))
        return gather(drawn, np.arange(count)), place


class _Memory:
    """The arrays that a loop reads and writes, end to end."""

    def __init__(self) -> None:
        self.pieces: list[Array] = []
        self.size = 0

    def add(self, rows: Array) -> np.ndarray:
        """Append an array, and return the address of each row."""
        start, self.size = self.size, self.size + size_of(rows)
        self.pieces.append(rows)
        return start + np.arange(rows.shape[0]) * math.prod(rows.shape[1:])

    def add_tables(self, tables: Pooled, lanes: int) -> tuple[np.ndarray, Shape]:
        """Append each distinct table once. Return the address of each turn's, and its shape."""
        index = _by_turn(tables.index, lanes)
        firsts, groups = equal_columns(index.reshape(len(index), -1).T)
        index = compact(index[firsts])
        return self.add(picked(tables.pool, index))[groups], index.shape[1:]


def _by_turn(index: np.ndarray, lanes: int) -> np.ndarray:
    """Split the last axis of an array into turns, which come first, and lanes."""
    return np.moveaxis(index.reshape(*index.shape[:-1], -1, lanes), -2, 0)


def _mixes(tables: Pooled) -> bool:
    """Tell whether tables rule no move out, and are too few to hold data that all but do."""
    if sum(length > 1 for length in tables.shape[:-1]) < 2:
        return True
    count = len(equal_columns(tables.index.reshape(-1, tables.shape[-1]))[0])
    return count <= max(4, tables.shape[-1] // 4) and not (facts_of(tables) == NOT_FINITE).any()
