"""Rules that leave only what is quick to run. They come after differentiation."""

import functools
import math
from collections import Counter

import numpy as np

from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder, Rules
from ppl.primitives.core import Array, Shape, add_all, size_of
from ppl.primitives.elementwise import (
    Elementwise,
    Predicate,
    add,
    divide,
    floor,
    fmod,
    maximum,
    rint,
)
from ppl.primitives.graph import Graph, Node, ancestors, is_a, substitute
from ppl.primitives.linalg import matmul
from ppl.primitives.structure import (
    concatenate,
    cumsum,
    gather,
    picked,
    positions,
    reduce_max,
    reduce_sum,
    reshaped,
    scatter,
    total,
)

LOWER = Rules(SIMPLIFY)

# Arrays this small live in scalar registers.
TINY = 4
# A data matrix this narrow is read a column at a time, in the loop that uses its product.
_NARROW = 32
# Products with more multiplications than these go to BLAS.
_BLAS_MATRIX, _BLAS_VECTOR = 8_000, 50_000


def lowered(graph: Graph) -> Graph:
    """Return an equal graph that the emitter can handle."""
    nodes = ancestors(graph.outputs, graph.inputs)
    # A last digit matters to whatever is rounded or compared: 49 * (1 / 49) is less than 1.
    # The last digit of a sum is uncertain in any case, and a test for NaN does not care.
    jumps = [node for node in nodes if _is_jump(node)]
    exact = set(ancestors(jumps, [*graph.inputs, *(n for n in nodes if is_a(n, reduce_sum))]))
    uses = Counter(n.args[1] for n in nodes if is_a(n, divide) and isinstance(n.args[1], Node))
    builder = Builder(LOWER)
    values: dict[Node, Array] = {node: builder.input(node.shape) for node in graph.inputs}
    for node in nodes:
        args = substitute(node.args, values)
        if node.primitive is divide and node not in exact and _is_reused_divisor(node, uses):
            values[node] = args[0] * divide(1.0, args[1])
        else:
            values[node] = node.primitive(*args, **node.params)
    return Graph(substitute(graph.inputs, values), substitute(graph.outputs, values))


def _is_jump(node: Node) -> bool:
    if isinstance(node.primitive, Predicate):
        return node.args[0] is not node.args[-1]
    return is_a(node, floor, rint, fmod)


def _is_reused_divisor(quotient: Node, uses: Counter[Node]) -> bool:
    divisor = quotient.args[1]
    if isinstance(divisor, Node):
        return divisor.size < quotient.size or (uses[divisor] > 1 and divisor.size > TINY)
    return bool(np.all(abs(divisor) > 1e-300))


def _elements(x: Array, index: np.ndarray) -> list[Array]:
    return [gather(x, position) for position in index.flat]


@LOWER.on(Elementwise)
def _elementwise(node: Node, *args: Array) -> Array:
    if node.primitive.expansion:
        return node.primitive.expansion(*args)
    if 1 < node.size <= TINY:
        columns = [_elements(x, np.broadcast_to(positions(x.shape), node.shape)) for x in args]
        return reshaped(concatenate(*map(node.primitive, *columns)), node.shape)
    return None


@LOWER.on(reduce_sum, reduce_max)
def _tiny_reduction(node: Node, x: Node, axes: Shape) -> Array:
    if x.size > TINY:
        return None
    rows = np.moveaxis(positions(x.shape), axes, range(-len(axes), 0)).reshape(node.size, -1)
    combine = add if node.primitive is reduce_sum else maximum
    return reshaped(
        concatenate(*[functools.reduce(combine, _elements(x, row)) for row in rows]), node.shape
    )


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
    terms = reshaped(a, (*a.shape, 1)) * reshaped(b, (*b.shape[:-2], 1, inner, columns))
    return reshaped(reduce_sum(terms, axes=(-2,)), node.shape) if size_of(terms) else 0.0
