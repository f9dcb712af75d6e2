"""The `except` clauses that are waiting while a function is traced.

A primitive gives NaN where a plain run raises. So under a clause that could catch the error, the
plain function is tried first. A recording has no numbers to try it on, and declines.
"""

import inspect
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np

from ppl.errors import is_user_file
from ppl.tracing.runs import state

Errors = tuple[type[BaseException], ...]

USE = "whether an exception is caught here"

# What functions raise for some numbers but not for others, by the start of their names.
_RAISED: dict[tuple[str, ...], Errors] = {
    ("math.",): (ValueError, OverflowError),
    ("math.log", "numpy.average"): (ZeroDivisionError,),
    ("scipy.linalg.", "scipy.special.multigammaln"): (ValueError,),
    ("numpy.linalg.", "scipy.linalg."): (np.linalg.LinAlgError,),
    ("numpy.quantile", "numpy.percentile", "numpy.nanquantile", "numpy.nanpercentile"): (
        ValueError,
    ),
    ("numpy.nanarg", "numpy.choose", "numpy.digitize", "numpy.unravel_index"): (ValueError,),
    ("numpy.take", "numpy.put", "numpy.add.at", "numpy.subtract.at"): (IndexError,),
}
_TOTAL = {f"numpy.linalg.{name}" for name in ("matmul", "multi_dot", "norm", "outer", "vecdot")}


class _Waiting:
    """Keeps a clause on the active trace's list. Its classes are looked up only if they matter."""

    def __init__(self, handlers: list[Callable[[], Any]], classes: Callable[[], Any]) -> None:
        self._handlers, self._classes = handlers, classes

    def __enter__(self) -> None:
        self._handlers.append(self._classes)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._handlers.remove(self._classes)
        # In a loop that is traced once, the error of one pass would be caught for all of them.
        if isinstance(error, Exception) and state.run and (hints := state.run.paths.hints).open:
            hints.retrace(hints.open[-1], "unroll")


def handling(classes: Callable[[], Any]) -> AbstractContextManager[None]:
    """Surround the body of a `try` whose clauses catch `classes()`."""
    return _Waiting(state.run.handlers, classes) if state.run else nullcontext()


def managed_by(manager: Any) -> AbstractContextManager[None]:
    """Surround the body of a `with`, which `suppress` or the user's own manager makes a `try`."""
    if state.run and isinstance(manager, suppress):
        return handling(lambda: manager._exceptions)  # type: ignore[attr-defined]
    if state.run:
        generator = getattr(manager, "gen", None)  # from `contextlib.contextmanager`
        leave = getattr(type(manager).__exit__, "__code__", None)
        code = generator.gi_code if inspect.isgenerator(generator) else leave
        if code and is_user_file(code.co_filename):
            return handling(lambda: Exception)
    return nullcontext()


def is_caught(errors: Iterable[type[BaseException]]) -> bool:
    """Tell whether a waiting clause would catch one of the errors."""
    handlers = state.run.handlers if state.run else ()
    return any(issubclass(error, classes()) for classes in handlers for error in errors)


def errors_of(name: str) -> Errors:
    """Return what the library function of this name may raise, depending on its numbers."""
    found = [errors for starts, errors in _RAISED.items() if name.startswith(starts)]
    settings = np.geterr().values()
    return (
        *(() if name in _TOTAL else sum(found, ())),
        *[FloatingPointError] * ("raise" in settings),
        *[RuntimeWarning] * ("warn" in settings),
    )
