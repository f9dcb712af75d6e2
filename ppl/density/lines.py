"""A log density split by the lines of its model, to find the one that a fault comes through."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ppl.backends import Differentiator, prepare, reverse
from ppl.backends.prepared import Gradient
from ppl.backends.verification import VALUE, Evaluation
from ppl.density.flat import FlatDensity
from ppl.errors import Location
from ppl.language.running.layout import Statement
from ppl.language.running.run import ModelRun
from ppl.language.running.terms import Terms, total
from ppl.tracing.array import Numbers


def terms_by_line(density: FlatDensity, x: Any) -> dict[Location, Any]:
    """Return the sum of the terms of each line, in the order in which the lines first ran."""
    run = _RunByLine(density._layout, density._read(x))
    run.lines = defaultdict(Terms)
    run.execute(density._model)
    return {location: sum(terms.totals()) for location, terms in run.lines.items()}


def untrue_line(density: FlatDensity, x: np.ndarray) -> Location | None:
    """Return the first line whose terms have another value on a tape than in a plain run."""

    def terms(line: Location, x: Any) -> Numbers:
        return terms_by_line(density, x)[line]

    for line, expected in terms_by_line(density, x.copy()).items():
        found, _ = reverse.value_and_gradient(partial(terms, line), x.copy())
        if not abs(float(found) - expected) <= VALUE.allowed(expected):
            return line
    return None


def traced_lines(
    density: FlatDensity, ad: Differentiator, x: np.ndarray, lines: list[Location]
) -> Iterator[tuple[Location, Gradient, Evaluation]]:
    """Yield each line with its terms as `ad` computes them, and as a plain run does."""

    def terms(x: Any, chosen: Any) -> tuple[Numbers, list[Numbers]]:
        sums = terms_by_line(density, x)
        parts = [np.where(chosen[i], sums.get(line, 0.0), 0.0) for i, line in enumerate(lines)]
        return total(parts), []

    # The choice is an input, so that one compilation serves every line.
    prepared = prepare(ad, terms, x, np.zeros(len(lines), bool))

    def traced(chosen: np.ndarray, x: np.ndarray) -> tuple[float, np.ndarray]:
        return prepared(x, chosen)

    def plain(line: Location, x: np.ndarray) -> float:
        return terms_by_line(density, x).get(line, 0.0)

    for line, chosen in zip(lines, np.eye(len(lines), dtype=bool), strict=True):
        yield line, partial(traced, chosen), partial(plain, line)


class _RunByLine(ModelRun):
    """Keeps the terms of each line apart."""

    lines: dict[Location, Terms]

    def evaluate(self, statement: Statement, operand: Any, data: Any) -> Any:
        self.terms = self.lines[statement.location]
        return super().evaluate(statement, operand, data)

    def factor(self, name: str | None, location: Location, terms: Any) -> None:
        self.terms = self.lines[location]
        super().factor(name, location, terms)
