"""Finding the nodes whose last digit matters, which must be rounded as NumPy rounds them.

`49 * (1 / 49)` is less than 1. That does no harm to a term of a log density, but it does to
whatever is then rounded, compared or given to a function whose domain has an edge.
"""

from collections.abc import Iterable, Sequence

from ppl.primitives import elementwise, structure
from ppl.primitives.core import PRIMITIVES, Array
from ppl.primitives.graph import Node, ancestors, is_a
from ppl.primitives.linalg import matmul

# These have no jump, pole or edge. Any primitive that is not listed may have.
_CONTINUOUS = {
    *(matmul, structure.reshape, structure.broadcast, structure.concatenate),
    *(structure.reduce_sum, structure.reduce_max, structure.cumsum),
    *(PRIMITIVES[name] for name in ("add", "subtract", "multiply", "chain", "negative", "square")),
    *(PRIMITIVES[name] for name in ("absolute", "maximum", "minimum", "sin", "cos", "tanh")),
    *(elementwise.exp, elementwise.stop_gradient, elementwise.peak, elementwise.isfinite),
}
# These flatten out where a probability would meet an edge, so they absorb a last digit.
_SATURATING = (elementwise.expit, elementwise.softplus, elementwise.logaddexp)


def exact_nodes(outputs: Sequence[Array], exact: Iterable[Array] = ()) -> set[Node]:
    """Return the outputs' ancestors whose last digit matters, given some of which that is known."""
    found = {x for x in exact if isinstance(x, Node)}
    # A sum under `exp` is a log density that is being summed out, and is worth shortening.
    exponents: set[Node] = set()
    for node in reversed(ancestors(outputs)):
        if is_a(node, *_SATURATING) or _is_test_for_nan(node):
            continue
        args = [x for x in node.args if isinstance(x, Node)]
        found.update(x for x in _fragile_arguments(node) if isinstance(x, Node))
        if node in found or node in exponents:
            if node in found and not is_a(node, elementwise.exp):
                found.update(args)
            else:
                exponents.update(x for x in args if not is_a(x, structure.reduce_sum))
    return found | exponents


def _is_test_for_nan(node: Node) -> bool:
    return is_a(node, elementwise.equal, elementwise.not_equal) and node.args[0] is node.args[1]


def _fragile_arguments(node: Node) -> Sequence[Array]:
    if is_a(node, elementwise.divide, structure.gather, structure.scatter):
        return node.args[1:]
    if is_a(node, elementwise.where):
        return node.args[:1]
    return () if node.primitive in _CONTINUOUS else node.args
