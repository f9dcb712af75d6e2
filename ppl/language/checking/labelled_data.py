"""The labelled data that one survey has met, and the checks that need all of it."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from distributions import (
    Bernoulli,
    BernoulliLogit,
    Categorical,
    CategoricalLogit,
    Distribution,
    OrderedLogistic,
    OrderedProbit,
)
from ppl.errors import Location, calling_location
from ppl.language.checking.axis_tracking import AxisTracker, rows_for_levels
from ppl.language.context import defer_warning
from ppl.language.data.axes import Alignment, Axes, Axis, is_counting, labels_of
from ppl.language.data.coding import Coding, checksum
from ppl.language.data.factors import Factor
from ppl.language.data.given import Given
from ppl.language.data.levels import Label, label_of, spelling
from ppl.language.data.table import BoundFrame
from ppl.language.messages import brief, count, fault
from ppl.language.running.layout import LATENT, Layout, Variable

_ORDINAL = (OrderedLogistic, OrderedProbit)
_CHOICES = (Bernoulli, BernoulliLogit, Categorical, CategoricalLogit, *_ORDINAL)


class LabelledData:
    """Each frame, factor and array as the model got it, by name."""

    def __init__(self, tracker: AxisTracker) -> None:
        self._tracker = tracker
        self.alignment = Alignment()
        self.factors: dict[str, Factor] = {}
        #: The columns that were read although their frame lacks them, as the fit had them.
        self._absent: dict[str, tuple[str, Location]] = {}
        self._frames: dict[str, BoundFrame] = {}
        self._arrays: dict[str, tuple[Any, Axes]] = {}

    def add_frame(self, frame: BoundFrame, name: str) -> None:
        self._frames[name] = frame

    def add(self, value: Any, name: str, axes: Axes) -> None:
        self._arrays[name] = value, axes
        self.alignment.add(axes, value.shape)
        if (table := self._table_of(name)) is not None:
            frame = self._frames[table]
            if name.removeprefix(f"{table}.") not in map(str, frame.names + frame.coords):
                self._absent[name] = table, calling_location()
        if isinstance(value, Factor):
            self.factors[name] = value
            self.alignment.add((value.levels.axis,))
            _warn_of_spellings(value)

    def _table_of(self, name: str) -> str | None:
        """Return the frame that has a column. The column's own name may hold dots too."""
        while "." in name:
            if (name := name.rpartition(".")[0]) in self._frames:
                return name
        return None

    def find_axes(self, variable: Variable, operand: Distribution, data: Any) -> None:
        """Give a whole variable the axes of its data and of its distribution."""
        tracker, own = self._tracker, operand.batch_shape + operand.event_shape
        shape, of_data = getattr(data, "shape", own), tracker.of(data)
        parts = [(of_data, shape), (tracker.of_distribution(operand), own)]
        variable.axes = tracker.joined(shape, parts, variable.location)
        # Data with no labels, beside a factor that has a row for each level, is in those rows.
        first = variable.axes[0] if variable.axes and data is not None else None
        if first and first.is_levels and (factor := self.factors.get(first.source)) is not None:
            has_labels = of_data and of_data[0] and of_data[0].labels is not None
            codes = np.arange(shape[0])
            if not has_labels and factor.shape == codes.shape and np.any(factor.raw != codes):
                raise rows_for_levels(first, variable.name, variable.location)

    def matched(
        self, given: Given, variable: Variable, is_data: bool, coded: Callable[[Factor], Any]
    ) -> Given:
        """Treat a given value as an argument would be, once it is in the variable's order."""
        frames = [axis for frame in self._frames.values() for axis in frame.rows if axis]
        rows = frames + [axis for axis in self.alignment.axes if not axis.is_levels]
        given = given.by_label(variable.axes, rows if is_data else ())
        if isinstance(given.value, Factor):
            given = given._replace(value=coded(given.value))
        axes = tuple(a and replace(a, is_series=a.is_series and is_data) for a in given.axes)
        self.alignment.add(axes, shape := np.shape(given.value))
        if not given.part and shape and len(variable.axes) <= len(shape):
            parts = [(variable.axes, shape[len(shape) - len(variable.axes) :]), (axes, shape)]
            variable.axes = self._tracker.joined(shape, parts, given.location)
        return given

    def label_rows(self, variable: Variable, indexes: dict[str, Any]) -> None:
        """Give data the index of the Series that it came in, or of its frame."""
        index = indexes.get(variable.name, indexes.get(self._table_of(variable.name) or ""))
        is_argument = variable.has_data and not variable.is_computed
        if is_argument and index is not None and variable.shape[:1] == (len(index),):
            variable.labels = labels_of(index)

    def coding(self, layout: Layout) -> Coding:
        """Return what a trace must record of the data."""
        coding = Coding(columns={k: list(map(label_of, f.names)) for k, f in self._frames.items()})
        coding.levels = {name: factor.levels for name, factor in self.factors.items()}
        observed = {v.name: v.shape for v in layout.variables.values() if v.has_data and v.shape}
        rows = {shape[0] for shape in observed.values()}
        sizes = {size for v in layout.having(LATENT) if not v.has_data for size in v.shape}
        coding.pooled = [k for k, s in observed.items() if s[1:] and sizes.isdisjoint(s[1:])]
        # New data will be put in the recorded order. That must not part rows from their fellows,
        # so a first axis is recorded only if it runs over groups and labels all that it runs over.
        groups = sizes | {len(own.labels) for own in coding.levels.values()}
        groups -= rows | {len(x) for x, axes in self._arrays.values() if _is_unlabelled(x, axes)}
        for name, (value, axes) in self._arrays.items():
            value = value.raw if isinstance(value, Factor) else value
            if value.ndim and not value.dtype.names:
                coding.rows[name] = len(value), checksum(value)
            described = [
                _described(axis, size in sizes or size not in rows if number else size in groups)
                for number, (axis, size) in enumerate(zip(axes, value.shape, strict=False))
            ]
            if any(map(any, described)):
                coding.axes[name] = described
        return coding

    def lacking(self, observed: Collection[str]) -> Exception | None:
        """Return the error for an absent column that is no observation."""
        for name, (table, location) in self._absent.items():
            if name not in observed:
                column = name.removeprefix(f"{table}.")
                problem = f"{table} has no column {column!r}, which the model was fitted with."
                advice = f"Its columns are {brief(self._frames[table].names, 200)}."
                return fault(location, problem, advice)
        return None


def _is_unlabelled(value: Any, axes: Axes) -> bool:
    return bool(value.ndim) and not (axes and axes[0] and axes[0].labels is not None)


def _described(axis: Axis | None, with_labels: bool) -> tuple[str | None, list[Label] | None]:
    if axis is None:
        return None, None
    with_labels = with_labels and axis.labels is not None and not is_counting(axis.labels)
    return axis.name, list(map(label_of, axis.labels)) if with_labels else None


def _warn_of_spellings(factor: Factor) -> None:
    alike: dict[str, list[Label]] = defaultdict(list)
    for label in factor.levels.labels:
        if isinstance(label, str):
            alike[spelling(label)].append(label)
    if twins := [labels for labels in alike.values() if len(labels) > 1]:
        shown = "; ".join(" and ".join(map(ascii, labels)) for labels in twins[:5])
        defer_warning(
            f"{factor.levels.source} has levels that differ only in case, spaces, a final full "
            f"stop or Unicode form, and each makes a group of its own: {shown}.",
            "If they are one group, spell them alike, as with .str.strip().str.lower().",
        )


def check_response(factor: Factor, distribution: Distribution, location: Location) -> None:
    """Question a factor that is observed as anything but a choice among its levels."""
    own, kind = factor.levels, _innermost(distribution)
    if not is_choice(kind):
        factor.numbers("observation")
        return
    own.is_read = True
    if isinstance(kind, _ORDINAL) and not own.is_ordered:
        defer_warning(
            f"{own.source} is an ordinal response, but its levels have no order, so they are "
            f"taken as {' < '.join(map(repr, own.labels))}.",
            "State the order, with pd.Categorical(..., categories=[...], ordered=True).",
            location,
        )
    if (choices := int(np.max(kind.support.upper)) + 1) != len(own.labels):
        defer_warning(
            f"{own.source} has {count(len(own.labels), 'level')}, {brief(list(own.labels))}, but "
            f"{type(kind).__name__} has {choices} outcomes here. The levels count from 0.",
            "List every outcome, with pd.Categorical(..., categories=[...]).",
            location,
        )


def is_choice(distribution: Distribution) -> bool:
    """Tell whether a distribution's outcomes stand for levels, and are no quantities."""
    return isinstance(_innermost(distribution), _CHOICES)


def _innermost(distribution: Distribution) -> Distribution:
    """Return the first distribution inside any mixtures and wrappers."""
    parts = list(distribution._parts())
    return _innermost(parts[0]) if parts else distribution
