"""The levels of a factor, and how each is written."""

import datetime
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppl.errors import ModelError, calling_location
from ppl.language.context import defer_warning
from ppl.language.data.arrays import DATES, is_instance
from ppl.language.data.axes import Axis
from ppl.language.messages import brief, element, fault, first_position

Label = str | int | float

#: How numbers look in text that was not read as numbers: "1,5", "<0.1", "$ 1 200", "12%".
NUMERAL = re.compile(r"[\s<>=~$€£(+\-−]*[.,]?\d[\d\s.,']*([eE][+-]?\d+)?[\s%)*]*")


@dataclass(eq=False)
class Levels:
    """The labels of a factor in the order of their codes. Each run has a copy of its own."""

    labels: tuple[Label, ...]
    is_text: bool
    is_ordered: bool = False
    #: Whether the text looks like numbers that were not read as such.
    looks_numeric: bool = False
    #: The argument or column, as in "df.county"; and the column's own name, which may hold a dot.
    source: str = ""
    column: str = ""
    #: The rows that it came in, unless those are the levels in order.
    rows: Axis | None = None
    #: Whether the run has called `levels` on it, and whether it has told one level from another
    #: by its code or its label.
    is_counted: bool = False
    is_read: bool = False

    @property
    def name(self) -> str:
        return self.column or self.source.rpartition(".")[2]

    @cached_property
    def codes(self) -> dict[Label, int]:
        return {label: code for code, label in enumerate(self.labels)}

    @cached_property
    def axis(self) -> Axis:
        import pandas as pd

        return Axis(self.source, pd.Index(self.labels), self.name, is_levels=True, rows=self.rows)

    @cached_property
    def are_numbers(self) -> bool:
        return not any(isinstance(label, str) for label in self.labels)

    @cached_property
    def are_codes(self) -> bool:
        return self.labels == tuple(range(len(self.labels)))

    @cached_property
    def overlap_codes(self) -> bool:
        """Whether some number is both a label and a code."""
        return not self.codes.keys().isdisjoint(range(len(self.labels)))

    def are_labels(self, numbers: object) -> bool:
        """Tell whether numbers must stand for levels, because they cannot be codes."""
        if not self.are_numbers or self.are_codes:
            return False
        if not isinstance(numbers, int | float | list | tuple | np.ndarray | np.generic):
            return False
        numbers = np.asarray(numbers)
        is_code = (numbers < len(self.labels)) & (numbers >= 0) & (numbers == numbers // 1)
        return numbers.dtype == bool or not (self.overlap_codes or is_code.any())

    def overlaps(self, other: "Levels") -> bool:
        """Tell whether two factors name some of the same groups. Numbers may do so by chance."""
        return not self.are_numbers and not self.codes.keys().isdisjoint(other.labels)

    def joined(self, other: "Levels", sort: bool = False) -> "Levels":
        labels = dict.fromkeys(self.labels + other.labels)
        return replace(self, labels=tuple(sorted(labels, key=str) if sort else labels))

    def code_of(self, label: object) -> Any:
        """Return the code of a label or of each of several; -1, and a warning, if it is none."""
        if isinstance(label, list | tuple | np.ndarray):
            return np.array([self.code_of(item) for item in label])
        self.is_read = True
        if (code := self.codes.get(label := label_of(label), -1)) < 0:
            defer_warning(
                f"{label!r} is no level of {self.source}, so it never matches.",
                f"The levels are {brief(list(self.labels), 200)}.",
            )
        return code

    def warn_of_use(self, use: str) -> None:
        shown = ", ".join(f"{code} for {label!r}" for code, label in enumerate(self.labels[:3]))
        defer_warning(
            f"{self.source} is a Categorical, so this {use} uses its codes, not its values: "
            f"{shown}{', ...' * (len(self.labels) > 3)}.",
            "Pass quantities as numbers, as with .astype(float). If the codes are meant, write "
            f"{self.source}.cat.codes.",
        )

    def not_numbers(self, codes: Any, way_out: str = "") -> ModelError:
        """Return the error for arithmetic on these entries of a text; -1 is a missing one."""
        source, cells = self.source, np.array([*self.labels, None], object)[codes, ...]
        is_word = np.array([not _is_number(label) for label in self.labels] + [False])
        if cells.shape and is_word[codes].any():
            table = source.removesuffix(f".{self.name}")
            position = first_position(is_word[codes])
            entry = element(source if table == source else f"{table}[{self.name!r}]", position)
            found = f"{entry} is {cells[position]!r}, which is no number"
        elif is_word.any():
            found = f"it has {self.labels[is_word.argmax()]!r}, which is no number"
        else:
            found = f"it is text, such as {next(iter(self.labels), '')!r}"
        advice = "Text names groups: use it as an index, or compare it with one of its labels."
        if any(NUMERAL.fullmatch(str(label)) for label in self.labels):
            advice = (
                "Correct the text and convert it with pd.to_numeric, or read the file with the "
                "right decimal=, thousands= and na_values=."
            )
        problem = f"{source} must hold numbers, but {found}."
        return fault(calling_location(), problem, advice + way_out)


class SharedLevels(Exception):
    """Two factors name the same groups by different codes, as home and away teams may.

    The run starts again with the same levels for both, or else ends in `refusal`.
    """

    def __init__(self, axis: Axis, levels: Levels, verb: str) -> None:
        self.axis, self.levels, self.refusal = axis, levels, mismatch(axis, levels, verb)


def mismatch(axis: Axis, own: Levels, verb: str) -> ModelError:
    return fault(
        calling_location(),
        f"{own.source} {verb}, but its levels, {brief(list(own.labels))}, are not those "
        f"of {axis.source}, {brief(list(axis.labels))}.",
        f"Use an array with one entry for each level of {own.source}, in their order.",
    )


class Size(int):
    """The number of a factor's levels. An axis of this size takes the factor's name and labels."""

    axis: Axis


def _is_number(text: Label) -> bool:
    try:
        return np.isfinite(float(text)) and "_" not in str(text)
    except ValueError:
        return False


def holds_labels(value: object) -> bool:
    """Tell whether a value is text or a date, or holds any."""
    if isinstance(value, list | tuple):
        return any(hasattr(item, "levels") or holds_labels(item) for item in value)
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "UOM"
    return isinstance(value, (str, *DATES)) or is_instance(value, "pandas", "Interval", "Period")


def label_of(value: Any) -> Label:
    """Return a level as a number or as text, which is all that a trace can store."""
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if type(value) in (int, float, bool) else str(value)


def spelling(label: str) -> str:
    """Return what is left of a label without its case, spaces, Unicode form and final full stop."""
    text = "".join(unicodedata.normalize("NFKC", label).casefold().split())
    if not text.isascii():
        text = "".join(c for c in text if unicodedata.category(c) != "Cf")
    return text.rstrip(".")
