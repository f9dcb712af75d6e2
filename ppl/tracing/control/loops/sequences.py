"""What a `for` goes through, in a form that a traced position can index."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ppl.tracing.array import Traced, as_python, is_live, is_number
from ppl.tracing.control.branches.selections import Ragged
from ppl.tracing.functions.indexing import getitem
from ppl.tracing.runs import state

# A loop of no more passes than this is quicker to write out.
_SHORT = 8
# More passes than any loop will make, and still exact as a double.
_ENDLESS = 2**52


class Indexable(NamedTuple):
    """`length` items, which may be traced, given by `at`. `plain` is the ordinary iterable."""

    length: int | Traced
    at: Callable[[Any], Any]
    plain: Callable[[], Iterable[Any]]

    def after(self, done: int) -> Indexable:
        """Return the items from a position on, to be taken by position alone."""
        length = np.maximum(self.length - done, 0)
        return self._replace(length=length, at=lambda i: self.at(i + done))


class ByPosition(Iterator[Any]):
    """An iterator whose items a loop may take by a traced position instead."""

    def __init__(self, length: int, at: Callable[[Any], Any]) -> None:
        self._length, self._at, self._positions = length, at, iter(range(length))

    def __next__(self) -> Any:
        return self._at(next(self._positions))

    def __length_hint__(self) -> int:
        return operator.length_hint(self._positions)

    def rest(self) -> Indexable:
        """Return the items that have not been taken yet."""
        left = operator.length_hint(self)
        done = self._length - left

        def at(i: Any) -> Any:
            if is_live(i):  # A traced position stands for all the items, so none are left.
                self._positions = iter(())
            return self._at(i + done)

        return Indexable(left, at, lambda: self)


def indexable(items: Any) -> Indexable | None:
    """Return the items by position, or None if only iterating gives them."""
    if type(items) is Indexable:
        return items
    if type(items) is range:
        return _range(items.start, items.stop, items.step)
    if type(items) is Ragged:
        return Indexable(items.size, items.at, lambda: items)
    if type(items) is ByPosition:
        return items.rest()
    if hasattr(type(items), "by_position"):
        return items.by_position().rest()
    is_column = isinstance(items, np.ndarray) and hasattr(type(items), "iloc")
    is_array = type(items) in (np.ndarray, Traced) or is_column or hasattr(type(items), "codes")
    if is_array and getattr(items, "ndim", 0) > 0 and items.dtype.kind in "fiub":
        return Indexable(len(items), lambda i: getitem(_current(items), i), lambda: items)
    if type(items) in (list, tuple) and all(map(is_number, items)):
        return Indexable(len(items), lambda i: getitem(items, i), lambda: items)
    holds_rows = type(items) in (list, tuple) and {*map(type, items)} == {tuple}
    if holds_rows and len({*map(len, items)}) == 1:
        columns = _zip(*zip(*items, strict=True))
        return columns._replace(plain=lambda: items) if isinstance(columns, Indexable) else None
    return None


def _current(items: Any) -> Any:
    return state.skim.current(items) if state.skim else items


def is_long(length: Any) -> bool:
    return is_live(length) or length > _SHORT


def plain(items: Any) -> Iterable[Any]:
    return items.plain() if type(items) is Indexable else items


def _range(*bounds: Any) -> Indexable:
    if is_live(bounds):
        if any(np.result_type(x).kind not in "iub" or np.ndim(x) for x in bounds):
            raise TypeError("'float' object cannot be interpreted as an integer")
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        length = np.maximum(stop - start if _is(step, 1) else -((start - stop) // step), 0)
    else:
        whole = range(*bounds)
        start, step = whole.start, whole.step
        length = max(-((start - whole.stop) // step), 0)  # `len` overflows on a vast range.

    def at(i: Any) -> Any:
        offset = i if _is(step, 1) else i * step
        return as_python(offset if _is(start, 0) else start + offset)

    return Indexable(length, at, lambda: range(*bounds))


def _is(x: Any, number: int) -> bool:
    return not is_live(x) and x == number


def _enumerate(iterable: Any, start: Any = 0) -> Indexable | Iterator[Any]:
    if (items := indexable(iterable)) is None:
        return enumerate(iterable, start)
    return Indexable(
        items.length,
        lambda i: (as_python(i if _is(start, 0) else start + i), items.at(i)),
        lambda: enumerate(items.plain(), start),
    )


def _zip(*iterables: Any, strict: bool = False) -> Indexable | Iterator[Any]:
    def whole() -> Iterator[Any]:
        return zip(*map(plain, iterables), strict=strict)

    parts = [part for part in map(indexable, iterables) if part is not None]
    lengths = [part.length for part in parts]
    if not parts or len(parts) < len(iterables):
        return whole()
    if strict and (is_live(lengths) or len(set(lengths)) > 1):
        return whole()
    length = np.min(np.stack(lengths)) if is_live(lengths) else min(lengths)
    return Indexable(length, lambda i: tuple(part.at(i) for part in parts), whole)


def _reversed(sequence: Any) -> Indexable | Iterator[Any]:
    if (items := indexable(sequence)) is None:
        return reversed(sequence)
    return Indexable(
        items.length,
        lambda i: items.at(items.length - 1 - i),
        lambda: reversed(items.plain()),  # type: ignore[call-overload]
    )


def _count(start: Any = 0, step: Any = 1) -> Indexable:
    return Indexable(
        _ENDLESS, lambda i: as_python(start + i * step), lambda: itertools.count(start, step)
    )


_FORMS: dict[Any, Callable[..., Any]] = {
    range: _range,
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    itertools.count: _count,
}


def sequence(function: Any) -> Callable[..., Any]:
    """Return what to call in place of `range` or the like, after the `in` of a `for`."""
    if isinstance(function, type) and function in _FORMS:
        return _FORMS[function]
    return lambda *args, **kwargs: function(*map(plain, args), **kwargs)
