"""Add up the terms of a log density, evaluating the scalar statements of a loop together."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from distributions import Distribution
from distributions.flattening import Flattened, flatten
from ppl.errors import Location
from ppl.language.data.arrays import all_same, snapshot, stack
from ppl.language.running.layout import LATENT, OBSERVED, Statement
from ppl.tracing.control.effects import add_up, is_conditional

Entry = tuple[Statement, Flattened, Any]

# Merging copies each statement's vectors, which pays only while they are short.
_LONGEST_MERGED = 256


class Suspect(NamedTuple):
    """A statement, or a factor, some of whose terms are not finite."""

    order: int
    location: Location
    name: str
    terms: Any
    statement: Statement | None = None
    distribution: Distribution | None = None
    value: Any = None


class Terms:
    """The prior and the likelihood of one run. With `suspects`, it lists what is not finite."""

    #: Whether it needs nothing but sums, and whether it can take terms under a traced test.
    only_adds = heeds_masks = property(lambda self: type(self) is Terms)

    def __init__(self, suspects: list[Suspect] | None = None) -> None:
        self.suspects = suspects
        self._sums: dict[int, list[Any]] = {LATENT: [], OBSERVED: []}
        self._deferred: dict[tuple[Any, ...], list[Entry]] = defaultdict(list)

    def add(self, statement: Statement, distribution: Distribution, value: Any) -> None:
        """Add the density of a statement that is all latent or all observed."""
        if statement.role == LATENT and statement.reads_data:
            distribution = distribution._unobserved()
        if not is_conditional() and (flat := deferrable(statement, distribution)):
            self._deferred[statement.role, statement.location].append((statement, flat, value))
        else:
            self._add(statement.role, distribution.logpdf(value), statement, distribution, value)

    def add_some(
        self,
        statement: Statement,
        distribution: Distribution,
        value: Any,
        roles: np.ndarray,
        known: np.ndarray | None = None,
    ) -> None:
        """Add the density of the latent and observed events, or of their `known` entries."""
        present = [role for role in (LATENT, OBSERVED) if np.any(roles == role)]
        terms = None if known is None else marginal(distribution, value, known)
        if terms is None:
            terms = distribution.logpdf(value) if present else 0.0
        for role in present:
            own = terms
            if role == LATENT and (unobserved := distribution._unobserved()) is not distribution:
                own = unobserved.logpdf(value)
            self._add(role, np.where(roles == role, own, 0.0), statement, distribution, value)

    def add_factor(self, terms: Any, name: str, location: Location, order: int) -> None:
        add_up(_sum(terms), self._sums[OBSERVED].append)
        if self.suspects is not None and self._are_suspect(terms):
            self.suspects.append(Suspect(order, location, name, np.array(terms)))

    def totals(self) -> tuple[Any, Any]:
        """Return the log prior and the log likelihood."""
        for (role, _), entries in self._deferred.items():
            for group, merged in merge(entries):
                values = [value for _, _, value in group]
                terms = merged.logpdf(stack(values) if len(group) > 1 else values[0])
                self._sums[role].append(_sum(terms))
                if self.suspects is not None:
                    for index in np.flatnonzero(~np.isfinite(terms)):
                        statement, flat, value = group[index]
                        self._suspect(np.ravel(terms)[index], statement, flat.build(), value)
        self._deferred.clear()
        return total(self._sums[LATENT]), total(self._sums[OBSERVED])

    def _add(self, role: int, terms: Any, *entry: Any) -> None:
        add_up(_sum(terms), self._sums[role].append)
        if self._are_suspect(terms):
            self._suspect(terms, *entry)

    def _are_suspect(self, terms: Any) -> bool:
        """Tell whether to list some terms. Traced ones have no numbers yet, so they never are."""
        return self.suspects is not None and not is_conditional() and not np.isfinite(terms).all()

    def _suspect(
        self, terms: Any, statement: Statement, distribution: Distribution, value: Any
    ) -> None:
        assert self.suspects is not None
        where = statement.order, statement.location, statement.variable.name
        self.suspects.append(Suspect(*where, terms, statement, distribution, value))


def marginal(distribution: Distribution, value: Any, known: np.ndarray) -> Any:
    """Return the log density of the known part of each event, or None if there is no formula."""
    terms = distribution._marginal(np.where(known, value, 0.0), known)
    return None if terms is None else distribution._where_valid(terms)


def total(terms: list[Any]) -> Any:
    """Return the sum of some scalars."""
    return np.sum(stack(terms)) if len(terms) > 8 else sum(terms, 0.0)


def _sum(terms: Any) -> Any:
    return np.sum(terms) if getattr(terms, "shape", ()) else terms


def deferrable(statement: Statement, distribution: Distribution) -> Flattened | None:
    """Return the distribution of a scalar statement that can wait to be merged with its like.

    Later writes into the arrays that it was given leave the result alone.
    """
    if statement.shape or not (flat := flatten(distribution)):
        return None
    for index, array in enumerate(flat.arrays):
        if array.shape:
            if array.size > _LONGEST_MERGED:
                return None
            flat.arrays[index] = snapshot(array)
    return flat


def merge(entries: list[Entry]) -> Iterator[tuple[list[Entry], Distribution]]:
    """Yield the entries whose parameters stack, with one distribution for them."""
    groups: dict[tuple[Any, ...], list[Entry]] = defaultdict(list)
    for entry in entries:
        flat = entry[1]
        groups[flat.template, *[array.shape for array in flat.arrays]].append(entry)
    for (template, *_), group in groups.items():
        columns = zip(*(flat.arrays for _, flat, _ in group), strict=True)
        arrays = [
            column[0] if all_same(column) else slot.align(stack(column), (len(group),), 0)
            for slot, column in zip(template.slots(), columns, strict=True)
        ]
        yield group, template.build(arrays)
