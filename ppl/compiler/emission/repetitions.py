"""The native forms of a `while` loop, of its derivative, and of a conditional exception."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ppl.compiler.emission.callback import call_back
from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.memory import Memory, Stored
from ppl.compiler.emission.nest import copy, fill
from ppl.compiler.emission.regions import inline
from ppl.compiler.emission.routines import routine
from ppl.compiler.ir import Lanes
from ppl.primitives.core import Array, Shape, size_of
from ppl.primitives.graph import Node
from ppl.primitives.raising import Error, raising
from ppl.primitives.repetition import STRETCH, Repetition, Reversal, repeat, reverse

# A guess at the number of passes, for the estimate of a call's cost.
_TRIPS = 10
# A state of no more numbers than this is kept in registers.
_IN_REGISTERS = 32


@routine(raising)
def _raising(frame: Frame, node: Node, test: Node, error: Error) -> None:
    code, tests, result = frame.code, frame.packed(test), frame.allocate(node)
    fill(result, node.size, 0.0)
    with code.loop(0, node.size) as i, code.when(tests.offset(i).load().equals(1.0), rarely=True):
        call_back(frame.memory, lambda _: raising.evaluate(1.0, error), result, 0)
        result.offset(i).store(code.constant(math.nan))
    frame.put_packed(node, result)


@routine(repeat)
def _repeat(frame: Frame, node: Node, *args: Array, loop: Repetition) -> None:
    result = frame.allocate(node)
    with _each_row(frame, node, args) as (row, pointers):
        state = _run(frame.memory, loop, pointers, lambda state, passes: None)
        _copy(state, result.offset(row * loop.size), loop.size)
    frame.put_packed(node, result)


@routine(reverse)
def _reverse(frame: Frame, node: Node, *args: Array, reversal: Reversal) -> None:
    memory, code, loop, size = frame.memory, frame.code, reversal.loop, node.shape[1]
    # The system gives pages only as they are touched, so a short loop takes little of this.
    result, kept = frame.allocate(node), memory.allocate(loop.most_passes * loop.size)
    with _each_row(frame, node, args) as (row, (seed, *pointers)):
        count = code.variable(code.constant(0, "i64"))

        def keep(state: Lanes, passes: Lanes) -> None:
            _copy(state, kept.offset(passes * loop.size), loop.size)
            count.store(passes + 1)

        _run(memory, loop, pointers, keep)
        totals, following = _room(memory, size), _room(memory, size)
        fill(totals, size, 0.0)
        _copy(seed, totals, loop.size)
        passes = count.load(element="i64")
        with code.loop(0, passes, trips=_TRIPS) as undone:
            state = _parts(kept.offset((passes - 1 - undone) * loop.size), loop.shapes)
            inputs = [*_parts(totals, reversal.shapes), *state, *pointers[len(state) :]]
            inline(memory, reversal.step, inputs, _parts(following, reversal.shapes))
            _copy(following, totals, size)
        _copy(totals, result.offset(row * size), size)
    frame.put_packed(node, result)


@contextmanager
def _each_row(
    frame: Frame, node: Node, args: Sequence[Array]
) -> Iterator[tuple[Lanes, list[Lanes]]]:
    pointers = list(map(frame.packed, args))
    with frame.code.loop(0, node.shape[0]) as row:
        strides = [size_of(x) // x.shape[0] * (x.shape[0] > 1) for x in args]
        yield row, [x.offset(row * n) if n else x for x, n in zip(pointers, strides, strict=True)]


def _run(
    memory: Memory, loop: Repetition, args: Sequence[Lanes], before: Callable[[Lanes, Lanes], None]
) -> Lanes:
    """Run a loop, and return where its last state lies. `before` comes before each pass."""
    code = memory.code
    state, following = _room(memory, loop.size), _room(memory, loop.size)
    parts = _parts(state, loop.shapes)
    for source, target, shape in zip(args, parts, loop.shapes, strict=False):
        _copy(source, target, math.prod(shape))
    counter = code.variable(code.constant(0, "i64"))
    with code.forever(_TRIPS) as leave_if:
        leave_if(state.load().differs(0.0))
        passes = counter.load(element="i64")
        before(state, passes)
        inputs = [*parts, *args[len(parts) :]]
        inline(memory, loop.body, inputs, _parts(following, loop.shapes), exact=True)
        _copy(following, state, loop.size)
        counter.store(passes := passes + 1)
        is_due = (passes & (STRETCH - 1)).equals(0) | passes.equals(loop.most_passes)
        with code.when(is_due & state.load().equals(0.0), rarely=True):
            _check(memory, loop, state, passes)
    return state


def _check(memory: Memory, loop: Repetition, state: Lanes, passes: Lanes) -> None:
    """Ask Python whether to go on, which also lets it hear Ctrl-C. If not, the state is NaN."""
    block = memory.allocate(2 + loop.size)
    block.store(memory.code.constant(0.0))
    block.offset(1).store(passes.cast("sitofp", "double"))
    _copy(state, block.offset(2), loop.size)

    def answer(numbers: Array) -> None:
        numbers[0] = loop.goes_on(numbers[1], numbers[2:])

    call_back(memory, answer, block, 2 + loop.size)
    with memory.code.when(block.load().equals(0.0)):
        fill(state, loop.size, math.nan)


def _room(memory: Memory, size: int) -> Lanes:
    if size > _IN_REGISTERS:
        return memory.allocate(size)
    return memory.code.variables([memory.code.constant(0.0)] * size)


def _parts(start: Lanes, shapes: Sequence[Shape]) -> list[Lanes]:
    offsets = itertools.accumulate(map(math.prod, shapes[:-1]), initial=0)
    return [start.offset(offset) for offset in offsets]


def _copy(source: Lanes, target: Lanes, size: int) -> None:
    if size > _IN_REGISTERS:
        copy(Stored.packed(source, (size,)), target)
    else:
        for i in range(size):
            target.offset(i).store(source.offset(i).load())
