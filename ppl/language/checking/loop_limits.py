"""Refusing a loop that will not end, in the run that checks a model."""

import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

from ppl.errors import ModelError, calling_location
from ppl.language.context import current_run
from ppl.language.messages import quote
from ppl.tracing.limits import ENDLESS, peak_bytes

# Each statement leaves a record, so a runaway loop would otherwise exhaust memory. One over the
# cells of an array must end, so it gets more room.
MAX_STATEMENTS = 200_000
MAX_PARTS = 500_000

# A loop is judged once it has taken this much time or memory.
_SECONDS, _BYTES = 3.0, 2**31
# One of known length may then go on, unless all of it would take this long.
_MOST_SECONDS = 600.0


class Runaway(ModelError):
    """A loop is taken never to end. That took seconds to find, so the run is not tried again."""


def passes(items: Iterable[Any]) -> Iterable[Any]:
    """Return what a loop goes through, watched for time and memory if it is long or endless."""
    if isinstance(items, ENDLESS):
        return _watched(items, math.inf)
    if type(items) is range and items[1000:]:
        return _watched(items, (items.stop - items.start) / items.step)
    return items


def _watched(items: Iterable[Any], length: float) -> Iterator[Any]:
    values: Any = getattr(current_run.get(), "values", ())
    statements, start, memory = len(values), time.thread_time(), peak_bytes()
    looked = time.perf_counter()
    for done, item in enumerate(items, 1):
        yield item
        if time.perf_counter() < looked + 0.01:  # The other clocks cost more than a short pass.
            continue
        looked, seconds = time.perf_counter(), time.thread_time() - start
        if seconds < _SECONDS and peak_bytes() - memory < _BYTES:
            continue
        made = len(values) - statements
        if length == math.inf:
            # A loop that declares cell after cell ends with its array.
            if not made or next(reversed(values)).cells is None:
                raise _refusal(f"has not ended after {done:,} passes in {seconds:.1f} seconds")
        elif made / done * length > MAX_PARTS + MAX_STATEMENTS:
            raise _refusal(f"would execute over {MAX_PARTS:,} statements, the limit")
        elif seconds / done * length > _MOST_SECONDS:
            raise _refusal(f"would take over {_MOST_SECONDS:g} seconds in each run of the model")


def _refusal(reason: str) -> Exception:
    advice = "Look for a loop that never ends, or write a long one with whole arrays."
    return Runaway(f"This loop {reason}.\n{quote(calling_location())}\n{advice}")
