"""Sums, collected values and exceptions, which outlast the branch or the loop that makes them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.errors import Location, user_location
from ppl.primitives.raising import Error, raising
from ppl.tracing.array import Traced, apply, dtype_of, is_live, lift, wrap
from ppl.tracing.control.loops.passes import Passes, is_table
from ppl.tracing.control.paths import Paths, Raised
from ppl.tracing.control.snapshots import are_same, contents_of
from ppl.tracing.runs import CannotCompile, refuse, state


def is_conditional() -> bool:
    """Tell whether the running code is under a traced test, or in a loop that is traced once."""
    run = state.run
    return run is not None and (run.paths.mask is not None or run.paths.loop is not None)


def add_up(term: Any, then: Callable[[Any], None]) -> None:
    """Call `then` with the sum of a scalar over the executions that the code stands for.

    In a loop that is traced once, the call comes when all loops have ended.
    """
    paths = state.run.paths if state.run else None
    if paths and paths.mask is not None:
        term = np.where(paths.mask, term, 0.0)
    if paths and paths.loop:
        paths.loop.add_up(term, then)
    else:
        then(term)


def collect(then: Callable[..., None], *values: Any, has_heeded_mask: bool = False) -> None:
    """Call `then` with some values.

    In a loop that is traced once, the call comes when all loops have ended, and each value has a
    row for each pass that gets here. A test on a parameter around such a call is refused, unless
    the caller says that it `has_heeded_mask`.
    """
    trace = state.run
    if trace is None or trace.paths.loop is None:
        return then(*values)
    if not isinstance(trace, Passes) or (traced_mask() is not None and not has_heeded_mask):
        reason = "a variable is declared in a loop whose passes depend on a parameter"
        refuse(CannotCompile(reason, user_location()))
    found: list[Any] = []
    for value in values:
        trace.collect(lift(value), found.append)
    dtypes = list(map(dtype_of, values))
    # Callbacks run in order, so this one, of a dummy value, comes when `found` is complete.
    return trace.collect(np.float64(0), lambda _: then(*map(wrap, found, dtypes)))


def current_mask() -> Traced | None:
    return state.run.paths.mask if state.run else None


def traced_mask() -> Traced | None:
    """Return the current mask if it depends on a parameter, and otherwise None."""
    mask = current_mask()
    return None if is_table(mask) else mask


def raise_where(test: Any, error: Exception) -> None:
    """Have the function raise at the points where any of some tests holds."""
    if not is_live(test):
        if np.any(test):
            raise error
    elif state.run:
        state.run.paths.raised.append(Raised(test, error))


def stop_skimming_if(test: Any) -> None:
    """Stop skimming the current loop if any entry of `test` is true.

    The loop then runs pass by pass in Python, where the ordinary checks word the error.
    """
    mask = current_mask()
    raise_where(test if mask is None else mask & test, CannotCompile("a check fails"))


def take_raised(is_expected: Callable[[Exception], bool]) -> list[Traced]:
    """Remove the expected exceptions from those that the trace has noted. Return their masks."""
    raised = state.run.paths.raised if state.run else []
    found: list[Traced] = []
    others = []
    for mask, error in raised:
        if is_expected(error):
            found.append(mask)
        else:  # Where an earlier exception is raised, a plain run never gets to this one.
            others.append(Raised(mask & ~np.any(_joined(found)) if found else mask, error))
    raised[:] = others
    return found


def _joined(masks: list[Traced]) -> Any:
    return np.concatenate([np.ravel(mask) for mask in masks]) if len(masks) > 1 else masks[0]


def checked(result: Any, paths: Paths) -> Any:
    """Return a function's result, such that computing it raises what a plain run would."""
    for holder, contents, location in paths.shared:
        if not are_same(contents, contents_of(holder)):
            reason = "a branch on a parameter chooses between two things, and one changes later"
            refuse(CannotCompile(reason, location))
    masks = defaultdict(list)
    for mask, error in paths.raised:
        masks[Error(error, Location.of_error(error), error.__traceback__)].append(mask)
    paths.raised.clear()
    for kind, some in masks.items():
        result = result + np.sum(apply(raising, _joined(some), error=kind))
    return result
