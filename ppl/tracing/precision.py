"""Runs in which every solver works to nearly full precision, whatever its tolerances.

Two solvers that are each within a tolerance differ by far more than rounding. So to compare traced
code with plain runs, or to take differences, both ours and SciPy's are tightened for a while.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from ppl.tracing.registry import RULES
from ppl.tracing.runs import state

_POINTER = ctypes.c_void_p
# Python's thread-specific storage, which machine code can read without holding the GIL.
KEY: int = ctypes.PYFUNCTYPE(_POINTER)(("PyThread_tss_alloc", ctypes.pythonapi))()
ctypes.PYFUNCTYPE(ctypes.c_int, _POINTER)(("PyThread_tss_create", ctypes.pythonapi))(KEY)
_store = ctypes.PYFUNCTYPE(ctypes.c_int, _POINTER, _POINTER)(("PyThread_tss_set", ctypes.pythonapi))
#: The address of a C function of `KEY`, which is not zero while this thread is precise.
IS_PRECISE: int = ctypes.cast(ctypes.pythonapi.PyThread_tss_get, _POINTER).value or 0


@contextmanager
def precisely(is_precise: bool | None = None) -> Iterator[None]:
    """Tighten the solvers on this thread, inside the block.

    To find them, plain runs rewrite the user's helpers, which slows those down. So by default
    nothing changes until this process has met a solver.
    """
    if is_precise is None:
        is_precise = any(rule.precise for rule in list(RULES.values()))
    before, state.is_precise = state.is_precise, is_precise
    _store(KEY, int(is_precise))
    try:
        yield
    finally:
        state.is_precise = before
        _store(KEY, int(before))
