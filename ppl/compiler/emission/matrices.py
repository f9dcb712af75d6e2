"""Matrix routines: our own loops for small matrices, SciPy's BLAS and LAPACK for large ones.

Fortran sees a matrix in C order as its transpose, so the calls swap sides and triangles.
"""

import importlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.memory import Stored, look_up
from ppl.compiler.emission.nest import copy, fill
from ppl.compiler.emission.routines import routine
from ppl.compiler.ir import Lanes
from ppl.compiler.machine import vector_width
from ppl.primitives.core import Array
from ppl.primitives.graph import Node
from ppl.primitives.linalg import cholesky, solve_lower
from ppl.primitives.special.library import capsule_name, capsule_pointer
from ppl.primitives.structure import positions
from ppl.tracing.runs import CannotCompile

# Up to this order, a library call costs more than it saves.
_SMALL = 24
# And up to this one, for a triangular system with enough columns to fill a vector.
_LARGEST_SOLVED = 200


def even_part(whole: int, most: int) -> int:
    """Return the least size of a part that needs no more parts than one of size `most`."""
    return -(-whole // -(-whole // most))


def column_tile(n: int, most: int) -> tuple[int, int, list[int]]:
    """Divide `n` columns into tiles of at most so many vectors. The last of each may step back.

    Returns a tile's columns, a vector's width, and where in a tile each vector starts.
    """
    width = min(n, vector_width())
    vectors = even_part(-(-n // width), most)
    columns = min(n, vectors * width)
    return columns, width, [min(vector * width, columns - width) for vector in range(vectors)]


def _address(library: str, name: str) -> int:
    """Return a routine's address, if its integers have the 32 bits that `fortran` passes."""
    capsule = importlib.import_module(f"scipy.linalg.cython_{library}").__pyx_capi__[name]
    signature = capsule_name(capsule)
    types = signature.decode().removeprefix("void (").removesuffix(" *)").split(" *, ")
    if others := {kind for kind in types if kind not in ("char", "int") and kind[-2:] != "_d"}:
        raise CannotCompile(f"This SciPy's {name} takes {others.pop()} and not 32-bit integers")
    return capsule_pointer(capsule, signature)


def fortran(
    frame: Frame, library: str, name: str, args: Sequence[Lanes | str | int | float], work: float
) -> None:
    """Call a routine of "blas" or "lapack"; letters and numbers are passed by reference."""
    code = frame.code

    def reference(x: Lanes | str | int | float) -> Lanes:
        if isinstance(x, Lanes):
            return x
        dtype = np.float64 if isinstance(x, float) else np.uint8 if isinstance(x, str) else np.int32
        return frame.memory.constant(
            np.array([ord(x) if isinstance(x, str) else x]), dtype=dtype
        ).pointer

    code.call(_address(library, name), [reference(x) for x in args], "void")
    code.work += code.repeats * work


@contextmanager
def each_matrix(
    frame: Frame, node: Node, arrays: Sequence[tuple[Array, Lanes]]
) -> Iterator[list[Lanes]]:
    """Loop over a node's batch, giving a pointer to the matching matrix of each packed array."""
    batch = node.shape[:-2]
    with frame.code.loop(0, math.prod(batch)) as i:
        pointers = []
        for x, pointer in arrays:
            starts = np.broadcast_to(positions(x.shape[:-2]) * math.prod(x.shape[-2:]), batch)
            pointers.append(
                pointer.offset(look_up(frame.memory.table(starts), i)) if starts.any() else pointer
            )
        yield pointers


@routine(cholesky)
def _cholesky(frame: Frame, node: Node, a: Node) -> None:
    code, n = frame.code, a.shape[-1]
    result = frame.joined([a])
    with each_matrix(frame, node, [(node, result)]) as (factor,):
        failed = code.variable(code.constant(0, "i32"))
        if n > _SMALL:
            fortran(frame, "lapack", "dpotrf", ["U", n, factor, n, failed], n**3 / 12)
        else:
            _factorise(factor, n)
        with code.loop(0, n) as i:
            row = factor.offset(i * n)
            pivot = row.offset(i).load()
            with code.when(~((pivot > 0.0) & (pivot < math.inf))):
                failed.store(code.constant(1, "i32"))
            with code.loop(i + 1, n, trips=n / 2) as j:
                row.offset(j).store(code.constant(0.0))
        with code.when(failed.load(element="i32").differs(0)):
            fill(factor, n * n, math.nan)
    frame.put_packed(node, result)


def _factorise(matrix: Lanes, n: int) -> None:
    """Factorise in place, a column at a time, so that the rows below can overlap in time."""
    code = matrix.code

    def remainder(i: Lanes, j: Lanes) -> Lanes:
        row, pivot_row = matrix.offset(i * n), matrix.offset(j * n)
        rest = code.variable(row.offset(j).load())
        with code.loop(0, j, trips=n / 3) as k:
            rest.store((-row.offset(k).load()).fma(pivot_row.offset(k).load(), rest.load()))
        return rest.load()

    with code.loop(0, n) as j:
        pivot = remainder(j, j).intrinsic("sqrt")
        matrix.offset(j * (n + 1)).store(pivot)
        scale = 1.0 / pivot
        with code.loop(j + 1, n, trips=n / 2) as i:
            matrix.offset(i * n + j).store(remainder(i, j) * scale)


@routine(solve_lower)
def _solve_lower(frame: Frame, node: Node, lower: Array, b: Array, transpose: bool) -> None:
    n, k = node.shape[-2:]
    result = frame.allocate(node)
    arrays = [(lower, frame.packed(lower)), (b, frame.packed(b)), (node, result)]
    with each_matrix(frame, node, arrays) as (factor, right, out):
        flip = "T" if transpose else "N"
        if n > _SMALL and k == 1:
            copy(Stored.packed(right, (n,)), out)
            fortran(
                frame,
                "blas",
                "dtrsv",
                ["U", "N" if transpose else "T", "N", n, factor, n, out, 1],
                n * n,
            )
        elif n > (_LARGEST_SOLVED if k >= vector_width() else _SMALL):
            copy(Stored.packed(right, (n * k,)), out)
            args = ("R", "U", flip, "N", k, n, 1.0, factor, n, out, k)
            fortran(frame, "blas", "dtrsm", args, n * n * k / 4)
        else:
            _substitute(factor, right, out, (n, k), transpose)
    frame.put_packed(node, result)


def _substitute(
    factor: Lanes, right: Lanes, out: Lanes, shape: tuple[int, int], transpose: bool
) -> None:
    """Solve for a tile of columns at once, whose vectors need not wait for each other."""
    code, (n, k) = factor.code, shape
    columns, width, starts = column_tile(k, 4)
    with code.loop(0, k, columns) as tile, code.loop(0, n) as step:
        first, i = tile.intrinsic("umin", k - columns), n - 1 - step if transpose else step
        given, wanted = right.offset(i * k + first), out.offset(i * k + first)
        rests = [code.variable(given.offset(start).load(width)) for start in starts]
        with code.loop(0, step, trips=n / 2) as earlier:
            j = n - 1 - earlier if transpose else earlier
            entry = (-factor.offset(j * n + i if transpose else i * n + j).load()).splat(width)
            known = out.offset(j * k + first)
            for rest, start in zip(rests, starts, strict=True):
                rest.store(entry.fma(known.offset(start).load(width), rest.load(width)))
        scale = (1.0 / factor.offset(i * (n + 1)).load()).splat(width)
        for rest, start in zip(rests, starts, strict=True):
            wanted.offset(start).store(rest.load(width) * scale)
