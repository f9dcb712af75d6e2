"""What a data frame becomes inside a model: columns by name, and otherwise a matrix."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ppl.errors import user_location
from ppl.language.arrays import NotNumeric, as_numbers, frozen_copy, is_instance, stack
from ppl.language.messages import fault

NUMBERS_ADVICE = (
    "Convert it first: text to codes with pd.Categorical or np.unique(..., return_inverse=True), "
    "dates to elapsed time."
)
_REDUCTIONS = {"mean", "std", "var", "sum", "prod", "min", "max"}


class Column(np.ndarray):
    """A positional array that still answers the calls by which people leave pandas."""

    #: What `std` and `var` take from the count, in pandas and polars. `np.std` passes its own.
    ddof = 1

    def std(self, *args: Any, **kwargs: Any) -> Any:
        return self.values.std(*args, **{"ddof": self.ddof, **kwargs})

    def var(self, *args: Any, **kwargs: Any) -> Any:
        return self.values.var(*args, **{"ddof": self.ddof, **kwargs})

    def nunique(self) -> int:
        return len(np.unique(self.values[self.values == self.values]))

    @property
    def values(self) -> np.ndarray:
        return np.asarray(self)

    def to_numpy(self, dtype: Any = None) -> np.ndarray:
        return np.asarray(self, dtype)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]


class DatasetColumn(Column):
    """A variable of an xarray Dataset, whose `std` and `var` are NumPy's."""

    ddof = 0


class Frame:
    """A private copy of a pandas or polars frame or an xarray Dataset, converted on demand.

    On demand, because a frame's unused columns may well hold text.
    """

    def __init__(self, frame: Any, label: str) -> None:
        self.label = label
        self.original = frame.clone() if hasattr(frame, "clone") else frame.copy(deep=True)
        is_dataset = is_instance(frame, "xarray", "Dataset")
        self.names = list(frame if is_dataset else frame.columns)
        self.column_type = DatasetColumn if is_dataset else Column
        self._columns: dict[Any, np.ndarray] = {}

    def column(self, name: Any) -> np.ndarray:
        if name not in self._columns:
            self._columns[name] = frozen_copy(self._convert(name))
        return self._columns[name]

    @cached_property
    def matrix(self) -> np.ndarray:
        matrix = np.stack([self._convert(name) for name in self.names], axis=-1)
        matrix.flags.writeable = False
        return matrix

    def _convert(self, name: Any) -> np.ndarray:
        try:
            return np.asarray(as_numbers(self.original[name]))
        except NotNumeric as error:
            problem = error.describe(f"{self.label}[{name!r}]")
            raise fault(user_location(), problem, NUMBERS_ADVICE) from None


class Table(NDArrayOperatorsMixin):
    """One run's view of a frame. `lend(array, label)` prepares each array that it hands out."""

    def __init__(self, frame: Frame, lend: Callable[[np.ndarray, str], Any]) -> None:
        self._frame, self._lend = frame, lend
        self._picked: dict[Any, Any] = {}
        self.columns = list(frame.names)

    @cached_property
    def values(self) -> Any:
        if self._picked or self.columns != self._frame.names:  # They may have been changed.
            return self[self.columns].values
        return self._lend(self._frame.matrix, self._frame.label)

    def to_numpy(self, dtype: Any = None) -> Any:
        return self.values if dtype is None else self.values.astype(dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.columns)

    def __len__(self) -> int:
        return len(self._frame.original[self._frame.names[0]]) if self._frame.names else 0

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._column(key)
        if isinstance(key, list) and key and all(name in self.columns for name in key):
            return self._viewed(stack([self._column(name) for name in key]).T)
        return self._matrix_for(key)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, str):
            self._picked[key] = value
            self.columns += [key] * (key not in self.columns)
            vars(self).pop("values", None)
        else:
            self._matrix_for(key)[key] = value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _REDUCTIONS:
            return lambda *args, **kwargs: self._reduce(name, *args, **kwargs)
        if hasattr(np.ndarray, name) and name not in self.columns:
            return getattr(self.values, name)
        return self._column(name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if "out" in kwargs:
            kwargs["out"] = _unwrapped(kwargs["out"])
        return getattr(ufunc, method)(*_unwrapped(inputs), **kwargs)

    def _column(self, name: Any) -> Any:
        label = self._frame.label
        if name not in self.columns:
            raise fault(
                user_location(),
                f"{label} has no column {name!r}; its columns are {self.columns}.",
                "Inside a model, a data frame offers its columns and what a NumPy matrix does. "
                "Do other work on it before you call the model.",
            )
        if name not in self._picked:
            array = self._lend(self._frame.column(name), f"{label}.{name}")
            self._picked[name] = self._viewed(array)
        return self._picked[name]

    def _matrix_for(self, key: Any) -> Any:
        """Return the matrix, unless pandas would take this key for the name of a column."""
        if isinstance(key, int | np.integer) and key in self.columns:
            label = self._frame.label
            raise fault(
                user_location(),
                f"{label}[{key}] is ambiguous: a column in a data frame, but a row in a matrix.",
                f"Write {label}[:, {self.columns.index(key)}] or {label}[{key}, :].",
            )
        return self.values

    def _viewed(self, array: Any) -> Any:
        return array.view(self._frame.column_type) if isinstance(array, np.ndarray) else array

    def _reduce(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if not args and "axis" not in kwargs:
            call = f"{self._frame.label}.{name}"
            raise fault(
                user_location(),
                f"{call}() is ambiguous: a data frame reduces each column, a matrix everything.",
                f"Write {call}(axis=0) or {call}(axis=None).",
            )
        return getattr(self._viewed(self.values), name)(*args, **kwargs)


def _unwrapped(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(item.values if isinstance(item, Table) else item for item in operands)
