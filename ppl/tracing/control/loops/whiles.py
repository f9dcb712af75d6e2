"""Tracing the body of a loop whose length depends on a parameter, into a region."""

import functools
import operator
from collections.abc import Callable
from functools import partial
from types import CellType
from typing import Any

import numpy as np

from ppl.errors import user_location
from ppl.primitives.repetition import LOST, Repetition, repeated
from ppl.tracing.array import Traced, lift, wrap
from ppl.tracing.control.branches.flow import Block, Flow, JumpTarget, Path, current_paths, narrowed
from ppl.tracing.control.effects import add_up, raise_where
from ppl.tracing.control.loops.carrying import Carried, LoopFacts, refuse_loop
from ppl.tracing.control.snapshots import Snapshot
from ppl.tracing.regions import RegionTrace
from ppl.tracing.runs import state

# The first number of a loop's state says how it has ended. It is one of these, or else 1, 2, ...
# for a jump to one of the flow's targets, or NaN if the loop never ended.
_RUNNING, _RAISED = 0.0, -1.0


class _Body:
    """The body of the loop while it is traced. Each of its `sums` adds a number to the state."""

    def __init__(self, carried: Carried) -> None:
        self._carried = carried
        self.sums: list[tuple[Any, Callable[[Any], None]]] = []

    def add_up(self, term: Any, then: Callable[[Any], None]) -> None:
        self.sums.append((term, partial(add_up, then=then)))

    def read(self, array: Any, key: Any) -> None:
        return None

    def write(self, array: Traced, key: Any, new: Any) -> bool:
        self._carried.note_write(array.memory)
        return False


def trace_while(
    flow: Flow, facts: LoopFacts, one_pass: Block, body: Block, *cells: CellType
) -> bool:
    """Trace the remaining passes as one primitive. Every path then jumps to a target.

    The primitive's state is how the loop has ended, the arrays that it writes to, its carried
    numbers, and its sums.
    """
    if state.skim and state.skim.is_tracing:  # Compiling it would cost more than the skim saves.
        hints = state.skim.paths.hints
        hints.retrace(hints.open[0], "unroll")
    paths, location = current_paths(), user_location()
    mask, carried = paths.mask, Carried(facts, body, flow.result, *cells)
    arrays = [(array, array.copy()) for array in carried.arrays]
    assert mask is not None
    start = [np.where(mask, _RUNNING, _RAISED), *(copy for _, copy in arrays), *carried.leaves]
    start = [wrap(lift(x)) for x in start]
    with RegionTrace() as trace:
        trace.paths.unmerged, trace.paths.shared = paths.unmerged, paths.shared
        _, *inputs = map(trace.input, start)
        saved = [
            array.replace(lift(value)) for (array, _), value in zip(arrays, inputs, strict=False)
        ]
        carried.enter(inputs[len(arrays) :])
        trace.paths.loop = loop = _Body(carried)
        ending, reached = _trace_pass(flow, one_pass)
        for where, error in trace.paths.raised:
            loop.sums.append((where, partial(_raise_if_any, error)))
        trace.paths.raised.clear()
        results = [ending, *carried.arrays, *carried.results()]
        start += [np.zeros(np.shape(x)) for x in results[len(start) :]]
        for x in start[len(inputs) + 1 :]:
            trace.input(x)
        results += [trace.input(0.0) + term for term, _ in loop.sums]
        region, operands = trace.close(results)
    start += [0.0] * len(loop.sums)
    final = repeated(Repetition(region, location), *map(lift, start), *operands)
    ending, *values = map(wrap, final)
    for array, old in zip(carried.arrays, saved, strict=True):
        array.put_back(old)
        array[...] = values.pop(0)
    count = len(values) - len(loop.sums)
    for (_, then), value in zip(loop.sums, values[count:], strict=True):
        then(value)
    carried.leave(values[:count])
    raise_where(np.isnan(ending), OverflowError(f"{location}: {LOST}"))
    _jump_out(flow, mask, ending, reached)
    return True


def _jump_out(flow: Flow, mask: Traced, ending: Any, reached: dict[float, JumpTarget]) -> None:
    """Send each point of `mask` to the target by which it left the loop."""
    paths = current_paths()
    for number, target in reversed(list(reached.items())):
        if number == next(iter(reached)):  # The last jump takes all the points that remain.
            others = [ending != other for other in reached if other != number]
            paths.mask = functools.reduce(narrowed, others, mask)
        else:
            paths.mask = narrowed(mask, ending == number)
        flow.jump(target)


def _raise_if_any(error: Exception, count: Any) -> None:
    raise_where(count > 0, error)


def _trace_pass(flow: Flow, one_pass: Block) -> tuple[Any, dict[float, JumpTarget]]:
    """Run a pass, and merge all its paths. Return how it ends, and the targets by their numbers."""
    paths, targets = current_paths(), list(flow.targets.items())
    stand_ins = {kind: JumpTarget(None) for kind, _ in targets}
    with flow.apart(stand_ins):
        is_stopped = flow.attempt(one_pass, None)
    ending: Any = np.float64(_RUNNING)
    ends, reached = [], {}
    for number, (kind, target) in enumerate(targets, 1):
        if stand_ins[kind].is_reached:
            refuse_loop("the second pass always leaves")
        for path in stand_ins[kind].paths:
            assert path.mask is not None
            ends.append(path)
            ending = np.where(path.mask, number, ending)
            reached[float(number)] = target
    if not is_stopped:
        ends.append(Path(paths.mask, Snapshot(flow.roots), paths.mask))
    flow.merge(ends)
    if paths.raised:
        has_raised = functools.reduce(operator.or_, (mask for mask, _ in paths.raised))
        ending = np.where(has_raised, _RAISED, ending)
    paths.mask = None
    return ending, reached
