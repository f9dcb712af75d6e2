"""Matrix products: in tiles of registers while the right factor stays in cache, or else by BLAS."""

import operator
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from ppl.compiler.emission.chunks import chunk_count, each_chunk
from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.matrices import column_tile, each_matrix, even_part, fortran
from ppl.compiler.emission.memory import Memory, Stored, padded
from ppl.compiler.emission.nest import combine_rows, copy
from ppl.compiler.emission.routines import routine
from ppl.compiler.ir import Lanes
from ppl.compiler.machine import vector_width
from ppl.primitives.core import Array
from ppl.primitives.graph import Node
from ppl.primitives.linalg import matmul

# BLAS first copies both factors into blocks, which pays once the right one has this many numbers.
_LARGEST_TILED = 160 * 160


class _Product(NamedTuple):
    """An `m` by `k` matrix times a `k` by `n` one. Each lies in C order, or else is `flipped`."""

    m: int
    k: int
    n: int
    a_flipped: bool
    b_flipped: bool

    @property
    def a_strides(self) -> tuple[int, int]:
        return (1, self.m) if self.a_flipped else (self.k, 1)


@routine(matmul)
def _matmul(frame: Frame, node: Node, a: Array, b: Array) -> None:
    (m, k), n = a.shape[-2:], b.shape[-1]
    is_tiled = n >= 4 and m > 1 and k * n <= _LARGEST_TILED
    left, a_flipped = _as_it_lies(frame, a)
    right, b_flipped = (frame.packed(b), False) if is_tiled else _as_it_lies(frame, b)
    product, result = _Product(m, k, n, a_flipped, b_flipped), frame.allocate(node)
    with each_matrix(frame, node, [(a, left), (b, right), (node, result)]) as pointers:
        if is_tiled:
            frame.code.subroutine(product, pointers, partial(_in_tiles, frame.memory, product))
        else:
            _by_blas(frame, product, *pointers)
    frame.put_packed(node, result)


def _as_it_lies(frame: Frame, x: Array) -> tuple[Lanes, bool]:
    """Return a pointer to a matrix, and whether it lies there transposed."""
    if len(x.shape) == 2 and min(x.shape) > 1:
        is_flipped = not isinstance(x, Node) and x.flags.f_contiguous
        stored = frame.stored(x, (1, 0) if is_flipped else None)
        if stored.strides == (1, x.shape[0]):
            return stored.pointer, True
    return frame.packed(x), False


def _in_tiles(memory: Memory, product: _Product, a: Lanes, b: Lanes, out: Lanes) -> None:
    """A last tile or vector that would overhang steps back instead, and redoes some elements."""
    code, (m, k, n), (down, along) = memory.code, product[:3], product.a_strides
    registers = 24 if vector_width() == 8 else 12
    columns, width, starts = column_tile(n, registers // 6)
    rows = even_part(m, min(8, registers // len(starts)))
    chunks = chunk_count(memory, m * k * n / 4, m // rows)
    with each_chunk(memory, chunks, m, rows) if chunks > 1 else nullcontext() as chunk:
        span = (chunk.start, chunk.stop, rows, chunk.length / rows) if chunk else (0, m, rows, 1)
        with code.loop(*span) as i, code.loop(0, n, columns) as j:
            i, j = i.intrinsic("umin", m - rows), j.intrinsic("umin", n - columns)
            zero = code.constant(0.0, width=width)
            totals = [[code.variable(zero) for _ in starts] for _ in range(rows)]
            with code.loop(0, k) as step:
                left, right = a.offset(i * down + step * along), b.offset(step * n + j)
                work, factors = code.work, [right.offset(start).load(width) for start in starts]
                for row in range(rows):
                    entry = left.offset(row * down).load().splat(width)
                    for total, factor in zip(totals[row], factors, strict=True):
                        total.store(entry.fma(factor, total.load(width)))
                code.work = work + code.repeats * rows * len(starts)  # The rest is free.
            corner = out.offset(i * n + j)
            for row in range(rows):
                for total, start in zip(totals[row], starts, strict=True):
                    corner.offset(row * n + start).store(total.load(width))


def _by_blas(frame: Frame, product: _Product, a: Lanes, b: Lanes, out: Lanes) -> None:
    """Cut a large product along the longer side of its left factor."""
    memory, (m, k, n), (down, along) = frame.memory, product[:3], product.a_strides
    work = m * k * max(n, 2) / 4
    chunks = chunk_count(memory, work, max(m, k) // 64, 0 if m >= k else m * n)
    if chunks == 1:
        _call_blas(frame, product, (m, k), a, b, out, work)
        return
    parts = memory.allocate(0 if m >= k else chunks * padded(m * n))
    with each_chunk(memory, chunks, max(m, k), 8) as (number, start, stop, _):
        length = frame.code.variable((stop - start).cast("trunc", "i32"))
        if m >= k:
            pointers = a.offset(start * down), b, out.offset(start * n)
        else:
            right = b.offset(start * (1 if product.b_flipped else n))
            pointers = a.offset(start * along), right, parts.offset(number * padded(m * n))
        _call_blas(frame, product, (length, k) if m >= k else (m, length), *pointers, work / chunks)
    if m < k:
        combine_rows(parts, (chunks, m * n), padded(m * n), operator.add)
        copy(Stored.packed(parts, (m * n,)), out)


def _call_blas(
    frame: Frame,
    product: _Product,
    part: tuple[Lanes | int, Lanes | int],
    a: Lanes,
    b: Lanes,
    out: Lanes,
    work: float,
) -> None:
    """Multiply a `part` of the left factor. Fortran sees each matrix transposed."""
    (m, k), n = part, product.n
    a_lead, b_lead = max(product.a_strides), product.k if product.b_flipped else n
    if n == 1:
        shape = ("N", m, k) if product.a_flipped else ("T", k, m)
        fortran(frame, "blas", "dgemv", [*shape, 1.0, a, a_lead, b, 1, 0.0, out, 1], work)
    else:
        flips = ["T" if flipped else "N" for flipped in (product.b_flipped, product.a_flipped)]
        fortran(
            frame, "blas", "dgemm", [*flips, n, m, k, 1.0, b, b_lead, a, a_lead, 0.0, out, n], work
        )
