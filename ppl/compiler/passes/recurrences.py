"""Computing a cycle of operations, such as `x[t] = a * x[t - 1]`, as one native `loop`.

The cycle is divided into stretches: runs of operations that can be done as one step of that loop.
Steps hand their results to later steps through the loop's memory.

Where an outer loop only repeats the recurrence, as for each subject, its passes become the lanes of
vectors, and take their steps together.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl.compiler.passes.values import PassValues
from ppl.compiler.passes.wiring import Wiring
from ppl.compiler.program import MapProgram
from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.compiler.rewriting.lowering import SCALARS, TINY
from ppl.compiler.rolling.loop import Body, Plan, few_distinct, loop
from ppl.errors import user_location
from ppl.primitives.core import Array, Shape, Value, size_of
from ppl.primitives.graph import Graph, Node, ancestors, batch
from ppl.primitives.structure import broadcasted, concatenate, gather, reshaped
from ppl.tracing.control.loops.passes import PerPass, Read, Space
from ppl.tracing.runs import CannotCompile

# A larger array is never read or written an element at a time.
_MOST_ELEMENTS = 64
# An outer loop with fewer passes than this is not worth turning into lanes.
_FEWEST_LANES = 4
# This many passes of an outer loop take turns, if they cannot be lanes.
_TURNS = 4
# A loop over constants with this many operations is compiled, and not run in NumPy.
_WORTH_COMPILING = 8000


def compute_recurrence(
    root: Space, nodes: Sequence[PerPass], needed: Mapping[PerPass, np.ndarray], values: PassValues
) -> None:
    cycle = _Cycle(nodes, values.wiring)
    stretches = list(cycle.stretches(root))
    kept = {node for node in nodes if needed[node].any()}.union(*map(cycle.read_by, stretches))
    memory = _Memory(cycle, [x for stretch in stretches for x in stretch if x in kept], values)
    bodies = [_Step(stretch, cycle, memory).body() for stretch in stretches]
    times = [
        values.wiring.time(x[0])[: len(b.reads)] for x, b in zip(stretches, bodies, strict=True)
    ]
    numbers = np.repeat(np.arange(len(bodies)), list(map(len, times)))
    if len(bodies) == memory.lanes == 1 and (order := cycle.interleaved()) is not None:
        bodies = [
            body._replace(reads=body.reads[order], writes=body.writes[order]) for body in bodies
        ]
    plan = Plan(bodies, numbers[np.argsort(np.concatenate(times))], accumulate=False)
    result = _run(memory.pieces, plan)
    for node in kept:
        starts = memory.addresses(node, np.arange(node.space.count))
        values.place(node, result, starts, stride=memory.lanes)


def _run(pieces: Sequence[Array], plan: Plan) -> Array:
    """Apply the loop. A long one of constants is worth compiling, though it runs but once."""
    work = sum(len(body.reads) * len(ancestors(body.graph.outputs)) for body in plan.bodies)
    if work < _WORTH_COMPILING or any(isinstance(piece, Value) for piece in pieces):
        return loop(*pieces, plan=plan)
    memory = concatenate(*pieces)
    start = Builder(SIMPLIFY).input(memory.shape)
    return MapProgram(Graph([start], [loop(start, plan=plan)]), rows=1)(memory[None])[0][0]


class _Operand(NamedTuple):
    """Where each element of an argument comes from, with a row for each pass."""

    ids: np.ndarray
    members: np.ndarray  # the number of a node of the cycle, or -1
    passes: np.ndarray
    elements: np.ndarray


class _Cycle:
    """The operations of a recurrence, and how they depend on each other from pass to pass."""

    def __init__(self, nodes: Sequence[PerPass], wiring: Wiring) -> None:
        self.nodes, self._wiring = nodes, wiring
        self.numbers = {node: number for number, node in enumerate(nodes)}
        self._sources = list(map(wiring.number, nodes))
        self._operands: dict[tuple[Array, Space], _Operand] = {}

    def operand(self, x: Array, space: Space) -> _Operand | None:
        """Describe an argument that may come from the cycle itself; None for any other."""
        if type(x) is not Read and not (type(x) is PerPass and x in self.numbers):
            return None
        if (x, space) not in self._operands:
            ids = self._wiring.ids(x, space).reshape(space.count, -1)
            sources, passes, elements = self._wiring.places(ids)
            members = np.full(len(self._wiring.sources), -1)
            members[self._sources] = np.arange(len(self.nodes))
            self._operands[x, space] = _Operand(ids, members[sources], passes, elements)
        return self._operands[x, space]

    def operands(self, nodes: Sequence[PerPass]) -> Iterator[tuple[PerPass, _Operand]]:
        """Yield the arguments of some nodes that are not plainly earlier ones among them."""
        own = set(nodes)
        for node in nodes:
            for x in node.args:
                is_own = type(x) is PerPass and x in own and x.space is node.space
                if not is_own and (operand := self.operand(x, node.space)):
                    yield node, operand

    def at_hand(self, operand: _Operand, stretch: Sequence[PerPass]) -> np.ndarray:
        """Mark the elements that the same step has made."""
        is_own = np.isin(operand.members, [self.numbers[node] for node in stretch])
        return is_own & (operand.passes == np.arange(len(is_own))[:, None])

    def stretches(self, space: Space) -> Iterator[list[PerPass]]:
        """Divide the nodes, in order, into the longest stretches that can each be one step."""
        stretch: list[PerPass] = []
        for event in space.events:
            if type(event) is Space:
                inner = list(self.stretches(event))
                if inner and stretch:
                    yield stretch
                    stretch = []
                yield from inner
            elif type(event) is PerPass and event in self.numbers:
                if stretch and not self._can_follow(event, stretch):
                    yield stretch
                    stretch = []
                stretch.append(event)
        if stretch:
            yield stretch

    def _can_follow(self, node: PerPass, stretch: Sequence[PerPass]) -> bool:
        """Tell whether a node can join a stretch.

        A step cannot read from memory what it writes itself. So an element that comes from the same
        step in one pass must come from the same place in it in every pass.
        """
        for x in node.args:
            if type(x) is Read and (operand := self.operand(x, node.space)):
                at_hand = self.at_hand(operand, stretch)
                is_fixed = at_hand & (operand.members == operand.members[0])
                is_fixed &= operand.elements == operand.elements[0]
                if (at_hand.any(0) & ~is_fixed.all(0)).any():
                    return False
        return True

    def read_by(self, stretch: Sequence[PerPass]) -> set[PerPass]:
        """Return the nodes that a step reads from memory."""
        found = [x.members[~self.at_hand(x, stretch)] for _, x in self.operands(stretch)]
        return {self.nodes[n] for members in found for n in _present(members)}

    def lanes(self) -> int:
        """Count the passes of an outer loop that do not depend on each other and are all alike."""
        sizes = [
            size_of(x) for node in self.nodes for x in (node, *node.args) if isinstance(x, PerPass)
        ]
        outer: Space | None = self.nodes[0].space
        while outer and outer.count >= _FEWEST_LANES and max(sizes) <= _MOST_ELEMENTS:
            is_even = all(_divides(outer, node.space) for node in self.nodes)
            if is_even and self._are_alike(outer.count):
                return outer.count
            outer = outer.parent
        return 1

    def interleaved(self) -> np.ndarray | None:
        """Return an order of the steps in which a few independent outer passes take turns.

        The processor can then work on one while it waits for the result of another. The cycle must
        be one stretch. Return None if no outer loop has independent passes.
        """
        space = self.nodes[0].space
        operands = [operand for _, operand in self.operands(self.nodes)]
        outer = space.parent
        while outer and outer.count >= _FEWEST_LANES:
            own = space.rows_in(outer)
            sources = (own[np.where(x.members < 0, 0, x.passes)] for x in operands)
            pairs = zip(operands, sources, strict=True)
            if all(((x.members < 0) | (source == own[:, None])).all() for x, source in pairs):
                steps = np.arange(space.count) - np.searchsorted(own, own)
                return np.lexsort((own, steps, own // _TURNS))
            outer = outer.parent
        return None

    def _are_alike(self, lanes: int) -> bool:
        """Tell whether each lane reads only its own results, and all in the same pattern."""
        steps = np.array([*(node.space.count // lanes for node in self.nodes), 0])
        for _, (_, members, passes, elements) in self.operands(self.nodes):
            members, passes, elements = (x.reshape(lanes, -1) for x in (members, passes, elements))
            passes = passes - np.arange(lanes)[:, None] * steps[members]
            is_inside = members >= 0
            if (is_inside & ((passes < 0) | (passes >= steps[members]))).any():
                return False
            if any((x != x[0]).any() for x in (members, passes * is_inside, elements * is_inside)):
                return False
        return True


def _present(members: np.ndarray) -> np.ndarray:
    """List the numbers that occur among some members, apart from -1."""
    return np.flatnonzero(np.bincount(members.ravel() + 1)[1:])


def _divides(outer: Space, space: Space) -> bool:
    """Tell whether each pass of a loop holds equally many passes of another."""
    if not space.lies_in(outer):
        return False
    return not np.ptp(np.bincount(space.rows_in(outer), minlength=outer.count))


class _Memory:
    """The loop's memory: the results that are kept, and then all that the steps read.

    The lanes of one element lie side by side.
    """

    def __init__(self, cycle: _Cycle, kept: Sequence[PerPass], values: PassValues) -> None:
        self.lanes, self.values, self._cycle = cycle.lanes(), values, cycle
        ends = np.cumsum([0, *(node.space.count * node.size for node in kept)])
        self.starts = dict(zip(kept, ends.tolist(), strict=False))
        self.pieces: list[Array] = [np.zeros(ends[-1])]

    def addresses(self, node: PerPass, passes: np.ndarray) -> np.ndarray:
        lane, step = np.divmod(passes, node.space.count // self.lanes)
        return self.starts[node] + step * node.size * self.lanes + lane

    def add(self, rows: Array) -> np.ndarray:
        """Take in an array, and return where each of its rows starts."""
        start, count = sum(map(size_of, self.pieces)), rows.shape[0]
        self.pieces.append(rows)
        return start + np.arange(count) * (size_of(rows) // count)

    def addresses_of(self, operand: _Operand) -> np.ndarray:
        """Return where the first lane finds each element of an argument, at each step."""
        steps = len(operand.ids) // self.lanes
        members, passes, elements = (x[:steps] for x in operand[1:])
        addresses = np.empty(members.shape, np.intp)
        for number in _present(members):
            own, node = members == number, self._cycle.nodes[number]
            if node in self.starts:
                addresses[own] = self.addresses(node, passes[own]) + elements[own] * self.lanes
        if (outside := members < 0).any():
            ids = operand.ids.reshape(self.lanes, steps, -1)[:, outside]
            addresses[outside] = self.add(self.values.take(ids.T))
        return addresses


class _Input(NamedTuple):
    """What a step reads from memory."""

    addresses: np.ndarray  # one for each step
    has_lanes: bool
    is_active: bool  # whether it needs a derivative


class _Step:
    """Builds the body for one stretch: first for one lane, with tiny arrays as scalars."""

    def __init__(self, nodes: Sequence[PerPass], cycle: _Cycle, memory: _Memory) -> None:
        self._nodes, self._cycle, self._memory = nodes, cycle, memory
        self._space, self._lanes = nodes[0].space, memory.lanes
        self._steps = self._space.count // self._lanes
        self._builder = Builder(SCALARS if self._lanes > 1 else SIMPLIFY)
        self._values: dict[Array, Array] = {}
        self._inputs: dict[Node, _Input] = {}

    def body(self) -> Body:
        outputs, writes = [], []
        for node in self._nodes:
            value = node.primitive(*map(self._argument, node.args), **node.params)
            self._values[node] = value = broadcasted(value, node.shape)
            if node in self._memory.starts:
                first = self._memory.addresses(node, np.arange(self._steps))
                if self._lanes > 1 or node.size <= TINY:
                    parts = [gather(value, np.intp(i)) for i in range(node.size)]
                else:
                    parts = [value]
                outputs += parts
                writes += [first + i * self._lanes for i in range(len(parts))]
        used = set(ancestors(outputs))
        inputs = [x for x in self._inputs if x in used]
        reads = np.array([self._inputs[x].addresses for x in inputs], np.intp).reshape(
            -1, self._steps
        )
        graph = Graph(inputs, outputs)
        active = [self._inputs[x].is_active for x in inputs]
        return Body(self._for_lanes(graph), reads.T, np.column_stack(writes), active)

    def _for_lanes(self, graph: Graph) -> Graph:
        if self._lanes == 1:
            return graph
        builder, columns = Builder(SIMPLIFY), {}
        for x in graph.inputs:
            has_lanes = self._inputs[x].has_lanes
            shape = (self._lanes, *x.shape) if has_lanes else x.shape
            columns[x] = builder.input(shape), has_lanes
        for node in ancestors(graph.outputs, graph.inputs):
            args = [columns[x] if isinstance(x, Node) else (x, False) for x in node.args]
            columns[node] = batch(node, args)
        outputs = [columns[y][0] if isinstance(y, Node) else y for y in graph.outputs]
        return Graph(
            [columns[x][0] for x in graph.inputs], [broadcasted(y, (self._lanes,)) for y in outputs]
        )

    def _input(self, shape: Shape, addresses: np.ndarray, has_lanes: bool, is_active: bool) -> Node:
        node = self._builder.input(shape)
        self._inputs[node] = _Input(np.broadcast_to(addresses, self._steps), has_lanes, is_active)
        return node

    def _argument(self, x: Array) -> Array:
        if not isinstance(x, Value):
            return x
        if x not in self._values:
            operand = self._cycle.operand(x, self._space)
            if operand and (operand.members >= 0).any():
                self._values[x] = self._from_inside(x, operand)
            else:
                self._values[x] = self._from_outside(x)
        return self._values[x]

    def _from_outside(self, x: Array) -> Array:
        """Return an argument that was computed before the loop, as a constant or an input."""
        if isinstance(x, PerPass):
            own = self._space.rows_in(x.space)
        else:
            own = np.zeros(self._space.count, np.intp)
        # What an outer loop has made is taken once for each of its passes, not for each step.
        _, firsts, slots = np.unique(own[: self._steps], return_index=True, return_inverse=True)
        passes = (firsts[:, None] + np.arange(self._lanes) * self._steps).ravel()
        if (own.reshape(self._lanes, -1) != own[passes].reshape(-1, self._lanes)[slots].T).any():
            # The lanes do not move on to a new outer pass together, so each step needs a row.
            slots = np.arange(self._steps)
            passes = np.arange(len(own)).reshape(self._lanes, -1).T.ravel()
        value, varies = self._memory.values.fetch(x, self._space, passes)
        is_active = isinstance(value, Value)
        if not varies and not is_active:
            return value
        if not varies:
            address = self._memory.add(reshaped(value, (1, *x.shape)))
            return self._input(x.shape, address, has_lanes=False, is_active=True)
        if not is_active:  # Every call copies the constants in, so keep only the distinct rows.
            rows = np.asarray(value, float).reshape(len(passes) // self._lanes, -1)
            if found := few_distinct(rows, rows.size):
                value, slots = rows[found[0]].reshape(-1, *x.shape), found[1][slots]
        if self._lanes == 1:
            return self._input(x.shape, self._memory.add(value)[slots], False, is_active)
        index = np.arange(size_of(value)).reshape(-1, self._lanes, x.size).swapaxes(1, 2)
        first = self._memory.add(gather(value, index))[slots]
        parts = [self._input((), first + i * self._lanes, True, is_active) for i in range(x.size)]
        return reshaped(concatenate(*parts), x.shape)

    def _from_inside(self, x: Array, operand: _Operand) -> Array:
        """Return an argument that the cycle makes, from this step's own results or from memory."""
        made = [node for node in self._nodes if node in self._values]
        at_hand = self._cycle.at_hand(operand, made)[0]
        addresses = self._memory.addresses_of(operand)
        may_read_whole = self._lanes == 1 and x.size > TINY and not at_hand.any()
        if may_read_whole and (np.diff(addresses) == 1).all():
            return self._input(x.shape, addresses[:, 0], has_lanes=False, is_active=True)
        if x.size > _MOST_ELEMENTS:
            raise CannotCompile("a recurrence reads scattered parts of an array", user_location())
        parts = [
            gather(self._values[self._cycle.nodes[operand.members[0, i]]], operand.elements[0, i])
            if at_hand[i]
            else self._input((), addresses[:, i], self._lanes > 1, True)
            for i in range(x.size)
        ]
        return reshaped(concatenate(*parts), x.shape)
