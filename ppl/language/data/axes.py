"""The labels along the axes of data, and the one rule by which two axes may be paired.

A model pairs entries by position. That is wrong where pandas or xarray would pair them otherwise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.errors import Location, user_location
from ppl.language.data.arrays import is_instance
from ppl.language.messages import brief, fault

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Axis:
    """One axis of the data called `source`. `name` is a dimension of xarray's, or a factor's."""

    source: str
    #: A pandas Index, or None.
    labels: Any = None
    name: str | None = None
    #: Whether these are the rows of a Series, which pandas would align with any other.
    is_series: bool = False
    #: Whether these are the levels of a factor; and if so, the rows in which it came.
    is_levels: bool = False
    rows: "Axis | None" = None
    #: The frame or dict whose rows these are. One of its columns may say which level each is.
    table: Any = None

    def comes_in(self, other: "Axis") -> bool:
        """Tell whether these are the levels of a factor whose rows the other axis has."""
        if self.rows is None or self.rows.labels is None or other.is_levels:
            return False
        return self.rows.labels.equals(other.labels)

    @cached_property
    def contents(self) -> int:
        """A number that axes with the same labels share, in whatever order."""
        return hash(frozenset(() if self.labels is None else self.labels.tolist()))


Axes = tuple[Axis | None, ...]


def axes_of(value: Any, source: str) -> Axes:
    """Return the axes of a pandas or xarray object; none for other data."""
    if is_instance(value, "pandas", "Series"):
        return (Axis(source, value.index, is_series=True),)
    if is_instance(value, "pandas", "DataFrame"):
        return Axis(source, value.index), column_axis(list(value.columns), source)
    if is_instance(value, "xarray", "DataArray"):
        return tuple(Axis(source, value.indexes.get(dim), str(dim)) for dim in value.dims)
    return ()


def column_axis(names: list[Any], source: str) -> Axis | None:
    """Return the axis of a frame's columns, unless they are only counted."""
    import pandas as pd

    return None if names == list(range(len(names))) else Axis(source, pd.Index(names))


def listed_axes(items: Sequence[Any], source: str) -> Iterator[Axes]:
    """Yield the axes of the members of a list. Each may well have rows of its own."""
    for position, item in enumerate(items if items and axes_of(items[0], source) else ()):
        axes = axes_of(item, f"{source}[{position}]")
        yield tuple(axis and replace(axis, is_series=False) for axis in axes)


def is_reordering(first: "pd.Index", second: "pd.Index") -> bool:
    """Tell whether two axes hold the same labels in different orders."""
    if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
        return False
    return bool(first.isin(second).all() and second.isin(first).all())


def require_paired(first: Axis, second: Axis, location: Location | None = None) -> None:
    """Refuse two axes of one length whose labels say that their entries are not in step."""
    ours, theirs = first.labels, second.labels
    if ours is None or theirs is None or len(ours) != len(theirs):
        return
    has_levels = first.is_levels or second.is_levels
    is_one_dimension = first.name is not None and first.name == second.name and not has_levels
    if is_one_dimension or (first.is_series and second.is_series):
        if ours.equals(theirs):
            return
    elif ours is theirs or first.contents != second.contents or not is_reordering(ours, theirs):
        return
    row = next((i for i in range(len(ours)) if ours[i] != theirs[i]), 0)
    if has_levels:
        levels, other = (first, second) if first.is_levels else (second, first)
        problem = f"{other.source} has the levels of {levels.source} in another order"
        advice = f"Put it in the order of the levels, {brief(list(levels.labels), 200)}."
    else:
        how = "differ in their coordinates" if is_one_dimension else "have different indexes"
        problem = f"{first.source} and {second.source} {how}"
        advice = "Put them in one order, as with .loc or .sel, or pass .to_numpy() if they are."
    raise fault(
        location or user_location(),
        f"{problem}: entry {row} is labelled {brief(ours[row])} in {first.source} and "
        f"{brief(theirs[row])} in {second.source}.",
        f"A model pairs entries by position. {advice}",
    )


class Alignment:
    """The axes of all the labelled data that has come into a model, each checked as it comes."""

    def __init__(self) -> None:
        self.axes: list[Axis] = []
        self._orders: dict[frozenset[str], tuple[list[str], tuple[int, ...], str]] = {}

    def add(self, axes: Axes, shape: tuple[int, ...] = ()) -> None:
        for axis in axes:
            if axis is not None and axis.labels is not None:
                self._add_axis(axis)
        if len(named := [axis for axis in axes if axis and axis.name]) > 1:
            self._add_order([str(axis.name) for axis in named], shape, named[0].source)

    def _add_axis(self, axis: Axis) -> None:
        twin = next((other for other in self.axes[:4] if axis.labels.equals(other.labels)), None)
        if twin is not None:  # Long rows are usually all the same, and need then not be read.
            axis = replace(axis, labels=twin.labels)
        for other in self.axes:
            # Factors need agree only where they index one array, and with no rows of their own.
            are_factors = axis.is_levels and other.is_levels
            if not (are_factors or axis.comes_in(other) or other.comes_in(axis)):
                require_paired(other, axis)
        self.axes.append(axis)

    def _add_order(self, names: list[str], shape: tuple[int, ...], source: str) -> None:
        """Refuse a transposed array, where no shape would give it away."""
        first = self._orders.setdefault(frozenset(names), (names, shape, source))
        if first[0] != names and first[1] == shape:
            raise fault(
                user_location(),
                f"{first[2]} and {source} differ in the order of their dimensions, "
                f"{tuple(first[0])} and {tuple(names)}.",
                "A model pairs entries by position. Put them in one order with .transpose, or "
                "pass .to_numpy() if this one is meant.",
            )


def positions_by_label(labels: "pd.Index", axis: Axis, what: str, location: Location) -> np.ndarray:
    """Return where each of a value's labels lies on an axis, which must have them all."""
    positions = axis.labels.get_indexer(labels)
    is_bad = (positions < 0) | labels.duplicated()
    if is_bad.any():
        first = int(is_bad.argmax())
        why = f"which {axis.source} lacks" if positions[first] < 0 else "twice"
        raise fault(
            location,
            f"The value for {what} has the label {brief(labels[first])}, {why}.",
            f"Its entries are matched by label to {brief(list(axis.labels), 200)}.",
        )
    return positions


def is_counting(labels: "pd.Index") -> bool:
    """Tell whether labels only count from 0, as those that pandas makes up do."""
    return labels.dtype.kind in "iu" and np.array_equal(labels, np.arange(len(labels)))


def labels_of(index: "pd.Index") -> np.ndarray | None:
    """Return an index as a trace's labels, unless it only counts or cannot tell rows apart."""
    if not index.is_unique or is_counting(index):
        return None
    has_zone = getattr(index, "tz", None) is not None  # netCDF stores no time zone.
    return np.asarray(index.tz_convert(None) if has_zone else index)
