"""Reverse mode: a tape, recorded as the function runs, so that any control flow is right."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.backends.forward import parts_a_tie
from ppl.backends.prepared import Scalar
from ppl.primitives.core import Array, Primitive, shape_of, size_of
from ppl.primitives.elementwise import peak, stop_gradient
from ppl.primitives.factorisations import eigh
from ppl.primitives.graph import Node, gradient_of
from ppl.tracing.array import Traced, lift
from ppl.tracing.limits import Budget
from ppl.tracing.runs import TracedRun, state


class Taped(Node):
    """A node that knows its value."""

    __slots__ = ("value",)
    value: Array


class Tape(TracedRun):
    def __init__(self, plain: Callable[[], object]) -> None:
        super().__init__(plain)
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
        self.count(size_of(value))
        # What is only held constant need not become plain, and would be a guard in a replay.
        is_kept = primitive.differentiable or primitive in (stop_gradient, peak)
        return self.record(value, primitive, args, params) if is_kept else value

    def concrete(self, value: Any, use: str) -> Array:
        return value.value


def value_and_gradient(f: Scalar, x: Array) -> tuple[Array, Array]:
    """Differentiate a scalar function of a vector, which an outer trace may be following."""
    with Tape(state.run.plain if state.run else lambda: f(x.copy())) as tape:
        start = tape.record(x, None, (), {})
        result = lift(f(Traced(start)))
    nodes, tape.nodes = tape.nodes, []  # The nodes refer to the tape: leave no cycle to collect.
    value, gradient = tape.value_of(result), gradient_of(result, start, nodes, tape.value_of)
    if state.run:  # An outer trace may be following the numbers.
        return value, gradient
    if np.isfinite(value) and np.isnan(gradient).any():
        gradient = gradient_of(result, start, nodes, tape.value_of, past_poles=True)
    if any(node.primitive is eigh for node in nodes) and parts_a_tie(f, x):
        gradient = np.full(len(x), np.nan)
    return value, gradient
