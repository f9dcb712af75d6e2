"""The places at which a function of `t` and `y` may jump: its comparisons and roundings.

A step across a jump is inaccurate, and a short pulse may be missed altogether. And if a jump's
place depends on a parameter, the derivative has a term that no derivative of the function shows.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ppl.compiler.emission.procedure import Procedure, Variable
from ppl.primitives import elementwise
from ppl.primitives.core import Array
from ppl.primitives.elementwise import chain, equal, less, logical_and, where
from ppl.primitives.graph import Graph, Node, is_a
from ppl.primitives.region import Region
from ppl.primitives.structure import concatenate, cumsum, reduce_sum, total

# This many halvings of a step reach the last digit of most times.
_HALVINGS = 52


def _switch(node: Node) -> tuple[Array, Array] | None:
    """Return a node's state, which is piecewise constant, and the level that changes it."""
    if is_a(node, elementwise.less, elementwise.less_equal):
        return node, node.args[0] - node.args[1]
    if is_a(node, elementwise.floor, elementwise.rint, elementwise.sign):
        return node, node.args[0]
    if is_a(node, elementwise.copysign):
        return less(node.args[1], 0.0), node.args[1]
    if is_a(node, elementwise.fmod):
        return elementwise.rint((node.args[0] - node) / node.args[1]), node.args[0] / node.args[1]
    return None


def _kink(node: Node) -> tuple[Array, Array] | None:
    if is_a(node, elementwise.absolute):
        return less(node.args[0], 0.0), node.args[0]
    if is_a(node, elementwise.maximum, elementwise.minimum):
        return less(*node.args), node.args[0] - node.args[1]
    return None


class Switches:
    """Those of a region that `chosen` accepts, given the positions of the inputs that they read.

    With `kinks`, the places at which only the slope jumps are among them.
    """

    def __init__(
        self, region: Region, chosen: Callable[[frozenset[int]], bool], kinks: bool = False
    ) -> None:
        reads = {x: frozenset([slot]) for slot, x in enumerate(region.graph.inputs)}
        for node in region.nodes:
            reads[node] = frozenset().union(*(reads[x] for x in node.args if isinstance(x, Node)))
        nodes = [node for node in region.nodes if chosen(reads[node])]
        found: list[tuple[Array, Array]] = []

        def states_and_levels(*inputs: Array) -> list[Array]:
            copies = Region(Graph(region.graph.inputs, nodes))(*inputs)
            found.extend(
                filter(None, (_switch(x) or (_kink(x) if kinks else None) for x in copies))
            )
            return [concatenate(*column) for column in zip(*found, strict=True)]

        self._region = Region.of(states_and_levels, region.input_shapes)
        self._states = Region(self._region.graph._replace(outputs=self._region.graph.outputs[:1]))

    def __bool__(self) -> bool:
        return bool(self._region.graph.outputs)

    def _states_at(self, p: Procedure, inputs: Sequence[Array]) -> Array:
        states = p.empty(self._states.output_shapes[0])
        p.call(self._states, inputs, [states])
        return states

    def locate(
        self,
        p: Procedure,
        inputs_at: Callable[[Array], Sequence[Array]],
        start: Array,
        before: Variable,
        after: Variable,
    ) -> None:
        """If a switch changes from `start` to `before`, put `before` and `after` either side."""
        initial, end = self._states_at(p, inputs_at(start)), p.let(before)

        def has_changed(t: Array) -> Array:
            return less(0.0, total(_differ(self._states_at(p, inputs_at(t)), initial)))

        with p.when(has_changed(end)):
            before.set(start)
            halvings = p.let(0.0)
            with p.repeat(_HALVINGS / 20) as leave_if:
                middle = p.let(before + 0.5 * (end - before))
                leave_if((middle <= before) | (middle >= end) | (halvings >= _HALVINGS))
                is_past = p.let(has_changed(middle))
                p.assign(
                    (before, where(is_past, before, middle)),
                    (end, where(is_past, middle, end)),
                    (halvings, halvings + 1.0),
                )
            after.set(end)

    def delays(
        self,
        p: Procedure,
        before: Sequence[Array],
        after: Sequence[Array],
        motion: Sequence[Array],
        tangents: Sequence[Array],
    ) -> Array:
        """Return by how much each direction of `tangents` delays the switch between two points.

        `motion` is the inputs' one tangent as time passes.
        """
        changed = _differ(self._states_at(p, before), self._states_at(p, after))
        # The others may follow from the first, as `t % 24 < 1` does from `t % 24`.
        first = logical_and(changed, equal(cumsum(changed, reverse=False), 1.0))

        def rate(directions: Sequence[Array]) -> Array:
            change = self._region.jvp(before, directions)[1][1]
            if change is None:
                return np.zeros((1, 1))
            return reduce_sum(where(first, change, 0.0), axes=(-1,))

        speed = rate(motion)
        return chain(rate(tangents), where(equal(speed, 0.0), 0.0, -1.0 / speed))


def _differ(a: Array, b: Array) -> Array:
    """NaN is no change: the step that meets it is rejected."""
    return less(0.0, elementwise.absolute(a - b))
