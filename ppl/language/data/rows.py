"""The rows of a table as pandas reaches them: by `loc`, by `iloc`, or one at a time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.errors import calling_frame
from ppl.language.data.factors import Factor
from ppl.tracing import indexed
from ppl.tracing.array import is_live
from ppl.tracing.control.loops.passes import is_table

if TYPE_CHECKING:
    from ppl.language.data.table import Table

INDEXERS = ("loc", "at", "iloc", "iat")
#: The methods that only choose rows.
SELECTORS = "drop_duplicates dropna head nlargest nsmallest query sort_values tail".split()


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
        return indexed(whole, self._position)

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

    def resolve(self, key: object) -> tuple[Any, Any]:
        """Return the positions of the rows that a key selects, and the names of its columns."""
        import pandas as pd

        table = self._table
        rows, columns = key if type(key) is tuple else (key, slice(None))
        is_position = is_live(rows) and np.array_equal(table._labels, np.arange(len(table)))
        if self._by_label and not (is_mask(rows) or is_position):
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
            return indexed(table._column(columns), rows)
        if isinstance(rows, slice) or np.ndim(rows):
            return table._selected(rows, columns)
        return Row(table, rows) if columns == table.columns else Row(table, rows)[columns]

    def __setitem__(self, key: Any, value: Any) -> None:
        rows, name = self.resolve(key)
        self._table._column(name)[rows] = value


def selected_rows(table: "Table", method: str, args: Any, options: dict[str, Any]) -> np.ndarray:
    """Let pandas say which rows one of its `SELECTORS` chooses."""
    import pandas as pd

    original, current = table._frame.original, table._current()
    columns = {}
    for name in table.columns:
        if name in current and not isinstance(current[name], Factor):
            if not is_live(current[name]):  # Rows cannot be chosen by a parameter.
                columns[name] = np.broadcast_to(np.asarray(current[name]), len(table))
        elif name in table._frame.names:
            column = original[name]
            columns[name] = getattr(column, "array", np.asarray(column))[table._positions]
    if method == "query":
        frame = calling_frame()
        seen = {k: x.label if isinstance(x, Factor) else x for k, x in frame.f_locals.items()}
        options = {"local_dict": seen, "global_dict": frame.f_globals, **options}
    # These would hide the positions, and the first changes the table.
    if options.get("inplace") or options.pop("ignore_index", False):
        raise ValueError(f"inside a model, {method} takes neither inplace nor ignore_index")
    return getattr(pd.DataFrame(columns), method)(*args, **options).index.to_numpy()


def is_mask(key: Any) -> bool:
    return (isinstance(key, np.ndarray) or is_table(key)) and key.dtype == bool and key.ndim == 1
