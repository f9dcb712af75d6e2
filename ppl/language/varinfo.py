"""A model's random variables, as a mapping and as a table."""

import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.language.checking.discovery import discover
from ppl.language.messages import brief
from ppl.language.model import Model
from ppl.language.running.layout import FIXED, LATENT, OBSERVED, Variable

_HEADINGS = ("name", "kind", "shape", "dtype", "slice", "distribution", "value")


@dataclass(frozen=True, eq=False)
class Record:
    """One random variable."""

    #: That of its first statement, where it is declared by parts.
    distribution: Distribution
    shape: tuple[int, ...]
    dtype: np.dtype
    observed: bool
    #: The data, or for a latent variable a random point of its support.
    value: Any
    #: Its place in the flat unconstrained vector, if it has continuous latent entries.
    slice: slice | None


class VarInfo(Mapping[str, Record]):
    """The random variables of a model by name, in the order in which it declares them."""

    def __init__(self, m: Model, seed: int | np.random.Generator | None = None) -> None:
        self._layout = discover(m, seed)
        self._records = {
            v.name: Record(v.distribution, v.shape, v.dtype, v.has_data, v.value, v.span)
            for v in self._layout.variables.values()
            if v.distribution and v.roles != {FIXED}
        }

    def __getitem__(self, name: str) -> Record:
        return self._records[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def __repr__(self) -> str:
        rows = [_HEADINGS, *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        head = _html_row("th", _HEADINGS)
        body = "".join(_html_row("td", row) for row in self._rows())
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"

    def _rows(self) -> Iterator[tuple[str, ...]]:
        for name, record in self.items():
            variable = self._layout.variables[name]
            place = f"{record.slice.start}:{record.slice.stop}" if record.slice else ""
            distribution = brief(record.distribution, digits=4) + ", ..." * (
                len(variable.statements) > 1
            )
            shape, dtype = str(record.shape), str(record.dtype)
            value = brief(record.value, 40, digits=4)
            yield name, _kind(variable), shape, dtype, place, distribution, value


def _kind(variable: Variable) -> str:
    if variable.has_data:
        return "observed" if variable.roles == {OBSERVED} else "partly observed"
    return "latent" if variable.roles == {LATENT} else "partly fixed"


def _html_row(tag: str, cells: tuple[str, ...]) -> str:
    items = (f'<{tag} style="text-align: left">{html.escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{''.join(items)}</tr>"
