"""Rules that leave only what is quick to run. They come after differentiation."""

import functools
import math

import numpy as np

from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Rules, rebuilt
from ppl.primitives.core import Array, Shape, add_all, size_of
from ppl.primitives.elementwise import Elementwise, add, divide, maximum, multiply, square
from ppl.primitives.graph import Graph, Node, ancestors, is_a
from ppl.primitives.linalg import matmul
from ppl.primitives.structure import (
    concatenate,
    cumsum,
    gather,
    picked,
    positions,
    reduce_max,
    reduce_sum,
    reshape,
    reshaped,
    scatter,
    total,
)

# Arrays this small live in scalar registers.
TINY = 4
# A data matrix this narrow is read a column at a time, in the loop that uses its product.
_NARROW = 32
# Products with more multiplications than these go to BLAS.
_BLAS_MATRIX, _BLAS_VECTOR = 8_000, 50_000


def in_scalars(most: int) -> Rules:
    """Return rules that take apart arrays of up to `most` elements. They keep derivatives."""
    rules = Rules(SIMPLIFY)

    @rules.on(Elementwise)
    def elementwise(node: Node, *args: Array) -> Array:
        if not 1 < node.size <= most:
            return None
        columns = [_elements(x, np.broadcast_to(positions(x.shape), node.shape)) for x in args]
        return reshaped(concatenate(*map(node.primitive, *columns)), node.shape)

    @rules.on(reduce_sum, reduce_max)
    def reduction(node: Node, x: Node, axes: Shape) -> Array:
        if x.size > most:
            return None
        rows = np.moveaxis(positions(x.shape), axes, range(-len(axes), 0)).reshape(node.size, -1)
        combine = add if node.primitive is reduce_sum else maximum
        results = [functools.reduce(combine, _elements(x, row)) for row in rows]
        return reshaped(concatenate(*results), node.shape)

    @rules.on(matmul)
    def product(node: Node, a: Array, b: Array) -> Array:
        if max(node.size, a.size, b.size) > most:
            return None
        left, right = np.broadcast_arrays(
            positions(a.shape)[..., None, :], positions(b.shape).mT[..., None, :, :]
        )
        terms = list(map(multiply, _elements(a, left), _elements(b, right)))
        inner = a.shape[-1]
        sums = [add_all(terms[start : start + inner]) for start in range(0, len(terms), inner)]
        return reshaped(concatenate(*sums), node.shape)

    return rules


def _elements(x: Array, index: np.ndarray) -> list[Array]:
    whole = x.args[0] if is_a(x, reshape) else x
    if is_a(whole, concatenate) and len(whole.args) == whole.size:  # It is apart already.
        return [reshaped(whole.args[position], ()) for position in index.flat]
    return [gather(x, position) for position in index.flat]


SCALARS = in_scalars(TINY)
LOWER = Rules(SCALARS)


def lowered(graph: Graph, exact: set[Node]) -> Graph:
    """Return an equal graph that the emitter can handle. `exact` is from `exact_nodes`."""
    nodes = ancestors(graph.outputs, graph.inputs)
    # The quotient that is worth a reciprocal is a standardised residual, which is then squared.
    residuals = {node.args[0] for node in nodes if is_a(node, square)} - exact
    return rebuilt(graph, LOWER, exact | {n for n in nodes if is_a(n, divide)} - residuals)


@LOWER.on(divide, loose=True)
def _times_the_reciprocal(node: Node, a: Array, b: Array) -> Array:
    is_cheap = b.size < node.size if isinstance(b, Node) else np.all(abs(b) > 1e-300)
    return a * divide(1.0, b) if is_cheap else None


@LOWER.on(Elementwise)
def expanded(node: Node, *args: Array) -> Array:
    return node.primitive.expansion and node.primitive.expansion(*args)


@LOWER.on(cumsum)
def _tiny_cumsum(node: Node, x: Node, reverse: bool) -> Array:
    if x.size > TINY:
        return None
    rows = positions(x.shape).reshape(-1, x.shape[-1])
    spans = [row[end:] if reverse else row[: end + 1] for row in rows for end in range(len(row))]
    return reshaped(concatenate(*[add_all(_elements(x, span)) for span in spans]), node.shape)


@LOWER.on(scatter)
def _scatter_as_gathers(node: Node, values: Array, index: Array, size: int) -> Array:
    """Where few values share a position, add the first of each, the second, and so on."""
    if isinstance(index, Node):
        return None
    index = np.ravel(index).astype(np.intp)
    counts = np.bincount(index, minlength=size)
    if size <= TINY and index.size <= 4 * TINY:
        sums = [add_all(_elements(values, np.flatnonzero(index == bin_))) for bin_ in range(size)]
        return concatenate(*[0.0 if part is None else part for part in sums])
    order, firsts = np.argsort(index, kind="stable"), np.cumsum(counts) - counts
    # Worthwhile only for slices, whose gathers are plain copies.
    if counts.max() > 3 or np.count_nonzero(np.diff(index) != 1) > 32:
        return None
    padded, layers = concatenate(values, np.zeros(size)), []
    for rank in range(counts.max()):
        sources = np.where(
            counts > rank, order.take(firsts + rank, mode="clip"), index.size + np.arange(size)
        )
        layers.append(picked(padded, sources))
    return add_all(layers)


@LOWER.on(matmul)
def _product_as_loops(node: Node, a: Array, b: Array) -> Array:
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    if not isinstance(a, Node) and len(node.shape) == 2 and columns == 1:
        if inner <= _NARROW:
            return reshaped(
                add_all([a[:, j] * gather(b, np.intp(j)) for j in range(inner)]), node.shape
            )
        if rows <= _NARROW:
            vector = reshaped(b, (inner,))
            return reshaped(concatenate(*[total(row * vector) for row in a]), node.shape)
    if (
        math.prod((rows, inner, columns)) > (_BLAS_VECTOR if 1 in (rows, columns) else _BLAS_MATRIX)
        and inner > 1
    ):
        return None
    if columns >= 8 and min(rows, inner) >= 4:  # enough for a tile of registers
        return None
    terms = reshaped(a, (*a.shape, 1)) * reshaped(b, (*b.shape[:-2], 1, inner, columns))
    return reshaped(reduce_sum(terms, axes=(-2,)), node.shape) if size_of(terms) else 0.0
