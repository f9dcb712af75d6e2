"""Each term of a density at every value of the integers that it depends on.

The integers of an array of terms are coloured so that no term has two of one colour. Giving each
colour each of its values in turn then fills all the tables, by one batch of the recorded graph.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppl.primitives.core import Array, Value, shape_of, size_of
from ppl.primitives.elementwise import Elementwise, less, logical_and, where
from ppl.primitives.graph import Node, ancestors, batch, is_a
from ppl.primitives.structure import (
    broadcast,
    broadcasted,
    concatenate,
    gather,
    reshape,
    reshaped,
)
from ppl.summing.dependence import NOTHING, Reach, colours_of
from ppl.summing.limits import LARGEST_ARRAY, TooLarge, room_for
from ppl.summing.pooling import NOT_FINITE, Pooled, Pooling, facts_of

# A value that the data rule out rules out others, as far along a chain as this.
_FURTHEST_DEDUCTION = 64


class Ranges(NamedTuple):
    """Integer `i` is summed over `sizes[i]` values from `lower[i]`. With none, it is an input.

    If it `is_cut`, its support may go on beyond those.
    """

    lower: np.ndarray
    sizes: np.ndarray
    is_cut: np.ndarray


class Tables(NamedTuple):
    """Log tables of one shape, along the last axis of `values`. Row i of `scopes` lists the
    integers on the other axes of table i."""

    values: Pooled
    scopes: np.ndarray


class Grid(NamedTuple):
    """An array's elements, with a row of `values` for each choice of a value for each colour.

    A step up in an integer of `scopes` leads as many rows on as its entry in `strides` says.
    """

    values: Pooled
    scopes: np.ndarray
    strides: np.ndarray

    def tables(self, sizes: np.ndarray, skipped: np.ndarray) -> Iterator[Tables]:
        """Cut out tables of `sizes` values for each integer, after those that are `skipped`."""
        count = len(self.scopes)
        lengths = np.where(self.scopes == NOTHING, 1, sizes[self.scopes])
        corners = (skipped[self.scopes] * self.strides).sum(-1) * count + np.arange(count)
        order = np.argsort(lengths == 1, kind="stable")  # An axis with one value is dropped.
        scopes, strides, lengths = (
            np.take_along_axis(x, order, -1) for x in (self.scopes, self.strides, lengths)
        )
        for row, members in equal_rows(lengths):
            shape = tuple(row[row > 1])
            index = corners[members]
            for axis, steps in enumerate(np.indices(shape, sparse=True)):
                index = index + steps[..., None] * strides[members, axis] * count
            yield Tables(gather(self.values, index), scopes[members, : len(shape)])


class Tabulator(Reach):
    """Evaluates nodes of a graph over the ranges of the integers that they depend on."""

    def __init__(self, integers: Node, ranges: Ranges, pooling: Pooling | None = None) -> None:
        super().__init__(integers, ranges.sizes > 0)
        self.pooling = pooling or Pooling()
        #: Values of a few integers, by position, with which some index is out of range.
        self.suspects: list[dict[int, float]] = []
        self._integers, self.ranges = integers, ranges
        self._shared: dict[Node, Array] = {}

    def changes(self, x: Array) -> bool:
        """Tell whether an integer that is summed may change `x`."""
        self.follow([x])
        if self.entangled.any():
            raise TooLarge(np.flatnonzero(self.entangled))
        return bool((self.sets(x) != NOTHING).any())

    def grid(self, x: Array) -> Grid:
        scopes = (self.sets(x) if self.changes(x) else np.full(shape_of(x), NOTHING)).reshape(
            size_of(x), -1
        )
        members = np.unique(scopes[scopes != NOTHING])
        lower, sizes, _ = self.ranges
        colours = colours_of(
            scopes, members[np.argsort(-sizes[members], kind="stable")], len(sizes)
        )
        lengths = np.ones(colours.max() + 1, int)
        np.maximum.at(lengths, colours[members], sizes[members])
        count = math.prod(lengths.tolist())
        nodes = [node for node in ancestors([x], [self._integers]) if node in self.of]
        widest = max(node.size for node in [self._integers, *nodes])
        if count * len(scopes) > room_for(len(scopes)) or count * widest > LARGEST_ARRAY:
            raise TooLarge(members)
        strides = (count // np.cumprod(lengths))[colours]
        steps = np.arange(count)[:, None] // strides[members] % lengths[colours[members]]
        rows = np.tile(lower, (count, 1))
        rows[:, members] += np.minimum(steps, sizes[members] - 1)
        values = self._evaluate(x, nodes, rows)
        values = broadcasted(self.pooling.lift(values), (count, *shape_of(x)))
        strides = np.where(scopes == NOTHING, 0, strides[scopes])
        return Grid(reshaped(values, (count, len(scopes))), scopes, strides)

    def choices(self, index: Node) -> np.ndarray | None:
        rows = facts_of(self.grid(index).values)
        return rows.astype(np.intp).reshape(-1, *index.shape) if np.isfinite(rows).all() else None

    def _evaluate(self, x: Array, nodes: list[Node], rows: np.ndarray) -> Array:
        """Return `x` for each row of integers, or once if it depends on none."""
        is_summed = self.ranges.sizes > 0
        integers = self.pooling.lift(self._integers)
        values = {
            self._integers: rows if is_summed.all() else where(is_summed * 1.0, rows, integers)
        }
        last_user = {arg: node for node in nodes for arg in node.args if isinstance(arg, Node)}

        def column(arg: Array) -> tuple[Array, bool]:
            is_stacked = isinstance(arg, Node) and arg in values
            return (values[arg] if is_stacked else self._unchanging(arg)), is_stacked

        for node in nodes:
            columns = [column(arg) for arg in node.args]
            if is_a(node, gather) and columns[1][1] and not isinstance(columns[1][0], Value):
                values[node] = self._looked_up(node, columns[0], columns[1][0], rows)
            else:
                values[node] = batch(node, columns)[0]
            for arg in node.args:
                if isinstance(arg, Node) and last_user[arg] is node:
                    values.pop(arg, None)  # All of them together could fill the memory.
        return column(x)[0]

    def _looked_up(
        self, node: Node, source: tuple[Array, bool], index: np.ndarray, rows: np.ndarray
    ) -> Array:
        """Gather at an index that has become constant. Where it is out of range, give NaN."""
        found = batch(node, [source, (np.maximum(index, 0).astype(np.intp), True)])[0]
        if not (index < 0).any():
            return found
        row, *element = np.argwhere(index < 0)[0]
        scope = self.sets(node.args[1])[tuple(element)]
        self.suspects.append({i: rows[row, i] for i in scope[scope != NOTHING]})
        return where(less(index, 0.0), math.nan, found)

    def _unchanging(self, x: Array) -> Array:
        """Return an array that no summed integer changes, with its repeats and constants found."""
        if not isinstance(x, Node):
            return x
        for node in ancestors([x], self._shared):
            args = [self._shared[arg] if isinstance(arg, Node) else arg for arg in node.args]
            is_simple = _is_movement(node) or isinstance(node.primitive, Elementwise)
            is_pooled = is_simple and node.size > 1
            self._shared[node] = (
                node.primitive(*args, **node.params) if is_pooled else self.pooling.lift(node)
            )
        return self._shared[x]


def may_hold(test: Array, integers: Node, ranges: Ranges) -> bool:
    """Tell whether a test may be true anywhere, as that no arm of an `if ... elif` is taken."""
    if is_a(test, reshape, concatenate):
        return any(may_hold(x, integers, ranges) for x in test.args)
    if is_a(test, logical_and) and not all(may_hold(x, integers, ranges) for x in test.args):
        return False
    try:
        return bool((facts_of(Tabulator(integers, ranges).grid(test).values) != 0).any())
    except TooLarge:
        return True


def possible_values(tables: list[Tables], sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each range's first value that the data do not rule out, and how many there are."""
    starts = np.cumsum(sizes) - sizes
    possible = np.ones(sizes.sum(), bool)
    constraints = [(facts_of(values) != NOT_FINITE, scopes) for values, scopes in tables]
    constraints = [(allowed, scopes) for allowed, scopes in constraints if not allowed.all()]
    for _ in range(_FURTHEST_DEDUCTION):
        before = possible.sum()
        for allowed, scopes in constraints:
            steps = np.indices(allowed.shape[:-1], sparse=True)
            cells = [starts[i] + step[..., None] for i, step in zip(scopes.T, steps, strict=True)]
            for own in cells:
                allowed &= possible[own]
            for axis, own in enumerate(cells):
                others = tuple(other for other in range(len(cells)) if other != axis)
                possible[own[~allowed.any(axis=others, keepdims=True)]] = False
        if possible.sum() == before:
            break
    owners = np.repeat(np.arange(len(sizes)), sizes)[possible]
    firsts = sizes.copy()
    np.minimum.at(firsts, owners, np.flatnonzero(possible) - starts[owners])
    return firsts, np.bincount(owners, minlength=len(sizes))


def equal_rows(table: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each distinct row of a table, with the numbers of the rows that equal it."""
    order = np.lexsort(table.T[::-1]) if table.size else np.arange(len(table))
    cuts = np.flatnonzero((np.diff(table[order], axis=0) != 0).any(axis=1)) + 1
    for members in np.split(order, cuts) if len(table) else ():
        yield table[members[0]], members


def _is_movement(node: Node) -> bool:
    return is_a(node, reshape, broadcast, concatenate) or (
        is_a(node, gather) and not isinstance(node.args[1], Node)
    )
