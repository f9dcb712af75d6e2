"""Following labelled axes through a model's arithmetic, in the run that checks it.

So `mu + tau * z` has the labels of `z`, and arrays that meet out of step are refused. An operation
with no rule here loses the labels, which is always safe.
"""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from distributions import Distribution
from ppl.errors import Location, calling_location
from ppl.language.context import defer_warning
from ppl.language.data.axes import Axes, Axis, is_counting, require_paired
from ppl.language.data.columns import Column
from ppl.language.data.factors import Factor
from ppl.language.data.levels import Levels, SharedLevels, label_of, mismatch
from ppl.language.data.table import Table
from ppl.language.data.text import as_factor
from ppl.language.messages import brief, fault

if TYPE_CHECKING:
    import pandas as pd

Shape = tuple[int, ...]


class AxisTracker:
    """The axes of those arrays of one run that have any labels."""

    def __init__(self) -> None:
        self._axes: dict[int, tuple[weakref.ref[np.ndarray], Axes]] = {}
        #: The first factor to index each unlabelled axis of an array, which is kept alive.
        self._indexed: dict[tuple[int, int], tuple[np.ndarray, Levels]] = {}
        self._checked: set[tuple[object, object]] = set()
        self._keyed: dict[tuple[Axis, Levels], Axis] = {}

    def __bool__(self) -> bool:
        return bool(self._axes)

    def of(self, value: object) -> Axes:
        """Return the axes of an array, or none if nothing is known of them."""
        if isinstance(value, Factor | Table):
            value = value.raw if isinstance(value, Factor) else value.values
        if isinstance(value, Column) and _is_whole_view(value):
            value = value.base
        return self._axes.get(id(value), (None, ()))[1]

    def put(self, value: object, axes: Axes) -> Any:
        array = value.raw if isinstance(value, Factor) else value
        if isinstance(array, np.ndarray) and len(axes) == array.ndim and any(axes):
            key, known = id(array), self._axes
            known[key] = weakref.ref(array, lambda _: known.pop(key, None)), axes
        return value

    def elementwise(self, result: Any, operands: Sequence[Any]) -> Any:
        parts = [(axes, x.shape) for x in operands if (axes := self.of(x))]
        return self.put(result, self.joined(np.shape(result), parts)) if parts else result

    def product(self, result: Any, left: Any, right: Any) -> Any:
        if {getattr(left, "ndim", 0), getattr(right, "ndim", 0)} <= {1, 2}:
            first, second = (self.of(x) or (None,) * x.ndim for x in (left, right))
            if first[-1] and (inner := second[0]):
                self._require_in_step(first[-1], inner, None)
            self.put(result, first[:-1] + second[1:])
        return result

    def of_distribution(self, distribution: Distribution) -> Axes:
        """Return the axes of a draw: from the sizes that `levels` gave, and from the parameters."""
        event = distribution.event_shape
        shape = distribution.batch_shape + event
        parts = [(sized(shape), shape)]
        for name, constraint in distribution._constraints.items() if self else ():
            value, ndim = getattr(distribution, name), constraint.event_ndim
            if (axes := self.of(value)) and ndim == len(event):
                parts.append((axes, value.shape))
            elif axes:
                batch = len(axes) - ndim
                parts.append((axes[:batch] + (None,) * len(event), value.shape[:batch] + event))
        for part in distribution._parts():
            if part.batch_shape + part.event_shape == shape:
                parts.append((self.of_distribution(part), shape))
        return self.joined(shape, parts)

    def joined(
        self, shape: Shape, parts: Sequence[tuple[Axes, Shape]], location: Location | None = None
    ) -> Axes:
        """Return the axes of arrays that are broadcast together, which must be in step."""
        result: list[Axis | None] = [None] * len(shape)
        for axes, own in parts:
            for place in range(-min(len(axes), len(shape)), 0):
                axis, other = axes[place], result[place]
                if axis is None or own[place] != shape[place]:
                    continue
                if other is not None:
                    self._require_in_step(other, axis, location)
                    if _are_misplaced(axis, axes, other, result):
                        raise _misplaced(other, axis, location)
                if other is None or (axis.is_levels and not other.is_levels):
                    result[place] = axis
        return tuple(result)

    def _require_in_step(self, first: Axis, second: Axis, location: Location | None) -> None:
        if not self._is_new(first, second):
            return
        location = location or calling_location()
        if not (first.is_levels or second.is_levels):
            require_paired(first, second, location)
            return
        levels, other = (first, second) if first.is_levels else (second, first)
        if levels.comes_in(other):
            raise rows_for_levels(levels, other.source, location)
        other = _keyed(other, levels)
        require_paired(levels, other, location)
        if other.labels is not None and _are_out_of_step(levels.labels, other.labels):
            raise fault(
                location,
                f"This pairs the levels of {levels.source}, {brief(list(levels.labels))}, with "
                f"{other.source}, which has {brief(list(other.labels))}.",
                f"Give it one entry for each level of {levels.source}, in their order.",
            )

    def indexed(self, result: Any, holder: Any, key: Any) -> Any:
        """Keep the axes that a key takes whole, and those of an array that is its only index."""
        parts = _spelled_out(key, np.ndim(holder))
        if parts is None or not (own := self.of(holder) or (None,) * np.ndim(holder)):
            return result
        rest, axes = iter(own), list[Axis | None]()
        for part in parts:
            axis = None if part is None else next(rest)
            if part is None or isinstance(part, slice):
                axes.append(axis if _is_whole(part) else None)
            elif np.ndim(part):
                if any(p is not part and not isinstance(p, slice | None) for p in parts):
                    return result
                is_mask = _is_mask(part)
                axes += [None] if is_mask else self.of(part) or [None] * np.ndim(part)
        return self.put(result, tuple(axes))

    def check_index(self, holder: np.ndarray, key: Any, text: str) -> None:
        """Make sure that the codes of each factor in a key mean the entries that they select."""
        parts = [part for part in _spelled_out(key, holder.ndim) or () if part is not None]
        axes = self.of(holder) or (None,) * holder.ndim
        for number, (part, axis) in enumerate(zip(parts, axes, strict=False)):
            if not isinstance(part, Factor):
                continue
            own = part.levels
            if axis is not None and self._check_labels(axis, own, text):
                continue
            other = self._indexed.setdefault((id(holder), number), (holder, own))[1]
            if self._is_new(other, own) and _clash(other.labels, own.labels):
                defer_warning(
                    f"{other.source} and {own.source} both index {text}, but a level has other "
                    f"codes in the two: {brief(other.labels)} and {brief(own.labels)}.",
                    f"Size that axis with levels({other.source}), which makes them share codes.",
                )

    def _check_labels(self, axis: Axis, own: Levels, text: str) -> bool:
        """Refuse an axis whose labels are not the factor's; tell whether it has any."""
        if axis.table is not None:
            if (axis, own) not in self._keyed:
                self._keyed[axis, own] = _keyed(axis, own.axis)
            axis = self._keyed[axis, own]
        if axis.labels is None or not self._is_new(axis, own.axis):
            return axis.labels is not None
        labels = tuple(map(label_of, axis.labels))
        if labels[: len(own.labels)] != own.labels:
            if axis.is_levels and not own.codes.keys().isdisjoint(labels):
                raise SharedLevels(axis, own, f"indexes {text}")
            if axis.is_levels or (_clash(labels, own.labels) and not is_counting(axis.labels)):
                raise mismatch(axis, own, f"indexes {text}")
        return True

    def _is_new(self, first: object, second: object) -> bool:
        """Tell whether two things have yet to be checked against each other: a loop asks often."""
        is_new = first is not second and (first, second) not in self._checked
        self._checked.add((first, second))
        return is_new


def rows_for_levels(levels: Axis, source: str, location: Location) -> Exception:
    return fault(
        location,
        f"This pairs the levels of {levels.source} with the rows of {source}, which are in "
        "another order.",
        f"Give each row the entry of its level, as in effect[{levels.source}].",
    )


def _keyed(rows: Axis, levels: Axis) -> Axis:
    """Label the rows of a table of groups by the column that names them, if there is one."""
    import pandas as pd

    names = [] if rows.table is None else list(getattr(rows.table, "columns", rows.table))
    for name in sorted(names, key=lambda name: name != levels.name):
        column = rows.table[name]
        if name != levels.name and len(column) != len(levels.labels):
            continue
        factor = column if isinstance(column, Factor) else as_factor(column)
        if factor is None and name != levels.name:
            continue
        labels = pd.Index(np.ravel(column if factor is None else factor.label))
        if labels.is_unique and (name == levels.name or labels.isin(levels.labels).all()):
            return replace(rows, source=f"{rows.source}.{name}", labels=labels, table=None)
    return rows


def _are_out_of_step(levels: "pd.Index", labels: "pd.Index") -> bool:
    """Tell whether some labels are the levels in part, and so not mere other names for them."""
    if is_counting(labels):
        return False
    first, second = tuple(levels), tuple(map(label_of, labels))
    return first != second and not set(first).isdisjoint(second)


def sized(shape: object) -> Axes:
    """Return the axes that the sizes in a shape stand for."""
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    return tuple(getattr(size, "axis", None) for size in sizes)


def _clash(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Tell whether a label has one position here and another there."""
    positions = {label: position for position, label in enumerate(first)}
    return any(positions.get(label, code) != code for code, label in enumerate(second))


def _are_misplaced(first: Axis, own: Axes, second: Axis, others: Sequence[Axis | None]) -> bool:
    """Tell whether two dimensions meet although one has its namesake on the other side."""
    if first.name == second.name or any(a.is_levels or not a.name for a in (first, second)):
        return False
    return any(a and a.name == second.name for a in own) or any(
        a and a.name == first.name for a in others
    )


def _misplaced(first: Axis, second: Axis, location: Location | None) -> Exception:
    return fault(
        location or calling_location(),
        f"This pairs the dimension {first.name!r} of {first.source} with {second.name!r} of "
        f"{second.source}.",
        "A model lines up axes from the last, as NumPy does, and not by name. Add an axis, as in "
        "x[:, None], or use xarray.broadcast before you call the model.",
    )


def _is_whole(part: slice | None) -> bool:
    return part is not None and part.start is part.stop is part.step is None


def _is_whole_view(view: np.ndarray) -> bool:
    base = view.base
    return isinstance(base, np.ndarray) and (base.shape, base.strides) == (view.shape, view.strides)


def _is_mask(part: object) -> bool:
    return isinstance(part, np.ndarray | np.bool_) and part.dtype == bool


def _spelled_out(key: Any, ndim: int) -> list[Any] | None:
    """Return a key with a part for each axis; None if a part spans several, as a mask may."""
    parts = list(key) if type(key) is tuple else [key]
    if any(_is_mask(part) and part.ndim != 1 for part in parts):
        return None
    at = next((i for i, part in enumerate(parts) if part is ...), len(parts))
    missing = ndim - sum(part is not None and part is not ... for part in parts)
    return parts[:at] + [slice(None)] * missing + parts[at + 1 :] if missing >= 0 else None
