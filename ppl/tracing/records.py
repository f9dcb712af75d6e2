"""A structured or record array while it is traced: one array for each field."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ppl.tracing.runs import refuse_unknown


class Records:
    """Rows and columns are views of the same fields, as in NumPy.

    `template` is a plain array, or row, that has the same type and shape.
    """

    template: Any
    _columns: dict[str, Any]

    def __init__(self, template: Any, columns: dict[str, Any]) -> None:
        vars(self).update(template=template, _columns=columns)

    def __getitem__(self, key: object) -> Any:
        is_row = isinstance(self.template, np.void)
        if is_row and isinstance(key, int):
            key = self.template.dtype.names[key]
        if isinstance(key, str):
            column = self._columns[key]
            return column[()] if is_row and not isinstance(column, Records) else column
        if isinstance(key, list) and key and isinstance(key[0], str):
            return Records(self.template[key], {name: self._columns[name] for name in key})
        parts = key if isinstance(key, tuple) else (key,)
        # An ellipsis keeps even one element a view. It must not reach a field's own axes.
        parts = parts if any(part is ... for part in parts) else (*parts, ...)
        columns = {
            name: column[parts + (slice(None),) * (column.ndim - self.ndim)]
            for name, column in self._columns.items()
        }
        return Records(np.asanyarray(self.template)[key], columns)

    def __setitem__(self, key: object, new: object) -> None:
        if isinstance(key, str):
            self._columns[key][...] = new
        elif isinstance(self.template, np.void):
            self[self.dtype.names[key]] = new
        elif isinstance(new, tuple | Records):
            fields = new._columns.values() if isinstance(new, Records) else new
            for column, field in zip(self._columns.values(), fields, strict=True):
                column[key] = field
        else:
            refuse_unknown("a structured array's rows, other than from a tuple or other rows")

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.template, name)
        if name.startswith("_") or not hasattr(self.template, name):
            raise AttributeError(f"a structured array has no attribute '{name}'")
        return self[name] if name in self._columns else refuse_unknown(f"a record's {name}")

    def __setattr__(self, name: str, new: Any) -> None:
        getattr(self, name)
        self[name] = new

    def __len__(self) -> int:
        return len(self.template)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> Any:
        refuse_unknown("a comparison of structured arrays")

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        refuse_unknown("a function of a whole structured array, not of its fields")

    def copy(self) -> Records:
        columns = {name: column.copy()[...] for name, column in self._columns.items()}
        return Records(self.template, columns)

    def __repr__(self) -> str:
        return f"<traced records, shape {self.shape}, fields {', '.join(self._columns)}>"
