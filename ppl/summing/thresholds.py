"""Terms that only ask on which side of a threshold an integer lies, as at a change point.

Trying n values in each of n terms would take n² work. But each term has just two values, so
running totals from both ends give the whole table.
"""

import numpy as np

from ppl.primitives.core import Array, add_all
from ppl.primitives.elementwise import less, less_equal
from ppl.primitives.graph import Node, ancestors, is_a, substitute
from ppl.primitives.structure import cumsum, gather, positions, reshaped, total
from ppl.summing.dependence import NOTHING
from ppl.summing.limits import TooLarge
from ppl.summing.pooling import facts_of, whole
from ppl.summing.steps import added_up
from ppl.summing.tables import Grid, Ranges, Tabulator

# With fewer values than this, trying them all is as quick.
_FEWEST_VALUES = 8


def grid_by_thresholds(tabulator: Tabulator, x: Node) -> Grid | None:
    """Return the total of the terms `x` for each integer, or None if they are not of this kind."""
    sets = tabulator.sets(x)
    members = np.unique(sets[sets != NOTHING])
    size = int(tabulator.ranges.sizes[members].max())
    if size < _FEWEST_VALUES or sets.shape[-1] > 1:
        return None
    # Flag (i, j) says that member i has reached its value number j.
    flags = x.trace.input((len(members) * (size + 1),))  # type: ignore[attr-defined]
    if (terms := _with_flags(tabulator, x, flags, members, size)) is None:
        return None
    ranges = Ranges(np.zeros(flags.size), np.full(flags.size, 2), np.zeros(flags.size, bool))
    flagged = Tabulator(flags, ranges, tabulator.pooling)
    try:
        found = list(flagged.grid(terms).tables(ranges.sizes, np.zeros_like(ranges.sizes)))
    except TooLarge:
        return None
    if flagged.suspects or any(scopes.shape[1] > 1 for _, scopes in found):
        return None
    sides = [added_up(values, scopes[:, 0], flags.size) for values, scopes in found if scopes.size]
    if not sides:
        return None
    off, on = (gather(whole(sides[0]), cells) for cells in positions((2, len(members), size + 1)))
    cells = positions(on.shape).T
    # At each value of an integer, the flags up to that value are on, and those after it are off.
    reached = gather(cumsum(on, reverse=False), cells[:-1])
    table = reached + gather(cumsum(off, reverse=True), cells[1:])
    rest = [whole(total(values)) / len(members) for values, scopes in found if not scopes.size]
    table = tabulator.pooling.lift(reshaped(add_all([table, *rest]), (size, len(members))))
    return Grid(table, members[:, None], np.ones((len(members), 1), int))


def _with_flags(
    tabulator: Tabulator, x: Node, flags: Node, members: np.ndarray, size: int
) -> Array | None:
    """Return `x` as a function of the flags, if the integers reach it through comparisons alone."""
    changing = [node for node in ancestors([x]) if tabulator.changes(node)]
    values: dict[Node, Array] = {node: node for node in ancestors([x])}
    for node in changing:
        args = substitute(node.args, values)
        if node.primitive and all(arg is not None for arg in args):
            values[node] = node.primitive(*args, **node.params)
        elif is_a(node, less, less_equal) and (found := _threshold(tabulator, node)):
            integers, turns, is_rising = found
            rows = np.searchsorted(members, integers).clip(max=len(members) - 1)
            flag = gather(flags, rows * (size + 1) + turns.clip(0, size))
            values[node] = flag if is_rising else 1.0 - flag
        else:
            values[node] = None
    return values[x]


def _threshold(tabulator: Tabulator, test: Node) -> tuple[np.ndarray, np.ndarray, bool] | None:
    """Describe a comparison of integers with data, or return None if it is anything else.

    The result is each element's integer, the number of the value at which the answer changes, and
    whether it changes to true.
    """
    is_rising = isinstance(test.args[1], Node)
    data, moving = test.args if is_rising else test.args[::-1]
    if isinstance(data, Node) or moving.size == test.size or not np.isfinite(data).all():
        return None
    sets = tabulator.sets(moving)
    if sets.shape[-1] > 1 or (sets == NOTHING).any():
        return None
    rows = facts_of(tabulator.grid(moving).values)
    steps = np.minimum(np.arange(len(rows))[:, None], tabulator.ranges.sizes[sets.ravel()] - 1)
    if not (rows == np.floor(rows[0]) + steps).all():
        return None
    passes = is_a(test, less) == is_rising  # It turns beyond the datum, and not at it.
    turns = (np.floor(data) + 1 if passes else np.ceil(data)) - rows[0].reshape(moving.shape)
    return np.broadcast_to(sets[..., 0], test.shape), turns.astype(np.intp), is_rising
