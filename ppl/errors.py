"""The errors and warnings that users see, and the line of theirs to blame."""

import sys
import sysconfig
import warnings
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple


class ModelError(ValueError):
    """A fault of a model or its data."""


class ModelWarning(UserWarning):
    """A model runs, but perhaps not as its author meant."""


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class Location(NamedTuple):
    """A line of source code."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


@cache
def is_user_file(filename: str) -> bool:
    """Tell the user's own code from ours, Python's and installed libraries'."""
    if filename.startswith("<"):
        return not filename.startswith("<frozen")
    path = Path(filename).resolve()
    ours = Path(__file__).resolve().parents[1]
    roots = [ours / package for package in ("ppl", "distributions", "samplers")]
    roots.append(Path(sysconfig.get_path("stdlib")).resolve())
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not installed and not any(path.is_relative_to(root) for root in roots)


def _is_users(frame: FrameType) -> bool:
    # Generated code, such as a dataclass's `__init__`, has no file but does have its module's.
    filename = frame.f_code.co_filename
    if filename == "<string>":
        filename = frame.f_globals.get("__file__") or filename
    return is_user_file(filename)


def _user_frame() -> tuple[FrameType, int]:
    """Return the innermost frame of the user's code, and its distance from the caller."""
    frame, distance = sys._getframe(1), 0
    while frame.f_back and not _is_users(frame):
        frame, distance = frame.f_back, distance + 1
    return frame, distance


def user_location() -> Location:
    """Return the line of the user's code that is running now."""
    frame, _ = _user_frame()
    return Location(frame.f_code.co_filename, frame.f_lineno)


#: While this holds a list, warnings go into it, for a caller in another thread or process.
held_warnings: ContextVar[list[Warning] | None] = ContextVar("held_warnings", default=None)


def warn(message: str, category: type[Warning] = ModelWarning) -> None:
    """Issue a warning that points at the user's line."""
    if (held := held_warnings.get()) is not None:
        held.append(category(message))
        return
    _, distance = _user_frame()
    warnings.warn(message, category, stacklevel=distance + 1)
