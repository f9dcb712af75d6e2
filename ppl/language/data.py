"""Take private copies of a model's arguments, and lend them to its runs."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ppl.errors import user_location
from ppl.language.arrays import DATES, NotNumeric, as_numbers, frozen_copy, is_instance
from ppl.language.axes import Alignment, Axes, axes_of, listed_axes
from ppl.language.factors import Factor
from ppl.language.messages import fault
from ppl.language.table import NUMBERS_ADVICE, Frame, Table
from ppl.language.text import as_factor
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
            if (factor := as_factor(value)) is not None:
                return factor
            array = as_numbers(value)
        except NotNumeric as error:
            if isinstance(error.item, (str, bytes, complex, *DATES)):
                problem = error.describe(label)
                raise fault(user_location(), problem, NUMBERS_ADVICE) from None
            # A ragged list, or one of functions, distributions or records.
            return [self.bind(item, member(label, index)) for index, item in enumerate(value)]
        for axes in listed_axes(value, label) if isinstance(value, list | tuple) else ():
            self._alignment.add(axes)
        if self.share and isinstance(array, np.ndarray) and not array.flags.writeable:
            return array
        return frozen_copy(array)


def member(label: str, key: object) -> str:
    """Name an entry of a dict, a frame or a ragged list."""
    return f"{label}.{key}" if isinstance(key, str) else f"{label}[{key}]"


def lent(value: Any, label: str, lend: Callable[[Any, str], Any]) -> Any:
    """Return a bound argument for one run: new containers, with the data passed to `lend`."""
    if isinstance(value, np.ndarray | Traced | Factor | Frame):
        return lend(value, label)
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
