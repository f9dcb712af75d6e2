"""The rule `sqrt(x) ** 2 = x`, which takes the root out of a recurrence of variances.

The root and its square lie in different passes of the loop, so the rule comes before rolling.
"""

from ppl.compiler.recording import Recorded, Recording
from ppl.primitives.core import Array
from ppl.primitives.elementwise import multiply, power, sqrt, square, squared_root
from ppl.primitives.graph import Graph, Node, is_a, substitute


def without_squared_roots(recording: Recording) -> Recording:
    if not any(map(_squares_a_root, recording.nodes)):
        return recording
    inputs = recording.graph.inputs
    copies: dict[Node, Array] = {node: node for node in inputs}
    for node in recording.nodes[len(inputs) :]:
        primitive, args = node.primitive, node.args
        if _squares_a_root(node):
            primitive, args = squared_root, args[0].args
        copy = Recorded(node.trace, primitive, substitute(args, copies), node.params, node.shape)
        copy.site, copies[node] = node.site, copy
    graph = Graph(inputs, substitute(recording.graph.outputs, copies))
    return Recording.pruned(graph, list(copies.values()), recording.dtypes)


def _squares_a_root(node: Node) -> bool:
    if not is_a(node, square, multiply, power) or not is_a(root := node.args[0], sqrt):
        return False
    if node.primitive is power:
        return isinstance(node.args[1], float) and node.args[1] == 2
    return node.args[-1] is root
