"""Rules that use the data, which is known when compiling, to shorten sums over its rows.

They are exact to rounding. The environment variable TILDE_PPL_DATA_REWRITES=0 turns them off.
"""

import os

import numpy as np

from ppl.compiler.rewriting.affine import same_norm
from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Rules, rebuilt
from ppl.compiler.rewriting.exactness import exact_nodes
from ppl.compiler.rewriting.rows import Select, as_table, equal_rows, within
from ppl.primitives import elementwise
from ppl.primitives.core import Array, Shape, size_of
from ppl.primitives.elementwise import Elementwise, add, divide, square, subtract
from ppl.primitives.graph import Graph, Node, is_a
from ppl.primitives.structure import broadcasted, gather, reduce_sum, total

DATA = Rules(SIMPLIFY)

_FEWEST_ROWS = 32
# With fewer rows a table gains too little, and with more its copy of the data takes too much room.
_TABULATED = range(400, 200_000)
# The other functions cost much more than to gather a result and scatter its derivative.
_CHEAP = {x for x in vars(elementwise).values() if isinstance(x, Elementwise)} - {elementwise.power}


def with_data_reduced(graph: Graph) -> Graph:
    setting = os.environ.get("TILDE_PPL_DATA_REWRITES", os.environ.get("PPL_DATA_REWRITES"))
    rules = SIMPLIFY if setting == "0" else DATA
    # The gradient's sums run over the same rows, so to search them too would find nothing.
    return rebuilt(graph, rules, exact_nodes(graph.outputs), later=SIMPLIFY)


@DATA.on(reduce_sum, loose=True)
def _sum_over_rows(node: Node, x: Node, axes: Shape) -> Array:
    if node.size > 1 or x.size < _FEWEST_ROWS:
        return None
    if is_a(x, square):
        z = x.args[0]
        residual, scale = z.args if is_a(z, divide) else (z, np.float64(1))
        for rewrite in (_linear_gaussian, _gaussian_by_group):
            if (result := rewrite(z, residual, scale)) is not None:
                return result
    if found := equal_rows(x, [x]):
        firsts, groups = found
        return total(Select(x.size)(x, firsts) * np.bincount(groups).astype(float))
    if x.size in x.shape and x.size in _TABULATED and (table := as_table(x)) is not None:
        return total(broadcasted(Select(x.size)(x, table), table.shape))
    return None


@DATA.on(Elementwise, loose=True)
def _once_for_equal_rows(node: Node, *args: Array) -> Array:
    """Spare a dear function its repeats, as in `gammaln(counts + dispersion)`."""
    if (
        node.primitive not in _CHEAP
        and node.size >= _FEWEST_ROWS
        and (found := equal_rows(node, list(args)))
    ):
        firsts, groups = found
        distinct = [Select(node.size)(x, within(x, node, firsts)) for x in args]
        return gather(
            broadcasted(node.primitive(*distinct), firsts.shape), groups.reshape(node.shape)
        )
    return None


def _linear_gaussian(z: Node, residual: Array, scale: Array) -> Array:
    """Shorten `sum((residual / scale) ** 2)` where the residuals are affine."""
    long, scale = (residual, scale) if size_of(scale) == 1 else (z, 1.0)
    short = same_norm(long)
    return None if short is None else total(square(short / scale))


def _gaussian_by_group(z: Node, residual: Array, scale: Array) -> Array:
    """Replace observations that share a mean and a scale by their average and their spread."""
    data, rest = _split_constant(residual)
    if not np.isfinite(data).all() or not (found := equal_rows(z, [rest, scale])):
        return None
    firsts, groups = found
    data, counts = np.broadcast_to(data, z.shape).ravel(), np.bincount(groups)
    # Measured from each group's first value, so that a large offset costs no digits.
    shifted = data - data[firsts][groups]
    average = np.bincount(groups, shifted) / counts
    unit = np.abs(shifted).max() or 1.0  # Squares of the data itself might underflow.
    spread = np.bincount(groups, ((shifted - average[groups]) / unit) ** 2)
    select = Select(z.size)
    rest, scale = (select(x, within(x, z, firsts)) for x in (rest, scale))
    between = (data[firsts] + rest + average) * np.sqrt(counts)
    inside = unit * np.sqrt(spread if size_of(scale) > 1 else spread.sum())
    return total(square(between / scale)) + total(square(inside / scale))


def _split_constant(x: Array, depth: int = 8) -> tuple[Array, Array]:
    """Return the constant terms of a sum, and the others."""
    if not depth or not is_a(x, add, subtract):
        return (np.float64(0), x) if isinstance(x, Node) else (x, np.float64(0))
    constants, others = zip(*(_split_constant(term, depth - 1) for term in x.args), strict=True)
    return x.primitive(*constants), x.primitive(*others)
