"""Take private copies of a model's arguments, and lend them to its runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ppl.errors import user_location
from ppl.language.data.arrays import DATES, NotNumeric, as_numbers, frozen_copy, is_instance
from ppl.language.data.axes import Alignment, Axes, Axis, axes_of, listed_axes
from ppl.language.data.factors import Factor, FactorList, stacked
from ppl.language.data.table import NUMBERS_ADVICE, BoundFrame, Table
from ppl.language.data.text import as_factor
from ppl.language.messages import fault
from ppl.tracing import Traced


class Binder:
    """Converts the arguments of one call, and keeps the `axes` of those that have labels.

    With `share`, read-only arrays are taken as they are: within a run they are already ours.
    """

    def __init__(self, share: bool = False) -> None:
        self.share = share
        self.axes: dict[str, Axes] = {}
        self._alignment = Alignment()

    def bind(self, value: Any, label: str) -> Any:
        """Return the model's own copy of `value`; what is no data passes through."""
        if isinstance(value, Factor):
            return value
        if axes := axes_of(value, label):
            self.axes[label] = axes
            # The order of a frame's columns matters only if it is used as a matrix.
            self._alignment.add(axes[:1] if _is_frame(value) else axes, value.shape)
        if _is_frame(value):
            return BoundFrame(value, label)
        if isinstance(value, dict):
            return self._members(value, label)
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

    def _members(self, value: dict[Any, Any], label: str) -> dict[Any, Any]:
        bound = {key: self.bind(item, member(label, key)) for key, item in value.items()}
        factors = {key: item for key, item in bound.items() if isinstance(item, Factor)}
        for key, factor in factors.items():
            if not factor.levels.source and isinstance(key, str):
                factor.levels.column = key
        for key, item in bound.items() if factors else ():
            if getattr(item, "ndim", 0) == 1:  # The rows of a dict of columns.
                self.axes.setdefault(member(label, key), (Axis(label, table=factors),))
        return bound

    def _listed(self, items: Sequence[Any], label: str) -> Any:
        """Bind the members of a list one by one. Factors of one shape select as an array does."""
        bound = [self.bind(item, member(label, index)) for index, item in enumerate(items)]
        if not all(isinstance(x, Factor) and x.shape == bound[0].shape for x in bound):
            return bound
        whole = stacked(bound)
        return FactorList(bound) if whole is None else whole

    def _array(self, value: Any, label: str) -> Any:
        is_list = isinstance(value, list | tuple)
        for axes in listed_axes(value, label) if is_list else ():
            self._alignment.add(axes)
        try:
            if (factor := as_factor(value)) is not None:
                return factor
            if is_list and value and _holds_factor(value[0]):
                return self._listed(value, label)
            array = as_numbers(value)
        except NotNumeric as error:
            if isinstance(error.item, (str, bytes, complex, *DATES)):
                problem = error.describe(label)
                raise fault(user_location(), problem, NUMBERS_ADVICE) from None
            # A ragged list, or one of functions, distributions or records.
            return self._listed(value, label)
        if self.share and isinstance(array, np.ndarray) and not array.flags.writeable:
            return array
        return frozen_copy(array)


def member(label: str, key: object) -> str:
    """Name an entry of a dict, a frame or a ragged list."""
    return f"{label}.{key}" if isinstance(key, str) else f"{label}[{key}]"


def lent(value: Any, label: str, lend: Callable[[Any, str], Any]) -> Any:
    """Return a bound argument for one run: new containers, with the data passed to `lend`."""
    if isinstance(value, np.ndarray | Traced | Factor | BoundFrame):
        return lend(value, label)
    if isinstance(value, dict):
        return {key: lent(item, member(label, key), lend) for key, item in value.items()}
    if type(value) in (list, FactorList):
        return type(value)(lent(item, member(label, i), lend) for i, item in enumerate(value))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*lent(value._asdict(), label, lend).values())  # type: ignore[attr-defined]
    return value


def _holds_factor(value: Any) -> bool:
    if _is_frame(value):
        return any(map(_holds_factor, (value[name] for name in getattr(value, "columns", value))))
    return isinstance(value, Factor) or as_factor(value) is not None


def _is_frame(value: object) -> bool:
    return (
        is_instance(value, "pandas", "DataFrame")
        or is_instance(value, "polars", "DataFrame")
        or is_instance(value, "xarray", "Dataset")
    )


def _is_array(value: object) -> bool:
    return hasattr(type(value), "__array__") and not isinstance(value, str | Table)
