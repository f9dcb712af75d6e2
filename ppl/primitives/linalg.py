"""Matrix primitives. They work on the last two axes, and broadcast the others."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distributions import special
from ppl.primitives.core import Array, Primitive, Shape, Value, add_all, align, broadcast_shapes
from ppl.primitives.elementwise import chain, isfinite, not_equal, where
from ppl.primitives.structure import picked, positions, reduce_sum


def transposed(x: Array) -> Array:
    """Swap the last two axes."""
    if isinstance(x, Value):
        return picked(x, positions(x.shape).swapaxes(-1, -2))
    return x.swapaxes(-1, -2)


def _lower(x: Array, diagonal: float = 1.0) -> Array:
    """Keep the lower triangle, with the diagonal scaled."""
    n = x.shape[-1]
    return chain(x, np.tri(n, k=-1) + diagonal * np.eye(n))


def _finite_part(x: Array) -> Array:
    """Replace NaN and infinities by zero."""
    if not isinstance(x, Value) and np.isfinite(x.sum()):
        return x
    return where(isfinite(x), x, 0.0)


def if_used(cotangent: Array, result: Array) -> Array:
    """Zero the result for each matrix whose cotangent is zero, in case it is NaN."""
    return where(reduce_sum(not_equal(cotangent, 0.0), axes=(-2, -1)), result, 0.0)


class Matmul(Primitive):
    """The matrix product."""

    def evaluate(self, a: Array, b: Array) -> Array:
        return np.matmul(a, b)

    def shape(self, a: Array, b: Array) -> Shape:
        return (*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])

    def jvp(self, tangents: Sequence[Array], output: Array, a: Array, b: Array) -> Array:
        rank = len(output.shape)
        left, right = tangents
        return add_all(
            [
                None if left is None else matmul(align(left, rank), b),
                None if right is None else matmul(a, align(right, rank)),
            ]
        )

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], output: Array, a: Array, b: Array
    ) -> list[Array]:
        # Rows that hold NaN must not spoil the gradient when `where` drops their results.
        # Where it keeps them, the value is not finite either, so nothing is hidden.
        if isinstance(output, Value) or not np.vdot(output, output) < np.inf:
            a, b = _finite_part(a), _finite_part(b)
        return [
            matmul(cotangent, transposed(b)) if wanted[0] else None,
            matmul(transposed(a), cotangent) if wanted[1] else None,
        ]


class CholeskyFactor(Primitive):
    """The lower factor, read from the lower triangle alone; all NaN if there is none."""

    def evaluate(self, a: Array) -> Array:
        return special.cholesky(a)

    def shape(self, a: Array) -> Shape:
        return a.shape

    def jvp(self, tangents: Sequence[Array], factor: Array, a: Array) -> Array:
        half = _lower(tangents[0], 0.5)
        whitened = half + transposed(half)
        for _ in range(2):
            whitened = transposed(solve_lower(factor, whitened, transpose=False))
        return matmul(factor, _lower(whitened, 0.5))

    def vjp(self, cotangent: Array, wanted: Sequence[bool], factor: Array, a: Array) -> list[Array]:
        inner = _lower(matmul(transposed(factor), _lower(cotangent)), 0.5)
        inner = solve_lower(
            factor, transposed(solve_lower(factor, inner, transpose=True)), transpose=True
        )
        return [if_used(cotangent, _lower(inner + transposed(inner), 0.5))]


class SolveLower(Primitive):
    """Solve `lower @ x = b`, or with `lower` transposed. Its upper triangle is not read."""

    def evaluate(self, lower: Array, b: Array, transpose: bool) -> Array:
        return special.solve_triangular(lower, b, transpose=transpose)

    def shape(self, lower: Array, b: Array, transpose: bool) -> Shape:
        return matmul.shape(lower, b)

    def jvp(
        self, tangents: Sequence[Array], x: Array, lower: Array, b: Array, transpose: bool
    ) -> Array:
        of_lower, of_b = (None if t is None else align(t, len(x.shape)) for t in tangents)
        if of_lower is not None:
            of_lower = -matmul(transposed(_lower(of_lower)) if transpose else _lower(of_lower), x)
        return solve_lower(lower, add_all([of_lower, of_b]), transpose=transpose)

    def vjp(
        self,
        cotangent: Array,
        wanted: Sequence[bool],
        x: Array,
        lower: Array,
        b: Array,
        transpose: bool,
    ) -> list[Array]:
        of_b = if_used(cotangent, solve_lower(lower, cotangent, transpose=not transpose))
        if not wanted[0]:
            return [None, of_b]
        x = _finite_part(x)
        left, right = (x, of_b) if transpose else (of_b, x)
        return [-_lower(matmul(left, transposed(right))), of_b]


matmul = Matmul("matmul")
cholesky = CholeskyFactor("cholesky")
solve_lower = SolveLower("solve_lower")
