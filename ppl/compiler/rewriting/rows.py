"""Following chosen elements of a large array back through the operations that made them."""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from ppl.primitives.core import Array, shape_of, size_of
from ppl.primitives.elementwise import Elementwise, add, maximum
from ppl.primitives.graph import Node, is_a
from ppl.primitives.linalg import matmul
from ppl.primitives.structure import (
    broadcast,
    gather,
    positions,
    reduce_max,
    reduce_sum,
    reshape,
    reshaped,
)

Result = TypeVar("Result")

# A row may be a sum of up to this many terms, and lie this many operations deep.
WIDEST, _DEEPEST = 256, 60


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
        if x.size < self.size or depth > _DEEPEST:
            return self.opaque(x, index)
        if is_a(x, reshape, broadcast):
            return visit(x.args[0], within(x.args[0], x, index))
        if is_a(x, gather) and not isinstance(x.args[1], Node):
            return visit(x.args[0], np.ravel(x.args[1]).astype(np.intp)[index])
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


class Fingerprint(Walk[Any]):
    """Gives each element 64 bits, which are equal if the elements are equal at every point."""

    def constant(self, values: np.ndarray) -> Any:
        return _mixed([np.asarray(values, float).view(np.uint64)])

    def opaque(self, node: Node, index: np.ndarray) -> Any:
        return _mixed([index.astype(np.uint64) if node.size > 1 else np.uint64(0)])

    def elementwise(self, node: Node, index: np.ndarray, args: list[Any]) -> Any:
        return _mixed(args)

    reduction = elementwise

    def product(self, matrix: np.ndarray, vector: Node, index: np.ndarray) -> Any:
        return _mixed(column[index].view(np.uint64) for column in matrix.T)


def _mixed(words: Any) -> Any:
    """Hash words in order, with the finaliser of SplitMix64."""
    state = np.uint64(0)
    for word in words:
        state = (state ^ word) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return state


def equal_rows(whole: Node, parts: list[Array]) -> tuple[np.ndarray, np.ndarray] | None:
    """Group the elements of `whole` on which all `parts` agree, if that halves their number.

    Returns the first element of each group, in order, and each element's group.
    """
    index, walk = np.arange(whole.size), Fingerprint(whole.size)
    prints = np.broadcast_to(_mixed(walk(x, within(x, whole, index)) for x in parts), whole.size)
    if 2 * np.count_nonzero(np.diff(np.sort(prints))) >= whole.size:
        return None
    _, firsts, groups = np.unique(prints, return_index=True, return_inverse=True)
    return np.sort(firsts), np.argsort(np.argsort(firsts))[groups]
