"""Building a graph in which nothing is computed twice and every rule has had its say."""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ppl.compiler.verifier import verified
from ppl.primitives.core import Array, Primitive, Shape, Trace
from ppl.primitives.graph import Graph, Node, ancestors, substitute
from ppl.primitives.structure import broadcasted

# A rule takes the node about to be made, then its arguments and settings. It returns something
# equal that broadcasts to the node's shape, or None to pass.
Rule = Callable[..., Array]


class Rules:
    """Rules by primitive, or by class of primitive. Those of `others` are tried first.

    A `loose` rule is equal only to rounding, so it is kept from nodes whose last digit matters.
    """

    def __init__(self, *others: "Rules") -> None:
        self._others = others
        self._entries: list[tuple[Any, Rule, bool]] = []

    def on(self, *keys: Primitive | type, loose: bool = False) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self._entries += [(key, rule, loose) for key in keys]
            Rules.of.cache_clear()
            return rule

        return register

    @lru_cache(maxsize=1024)  # noqa: B019 (the sets of rules last for ever)
    def of(self, primitive: Primitive, exact: bool) -> list[Rule]:
        return [rule for other in self._others for rule in other.of(primitive, exact)] + [
            rule
            for key, rule, loose in self._entries
            if not (loose and exact)
            if key is primitive or (isinstance(key, type) and isinstance(primitive, key))
        ]


def constant_key(array: Array) -> Hashable:
    """Identify a constant by its contents, or if it is large by its place in memory."""
    array = np.asarray(array)
    if array.size > 100_000:
        return array.shape, array.strides, array.ctypes.data
    return array.shape, array.dtype.kind, array.tobytes()


class Builder(Trace):
    """A trace whose values are nodes. Work on constants never reaches it: NumPy does that."""

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self.exact = True  # whether the last digit of the next node matters
        self.rules = rules
        self._made: dict[Hashable, tuple[Array, Node]] = {}

    def input(self, shape: Shape) -> Node:
        return Node(self, None, (), {}, shape)

    def apply(self, primitive: Primitive, args: Sequence[Array], params: dict[str, Any]) -> Array:
        args = [np.float64(x) if type(x) is float else x for x in args]
        keys = [x if isinstance(x, Node) else constant_key(x) for x in args]
        key = primitive, *params.items(), *keys
        if (made := self._made.get(key)) is None:
            node = Node(self, primitive, args, params, primitive.shape(*args, **params))
            # The first entry ends any circle of rules. Keeping the node keeps its constants
            # where their keys say they are.
            self._made[key] = node, node
            self._made[key] = made = self._rewritten(node), node
        return made[0]

    def _rewritten(self, node: Node) -> Array:
        if not node.size:
            return np.zeros(node.shape)
        for rule in self.rules.of(node.primitive, self.exact):
            if (result := rule(node, *node.args, **node.params)) is not None:
                return broadcasted(
                    np.float64(result) if type(result) is float else result, node.shape
                )
        return node


def rebuilt(
    graph: Graph, rules: Rules, exact: Collection[Node], later: Rules | None = None
) -> Graph:
    """Return an equal graph to which the rules have been applied, the loose ones if not `exact`.

    They all apply to what is built on it afterwards, such as its gradient, or the `later` ones do.
    """
    builder = Builder(rules)
    values: dict[Node, Array] = {node: builder.input(node.shape) for node in graph.inputs}
    for node in ancestors(graph.outputs, graph.inputs):
        builder.exact = node in exact
        values[node] = node.primitive(*substitute(node.args, values), **node.params)
    builder.exact, builder.rules = False, later or rules
    return verified(Graph(*(substitute(side, values) for side in graph)), graph)
