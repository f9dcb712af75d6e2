"""Mutable arrays on top of immutable values.

A mutable array is a pair of real NumPy arrays: `plain` holds its constant entries, and `ids`
says, for each of the others, which element of which value it holds. Indexing or reshaping does
the same to both, so views, copies and aliases mean just what they do in NumPy.
"""

from bisect import bisect_right

import numpy as np

from ppl.primitives.core import Array, Value, size_of
from ppl.primitives.structure import concatenate, gather, picked, positions, reshaped

CONSTANT = -1
_FEW = 32


class Ledger:
    """Numbers the elements of every value written to an array, its views or its copies."""

    __slots__ = ("size", "starts", "values", "writes")

    def __init__(self) -> None:
        self.values: list[Value] = []
        self.starts: list[int] = []
        self.size = 0
        self.writes = 0

    def enter(self, value: Value) -> np.ndarray | int:
        """Return new ids for the elements of a value."""
        start = self.size
        self.values.append(value)
        self.starts.append(start)
        self.size += size_of(value)
        return start + positions(value.shape) if value.shape else start

    def element(self, identity: int) -> Array:
        """Return the scalar that has this id."""
        entry = bisect_right(self.starts, identity) - 1
        value = self.values[entry]
        return gather(value, np.intp(identity - self.starts[entry])) if value.shape else value

    def read(self, ids: np.ndarray, plain: np.ndarray) -> Array:
        """Return an array's contents as one value, or `plain` itself if all are constant."""
        highest = ids.max(initial=CONSTANT) if self.values else CONSTANT
        if highest == CONSTANT:
            return plain
        last = bisect_right(self.starts, highest) - 1
        if ids.min() >= self.starts[last]:
            return picked(self.values[last], ids - self.starts[last])
        return self._assemble(ids, plain)

    def _assemble(self, ids: np.ndarray, plain: np.ndarray) -> Array:
        traced = ids != CONSTANT
        owners = np.searchsorted(self.starts, ids[traced], side="right") - 1
        entries, slots = np.unique(owners, return_inverse=True)
        pieces: list[Array] = [self.values[entry] for entry in entries]
        offsets = np.cumsum([0, *map(size_of, pieces)])
        shifts = offsets[:-1] - np.array([self.starts[entry] for entry in entries])
        index = offsets[-1] + positions(ids.shape)
        index[traced] = ids[traced] + shifts[slots]
        if not traced.all():
            pieces.append(np.where(traced, 0.0, plain))
        value = picked(concatenate(*pieces), index)
        if ids.flags.writeable and offsets[-1] > _FEW:
            # A loop that writes one cell and reads them all then joins two values a step, not n.
            # A few numbers are joined anew, or a sliding window would look like a recurrence.
            np.copyto(ids, self.enter(value), where=traced)
        return reshaped(value, ids.shape)
