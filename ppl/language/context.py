"""Which run of a model, if any, the current thread is inside."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

from ppl.errors import Location, calling_location

if TYPE_CHECKING:
    from ppl.language.running.run import Run

current_run: "ContextVar[Run | None]" = ContextVar("current_run", default=None)


def is_checking() -> bool:
    """Tell whether this is the run that checks a model. The others trust it."""
    return (run := current_run.get()) is not None and run.deferred_warnings is not None


def defer_warning(problem: str, advice: str, location: Location | None = None) -> None:
    """Have the running model warn of something, if this is the run that checks it."""
    run = current_run.get()
    if (
        run is not None
        and run.deferred_warnings is not None
        and problem not in run.deferred_warnings
    ):
        run.deferred_warnings[problem] = location or calling_location(), advice
