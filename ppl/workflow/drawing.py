"""Run a model forwards for many draws at once: from a recording, or else one at a time."""

from typing import Any

import numpy as np

from distributions import Distribution
from ppl.compiler import compiling
from ppl.language.checking.exceptions import is_numerical
from ppl.language.data.arrays import as_numbers
from ppl.language.model import Model
from ppl.language.running.layout import (
    FIXED,
    LATENT,
    LEFT_OUT,
    OBSERVED,
    RECORDED,
    Layout,
    Statement,
    Variable,
)
from ppl.language.running.run import Run
from ppl.language.running.sources import draw
from ppl.tracing import Traced
from ppl.tracing.array import is_live
from ppl.tracing.cells import CONSTANT, Ledger
from ppl.workflow.forward import Forward, ForwardRun, Masks
from ppl.workflow.overflow import Overflows
from ppl.workflow.schedule import Schedule
from ppl.workflow.stages import OneAtATime, Rows, Stages, recorded, row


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

    `rows` holds each random variable, and is written to where `masks` is true.
    """
    overflows = Overflows()
    try:
        results = _draw_together(model, layout, rows, masks, rng, overflows)
        results = {name: rows[name] for name in masks} | results
    except OneAtATime:
        overflows = Overflows()
        results = _draw_in_turn(model, layout, rows, masks, rng, overflows)
    overflows.report(len(next(iter(rows.values()))))
    return results


def _draw_in_turn(
    model: Model,
    layout: Layout,
    rows: Rows,
    masks: Masks,
    rng: np.random.Generator,
    overflows: Overflows,
) -> Rows:
    variables = [v for v in layout.variables.values() if v.name in masks or RECORDED in v.roles]
    columns: dict[Variable, list[Any]] = {variable: [] for variable in variables}
    for index in range(len(next(iter(rows.values())))):
        run = SingleDraw(layout, row(rows, index), masks, rng, overflows, index)
        run.execute(model)
        for variable, column in columns.items():
            column.append(run.value_of(variable))
    return {variable.name: variable.typed(column) for variable, column in columns.items()}


class SingleDraw(ForwardRun):
    """A plain run that draws. If an overflow stops it, the variables that remain are NaN."""

    def __init__(
        self,
        layout: Layout,
        values: dict[str, Any],
        masks: Masks,
        rng: np.random.Generator,
        overflows: Overflows,
        index: int,
    ) -> None:
        super().__init__(layout, Forward(values, masks, self._draw))
        self._rng, self._overflows, self._index = rng, overflows, index
        self._has_overflowed = self._is_spoiled = False

    def _draw(self, statement: Statement, distribution: Distribution) -> Any:
        draws = range(self._index, self._index + 1)
        mended = self._overflows.mended(distribution, statement.variable, draws)
        if mended is not distribution:
            self._has_overflowed |= not (faults := mended.invalid_parameters())
            if self._has_overflowed and any(np.isnan(fault.value).any() for fault in faults):
                raise OverflowError
        return draw(statement, mended, self._rng)

    def _note(self, *event: object) -> None:
        self._has_overflowed = True

    def enter(self, model: Model, prefix: str) -> Any:
        with np.errstate(over="call", under="call", call=self._note):
            return super().enter(model, prefix)

    def execute(self, model: Model) -> None:
        try:
            super().execute(model)
        except Exception as error:
            if not isinstance(error, OverflowError) and not (
                self._has_overflowed and is_numerical(error)
            ):
                raise
            self._is_spoiled = True

    def value_of(self, variable: Variable) -> Any:
        if self._is_spoiled and not self.values.keys() >= set(variable.statements.values()):
            self._overflows.spoiled[variable].add(self._index)
            return np.full(variable.shape, np.nan)
        return super().value_of(variable)


class Tracing(ForwardRun):
    """A run whose observed arrays, even of integers, can hold traced draws."""

    def lend(self, array: Any, label: str) -> Any:
        array, variable = super().lend(array, label), self.layout.variables.get(label)
        if variable and variable.has_data and type(array) is np.ndarray:
            return Traced.of_cells(Ledger(), np.full_like(array, CONSTANT, np.intp), array)
        return array


def _is_computed(variable: Variable, run: Run, rows: Rows) -> bool:
    """Tell whether a variable must be read off the run's end. If not, fill in its constants."""
    if RECORDED in variable.roles:
        return True
    others = ~random_entries(variable)
    if not others.any():
        return False
    if FIXED in variable.roles or variable.value.dtype != variable.dtype:
        return True
    if is_live(as_numbers(run.holders[variable.name])[others]):
        return True
    rows[variable.name][:, others] = variable.value[others]
    return False


@compiling()
def _draw_together(
    model: Model,
    layout: Layout,
    rows: Rows,
    masks: Masks,
    rng: np.random.Generator,
    overflows: Overflows,
) -> Rows:
    """Draw into `rows`, and return the variables that the model computes, in whole or in part."""
    wanted = [v for v in layout.variables.values() if v.name in masks or RECORDED in v.roles]
    computed: list[Variable] = []
    schedules = []

    def trace(values: dict[str, Any]) -> list[Any]:
        source = Forward(values, masks)
        run = Tracing(layout, source)
        run.execute(model)
        computed.extend(variable for variable in wanted if _is_computed(variable, run, rows))
        schedules.append(schedule := Schedule(source))
        live = [x for stage in schedule.groups.values() for group in stage for x in group.live]
        return [*(run.value_of(variable) for variable in computed), *map(Traced, live)]

    recording = recorded(trace, rows)
    [schedule] = schedules
    for output in recording.graph.outputs:
        schedule.depth(output)
    groups = [schedule.groups[stage] for stage in range(len(schedule.groups))]
    outputs = [[x for group in stage for x in group.live] for stage in groups]
    outputs.append(list(recording.graph.outputs[: len(computed)]))
    stages = Stages(recording, outputs, schedule.depths, rows)
    count = len(next(iter(rows.values())))
    results = [np.empty((count, *variable.shape)) for variable in computed]

    def fill(block: slice, rng: np.random.Generator) -> None:
        turns = stages.run(block)
        for stage in groups:
            live = iter(next(turns))
            for group in stage:
                group.draw(live, rng, rows[group.variable.name], block, overflows)
        for result, values in zip(results, next(turns), strict=True):
            result[block] = values

    seeds = rng.integers(2**63, size=(len(stages.blocks()), 2))
    stages.for_each(fill, [np.random.Generator(np.random.SFC64(seed)) for seed in seeds])
    return {v.name: v.typed(result) for v, result in zip(computed, results, strict=True)}
