"""Values that `condition` and `fix` give to variables and to their elements."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import Location, user_location
from ppl.language.data.arrays import NotNumeric, as_numbers, frozen_copy
from ppl.language.data.axes import (
    Axes,
    Axis,
    axes_of,
    is_counting,
    is_reordering,
    positions_by_label,
)
from ppl.language.data.levels import label_of
from ppl.language.data.table import NUMBERS_ADVICE
from ppl.language.data.text import as_factor
from ppl.language.messages import fault

_AXIS = r"(?:-?\d+|(?:-?\d+)?:(?:-?\d+)?(?::(?:-?\d+)?)?)"
_KEY = re.compile(rf"(.+?)((?:\[{_AXIS}(?:,{_AXIS})*\])*)")


class Given(NamedTuple):
    """A value for the variable `name`, or for a `part` of it."""

    key: str
    name: str
    part: tuple[int | slice | np.ndarray, ...]
    value: Any
    fixed: bool
    location: Location
    axes: Axes = ()
    #: Whether it came as a dict, whose keys are labels even if they count from 0.
    has_keys: bool = False

    @classmethod
    def parse(cls, key: object, value: Any, fixed: bool) -> "Given":
        location = user_location()
        match = _KEY.fullmatch(canonical(key).replace(" ", "")) if isinstance(key, str) else None
        if match is None:
            problem = f"{key!r} is not the name of a variable."
            raise fault(location, problem, 'Use strings such as "x", "x[0]" or "a.x".')
        axes = re.findall(r"[^][,]+", match[2])
        if has_keys := isinstance(value, Mapping):
            import pandas as pd

            value = pd.Series(value)
        own = axes_of(value, f"the value given for {key}")
        try:
            factor = as_factor(value)
            value = frozen_copy(as_numbers(value)) if factor is None else factor
        except NotNumeric as error:
            raise fault(location, error.describe(str(key)), NUMBERS_ADVICE) from None
        part = tuple(map(_axis, axes))
        return cls(str(key), match[1], part, value, fixed, location, own, has_keys)

    def by_label(self, axes: Axes, rows: Sequence[Axis] = ()) -> "Given":
        """Match a labelled value to a variable with these axes, or else to some of the `rows`."""
        own, value = self.axes, self.value
        if self.part or not own or len(axes or own) != len(own):
            return self
        axes = axes or (None,) * len(own)
        names, wanted = ([axis and axis.name for axis in side] for side in (own, axes))
        if None not in names and set(names) == set(wanted):
            order = [names.index(name) for name in wanted]
            own, value = tuple(own[i] for i in order), value.transpose(order)
        index, left, is_whole = [], [], True
        for ours, axis, length in zip(own, axes, value.shape, strict=True):
            found = self._positions(ours, axis, rows)
            index.append(np.arange(length) if found is None else found)
            left.append(ours if found is None else None)
            is_whole &= found is None or not (axis and axis.is_levels) or length == len(axis.labels)
        if not is_whole:
            return self._replace(part=np.ix_(*index), value=value, axes=())
        return self._replace(value=value[np.ix_(*map(np.argsort, index))], axes=tuple(left))

    def _positions(self, own: Axis | None, axis: Axis | None, rows: Sequence[Axis]) -> Any:
        """Return where the entries along one axis belong, or None if labels do not say."""
        # The numbers that pandas makes up may not be meant as labels: `Alignment` judges those.
        if own is None or own.labels is None or (is_counting(own.labels) and not self.has_keys):
            return None
        if axis and axis.is_levels:
            labels = own.labels.to_flat_index().map(label_of)
            return positions_by_label(labels, axis, self.key, self.location)
        for labels in (other.labels for other in (axis, *rows) if other):
            if labels is not None and labels.is_unique and is_reordering(own.labels, labels):
                return labels.get_indexer(own.labels)
        return None


def canonical(name: str) -> str:
    """Spell a name as Python spells identifiers, for which "ϕ" and "φ" are the same."""
    return unicodedata.normalize("NFKC", name)


def _axis(text: str) -> int | slice:
    if ":" in text:
        return slice(*(int(part) if part else None for part in text.split(":")))
    return int(text)


class Overlay(NamedTuple):
    """What is given for one variable, entry by entry."""

    values: np.ndarray
    covered: np.ndarray
    fixed: np.ndarray

    @classmethod
    def of(cls, givens: list[Given], shape: tuple[int, ...]) -> "Overlay":
        """Lay the values over an array of `shape`; a later one replaces an earlier one."""
        dtype = np.result_type(*(given.value for given in givens))
        overlay = cls(np.zeros(shape, dtype), np.zeros(shape, bool), np.zeros(shape, bool))
        for given in givens:
            try:
                size = overlay.values[given.part].shape
            except IndexError:
                problem = f"{given.key} matches nothing: {given.name} has shape {shape}."
                raise fault(given.location, problem, "Indexes count from 0.") from None
            found = np.shape(given.value)
            if 0 in size or (found != size and not (given.fixed and found == ())):
                problem = f"{given.key} has shape {size}, but is given a value of shape {found}."
                raise fault(given.location, problem, "Give one value for each of its entries.")
            if given.fixed and np.isnan(given.value).any():
                problem = f"{given.key} is fixed to a value that holds NaN."
                advice = f'To leave some entries free, fix the others by name: "{given.name}[0]".'
                raise fault(given.location, problem, advice)
            overlay.values[given.part] = given.value
            overlay.covered[given.part] = True
            overlay.fixed[given.part] = given.fixed
        return overlay
