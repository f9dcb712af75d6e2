"""Primitives for general matrices. Like those of `linalg.py`, they work on the last two axes.

None raises: a matrix that is not finite, or that has no answer, gives NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.primitives.core import Array, Primitive, Shape, add_all, align, broadcast_shapes
from ppl.primitives.elementwise import absolute, chain, divide, less, stop_gradient, where
from ppl.primitives.linalg import if_used, matmul, transposed
from ppl.primitives.structure import (
    concatenate,
    picked,
    positions,
    reduce_max,
    reduce_sum,
    starts_of,
)

_MATRIX_AXES = (-2, -1)
# Eigenvalues that are this close, for their size, count as equal.
_TIE = 1e-11
# A part of a derivative that is this small, beside its largest part, counts as zero.
_NEGLIGIBLE = 1e-7


class MatrixFunction(Primitive):
    """A primitive computed by a library routine that takes stacks of matrices, and may raise."""

    def routine(self, *args: Any, **params: Any) -> np.ndarray:
        raise NotImplementedError

    def evaluate(self, *args: Array, **params: Any) -> Array:
        shape = self.shape(*args, **params)
        if np.isfinite(args[0]).all():
            try:
                return np.reshape(self.routine(*args, **params), shape)
            except np.linalg.LinAlgError:
                pass
        result = np.full(shape, np.nan)
        if len(shape) > 2:  # One bad matrix must not spoil the others.
            stacks = [np.broadcast_to(x, shape[:-2] + x.shape[-2:]) for x in args]
            for index in np.ndindex(shape[:-2]):
                result[index] = self.evaluate(*(x[index] for x in stacks), **params)
        return result


def _product(*matrices: Array) -> Array:
    return matrices[0] if len(matrices) == 1 else matmul(matrices[0], _product(*matrices[1:]))


class LinearSolve(MatrixFunction):
    """Solve `a @ x = b`, by LU factorisation."""

    def routine(self, a: Array, b: Array) -> np.ndarray:
        return np.linalg.solve(a, b)

    def shape(self, a: Array, b: Array) -> Shape:
        return matmul.shape(a, b)

    def jvp(self, tangents: Sequence[Array], x: Array, a: Array, b: Array) -> Array:
        of_a, of_b = (None if t is None else align(t, len(x.shape)) for t in tangents)
        return solve(a, add_all([None if of_a is None else -matmul(of_a, x), of_b]))

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], x: Array, a: Array, b: Array
    ) -> list[Array]:
        of_b = if_used(cotangent, solve(transposed(a), cotangent))
        return [if_used(cotangent, -matmul(of_b, transposed(x))) if wanted[0] else None, of_b]


def inverse(a: Array) -> Array:
    return solve(a, np.eye(a.shape[-1]))


class Determinant(MatrixFunction):
    """The determinant, or the logarithm of its size, as a 1 by 1 matrix."""

    def routine(self, a: Array, log: bool) -> np.ndarray:
        return np.linalg.slogdet(a)[1] if log else np.linalg.det(a)

    def shape(self, a: Array, log: bool) -> Shape:
        return (*a.shape[:-2], 1, 1)

    def _slopes(self, output: Array, a: Array, log: bool) -> Array:
        return transposed(inverse(a)) if log else output * transposed(inverse(a))

    def jvp(self, tangents: Sequence[Array], output: Array, a: Array, log: bool) -> Array:
        return reduce_sum(chain(tangents[0], self._slopes(output, a, log)), axes=_MATRIX_AXES)

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], output: Array, a: Array, log: bool
    ) -> list[Array]:
        return [chain(cotangent, self._slopes(output, a, log))]


class Eigh(MatrixFunction):
    """A symmetric matrix's eigenvectors, with their eigenvalues as one more row at the end.

    The signs of the vectors depend on the library and the triangle it reads, so both are settings.
    """

    def routine(self, a: Array, lower: bool, scipy: bool) -> np.ndarray:
        if not scipy:
            values, vectors = np.linalg.eigh(a, "L" if lower else "U")
        else:
            from scipy.linalg import eigh

            values, vectors = np.vectorize(
                lambda matrix: eigh(matrix, lower=lower), signature="(n,n)->(n),(n,n)"
            )(a)
        return np.concatenate([vectors, values[..., None, :]], -2)

    def shape(self, a: Array, **params: bool) -> Shape:
        return (*a.shape[:-2], a.shape[-1] + 1, a.shape[-1])

    def _parts(self, packed: Array) -> tuple[Array, Array]:
        index = positions(packed.shape)
        return picked(packed, index[..., :-1, :]), picked(packed, index[..., -1:, :])

    def _over_gaps(self, x: Array, whole: Array, values: Array) -> Array:
        """Divide by the gaps between eigenvalues, which gives how much two vectors mix.

        A gap that is mostly rounding would give a number that means nothing. Those vectors count
        as not mixing if `x` there is no more than the rounding of `whole`, and otherwise give NaN.
        """
        gaps = values - transposed(values)
        apart = less(_TIE * absolute(values), absolute(gaps))
        rounding = _NEGLIGIBLE * reduce_max(absolute(whole), axes=_MATRIX_AXES)
        if_tied = where(less(rounding, absolute(x)), np.nan, 0.0)
        mixing = where(apart, chain(x, divide(1.0, gaps)), if_tied)
        return chain(mixing, 1 - np.eye(values.shape[-1]))

    def jvp(self, tangents: Sequence[Array], output: Array, a: Array, **params: bool) -> Array:
        vectors, values = self._parts(output)
        rotated = _product(transposed(vectors), tangents[0], vectors)
        # Exact symmetry keeps the change a rotation, however large the couplings.
        rotated = (rotated + transposed(rotated)) * 0.5
        of_vectors = matmul(vectors, self._over_gaps(rotated, rotated, values))
        of_values = reduce_sum(chain(rotated, np.eye(a.shape[-1])), axes=(-2,))
        return blocks([[of_vectors], [of_values]])

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], output: Array, a: Array, **params: bool
    ) -> list[Array]:
        (vectors, values), (of_vectors, of_values) = self._parts(output), self._parts(cotangent)
        overlaps = matmul(transposed(vectors), of_vectors)
        # This is zero between tied vectors if the result does not depend on how they are chosen.
        turns = (overlaps - transposed(overlaps)) * 0.5
        inner = self._over_gaps(turns, overlaps, values) + chain(of_values, np.eye(a.shape[-1]))
        return [if_used(cotangent, _product(vectors, inner, transposed(vectors)))]


def blocks(rows: list[list[Array]]) -> Array:
    """Join matrices as `np.block` does, broadcasting their stacks."""
    pieces = [piece for row in rows for piece in row]
    stack = broadcast_shapes(*(piece.shape[:-2] for piece in pieces))
    numbers = (
        np.broadcast_to(start + positions(piece.shape), stack + piece.shape[-2:])
        for piece, start in zip(pieces, starts_of(pieces), strict=True)
    )
    return picked(concatenate(*pieces), np.block([[next(numbers) for _ in row] for row in rows]))


class Pseudoinverse(MatrixFunction):
    """The Moore-Penrose inverse. Its derivative is for changes that keep the rank."""

    def routine(self, a: Array, cutoff: float) -> np.ndarray:
        return np.linalg.pinv(a, cutoff)

    def shape(self, a: Array, cutoff: float) -> Shape:
        return (*a.shape[:-2], a.shape[-1], a.shape[-2])

    def _change(self, change: Array, a: Array, p: Array) -> Array:
        """Golub and Pereyra's formula. With `a` and `p` transposed it is its own adjoint."""
        left = _product(p, transposed(p), transposed(change))
        right = _product(transposed(change), transposed(p), p)
        left, right = left - matmul(matmul(left, a), p), right - _product(p, a, right)
        return left + right - matmul(matmul(p, change), p)

    def jvp(self, tangents: Sequence[Array], output: Array, a: Array, cutoff: float) -> Array:
        return self._change(tangents[0], a, output)

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], output: Array, a: Array, cutoff: float
    ) -> list[Array]:
        return [if_used(cotangent, self._change(cotangent, transposed(a), transposed(output)))]


class Expm(MatrixFunction):
    """The matrix exponential."""

    def routine(self, a: Array) -> np.ndarray:
        from scipy.linalg import expm

        return expm(a)

    def shape(self, a: Array) -> Shape:
        return a.shape

    def _change(self, change: Array, a: Array) -> Array:
        """The derivative is a corner of the exponential of a matrix twice the size."""
        n = a.shape[-1]
        # A large change would call for so much scaling that nothing was left of `a`.
        size = stop_gradient(reduce_sum(absolute(change), axes=_MATRIX_AXES))
        size = where(less(1.0, size), size, 1.0)
        doubled = expm(blocks([[a, change / size], [np.zeros((n, n)), a]]))
        return size * picked(doubled, positions(doubled.shape)[..., :n, n:])

    def jvp(self, tangents: Sequence[Array], output: Array, a: Array) -> Array:
        return self._change(tangents[0], a)

    def vjp(self, cotangent: Array, wanted: Sequence[bool], output: Array, a: Array) -> list[Array]:
        return [if_used(cotangent, self._change(cotangent, transposed(a)))]


class Reference(MatrixFunction):
    """A result held constant, from which a composite takes its signs or its scaling."""

    differentiable = False

    def __init__(
        self, name: str, routine: Callable[[Array], Array], shape: Callable[[int, int], Shape]
    ) -> None:
        super().__init__(name)
        self.routine = routine  # type: ignore[method-assign, assignment]
        self._shape = shape

    def shape(self, a: Array) -> Shape:
        return a.shape[:-2] + self._shape(*a.shape[-2:])


solve = LinearSolve("solve")
determinant = Determinant("determinant")
eigh = Eigh("eigh")
pseudoinverse = Pseudoinverse("pseudoinverse")
expm = Expm("expm")
determinant_sign = Reference(
    "determinant_sign", lambda a: np.linalg.slogdet(a)[0], lambda rows, columns: (1, 1)
)
qr_triangle = Reference("qr_triangle", lambda a: np.linalg.qr(a, "r"), lambda m, n: (min(m, n), n))
left_singular_vectors = Reference(
    "left_singular_vectors", lambda a: np.linalg.svd(a, False)[0], lambda m, n: (m, min(m, n))
)
