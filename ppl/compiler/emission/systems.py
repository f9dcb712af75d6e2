"""Linear systems, determinants and eigenvalues, by LAPACK, which sees each matrix transposed."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from ppl.compiler.emission.callback import call_python
from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.matrices import each_matrix, fortran
from ppl.compiler.emission.memory import Stored
from ppl.compiler.emission.nest import copy, fill
from ppl.compiler.emission.routines import add_to, routine
from ppl.compiler.ir import Lanes
from ppl.primitives.core import Array
from ppl.primitives.factorisations import determinant, determinant_sign, eigh, solve
from ppl.primitives.graph import Node


def _transpose(source: Lanes, target: Lanes, rows: int, columns: int) -> None:
    with source.code.loop(0, rows) as i, source.code.loop(0, columns) as j:
        target.offset(j * rows + i).store(source.offset(i * columns + j).load())


@contextmanager
def _if_finite(matrix: Lanes, n: int, out: Lanes, size: int) -> Iterator[None]:
    """Run the block for a finite matrix, and leave NaN in `out` for any other."""
    code = matrix.code
    probe = code.variable(code.constant(0.0))
    with code.loop(0, n * n) as i:
        add_to(probe, matrix.offset(i).load() * 0.0)
    fill(out, size, math.nan)
    with code.when(probe.load().equals(0.0)):
        yield


def _lu(frame: Frame, matrix: Lanes, n: int) -> tuple[Lanes, Lanes, Lanes]:
    """Return pointers to the factors, the pivots, and LAPACK's status."""
    factors, pivots = frame.memory.allocate(n * n), frame.memory.allocate(n)
    status = frame.code.variable(frame.code.constant(0, "i32"))
    _transpose(matrix, factors, n, n)
    fortran(frame, "lapack", "dgetrf", [n, n, factors, n, pivots, status], 200 + n**3 / 6)
    return factors, pivots, status


@routine(solve)
def _solve(frame: Frame, node: Node, a: Array, b: Array) -> None:
    n, k = node.shape[-2:]
    result, columns = frame.allocate(node), frame.memory.allocate(n * k)
    arrays = [(a, frame.packed(a)), (b, frame.packed(b)), (node, result)]
    with (
        each_matrix(frame, node, arrays) as (matrix, right, out),
        _if_finite(matrix, n, out, n * k),
    ):
        factors, pivots, status = _lu(frame, matrix, n)
        with frame.code.when(status.load(element="i32").equals(0)):
            _transpose(right, columns, n, k)
            args = ("N", n, k, factors, n, pivots, columns, n, status)
            fortran(frame, "lapack", "dgetrs", args, 200 + n * n * k / 2)
            _transpose(columns, out, k, n)
    frame.put_packed(node, result)


def _from_pivots(frame: Frame, node: Node, a: Array, log: bool, sign: bool = False) -> None:
    """Multiply the pivots or their signs, or add the logarithms of their sizes."""
    code, n, result = frame.code, a.shape[-1], frame.allocate(node)
    with (
        each_matrix(frame, node, [(a, frame.packed(a)), (node, result)]) as (matrix, out),
        _if_finite(matrix, n, out, 1),
    ):
        factors, pivots, _ = _lu(frame, matrix, n)
        out.store(code.constant(0.0 if log else 1.0))
        with code.loop(0, n) as i:
            pivot = factors.offset(i * (n + 1)).load()
            if log:
                add_to(out, abs(pivot).intrinsic("log"))
            else:
                row = pivots.offset(i, "i32").load(element="i32").cast("sext", "i64")
                if sign:
                    pivot = (pivot > 0.0).select(1.0, (pivot < 0.0).select(-1.0, 0.0))
                out.store(out.load() * row.equals(i + 1).select(pivot, -pivot))
    frame.put_packed(node, result)


routine(determinant)(_from_pivots)
routine(determinant_sign)(lambda frame, node, a: _from_pivots(frame, node, a, False, sign=True))


@routine(eigh)
def _eigh(frame: Frame, node: Node, a: Array, lower: bool, scipy: bool) -> None:
    if scipy:  # Its routine is another, and may choose other signs.
        call_python(frame, node, a, lower=lower, scipy=scipy)
        return
    code, n, allocate = frame.code, a.shape[-1], frame.memory.allocate
    reals, integers = 1 + 64 * n + 2 * n * n, 3 + 5 * n
    result, vectors, values = frame.allocate(node), allocate(n * n), allocate(n)
    work = (allocate(reals), reals, allocate(integers), integers)
    with (
        each_matrix(frame, node, [(a, frame.packed(a)), (node, result)]) as (matrix, out),
        _if_finite(matrix, n, out, n * (n + 1)),
    ):
        status = code.variable(code.constant(0, "i32"))
        _transpose(matrix, vectors, n, n)
        args = ("V", "L" if lower else "U", n, vectors, n, values, *work, status)
        fortran(frame, "lapack", "dsyevd", args, 2000 + 3 * n**3)
        with code.when(status.load(element="i32").equals(0)):
            _transpose(vectors, out, n, n)
            copy(Stored.packed(values, (n,)), out.offset(n * n))
    frame.put_packed(node, result)
