"""Choosing the nodes that are computed plainly: a product rounded before it is added to anything,
and a function by the C library and not by its inline form, which may differ in the last digit."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ppl.compiler.elementary import VECTOR_FORMS
from ppl.compiler.rewriting.exactness import exact_nodes
from ppl.primitives.core import Array, size_of
from ppl.primitives.elementwise import (
    Predicate,
    absolute,
    divide,
    floor,
    multiply,
    rint,
    subtract,
)
from ppl.primitives.graph import Node, ancestors, is_a

# Where an inline form gives one of these, so does the library.
_AGREED = (0.0, 1.0, math.inf)


def plain_nodes(values: Sequence[Array]) -> set[Node]:
    """Choose among the ancestors of the values. Derivatives may take the quickest form."""
    nodes, exact = ancestors(values), exact_nodes(values, [x for x in values if size_of(x) > 1])
    # `a * t - a * t[0]` must be zero where `t` is `t[0]`.
    plain = {node for node in nodes if is_a(node, multiply)}
    # So must `exp(t) - exp(t[0])`. Otherwise the library is as quick for one number, and shorter.
    in_vectors = {node.primitive for node in exact if node.size > 1}
    for node in filter(_has_two_forms, nodes):
        if node.size == 1 and not (node in exact and node.primitive in in_vectors):
            plain.add(node)
    # And so must `log(x) - log(2)`, whose constant came from the library.
    return plain.union(filter(_has_two_forms, _set_against_constants(nodes, exact)))


def _has_two_forms(node: Node) -> bool:
    name = node.primitive and node.primitive.name
    return name in VECTOR_FORMS and getattr(node.primitive, "native", None) in (name, "pow")


def _set_against_constants(nodes: Sequence[Node], exact: set[Node]) -> Iterator[Node]:
    """Yield what is rounded, or compared with a number or cancelled by one, apart from a factor."""
    for node in nodes:
        compares = isinstance(node.primitive, Predicate) or (is_a(node, subtract) and node in exact)
        if is_a(node, floor, rint) or (compares and any(_is_threshold(x, node) for x in node.args)):
            for x in node.args:
                while is_a(x, absolute, multiply, divide) and not any(map(_is_node, x.args[1:])):
                    x = x.args[0]
                if _is_node(x):
                    yield x


def _is_node(x: Array) -> bool:
    return isinstance(x, Node)


def _is_threshold(x: Array, node: Node) -> bool:
    """Tell whether an argument is a constant that is not data, which has a number for each row."""
    is_short = not _is_node(x) and size_of(x) < max(node.size, 2)
    return is_short and not np.isin(abs(x), _AGREED).all()
