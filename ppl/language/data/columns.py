"""A column of a table inside a model: an array that also has the usual methods of a Series."""

from functools import partial
from typing import Any

import numpy as np

# They go by position, so pandas itself can carry them out.
_SERIES_METHODS = """abs between bfill count cummax cummin diff duplicated ffill fillna head isin
isna isnull map median notna notnull nunique quantile rank shift tail to_list
unique""".split()


class Column(np.ndarray):
    """A positional array that still answers the calls by which people leave pandas."""

    #: What `std` and `var` take from the count, in pandas and polars. `np.std` passes its own.
    ddof = 1

    def std(self, *args: Any, **kwargs: Any) -> Any:
        return self.values.std(*args, **{"ddof": self.ddof, **kwargs})

    def var(self, *args: Any, **kwargs: Any) -> Any:
        return self.values.var(*args, **{"ddof": self.ddof, **kwargs})

    def __getattr__(self, name: str) -> Any:
        if "table" in vars(self) and not name.startswith("_"):  # Several columns, side by side.
            return getattr(self.table, name)
        if name not in _SERIES_METHODS or self.ndim != 1:
            raise AttributeError(f"a column has no attribute {name!r}", name=name, obj=self)
        return partial(self._by_pandas, name)

    def _by_pandas(self, name: str, *args: Any, **kwargs: Any) -> Any:
        import pandas as pd

        result = getattr(pd.Series(self.values), name)(*args, **kwargs)
        return result.to_numpy().view(type(self)) if isinstance(result, pd.Series) else result

    @property
    def values(self) -> np.ndarray:
        return np.asarray(self)

    iloc = iat = values

    def to_numpy(self, dtype: Any = None) -> np.ndarray:
        return np.asarray(self, dtype)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]


class DatasetColumn(Column):
    """A variable of an xarray Dataset, whose `std` and `var` are NumPy's."""

    ddof = 0
