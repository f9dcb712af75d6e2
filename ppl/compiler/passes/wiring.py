"""Finding which element of which value each read of a store sees.

Every element of every value, in every pass, has an id. A read sees the latest write to its
address, and so stands for a table of ids.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ppl.primitives.core import Array, shape_of, size_of
from ppl.primitives.structure import positions
from ppl.tracing.control.loops.passes import PerPass, Read, Space, Store, Write, require_small


class Wiring:
    """Puts all the events of a loop on one clock, and matches each read with a write by that."""

    def __init__(self, root: Space) -> None:
        self.sources: list[Array] = []
        self._starts, self._numbers = [0], dict[int, int]()
        self._times: dict[int, tuple[np.ndarray, int]] = {}
        self._lengths: dict[Space, np.ndarray] = {}
        self._end = int(self._length(root)[0])
        self._start_clock(root, np.zeros(1, np.int64))
        self._histories: dict[Store, tuple[np.ndarray, np.ndarray]] = {}
        self._seen: dict[Read, np.ndarray] = {}
        # A value that a pass only hands on, as in `previous = current`, is a read that is written
        # again. Such reads get the lowest ids, and `_jumps` maps those to the original values.
        handed = list({x.value: None for x in _writes(root) if type(x.value) is Read})
        for read in handed:
            self.number(read)
        self._jumps = np.zeros(0, np.intp)
        jumps = np.concatenate([self._jumps, *map(self._latest, handed)], axis=None)
        while (inside := np.flatnonzero(jumps < len(jumps))).size:
            jumps[inside] = jumps[jumps[inside]]
        self._jumps = jumps

    def _length(self, space: Space) -> np.ndarray:
        """Count the events in each pass of a space, with those of its inner loops."""
        length = np.full(space.count, 1 + len(space.events), np.int64)
        for inner in space.events:
            if type(inner) is Space:
                ends = np.r_[0, np.cumsum(self._length(inner))][np.r_[0, np.cumsum(inner.counts)]]
                length += np.diff(ends)
        self._lengths[space] = length
        return length

    def _start_clock(self, space: Space, clock: np.ndarray) -> None:
        """Give each event of a space its time. `clock` says when each of the passes begins."""
        for tick, event in enumerate(space.events):
            if type(event) is not Space:
                self._times[id(event)] = clock, tick
                continue
            before = np.r_[0, np.cumsum(self._lengths[event])]
            bounds = before[np.r_[0, np.cumsum(event.counts)]]
            first = (clock + tick - bounds[:-1])[event.rows_in(space)]
            self._start_clock(event, first + before[:-1])
            clock = clock + np.diff(bounds)

    def time(self, event: PerPass | Write) -> np.ndarray:
        """Return when an event happens in each pass."""
        clock, tick = self._times[id(event)]
        return clock + tick

    def number(self, x: Array) -> int:
        """Return a value's place among the `sources`."""
        if id(x) not in self._numbers:
            self._numbers[id(x)] = len(self.sources)
            self.sources.append(x)
            count = x.space.count if isinstance(x, PerPass) else 1
            self._starts.append(self._starts[-1] + count * size_of(x))
        return self._numbers[id(x)]

    def _own_ids(self, x: Array, space: Space) -> np.ndarray:
        require_small(space.count, shape := shape_of(x))
        rows = space.rows_in(x.space) if isinstance(x, PerPass) else np.zeros(space.count, np.intp)
        firsts = self._starts[self.number(x)] + rows * math.prod(shape)
        return firsts.reshape(-1, *[1] * len(shape)) + positions(shape)

    def ids(self, x: Array, space: Space) -> np.ndarray:
        """Return the ids of a value's elements, with a row for each pass of a space."""
        if type(x) is not Read:
            return self._own_ids(x, space)
        if x not in self._seen:
            self._seen[x] = ids = self._latest(x)
            is_handed = ids < len(self._jumps)
            ids[is_handed] = self._jumps[ids[is_handed]]
        return self._seen[x] if space is x.space else self._seen[x][space.rows_in(x.space)]

    def places(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the number of the source, the pass and the element that each id stands for."""
        numbers = np.searchsorted(self._starts, ids, side="right") - 1
        sizes = np.array([size_of(x) for x in self.sources], np.intp)
        return numbers, *np.divmod(ids - np.array(self._starts)[numbers], sizes[numbers])

    def _latest(self, read: Read) -> np.ndarray:
        """Return the ids of what was last written to the cells of a read, before that read."""
        keys, ids = self._history(read.cells.store)
        addresses = read.cells.at(read.index, read.space)
        times = self.time(read).reshape(-1, *[1] * len(read.shape))
        return ids[np.searchsorted(keys, addresses * self._end + times) - 1]

    def _history(self, store: Store) -> tuple[np.ndarray, np.ndarray]:
        """Return a store's writes in order of address and then of time, and what each wrote."""
        if store not in self._histories:
            keys, ids = [], []
            for write in store.writes:
                count = write.space.count
                addresses = write.cells.at(write.index, write.space).reshape(count, -1)
                keys.append((addresses * self._end + self.time(write)[:, None])[write.rows])
                ids.append(self._own_ids(write.value, write.space)[write.rows])
            all_keys = np.concatenate(keys, axis=None)
            order = np.argsort(all_keys, kind="stable")
            self._histories[store] = all_keys[order], np.concatenate(ids, axis=None)[order]
        return self._histories[store]


def _writes(space: Space) -> Iterator[Write]:
    for event in space.events:
        if type(event) is Space:
            yield from _writes(event)
        elif type(event) is Write:
            yield event
