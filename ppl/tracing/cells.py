"""Mutable arrays on top of immutable values.

A mutable array is a pair of real NumPy arrays: `plain` holds its constant entries, and `ids`
says, for each of the others, which element of which value it holds. Indexing or reshaping does
the same to both, so views, copies and aliases mean just what they do in NumPy.
"""

from bisect import bisect_right
from typing import Any

import numpy as np

from ppl.errors import Location, user_location
from ppl.primitives.core import Array, Value, shape_of, size_of
from ppl.primitives.structure import concatenate, gather, picked, positions, reshaped
from ppl.tracing.runs import CannotCompile, refuse

CONSTANT = -1
_FEW = 32


class Ledger:
    """Numbers the elements of every value written to an array, its views or its copies."""

    __slots__ = (
        "mask",
        "origin",
        "size",
        "spoiled_at",
        "starts",
        "stores",
        "tied",
        "values",
        "writes",
    )

    def __init__(self) -> None:
        self.values: list[Value] = []
        self.starts: list[int] = []
        self.size = 0
        self.writes = 0
        #: The mask under which the array was made. Writes under that one need not heed it.
        self.mask: object = None
        #: How many of its arrays stand for the changing cells of a loop that is traced once.
        self.stores = 0
        #: Those of arrays that may share memory with this one in a plain run, but do not here.
        self.tied: list[Ledger] = []
        #: If its array stands for a view at a traced key: itself, the whole array, and the key.
        self.origin: tuple[Any, Any, Any] | None = None
        #: The line of a write to one of those, after which this must not be read.
        self.spoiled_at: Location | None = None

    def changed(self) -> None:
        """Note a write, which leaves the tied arrays out of date."""
        self.writes += 1
        pending, self.tied = self.tied, []
        while pending:
            if (other := pending.pop()) is not self:
                other.spoiled_at, other.writes = user_location(), other.writes + 1
                pending, other.tied = pending + other.tied, []

    def require_current(self) -> None:
        if self.spoiled_at:
            reason = "which arrays this write reaches depends on a parameter"
            refuse(CannotCompile(reason, self.spoiled_at))

    def enter(self, value: Value) -> np.ndarray | int:
        """Return new ids for the elements of a value."""
        start = self.size
        self.values.append(value)
        self.starts.append(start)
        self.size += size_of(value)
        return start + positions(value.shape) if value.shape else start

    def source(self, identity: int) -> tuple[Value | None, int]:
        """Return the value that an id belongs to, and its first id."""
        entry = bisect_right(self.starts, identity) - 1
        return (self.values[entry], self.starts[entry]) if entry >= 0 else (None, 0)

    def element(self, identity: int) -> Array:
        """Return the scalar that has this id."""
        value, start = self.source(identity)
        return gather(value, np.intp(identity - start)) if shape_of(value) else value

    def read(self, ids: np.ndarray, plain: np.ndarray) -> Array:
        """Return an array's contents as one value, or `plain` itself if all are constant."""
        self.require_current()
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
