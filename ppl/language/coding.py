"""How a model's labelled data becomes positions. A trace keeps it, so that new data follows it."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppl.errors import user_location, warn
from ppl.language.arrays import frozen_copy
from ppl.language.axes import Axes, is_counting, is_reordering
from ppl.language.factors import Factor
from ppl.language.levels import Label, Levels, label_of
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

    def encode(self) -> str:
        levels = {
            name: {"labels": own.labels, "is_text": own.is_text, "is_ordered": own.is_ordered}
            for name, own in self.levels.items()
        }
        return json.dumps(vars(self) | {"levels": levels}, separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> "Coding":
        fields = json.loads(text)
        levels = {
            name: Levels(**own | {"labels": tuple(own["labels"])}, source=name)
            for name, own in fields.pop("levels").items()
        }
        return cls(levels, **fields)

    def note(self, name: str, value: Any, axes: Axes, observed_rows: set[int]) -> None:
        """Remember an array of data, as the model got it."""
        if isinstance(value, Factor):
            self.levels[name], value = value.levels, value.raw
        if value.ndim and not value.dtype.names:
            self.rows[name] = len(value), checksum(value)
        described: list[Any] = []
        for axis, length in zip(axes, value.shape, strict=False):
            labels = axis and axis.labels
            is_kept = labels is not None and length not in observed_rows and not is_counting(labels)
            described.append((axis and axis.name, list(map(label_of, labels)) if is_kept else None))  # type: ignore[arg-type]
        if any(map(any, described)):
            self.axes[name] = described


class Recoder:
    """Puts a model's data in the terms of a fit, if there is one, before each run reads it."""

    def __init__(self, fitted: Coding | None = None) -> None:
        self.fitted = fitted or Coding()
        #: The levels that factors must start with: fitted ones, or those of another factor.
        self.levels = dict(self.fitted.levels)
        self._done: dict[str, tuple[Any, Any, Axes]] = {}

    @property
    def data(self) -> dict[str, Any]:
        """The arrays and factors that runs have read, in the terms of the fit."""
        return {name: value for name, (_, value, _) in self._done.items()}

    def share(self, first: Levels, second: Levels) -> None:
        """Give two factors that index one axis the same codes."""
        labels = tuple(dict.fromkeys(first.labels + second.labels))
        for own in (first, second):
            self.levels[own.source] = replace(own, labels=labels)
        self._done.clear()

    def columns(self, name: str, present: list[Any]) -> list[Any]:
        """Return a frame's columns: the fitted ones in their order, and then any others.

        Those that the fit read are listed even if they are absent, as a response may be.
        """
        fitted, by_label = self.fitted.columns.get(name), {label_of(c): c for c in present}
        if fitted is None or present == list(range(len(present))):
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
        for number, (axis, (_, labels)) in enumerate(zip(axes, fitted, strict=True)):
            if axis is None or axis.labels is None or labels is None:
                continue
            own = axis.labels.to_flat_index().map(label_of)
            if own.is_unique and is_reordering(own, type(own)(labels)):
                positions = own.get_indexer(labels)
                value = frozen_copy(value.take(positions, number))
                moved = replace(axis, labels=axis.labels[positions], is_series=False)
                axes = (*axes[:number], moved, *axes[number + 1 :])
            elif number and isinstance(labels[0], str) and list(own[: len(labels)]) != labels:
                raise fault(
                    user_location(),
                    f"{name} has the labels {brief(list(own))}, but was fitted with "
                    f"{brief(labels)}.",
                    "Give it the fitted ones, or pass .to_numpy() to match them by position.",
                )
        return value, axes

    def _coded(self, value: Any, name: str, axes: Axes) -> Any:
        known = self.levels.get(name)
        if isinstance(value, Factor):
            known = known or _by_column(self.levels, name)
        elif known and isinstance(value, np.ndarray):
            value = _from_numbers(value, known)
        if not isinstance(value, Factor):
            return value
        own = value.levels
        if known:
            new = tuple(label for label in value.occurring() if label not in known.codes)
            own = replace(known, labels=known.labels + new)
        value = value.recoded(replace(own, source=name))
        if axes and not np.array_equal(value.raw, np.arange(len(value))):
            value.levels.rows = axes[0]
        return value

    def new_levels(self, levels: Levels) -> tuple[Label, ...] | None:
        """Return the levels that the fit never saw; None if it knew nothing of the factor."""
        fitted = self.fitted.levels
        known = fitted.get(levels.source) or _by_column(fitted, levels.source)
        return None if known is None else levels.labels[len(known.labels) :]


def _by_column(levels: Mapping[str, Levels], name: str) -> Levels | None:
    """Find a factor by its column alone: a model for prediction may call its frame otherwise."""
    column = name.rpartition(".")[2]
    found = [own for key, own in levels.items() if key.rpartition(".")[2] == column]
    return found[0] if len(found) == 1 else None


def _from_numbers(numbers: np.ndarray, known: Levels) -> Factor:
    """Read plain numbers where the fit had a factor: as its labels if they can be, or as codes."""
    found = np.unique(numbers[numbers == numbers]).tolist()
    are_codes = all(number in range(len(known.labels)) for number in found)
    are_labels = all(number in known.codes for number in found)
    if not known.are_numbers or (are_codes and not are_labels):
        return Factor(numbers, known) if are_codes else numbers  # type: ignore[return-value]
    if are_codes and any(known.codes[number] != number for number in found):
        warn(
            f"{known.source} was fitted as a Categorical of {brief(list(known.labels))}. The "
            "numbers that it holds here are taken for such levels, and not for their codes.\n"
            'To say so, convert them with .astype("category").'
        )
    codes = np.searchsorted(found, numbers)
    codes = np.where(numbers == numbers, codes, np.nan) if np.any(numbers != numbers) else codes
    return Factor(frozen_copy(codes), replace(known, labels=tuple(found)))


def checksum(values: np.ndarray) -> int:
    """Return a number that equal data shares. Single precision hides what rounding changes."""
    total, step = 0, 1 + 2**16 // max(1, values[:1].size)
    with np.errstate(over="ignore"):
        for start in range(0, len(values), step):
            block = values[start : start + step].astype("<f4", order="C")
            total = zlib.crc32(block.reshape(-1).data, total)
    return total
