"""The levels of a factor, and how each is written."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppl.errors import ModelError, calling_location
from ppl.language.axes import Axis
from ppl.language.messages import element, fault, first_position

Label = str | int | float

#: How numbers look in text that was not read as numbers: "1,5", "<0.1", "$ 1 200", "12%".
NUMERAL = re.compile(r"[\s<>=~$€£(+\-−]*[.,]?\d[\d\s.,']*([eE][+-]?\d+)?[\s%)*]*")


@dataclass(eq=False)
class Levels:
    """The labels of a factor in the order of their codes. Each run has a copy of its own."""

    labels: tuple[Label, ...]
    is_text: bool
    is_ordered: bool = False
    #: The argument or column, as in "df.county".
    source: str = ""
    #: The rows that it came in, unless those are the levels in order.
    rows: Axis | None = None
    #: Whether the text looks like numbers that were not read as such, until `levels` says not.
    looks_numeric: bool = False

    @cached_property
    def codes(self) -> dict[Label, int]:
        return {label: code for code, label in enumerate(self.labels)}

    @cached_property
    def axis(self) -> Axis:
        import pandas as pd

        name = self.source.rpartition(".")[2]
        return Axis(self.source, pd.Index(self.labels), name, is_levels=True, rows=self.rows)

    @cached_property
    def are_numbers(self) -> bool:
        return not any(isinstance(label, str | bool) for label in self.labels)

    def not_numbers(self, codes: Any) -> ModelError:
        """Return the error for arithmetic on these entries of a text; -1 is a missing one."""
        source, cells = self.source, np.array([*self.labels, None], object)[codes, ...]
        is_word = np.array([not _is_number(label) for label in self.labels] + [False])
        if cells.shape and is_word[codes].any():
            name, _, column = source.rpartition(".")
            position = first_position(is_word[codes])
            entry = element(f"{name}[{column!r}]" if name else source, position)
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
        return fault(calling_location(), f"{source} must hold numbers, but {found}.", advice)


class Size(int):
    """The number of a factor's levels. An axis of this size takes the factor's name and labels."""

    axis: Axis


def _is_number(text: Label) -> bool:
    try:
        return np.isfinite(float(text)) and "_" not in str(text)
    except ValueError:
        return False


def label_of(value: Any) -> Label:
    """Return a level as a number or as text, which is all that a trace can store."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if type(value) in (int, float, bool) else str(value)


def spelling(label: Label) -> str:
    """Return what is left of a label without its case, spaces, Unicode form and final full stop."""
    text = unicodedata.normalize("NFKC", str(label)).casefold()
    return "".join(c for c in text if not c.isspace() and unicodedata.category(c) != "Cf").rstrip(
        "."
    )
