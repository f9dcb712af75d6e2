"""Which run of a model, if any, the current thread is inside."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ppl.language.run import Run

current_run: "ContextVar[Run | None]" = ContextVar("current_run", default=None)
