"""New arrays that take traced writes, and copies in another dtype."""

from typing import Any

import numpy as np

from ppl.primitives import elementwise
from ppl.primitives.core import Value
from ppl.tracing.array import BOOL, FLOAT, INT, Traced, lift, wrap
from ppl.tracing.cells import CONSTANT, Ledger
from ppl.tracing.runs import refuse_unknown, state


def as_buffer(array: np.ndarray) -> Any:
    """Let an array that nobody else holds take traced writes, if any could be of its kind."""
    kinds = "fi" if state.run and state.run.follows_integers else "f"
    if state.run and array.dtype.kind in "ib" and array.dtype.kind not in kinds:
        state.run.paths.hints.has_plain_integers = True
        kinds = "fib" if state.run.paths.hints.traces_integers else kinds
    if array.dtype.kind not in kinds or type(array) is not np.ndarray:
        return array
    # The two must be laid out alike, or a reshape could copy one and view the other.
    dtype = FLOAT if array.dtype.kind == "f" else array.dtype
    plain = np.array(array, dtype, order="K", copy=None if array.flags.forc else True)
    ledger = Ledger()
    ledger.mask = state.run.paths.mask if state.run else None
    return Traced.of_cells(ledger, np.full_like(plain, CONSTANT, np.intp), plain)


def writable(array: object) -> Any:
    """Return a copy of an array that takes writes, traced ones too if a trace is active."""
    if type(array) is Traced:
        return array.copy()
    return as_buffer(np.array(array)) if state.run else np.array(array)


def cast(x: Any, dtype: Any) -> Any:
    """Return a copy of `x` as booleans, integers or floats; every float is 64 bits wide."""
    kind, value = np.dtype(dtype).kind, lift(x)
    if kind == "b":
        return wrap(elementwise.not_equal(value, 0.0), BOOL)
    if kind in "iu":
        return wrap(elementwise.sign(value) * elementwise.floor(elementwise.absolute(value)), INT)
    if kind not in "fO":
        refuse_unknown(f"a conversion to {np.dtype(dtype)}")
    return wrap(value) if isinstance(value, Value) else as_buffer(np.array(value))
