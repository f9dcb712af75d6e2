"""Reverse mode: a tape, recorded anew at each call, so that any control flow is right."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.primitives.core import Array, Primitive, shape_of
from ppl.primitives.graph import Node, pull_back
from ppl.tracing.array import Traced, lift
from ppl.tracing.limits import Budget
from ppl.tracing.runs import Run


class Taped(Node):
    """A node that knows its value."""

    __slots__ = ("value",)
    value: Array


class Tape(Run):
    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.budget = Budget()

    def record(
        self, value: Array, primitive: Any, args: Sequence[Array], params: dict[str, Any]
    ) -> Taped:
        node = Taped(self, primitive, args, params, shape_of(value))
        node.value = value
        self.nodes.append(node)
        self.budget.spend(node)
        return node

    def value_of(self, x: Array) -> Array:
        return x.value if type(x) is Taped and x.trace is self else x

    def apply(self, primitive: Primitive, args: Sequence[Array], params: dict[str, Any]) -> Array:
        if self.finished:
            self.reject_late_use()
        value = primitive(*map(self.value_of, args), **params)
        return self.record(value, primitive, args, params) if primitive.differentiable else value

    def concrete(self, value: Any, use: str) -> Array:
        return value.value


def value_and_gradient(f: Callable[[Any], Any], x: Array) -> tuple[Array, Array]:
    """Differentiate a scalar function of a vector, which an outer trace may be following."""
    with Tape() as tape:
        start = tape.record(x, None, (), {})
        result = lift(f(Traced(start)))
    nodes, tape.nodes = tape.nodes, []  # The nodes refer to the tape: leave no cycle to collect.
    [gradient] = pull_back(nodes, [(result, np.float64(1))], [start], tape.value_of)
    return tape.value_of(result), np.zeros(x.shape) if gradient is None else gradient
