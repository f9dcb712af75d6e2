"""Products by a constant sparse matrix whose rows are long runs, as in a convolution.

They arrive as a gather, a product and a scatter, each of which takes an element at a time.
"""

import numpy as np

from ppl.compiler.rewriting.lowering import LOWER
from ppl.primitives.core import Array, Primitive, Shape
from ppl.primitives.elementwise import multiply
from ppl.primitives.graph import Node, is_a
from ppl.primitives.structure import concatenate, gather, scatter

_FEWEST_ENTRIES, _SHORTEST_RUNS, _LONGEST_RUN = 1000, 12, 4096
# A run's last vector may overhang by this much.
_MARGIN = np.zeros(16)


class Bands(Primitive):
    """For each row of `runs`, add `weights[start:stop] @ x[start + shift : stop + shift]`."""

    def evaluate(self, x: Array, weights: Array, runs: Array, size: int) -> Array:
        result = np.zeros(size)
        for start, stop, shift, target in np.asarray(runs, np.intp):
            result[target] += weights[start:stop] @ x[start + shift : stop + shift]
        return result

    def shape(self, x: Array, weights: Array, runs: Array, size: int) -> Shape:
        return (size,)


bands = Bands("bands", listed=False)


@LOWER.on(scatter)
def _as_bands(node: Node, terms: Array, targets: Array, size: int) -> Array:
    if not is_a(terms, multiply) or terms.size < _FEWEST_ENTRIES or not is_a(terms.args[0], gather):
        return None
    (x, origins), weights = terms.args[0].args, terms.args[1]
    if any(isinstance(table, Node) for table in (origins, weights, targets)):
        return None
    origins, weights = (np.broadcast_to(table, terms.shape).ravel() for table in (origins, weights))
    origins, targets = origins.astype(np.intp), np.ravel(targets).astype(np.intp)
    if any(np.count_nonzero(np.bincount(t)) * _SHORTEST_RUNS > t.size for t in (origins, targets)):
        return None  # Its rows or its columns are short.
    # The elements of `x` are put in the order in which the rows first read them.
    order = np.argsort(targets, kind="stable")
    read, firsts, columns = np.unique(origins[order], return_index=True, return_inverse=True)
    arranged = np.argsort(firsts)
    columns = np.argsort(arranged)[columns]
    within = np.lexsort((columns, targets[order]))
    order, columns = order[within], columns[within]
    breaks = np.r_[True, (np.diff(targets[order]) != 0) | (np.diff(columns) != 1)]
    breaks[::_LONGEST_RUN] = True  # So that chunks with equally many runs have about equal work.
    starts = np.flatnonzero(breaks)
    if len(starts) * _SHORTEST_RUNS > terms.size:
        return None
    stops = np.r_[starts[1:], terms.size]
    runs = np.column_stack([starts, stops, columns[starts] - starts, targets[order[starts]]])
    x = concatenate(gather(x, read[arranged]), _MARGIN)
    return bands(x, np.r_[weights[order], _MARGIN], runs, size=size)
