"""Run a model forwards for many draws at once, drawing some entries and keeping the others."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distributions import Distribution, GaussianRandomWalk
from ppl.language.arrays import all_same, as_numbers, snapshot, stack
from ppl.language.layout import (
    FIXED,
    LATENT,
    LEFT_OUT,
    OBSERVED,
    RECORDED,
    Layout,
    Statement,
    Variable,
)
from ppl.language.messages import fault, first_position
from ppl.language.model import Model
from ppl.language.run import Run
from ppl.language.sources import Source, draw
from ppl.language.terms import detached
from ppl.primitives.core import Array
from ppl.primitives.graph import Node
from ppl.primitives.structure import gather, positions
from ppl.tracing import Traced
from ppl.tracing.array import is_live, lift
from ppl.tracing.cells import CONSTANT, Ledger
from ppl.workflow.generator import BulkGenerator
from ppl.workflow.stages import Rows, Stages, recorded, row
from ppl.workflow.templates import Template, build, split

#: For each variable that has any, the mask of the entries to draw.
Masks = Mapping[str, np.ndarray]


class Forward(Source):
    """Takes every value from a dict, after drawing into it if there is a generator.

    Without one, it lists in `wanted` what would be drawn: statement, distribution and value.
    """

    redraws = True

    def __init__(
        self, values: dict[str, Any], masks: Masks, rng: np.random.Generator | None = None
    ) -> None:
        self.values, self.masks, self.rng = values, masks, rng
        self.wanted: list[tuple[Statement, Distribution, Any]] = []
        self._flat = {name: np.reshape(value, -1) for name, value in values.items()}

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        variable, cells = statement.variable, statement.cells
        if not variable.statements:  # An observation that only some runs make has no place.
            return np.zeros(statement.shape)
        mask = self.masks.get(variable.name)
        if mask is not None and cells is not None:
            mask = mask.ravel()[cells]
        value = self.values[variable.name] if cells is None else self._flat[variable.name][cells]
        if mask is None or not (mask.any() if statement.shape else mask):
            return snapshot(value)
        if distribution.event_shape and not mask.all():
            if isinstance(distribution, GaussianRandomWalk) and (known := _prefix(mask)):
                return self._walk_on(statement, distribution, value[..., :known])
            _require_whole_events(statement, distribution, mask)
        if self.rng is not None:
            return np.where(mask, draw(statement, distribution, self.rng), value)[()]
        if isinstance(value, Traced) and (cells is None or statement.shape):
            # One node of its own, as a scalar cell has, by which its readers can be told.
            whole = self.values[variable.name].read()
            node = whole * np.float64(1) if cells is None else gather(whole, cells)
            value = Traced(node, value.dtype)
        self.wanted.append((statement, detached(distribution), value))
        return value

    def _walk_on(self, statement: Statement, walk: GaussianRandomWalk, known: Any) -> Any:
        """Continue a random walk from the last of its known positions."""
        cells = positions(statement.shape) if statement.cells is None else statement.cells
        cells = cells[..., known.shape[-1] :]
        rest = GaussianRandomWalk(cells.shape[-1], walk.scale, walk.drift, known[..., -1])
        drawn = self.take(replace(statement, cells=cells, shape=cells.shape), rest)
        return np.concatenate([known, drawn], axis=-1)


def _prefix(mask: np.ndarray) -> int:
    """Count the entries at the start of every vector that are kept, if no others are; or else 0."""
    length = int(np.argmax(mask))
    return length if np.all(mask == (np.arange(mask.shape[-1]) >= length)) else 0


def _require_whole_events(statement: Statement, distribution: Distribution, mask: Any) -> None:
    """Refuse to draw part of an event, for that would ignore the part which is kept."""
    axes = tuple(range(-len(distribution.event_shape), 0))
    is_split = mask.any(axis=axes) != mask.all(axis=axes)
    if is_split.any():
        raise fault(
            statement.location,
            f"{statement.label(first_position(is_split))} is one draw of "
            f"{type(distribution).__name__}, so extend= cannot keep part of it and draw the rest.",
            "Declare its elements one at a time, or as independent steps that the model then "
            f"combines; or use redraw=[{statement.variable.name!r}].",
        )


def random_entries(variable: Variable) -> np.ndarray:
    """Mark the entries that a statement declares, and that are not fixed."""
    return np.isin(variable.entry_roles(), (LATENT, OBSERVED, LEFT_OUT))


def blank(variable: Variable, count: int) -> np.ndarray:
    """Return rows in which to draw a variable."""
    rows = np.empty((count, *variable.shape), variable.dtype)
    rows[0] = variable.value  # The example on which the model is recorded.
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
    try:
        computed = _draw_together(model, layout, rows, masks, rng)
    except Exception:
        # The model cannot be recorded, or else is at fault, which a plain run reports at its line.
        computed = None
    if computed is None:
        return _draw_in_turn(model, layout, rows, masks, rng)
    return {name: rows[name] for name in masks} | computed


def _draw_in_turn(
    model: Model, layout: Layout, rows: Rows, masks: Masks, rng: np.random.Generator
) -> Rows:
    variables = [v for v in layout.variables.values() if v.name in masks or RECORDED in v.roles]
    columns: dict[Variable, list[Any]] = {variable: [] for variable in variables}
    for index in range(len(next(iter(rows.values())))):
        run = Run(layout, Forward(row(rows, index), masks, rng))
        run.execute(model)
        for variable, column in columns.items():
            column.append(run.value_of(variable))
    return {variable.name: variable.typed(column) for variable, column in columns.items()}


@dataclass
class Group:
    """Statements of one variable that are drawn in one call, in one stage."""

    variable: Variable
    mask: np.ndarray
    template: Template
    statements: list[Statement]
    #: The template's arrays, each with whether it has an axis that runs over the statements.
    arrays: list[tuple[Array, bool]]

    def __post_init__(self) -> None:
        self.live = [array for array, _ in self.arrays if isinstance(array, Node)]
        cells = [statement.cells for statement in self.statements]
        flat = np.ravel(positions(self.variable.shape) if cells[0] is None else cells)
        is_drawn = self.mask.ravel()[flat]
        self.cells, self.chosen = _as_slice(flat[is_drawn]), _as_slice(np.flatnonzero(is_drawn))

    def draw(self, live: Any, rng: np.random.Generator, target: np.ndarray) -> None:
        """Draw into some rows of the variable, taking the arrays that vary from `live`."""
        count, size = len(target), len(self.statements)
        arrays = (
            (next(live), (count, size if stacked else 1))
            if isinstance(array, Node)
            else (array, (size,) if stacked else ())
            for array, stacked in self.arrays
        )
        distribution = build(self.template, arrays).expand(count, size, *self.template.batch_shape)
        draws = distribution.sample(rng).reshape(count, -1)
        target.reshape(count, -1)[:, self.cells] = draws[:, self.chosen]


def _as_slice(index: np.ndarray) -> Any:
    """Return a slice in place of consecutive positions: NumPy copies those many times faster."""
    return slice(index[0], index[-1] + 1) if np.all(np.diff(index) == 1) else index


class Tracing(Run):
    """A run whose observed arrays, even of integers, can hold traced draws."""

    def lend(self, array: Any, label: str) -> Any:
        array, variable = super().lend(array, label), self.layout.variables.get(label)
        if variable and variable.has_data and type(array) is np.ndarray:
            return Traced.of_cells(Ledger(), np.full_like(array, CONSTANT, np.intp), array)
        return array


class Schedule:
    """Sorts the statements of a traced run into stages: each reads only draws of earlier ones."""

    def __init__(self, source: Forward) -> None:
        #: How many stages must be drawn before a node can be computed.
        self.depths: dict[Node, int] = {}
        members = defaultdict(list)
        for statement, distribution, value in source.wanted:
            arrays: list[Any] = []
            template = split(distribution, len(distribution.batch_shape), arrays)
            stage = max(map(self.depth, arrays), default=0)
            self.depths[value.read()] = stage + 1
            members[stage, statement.variable, template].append((statement, *arrays))
        self.groups: dict[int, list[Group]] = defaultdict(list)
        for (stage, variable, template), entries in members.items():
            statements, *columns = zip(*entries, strict=True)
            joined = [_joined(column) for column in columns]
            mask = source.masks[variable.name]
            self.groups[stage].append(Group(variable, mask, template, list(statements), joined))

    def depth(self, value: Any) -> int:
        """Return the first stage in which a value can be computed."""
        root = value.read() if isinstance(value, Traced) else value
        if not isinstance(root, Node):
            return 0
        depths, pending = self.depths, [root]
        while pending:
            node = pending.pop()
            if node not in depths:
                args = [arg for arg in node.args if isinstance(arg, Node)]
                if unknown := [arg for arg in args if arg not in depths]:
                    pending += [node, *unknown]
                else:
                    depths[node] = max([depths[arg] for arg in args], default=0)
        return depths[root]


def _joined(column: tuple[Any, ...]) -> tuple[Array, bool]:
    differs = not all_same(column)
    array = stack(column) if differs else column[0]
    return (lift(array) if is_live(array) else np.asarray(array)[()]), differs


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


def _draw_together(
    model: Model, layout: Layout, rows: Rows, masks: Masks, rng: np.random.Generator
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
                group.draw(live, rng, rows[group.variable.name][block])
        for result, values in zip(results, next(turns), strict=True):
            result[block] = values

    seeds = rng.integers(2**63, size=(len(stages.blocks()), 2))
    stages.for_each(fill, [BulkGenerator(seed) for seed in seeds])
    return {v.name: v.typed(result) for v, result in zip(computed, results, strict=True)}
