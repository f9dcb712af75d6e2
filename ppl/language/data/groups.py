"""`groupby` on a table inside a model."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.errors import calling_location
from ppl.language.context import defer_warning, is_checking
from ppl.language.data.arrays import stack
from ppl.language.data.factors import Factor
from ppl.language.messages import count, fault, words_at
from ppl.tracing import Traced, indexed
from ppl.tracing.array import is_live
from ppl.tracing.control.loops.sequences import ByPosition

if TYPE_CHECKING:
    from ppl.language.data.table import Table

Summary = Callable[[Any], Any]


def _present(x: Any) -> Any:
    return x if isinstance(x, Traced) else x[~np.isnan(x)]


def _first(x: Any) -> Any:
    return (present if len(present := _present(x)) else x)[0]


# As in pandas, each skips what is missing.
_SUMMARIES: dict[str, Summary] = {
    "first": _first,
    "last": lambda x: _first(x[::-1]),
    "count": lambda x: len(_present(x)),
    "nunique": lambda x: len(np.unique(_present(x))),
    "size": len,
    **{name: getattr(np, f"nan{name}") for name in "sum prod mean median min max".split()},
    **{name: partial(getattr(np, f"nan{name}"), ddof=1) for name in ("std", "var")},
}

_BY_ROW = ("cumcount", "cumsum", "cumprod", "cummax", "cummin", "diff", "shift", "ffill", "bfill")


class GroupBy:
    """The rows of a table, or of one `column`, in groups that share the values of some columns."""

    def __init__(self, table: "Table", by: Any, sort: bool, column: Any = None) -> None:
        self._table, self._by, self._sort, self._column = table, by, sort, column
        names = by if isinstance(by, list) else [by]
        self._keys = [table[name] if isinstance(name, str) else name for name in names]
        numbers = np.column_stack([_numbers(key) for key in self._keys])
        rows = np.flatnonzero(~np.isnan(numbers).any(axis=1))
        if dropped := len(table) - len(rows):
            defer_warning(
                f"groupby leaves out {count(dropped, 'row')} whose group is missing.",
                "Drop those rows, or give them a group, before you call the model.",
            )
        rows = rows[np.lexsort(numbers[rows].T[::-1])]
        starts = np.flatnonzero(np.diff(numbers[rows], axis=0).any(axis=1)) + 1
        self._groups = np.split(rows, starts) if len(rows) else []
        if not sort:
            self._groups.sort(key=lambda rows: rows[0])

    def __len__(self) -> int:
        return len(self._groups)

    ngroups = property(__len__)

    def by_position(self) -> ByPosition:
        if is_checking():
            self._warn_if_numbered()
        return ByPosition(len(self), self._item)

    __iter__ = by_position

    def _item(self, position: Any) -> tuple[Any, Any]:
        if is_live(position):
            ends = np.cumsum([0, *map(len, self._groups)])
            span = slice(indexed(ends, position), indexed(ends, position + 1))
            rows = indexed(np.concatenate(self._groups), span)
            len(rows)  # Asking has the loop traced apart for each size of group.
        else:
            rows = self._groups[position]
        return self._key(rows), self._part(rows)

    def _warn_if_numbered(self) -> None:
        key = self._keys[0]
        if len(self._keys) > 1 or not isinstance(key, Factor) or not key.levels.is_counted:
            return
        is_in_order = all(key.raw[rows[0]] == code for code, rows in enumerate(self._groups))
        if not is_in_order and "enumerate" in words_at(calling_location()):
            defer_warning(
                f"enumerate numbers these groups otherwise than the levels of {key.levels.source}.",
                "Index with the group's key, as in: for key, group in df.groupby(...): x[key].",
            )

    def _key(self, rows: np.ndarray) -> Any:
        values = tuple(indexed(key, rows[0]) for key in self._keys)
        return values if isinstance(self._by, list) else values[0]

    def _part(self, rows: np.ndarray) -> Any:
        if self._column is None or isinstance(self._column, list):
            return self._table._selected(rows, self._column)
        return indexed(self._table[self._column], rows)

    def __getitem__(self, column: Any) -> "GroupBy":
        return GroupBy(self._table, self._by, self._sort, column)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._column is None and name in self._table.columns:
            return self[name]
        if name in ("groups", "indices"):
            places = self._table._index() if name == "groups" else np.arange(len(self._table))
            return {self._key(rows): places[rows] for rows in self._groups}
        if name in _BY_ROW:
            return partial(self._within, name)
        return lambda *args, **kwargs: self.agg(f"{name}(...)" if args or kwargs else name)

    def _within(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """Apply a method of a column to each group apart."""
        if method == "cumcount":
            parts = [np.arange(len(rows)) for rows in self._groups]
        else:
            self._require(method, isinstance(self._column, str))
            parts = [getattr(self._part(rows), method)(*args, **kwargs) for rows in self._groups]
        values = np.concatenate(parts)
        return self._table._viewed(self._by_row(values, np.arange(len(values))))

    def get_group(self, key: Any) -> Any:
        parts = zip(self._keys, key if type(key) is tuple else [key], strict=True)
        rows = np.flatnonzero(np.all([column == part for column, part in parts], axis=0))
        if not len(rows):
            raise KeyError(key)
        return self._part(rows)

    def agg(self, summary: str | Summary) -> Any:
        """Return one value for each group, in an array that the groups' keys index."""
        values, key = self._summaries(summary), self._keys[0]
        if len(self._keys) > 1:
            return values
        labels = _numbers(key)[[rows[0] for rows in self._groups]]
        if not isinstance(key, Factor):
            return values if np.array_equal(labels, range(len(labels))) else ByKey(values, labels)
        return _placed(values, labels.astype(int), np.arange(len(labels)), len(key.levels.labels))

    apply = agg

    def transform(self, summary: str | Summary) -> Any:
        """Return, for each row, the summary of its group."""
        return self._by_row(self._summaries(summary), self.ngroup()[np.concatenate(self._groups)])

    def ngroup(self) -> np.ndarray:
        numbers = np.repeat(np.arange(len(self)), list(map(len, self._groups)))
        return self._by_row(numbers, np.arange(len(numbers)))

    def _by_row(self, values: Any, sources: np.ndarray) -> Any:
        return _placed(values, np.concatenate(self._groups), sources.astype(int), len(self._table))

    def _summaries(self, summary: str | Summary) -> Any:
        function: Any = summary if callable(summary) else _SUMMARIES.get(summary)
        is_of_rows = callable(summary) or function is len
        self._require(summary, function and (is_of_rows or isinstance(self._column, str)))
        values = [function(self._part(rows)) for rows in self._groups]
        return np.stack(values) if isinstance(values[0], Factor) else stack(values)

    def _require(self, method: object, is_known: bool) -> None:
        if not is_known:
            raise fault(
                calling_location(),
                f"Inside a model, this groupby has no {method}.",
                "Loop over the groups, or choose one column and take its "
                f"{', '.join([*_SUMMARIES, *_BY_ROW])}.",
            )


class ByKey(np.lib.mixins.NDArrayOperatorsMixin):
    """A summary of groups that are numbers. As in pandas, those numbers index it."""

    def __init__(self, values: Any, keys: np.ndarray) -> None:
        self.values = self.iloc = values
        self.index = keys

    def __getitem__(self, key: Any) -> Any:
        import pandas as pd

        if isinstance(key, slice) or np.asarray(key).dtype == bool:
            return self.values[key]
        positions = pd.Series(np.arange(len(self)), self.index).loc[np.ravel(key)]
        return self.values[positions.to_numpy().reshape(np.shape(key))[()]]

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "loc":
            return self
        return (lambda: self.values) if name == "to_numpy" else getattr(self.values, name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        operands = [x.values if isinstance(x, ByKey) else x for x in inputs]
        result = getattr(ufunc, method)(*operands, **kwargs)
        # An array from elsewhere is positional, and so then is the result.
        is_keyed = all(isinstance(x, ByKey) or not np.ndim(x) for x in inputs)
        return ByKey(result, self.index) if is_keyed and method == "__call__" else result


def _numbers(key: Any) -> np.ndarray:
    return np.asarray(key.raw if isinstance(key, Factor) else key)


def _placed(values: Any, places: np.ndarray, sources: np.ndarray, length: int) -> Any:
    """Return an array with `values[sources]` at `places`, and NaN elsewhere."""
    if isinstance(values, Factor):
        return values.like(_placed(values.raw, places, sources, length))
    order = np.full(length, -1)
    order[places] = sources
    return values[order] if len(places) == length else np.where(order < 0, np.nan, values[order])
