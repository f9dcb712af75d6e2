"""Which run of a model, if any, the current thread is inside."""

import sys
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING

from ppl.errors import Location

if TYPE_CHECKING:
    from ppl.language.run import Run

current_run: "ContextVar[Run | None]" = ContextVar("current_run", default=None)


def is_ours(frame: FrameType) -> bool:
    """Go by module, since generated code such as a dataclass's `__init__` has no file."""
    return frame.f_globals.get("__name__", "").startswith(("ppl.", "distributions."))


def calling_frame() -> FrameType:
    """Return the frame that called into this library, even that of another installed one."""
    frame = sys._getframe(1)
    while frame.f_back and is_ours(frame):
        frame = frame.f_back
    return frame


def location_of(frame: FrameType) -> Location:
    return Location(frame.f_code.co_filename, frame.f_lineno)
