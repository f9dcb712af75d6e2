"""One fused loop: elementwise operations, gathers and reductions over the same space."""

import math
from collections.abc import Callable, Collection, Sequence

from ppl.compiler.elementary import VECTOR_FORMS
from ppl.compiler.emission.arithmetic import compute, number
from ppl.compiler.emission.chunks import chunk_count, each_chunk
from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.memory import Stored, look_up, padded
from ppl.compiler.emission.nest import Nest, combine_rows, fill, nesting, space_of
from ppl.compiler.emission.views import Scattered
from ppl.compiler.ir import Lanes
from ppl.primitives.core import Array, Shape, size_of
from ppl.primitives.graph import Node, is_a
from ppl.primitives.structure import gather, reduce_max, reduce_sum, reshape

# NumPy adds fewer numbers than this from left to right.
_PAIRWISE_FROM = 8


def is_reduction(node: Node) -> bool:
    return is_a(node, reduce_sum, reduce_max)


def loop_space(node: Node) -> Shape:
    """Return the space of the loop that computes a node."""
    return space_of(node.args[0].shape if is_reduction(node) else node.shape)


def checked_index(index: Lanes, size: int) -> tuple[Lanes, Lanes]:
    """Return whether a traced index is in range, and an integer that is safe in any case."""
    valid = (index >= 0.0) & (index < float(size))
    return valid, valid.select(index, 0.0).cast("fptosi", "i64")


def checked_load(source: Lanes, size: int, index: Lanes) -> Lanes:
    """Read at traced positions, giving NaN where they are out of range."""
    valid, safe = checked_index(number(index), size)
    loaded = source.code.pack([source.offset(safe.lane(i)).load() for i in range(index.width)])
    return valid.select(loaded, math.nan)


class Kernel:
    """Values pass between `members` in registers; only those in `needed` are stored."""

    def __init__(
        self,
        frame: Frame,
        members: Sequence[Node],
        needed: Collection[Node],
        scattered: dict[Node, Scattered],
    ) -> None:
        self.frame, self.code, self.members = frame, frame.code, members
        self.needed, self.scattered = needed, scattered
        reductions = sum(map(is_reduction, members))
        self.nest = Nest(self.code, loop_space(members[0]), registers_are_scarce=reductions > 8)
        self.registers: dict[object, Lanes] = {}
        self.inside = set(members)

    def emit(self) -> None:
        # Whatever need not be repeated is written first, and returns a function for the rest.
        steps = {node: self._prepare(node) for node in self.members}
        nest, reductions = self.nest, [node for node in self.members if is_reduction(node)]
        length = nest.space[nest.cut]
        private = sum(node.size for node in reductions if _spans(node, nest.cut))
        work = math.prod(nest.space) * _work_per_element(self.members, self.scattered)
        chunks = chunk_count(self.frame.memory, work, length // nest.unit, private)
        totals = {node: _Total(self, node, chunks) for node in reductions}
        places = {
            node: Stored.packed(self.frame.allocate(node), node.shape, nesting(node.shape))
            for node in self.members
            if node in self.needed and node not in totals
        }
        if chunks == 1:
            self._loops(steps, totals, places)
        else:
            with each_chunk(self.frame.memory, chunks, length, nest.unit) as nest.chunk:
                self._loops(steps, totals, places)
        for node, place in places.items():
            self.frame.put(node, place)
        for node, total in totals.items():
            self.frame.put(node, total.result())

    def _loops(
        self,
        steps: dict[Node, Callable[[], Lanes]],
        totals: dict[Node, "_Total"],
        places: dict[Node, Stored],
    ) -> None:
        for total in totals.values():
            total.begin()
        with self.nest.rows():
            with self.nest.vectors():
                for node, step in steps.items():
                    self.registers[node] = value = step()
                    if node in totals:
                        totals[node].add(number(value))
                    elif place := places.get(node):
                        self.nest.store(
                            place.pointer, place.strides_within(node.shape), number(value)
                        )
            for total in totals.values():
                total.end_row()
        for total in totals.values():
            total.end()

    def _prepare(self, node: Node) -> Callable[[], Lanes]:
        """Return a function that writes one vector of a node, or of what it reduces."""
        if node in self.scattered:
            return self._indirect(self.scattered[node], node.shape)
        if is_reduction(node) or is_a(node, reshape):
            return self._operand(node.args[0], node.args[0].shape)
        if is_a(node, gather):
            source, index = self.frame.packed(node.args[0]), self._operand(node.args[1], node.shape)
            return lambda: checked_load(source, size_of(node.args[0]), index())
        operands = [self._operand(x, node.shape) for x in node.args]
        plainly = node in self.frame.plain
        return lambda: compute(node.primitive, [operand() for operand in operands], plainly)

    def _operand(self, x: Array, shape: Shape) -> Callable[[], Lanes]:
        if isinstance(x, Node) and x in self.inside:
            return lambda: self.registers[x]
        if size_of(x) == 1:
            repeated = self.frame.scalar(x).splat(self.nest.width)
            return lambda: repeated
        missing = len(shape) - len(x.shape)
        stored = self.frame.stored(
            x, [axis - missing for axis in nesting(shape) if axis >= missing]
        )
        strides = stored.strides_within(shape)

        def load() -> Lanes:
            key = stored.pointer.name, strides
            if key not in self.registers:
                self.registers[key] = self.nest.load(stored.pointer, strides)
            return self.registers[key]

        return load

    def _indirect(self, source: Scattered, shape: Shape) -> Callable[[], Lanes]:
        order = nesting(shape)
        table = self.frame.memory.table(source.offsets.transpose(order))
        strides = Stored.packed(table, shape, order).strides_within(shape)

        def load() -> Lanes:
            # Lane by lane: on most processors a gather instruction is no quicker.
            row = self.nest.address(table, strides, "i32")
            offsets = [look_up(row, lane) for lane in range(self.nest.width)]
            return self.code.pack([source.pointer.offset(offset).load() for offset in offsets])

        return load


def _spans(reduction: Node, axis: int) -> bool:
    """Tell whether a reduction runs along an axis of its loop's space."""
    pairs = zip(reduction.shape, reduction.args[0].shape, strict=True)
    return [kept for kept, length in pairs if length > 1][axis] == 1


def _work_per_element(members: Sequence[Node], scattered: Collection[Node]) -> float:
    """Guess the instructions before they are written."""
    costs = (
        3 if node in scattered else (25 if node.primitive.name in VECTOR_FORMS else 2) / 4
        for node in members
    )
    return sum(costs)


class _Total:
    """A reduction in progress: in a register if it runs along the vectors, or else in memory.

    Chunks that would add to the same elements each have a copy, and these are combined at the end.
    """

    def __init__(self, kernel: Kernel, node: Node, chunks: int) -> None:
        self.nest, self.is_sum, self.size = kernel.nest, is_a(node, reduce_sum), node.size
        self.start = 0.0 if self.is_sum else -math.inf
        self.neutral = kernel.code.constant(self.start, width=self.nest.width)
        self.copies = chunks if _spans(node, self.nest.cut) else 1
        self.in_register = _spans(node, self.nest.inner)
        self.place = None
        if node.size > 1 or chunks > 1:
            whole = node.args[0].shape
            pointer = kernel.frame.memory.allocate(self.copies * padded(node.size))
            self.place = Stored.packed(pointer, node.shape, nesting(whole))
            self.strides = self.place.strides_within(whole)
            fill(pointer, self.copies * padded(node.size), self.start)

    def begin(self) -> None:
        self.running = self.nest.code.variable(self.neutral)
        if self.place:
            chunk = self.nest.chunk if self.copies > 1 else None
            self.own = self.place.pointer.offset(chunk.number * padded(self.size) if chunk else 0)

    def _combine(self, a: Lanes, b: Lanes) -> Lanes:
        return a.binary("fadd contract", b) if self.is_sum else a.intrinsic("maximum", b)

    def _across_lanes(self) -> Lanes:
        code, vector = self.nest.code, self.running.load(self.nest.width)
        if self.is_sum:
            return vector.sum(in_order=self.nest.space[self.nest.inner] < _PAIRWISE_FROM)
        return code.call(f"llvm.vector.reduce.fmaximum.{vector.suffix}", [vector])

    def add(self, value: Lanes) -> None:
        target = (
            self.running
            if self.in_register or not self.place
            else self.nest.address(self.own, self.strides)
        )
        before = target.load(self.nest.width)
        after = self._combine(before, value)
        target.store(self.nest.fresh.select(after, before) if self.nest.fresh else after)

    def end_row(self) -> None:
        if self.size > 1 and self.in_register:
            target = self.nest.address(self.own, self.strides)
            target.store(self._combine(target.load(), self._across_lanes()))
            self.running.store(self.neutral)

    def end(self) -> None:
        if self.place and self.size == 1:
            self.own.store(self._across_lanes())

    def result(self) -> Lanes | Stored:
        if self.place and self.copies > 1:
            shape = self.copies, self.size
            combine_rows(self.place.pointer, shape, padded(self.size), self._combine)
        return self.place or self._across_lanes()
