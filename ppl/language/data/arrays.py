"""Turn numbers, however people hold them, into float64, int64 or boolean arrays."""

import datetime
import numbers
import sys
from collections.abc import Sequence
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np

from ppl.language.messages import brief, element
from ppl.tracing import Traced
from ppl.tracing.runs import concrete

_NUMBERS = (numbers.Real, np.bool_, Decimal)
_WIDEST = {"f": np.float64, "i": np.int64, "u": np.int64, "b": np.bool_}
DATES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class NotNumeric(Exception):
    """A value holds something that is no real number."""

    def __init__(self, item: object, position: tuple[int, ...] = ()) -> None:
        self.item, self.position = item, position

    def describe(self, name: str) -> str:
        found = f"{brief(self.item)} ({type(self.item).__name__})"
        return f"{name} must hold numbers, but {element(name, self.position)} is {found}."


def is_instance(value: object, library: str, *classes: str) -> bool:
    """Test for a class of a library without importing the library."""
    module = sys.modules.get(library)
    return any(isinstance(value, getattr(module, name, ())) for name in classes)


def is_missing(item: object) -> bool:
    """Recognise the markers, other than NaN, for an absent entry."""
    return (
        item is None
        or item is getattr(sys.modules.get("pandas"), "NA", None)
        or item is getattr(sys.modules.get("numpy.ma"), "masked", None)
    )


def stack(values: Sequence[Any]) -> Any:
    """Stack values of one shape, some of which may be traced."""
    if any(issubclass(kind, Traced) for kind in set(map(type, values))):
        return np.stack(values)
    return np.array(values)  # Ten times as fast on scalars.


def as_numbers(value: object) -> Any:
    """Return `value` as an array or scalar with NaN for missing entries, sharing memory if it can.

    Traced values pass through. Raises `NotNumeric` for text, dates and ragged lists.
    """
    if isinstance(value, float | int | Traced):
        return value
    array = value if type(value) is np.ndarray else _unwrap(value)
    if isinstance(array, Traced):
        return array
    if array.dtype.kind not in _WIDEST:
        array = _from_objects(array)
    would_wrap = array.dtype == np.uint64 and array.max(initial=0) > np.iinfo(np.int64).max
    array = array.astype(float if would_wrap else _WIDEST[array.dtype.kind], copy=False)
    return array if array.ndim else array[()]


def _unwrap(value: Any) -> Any:
    if isinstance(value, np.generic):
        return np.asarray(value)
    if isinstance(value, list | tuple):
        return _from_list(value)
    if is_missing(value):
        return np.array(np.nan)
    if is_instance(value, "numpy.ma", "MaskedArray"):
        data = as_numbers(value.data)
        return np.where(value.mask, np.nan, data) if np.any(value.mask) else np.asarray(data)
    if is_instance(value, "pandas", "Series", "Index"):
        value = value.array
    if is_instance(value, "pandas", "Categorical"):
        codes = value.codes
        return np.where(codes < 0, np.nan, codes) if np.any(codes < 0) else codes
    if hasattr(type(value), "codes"):  # A `Factor`, whose module imports this one.
        return value.codes if isinstance(value.codes, Traced) else np.asarray(value.codes)
    if is_instance(value, "polars", "Series") and is_instance(value.dtype, "polars", "Enum"):
        value = value.to_physical()
    return np.asarray(value)


def _from_list(items: Sequence[Any]) -> Any:
    kinds = set(map(type, items))
    if all(issubclass(kind, (*_NUMBERS, NoneType)) for kind in kinds):
        return np.array(items, float if NoneType in kinds else None)
    rows = []
    for position, item in enumerate(items):
        try:
            rows.append(as_numbers(item))
        except NotNumeric as error:
            raise NotNumeric(error.item, (position, *error.position)) from None
    shapes = {
        np.shape(row): item for row, item in zip(rows, items, strict=True) if item is not None
    }
    if len(shapes) > 1:
        raise NotNumeric(items)
    blank = np.full(next(iter(shapes), ()), np.nan)
    return stack([blank if item is None else row for row, item in zip(rows, items, strict=True)])


def _from_objects(array: np.ndarray) -> Any:
    items = list(array.flat)
    for index, item in enumerate(items):
        if is_missing(item):
            items[index] = np.nan
        elif isinstance(item, DATES) or not isinstance(item, (*_NUMBERS, Traced)):
            item = str(item) if isinstance(item, str) else item
            raise NotNumeric(item, tuple(map(int, np.unravel_index(index, array.shape))))
    result = stack(items).reshape(array.shape)
    return result if result.dtype.kind in _WIDEST else result.astype(float)


def frozen_copy(array: object) -> Any:
    """Return a private, contiguous, read-only copy of an array; a scalar as it is."""
    if isinstance(array, np.ndarray):
        # Compiled code reads a long table by columns, and would otherwise need a third copy.
        is_long_table = array.ndim == 2 and len(array) > 100_000
        array = np.array(array, order="F" if is_long_table else "C")
        array.flags.writeable = False
    return array


def untraced(value: object) -> Any:
    """Return the numbers behind a value that `grad` follows from outside the model."""
    if not isinstance(value, Traced):
        return value
    return frozen_copy(np.asarray(concrete(value.read(), "a model's argument"), value.dtype)[()])


def snapshot(value: object) -> Any:
    """Return a value that later writes into `value` leave alone."""
    if isinstance(value, np.ndarray):
        return value.copy() if value.flags.writeable else value
    return value.copy() if isinstance(value, Traced) and value.ndim else value


def all_same(values: Sequence[Any]) -> bool:
    """Tell cheaply whether values are all one object, or snapshots of the same contents."""
    if len(set(map(id, values))) == 1:
        return True
    if not np.ndim(values[0]):
        return False
    contents = (value.read() if isinstance(value, Traced) else value for value in values)
    first = next(contents)
    if not isinstance(first, np.ndarray):
        return all(other is first for other in contents)
    return all(isinstance(other, np.ndarray) and np.array_equal(other, first) for other in contents)
