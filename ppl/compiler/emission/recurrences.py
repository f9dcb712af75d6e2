"""The native form of a recurrence."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from ppl.compiler.emission.arithmetic import number
from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.memory import Memory, look_up
from ppl.compiler.emission.nest import Nest
from ppl.compiler.emission.routines import add_to, routine
from ppl.compiler.ir import Lanes
from ppl.compiler.rewriting import scaling  # noqa: F401 (its rule)
from ppl.compiler.rewriting.exactness import exact_nodes
from ppl.compiler.rewriting.lowering import TINY, lowered
from ppl.compiler.rolling.loop import Body, Plan, loop
from ppl.primitives.core import Array, size_of
from ppl.primitives.graph import Graph, Node
from ppl.primitives.structure import gather


@routine(loop)
def _loop(frame: Frame, node: Node, *pieces: Array, plan: Plan) -> None:
    code, cells = frame.code, frame.joined(pieces)
    # Consecutive steps with the same body make a stretch, which is one tight inner loop.
    firsts = np.flatnonzero(np.r_[True, np.diff(plan.order) != 0])
    bodies, lengths = plan.order[firsts], np.diff(np.r_[firsts, len(plan.order)])
    stops = np.zeros_like(lengths)
    for which in range(len(plan.bodies)):
        stops[bodies == which] = np.cumsum(lengths[bodies == which])
    stretches = frame.memory.table(np.column_stack([bodies, stops - lengths, stops]))
    with code.loop(0, 3 * len(firsts), 3) as stretch:
        chosen, start, stop = (look_up(stretches, stretch + column) for column in range(3))
        for which, body in enumerate(plan.bodies):
            with code.when(chosen.equals(which)) if len(plan.bodies) > 1 else nullcontext():
                steps = _Stretch(frame.memory, cells, body, plan.accumulate)
                steps.begin(start, (stops - lengths)[bodies == which])
                with code.loop(start, stop, trips=len(body.reads) / len(firsts)) as row:
                    steps.step(row)
                steps.end()
    frame.put_packed(node, cells)


class _Stretch:
    """Steps of one body. What passes from each to the next stays in registers, if it is small."""

    def __init__(self, memory: Memory, cells: Lanes, body: Body, accumulate: bool) -> None:
        self.memory, self.code, self.cells = memory, memory.code, cells
        self.body, self.accumulate = body, accumulate
        values = [] if accumulate else body.graph.outputs  # and not cotangents
        self.graph = lowered(body.graph, exact_nodes(values, values))
        self.carried: dict[int, tuple[int, Lanes]] = {}  # input: the output that it is, and where
        self.totals: dict[int, Lanes] = {}  # output: the running total for its one address

    def _pointer(self, column: np.ndarray, row: Lanes) -> Lanes:
        gaps = np.diff(column)
        if (gaps != gaps[:1]).any():
            return self.cells.offset(look_up(self.memory.table(column), row))
        return self.cells.offset(row * int(gaps[:1].sum()) + int(column[0]))

    def begin(self, start: Lanes, first_rows: np.ndarray) -> None:
        reads, writes = self.body.reads, self.body.writes
        later = np.delete(np.arange(len(reads)), first_rows)
        for output, y in enumerate(self.graph.outputs):
            if size_of(y) > TINY or not len(later):
                continue
            column = writes[:, output]
            # A register would miss what a later output adds to the same cells.
            gaps = writes[:, output + 1 :] - column[:, None]
            sizes = np.array([size_of(other) for other in self.graph.outputs[output + 1 :]])
            is_last = not ((gaps < size_of(y)) & (-gaps < sizes)).any()
            for slot, x in enumerate(self.graph.inputs):
                if (
                    is_last
                    and x.size == size_of(y)
                    and (reads[later, slot] == column[later - 1]).all()
                ):
                    first = self._pointer(reads[:, slot], start)
                    values = [first.offset(i).load() for i in range(x.size)]
                    self.carried[slot] = output, self.code.variables(values)
            if self.accumulate and (column == column[0]).all() and column[0] not in reads:
                self.totals[output] = self.code.variables([self.code.constant(0.0)] * size_of(y))

    def step(self, row: Lanes) -> None:
        from ppl.compiler.emission.schedule import emit  # A step is a graph like any other.

        inputs = [
            self.carried[slot][1] if slot in self.carried else self._pointer(column, row)
            for slot, column in enumerate(self.body.reads.T)
        ]
        pieces = [_pieces(y) for y in self.graph.outputs]
        graph = Graph(self.graph.inputs, [piece for group in pieces for piece in group])
        values = [] if self.accumulate else graph.outputs
        frame = emit(graph, self.memory, inputs, values, in_series=True)
        results: list[list[Lanes]] = []
        for output, group in enumerate(pieces):
            target = self.totals.get(output) or self._pointer(self.body.writes[:, output], row)
            results.append([])
            for i, piece in enumerate(group):
                if size_of(piece) > 1:
                    (_add if self.accumulate else Frame.write)(frame, piece, target)
                    continue
                value, cell = number(frame.scalar(piece)), target.offset(i)
                results[-1].append(
                    value.binary("fadd contract", cell.load()) if self.accumulate else value
                )
                cell.store(results[-1][-1])
        for output, variables in self.carried.values():
            for i, value in enumerate(results[output]):
                variables.offset(i).store(value)

    def end(self) -> None:
        for output, total in self.totals.items():
            target = self.cells.offset(int(self.body.writes[0, output]))
            for i in range(size_of(self.graph.outputs[output])):
                add_to(target.offset(i), total.offset(i).load())


def _pieces(x: Array) -> Sequence[Array]:
    return [x] if size_of(x) > TINY else [gather(x, np.intp(i)) for i in range(size_of(x))]


def _add(frame: Frame, x: Array, target: Lanes) -> None:
    source, nest = frame.packed(x), Nest(frame.code, (size_of(x),))
    with nest.vectors():
        value = nest.load(source, (1,))
        add_to(nest.address(target, (1,)), nest.fresh.select(value, 0.0) if nest.fresh else value)
