"""One traced run of a user's function, and the ways in which it can be refused.

Tracing is sound because a traced value refuses to become a plain one. NumPy and users catch
exceptions, so a refusal is also remembered, and raised again when the run ends.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, Self

from ppl.errors import Location, ModelError, user_location
from ppl.primitives.core import Array, Trace, Value
from ppl.tracing.checker import Checker
from ppl.tracing.control.paths import Hints, Paths

if TYPE_CHECKING:
    from ppl.tracing.control.loops.skimming import Skim


class DerivativeError(ModelError):
    """Code would lose the derivative of a value."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.location = user_location()


class CannotCompile(ModelError):
    """One recording cannot stand for the function at every point."""

    def __init__(self, reason: str, location: Location | None = None) -> None:
        self.cause = f"{location}: {reason}" if location else reason
        super().__init__(
            f'{self.cause}, so ad="compiled" cannot be used.\n'
            'Rewrite that line, or pass ad="reverse", which is slower.'
        )


class _State(threading.local):
    run: TracedRun | None = None
    trial: tuple[Hashable, float] | None = None  # a loop's place and cost; see `limits.py`
    checker: Checker | None = None
    skim: Skim | None = None
    is_precise = False  # see `precision.py`


state = _State()


@contextmanager
def checked_by(checker: Checker) -> Iterator[None]:
    """Have rewritten code run on plain numbers and report to `checker`, even under a trace."""
    outer = state.run, state.checker
    state.run, state.checker = None, checker
    try:
        yield
    finally:
        state.run, state.checker = outer


class TracedRun(Trace):
    """A trace that is active, on this thread, inside a `with` block.

    `plain` runs the same function on plain numbers.
    """

    is_bounded = True  # whether it keeps its operations, so that `limits.py` bounds them
    merges = False  # whether it has no numbers to decide a branch by, and so runs both arms
    rolls = False  # whether it takes a `for` whose body is traced once

    def __init__(self, plain: Callable[[], object]) -> None:
        super().__init__()
        self.plain = plain
        self.operations = self.numbers = 0  # so far, and the sizes of their results
        #: For each `except` clause that is waiting, what gives the classes that it catches.
        self.handlers: list[Callable[[], Any]] = list(state.run.handlers) if state.run else []
        self.paths: Paths = Paths(state.run.paths.hints if state.run else Hints())
        self.merges |= bool(state.run and state.run.merges)
        self.refusal: ModelError | None = None
        self.finished = False
        self.has_effects = False  # see `effects.py`
        self.follows_integers = False  # whether integers are among its inputs
        self.row_labels: dict[int, Any] = {}  # the first pandas index met, for each length

    def __enter__(self) -> Self:
        self.outer, state.run = state.run, self
        self._checker, state.checker = state.checker, None
        return self

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        state.run, state.checker, self.finished = self.outer, self._checker, True
        del self.plain  # A recording outlives its run, and need not keep the function's data.
        if self.refusal and self.refusal is not error and isinstance(error, Exception | None):
            raise self.refusal from None
        if (
            self.paths.raised
            and error is None
            and self.paths is not getattr(self.outer, "paths", 0)
        ):
            where = Location.of_error(self.paths.raised[0].error)
            refuse(CannotCompile("a function that is differentiated raises under a test", where))

    def decided(self, x: Any) -> Any:
        """Return a traced test or count as a plain one, if that is the same wherever it is met."""
        return x

    def note_integer(self, value: Value) -> None:
        """Hear that a value stands for integers."""

    def note_text(self, value: Value) -> None:
        """Hear that a value is shown as a placeholder."""

    def assemble(self, passes: Any) -> list[Array]:
        """Return the arrays that are wanted of a loop which was traced once, if it `rolls`."""
        raise NotImplementedError

    def count(self, size: int) -> None:
        self.operations += 1
        self.numbers += size

    def reject_late_use(self) -> NoReturn:
        refuse(
            ModelError(
                f"{user_location()}: a value is left over from an earlier run of the function.\n"
                "Do not keep results in a global or a cache; compute them anew in each call."
            )
        )


def refuse(error: ModelError) -> NoReturn:
    """Raise an error that the user's code cannot swallow."""
    if state.run and not state.run.refusal:
        state.run.refusal = error
    raise error


def refuse_to_drop(what: str, advice: str = "Use NumPy's functions on it instead") -> NoReturn:
    """Refuse something that would lose a derivative."""
    refuse(
        DerivativeError(
            f"{user_location()}: {what}, which would lose its derivative.\n{advice}, "
            'give the code a derivative with @primitive, or pass ad="finite".'
        )
    )


def refuse_unknown(name: str) -> NoReturn:
    """Refuse a function, or a form of one, that has no rule."""
    refuse_to_drop(
        f"a value that depends on a parameter goes into {name}",
        "There is no rule for that. Write it in other NumPy functions",
    )


def concrete(value: Array, use: str) -> Array:
    """Return plain numbers, if every trace that follows the value allows it."""
    while isinstance(value, Value):
        assert isinstance(value.trace, TracedRun)
        value = value.trace.concrete(value, use)
    return value
