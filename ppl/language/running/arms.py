"""Variables that get the same value in every arm of a traced branch.

Their values must not seem to depend on the test. If they did, each state of a Markov chain that
is written with `if z[t - 1]:` would depend on all those before it, and none could be summed out.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ppl.errors import user_location
from ppl.language.running.layout import Statement, Variable
from ppl.primitives.core import Array
from ppl.tracing import Traced
from ppl.tracing.array import BOOL
from ppl.tracing.cells import Ledger
from ppl.tracing.control.branches.flow import current_paths
from ppl.tracing.control.loops.passes import Passes, are_equal
from ppl.tracing.runs import state


class _Declared(NamedTuple):
    """The value that some statements stored in an array, in one arm of a branch.

    `other_writes` counts the writes to the array until then, apart from those of such statements.
    """

    numbers: np.ndarray
    value: Array
    array: Traced
    other_writes: int

    def matches(self, other: "_Declared") -> bool:
        is_untouched = self.array is other.array and self.other_writes == other.other_writes
        is_alike = np.array_equal(self.numbers, other.numbers)
        return is_untouched and is_alike and are_equal(self.value, other.value)


class Arms:
    """The arms in which each statement has been declared so far.

    Every path declares a statement once, so after its last arm all points have the value. Any arm
    but the first is taken to be the last. If another follows, the recording starts again.
    """

    def __init__(self) -> None:
        self._earlier: dict[tuple[Variable, int], list[_Declared]] = defaultdict(list)
        self._taken_as_last: dict[tuple[Variable, int], Hashable] = {}
        self._own_writes: Counter[Ledger] = Counter()

    @contextmanager
    def joined(self, statement: Statement, value: Traced, array: Traced) -> Iterator[None]:
        """Have the last arm store a value in its array at the points of the others too."""
        paths, numbers = current_paths(), np.ravel((statement.members or statement).number)
        ledger, mask = array.cells()[0], paths.mask
        own = _Declared(numbers, value.read(), array, ledger.writes - self._own_writes[ledger])
        keys = [(statement.variable, number) for number in numbers.tolist()]
        for place in {self._taken_as_last.get(key) for key in keys} - {None}:
            paths.hints.retrace(place, "not last")
        arms = [self._earlier[key] for key in keys]
        place = user_location(), len(arms[0])
        may_be_last = paths.hints.can_retrace and "not last" not in paths.hints.of(place)
        is_even = all(len(some) == len(arms[0]) > 0 for some in arms)
        if may_be_last and is_even and all(map(own.matches, arms[0])):
            self._taken_as_last.update(dict.fromkeys(keys, place))
            paths.mask = _all_points()
        for some in arms:
            some.append(own)
        try:
            yield
        finally:
            paths.mask = mask
            self._own_writes[ledger] = ledger.writes - own.other_writes


def _all_points() -> Traced | None:
    """Return the mask without its tests on parameters. In a loop, that leaves the active passes."""
    trace = state.run
    return trace.tabled(trace.active(), BOOL) if isinstance(trace, Passes) else None
