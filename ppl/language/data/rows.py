"""The rows of a table as pandas reaches them: by `loc`, by `iloc`, or one at a time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ppl.language.data.table import Table

INDEXERS = ("loc", "at", "iloc", "iat")


class Row:
    """One row, whose cells are read on demand. That of `itertuples` may start with its index."""

    def __init__(self, table: "Table", position: int, has_index: bool = False) -> None:
        self._table, self._position = table, position
        self._fields = ["Index"] * has_index + table.columns

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list | slice):
            names = key if isinstance(key, list) else self._fields[key]
            return np.array([self[name] for name in names])
        name = key if isinstance(key, str) else self._fields[key]
        whole = self._table._index() if name == "Index" else self._table._column(name)
        return whole[self._position]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self._fields)))

    def __len__(self) -> int:
        return len(self._fields)


class Indexer:
    """`table.loc`, which takes labels, or `table.iloc`, which takes positions."""

    def __init__(self, table: "Table", by_label: bool) -> None:
        self._table, self._by_label = table, by_label

    def resolve(self, key: Any) -> tuple[Any, Any]:
        """Return the positions of the rows that a key selects, and the names of its columns."""
        import pandas as pd

        table = self._table
        rows, columns = key if type(key) is tuple else (key, slice(None))
        if self._by_label and not is_mask(rows):
            positions = pd.Series(np.arange(len(table)), table._labels)
            rows = np.asarray(positions.loc[getattr(rows, "label", rows)])[()]
        if self._by_label and not isinstance(columns, slice):
            return rows, columns
        names = pd.Series(table.columns, table.columns)
        names = (names.loc if self._by_label else names.iloc)[columns]
        return rows, names.tolist() if isinstance(names, pd.Series) else names

    def __getitem__(self, key: Any) -> Any:
        table, (rows, columns) = self._table, self.resolve(key)
        if not isinstance(columns, list):
            return table._column(columns)[rows]
        if isinstance(rows, slice) or np.ndim(rows):
            return table._selected(rows, columns)
        return Row(table, rows) if columns == table.columns else Row(table, rows)[columns]

    def __setitem__(self, key: Any, value: Any) -> None:
        rows, name = self.resolve(key)
        self._table._column(name)[rows] = value


def is_mask(key: Any) -> bool:
    return isinstance(key, np.ndarray) and key.dtype == bool and key.ndim == 1
