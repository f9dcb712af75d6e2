"""The order in which integers are summed out: in rounds, each of many that share no table."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ppl.summing.limits import TooLarge, room_for
from ppl.summing.tables import equal_rows

# A round that would sum out less than this share takes integers with one more neighbour as well.
# That halves a long chain in each round, where taking its ends alone would take for ever.
_LEAST_SHARE = 1 / 4


def layers_of(scopes: Sequence[np.ndarray], sizes: np.ndarray) -> list[np.ndarray]:
    """Return groups of steps that can be taken at once, and whose tables have one shape.

    A step is a row: the integer to sum out, and then those that share its table by that time.
    """
    neighbours: dict[int, set[int]] = defaultdict(set)
    for table in scopes:
        for scope in np.unique(table, axis=0).tolist() if table.shape[1] > 1 else ():
            for integer in scope:
                neighbours[integer].update(scope)
    for integer, others in neighbours.items():
        others.remove(integer)
    alone = np.setdiff1d(np.flatnonzero(sizes > 1), list(neighbours))
    layers = [alone[members, None] for _, members in equal_rows(sizes[alone, None])]
    room, lengths = room_for(len(neighbours)), sizes.tolist()
    while neighbours:
        alike = defaultdict(list)
        for step in _round(neighbours):
            alike[tuple(lengths[i] for i in step)].append(step)
        for shape, steps in alike.items():
            room -= math.prod(shape) * len(steps)
            if room < 0:
                raise TooLarge(np.unique(steps))
            layers.append(np.array(steps))
    return layers


def _round(neighbours: dict[int, set[int]]) -> Iterator[list[int]]:
    """Remove integers with few neighbours, no two of which are neighbours, and yield the steps."""
    degrees = {integer: len(others) for integer, others in neighbours.items()}
    most = max(1, min(degrees.values()))
    if sum(degree <= most for degree in degrees.values()) < _LEAST_SHARE * len(degrees):
        most += 1
    waiting: set[int] = set()
    for integer in sorted(
        (i for i in degrees if degrees[i] <= most), key=lambda i: (degrees[i], -i)
    ):
        if integer not in waiting:
            others = neighbours.pop(integer)
            waiting |= others
            for other in others:
                neighbours[other] |= others
                neighbours[other] -= {integer, other}
            yield [integer, *sorted(others)]
