"""Where the value of each recorded node lies in the new graph: usually a row of a larger array."""

from collections.abc import Sequence

import numpy as np

from ppl.compiler.rewriting.movement import compact
from ppl.primitives.core import Array, shape_of, size_of
from ppl.primitives.graph import Node
from ppl.primitives.structure import concatenate, picked, positions, reshaped


class NodePlaces:
    """Maps each node to an array and the flat position at which its elements start."""

    def __init__(self) -> None:
        self._places: dict[Node, tuple[Array, int]] = {}

    def put(self, node: Node, source: Array, start: int = 0) -> None:
        self._places[node] = source, start

    def value(self, x: Array) -> Array:
        """Return one node's value; a constant is its own."""
        if not isinstance(x, Node):
            return x
        source, start = self._places[x]
        if size_of(source) == x.size:
            return reshaped(source, x.shape)
        return picked(source, start + positions(x.shape))

    def pool(self, items: Sequence[Array]) -> tuple[Array, np.ndarray]:
        """Return a vector that holds all the items, and where in it each starts."""
        sources: dict[int, tuple[Array, int]] = {}
        starts, constants, size = np.empty(len(items), np.intp), [], 0
        for slot, item in enumerate(items):
            if not isinstance(item, Node):
                constants.append(slot)
                continue
            source, start = self._places[item]
            if id(source) not in sources:
                sources[id(source)] = source, size
                size += size_of(source)
            starts[slot] = sources[id(source)][1] + start
        pieces = [source for source, _ in sources.values()]
        if constants:
            sizes = np.array([size_of(items[slot]) for slot in constants])
            starts[constants] = size + np.cumsum(sizes) - sizes
            pieces.append(concatenate(*[items[slot] for slot in constants]))
        return concatenate(*pieces), starts

    def joined(self, items: Sequence[Array]) -> Array:
        """Return the concatenation of the items."""
        pool, starts = self.pool(items)
        sizes = np.array([size_of(item) for item in items])
        return picked(
            pool, np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        )

    def stacked(self, items: Sequence[Array]) -> tuple[Array, bool]:
        """Return items of one shape as rows and True, or if they are all the same one and False."""
        if (shared := self.shared(items)) is not None:
            return shared, False
        if any(isinstance(item, Node) for item in items):
            return reshaped(self.joined(items), (len(items), *shape_of(items[0]))), True
        return np.array(items), True

    def shared(self, items: Sequence[Array]) -> Array:
        """Return the value that all the items have, or None."""
        first = items[0]
        if isinstance(first, Node):
            source, start = self._places[first]
            for item in items:
                place = self._places[item] if isinstance(item, Node) else (None, 0)
                if place[0] is not source or place[1] != start:
                    return None
            return self.value(first)
        return first if are_equal_constants(items) else None


def are_equal_constants(items: Sequence[Array]) -> bool:
    if any(isinstance(item, Node) for item in items):
        return False
    if not size_of(items[0]) or all(item is items[0] for item in items):
        return True
    return len(compact(np.array(items))) == 1
