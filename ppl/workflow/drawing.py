"""Run a model forwards for many draws at once: from a recording, or else one at a time."""

from contextlib import suppress
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.language.checking.exceptions import is_numerical
from ppl.language.model import Model
from ppl.language.running.layout import (
    LATENT,
    LEFT_OUT,
    OBSERVED,
    RECORDED,
    Layout,
    Statement,
    Variable,
)
from ppl.language.running.sources import draw
from ppl.workflow.chance import Chance, OneAtATime
from ppl.workflow.evaluation import Rows, Together, row
from ppl.workflow.forward import Forward, ForwardRun, Masks
from ppl.workflow.overflow import Overflows

# The input that tells the draws apart. No variable can have this name.
_NUMBER = ""


def random_entries(variable: Variable) -> np.ndarray:
    """Mark the entries that a statement declares, and that are not fixed."""
    return np.isin(variable.entry_roles(), (LATENT, OBSERVED, LEFT_OUT))


def blank(variable: Variable, count: int) -> np.ndarray:
    """Return rows in which to draw a variable."""
    rows = np.empty((count, *variable.shape), variable.dtype)
    # The example on which the model is recorded. Integers cannot hold the NaN of a gap.
    rows[0] = np.nan_to_num(variable.value) if rows.dtype.kind == "i" else variable.value
    return rows


def simulate(model: Model, layout: Layout, count: int, rng: np.random.Generator) -> Rows:
    """Return draws of every variable from the prior. Factors are ignored."""
    variables = layout.having(LATENT, OBSERVED, LEFT_OUT)
    rows = {variable.name: blank(variable, count) for variable in variables}
    masks = {variable.name: random_entries(variable) for variable in variables}
    return draw_all(model, layout, rows, masks, rng)


def draw_all(
    model: Model, layout: Layout, rows: Rows, masks: Masks, rng: np.random.Generator
) -> Rows:
    """Return the variables that `masks` names and the deterministics, for every draw.

    `rows` holds each random variable, of which the entries where `masks` is true are drawn anew.

    Three ways are tried, the fastest first: a recording that computes its draws from noise, a
    recording that calls the distributions, and a plain run for each draw.
    """
    for uses_noise in (True, False):
        chance = Chance(rng, uses_noise)
        try:
            simulation = _simulation(model, layout, rows, masks, chance)
        except OneAtATime:
            break
        with suppress(OneAtATime):
            results = zip(_wanted(layout, masks), simulation(), strict=True)
            chance.overflows.report(_count(rows))
            return {variable.name: variable.typed(result) for variable, result in results}
        if not chance.has_used_noise:
            break
    overflows = Overflows()
    drawn = _draw_in_turn(model, layout, rows, masks, rng, overflows)
    overflows.report(_count(rows))
    return drawn


def _count(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def _wanted(layout: Layout, masks: Masks) -> list[Variable]:
    return [v for v in layout.variables.values() if v.name in masks or RECORDED in v.roles]


def _draw_in_turn(
    model: Model,
    layout: Layout,
    rows: Rows,
    masks: Masks,
    rng: np.random.Generator,
    overflows: Overflows,
) -> Rows:
    columns: dict[Variable, list[Any]] = {variable: [] for variable in _wanted(layout, masks)}
    for index in range(_count(rows)):
        run = _SingleDraw(layout, _Plain(row(rows, index), masks, rng, overflows, index))
        run.execute(model)
        for variable, column in columns.items():
            column.append(run.value_of(variable))
    return {variable.name: variable.typed(column) for variable, column in columns.items()}


class _Plain(Forward):
    """Makes the draw that has this index."""

    def __init__(
        self,
        values: dict[str, Any],
        masks: Masks,
        rng: np.random.Generator,
        overflows: Overflows,
        index: int,
    ) -> None:
        super().__init__(values, masks)
        self._rng, self.overflows, self.index = rng, overflows, index
        self.has_overflowed = False

    def draw(self, statement: Statement, distribution: Distribution, is_needed: Any) -> Any:
        mended = self.overflows.mended(distribution, statement.variable, np.array([self.index]))
        if mended is not distribution:
            faults = mended.invalid_parameters()
            if not faults:
                self.has_overflowed = True
            if self.has_overflowed and any(np.isnan(fault.value).any() for fault in faults):
                raise OverflowError
        return draw(statement, mended, self._rng)


class _SingleDraw(ForwardRun):
    """A plain run that draws. If an overflow stops it, the variables that remain are NaN."""

    source: _Plain
    _is_spoiled = False

    def _note(self, *event: object) -> None:
        self.source.has_overflowed = True

    def enter(self, model: Model, prefix: str) -> Any:
        with np.errstate(over="call", under="call", call=self._note):
            return super().enter(model, prefix)

    def execute(self, model: Model) -> None:
        try:
            super().execute(model)
        except Exception as error:
            follows_overflow = self.source.has_overflowed and is_numerical(error)
            if not (isinstance(error, OverflowError) or follows_overflow):
                raise
            self._is_spoiled = True

    def value_of(self, variable: Variable) -> Any:
        if self._is_spoiled and not self.values.keys() >= set(variable.statements.values()):
            self.source.overflows.spoiled[variable].add(self.source.index)
            return np.full(variable.shape, np.nan)
        return super().value_of(variable)


class _Traced(Forward):
    """Draws by the primitive, in the draw whose number is among the values."""

    def __init__(self, values: dict[str, Any], masks: Masks, chance: Chance) -> None:
        super().__init__(values, masks)
        self._chance = chance

    def draw(self, statement: Statement, distribution: Distribution, is_needed: Any) -> Any:
        return self._chance.traced(self.values[_NUMBER], statement, distribution, is_needed)


def _simulation(model: Model, layout: Layout, rows: Rows, masks: Masks, chance: Chance) -> Together:
    variables = _wanted(layout, masks)

    def simulation(values: dict[str, Any]) -> list[Any]:
        run = ForwardRun(layout, _Traced(values, masks, chance))
        run.execute(model)
        return list(map(run.value_of, variables))

    together = Together(simulation, rows | {_NUMBER: np.arange(_count(rows), dtype=float)})
    # What is not drawn may be NaN, which integers cannot hold.
    together.dtypes = [
        v.dtype if v.name in masks and masks[v.name].all() else np.dtype(float) for v in variables
    ]
    return together
