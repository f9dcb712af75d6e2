"""How a model's labelled data becomes positions. A trace keeps it, so that new data follows it."""

import json
import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppl.errors import user_location, warn
from ppl.language.data.arrays import frozen_copy
from ppl.language.data.axes import Axes, Axis, is_reordering
from ppl.language.data.factors import Factor, with_gaps
from ppl.language.data.levels import NUMERAL, Label, Levels, label_of
from ppl.language.messages import brief, fault

#: The attribute of a trace's groups that holds a `Coding`, as JSON.
ATTRIBUTE = "data_labels"


@dataclass
class Coding:
    """What a fit knew of each argument and column that it read, by names such as "df.county"."""

    levels: dict[str, Levels] = field(default_factory=dict)
    #: All the columns of each frame.
    columns: dict[str, list[Label]] = field(default_factory=dict)
    #: A name and labels for each axis. Either may be None, as the labels of observed rows are.
    axes: dict[str, list[tuple[str | None, list[Label] | None]]] = field(default_factory=dict)
    #: The number of rows and their checksum, by which the same rows are known again.
    rows: dict[str, tuple[int, int]] = field(default_factory=dict)
    #: The observed tables whose columns no latent follows, so that other columns will do.
    pooled: list[str] = field(default_factory=list)

    def encode(self) -> str:
        kept = "labels", "is_text", "is_ordered", "is_counted"
        levels = {name: {k: getattr(own, k) for k in kept} for name, own in self.levels.items()}
        return json.dumps(vars(self) | {"levels": levels}, separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> "Coding":
        fields = json.loads(text)
        levels = {
            name: Levels(**own | {"labels": tuple(own["labels"])}, source=name)
            for name, own in fields.pop("levels").items()
        }
        return cls(levels, **fields)

    def levels_of(self, name: str, column: str) -> Levels | None:
        """Find a factor, if need be by its column: another model may call its frame otherwise."""
        if name in self.levels:
            return self.levels[name]
        found = [own for key, own in self.levels.items() if f".{key}".endswith(f".{column}")]
        return found[0] if len(found) == 1 else None

    def columns_of(self, name: str, present: set[Label]) -> list[Label] | None:
        """Find the columns that a frame must follow, if need be by what they are."""
        if name not in self.columns:
            return next((own for own in self.columns.values() if set(own) == present), None)
        is_unrelated = name in self.pooled and present.isdisjoint(self.columns[name])
        return None if is_unrelated else self.columns[name]


class Recoder:
    """Puts a model's data in the terms of a fit, if there is one, before each run reads it."""

    def __init__(self, fitted: Coding | None = None) -> None:
        self.fitted = fitted or Coding()
        #: The levels that factors must start with: fitted ones, or those of another factor.
        self.levels = dict(self.fitted.levels)
        #: The factors that the model tells apart by their codes or labels.
        self.read: set[str] = set()
        self._sharing: dict[str, set[str]] = {}
        self._done: dict[str, tuple[Any, Any, Axes]] = {}

    @property
    def data(self) -> dict[str, Any]:
        """The arrays and factors that runs have read, in the terms of the fit."""
        return {name: value for name, (_, value, _) in self._done.items()}

    def share(self, first: Levels, second: Levels) -> bool:
        """Give two factors the same codes from now on. Tell whether they had others."""
        names = first.source, second.source
        if second.source in self._sharing.get(first.source, ()):
            return False
        group = {member for name in names for member in self._sharing.get(name, [name])}
        labels = first.joined(second, sort=first.is_text and not self.fitted.levels).labels
        self.levels |= {first.source: first, second.source: second}
        for name in group:
            self._sharing[name] = group
            self.levels[name] = replace(self.levels[name], labels=labels)
        self._done.clear()
        return True

    def columns(self, name: str, present: list[Any]) -> list[Any]:
        """Return a frame's columns: the fitted ones in their order, and then any others.

        Those that the fit read are listed even if they are absent, as a response may be.
        """
        by_label = {label_of(column): column for column in present}
        fitted = self.fitted.columns_of(name, set(by_label))
        if fitted is None or (present == list(range(len(present))) and set(fitted) != {*present}):
            return present
        was_read = self.fitted.rows.keys()
        known = [c for c in fitted if c in by_label or was_read & {name, f"{name}.{c}"}]
        return list(dict.fromkeys([*(by_label.get(c, c) for c in known), *present]))

    def __call__(self, value: Any, name: str, axes: Axes) -> tuple[Any, Axes]:
        """Return an array of data, and its axes, with the fitted order and codes."""
        if self._done.get(name, (None,))[0] is not value:
            arranged, axes = self._arranged(value, name, axes)
            self._done[name] = value, self._coded(arranged, name, axes), axes
        _, value, axes = self._done[name]
        return value, axes

    def _arranged(self, value: Any, name: str, axes: Axes) -> tuple[Any, Axes]:
        fitted = self.fitted.axes.get(name, [])
        if len(fitted) != len(axes):
            return value, axes
        then, now = [dim for dim, _ in fitted], [axis and axis.name for axis in axes]
        if then != now and None not in then and set(then) == set(now):
            order = [now.index(dim) for dim in then]
            value, axes = value.transpose(order), tuple(axes[i] for i in order)
        moved = list(axes)
        for number, (axis, (_, labels)) in enumerate(zip(axes, fitted, strict=True)):
            if axis and axis.labels is not None and labels:
                value, moved[number] = self._in_order(value, name, number, axis, labels)
        return value, tuple(moved)

    def _in_order(
        self, value: Any, name: str, number: int, axis: Axis, fitted: list[Label]
    ) -> tuple[Any, Axis]:
        """Put one axis of an array in the fitted order."""
        import pandas as pd

        own, wanted = axis.labels.to_flat_index().map(label_of), pd.Index(fitted)
        if own[: len(wanted)].equals(wanted) or not own.is_unique:
            return value, axis
        if is_reordering(own, wanted):
            positions = own.get_indexer(wanted)
            moved = replace(axis, labels=axis.labels[positions], is_series=False, table=None)
            return frozen_copy(value.take(positions, number)), moved
        is_by_level = any(tuple(fitted) == x.labels for x in self.fitted.levels.values())
        if is_by_level and isinstance(value, np.ndarray) and own.isin(wanted).any():
            # As the levels go: the fitted ones, present or not, and then the new ones.
            labels = wanted.append(own.difference(wanted, sort=False))
            if len(labels) > len(own):
                value = np.insert(value.astype(float), len(own), np.nan, number)
            value = frozen_copy(value.take(own.get_indexer(labels), number))
            return value, replace(axis, labels=labels, table=None)
        if number and isinstance(fitted[0], str) and name not in self.fitted.pooled:
            raise fault(
                user_location(),
                f"{name} has the labels {brief(list(own))}, but was fitted with {brief(fitted)}.",
                "Give it the fitted ones, or pass .to_numpy() to match them by position.",
            )
        return value, axis

    def _coded(self, value: object, name: str, axes: Axes) -> Any:
        known = self.levels.get(name)
        if known and isinstance(value, np.ndarray):
            value = _from_numbers(value, known)
        if not isinstance(value, Factor):
            return value
        own = replace(value.levels, source=name)
        if known := known or self.fitted.levels_of(name, own.name):
            new = tuple(label for label in value.occurring() if label not in known.codes)
            labels = known.labels + new
            if new and own.labels[: len(known.labels)] == known.labels:  # Its codes can stay.
                labels = own.labels[: own.codes[new[-1]] + 1]
            own = replace(known, labels=labels, source=name, column=own.column)
        value = value.recoded(own)
        is_in_order = value.ndim == 1 and np.array_equal(value.raw, np.arange(len(value)))
        own.rows = axes[0] if axes and not is_in_order else None
        return value

    def new_levels(self, factor: Factor) -> list[Label] | None:
        """Return the levels that the fit never saw; None if it knew nothing of the factor."""
        known = self.fitted.levels_of(factor.levels.source, factor.levels.name)
        if known is None:
            return None
        return [label for label in factor.occurring() if label not in known.codes]


def _from_numbers(numbers: np.ndarray, known: Levels) -> Factor | np.ndarray:
    """Read plain numbers where the fit had a factor: as its labels, or else as its codes."""
    found = np.unique(numbers[numbers == numbers]).tolist()
    numerals = {_number(label): label for label in known.labels}
    numerals.pop(None, None)
    are_codes = all(_is_code(number, known) for number in found) and not (
        numerals and known.is_text
    )
    if are_codes and any(_is_code(x, known) for x in numerals) and not known.are_codes:
        # A model that does not call `levels` may have been written for codes.
        are_codes = numbers.dtype != bool and not known.is_counted
        if any(known.labels[int(x)] != numerals.get(x) for x in found) and numbers.dtype != bool:
            warn(
                f"{known.source} was fitted as a Categorical of {brief(list(known.labels))}. The "
                f"numbers that it holds here are taken for {'codes' if are_codes else 'levels'}."
                '\nPass levels as a Categorical, as with .astype("category").'
            )
    if are_codes:
        return Factor(frozen_copy(numbers * 1), known)
    if not numerals:
        return numbers
    positions = np.where(numbers == numbers, np.searchsorted(found, numbers), -1)
    spell = label_of if known.are_numbers else lambda number: f"{number:.15g}"
    labels = tuple(numerals.get(number, spell(number)) for number in found)
    return Factor(with_gaps(positions), replace(known, labels=labels))


def _is_code(number: Any, levels: Levels) -> bool:
    return 0 <= number < len(levels.labels) and number == int(number)


def _number(label: Label) -> float | None:
    """Return the number that a label is or spells."""
    try:
        return float(label) if not isinstance(label, str) or NUMERAL.fullmatch(label) else None
    except ValueError:
        return None


def checksum(values: np.ndarray) -> int:
    """Return a number that equal data shares. Single precision hides what rounding changes."""
    total, step = 0, 1 + 2**16 // max(1, values[:1].size)
    with np.errstate(over="ignore"):
        for start in range(0, len(values), step):
            block = values[start : start + step].astype("<f4", order="C")
            total = zlib.crc32(block.reshape(-1).data, total)
    return total
