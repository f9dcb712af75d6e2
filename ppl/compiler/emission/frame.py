"""The values that a native function has computed so far."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ppl.compiler.emission.arithmetic import number
from ppl.compiler.emission.memory import Memory, Stored
from ppl.compiler.emission.nest import copy, fill
from ppl.compiler.ir import Lanes
from ppl.compiler.rewriting.movement import compact
from ppl.primitives.core import Array, shape_of, size_of
from ppl.primitives.graph import Node
from ppl.primitives.structure import starts_of

# LLVM can simplify what uses these, and they seldom come from data.
_FORMULA_NUMBERS = (0.0, 0.5, 1.0, 2.0, math.inf)


class Frame:
    """Holds a register for each node with one element, and a place in memory for the others."""

    def __init__(self, memory: Memory, plain: set[Node], homes: Mapping[Node, Lanes]) -> None:
        self.memory, self.code, self.plain = memory, memory.code, plain
        self._homes = homes
        self._values: dict[Node, Lanes | Stored] = {}

    def put(self, node: Node, value: Lanes | Stored) -> None:
        self._values[node] = (
            value.pointer.load() if isinstance(value, Stored) and node.size == 1 else value
        )

    def allocate(self, node: Node) -> Lanes:
        """Return room for a node in C order. Call `put_packed` once it is filled."""
        return self._homes.get(node) or self.memory.allocate(node.size)

    def put_packed(self, node: Node, pointer: Lanes) -> None:
        self.put(node, Stored.packed(pointer, node.shape))

    def scalar(self, x: Array) -> Lanes:
        if not isinstance(x, Node):
            value = float(np.asarray(x).item())
            is_formula = abs(value) in _FORMULA_NUMBERS or math.isnan(value)
            return self.code.constant(value) if is_formula else self.code.datum(value)
        register = self._values[x]
        assert isinstance(register, Lanes)
        return register

    def stored(self, x: Array, order: Sequence[int] | None = None) -> Stored:
        """Return an array as it lies in memory. A constant is laid out in `order`."""
        if size_of(x) == 1:
            return self.memory.spill(number(self.scalar(x)), shape_of(x))
        if not isinstance(x, Node):
            return self.memory.constant(x, order)
        value = self._values[x]
        assert isinstance(value, Stored)
        return value

    def packed(self, x: Array) -> Lanes:
        """Return a pointer to an array's elements in C order, which must not be written to."""
        stored = self.stored(x)
        if stored.is_packed:
            return stored.pointer
        return self.joined([x])

    def joined(self, pieces: Sequence[Array]) -> Lanes:
        """Return a pointer to a new copy of some arrays, one after another in C order."""
        pointer = self.memory.allocate(sum(map(size_of, pieces)))
        for piece, start in zip(pieces, starts_of(pieces), strict=True):
            self.write(piece, pointer.offset(int(start)))
        return pointer

    def write(self, x: Array, target: Lanes) -> None:
        """Copy an array to a pointer, in C order."""
        if size_of(x) == 1:
            target.store(number(self.scalar(x)))
        elif not isinstance(x, Node) and x.size and (least := compact(x)).size == 1:
            fill(target, x.size, least.item())
        elif size_of(x) and self.stored(x).pointer is not target:
            copy(self.stored(x), target)
