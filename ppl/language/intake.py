"""The labelled data that one survey has met, and the checks that need all of it."""

from collections import defaultdict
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
from ppl.language.axes import Alignment, Axes, Axis
from ppl.language.coding import Coding
from ppl.language.context import doubt
from ppl.language.factors import Factor
from ppl.language.levels import Label, label_of, spelling
from ppl.language.messages import brief, count, fault
from ppl.language.table import Frame

_ORDINAL = (OrderedLogistic, OrderedProbit)
_CHOICES = (Bernoulli, BernoulliLogit, Categorical, CategoricalLogit, *_ORDINAL)


class Intake:
    """Each frame, factor and array as the model got it, by name."""

    def __init__(self) -> None:
        self.alignment = Alignment()
        self.factors: dict[str, Factor] = {}
        #: The columns that were read although their frame lacks them, as the fit had them.
        self.absent: dict[str, Location] = {}
        self._frames: dict[str, Frame] = {}
        self._arrays: dict[str, tuple[Any, Axes]] = {}

    def add_frame(self, frame: Frame, name: str) -> None:
        self._frames[name] = frame

    def add(self, value: Any, name: str, axes: Axes) -> None:
        self._arrays[name] = value, axes
        self.alignment.add(axes, value.shape)
        table, _, column = name.rpartition(".")
        if table in self._frames and column not in map(str, self._frames[table].names):
            self.absent[name] = calling_location()
        if isinstance(value, Factor):
            self.factors[name] = value
            self.alignment.add((value.levels.axis,))
            _doubt_spellings(value)

    @property
    def rows(self) -> list[Axis]:
        """The labelled axes of the arguments, and not of their levels."""
        frames = [axis for frame in self._frames.values() for axis in frame.rows if axis]
        return frames + [axis for axis in self.alignment.axes if not axis.is_levels]

    def coding(self, observed_rows: set[int]) -> Coding:
        """Return what a trace must record of the data."""
        coding = Coding(columns={k: list(map(label_of, f.names)) for k, f in self._frames.items()})
        for name, (value, axes) in self._arrays.items():
            coding.note(name, value, axes, observed_rows)
        return coding

    def lacking(self, observed: Any) -> Exception | None:
        """Return the error for an absent column that is no observation."""
        for name in self.absent.keys() - observed:
            table, _, column = name.rpartition(".")
            problem = f"{table} has no column {column!r}, which the model was fitted with."
            advice = f"Its columns are {brief(self._frames[table].names, 200)}."
            return fault(self.absent[name], problem, advice)
        return None


def _doubt_spellings(factor: Factor) -> None:
    alike: dict[str, list[Label]] = defaultdict(list)
    for label in factor.levels.labels:
        if isinstance(label, str):
            alike[spelling(label)].append(label)
    if twins := [labels for labels in alike.values() if len(labels) > 1]:
        shown = "; ".join(" and ".join(map(ascii, labels)) for labels in twins[:5])
        doubt(
            f"{factor.levels.source} has levels that differ only in case, spaces, a final full "
            f"stop or Unicode form, and each makes a group of its own: {shown}.",
            "If they are one group, spell them alike, as with .str.strip().str.lower().",
        )


def check_response(factor: Factor, distribution: Distribution, location: Location) -> None:
    """Question a factor that is observed as anything but a choice among its levels."""
    own, kind = factor.levels, _innermost(distribution)
    if not isinstance(kind, _CHOICES):
        factor.numbers("observation")
        return
    if isinstance(kind, _ORDINAL) and not own.is_ordered:
        doubt(
            f"{own.source} is an ordinal response, but its levels have no order, so they are "
            f"taken as {' < '.join(map(repr, own.labels))}.",
            "State the order, with pd.Categorical(..., categories=[...], ordered=True).",
            location,
        )
    if (choices := int(np.max(kind.support.upper)) + 1) != len(own.labels):
        doubt(
            f"{own.source} has {count(len(own.labels), 'level')}, {brief(list(own.labels))}, but "
            f"{type(kind).__name__} has {choices} outcomes here. The levels count from 0.",
            "List every outcome, with pd.Categorical(..., categories=[...]).",
            location,
        )


def _innermost(distribution: Distribution) -> Distribution:
    """Return the first distribution inside any mixtures and wrappers."""
    parts = list(distribution._parts())
    return _innermost(parts[0]) if parts else distribution
