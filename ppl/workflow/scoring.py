"""The terms of a model's density, kept apart, at every draw."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.compiler import Recording
from ppl.errors import Location, user_location
from ppl.language.data.arrays import snapshot, stack
from ppl.language.model import Model
from ppl.language.running.conditional import added, passes_here
from ppl.language.running.evaluator import changed
from ppl.language.running.layout import OBSERVED, Layout, Statement
from ppl.language.running.sources import Values
from ppl.language.running.terms import Entry, Terms, deferrable, marginal, merge, total
from ppl.primitives.structure import positions
from ppl.tracing.control.effects import add_up, collect, is_conditional, traced_mask
from ppl.workflow.evaluation import DrawRun, Rows, evaluator, recorded

#: A role, and the name of a variable or a factor.
Key = tuple[int, str]
Split = Mapping[str, np.ndarray]
#: The sum of the factors that have no name.
UNNAMED: Key = -1, ""


class Scorer:
    """Gives the terms of the entries with these `roles`, for `rows` as they are at each call.

    A lone vector that `split` names has a term for each entry, given the other entries that are
    observed and that its mask does not mark.
    """

    #: The first run, which tells what the terms are.
    run: "Scoring"

    def __init__(
        self,
        model: Model,
        layout: Layout,
        rows: Rows,
        count: int,
        roles: tuple[int, ...],
        split: Split,
    ) -> None:
        self._model, self._layout, self._roles, self._split = model, layout, roles, split
        self.shapes: dict[Key, tuple[int, ...]] = {}
        self._rows = rows
        self._evaluate = evaluator(self._terms, rows, count)

    def __call__(self) -> dict[Key, np.ndarray]:
        return dict(zip(self.shapes, self._evaluate(), strict=True))

    def recording(self) -> Recording:
        """Return the terms as a function of one draw, or raise `OneAtATime`."""
        return recorded(self._terms, self._rows)

    def _terms(self, values: dict[str, Any]) -> list[Any]:
        run = Scoring(self._layout, values, Pointwise(self._roles, self._split))
        run.execute(self._model)
        arrays = run.arrays()
        shapes = {key: np.shape(array) for key, array in arrays.items()}
        if not self.shapes:
            self.run, self.shapes = run, shapes
        if differences := self.shapes.items() ^ shapes.items():
            (_, name), _ = next(iter(differences))
            raise changed(user_location(), f"{name} has its terms")
        return [arrays[key] for key in self.shapes]


class Pointwise(Terms):
    """Lists the terms of the entries that have one of `roles`, and adds nothing up."""

    heeds_masks = True

    def __init__(self, roles: tuple[int, ...], split: Split) -> None:
        super().__init__()
        self._roles, self._split = roles, split
        #: Log densities, with the first cell of each one's event, or -1 if its role is another.
        self.scores: dict[Key, list[tuple[Any, ...]]] = defaultdict(list)
        #: The scalar statements, which are scored together.
        self.loops: dict[Key, list[Entry]] = defaultdict(list)
        self.events: dict[Key, set[tuple[int, ...]]] = defaultdict(set)

    def add(self, statement: Statement, distribution: Distribution, value: Any) -> None:
        if statement.role in self._roles:
            self._keep(statement.role, statement, distribution, value)

    def add_some(
        self,
        statement: Statement,
        distribution: Distribution,
        value: Any,
        roles: np.ndarray,
        known: np.ndarray | None = None,
    ) -> None:
        for role in self._roles:
            if np.any(roles == role):
                self._keep(role, statement, distribution, value)

    def _keep(
        self, role: int, statement: Statement, distribution: Distribution, value: Any
    ) -> None:
        variable = statement.variable
        if not variable.statements:
            raise changed(variable.location, f"{variable.name} is observed")
        key = role, variable.name
        is_split = role == OBSERVED and variable.name in self._split
        self.events[key].add(() if is_split else distribution.event_shape)
        if is_split:
            seen = variable.entry_roles() == OBSERVED
            terms = distribution._each_given(value, seen & ~self._split[variable.name])
            return self._note(key, terms, np.where(seen, np.arange(len(seen)), -1))
        can_wait = statement.cells is not None and not is_conditional()
        if can_wait and (flat := deferrable(statement, distribution)):
            return self.loops[key].append((statement, flat, snapshot(value)))
        return self._note(key, *_scored(role, statement, distribution, value))

    def _note(self, key: Key, terms: Any, cells: Any) -> None:
        if (mask := traced_mask()) is not None:  # The other arm adds its own to the same cells.
            terms = np.where(mask, terms, 0.0)
        collect(lambda *rows: self.scores[key].append(rows), terms, cells, has_heeded_mask=True)

    def scored(self, key: Key) -> Iterator[tuple[Any, ...]]:
        yield from self.scores[key]
        for group, merged in merge(self.loops[key]):
            statements, _, values = zip(*group, strict=True)
            yield merged.logpdf(stack(values)), np.array([s.cells for s in statements])


class Scoring(DrawRun):
    """A run at given latent values that keeps each term."""

    terms: Pointwise

    def __init__(self, layout: Layout, values: dict[str, Any], terms: Pointwise) -> None:
        super().__init__(layout, Values(layout, values), terms)
        #: The terms of each named factor, in arrays that have a row for each call.
        self.factors: dict[str, list[Any]] = defaultdict(list)
        self.unnamed_factors: dict[Location, None] = {}
        self._unnamed: list[Any] = []
        #: For each variable, the first cell of each event that has a term.
        self.cells: dict[Key, np.ndarray] = {}

    def factor(self, name: str | None, location: Location, terms: Any) -> None:
        if not name:
            self.unnamed_factors[location] = None
            return add_up(np.sum(terms), self._unnamed.append)
        label = self.scope.prefix + name
        if is_conditional():
            self.count_calls(label, "a named factor is added")
        if (mask := traced_mask()) is not None:
            collect(self.reject, ~mask, has_heeded_mask=True)
        terms = snapshot(terms) if passes_here() else np.expand_dims(snapshot(terms), 0)
        return collect(self.factors[label].append, terms, has_heeded_mask=True)

    def arrays(self) -> dict[Key, Any]:
        """Return the terms of each variable, in order of its cells, and of each factor."""
        arrays = {}
        for key in self.terms.events:
            terms, cells = map(_concatenated, zip(*self.terms.scored(key), strict=True))
            if (cells < 0).any():
                terms, cells = terms[cells >= 0], cells[cells >= 0]
            self.cells[key], places = np.unique(cells, return_inverse=True)
            arrays[key] = added(len(self.cells[key]), places, terms)
        for name, parts in self.factors.items():
            terms, shapes = _concatenated(parts), {np.shape(part)[1:] for part in parts}
            calls = sum(map(len, parts))
            if len(shapes) == 1:  # Calls of different shapes stay in one flat vector.
                [shape] = shapes
                terms = np.reshape(terms, (calls, *shape) if calls > 1 else shape)
            arrays[OBSERVED, name] = terms
        return arrays | {UNNAMED: total(self._unnamed)}


def _scored(
    role: int, statement: Statement, distribution: Distribution, value: Any
) -> tuple[Any, np.ndarray]:
    event_ndim = len(distribution.event_shape)
    cells: Any = positions(statement.shape) if statement.cells is None else statement.cells
    cells = np.min(cells, axis=tuple(range(-event_ndim, 0)))
    if statement.roles is not None:
        cells = np.where(statement.event_roles(event_ndim) == role, cells, -1)
    known = statement.known_parts(event_ndim) if role == OBSERVED else None
    terms = None if known is None else marginal(distribution, value, known)
    return distribution.logpdf(value) if terms is None else terms, cells


def _concatenated(parts: Any) -> Any:
    flat = [np.reshape(part, -1) for part in parts]
    return np.concatenate(flat) if len(flat) > 1 else flat[0]
