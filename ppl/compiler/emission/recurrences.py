"""The native form of a recurrence."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from ppl.compiler.emission.arithmetic import number
from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.memory import look_up
from ppl.compiler.emission.nest import Nest
from ppl.compiler.emission.routines import add_to, routine
from ppl.compiler.ir import Lanes
from ppl.compiler.rewriting.lowering import lowered
from ppl.compiler.rolling.loop import Body, Plan, loop
from ppl.primitives.core import Array, size_of
from ppl.primitives.graph import Graph, Node, is_a
from ppl.primitives.structure import concatenate, reshape, starts_of


@routine(loop)
def _loop(frame: Frame, node: Node, initial: Array, plan: Plan) -> None:
    code, memory = frame.code, frame.copied(initial)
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
            with (
                code.when(chosen.equals(which)) if len(plan.bodies) > 1 else nullcontext(),
                code.loop(start, stop, trips=len(body.reads) / len(firsts)) as row,
            ):
                _step(frame, memory, body, row, plan.accumulate)
    frame.put_packed(node, memory)


def _step(outer: Frame, memory: Lanes, body: Body, row: Lanes, accumulate: bool) -> None:
    from ppl.compiler.emission.schedule import emit  # A step is a graph like any other.

    def pointer(column: np.ndarray) -> Lanes:
        gaps = np.unique(np.diff(column))
        if len(gaps) > 1:
            return memory.offset(look_up(outer.memory.table(column), row))
        return memory.offset(row * int(gaps.sum()) + int(column[0]))

    graph = lowered(body.graph)
    # The pieces of a result go straight to their places: reading them back joined would stall.
    pieces = [_pieces(output) for output in graph.outputs]
    graph = Graph(graph.inputs, [piece for group in pieces for piece in group])
    frame = emit(graph, outer.memory, [pointer(column) for column in body.reads.T])
    for group, column in zip(pieces, body.writes.T, strict=True):
        target = pointer(column)
        for piece, start in zip(group, starts_of(group), strict=True):
            (_add if accumulate else Frame.write)(frame, piece, target.offset(int(start)))


def _pieces(x: Array) -> Sequence[Array]:
    x = x.args[0] if is_a(x, reshape) else x
    return x.args if is_a(x, concatenate) else [x]


def _add(frame: Frame, x: Array, target: Lanes) -> None:
    if size_of(x) == 1:
        add_to(target, number(frame.scalar(x)))
    elif size_of(x):
        source, nest = frame.packed(x), Nest(frame.code, (size_of(x),))
        with nest.vectors():
            value = nest.load(source, (1,))
            add_to(
                nest.address(target, (1,)), nest.fresh.select(value, 0.0) if nest.fresh else value
            )
