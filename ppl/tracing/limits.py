"""Bounds on the size of a recording, so that a runaway loop cannot exhaust time or memory.

Tracing is too slow to find out whether a loop ends. Once a loop that may pass the bounds has
taken a small part of them, the function has a trial: a plain run, which is far quicker.
"""

from __future__ import annotations

import itertools
import math
import operator
import sys
import time
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ppl.errors import ModelError, user_location
from ppl.primitives.graph import Node
from ppl.primitives.repetition import MAX_PASSES
from ppl.tracing.runs import TracedRun, refuse, state

MAX_OPERATIONS = 2_000_000
MAX_NUMBERS = 1_000_000_000

# In parts of the bounds: a loop has its trial after the first and fails at the last, or at the
# second once the trial has taken these seconds. It also fails if it takes these bytes.
_TRIED_FROM, _DOUBTED_FROM, _FAILED_FROM = 0.02, 0.2, 1.5
_TRIAL_SECONDS, _TRIAL_BYTES = 2.0, 2**31

ENDLESS = (itertools.count, itertools.cycle, itertools.repeat, type(iter(int, 1)))
_ADVICE = "Look for a loop that never ends, or write a long one with whole arrays."


class LimitError(ModelError):
    """A run has more operations than may be kept."""


class Budget:
    """Counts the operations that one run keeps, and the numbers that they read and make."""

    def __init__(self) -> None:
        self.operations = self.numbers = 0

    def spend(self, node: Node) -> None:
        self.operations += 1
        self.numbers += node.size + len(node.args)
        for arg in node.args:
            if type(arg) is np.ndarray and arg.flags.writeable:
                self.numbers += arg.size
        if self.operations > MAX_OPERATIONS or self.numbers > MAX_NUMBERS:
            refuse(
                LimitError(
                    f"{user_location()}: the function has made {self.operations:,} operations on "
                    f"{self.numbers:,} numbers that depend on parameters. The limits are "
                    f"{MAX_OPERATIONS:,} and {MAX_NUMBERS:,}.\n{_ADVICE}"
                )
            )


class _Runaway(BaseException):
    """Ends a trial, past the user's `except Exception`."""


def passes(items: Iterable[Any], place: Hashable) -> Iterable[Any]:
    """Return what the rewritten loop at `place` goes through. A `while` has an endless `repeat`."""
    if state.skim and not (state.run or state.trial or isinstance(items, ENDLESS)):
        return state.skim.counted(items, state.checker.passes(items) if state.checker else items)
    if state.checker:
        return state.checker.passes(items)
    if state.trial and state.trial[0] == place:
        return _on_trial(items, state.trial[1])
    if (run := state.run) is None:
        return _bounded(items) if isinstance(items, ENDLESS) else items
    if isinstance(items, ENDLESS):
        return _watched(items, operator.length_hint(items) or math.inf, run, place)
    if type(items) is range and items[16:] and run.is_bounded:
        return _watched(items, (items.stop - items.start) / items.step, run, place)
    return items


def _bounded(items: Iterable[Any]) -> Iterator[Any]:
    """Hold a plain run to the passes that machine code would make."""
    rest = iter(items)
    yield from itertools.islice(rest, MAX_PASSES + 1)
    if operator.length_hint(rest, -1) < 0:  # `itertools.repeat` may have a count.
        problem = f"this loop has not ended after {MAX_PASSES:,} passes"
        raise LimitError(f"{user_location()}: {problem}.\n{_ADVICE}")
    yield from rest


def _watched(items: Iterable[Any], length: float, run: TracedRun, place: Hashable) -> Iterator[Any]:
    operations, numbers, rest = run.operations, run.numbers, iter(items)
    for done, item in enumerate(rest, 1):
        yield item
        used = max(
            (run.operations - operations) / MAX_OPERATIONS, (run.numbers - numbers) / MAX_NUMBERS
        )
        if used > _TRIED_FROM:
            if used / done * length > _FAILED_FROM and not _ends(run, place, used / done):
                problem = (
                    f"this loop does not end within the limits of {MAX_OPERATIONS:,} operations "
                    f"on {MAX_NUMBERS:,} numbers that depend on parameters, or within "
                    f"{_TRIAL_SECONDS:g} seconds of a plain run"
                )
                refuse(LimitError(f"{user_location()}: {problem}.\n{_ADVICE}"))
            break
    yield from rest


def _ends(run: TracedRun, place: Hashable, cost: float) -> bool:
    """Tell whether a loop, each pass of which takes `cost` of the bounds, ends in a plain run."""
    state.run, state.trial = None, (place, cost)
    try:
        with suppress(ArithmeticError, ValueError):  # as from `math.log`, where a trace gives NaN
            run.plain()
    except (_Runaway, MemoryError):
        return False
    finally:
        state.run, state.trial = run, None
    return True


def _on_trial(items: Iterable[Any], cost: float) -> Iterator[Any]:
    deadline, most_bytes = time.thread_time() + _TRIAL_SECONDS, peak_bytes() + _TRIAL_BYTES
    stride = 1 + int(1e-3 / cost)  # The clock is dearer than a short pass.
    for done, item in enumerate(items):
        if done % stride == 0:
            allowed = _DOUBTED_FROM if time.thread_time() > deadline else _FAILED_FROM
            if done * cost > allowed or peak_bytes() > most_bytes:
                raise _Runaway
        yield item


def peak_bytes() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
