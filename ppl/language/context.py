"""Which run of a model, if any, the current thread is inside."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

from ppl.errors import Location, calling_location, warn
from ppl.language.messages import quote

if TYPE_CHECKING:
    from ppl.language.running.run import ModelRun

current_run: "ContextVar[ModelRun | None]" = ContextVar("current_run", default=None)


def is_checking() -> bool:
    """Tell whether this is the run that checks a model."""
    return (run := current_run.get()) is not None and run.is_survey


def defer_warning(problem: str, advice: str, location: Location | None = None) -> None:
    """Have the running model warn of something, once.

    A survey's warnings wait until it is chosen. Another run may take a branch that it did not.
    """
    run = current_run.get()
    if run is not None and problem not in run.layout.warnings:
        message = f"{problem}\n{quote(location or calling_location())}\n{advice}"
        run.layout.warnings[problem] = message
        if not run.is_survey:
            warn(message)
