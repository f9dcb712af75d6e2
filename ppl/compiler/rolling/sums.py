"""Finding running totals: `total += term` in a loop is one sum, not a recurrence."""

import operator
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from ppl.compiler.recording import RecordedNode, Recording
from ppl.primitives.core import Array, Primitive, Shape, broadcast_shapes, shape_of
from ppl.primitives.elementwise import add, subtract
from ppl.primitives.graph import Graph, Node, is_a, substitute

# Stands for the sum of any number of arrays of one shape, until groups are made.
add_many = Primitive("add_many", listed=False)


def with_sums(recording: Recording) -> tuple[Graph, list[RecordedNode]]:
    """Return the recording with each chain of additions from a loop made into sums."""
    graph, nodes = recording.graph, recording.nodes
    uses = Counter(x for node in nodes for x in node.args if isinstance(x, Node))
    uses.update(x for x in graph.outputs if isinstance(x, Node))
    # Only the longer operand continues a chain. A term such as `t[i] - start` must stay whole.
    links: set[Node] = set()
    lengths: dict[Node, int] = {}
    for node in nodes:
        if is_a(node, add, subtract):
            lengths[node] = 1
            if earlier := [x for x in node.args if is_a(x, add, subtract) and uses[x] == 1]:
                links.add(longer := max(earlier, key=lengths.__getitem__))
                lengths[node] += lengths[longer]
    chains = {
        node: _chain(node, links)
        for node in nodes
        if is_a(node, add, subtract) and node not in links and _continues(node, links)
    }
    looped = {
        root: terms
        for root, (steps, terms) in chains.items()
        if len(steps) - len({step.site for step in steps}) >= 3
    }
    if not looped:
        return graph, nodes
    absorbed = {step for root in looped for step in chains[root][0]}
    copies: dict[Node, Array] = {node: node for node in graph.inputs}
    result = nodes[: len(graph.inputs)]

    def make(
        like: RecordedNode,
        role: Hashable,
        primitive: Primitive,
        args: Sequence[Array],
        shape: Shape,
        /,
        **params: Any,
    ) -> RecordedNode:
        node = RecordedNode(like.trace, primitive, args, params, shape)
        node.site = like.site if role is None else hash((like.site, role))
        result.append(node)
        return node

    for node in nodes[len(graph.inputs) :]:
        if node in looped:
            running: Array = 0.0
            for kind, terms in looped[node].items():
                _, shape, sign = kind
                part = make(node, kind, add_many, substitute(terms, copies), shape)
                widest = broadcast_shapes(shape_of(running), shape)
                running = make(node, kind, add if sign > 0 else subtract, [running, part], widest)
            copies[node] = running
        elif node not in absorbed:
            args = substitute(node.args, copies)
            if all(map(operator.is_, args, node.args)):
                copies[node] = node
                result.append(node)
            else:
                copies[node] = make(node, None, node.primitive, args, node.shape, **node.params)
    return Graph(graph.inputs, substitute(graph.outputs, copies)), result


def _chain(
    root: RecordedNode, links: set[Node]
) -> tuple[list[RecordedNode], dict[tuple[int, Shape, int], list[Array]]]:
    """Return the additions that lead to `root` alone, and their terms by site, shape and sign."""
    steps, terms, stack = [], defaultdict(list), [(root, 1)]
    while stack:
        x, sign = stack.pop()
        if x is root or (isinstance(x, Node) and x in links):
            steps.append(x)
            stack += [(x.args[1], sign if x.primitive is add else -sign), (x.args[0], sign)]
        else:
            terms[getattr(x, "site", -2), shape_of(x), sign].append(x)
    return steps, terms


def _continues(node: Node, links: set[Node]) -> bool:
    return any(isinstance(x, Node) and x in links for x in node.args)
