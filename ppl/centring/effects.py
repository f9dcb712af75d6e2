"""Finding in a density's graph how latents enter the model: as `offset + scale * z`.

That reveals the latents which a model non-centres by hand, and the intercept to which it adds
effects of mean zero.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppl.compiler.rewriting.rows import Select, within
from ppl.primitives.core import Array, size_of
from ppl.primitives.elementwise import add, multiply
from ppl.primitives.graph import Graph, Node, ancestors, is_a, replay
from ppl.primitives.linalg import matmul, transposed
from ppl.primitives.structure import broadcast, gather, reshape, reshaped


class Effect(NamedTuple):
    """Elements of the flat vector, and the graph from that vector to their offset and scale.

    Where the scale is a stack of triangular matrices, `elements` has a row for each.
    """

    elements: np.ndarray
    graph: Graph


class _Use(NamedTuple):
    """A `node` each of whose positions is a multiple of the element that `elements` names."""

    node: Node
    elements: np.ndarray


class Effects:
    """The `products` among a graph's standard elements, and the `offsets` of its centred ones.

    Nothing here depends on a centred element, and a product depends on no product after it.
    """

    def __init__(self, graph: Graph, is_standard: np.ndarray, is_centred: np.ndarray) -> None:
        [self._input] = graph.inputs
        self._point = np.random.default_rng(0).uniform(0.1, 1, self._input.shape)
        self._users: dict[Node, list[Node]] = defaultdict(list)
        nodes = ancestors(graph.outputs[:1])
        for node in nodes:
            for arg in node.args:
                if isinstance(arg, Node):
                    self._users[arg].append(node)
        # Pairs of a node and its argument that only copies elements.
        copies = [
            (user, node, elements)
            for node in nodes
            if (elements := self._copied(node)) is not None
            for user in self._users[node]
        ]
        scaled = [
            found
            for user, node, elements in copies
            if is_standard[elements].all() and (found := self._scaled(user, _Use(node, elements)))
        ]
        self._is_moving = is_centred.copy()
        for use, _, _ in scaled:
            self._is_moving[use.elements] = True
        self.products: list[Effect] = []
        for use, elements, scale in scaled:
            if self._is_moving[elements].all() and not self._may_move(scale):
                self.products.append(self._followed(use, elements, scale))
                self._is_moving[elements] = False
        self.offsets = [
            self._followed(_Use(node, elements), np.unique(elements), None, user)
            for user, node, elements in copies
            if is_a(user, add) and is_centred[elements].all()
        ]

    def _copied(self, x: Array) -> np.ndarray | None:
        """Return the element at each flat position of `x`, if it does nothing but copy them."""
        if x is self._input:
            return np.arange(x.size)
        if not _moves(x) or (elements := self._copied(x.args[0])) is None:
            return None
        return _carried(_Use(x.args[0], elements), x).elements

    def _scaled(self, user: Node, use: _Use) -> tuple[_Use, np.ndarray, Array] | None:
        """Return `user` as a use, its elements and their scale, if it gives them one."""
        other = _other(user, use.node) if is_a(user, multiply, matmul) else None
        if not isinstance(other, Node):
            return None
        if is_a(user, multiply):
            use, elements = _carried(use, user), np.unique(use.elements)
            scale = self._for_each(other, use, elements)
            return None if scale is None else (use, elements, scale)
        is_unique = len(np.unique(use.elements)) == user.size == use.node.size
        if len(user.shape) != 2 or len(other.shape) != 2 or not is_unique:
            return None
        rows = use.elements.reshape(user.shape)
        rows, factor = (rows.T, other) if other is user.args[0] else (rows, transposed(other))
        is_lower = np.all(np.triu(self._value(factor), 1) == 0)
        return (_Use(user, use.elements), rows, factor) if is_lower and rows.shape[1] > 1 else None

    def _followed(
        self, use: _Use, elements: np.ndarray, scale: Array, user: Node | None = None
    ) -> Effect:
        """Follow a use through its further factors, and then through what is added to it."""
        offset: Array = np.float64(0)
        while user := user or self._only_user(use.node):
            if not (_moves(user) or is_a(user, add, multiply)):
                break
            before, use, user = use.node, _carried(use, user), None
            if not np.isin(elements, use.elements).all():
                break
            if is_a(use.node, add):
                for term in _terms(_other(use.node, before)):
                    if (value := self._still(term, use, elements)) is not None:
                        offset = offset + value
            elif is_a(use.node, multiply):
                factor = self._still(_other(use.node, before), use, elements)
                if scale is None or factor is None or isinstance(offset, Node):
                    break
                is_rows = elements.ndim == 2 and size_of(factor) > 1
                scale = scale * (reshaped(factor, (*elements.shape, 1)) if is_rows else factor)
        return Effect(
            elements, Graph([self._input], [offset, np.float64(1) if scale is None else scale])
        )

    def _only_user(self, node: Node) -> Node | None:
        return self._users[node][0] if len(self._users[node]) == 1 else None

    def _still(self, x: Array, use: _Use, elements: np.ndarray) -> Array:
        value = self._for_each(x, use, elements)
        return value if isinstance(value, Node) and not self._may_move(value) else None

    def _for_each(self, x: Array, use: _Use, elements: np.ndarray) -> Array:
        """Return an argument of a use at `elements`, or None if it varies where one recurs."""
        if size_of(x) == 1:
            return reshaped(x, ())
        names, firsts, groups = np.unique(use.elements, return_index=True, return_inverse=True)
        if len(names) < len(groups):
            value = np.broadcast_to(self._value(x), use.node.shape).ravel()
            if not np.allclose(value, value[firsts][groups], rtol=1e-12, atol=0):
                return None
        positions = firsts[np.searchsorted(names, elements.ravel())]
        chosen = Select(2)(x, within(x, use.node, positions))
        return reshaped(chosen, elements.shape if size_of(chosen) > 1 else ())

    def _value(self, x: Array) -> np.ndarray:
        return replay(Graph([self._input], [x]), self._point)[0]

    def _may_move(self, x: Array) -> bool:
        """Tell whether `x` may depend on an element that is not yet in place."""
        return x is self._input or any(
            not _is_selection(node) or self._is_moving[np.asarray(node.args[1], np.intp)].any()
            for node in ancestors([x])
            if any(arg is self._input for arg in node.args)
        )


def _is_selection(x: Array) -> bool:
    return is_a(x, gather) and not isinstance(x.args[1], Node)


def _moves(x: Array) -> bool:
    return is_a(x, reshape, broadcast) or _is_selection(x)


def _carried(use: _Use, user: Node) -> _Use:
    """Return the use that a selection, reshape or elementwise operation makes of another."""
    if is_a(user, gather):
        return _Use(user, use.elements[np.ravel(user.args[1]).astype(np.intp)])
    return _Use(user, use.elements[within(use.node, user, np.arange(user.size)) % use.node.size])


def _other(node: Node, arg: Node) -> Array:
    return node.args[1] if node.args[0] is arg else node.args[0]


def _terms(x: Array) -> Iterator[Array]:
    pending = [x]
    while pending:
        if is_a(term := pending.pop(), add):
            pending += term.args
        else:
            yield term
