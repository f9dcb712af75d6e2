"""Variables that get the same value in every arm of a traced branch.

Their values must not seem to depend on the test. If they did, each state of a Markov chain that
is written with `if z[t - 1]:` would depend on all those before it, and none could be summed out.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ppl.language.running.layout import Statement, Variable
from ppl.primitives.core import Array
from ppl.tracing import Traced
from ppl.tracing.cells import Ledger
from ppl.tracing.control.flow import current_paths
from ppl.tracing.control.passes import are_equal


class _Declared(NamedTuple):
    """What some statements stored, in which array, and after how many `other_writes` to it."""

    numbers: np.ndarray
    value: Array
    array: Traced
    other_writes: int

    def matches(self, other: "_Declared") -> bool:
        is_untouched = self.array is other.array and self.other_writes == other.other_writes
        is_alike = np.array_equal(self.numbers, other.numbers)
        return is_untouched and is_alike and are_equal(self.value, other.value)


class Arms:
    """What has been declared under each mask."""

    def __init__(self) -> None:
        self._declared: dict[tuple[Variable, int, int], _Declared] = {}
        self._own_writes: Counter[Ledger] = Counter()

    @contextmanager
    def joined(self, statement: Statement, value: Traced, array: Traced) -> Iterator[None]:
        """Have the last arm store a value in its array at the points of the others too."""
        paths, numbers = current_paths(), np.ravel((statement.members or statement).number)
        ledger, mask = array.cells()[0], paths.mask
        own = _Declared(numbers, value.read(), array, ledger.writes - self._own_writes[ledger])
        while split := paths.splits.get(id(paths.mask)):
            earlier = self._declared.get((statement.variable, numbers[0], id(split[1])))
            if earlier is None or not earlier.matches(own):
                break
            paths.mask = split[0]
        self._declared[statement.variable, numbers[0], id(paths.mask)] = own
        try:
            yield
        finally:
            paths.mask, self._own_writes[ledger] = mask, ledger.writes - own.other_writes
