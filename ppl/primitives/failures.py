"""Counting the points at which a line gave up, as a solver does that finds no answer.

Such a line gives NaN, which rejects the point. The counts belong to the process, so that every
backend and every thread adds to the same ones, and a fit reports by how much they rose.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ppl.errors import Location, ModelError, warn


class Failure(NamedTuple):
    """`reason` is a clause, such as "brentq found no change of sign". `advice` is a sentence."""

    location: Location
    reason: str
    advice: str

    @property
    def counter(self) -> np.ndarray:
        """One integer, at an address that never changes."""
        return _counters.setdefault(self, np.zeros(1, np.int64))

    def message(self, count: int) -> str:
        points = "1 point, which was" if count == 1 else f"{count:,} points, which were"
        return (
            f"{self.location}: {self.reason} at {points} rejected.\n{self.advice} "
            "That does no harm at the wild points of early warm-up, but it cuts off any part of "
            "the posterior that lies there."
        )


_counters: dict[Failure, np.ndarray] = {}


def _counts() -> dict[Failure, int]:
    return {failure: int(counter[0]) for failure, counter in list(_counters.items())}


@contextmanager
def counting_failures() -> Iterator[dict[Failure, int]]:
    """Yield a dict that holds, once the block has ended, how often each failure occurred in it."""
    before, found = _counts(), dict[Failure, int]()
    try:
        yield found
    finally:
        for failure, count in _counts().items():
            if rise := count - before.get(failure, 0):
                found[failure] = rise


@contextmanager
def reporting_failures() -> Iterator[None]:
    """Warn of the failures in the block. They may be why it raises, so they are noted there too."""
    try:
        with counting_failures() as counts:
            yield
    except ModelError as error:
        for failure, count in counts.items():
            error.add_note(failure.message(count))
        raise
    for failure, count in counts.items():
        warn(failure.message(count))


def handed_over() -> dict[Failure, int]:
    """Return this process's counts and clear them, for the process that runs the fit to add."""
    counts = _counts()
    add_failures({failure: -count for failure, count in counts.items()})
    return counts


def add_failures(counts: dict[Failure, int]) -> None:
    for failure, count in counts.items():
        failure.counter[0] += count
