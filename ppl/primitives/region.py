"""A function that a primitive holds as a setting: a loop's body, or what a solver solves."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ppl.primitives.core import Array, Primitive, Shape, Trace, align, shape_of
from ppl.primitives.graph import Graph, Node, ancestors, batch, pull_back, replay
from ppl.primitives.structure import broadcasted


class Region:
    """A graph that reads nothing but its inputs, and equals any other of the same structure.

    Calling it applies its operations to plain arrays or to any trace's values. So do the
    methods for derivatives and batches, and `Region.of` makes a new region from such code.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = ancestors(graph.outputs, graph.inputs)
        self.input_shapes = [x.shape for x in graph.inputs]
        self.output_shapes = [shape_of(y) for y in graph.outputs]
        numbers = {node: number for number, node in enumerate([*graph.inputs, *self.nodes])}

        def named(items: Iterable[Array]) -> Hashable:
            return tuple(
                numbers[x] if isinstance(x, Node) else (np.shape(x), np.asarray(x).tobytes())
                for x in items
            )

        steps = [(n.primitive, *n.params.items(), named(n.args)) for n in self.nodes]
        self._structure = *self.input_shapes, *steps, named(graph.outputs)
        self._hash = hash(self._structure)

    @classmethod
    def of(cls, function: Callable[..., Sequence[Array]], shapes: Iterable[Shape]) -> Region:
        """Record code that is written in primitives, and closes over constants alone."""
        trace = _Sketch()
        inputs = [Node(trace, None, (), {}, shape) for shape in shapes]
        with np.errstate(all="ignore"):
            return cls(Graph(inputs, list(function(*inputs))))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Region) and self._structure == other._structure)

    def __call__(self, *inputs: Array) -> list[Array]:
        return replay(self.graph, *inputs)

    def jvp(
        self, inputs: Sequence[Array], tangents: Sequence[Array]
    ) -> tuple[list[Array], list[Array]]:
        """Return the outputs and their tangents, which are as in `Primitive.jvp`."""
        pairs = dict(zip(self.graph.inputs, zip(inputs, tangents, strict=True), strict=True))
        for node in self.nodes:
            args, changes = zip(*_looked_up(node.args, pairs, None), strict=True)
            value, change = node.primitive(*args, **node.params), None
            if node.primitive.differentiable and any(x is not None for x in changes):
                change = node.primitive.jvp(changes, value, *args, **node.params)
            if change is not None:
                change = broadcasted(align(change, len(node.shape)), (change.shape[0], *node.shape))
            pairs[node] = value, change
        results = _looked_up(self.graph.outputs, pairs, None)
        return [value for value, _ in results], [change for _, change in results]

    def vjp(
        self, inputs: Sequence[Array], cotangents: Sequence[Array], wanted: Sequence[bool]
    ) -> list[Array]:
        """Return a cotangent for each input, given one for each output. None stands for zero."""
        values = dict(zip(self.graph.inputs, inputs, strict=True))

        def primal(x: Array) -> Array:
            return values[x] if isinstance(x, Node) else x

        for node in self.nodes:
            values[node] = node.primitive(*map(primal, node.args), **node.params)
        seeds = [
            pair for pair in zip(self.graph.outputs, cotangents, strict=True) if pair[1] is not None
        ]
        chosen = [x for x, needed in zip(self.graph.inputs, wanted, strict=True) if needed]
        results = iter(pull_back(self.nodes, seeds, chosen, primal))
        return [next(results) if needed else None for needed in wanted]

    def batch(self, inputs: Sequence[Array], batched: Sequence[bool]) -> list[tuple[Array, bool]]:
        """Run once for each row of the `batched` inputs. Say of each output whether it has rows."""
        pairs = dict(zip(self.graph.inputs, zip(inputs, batched, strict=True), strict=True))
        for node in self.nodes:
            pairs[node] = batch(node, _looked_up(node.args, pairs, False))
        return _looked_up(self.graph.outputs, pairs, False)


def _looked_up(
    items: Iterable[Array], pairs: dict[Node, tuple[Array, Any]], for_constants: Any
) -> list[tuple[Array, Any]]:
    return [pairs[x] if isinstance(x, Node) else (x, for_constants) for x in items]


class _Sketch(Trace):
    """Makes nodes as they come. They are simplified when they are compiled."""

    def apply(self, primitive: Primitive, args: Sequence[Array], params: dict[str, Any]) -> Array:
        args = [np.float64(x) if type(x) is float else x for x in args]
        return Node(self, primitive, args, params, primitive.shape(*args, **params))
