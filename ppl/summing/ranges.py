"""The values over which each integer is summed, from the bounds of its support."""

from collections.abc import Iterable

import numpy as np

from ppl.primitives.core import Array
from ppl.primitives.graph import Node
from ppl.summing.limits import LARGEST_ARRAY, TooLarge
from ppl.summing.pooling import NOT_FINITE, facts_of
from ppl.summing.tables import Ranges, Tabulator

# A bound may depend on an integer whose own bound depends on another, and so on this far.
_DEEPEST = 6


def ranges_of(
    integers: Node, lower: Array, upper: Array, cutoffs: np.ndarray, variables: Iterable[slice]
) -> Ranges:
    """Return ranges that hold every value between the bounds, which are nodes or constants.

    An integer with no greatest value gets as many as its cutoff says. With a cutoff of zero, it is
    not summed.
    """
    ranges = Ranges(np.zeros(integers.size), np.zeros_like(cutoffs), np.zeros(integers.size, bool))
    variables = list(variables)
    for depth in range(_DEEPEST + 1):
        if not (is_left := (cutoffs > 0) & (ranges.sizes == 0)).any():
            return ranges
        tabulator = Tabulator(integers, ranges)
        least = facts_of(tabulator.grid(lower).values).min(axis=0)
        bounds = facts_of(tabulator.grid(upper).values)
        greatest = np.where(bounds == NOT_FINITE, np.inf, bounds).max(axis=0)
        is_ready = is_left & np.isfinite(least)
        if (is_known := is_ready & ~np.isnan(greatest)).any() and depth < _DEEPEST - 1:
            is_ready = is_known  # The others' bounds may follow from these.
        is_open = is_ready & ~np.isfinite(greatest)
        counts = np.where(is_open, cutoffs, np.clip(greatest - least + 1, 1, 2 * LARGEST_ARRAY))
        sizes = np.where(is_ready, counts, 0).astype(int)
        for span in variables:
            sizes[span] = _padded(sizes[span])
        ranges = Ranges(
            np.where(is_ready, least, ranges.lower), ranges.sizes + sizes, ranges.is_cut | is_open
        )
    raise TooLarge(np.flatnonzero(is_left))


def _padded(sizes: np.ndarray) -> np.ndarray:
    """Round sizes up to powers of two if there are many, since each size takes code of its own.

    The extra values lie beyond the bounds, where the density is zero, so the sums are unchanged.
    """
    if len(np.unique(sizes)) <= 4:
        return sizes
    powers = 2 ** np.ceil(np.log2(np.maximum(sizes, 1))).astype(int)
    return np.where(sizes > 0, np.minimum(powers, sizes.max()), 0)
