"""The order in which integers are summed out, with the fewest neighbours first.

A step is a row of integers: the one to sum out, and then those that share its table by that time.
Rounds of many steps come first. What is left, such as a long chain, is swept a step at a time.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl.summing.limits import MOST_PATTERNS, TooLarge, room_for
from ppl.summing.tables import equal_rows

# Each round takes code of its own, so it must sum out this share of the integers that are left.
_LEAST_SHARE = 1 / 8
# If the graph that is swept has parts of no more shapes than this, like parts go side by side.
_MOST_SHAPES = 3

Neighbours = dict[int, set[int]]
Step = list[int]
Axes = tuple[int, ...]


class Pattern(NamedTuple):
    """The `turns` of a sweep that run the same code. `steps` is shaped (turn, lane, integer).

    A turn reads the sums of the turns in its row of `sources`, which lie along these `axes`.
    """

    turns: np.ndarray
    steps: np.ndarray
    sources: np.ndarray
    axes: tuple[Axes, ...]


def order_of(
    scopes: Sequence[np.ndarray], sizes: np.ndarray
) -> tuple[list[np.ndarray], list[Pattern]]:
    """Return layers of steps of one shape that can be taken at once, and the sweep after them."""
    neighbours: Neighbours = defaultdict(set)
    for table in scopes:
        if table.shape[1] <= 1:
            continue
        for scope in np.unique(table, axis=0).tolist():
            for integer in scope:
                neighbours[integer].update(scope)
    for integer, others in neighbours.items():
        others.remove(integer)
    alone = np.setdiff1d(np.flatnonzero(sizes > 1), list(neighbours))
    layers = [alone[members, None] for _, members in equal_rows(sizes[alone, None])]
    room, lengths = room_for(len(neighbours)), sizes.tolist()

    def remove(integer: int) -> Step:
        nonlocal room
        others = neighbours.pop(integer)
        for other in others:
            neighbours[other] |= others
            neighbours[other] -= {integer, other}
        step = [integer, *sorted(others)]
        room -= math.prod(lengths[i] for i in step)
        if room < 0:
            raise TooLarge(np.array(step))
        return step

    while neighbours and len(chosen := _round(neighbours)) >= _LEAST_SHARE * len(neighbours):
        alike = defaultdict(list)
        for step in map(remove, chosen):
            alike[tuple(lengths[i] for i in step)].append(step)
        layers += map(np.array, alike.values())
    return layers, _patterns([remove(integer) for integer in _one_by_one(neighbours)], lengths)


def _round(neighbours: Neighbours) -> list[int]:
    """Choose integers with the fewest neighbours, no two of which are neighbours."""
    most = max(1, min(map(len, neighbours.values())))
    chosen, waiting = [], set()
    for integer in sorted((i for i in neighbours if len(neighbours[i]) <= most), reverse=True):
        if integer not in waiting:
            chosen.append(integer)
            waiting |= neighbours[integer]
    return chosen[::-1]


def _one_by_one(neighbours: Neighbours) -> Iterator[int]:
    """Yield the integer with the fewest neighbours, again and again, for the caller to remove.

    Among equals, a neighbour of one that was removed recently comes first, so a chain is followed.
    """
    heap = [(len(others), len(neighbours), -integer) for integer, others in neighbours.items()]
    heapq.heapify(heap)
    while neighbours:
        degree, _, negated = heapq.heappop(heap)
        if (others := neighbours.get(-negated)) is not None and len(others) == degree:
            yield -negated
            for other in others:
                heapq.heappush(heap, (len(neighbours[other]), len(neighbours), -other))


def _patterns(steps: list[Step], lengths: list[int]) -> list[Pattern]:
    """Put the steps of a sweep into turns, and group those."""
    shapes = _parts_by_shape(steps, lengths)
    side_by_side = len(shapes) <= _MOST_SHAPES
    found = defaultdict(list)
    start = 0
    for shape, parts in shapes.items():
        for lanes in [parts] if side_by_side else [[part] for part in parts]:
            for turn, (sizes, heard) in enumerate(shape):
                sources = [start + source for _, source in heard]
                key = sizes, len(lanes), tuple(axes for axes, _ in heard)
                found[key].append((start + turn, [part[turn] for part in lanes], sources))
            start += len(shape)
    if len(found) > MOST_PATTERNS:
        raise TooLarge(np.array([step[0] for step in steps]))
    patterns = []
    for (_, _, axes), members in found.items():
        turns, rows, origins = zip(*members, strict=True)
        patterns.append(Pattern(np.array(turns), np.array(rows), np.array(origins, int), axes))
    return patterns


# For each step of a part: its sizes, and the axes and the step of each sum that it reads.
PartShape = tuple[tuple[tuple[int, ...], tuple[tuple[Axes, int], ...]], ...]


def _parts_by_shape(steps: list[Step], lengths: list[int]) -> dict[PartShape, list[list[Step]]]:
    """Divide steps into the parts of the graph that are not connected."""
    rank = {step[0]: number for number, step in enumerate(steps)}
    root: dict[int, int] = {}
    for integer, *others in reversed(steps):
        root[integer] = root[others[0]] if others else integer
    parts: dict[int, list[Step]] = defaultdict(list)
    heard = defaultdict(list)
    for step in steps:
        part = parts[root[step[0]]]
        if len(step) > 1:
            reader = steps[min(rank[i] for i in step[1:])]
            heard[reader[0]].append((tuple(map(reader.index, step[1:])), len(part)))
        part.append(step)
    shapes = defaultdict(list)
    for _, part in sorted(parts.items()):
        shape = ((tuple(lengths[i] for i in s), tuple(sorted(heard[s[0]]))) for s in part)
        shapes[tuple(shape)].append(part)
    return shapes
