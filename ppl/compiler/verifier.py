"""The rules that every graph keeps. With TILDE_PPL_VERIFY=1, as in tests, each pass is checked."""

import os

import numpy as np

from ppl.compiler.printer import printed
from ppl.primitives.core import Value, shape_of, size_of
from ppl.primitives.graph import Graph, Node, ancestors, is_a
from ppl.primitives.structure import gather, reshape, scatter


class MalformedGraph(AssertionError):
    """A fault of the compiler, never of a model."""


def verified(graph: Graph, before: Graph | None = None) -> Graph:
    """Return the result of a pass. It takes and gives the shapes that the graph `before` it did."""
    if os.environ.get("TILDE_PPL_VERIFY") == "1":
        verify(graph)
        if before is not None and _signature(before) != _signature(graph):
            raise MalformedGraph(f"A pass turned {_signature(before)} into {_signature(graph)}.")
    return graph


def verify(graph: Graph) -> None:
    """Raise `MalformedGraph` if a graph, or one that it holds, breaks a rule."""
    for node in ancestors(graph.outputs, graph.inputs):
        if fault := _fault(node):
            raise MalformedGraph(f"{node} {fault}, in\n{printed(graph)}")
        for held in node.primitive.graphs(**node.params):
            verify(held)


def _fault(node: Node) -> str | None:
    if node.primitive is None:
        return "is not one of the inputs"
    for x in node.args:
        if isinstance(x, Value) and x.trace is not node.trace:
            return "has an argument from another trace"
        if not isinstance(x, Value) and np.asarray(x).dtype.kind not in "fiub":
            return "has an argument that is not numbers"
    if (shape := node.primitive.shape(*node.args, **node.params)) != node.shape:
        return f"should have shape {shape}"
    if is_a(node, reshape) and size_of(node.args[0]) != node.size:
        return "changes the number of elements"
    if is_a(node, gather, scatter) and not isinstance(index := node.args[1], Node):
        size = size_of(node.args[0]) if is_a(node, gather) else node.size
        if np.any((index < 0) | (index >= size)):
            return "has an index out of range"
    return None


def _signature(graph: Graph) -> str:
    return " -> ".join(str([shape_of(x) for x in side]) for side in graph)
