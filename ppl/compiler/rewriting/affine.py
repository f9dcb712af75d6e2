"""Reducing a sum of squares of affine functions to a small triangular system, by QR."""

import math
from typing import NamedTuple

import numpy as np

from ppl.compiler.rewriting.rows import WIDEST, Walk
from ppl.primitives.core import Array, add_all
from ppl.primitives.elementwise import add, divide, multiply, subtract
from ppl.primitives.graph import Node, is_a
from ppl.primitives.linalg import matmul
from ppl.primitives.structure import concatenate, gather, reduce_sum, reshaped

# The factorisation takes this many rows at a time, and at most about a second in all.
_BLOCK, _MOST_WORK = 4096, 3e9
# Columns count as dependent below this ratio of singular values.
_DEPENDENT = 1e-8
# Up to this ratio of a fit's terms to a residual, the rounding of `R` is too small to matter.
_DWARFS = 1e5


class Term(NamedTuple):
    """In each row, a constant times one element of a node."""

    node: Node
    index: Array
    factor: Array


class AffineForm(NamedTuple):
    """In each row, a constant plus terms."""

    offset: Array
    terms: list[Term]

    def times(self, factor: Array) -> "AffineForm":
        return AffineForm(
            self.offset * factor, [t._replace(factor=t.factor * factor) for t in self.terms]
        )


class _Affine(Walk[AffineForm]):
    def constant(self, values: np.ndarray) -> AffineForm:
        return AffineForm(values, [])

    def opaque(self, node: Node, index: np.ndarray) -> AffineForm:
        return AffineForm(0.0, [Term(node, index if node.size > 1 else 0, 1.0)])

    def elementwise(self, node: Node, index: np.ndarray, args: list[AffineForm]) -> AffineForm:
        if is_a(node, add, subtract):
            return self._sum(
                node, index, [args[0], args[1].times(1.0 if is_a(node, add) else -1.0)]
            )
        if is_a(node, multiply, divide) and not args[1].terms:
            return args[0].times(args[1].offset if is_a(node, multiply) else 1 / args[1].offset)
        return self.opaque(node, index)

    def reduction(self, node: Node, index: np.ndarray, terms: list[AffineForm]) -> AffineForm:
        return self._sum(node, index, terms) if is_a(node, reduce_sum) else self.opaque(node, index)

    def product(self, matrix: np.ndarray, vector: Node, index: np.ndarray) -> AffineForm:
        return AffineForm(
            0.0, [Term(vector, j, column[index]) for j, column in enumerate(matrix.T)]
        )

    def _sum(self, node: Node, index: np.ndarray, forms: list[AffineForm]) -> AffineForm:
        terms = [term for form in forms for term in form.terms]
        if len(terms) > 4 * WIDEST:
            return self.opaque(node, index)
        return AffineForm(add_all([form.offset for form in forms]), terms)


def same_norm(x: Node) -> Array:
    """Return a much shorter vector with the same Euclidean norm at every point, or None.

    If `x = A @ theta + b`, it is `R @ [theta, 1]`, where `[A, b] = Q @ R`. Unlike the normal
    equations this does not square the condition number. But the rounding of `R` does not average
    out as that of the rows does, so under a large offset `theta` is measured from the best fit.
    """
    rows = x.size
    offset, terms = _Affine(rows)(x, np.arange(rows))
    used: dict[Node, np.ndarray] = {}
    for node, index, _ in terms:
        used.setdefault(node, np.zeros(node.size, bool))[index] = True
    counts = [int(mask.sum()) for mask in used.values()]
    width = sum(counts)
    if not width or 2 * width**2 > rows * len(terms) or rows * width**2 > _MOST_WORK:
        return None
    firsts = np.cumsum(counts) - counts
    columns = {
        node: first + np.cumsum(mask) - 1
        for (node, mask), first in zip(used.items(), firsts, strict=True)
    }

    def part(values: Array, start: int) -> Array:
        return values[start : start + _BLOCK] if np.ndim(values) else values

    def factorised(centre: np.ndarray | None) -> np.ndarray:
        """Return `R`, with the residuals at `centre` in place of `b` if there is one."""
        factor = np.zeros((0, width + 1))
        for start in range(0, rows, _BLOCK):
            block = np.zeros((min(_BLOCK, rows - start), width + 1))
            block[:, -1] = part(offset, start)
            for node, index, weight in terms:
                cells = np.arange(len(block)), columns[node][part(index, start)]
                block[cells] += part(weight, start)
            if not np.isfinite(block).all():
                return block
            if centre is not None:
                # The largest terms cancel first, so that they do not swallow the small ones.
                for j in np.argsort(-abs(centre * block[:, :-1]).max(axis=0)):
                    block[:, -1] += centre[j] * block[:, j]
            factor = np.asarray(np.linalg.qr(np.vstack([factor, block]), mode="r"))
        return factor

    factor = factorised(None)
    if not np.isfinite(factor).all() or (centre := _centre(factor, rows)) is None:
        return None
    theta = concatenate(*[gather(node, np.flatnonzero(mask)) for node, mask in used.items()])
    if centre.any():
        factor, theta = factorised(centre), theta - centre
    return (
        reshaped(matmul(factor[:, :-1], reshaped(theta, (width, 1))), (len(factor),))
        + factor[:, -1]
    )


def _centre(factor: np.ndarray, rows: int) -> np.ndarray | None:
    """Return the best fit if its terms dwarf its residuals, and otherwise zeros.

    None means that such a fit has dependent columns, so the data does not say where `theta` lies.
    """
    sizes = np.abs(factor[:, :-1]).max(axis=0)
    count, sizes = np.count_nonzero(sizes), np.where(sizes, sizes, 1.0)
    left, values, right = np.linalg.svd(factor[:, :-1] / sizes)
    parts = -left.T @ factor[:, -1]
    rank = np.count_nonzero(values > _DEPENDENT * values[0])
    noise = np.abs(parts[len(values) :]).sum() / math.sqrt(rows)
    if (np.abs(parts[rank : len(values)]) > 100 * noise).any():
        return None
    fit = parts[:rank] / values[:rank] @ right[:rank]
    if np.abs(fit).max() <= _DWARFS * noise:
        return np.zeros(len(fit))
    return fit / sizes if rank == count else None
