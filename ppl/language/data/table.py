"""What a data frame becomes inside a model: columns by name, and otherwise a matrix."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ppl.errors import user_location
from ppl.language.data.arrays import NotNumeric, as_numbers, frozen_copy, is_instance, stack
from ppl.language.data.axes import Axes, Axis, axes_of, column_axis, is_counting
from ppl.language.data.columns import Column, DatasetColumn
from ppl.language.data.factors import Factor, stacked
from ppl.language.data.groups import GroupBy
from ppl.language.data.rows import INDEXERS, SELECTORS, Indexer, Row, is_mask, selected_rows
from ppl.language.data.text import as_factor
from ppl.language.messages import fault
from ppl.tracing import indexed
from ppl.tracing.control.loops.sequences import ByPosition

NUMBERS_ADVICE = "Convert it first: text with pd.to_numeric, and dates to elapsed time."
_REDUCTIONS = {"mean", "std", "var", "sum", "prod", "min", "max"}


class BoundFrame:
    """A private copy of a pandas or polars frame or an xarray Dataset, converted on demand.

    On demand, because a frame's unused columns may well hold dates or long texts.
    """

    def __init__(self, frame: Any, label: str) -> None:
        self.label = label
        self.original = frame.clone() if hasattr(frame, "clone") else frame.copy(deep=True)
        is_dataset = is_instance(frame, "xarray", "Dataset")
        self.names = list(frame if is_dataset else frame.columns)
        self.column_type = DatasetColumn if is_dataset else Column
        #: What can be read as a column without being part of the matrix.
        self.coords = list(frame.coords) if is_dataset else []
        self.index = self.original.index if is_instance(frame, "pandas", "DataFrame") else None
        self.rows: Axes = (Axis(label, self.index, table=self.original),)
        self._columns: dict[Any, tuple[Any, Axes]] = {}

    def __len__(self) -> int:
        return len(self.original[self.names[0]] if self.names else self.original)

    def column(self, name: Any) -> tuple[Any, Axes]:
        """Return a column and its axes. One that the frame lacks is all missing."""
        if name not in self._columns:
            is_dataset = self.column_type is DatasetColumn and name in self.original
            axes = axes_of(self.original[name], f"{self.label}.{name}") if is_dataset else self.rows
            self._columns[name] = frozen_copy(self._convert(name)), axes
        return self._columns[name]

    @cached_property
    def matrix(self) -> tuple[Any, Axes] | None:
        """The columns side by side and their axes, unless that would mix factors with others."""
        columns = [self._convert(name) for name in self.names]
        axes = (*self.rows, column_axis(self.names, self.label))
        if factors := [column for column in columns if isinstance(column, Factor)]:
            whole = stacked(factors) if len(factors) == len(columns) else None
            if whole is None:
                return None
            return Factor(whole.raw.T, replace(whole.levels, column="")), axes
        matrix = np.stack(columns, axis=-1)
        matrix.flags.writeable = False
        return matrix, axes

    def _convert(self, name: Any) -> Any:
        if name not in self.names + self.coords:
            return np.full(len(self), np.nan)
        try:
            factor = as_factor(self.original[name], str(name))
            return np.asarray(as_numbers(self.original[name])) if factor is None else factor
        except NotNumeric as error:
            problem = error.describe(f"{self.label}[{name!r}]")
            raise fault(user_location(), problem, NUMBERS_ADVICE) from None


class Table(NDArrayOperatorsMixin):
    """One run's view of a frame, with these `columns`.

    `lend(array, label, axes)` prepares each array that it hands out. One that is made of others has
    no label.
    """

    def __init__(
        self,
        frame: BoundFrame,
        label: str,
        columns: list[Any],
        lend: Callable[[Any, str, Axes], Any],
    ) -> None:
        self._frame, self._label, self._lend = frame, label, lend
        #: The columns that were handed out, and those that the model has assigned.
        self._picked: dict[Any, Any] = {}
        self._assigned: dict[Any, Any] = {}
        self.columns = list(columns)

    @cached_property
    def values(self) -> Any:
        frame = self._frame
        # Columns that were handed out may have been changed.
        if self._picked or self._assigned or self.columns != frame.names or frame.matrix is None:
            return self._side_by_side(self.columns)
        return self._lend(frame.matrix[0], self._label, frame.matrix[1])

    def _side_by_side(self, names: list[Any]) -> Any:
        columns = [self._column(name) for name in names]
        own = [x.levels for x in columns if isinstance(x, Factor)]
        if len(own) == len(columns) and all(map(own[0].overlaps, own)):
            return np.stack(columns, axis=-1)
        matrix = stack([x.numbers() if isinstance(x, Factor) else x for x in columns]).T
        return self._lend(matrix, "", (*self._row_axes(), column_axis(names, self._label)))

    def _row_axes(self) -> Axes:
        return self._frame.rows

    def to_numpy(self, dtype: Any = None) -> Any:
        return self.values if dtype is None else self.values.astype(dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.columns)

    def __len__(self) -> int:
        return len(self._frame)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __getitem__(self, key: object) -> Any:
        if isinstance(key, Factor) and key.levels.is_text:  # A list of column names.
            key = key.label.tolist() if key.shape else key.label
        if isinstance(key, str):
            return self._column(key)
        if isinstance(key, list) and key and all(name in self.columns for name in key):
            return self._several(key)
        is_rows = is_mask(key) or (isinstance(key, slice) and self._has_text(self.columns))
        return self._selected(key) if is_rows else self._matrix_for(key)[key]

    def _several(self, names: list[Any]) -> Any:
        """Return some columns as a matrix that remembers their table, or with text as a table."""
        table = self._selected(slice(None), names)
        if self._has_text(names) and not all(self._has_text([name]) for name in names):
            return table
        matrix = self._viewed(self._side_by_side(names))
        if isinstance(matrix, Column):
            vars(matrix)["table"] = table
        return matrix

    def _has_text(self, names: list[Any]) -> bool:
        columns = (self._frame.column(name)[0] for name in names if name not in self._assigned)
        levels = [column.levels for column in columns if isinstance(column, Factor)]
        return any(own.is_text and not own.looks_numeric for own in levels)

    def __setitem__(self, key: object, value: Any) -> None:
        if isinstance(key, str):
            self._assigned[key] = value
            self.columns += [key] * (key not in self.columns)
            vars(self).pop("values", None)
        else:
            self._matrix_for(key)[key] = value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _REDUCTIONS:
            return lambda *args, **kwargs: self._reduce(name, *args, **kwargs)
        if name in self.columns:
            return self._column(name)
        if name in INDEXERS:
            return Indexer(self, by_label=name[0] != "i")
        if name in SELECTORS:
            return lambda *args, **kwargs: self._selected(selected_rows(self, name, args, kwargs))
        if name in ("index", "empty"):
            return self._index() if name == "index" else not len(self)
        return getattr(self.values, name) if hasattr(np.ndarray, name) else self._column(name)

    def groupby(
        self, by: Any, sort: bool = True, *, as_index: bool = True, observed: bool = True
    ) -> GroupBy:
        return GroupBy(self, by, sort)

    def itertuples(self, index: bool = True, name: str | None = None) -> Iterator[Row]:
        return ByPosition(len(self), lambda position: Row(self, position, index))

    def iterrows(self) -> Iterator[tuple[Any, Row]]:
        labels = self._labels
        labels = np.asarray(labels) if labels.dtype.kind in "iu" else list(labels)
        return ByPosition(len(self), lambda at: (indexed(labels, at), Row(self, at)))

    def reset_index(self, drop: bool = False) -> "Table":
        """Count the rows from 0. The old index makes no column, whatever `drop` is."""
        renumbered = SelectedRows(self, np.arange(len(self)), self.columns)
        renumbered._is_renumbered = True
        return renumbered

    @property
    def _positions(self) -> np.ndarray:
        """Where its rows are in the frame."""
        return np.arange(len(self))

    @property
    def _labels(self) -> Any:
        return np.arange(len(self)) if self._frame.index is None else self._frame.index

    def _index(self) -> np.ndarray:
        """Return the rows' labels, unless they could be taken for positions that they are not."""
        index, label = self._frame.index, self._frame.label
        if index is not None and index.dtype.kind in "iu" and not is_counting(index):
            raise fault(
                user_location(),
                f"The index of {label} does not count from 0, but a model's arrays do.",
                f"Pass {label}.reset_index(), whose index gives the position of each row.",
            )
        return np.asarray(self._labels)

    def _selected(self, rows: Any, columns: list[Any] | None = None) -> "Table":
        return SelectedRows(self, indexed(np.arange(len(self)), rows), columns or self.columns)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if "out" in kwargs:
            kwargs["out"] = _unwrapped(kwargs["out"])
        return getattr(ufunc, method)(*_unwrapped(inputs), **kwargs)

    def _column(self, name: Any) -> Any:
        label = self._frame.label
        if name not in self.columns and name not in self._frame.coords:
            raise fault(
                user_location(),
                f"{label} has no column {name!r}; its columns are {self.columns}.",
                "Inside a model, a data frame has its columns, pandas' ways to select, group and "
                "loop over rows, and what a NumPy matrix has. Do other work before you call it.",
            )
        return self._assigned[name] if name in self._assigned else self._original(name)

    def _original(self, name: Any) -> Any:
        """Return a column as it is if the model has assigned no other in its place."""
        if name not in self._picked:
            self._picked[name] = self._viewed(self._read(name))
        return self._picked[name]

    def _current(self) -> dict[Any, Any]:
        """Return the columns that may no longer be as the frame has them."""
        return self._picked | self._assigned

    def _read(self, name: Any) -> Any:
        array, axes = self._frame.column(name)
        return self._lend(array, f"{self._label}.{name}", axes)

    def _matrix_for(self, key: object) -> Any:
        """Return the matrix, unless pandas would take this key for the name of a column."""
        if isinstance(key, int | np.integer) and key in self.columns:
            label = self._frame.label
            raise fault(
                user_location(),
                f"{label}[{key}] is ambiguous: a column in a data frame, but a row in a matrix.",
                f"Write {label}[:, {self.columns.index(key)}] or {label}[{key}, :].",
            )
        return self.values

    def _viewed(self, array: object) -> Any:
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


class SelectedRows(Table):
    """Some rows of a table. As a matrix it is NumPy's in every way, reductions included."""

    def __init__(self, whole: Table, rows: np.ndarray, columns: list[Any]) -> None:
        super().__init__(whole._frame, whole._label, columns, whole._lend)
        self._whole, self._rows, self._inherited = whole, rows, dict(whole._assigned)
        self._is_renumbered = False

    @cached_property
    def values(self) -> Any:
        if self._picked or self._assigned or self._inherited or self.columns != self._whole.columns:
            return self._side_by_side(self.columns)
        return self._whole.values[self._rows]

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def _labels(self) -> Any:
        return np.arange(len(self)) if self._is_renumbered else self._whole._labels[self._rows]

    @property
    def _positions(self) -> np.ndarray:
        return self._whole._positions[self._rows]

    def _index(self) -> np.ndarray:
        if self._is_renumbered:
            return np.arange(len(self))
        return indexed(self._whole._index(), self._rows)

    def copy(self) -> "Table":
        copied = SelectedRows(self, np.arange(len(self)), self.columns)
        copied._inherited = {name: copy(x) for name, x in self._assigned.items()}
        return copied

    @property
    def index(self) -> np.ndarray:
        return self._index()  # Even if `reset_index` has made a column of this name.

    def _read(self, name: Any) -> Any:
        is_assigned = name in self._inherited
        column = self._inherited[name] if is_assigned else self._whole._original(name)
        return indexed(column, self._rows) if np.ndim(column) else np.full(len(self), column)

    def _current(self) -> dict[Any, Any]:
        outer = self._whole._current().keys() | self._inherited.keys() | super()._current().keys()
        return {name: self._column(name) for name in self.columns if name in outer}

    def _row_axes(self) -> Axes:
        return (None,)

    def _matrix_for(self, key: Any) -> Any:
        return self.values

    def _reduce(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.values, name)(*args, **kwargs)


def _unwrapped(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(item.values if isinstance(item, Table) else item for item in operands)
