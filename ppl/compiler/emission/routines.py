"""Primitives that have loops of their own, which nothing else shares."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.compiler.emission.callback import call_python
from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.kernel import checked_index
from ppl.compiler.emission.memory import look_up
from ppl.compiler.emission.nest import fill
from ppl.compiler.ir import Lanes
from ppl.compiler.machine import vector_width
from ppl.primitives.core import Array, Primitive, size_of
from ppl.primitives.graph import Node
from ppl.primitives.ordering import argsort
from ppl.primitives.structure import concatenate, cumprod, cumsum, scatter

# A routine takes the frame, the node, its arguments and its settings, and puts the node there.
Routine = Callable[..., None]
ROUTINES: dict[Primitive, Routine] = {}


def routine(primitive: Primitive) -> Callable[[Routine], Routine]:
    """Register a primitive's native form. Without one, compiled code calls back to Python."""
    return lambda function: ROUTINES.setdefault(primitive, function)


def add_to(pointer: Lanes, value: Lanes) -> None:
    pointer.store(pointer.load(value.width) + value)


@routine(concatenate)
def _concatenate(frame: Frame, node: Node, *pieces: Array) -> None:
    frame.put_packed(node, frame.joined(pieces))


@routine(cumsum)
@routine(cumprod)
def _running(frame: Frame, node: Node, x: Node, reverse: bool = False) -> None:
    neutral, instruction = (0.0, "fadd") if node.primitive is cumsum else (1.0, "fmul")
    code, length = frame.code, x.shape[-1]
    source, result = frame.packed(x), frame.allocate(node)
    with code.loop(0, node.size, length) as row:
        running = code.variable(code.constant(neutral))
        with code.loop(0, length) as step:
            position = row + (length - 1 - step if reverse else step)
            running.store(running.load().binary(instruction, source.offset(position).load()))
            result.offset(position).store(running.load())
    frame.put_packed(node, result)


@routine(scatter)
def _scatter(frame: Frame, node: Node, values: Array, index: Array, size: int) -> None:
    result = frame.allocate(node)
    fill(result, size, 0.0)
    if isinstance(index, Node):
        source, positions = frame.packed(values), frame.packed(index)
        with frame.code.loop(0, index.size) as i:
            valid, position = checked_index(positions.offset(i).load(), size)
            add_to(result.offset(position), valid.select(source.offset(i).load(), 0.0))
    else:
        stored = frame.stored(values)
        origins = stored.offsets(np.arange(size_of(values)))
        _scatter_fixed(frame, stored.pointer, origins, result, np.ravel(index).astype(np.intp))
    frame.put_packed(node, result)


def _scatter_fixed(
    frame: Frame, source: Lanes, origins: np.ndarray, result: Lanes, targets: np.ndarray
) -> None:
    """Add `source[origins]` to `result[targets]`, in an order that suits the processor."""
    code, table, width = frame.code, frame.memory.table, vector_width()
    # Long runs of neighbours with one target, as in data sorted by group, are summed as vectors.
    firsts = np.flatnonzero(np.r_[True, (np.diff(targets) != 0) | (np.diff(origins) != 1)])
    lengths = np.diff(np.r_[firsts, len(targets)])
    whole = np.where(lengths >= 2 * width, lengths // width * width, 0)
    if long := int(np.count_nonzero(whole)):
        runs = table(
            np.column_stack([origins[firsts], origins[firsts] + whole, targets[firsts]])[whole > 0]
        )
        with code.loop(0, 3 * long, 3) as run:
            running = code.variable(code.constant(0.0, width=width))
            with code.loop(
                look_up(runs, run), look_up(runs, run + 1), width, whole.sum() / long / width
            ) as i:
                add_to(running, source.offset(i).load(width))
            add_to(result.offset(look_up(runs, run + 2)), running.load(width).sum())
    rest = np.arange(len(targets)) >= np.repeat(firsts + whole, lengths)
    origins, targets = origins[rest], targets[rest]
    # An addition waits for the last one to its target, so we spread each target's evenly.
    order, counts = np.argsort(targets, kind="stable"), np.bincount(targets)
    ranks = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    if np.count_nonzero(np.diff(targets) == 0) > len(targets) / 8:
        order = order[np.argsort((ranks + 0.5) / counts[targets[order]], kind="stable")]
        origins, targets = origins[order], targets[order]
    in_order = (origins == np.arange(len(origins))).all()
    reads, writes = None if in_order else table(origins), table(targets)
    unrolled = len(targets) // 4 * 4
    for start, stop, step in ((0, unrolled, 4), (unrolled, len(targets), 1)):
        if start < stop:
            with code.loop(start, stop, step) as first:
                for i in (first + lane for lane in range(step)):
                    value = source.offset(look_up(reads, i) if reads else i).load()
                    add_to(result.offset(look_up(writes, i)), value)


@routine(argsort)
def _argsort(frame: Frame, node: Node, x: Node) -> Any:
    """Rank each element by counting those before it; for long rows NumPy's sort is quicker."""
    code, length = frame.code, x.shape[-1]
    if length > 64:
        return call_python(frame, node, x)
    source, result = frame.packed(x), frame.allocate(node)
    with code.loop(0, node.size, length) as row, code.loop(0, length) as i:
        own, rank = source.offset(row + i).load(), code.variable(row)
        with code.loop(0, length) as j:
            other = source.offset(row + j).load()
            own_is_nan, other_is_nan = own.differs(own), other.differs(other)
            tied = other.equals(own) | (own_is_nan & other_is_nan)
            before = (other < own) | (own_is_nan & ~other_is_nan) | (tied & (j < i))
            rank.store(rank.load(element="i64") + before.cast("zext", "i64"))
        result.offset(rank.load(element="i64")).store(i.cast("sitofp", "double"))
    return frame.put_packed(node, result)
