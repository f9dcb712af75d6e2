"""Say why a density is not finite, and tell a fault of the model from an unlucky point.

A plain run cannot see what depends on parameters. But whatever is wrong in the same way at many
unrelated points does not depend on them.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.errors import ModelError
from ppl.language.checking.survey import Survey
from ppl.language.messages import brief, element, fault, first_position, quote
from ppl.language.running.layout import LEFT_OUT, OBSERVED
from ppl.language.running.terms import Suspect

_PER_LINE = 25  # Statements of one loop that are examined; the rest would repeat them.


@dataclass
class Finding:
    """Entries of a statement that are wrong in one way. `evidence` leads with `bad`'s axes."""

    suspect: Suspect
    kind: str
    bad: np.ndarray
    evidence: list[np.ndarray]
    requirement: str = ""

    @property
    def key(self) -> tuple[Any, ...]:
        return self.suspect.order, self.suspect.location, self.kind, self.bad.shape

    def recurs_in(self, other: "Finding") -> bool:
        """Narrow `bad` to the entries that are wrong in the same way there; tell if any remain."""
        self.bad = self.bad & other.bad
        for here, there in zip(self.evidence, other.evidence, strict=True):
            same = (here == there) | ~np.isfinite(there)  # An overflow there is no real difference.
            self.bad = self.bad & same.all(axis=tuple(range(self.bad.ndim, same.ndim)))
        return bool(self.bad.any())

    @property
    def is_nan(self) -> bool:
        return not self.evidence or np.isnan(self.evidence[0][first_position(self.bad)]).any()

    def describe(self) -> tuple[str, str]:
        """Return the problem and a way out."""
        suspect, position = self.suspect, first_position(self.bad)
        statement, distribution = suspect.statement, suspect.distribution
        if statement is None or distribution is None:
            return f"{element(suspect.name, position)} is NaN.", "Check what it is computed from."
        if self.kind == "density":
            problem = f"The log density of {statement.label(position)} is NaN."
            return problem, "Check the values that it is computed from."
        value = brief(self.evidence[0][position])
        if self.kind == "support":
            return (
                f"{statement.label(position)} is observed as {value}, but "
                f"{type(distribution).__name__} only produces {distribution.support}.",
                f"Check the data, or choose a distribution that allows {value}.",
            )
        return (
            f"In the distribution of {statement.label()}, {type(distribution).__name__}'s "
            f"{element(self.kind, position)} is {value}, but it must {self.requirement}.",
            f"Check the values that {self.kind} is computed from.",
        )


def findings(suspects: list[Suspect]) -> list[Finding]:
    """Examine the statements whose terms are not finite, in the order in which they ran."""
    examined: Counter[Any] = Counter()
    found: list[Finding] = []
    for suspect in sorted(suspects, key=lambda suspect: suspect.order):
        examined[suspect.location] += 1
        if examined[suspect.location] <= _PER_LINE:
            with np.errstate(all="ignore"):
                found += [finding for finding in _examine(suspect) if finding.bad.any()]
    return found


def _examine(suspect: Suspect) -> Iterator[Finding]:
    statement, distribution, terms = suspect.statement, suspect.distribution, suspect.terms
    invalid = distribution.invalid_parameters() if distribution else []
    if statement:
        failed = ~np.isfinite(terms)
        for name, value, bad, requirement in invalid:
            bad = np.asarray(bad & failed if bad.shape == failed.shape else bad)
            if value.ndim > bad.ndim:  # One NaN may recur in a vector whose other entries vary.
                is_nan = np.isnan(value) & bad[(..., *[None] * (value.ndim - bad.ndim))]
                yield Finding(suspect, name, is_nan, [value], requirement)
            yield Finding(suspect, name, bad, [value], requirement)
        if statement.role == OBSERVED or np.any(statement.roles == OBSERVED):
            yield _outside_support(suspect, failed)
    if not invalid:
        yield Finding(suspect, "density", np.asarray(np.isnan(terms)), [])


def _outside_support(suspect: Suspect, failed: np.ndarray) -> Finding:
    assert suspect.statement and suspect.distribution
    support, value = suspect.distribution.support, np.asarray(suspect.value, float)
    bad = failed & ~support.contains(value)
    if suspect.statement.roles is not None:
        bad &= suspect.statement.event_roles(support.event_ndim) == OBSERVED
    # A value beyond a bound that moves with the parameters is possible somewhere else.
    crossed = np.where(value >= support.upper, support.upper, np.nan)
    crossed = np.where(value <= support.lower, support.lower, crossed)
    # But a fraction is impossible in a discrete support, wherever the bound may be.
    crossed = np.where(support.discrete & (value != np.floor(value)), np.nan, crossed)
    return Finding(suspect, "support", np.asarray(bad), [value, crossed])


def as_error(finding: Finding, survey: Survey) -> ModelError:
    problem, advice = finding.describe()
    if finding.is_nan:
        advice = _origin_of_nan(finding, survey) or advice
    return fault(finding.suspect.location, problem, advice)


def _origin_of_nan(finding: Finding, survey: Survey) -> str | None:
    """Point to the data that holds NaN, and best in the row that is at fault."""
    statement, position = finding.suspect.statement, first_position(finding.bad)
    if statement and statement.cells is not None and not statement.shape:
        position = np.unravel_index(statement.cells, statement.variable.shape)  # type: ignore[assignment]
    candidates = []
    for label, (array, _) in survey.arrays.items():
        if array.dtype.kind != "f" or not (is_nan := np.isnan(array)).any():
            continue
        row = position[:1] if position and position[0] < len(array) else None
        matches = row is not None and is_nan[row].any()
        where = (*row, *first_position(is_nan[row])) if row and matches else first_position(is_nan)
        candidates.append((label in survey.missing, not matches, label, element(label, where)))
    for name, value in survey.scope.model._arguments.items():
        if isinstance(value, float) and np.isnan(value):
            candidates.append((name in survey.missing, True, name, name))
    if not candidates:
        return None
    is_observed, _, label, entry = min(candidates)
    if not is_observed:
        return (
            f"The argument {label} holds NaN or a missing value, at {entry}. Drop or fill those "
            f"rows, or give {label} a distribution with ~ before it is used."
        )
    if LEFT_OUT in survey.layout.variables[label].roles:
        return (
            f"{entry} is missing, and is left out of the density, not sampled, so the model "
            f"cannot use it. Fill it in, or skip it where np.isnan({label})."
        )
    return f"{entry} is missing, and is read before its own ~ statement samples it. Move that up."


def explain(suspects: list[Suspect]) -> str:
    """Describe the first statement whose density is not finite, at one point."""
    suspect = min(suspects, key=lambda suspect: suspect.order)
    position = first_position(~np.isfinite(suspect.terms))
    label = suspect.statement.label(position) if suspect.statement else suspect.name
    problem = f"The log density of {label} is {np.asarray(suspect.terms)[position]}."
    for finding in findings([suspect])[:1]:
        if finding.evidence:
            problem += " " + finding.describe()[0]
    return f"{problem}\n{quote(suspect.location)}"
