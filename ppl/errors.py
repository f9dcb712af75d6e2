"""The errors and warnings that users see, and the line of theirs to blame."""

import sys
import sysconfig
import traceback
import warnings
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple


class ModelError(ValueError):
    """A fault of a model or its data."""

    def _render_traceback_(self) -> list[str]:
        """Give IPython the user's own lines only, or ours would push the message off the screen."""
        lines = [
            f"{Location(frame.filename, frame.lineno or 0)}\n    {frame.line}"
            for frame in traceback.extract_tb(self.__traceback__)
            if is_user_file(frame.filename) and frame.line
        ]
        return [*lines, f"ModelError: {self}"]


class ModelWarning(UserWarning):
    """A model runs, but perhaps not as its author meant."""


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class Location(NamedTuple):
    """A line of source code."""

    file: str
    line: int

    @classmethod
    def of(cls, frame: FrameType) -> "Location":
        return cls(frame.f_code.co_filename, frame.f_lineno)

    @classmethod
    def of_error(cls, error: BaseException) -> "Location":
        """Return the innermost line of the user's code that an exception has passed."""
        frames = list(traceback.walk_tb(error.__traceback__))
        own = [cls(f.f_code.co_filename, n) for f, n in frames if is_user_file(_file_of(f))]
        return own[-1] if own else user_location()

    def __str__(self) -> str:
        # A notebook's cell has a temporary file, whose name tells the user nothing.
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        name_cell = shell and getattr(shell.compile, "format_code_name", None)  # From IPython 8.
        cell = name_cell and name_cell(self.file)
        return f"{' '.join(cell) if cell else self.file}, line {self.line}"


@cache
def _is_our_file(filename: str) -> bool:
    if filename.startswith("<"):
        return False
    path, root = Path(filename).resolve(), Path(__file__).resolve().parents[1]
    return any(path.is_relative_to(root / name) for name in ("ppl", "distributions", "samplers"))


@cache
def is_user_file(filename: str) -> bool:
    """Tell the user's own code from ours, Python's and installed libraries'."""
    if filename.startswith("<"):
        return not filename.startswith("<frozen")
    path = Path(filename).resolve()
    return not (
        _is_our_file(filename)
        or {"site-packages", "dist-packages"} & set(path.parts)
        or path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
    )


def _file_of(frame: FrameType) -> str:
    # Generated code, such as a dataclass's `__init__`, has no file but does have its module's.
    filename = frame.f_code.co_filename
    return (filename == "<string>" and frame.f_globals.get("__file__")) or filename


def is_ours(frame: FrameType) -> bool:
    return _is_our_file(_file_of(frame))


def _passes_calls_on(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("numpy", "functools")


def calling_frame() -> FrameType:
    """Return the frame that called into this library: a model may be in an installed package."""
    frame = sys._getframe(1)
    while frame.f_back and (is_ours(frame) or _passes_calls_on(frame)):
        frame = frame.f_back
    return frame


def calling_location() -> Location:
    return Location.of(calling_frame())


def _user_frame() -> tuple[FrameType, int]:
    """Return the innermost frame of the user's code, and its distance from the caller."""
    frame, distance = sys._getframe(1), 0
    while frame.f_back and not is_user_file(_file_of(frame)):
        frame, distance = frame.f_back, distance + 1
    return frame, distance


def user_location() -> Location:
    """Return the line of the user's code that is running now."""
    return Location.of(_user_frame()[0])


#: While this holds a list, warnings go into it, for a caller in another thread or process.
held_warnings: ContextVar[list[Warning] | None] = ContextVar("held_warnings", default=None)


def warn(message: str, category: type[Warning] = ModelWarning) -> None:
    """Issue a warning that points at the user's line."""
    if (held := held_warnings.get()) is not None:
        held.append(category(message))
        return
    _, distance = _user_frame()
    warnings.warn(message, category, stacklevel=distance + 1)
