"""Graphs as text, a line for each node."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from ppl.primitives.core import Array, Shape
from ppl.primitives.graph import Graph, Node, ancestors

_MOST_NUMBERS = 4


def printed(graph: Graph) -> str:
    """Return a graph as text. The graphs that a node holds are indented below it."""
    return "\n".join(_lines(graph, count()))


def _lines(graph: Graph, numbers: Iterator[int]) -> Iterator[str]:
    names: dict[Node, str] = {}

    def declared(node: Node) -> str:
        names[node] = f"v{next(numbers)}"
        return names[node] + _shape(node.shape)

    def spelled(x: Array) -> str:
        return names[x] if isinstance(x, Node) else _constant(np.asarray(x))

    yield f"graph({', '.join(map(declared, graph.inputs))}):"
    for node in ancestors(graph.outputs, graph.inputs):
        if node.primitive is None:
            yield f"  {declared(node)} = <not an input>"
            continue
        inner = node.primitive.graphs(**node.params)
        settings = [
            f"{name}={value}"
            for name, value in node.params.items()
            if name != "shape" and isinstance(value, int | float | str | tuple)
        ]
        args = ", ".join([*map(spelled, node.args), *settings])
        yield f"  {declared(node)} = {node.primitive}({args})"
        yield from (f"    {line}" for held in inner for line in _lines(held, numbers))
    yield f"  return {', '.join(map(spelled, graph.outputs))}"


def _shape(shape: Shape) -> str:
    return f"[{','.join(map(str, shape))}]" if shape else ""


def _constant(array: np.ndarray) -> str:
    if array.size > _MOST_NUMBERS:
        return f"data{_shape(array.shape)}"
    numbers = " ".join(f"{number:.4g}" for number in array.flat)
    return f"[{numbers}]" if array.shape else numbers
