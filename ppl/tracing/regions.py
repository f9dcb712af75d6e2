"""Tracing a stretch of the user's code once, into a region, inside any other trace."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np

from ppl.errors import user_location
from ppl.primitives.core import Array, Primitive, Value, shape_of
from ppl.primitives.elementwise import power
from ppl.primitives.graph import Graph, Node, ancestors, is_a
from ppl.primitives.region import Region
from ppl.primitives.structure import gather, scatter
from ppl.tracing.array import Traced, dtype_of, lift
from ppl.tracing.control.effects import checked
from ppl.tracing.limits import Budget
from ppl.tracing.runs import CannotCompile, TracedRun, concrete, refuse, state

# A constant second argument of these decides what code is made, so it stays in the region.
_SPECIALISED = (gather, scatter, power)


class RegionTrace(TracedRun):
    """In its `with` block, make symbolic values with `input`, use them, and end with `close`.

    Work that needs no input goes to the enclosing trace, and so is done once, outside the region.
    """

    merges = True

    def __init__(self) -> None:
        super().__init__(state.run.plain if state.run else lambda: None)
        if state.run:
            self.follows_integers = state.run.follows_integers
            self.row_labels = state.run.row_labels
        self._examples: dict[Node, Array] = {}
        self._budget = Budget()

    def input(self, example: Any) -> Traced:
        """Return a symbol with the shape and the type of `example`, which may be traced."""
        value = lift(example)
        node = Node(self, None, (), {}, value.shape)
        self._examples[node] = value
        return Traced(node, dtype_of(example))

    def apply(self, primitive: Primitive, args: Sequence[Array], params: dict[str, Any]) -> Array:
        if self.finished:
            self.reject_late_use()
        node = Node(self, primitive, args, params, primitive.shape(*args, **params))
        self._budget.spend(node)
        self.count(node.size)
        return node

    def concrete(self, value: Value, use: str) -> Array:
        refuse(CannotCompile(f"{use} depends on a parameter", user_location()))

    def example(self, x: Array) -> Array:
        """Return a value at the inputs' examples, from which opaque code's shape is found."""
        if not isinstance(x, Value):
            return x
        if not self.owns(x):
            outer: Any = x.trace
            return outer.example(x) if hasattr(outer, "example") else concrete(x, "a shape")
        assert isinstance(x, Node)
        values = {node: self.example(value) for node, value in self._examples.items()}
        for node in self._needed_by([x]):
            args = [values[y] if self.owns(y) else self.example(y) for y in node.args]
            values[node] = node.primitive.evaluate(*args, **node.params)
        return values[x]

    def close(
        self, outputs: Sequence[Any], repeated: Collection[Node] = ()
    ) -> tuple[Region, list[Array]]:
        """Return the region, and the operands that it takes after the symbolic inputs.

        They are the values of enclosing traces that it reads, and its constants, so that the
        same code on other data gives an equal region. The outer nodes in `repeated` are computed
        again inside it.
        """
        copies = {node: node for node in self._examples}
        captured: dict[Hashable, tuple[Node, Array]] = {}

        def inside(x: Array) -> Node:
            if isinstance(x, Node) and x in copies:
                return copies[x]
            key = _identity(x) if isinstance(x, Value) else len(captured)
            if key not in captured:
                value = np.float64(x) if type(x) is float else x
                captured[key] = Node(self, None, (), {}, shape_of(x)), value
            return captured[key][0]

        results = [lift(checked(outputs[0], self.paths)), *map(lift, outputs[1:])]
        for node in self._needed_by(results, repeated):
            args = list(node.args)
            for slot, x in enumerate(args):
                if isinstance(x, Value) or slot != 1 or node.primitive not in _SPECIALISED:
                    args[slot] = inside(x)
            copies[node] = Node(self, node.primitive, args, node.params, node.shape)
        results = [inside(result) for result in results]
        inputs = [*self._examples, *(node for node, _ in captured.values())]
        return Region(Graph(inputs, results)), [value for _, value in captured.values()]

    def border(self, outputs: Sequence[Array], repeated: Collection[Node] = ()) -> list[Value]:
        """List the values of enclosing traces that the outputs read."""
        border, seen, stack = [], set(), list(outputs)
        while stack:
            if isinstance(x := stack.pop(), Value) and x not in seen:
                seen.add(x)
                if isinstance(x, Node) and (self.owns(x) or x in repeated):
                    stack += x.args
                else:
                    border.append(x)
        return border

    def _needed_by(self, outputs: Sequence[Array], repeated: Collection[Node] = ()) -> list[Node]:
        outside = [x for x in self.border(outputs, repeated) if isinstance(x, Node)]
        return ancestors(outputs, [*self._examples, *outside])


def _identity(x: Any) -> Hashable:
    """Each `theta[0]` is a new node, but one operand will do for all of them."""
    if is_a(x, gather) and not x.shape and not isinstance(x.args[1], Value):
        return id(x.args[0]), int(x.args[1])
    return (id(x),)
