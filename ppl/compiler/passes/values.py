"""The arrays that hold the values of a traced-once body, with a row for each pass that needs it."""

import numpy as np

from ppl.compiler.passes.wiring import Wiring
from ppl.compiler.rewriting.movement import compact
from ppl.primitives.core import Array, Value, size_of
from ppl.primitives.structure import concatenate, picked, positions
from ppl.tracing.control.loops.passes import PerPass, Read, Space, is_table


class PassValues:
    def __init__(self, wiring: Wiring) -> None:
        self.wiring = wiring
        # An array, where in it each pass's elements start, and how far apart they lie.
        self._places: dict[PerPass, tuple[Array, np.ndarray, int]] = {}

    def put(self, node: PerPass, rows: np.ndarray, array: Array, has_rows: bool = True) -> None:
        """Keep the value that a node has in some passes."""
        starts = np.zeros(node.space.count, np.intp)
        if has_rows:
            starts[rows] = np.arange(len(rows)) * node.size
        self.place(node, array, starts)

    def place(self, node: PerPass, array: Array, starts: np.ndarray, stride: int = 1) -> None:
        self._places[node] = array, starts, stride

    def _place(self, x: Array) -> tuple[Array, np.ndarray, int]:
        if not isinstance(x, PerPass):
            return x, np.zeros(1, np.intp), 1
        if is_table(x):
            return x.table, np.arange(x.space.count) * x.size, 1
        return self._places[x]

    def take(self, ids: np.ndarray) -> Array:
        """Return the elements that have these ids."""
        if not ids.size:
            return np.zeros(ids.shape)
        numbers, rows, elements = self.wiring.places(ids)
        # The arrays that hold them are joined, so that one index picks them all.
        pieces: dict[int, tuple[Array, int]] = {}
        index, size = np.empty(ids.shape, np.intp), 0
        for number in np.flatnonzero(np.bincount(numbers.ravel())):
            array, starts, stride = self._place(self.wiring.sources[number])
            if id(array) not in pieces:
                pieces[id(array)] = array, size
                size += size_of(array)
            own = numbers == number
            index[own] = pieces[id(array)][1] + starts[rows[own]] + elements[own] * stride
        arrays = [array for array, _ in pieces.values()]
        return picked(concatenate(*arrays) if len(arrays) > 1 else arrays[0], index)

    def fetch(self, x: Array, space: Space, rows: np.ndarray) -> tuple[Array, bool]:
        """Return a value in some passes, and whether it varies among them.

        If it varies it has a row for each pass. If not, it has just its own shape.
        """
        if not isinstance(x, PerPass):
            return x, False
        if type(x) is Read:
            ids = self.wiring.ids(x, space)[rows]
            varies = bool((ids != ids[0]).any())
            result = self.take(ids if varies else ids[0])
        else:
            array, starts, stride = self._place(x)
            starts = starts[space.rows_in(x.space)[rows]]
            varies = bool((starts != starts[0]).any())
            starts = starts.reshape(-1, *[1] * len(x.shape)) if varies else starts[0]
            result = picked(array, np.asarray(starts + stride * positions(x.shape)))
        if varies and not isinstance(result, Value) and len(compact(result)) == 1:
            return result[0], False
        return result, varies

    def gathered(self, node: PerPass, rows: np.ndarray) -> Array:
        """Compute a gather with a known index, without first copying its source for each pass."""
        x, index = node.args
        index, _ = self.fetch(index, node.space, rows)
        index = np.clip(np.nan_to_num(index), 0, size_of(x) - 1).astype(np.intp)
        index = np.broadcast_to(index, (len(rows), *node.shape))
        along = np.arange(len(rows)).reshape(-1, *[1] * len(node.shape))
        if type(x) is Read:
            ids = self.wiring.ids(x, node.space)[rows].reshape(len(rows), -1)
            return self.take(ids[along, index])
        array, starts, stride = self._place(x)
        own = node.space.rows_in(x.space)[rows] if isinstance(x, PerPass) else np.zeros_like(rows)
        return picked(array, starts[own][along] + stride * index)
