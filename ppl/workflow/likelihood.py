"""`pointwise_loglikelihood`: the terms of the likelihood, kept apart."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.errors import Location, user_location, warn
from ppl.language.checking.model_warnings import warn_of_gaps_without_formula
from ppl.language.data.arrays import snapshot, stack
from ppl.language.messages import fault, quote
from ppl.language.model import Model, require_model
from ppl.language.running.layout import LATENT, OBSERVED, Layout, Statement, Variable
from ppl.language.running.run import Run, changed
from ppl.language.running.sources import Values
from ppl.language.running.terms import Entry, Terms, deferrable, marginal, merge
from ppl.primitives.structure import is_identity, positions
from ppl.traces import Trace
from ppl.workflow.fit import Axes, Fit
from ppl.workflow.matching import Match
from ppl.workflow.naming import axes_of
from ppl.workflow.stages import evaluate

_UNSEEN = "A group that the fit did not see has no draws, and so no likelihood."


def pointwise_loglikelihood(m: Model, trace: Trace) -> Trace:
    """Return a copy of the trace with the `log_likelihood` group, which `az.loo` reads.

    It has an entry for each observed batch element, with loops assembled and missing entries
    dropped, and the terms of each named factor. `m` may hold other data than was fitted.
    """
    m, fit = require_model(m), Fit(trace)
    match = Match(m, fit, _UNSEEN)
    layout, rows = match.layout, match.latents()
    runs: list[tuple[Scoring, dict[str, Any]]] = []

    def terms(values: dict[str, Any]) -> list[Any]:
        run = Scoring(layout, values)
        run.execute(m)
        arrays = run.arrays()
        if not runs:
            runs.append((run, {name: np.shape(array) for name, array in arrays.items()}))
        for name, _ in runs[0][1].items() ^ {(n, np.shape(a)) for n, a in arrays.items()}:
            raise changed(user_location(), f"{name} has its terms")
        return list(arrays.values())

    results = evaluate(terms, rows, fit.count)
    [(run, names)] = runs
    if run.unnamed_factors:
        lines = "\n".join(map(quote, run.unnamed_factors))
        warn(
            f"The pointwise log likelihood leaves out a factor that has no name:\n{lines}\n"
            'If it is the likelihood of data, write factor(terms, name="...").'
        )
    warn_of_gaps_without_formula(layout, "Each such row is scored with its imputed values in it")
    if not names:
        problem = f"The model {m._name} observes nothing, so it has no pointwise log likelihood."
        raise fault(user_location(), problem, "Call it with its data, or give its factor a name.")
    unknown = [v for v in layout.having(LATENT) if v.name not in rows]
    if unknown and any(np.isnan(result[0]).any() for result in results):
        raise fault(
            unknown[0].location,
            f"{unknown[0].first(LATENT)} is missing and the likelihood depends on it, but the "
            "trace has no draws of it.",
            f"Pass the data that was fitted, and include {unknown[0].name!r} in keep=.",
        )
    axes = axes_of(m, layout, fit)
    group = {}
    for name, result in zip(names, results, strict=True):
        if name in run.factors:
            sizes = enumerate(result.shape[1:])
            own = {f"{name}_dim_{axis}": np.arange(size) for axis, size in sizes}
        else:
            own = _event_axes(layout.variables[name], run.cells[name], run.events[name], axes[name])
        group[name] = result, own
    return fit.with_groups({"log_likelihood": group})


class Observations(Terms):
    """Lists the statements that observe anything, and adds nothing up."""

    def __init__(self) -> None:
        super().__init__()
        #: Log densities, with the first cell of each one's event, or -1 if it is missing.
        self.scores: dict[Variable, list[tuple[Any, np.ndarray]]] = defaultdict(list)
        #: The scalar statements, which are scored together.
        self.loops: dict[Variable, list[Entry]] = defaultdict(list)
        self.events: dict[Variable, set[tuple[int, ...]]] = defaultdict(set)

    def add(self, statement: Statement, distribution: Distribution, value: Any) -> None:
        if statement.role == OBSERVED:
            self._keep(statement, distribution, value)

    def add_some(
        self,
        statement: Statement,
        distribution: Distribution,
        value: Any,
        roles: np.ndarray,
        known: np.ndarray | None = None,
    ) -> None:
        if np.any(roles == OBSERVED):
            self._keep(statement, distribution, value)

    def _keep(self, statement: Statement, distribution: Distribution, value: Any) -> None:
        variable = statement.variable
        self.events[variable].add(distribution.event_shape)
        if statement.cells is not None and (flat := deferrable(statement, distribution)):
            self.loops[variable].append((statement, flat, snapshot(value)))
        else:
            self.scores[variable].append(_scored(statement, distribution, value))

    def scored(self, variable: Variable) -> Iterator[tuple[Any, np.ndarray]]:
        yield from self.scores[variable]
        for group, merged in merge(self.loops[variable]):
            statements, _, values = zip(*group, strict=True)
            yield merged.logpdf(stack(values)), np.array([s.cells for s in statements])


class Scoring(Run):
    """A run at given latent values that keeps each term of the likelihood."""

    terms: Observations

    def __init__(self, layout: Layout, values: dict[str, Any]) -> None:
        super().__init__(layout, Values(layout, values), Observations())
        self.factors: dict[str, list[Any]] = defaultdict(list)
        self.unnamed_factors: dict[Location, None] = {}
        #: For each variable: the first cell of each observed event, and the events' shapes.
        self.cells: dict[str, np.ndarray] = {}
        self.events: dict[str, set[tuple[int, ...]]] = {}

    def factor(self, name: str | None, location: Location, terms: Any) -> None:
        if name:
            self.factors[self.scope.prefix + name].append(snapshot(terms))
        else:
            self.unnamed_factors[location] = None

    def arrays(self) -> dict[str, Any]:
        """Return the terms of each observed variable, in order of its cells, and of each factor."""
        arrays = {}
        for variable, events in self.terms.events.items():
            if not variable.statements:
                raise changed(variable.location, f"{variable.name} is observed")
            terms, cells = map(_concatenated, zip(*self.terms.scored(variable), strict=True))
            order = np.argsort(cells, kind="stable")[np.count_nonzero(cells < 0) :]
            arrays[variable.name] = terms if is_identity(order, len(cells)) else terms[order]
            self.cells[variable.name] = cells[order]
            self.events[variable.name] = events
        for name, parts in self.factors.items():
            if len(set(map(np.shape, parts))) > 1:
                arrays[name] = _concatenated(parts)
            else:
                arrays[name] = stack(parts) if len(parts) > 1 else parts[0]
        return arrays


def _scored(statement: Statement, distribution: Distribution, value: Any) -> tuple[Any, np.ndarray]:
    event_ndim = len(distribution.event_shape)
    cells: Any = positions(statement.shape) if statement.cells is None else statement.cells
    cells = np.min(cells, axis=tuple(range(-event_ndim, 0)))
    if statement.roles is not None:
        cells = np.where(statement.event_roles(event_ndim) == OBSERVED, cells, -1)
    known = statement.known_parts(event_ndim)
    terms = None if known is None else marginal(distribution, value, known)
    return distribution.logpdf(value) if terms is None else terms, cells


def _concatenated(parts: Any) -> Any:
    flat = [np.reshape(part, -1) for part in parts]
    return np.concatenate(flat) if len(flat) > 1 else flat[0]


def _event_axes(
    variable: Variable, cells: np.ndarray, events: set[tuple[int, ...]], axes: Axes
) -> Axes:
    """Return the batch axes of a variable or, if only some events are observed, one axis."""
    event = next(iter(events))
    ndim, size = len(variable.shape) - len(event), math.prod(event)
    if len(events) > 1 or variable.shape[ndim:] != event or np.any(cells % size):
        return {f"{variable.name}_observed": np.arange(len(cells))}
    batch = dict(list(axes.items())[:ndim])
    if len(cells) == math.prod(variable.shape[:ndim]):
        return batch
    places = np.unravel_index(cells // size, variable.shape[:ndim])
    labels = [along[place] for along, place in zip(batch.values(), places, strict=True)]
    if ndim == 1:
        return dict(zip(batch, labels, strict=True))
    joined = [", ".join(map(str, label)) for label in zip(*labels, strict=True)]
    return {f"{variable.name}_observed": np.array(joined)}
