"""Primitives that have loops of their own, which nothing else shares."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ppl.compiler.emission.callback import call_python
from ppl.compiler.emission.chunks import chunk_count, each_chunk
from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.kernel import checked_index
from ppl.compiler.emission.memory import Memory, look_up, padded
from ppl.compiler.emission.nest import combine_rows, fill
from ppl.compiler.ir import Lanes
from ppl.compiler.machine import vector_width
from ppl.compiler.rewriting.bands import bands
from ppl.primitives.core import Array, Primitive, size_of
from ppl.primitives.graph import Node
from ppl.primitives.ordering import argsort
from ppl.primitives.structure import concatenate, cumprod, cumsum, scatter

# A routine takes the frame, the node, its arguments and its settings, and puts the node there.
Routine = Callable[..., None]
ROUTINES: dict[Primitive, Routine] = {}

# So that chunks with equally many runs have about equal work.
_LONGEST_RUN = 4096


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


class _Copies(NamedTuple):
    """A total of which each chunk of a loop has a copy, `stride` after the last."""

    memory: Memory
    first: Lanes
    chunks: int
    stride: int

    @contextmanager
    def loop(self, start: int, stop: int, step: int) -> Iterator[tuple[Lanes, Lanes]]:
        """Loop over a range, giving the index and the copy to add to."""
        code = self.memory.code
        if self.chunks == 1 or start:  # Only a short remainder starts later.
            with code.loop(start, stop, step) as i:
                yield i, self.first
            return
        with each_chunk(self.memory, self.chunks, stop, step) as chunk:
            own = self.first.offset(chunk.number * self.stride)
            with code.loop(chunk.start, chunk.stop, step, chunk.length / step) as i:
                yield i, own


@contextmanager
def _totals(frame: Frame, node: Node, work: float, most_chunks: int) -> Iterator[_Copies]:
    """Give zeros to add to. Their sum over the chunks is then the node."""
    size = node.size
    chunks = chunk_count(frame.memory, work, most_chunks, size)
    result = frame.memory.allocate(chunks * padded(size))
    fill(result, chunks * padded(size), 0.0)
    yield _Copies(frame.memory, result, chunks, padded(size))
    if chunks > 1:
        combine_rows(result, (chunks, size), padded(size), operator.add)
    frame.put_packed(node, result)


@routine(scatter)
def _scatter(frame: Frame, node: Node, values: Array, index: Array, size: int) -> None:
    if isinstance(index, Node):
        source, positions = frame.packed(values), frame.packed(index)
        with _totals(frame, node, 0, 1) as total, frame.code.loop(0, index.size) as i:
            valid, position = checked_index(positions.offset(i).load(), size)
            add_to(total.first.offset(position), valid.select(source.offset(i).load(), 0.0))
        return
    stored = frame.stored(values)
    origins = stored.offsets(np.arange(size_of(values)))
    with _totals(frame, node, 4 * index.size, index.size) as copies:
        _scatter_fixed(frame, stored.pointer, origins, copies, np.ravel(index).astype(np.intp))


def _scatter_fixed(
    frame: Frame, source: Lanes, origins: np.ndarray, copies: _Copies, targets: np.ndarray
) -> None:
    """Add `source[origins]` to the total at `targets`, in an order that suits the processor."""
    code, table, width = frame.code, frame.memory.table, vector_width()
    # Long runs of neighbours with one target, as in data sorted by group, are summed as vectors.
    breaks = np.r_[True, (np.diff(targets) != 0) | (np.diff(origins) != 1)]
    breaks[::_LONGEST_RUN] = True
    firsts = np.flatnonzero(breaks)
    lengths = np.diff(np.r_[firsts, len(targets)])
    whole = np.where(lengths >= 2 * width, lengths // width * width, 0)
    if long := int(np.count_nonzero(whole)):
        runs = table(
            np.column_stack([origins[firsts], origins[firsts] + whole, targets[firsts]])[whole > 0]
        )
        with copies.loop(0, 3 * long, 3) as (run, result):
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
            with copies.loop(start, stop, step) as (first, result):
                for i in (first + lane for lane in range(step)):
                    value = source.offset(look_up(reads, i) if reads else i).load()
                    add_to(result.offset(look_up(writes, i)), value)


@routine(bands)
def _bands(frame: Frame, node: Node, x: Node, weights: Array, runs: Array, size: int) -> None:
    code, width, table = frame.code, vector_width(), frame.memory.table(runs)
    source, factors = frame.packed(x), frame.packed(weights)
    with (
        _totals(frame, node, weights.size / 2, len(runs)) as copies,
        copies.loop(0, runs.size, 4) as (run, result),
    ):
        start, stop, shift, target = (look_up(table, run + column) for column in range(4))
        running = code.variable(code.constant(0.0, width=width))
        with code.loop(start, stop, width, weights.size / len(runs) / width) as i:
            terms = factors.offset(i).load(width) * source.offset(i + shift).load(width)
            is_inside = code.integers(range(width)) < (stop - i).splat(width)
            add_to(running, is_inside.select(terms, 0.0))
        add_to(result.offset(target), running.load(width).sum())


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
