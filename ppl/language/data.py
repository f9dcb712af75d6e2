"""Take private copies of a model's arguments, and lend them to its runs."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ppl.errors import user_location
from ppl.language.arrays import DATES, NotNumeric, as_numbers, frozen_copy, is_instance
from ppl.language.messages import brief, fault
from ppl.language.table import NUMBERS_ADVICE, Frame, Table
from ppl.tracing import Traced


class Binder:
    """Converts the arguments of one call, and keeps their pandas indexes by label.

    With `share`, read-only arrays are taken as they are: within a run they are already ours.
    """

    def __init__(self, share: bool = False) -> None:
        self.share = share
        self.indexes: dict[str, Any] = {}
        self._frames: set[str] = set()
        self._labelled: dict[str, Any] = {}

    def bind(self, value: Any, label: str) -> Any:
        """Return the model's own copy of `value`; what is no data passes through."""
        if is_instance(value, "pandas", "Series", "DataFrame"):
            self._align(value, label)
        elif is_instance(value, "xarray", "DataArray"):
            self._align_axes(value, label)
        if _is_frame(value):
            return Frame(value, label)
        if isinstance(value, dict):
            return {key: self.bind(item, member(label, key)) for key, item in value.items()}
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(*self.bind(value._asdict(), label).values())  # type: ignore[attr-defined]
        if isinstance(value, np.ndarray) and value.dtype.names:
            return frozen_copy(value).view(type(value))
        if is_instance(value, "scipy.sparse", "spmatrix", "sparray"):
            return value if self.share else value.copy()
        if isinstance(value, Iterator):
            problem = f"{label} is an iterator, which only the model's first run could read."
            raise fault(user_location(), problem, f"Pass list({label}).")
        if isinstance(value, (list, tuple, *DATES)) or _is_array(value):
            return self._array(value, label)
        return value

    def _array(self, value: Any, label: str) -> Any:
        try:
            array = as_numbers(value)
        except NotNumeric as error:
            if isinstance(error.item, (str, bytes, complex, *DATES)):
                problem = error.describe(label)
                raise fault(user_location(), problem, NUMBERS_ADVICE) from None
            # A ragged list, or one of functions, distributions or records.
            return [self.bind(item, member(label, index)) for index, item in enumerate(value)]
        if self.share and isinstance(array, np.ndarray) and not array.flags.writeable:
            return array
        return frozen_copy(array)

    def _align(self, value: Any, label: str) -> None:
        """Refuse rows that pandas would pair by label, since we pair them by position."""
        index = value.index
        if value.ndim == 2:
            self._frames.add(label)
        for other_label, other in self.indexes.items():
            if len(other) != len(index) or other.equals(index):
                continue
            if self._frames & {label, other_label} and not index.isin(other).all():
                continue  # A frame's unrelated index says nothing about the order of its rows.
            row = next((i for i in range(len(index)) if index[i] != other[i]), 0)
            raise fault(
                user_location(),
                f"{other_label} and {label} have the same length but different indexes: row {row} "
                f"is labelled {brief(other[row])} in one and {brief(index[row])} in the other.",
                f"A model pairs rows by position. Align them, as with {label}.loc[{other_label}"
                ".index], or pass .to_numpy() if the order is right.",
            )
        self.indexes[label] = index

    def _align_axes(self, value: Any, label: str) -> None:
        """Refuse entries that xarray would pair otherwise, where no shape would give it away."""
        for other_label, other in self._labelled.items():
            is_transposed = value.dims != other.dims and set(value.dims) == set(other.dims)
            if (is_transposed and value.shape == other.shape) or any(
                len(index) == len(other.indexes[dim]) and not index.equals(other.indexes[dim])
                for dim, index in value.indexes.items()
                if dim in other.dims and dim in other.indexes
            ):
                raise fault(
                    user_location(),
                    f"{other_label} and {label} differ in their coordinates or the order of their "
                    f"dimensions, {other.dims} and {value.dims}.",
                    "A model pairs entries by position. Align them with xarray.align and "
                    ".transpose, or pass .to_numpy() if the order is right.",
                )
        self._labelled[label] = value


def labels_of(index: Any) -> np.ndarray | None:
    """Return a pandas index as labels, unless it only counts from 0 or cannot tell rows apart."""
    if not index.is_unique or np.array_equal(index, range(len(index))):
        return None
    has_zone = getattr(index, "tz", None) is not None  # A trace's file can store none.
    return np.asarray(index.tz_convert(None) if has_zone else index)


def member(label: str, key: object) -> str:
    """Name an entry of a dict, a frame or a ragged list."""
    return f"{label}.{key}" if isinstance(key, str) else f"{label}[{key}]"


def lent(value: Any, label: str, lend: Callable[[Any, str], Any]) -> Any:
    """Return a bound argument for one run: new containers, with each array passed to `lend`."""
    if isinstance(value, np.ndarray | Traced):
        return lend(value, label)
    if isinstance(value, Frame):
        return Table(value, lend)
    if isinstance(value, dict):
        return {key: lent(item, member(label, key), lend) for key, item in value.items()}
    if isinstance(value, list):
        return [lent(item, member(label, index), lend) for index, item in enumerate(value)]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*lent(value._asdict(), label, lend).values())  # type: ignore[attr-defined]
    return value


def _is_frame(value: object) -> bool:
    return (
        is_instance(value, "pandas", "DataFrame")
        or is_instance(value, "polars", "DataFrame")
        or is_instance(value, "xarray", "Dataset")
    )


def _is_array(value: object) -> bool:
    return hasattr(type(value), "__array__") and not isinstance(value, str | Table)
