"""The pieces that every message about a model is made of."""

import linecache
import re
from typing import Any

import numpy as np

from ppl.errors import Location, ModelError


def quote(location: Location) -> str:
    """Name a line, and show it where Python has its text."""
    text = linecache.getline(location.file, location.line).strip()
    return f"  at {location}" + (f":\n    {text}" if text else "")


def words_at(location: Location) -> set[str]:
    return set(re.findall(r"\w+", linecache.getline(*location)))


def fault(location: Location, problem: str, advice: str) -> ModelError:
    """Return an error that says what is wrong, where, and what to do."""
    return ModelError(f"{problem}\n{quote(location)}\n{advice}")


def subscript(key: object) -> str:
    """Write an index as it would appear between brackets."""
    if isinstance(key, tuple):
        return ", ".join(map(subscript, key))
    if isinstance(key, slice):
        parts = ["" if part is None else str(part) for part in (key.start, key.stop, key.step)]
        return ":".join(parts).removesuffix(":")
    if isinstance(key, list | np.ndarray):
        return np.array2string(np.asarray(key), separator=", ", threshold=6)
    return "..." if key is Ellipsis else str(key)


def element(name: str, position: tuple[int, ...]) -> str:
    """Name one entry of an array, or a whole scalar."""
    return f"{name}[{subscript(position)}]" if position else name


def first_position(mask: Any) -> tuple[int, ...]:
    """Return the position of the first true entry."""
    return tuple(map(int, np.unravel_index(np.argmax(mask), np.shape(mask))))


def brief(value: object, width: int = 60, digits: int | None = None) -> str:
    """Show a value on part of one line, its numbers rounded to `digits` if given."""
    if isinstance(value, np.ndarray | np.generic):
        text = np.array2string(np.asarray(value), separator=", ", threshold=6, precision=6)
        text = repr(value.item()) if value.ndim == 0 else text
    else:
        text = repr(value)
    text = " ".join(text.split()).replace(" ,", ",")
    if digits:
        text = re.sub(r"\d+\.\d{4,}(e.\d+)?", lambda found: f"{float(found[0]):.{digits}g}", text)
    return text if len(text) <= width else text[: width - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
