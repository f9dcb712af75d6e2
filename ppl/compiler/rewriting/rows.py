"""Following chosen elements of a large array back through the operations that made them."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from ppl.primitives.core import Array, shape_of, size_of
from ppl.primitives.elementwise import Elementwise, add, maximum
from ppl.primitives.graph import Node, is_a
from ppl.primitives.linalg import matmul
from ppl.primitives.structure import (
    broadcast,
    concatenate,
    gather,
    positions,
    reduce_max,
    reduce_sum,
    reshape,
    reshaped,
    starts_of,
)

Result = TypeVar("Result")

# A row may be a sum of up to this many terms, and lie this many operations deep.
WIDEST, _DEEPEST = 256, 60
# Nested sums and gathers multiply the paths to an array, and each path taken becomes code.
_MOST_VISITS, _MOST_TABULATED = 1_000, 200


class Walk(Generic[Result]):
    """Visits each array's elements at a vector of flat positions, one for each row.

    A subclass says what a constant, an opaque array, and each kind of operation give.
    Arrays smaller than `size` are opaque: they are shared by rows, and cheap to compute whole.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._seen: dict[tuple[Node, int], tuple[Result, np.ndarray]] = {}

    def constant(self, values: np.ndarray) -> Result:
        raise NotImplementedError

    def opaque(self, node: Node, index: np.ndarray) -> Result:
        raise NotImplementedError

    def elementwise(self, node: Node, index: np.ndarray, args: list[Result]) -> Result:
        raise NotImplementedError

    def reduction(self, node: Node, index: np.ndarray, terms: list[Result]) -> Result:
        raise NotImplementedError

    def product(self, matrix: np.ndarray, vector: Node, index: np.ndarray) -> Result:
        raise NotImplementedError

    def __call__(self, x: Array, index: np.ndarray, depth: int = 0) -> Result:
        if not isinstance(x, Node):
            return self.constant(gather(x, index) if size_of(x) > 1 else reshaped(x, ()))
        key = x, id(index)
        if key not in self._seen:
            self._seen[key] = (
                self._visit(x, index, lambda y, at: self(y, at, depth + 1), depth),
                index,
            )
        return self._seen[key][0]

    def _visit(
        self, x: Node, index: np.ndarray, visit: Callable[[Array, np.ndarray], Result], depth: int
    ) -> Result:
        if x.size < self.size or depth > _DEEPEST or len(self._seen) > _MOST_VISITS:
            return self.opaque(x, index)
        if is_a(x, reshape, broadcast):
            return visit(x.args[0], within(x.args[0], x, index))
        if is_a(x, gather) and not isinstance(x.args[1], Node):
            return visit(x.args[0], np.ravel(x.args[1]).astype(np.intp)[index])
        if is_a(x, concatenate):
            starts = starts_of(x.args)
            first, last = np.searchsorted(starts, [index.min(), index.max()], "right") - 1
            if first == last:
                return visit(x.args[first], index - starts[first])
        if isinstance(x.primitive, Elementwise):
            return self.elementwise(x, index, [visit(arg, within(arg, x, index)) for arg in x.args])
        if is_a(x, reduce_sum, reduce_max) and x.args[0].size <= WIDEST * x.size:
            axes = x.params["axes"]
            table = np.moveaxis(positions(x.args[0].shape), axes, range(len(axes))).reshape(
                -1, x.size
            )
            return self.reduction(x, index, [visit(x.args[0], row[index]) for row in table])
        if is_a(x, matmul) and x.shape == (x.size, 1) and not isinstance(x.args[0], Node):
            return self.product(x.args[0], x.args[1], index)
        return self.opaque(x, index)


def within(part: Array, whole: Node, index: np.ndarray) -> np.ndarray:
    """Turn positions in an array into positions in one that is broadcast or reshaped to it."""
    if size_of(part) in (1, whole.size):
        return index
    return np.broadcast_to(positions(shape_of(part)), whole.shape).ravel()[index]


class Select(Walk[Array]):
    """Computes only the chosen elements."""

    def constant(self, values: np.ndarray) -> Array:
        return values

    def opaque(self, node: Node, index: np.ndarray) -> Array:
        return gather(node, index) if node.size > 1 else reshaped(node, ())

    def elementwise(self, node: Node, index: np.ndarray, args: list[Array]) -> Array:
        return node.primitive(*args)

    def reduction(self, node: Node, index: np.ndarray, terms: list[Array]) -> Array:
        return functools.reduce(add if is_a(node, reduce_sum) else maximum, terms)

    def product(self, matrix: np.ndarray, vector: Node, index: np.ndarray) -> Array:
        return reshaped(matmul(matrix[index], vector), index.shape)


class _Columns(Walk[None]):
    """Lists the data and the indices on which the rows depend, as an array and positions in it."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.columns: list[tuple[np.ndarray, Any]] = []
        self.lookups: list[tuple[Node, np.ndarray]] = []

    def constant(self, values: np.ndarray) -> None:
        if np.ndim(values):
            self.columns.append((values, ...))

    def opaque(self, node: Node, index: np.ndarray) -> None:
        if node.size > 1:
            self.columns.append((index, ...))
            self.lookups.append((node, index))

    def elementwise(self, node: Node, index: np.ndarray, args: list[None]) -> None:
        pass

    def reduction(self, node: Node, index: np.ndarray, terms: list[None]) -> None:
        pass

    def product(self, matrix: np.ndarray, vector: Node, index: np.ndarray) -> None:
        self.columns += [(column, index) for column in matrix.T]

    def bits(self) -> Iterator[np.ndarray]:
        return (array[index].astype(float).view(np.uint64) for array, index in self.columns)


def as_table(whole: Node) -> np.ndarray | None:
    """Arrange the elements by group, if they are sorted by one and all groups are of one size.

    The longer axis comes last. Looking up a group's value is then only broadcasting.
    """
    walk = _Columns(whole.size)
    walk(whole, np.arange(whole.size))
    if len(walk._seen) > _MOST_TABULATED or any(x.size >= whole.size for x, _ in walk.lookups):
        return None
    for _, index in walk.lookups:
        length = int(np.argmax(index != index[0]))
        if length > 1 and whole.size % length == 0:
            table = positions((whole.size // length, length))
            if (index[table] == index[table[:, :1]]).all():
                return table if length >= len(table) else table.T.copy()
    return None


def equal_rows(whole: Node, parts: list[Array]) -> tuple[np.ndarray, np.ndarray] | None:
    """Group the elements of `whole` on which all `parts` agree, if that halves their number.

    Returns the first element of each group, in order, and each element's group.
    """
    walk, index = _Columns(whole.size), np.arange(whole.size)
    for x in parts:
        walk(x, within(x, whole, index))
    hashes = np.zeros(whole.size, np.uint64)
    for number, column in enumerate(walk.bits(), 1):
        hashes ^= column
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            hashes = (hashes ^ (hashes >> np.uint64(31))) * np.uint64(factor) + np.uint64(number)
        # Most data has a column or two that tell all rows apart, so look early.
        is_due = number.bit_count() == 1 or number == len(walk.columns)
        if is_due and 2 * np.count_nonzero(np.diff(np.sort(hashes))) >= whole.size:
            return None
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    if any((column[firsts][groups] != column).any() for column in walk.bits()):
        return None  # Different rows had one hash.
    return np.sort(firsts), np.argsort(np.argsort(firsts))[groups]
