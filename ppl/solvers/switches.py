"""The places at which a function of `t` and `y` may jump: its comparisons and roundings.

A step across a jump is inaccurate, and a short pulse may be missed altogether. And if a jump's
place depends on a parameter, the derivative has a term that no derivative of the function shows.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ppl.compiler.emission.procedure import MutableArray, Procedure, part
from ppl.primitives import elementwise
from ppl.primitives.core import Array
from ppl.primitives.elementwise import absolute, chain, equal, less, logical_and, rint, where
from ppl.primitives.graph import Graph, Node, is_a
from ppl.primitives.region import Region
from ppl.primitives.repetition import Repetition, repeat
from ppl.primitives.structure import concatenate, cumsum, reduce_max, reduce_sum, total

# This many halvings of a step reach the last digit of most times.
_HALVINGS = 52

#: A state, which is piecewise constant, and a level that passes zero where the state changes.
_Switch = tuple[Array, Array]
#: The positions of the inputs with which a value moves.
_Reads = frozenset[int]
_Choice = Callable[[_Reads], bool]
_STEPS = (less, elementwise.less_equal, elementwise.floor, rint, elementwise.sign)


def _switch(node: Node) -> _Switch | None:
    x = node.args[0]
    if is_a(node, less, elementwise.less_equal):
        return node, x - node.args[1]
    if is_a(node, elementwise.floor):
        return node, x - rint(x)
    if is_a(node, rint):
        return node, x - elementwise.floor(x) - 0.5
    if is_a(node, elementwise.sign):
        return node, x
    if is_a(node, elementwise.copysign):
        return less(node.args[1], 0.0), node.args[1]
    if is_a(node, elementwise.fmod):
        ratio = x / node.args[1]
        return rint((x - node) / node.args[1]), ratio - rint(ratio)
    return None


def _kink(node: Node) -> _Switch | None:
    if is_a(node, absolute):
        return less(node.args[0], 0.0), node.args[0]
    if is_a(node, elementwise.maximum, elementwise.minimum):
        return less(*node.args), node.args[0] - node.args[1]
    return None


def _reads(region: Region, of_inputs: Sequence[_Reads]) -> dict[Node, _Reads]:
    reads = dict(zip(region.graph.inputs, of_inputs, strict=True))
    for node in region.nodes:
        reads[node] = frozenset().union(*(_passed_on(x, reads) for x in node.args))
    return reads


def _passed_on(x: Array, reads: dict[Node, _Reads]) -> _Reads:
    """Return the inputs that a value moves with. A step function is flat, so it has none."""
    return reads[x] if isinstance(x, Node) and not is_a(x, *_STEPS) else frozenset()


def _switches(
    region: Region, inputs: Sequence[Array], sources: Sequence[_Reads], chosen: _Choice, kinks: bool
) -> list[_Switch]:
    """Compute the chosen switches, in the order in which they run."""
    reads = _reads(region, sources)
    nodes = [node for node in region.nodes if is_a(node, repeat) or chosen(reads[node])]
    found = [
        _of_loop(x, [_passed_on(arg, reads) for arg in node.args], chosen)
        if is_a(node, repeat)
        else _switch(x) or (_kink(x) if kinks else None)
        for node, x in zip(nodes, Region(Graph(region.graph.inputs, nodes))(*inputs), strict=True)
    ]
    return list(filter(None, found))


def _of_loop(node: Node, sources: list[_Reads], chosen: _Choice) -> _Switch | None:
    """Make one switch of all in a `while`: a checksum of the states, and the level nearest zero.

    Kinks are left out, since the sign of an iteration's last change is noise.
    """
    loop: Repetition = node.params["loop"]
    body, count, earlier = loop.body, len(loop.shapes), None
    while sources != earlier:  # A pass hands on what it has read.
        reads, earlier = _reads(body, sources), sources
        results = [_passed_on(x, reads) for x in body.graph.outputs]
        sources = [*map(frozenset.union, sources, results), *sources[count:]]

    def one_pass(*inputs: Array) -> list[Array]:
        (checksum, nearest), own = inputs[count : count + 2], inputs[:count] + inputs[count + 2 :]
        if not (found := _switches(body, own, sources, chosen, False)):
            return []
        states, levels = (concatenate(*column) for column in zip(*found, strict=True))
        checksum = checksum * (1 + 1e-6) + total(states * np.exp(np.cos(np.arange(states.size))))
        levels = concatenate(nearest, levels)
        closeness = where(equal(levels, levels), -absolute(levels), -np.inf)
        is_nearest = _first(equal(closeness, reduce_max(closeness, axes=(-1,))))
        return [*body(*own), checksum, total(where(is_nearest, levels, 0.0))]

    wider = Region.of(one_pass, [*loop.shapes, (), (), *body.input_shapes[count:]])
    if not wider.graph.outputs:
        return None
    args = [*node.args[:count], np.zeros(1), np.full(1, 1e300), *node.args[count:]]
    ends = repeat(*args, loop=Repetition(wider, loop.location))
    return part(ends, (..., -2)), part(ends, (..., -1))


class Switches:
    """The switches of a region that `chosen` accepts, given which of its inputs they read.

    With `kinks`, they include the places at which only the slope jumps.
    """

    def __init__(self, region: Region, chosen: _Choice, kinks: bool = False) -> None:
        def states_and_levels(*inputs: Array) -> list[Array]:
            sources = [frozenset([slot]) for slot in range(len(inputs))]
            found = _switches(region, inputs, sources, chosen, kinks)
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
        before: MutableArray,
        after: MutableArray,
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
        first = _first(changed)

        def rate(directions: Sequence[Array]) -> Array:
            change = self._region.jvp(before, directions)[1][1]
            if change is None:
                return np.zeros((1, 1))
            return reduce_sum(where(first, change, 0.0), axes=(-1,))

        speed = rate(motion)
        return chain(rate(tangents), where(equal(speed, 0.0), 0.0, -1.0 / speed))


def _first(marks: Array) -> Array:
    return logical_and(marks, equal(cumsum(marks, reverse=False), 1.0))


def _differ(a: Array, b: Array) -> Array:
    """Mark the entries that differ. NaN does not count, since a step that meets it is rejected."""
    return less(0.0, absolute(a - b))
