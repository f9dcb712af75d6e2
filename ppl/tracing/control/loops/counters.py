"""Integers that a loop hands on, but that depend on no parameter, as `start += size[k]` does.

They serve as indexes, so they must be tables. The body is traced on a guess of what each pass
adds, and again on what it did add, until the two agree.
"""

import numpy as np

from ppl.primitives.core import Array, Value
from ppl.tracing.array import is_live, lift, wrap
from ppl.tracing.control.loops.carrying import Carried, LoopFacts
from ppl.tracing.control.loops.passes import Passes, is_table

_MOST_GUESSES = 3


class Counters:
    """The counters of one loop, keyed by their places among its carried numbers.

    It must be made before the loop is opened, since it reads their values at the start.
    """

    def __init__(self, trace: Passes, facts: LoopFacts, carried: Carried) -> None:
        self._trace, self._facts = trace, facts
        self._starts = {
            slot: trace.table(carried.leaves[slot])
            for slot in carried.counters
            if _is_known(carried.leaves[slot]) and ("stored", slot) not in facts.hints
        }
        self._guesses: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._ends: dict[int, np.ndarray] = {}

    def _key(self, slot: int) -> tuple[object, ...]:
        return self._facts.place, self._trace.space.count, slot

    def firsts(self) -> dict[int, Array]:
        """Return what each counter holds at the start of a pass, by the current guess."""
        trace, space = self._trace, self._trace.space
        bounds = np.r_[0, np.cumsum(space.counts)]
        for slot, start in self._starts.items():
            steps = trace.paths.hints.learned(self._key(slot), np.zeros(space.count))
            totals = np.r_[0, np.cumsum(steps)]
            first = np.repeat(start - totals[bounds[:-1]], space.counts) + totals[:-1]
            self._guesses[slot] = first, steps
            self._ends[slot] = start + np.diff(totals[bounds])
        return {slot: lift(trace.tabled(first)) for slot, (first, _) in self._guesses.items()}

    def check(self, results: list[Array]) -> None:
        """Start again unless each counter has changed in every pass as was guessed."""
        hints, wrong = self._trace.paths.hints, {}
        for slot, (first, steps) in self._guesses.items():
            if not _is_known(results[slot]):
                self._facts.retrace_or_refuse(("stored", slot), "a counter depends on a parameter")
            found = self._trace.table(wrap(results[slot])) - first
            if not np.array_equal(found, steps):
                wrong[self._key(slot)] = found
        if wrong:
            hints.learn(wrong, _MOST_GUESSES)
            self.give_up()
            self._facts.retrace_or_refuse("unroll", "a counter depends on itself")

    def give_up(self) -> None:
        """Start again with one counter fewer, if there is any."""
        for slot in self._starts:
            self._trace.paths.hints.retrace(self._facts.place, ("stored", slot))

    def lasts(self) -> dict[int, Array]:
        """Return what each counter holds after the loop."""
        return {slot: lift(self._trace.tabled(end)) for slot, end in self._ends.items()}


def _is_known(x: object) -> bool:
    return is_table(x) or not (is_live(x) or isinstance(x, Value))
