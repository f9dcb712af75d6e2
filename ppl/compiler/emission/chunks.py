"""Cutting a long loop into chunks, which threads may share (see `compiler/threads.py`)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ppl.compiler.emission.memory import Memory
from ppl.compiler.ir import Lanes
from ppl.compiler.threads import LEAST_SHARED_WORK, post_address

_MOST_CHUNKS = 32


class Chunk(NamedTuple):
    number: Lanes
    start: Lanes
    stop: Lanes
    length: float  # on average


def chunk_count(memory: Memory, work: float, length: int, private: int = 0) -> int:
    """Decide by sizes alone, so that sums are the same on any number of cores. One means no cut.

    The loop has `length` passes and about `work` instructions, and each chunk needs `private`
    numbers of its own, which have to be cleared and added up.
    """
    if not memory.is_shared or memory.code.repeats != 1 or work < LEAST_SHARED_WORK:
        return 1
    most = min(_MOST_CHUNKS, 8 * work / LEAST_SHARED_WORK, length, work / (32 * private + 1))
    return 1 << max(int(most), 1).bit_length() - 1


@contextmanager
def each_chunk(memory: Memory, count: int, length: int, unit: int = 1) -> Iterator[Chunk]:
    """Repeat the block for `count` stretches of `range(length)`, each of whole `unit`s.

    The last has the remainder too. The block may read earlier registers, but sets none for later.
    """
    code = memory.code
    with code.outlined(post_address(), count) as number:
        start, stop = (i * (length // unit) / count * unit for i in (number, number + 1))
        yield Chunk(number, start, number.equals(count - 1).select(length, stop), length / count)
