"""Recorded operations, and the walks over them: in order, again, and backwards."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.primitives.core import PRIMITIVES, Array, Primitive, Shape, Trace, Value, size_of
from ppl.primitives.elementwise import absolute, equal, where
from ppl.primitives.structure import (
    broadcasted,
    concatenate,
    gather,
    reshaped,
    scatter,
    unbroadcast,
)

# These are finite at a point where their slope is not.
_WITH_POLES = {PRIMITIVES[n] for n in ("sqrt", "cbrt", "power", "arcsin", "arccos", "arccosh")}


class Node(Value):
    """The result of a primitive, or with none an input. Arguments are nodes or constants."""

    __slots__ = ("args", "params", "primitive", "size")

    def __init__(
        self,
        trace: Trace,
        primitive: Any,
        args: Sequence[Array],
        params: dict[str, Any],
        shape: Shape,
    ) -> None:
        self.trace, self.primitive, self.args, self.params = trace, primitive, args, params
        self.shape, self.size = shape, math.prod(shape)

    def __repr__(self) -> str:
        return f"<{self.primitive or 'input'} {self.shape}>"


class Graph(NamedTuple):
    """A function. An output that is constant is a plain array."""

    inputs: Sequence[Node]
    outputs: Sequence[Array]


def is_a(x: Array, *primitives: object) -> bool:
    """Tell whether `x` is a node made by one of the primitives."""
    return isinstance(x, Node) and x.primitive in primitives


def ancestors(outputs: Iterable[Array], known: Iterable[Node] = ()) -> list[Node]:
    """List the nodes that the outputs need, each after its arguments, stopping at `known` ones."""
    order: list[Node] = []
    seen = set(known)
    stack: list[tuple[Any, Any]] = [(None, iter(outputs))]
    while stack:
        node, args = stack[-1]
        for arg in args:
            if isinstance(arg, Node) and arg not in seen:
                seen.add(arg)
                stack.append((arg, iter(arg.args)))
                break
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def every_node(graph: Graph) -> Iterator[Node]:
    """Yield a graph's operations, and those of the graphs that they hold."""
    for node in ancestors(graph.outputs, graph.inputs):
        yield node
        for held in node.primitive.graphs(**node.params):
            yield from every_node(held)


def replay(graph: Graph, *inputs: Array) -> list[Array]:
    """Apply a graph's operations to other inputs: plain arrays, or another trace's values."""
    values = dict(zip(graph.inputs, inputs, strict=True))
    for node in ancestors(graph.outputs, values):
        values[node] = node.primitive(*substitute(node.args, values), **node.params)
    return substitute(graph.outputs, values)


def substitute(items: Iterable[Array], values: dict[Node, Array]) -> list[Array]:
    return [values[item] if isinstance(item, Node) else item for item in items]


def gradient_of(
    value: Array,
    x: Node,
    nodes: Sequence[Node],
    primal: Callable[[Array], Array] = lambda x: x,
    past_poles: bool = False,
) -> Array:
    """Return a scalar's gradient.

    The root in `sqrt(a * t - a * t[0])` has an infinite slope where its argument is always zero,
    and the two infinities make NaN. `past_poles` mends that, by a second pass without them.
    """
    seeds = [(value, np.float64(1))]
    [gradient] = pull_back(nodes, seeds, [x], primal)
    if gradient is not None and past_poles:
        [finite] = pull_back(nodes, seeds, [x], primal, flat=_WITH_POLES)
        return where(equal(gradient, gradient), gradient, finite)
    return np.zeros(x.shape) if gradient is None else gradient


def pull_back(
    nodes: Sequence[Node],
    seeds: Iterable[tuple[Array, Array]],
    inputs: Sequence[Node],
    primal: Callable[[Array], Array] = lambda x: x,
    flat: Collection[Primitive] = (),
) -> list[Array]:
    """Return the inputs' cotangents, or None for zero, given pairs of an output and its own.

    `primal` gives what the rules see in place of a node: its value, or the node itself.
    An infinite slope of one of the `flat` primitives counts as zero, in an array. A lone root
    of zero is more likely a slip.
    """
    active = set(inputs)
    steps = []
    for node in nodes:
        wanted = [isinstance(x, Node) and x in active for x in node.args]
        if True in wanted and node.primitive.differentiable:
            active.add(node)
            steps.append((node, wanted))
    cotangents = _Cotangents()
    for output, seed in seeds:
        if isinstance(output, Node) and output in active:
            cotangents.add(output, seed)
    for node, wanted in reversed(steps):
        if (cotangent := cotangents.pop(node)) is None:
            continue
        if node.primitive is gather and not isinstance(node.args[1], Value):
            cotangents.add_at(node.args[0], node.args[1], cotangent)
            continue
        primals = map(primal, node.args)
        results = node.primitive.vjp(cotangent, wanted, primal(node), *primals, **node.params)
        for arg, needed, result in zip(node.args, wanted, results, strict=True):
            if needed and result is not None:
                if node.primitive in flat and node.size > 1:
                    result = where(equal(absolute(result), math.inf), 0.0, result)
                if result.shape != arg.shape:
                    result = broadcasted(unbroadcast(result, arg.shape), arg.shape)
                cotangents.add(arg, result)
    return [cotangents.pop(node) for node in inputs]


class _Cotangents:
    """Running totals. Those for a few elements wait, so that n reads of an array cost O(n)."""

    def __init__(self) -> None:
        self._whole: dict[Node, Array] = {}
        self._partial: dict[Node, list[tuple[Array, Array]]] = {}

    def add(self, node: Node, cotangent: Array) -> None:
        self._whole[node] = self._whole[node] + cotangent if node in self._whole else cotangent

    def add_at(self, node: Node, index: Array, cotangent: Array) -> None:
        if size_of(index) > node.size:
            self.add(node, gather.transpose(cotangent, node, index))
        else:
            self._partial.setdefault(node, []).append((index, cotangent))

    def pop(self, node: Node) -> Array:
        if parts := self._partial.pop(node, None):
            indices, values = zip(*parts, strict=True)
            joined = scatter(
                concatenate(*values), np.concatenate(indices, axis=None), size=node.size
            )
            self.add(node, reshaped(joined, node.shape))
        return self._whole.pop(node, None)


def batch(node: Node, columns: Sequence[tuple[Array, bool]]) -> tuple[Array, bool]:
    """Apply a node's operation to arguments that each are, or are not, a stack of rows."""
    args, stacked = zip(*columns, strict=True)
    if any(stacked):
        return node.primitive.batch(stacked, *args, **node.params), True
    return node.primitive(*args, **node.params), False
