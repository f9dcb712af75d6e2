"""The group `constant_data`: what a model reads but does not observe."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from distributions import Distribution
from distributions.combinators.observations import RightCensored
from distributions.combinators.truncation import Censored
from ppl.language.data.factors import Factor
from ppl.language.model import Model
from ppl.language.running.layout import OBSERVED, Layout, Statement
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import Values
from ppl.language.running.terms import Terms
from ppl.workflow.evaluation import skimmed
from ppl.workflow.fit import Axes, Group


def constant_data(model: Model, layout: Layout, axes: Mapping[str, Axes]) -> Group:
    """Return the other arguments and columns. Those as long as the data share its first axis."""
    rows = {
        variable.shape[0]: next(iter(axes[name].items()))
        for name, variable in reversed(layout.variables.items())
        if variable.shape and (variable.has_data or variable.is_open)
    }
    numbers = {k: v for k, v in model._arguments.items() if isinstance(v, int | float | np.number)}
    arrays = {name: layout.recoder.data[name] for name in layout.coding().rows}
    group = {}
    for label, value in (numbers | arrays).items():
        name = label.replace("/", "_")
        if label in layout.variables or any(name == dim for dim, _ in rows.values()):
            continue
        value = _labels(value) if isinstance(value, Factor) else np.asarray(value)
        own = [(f"{name}_dim_{axis}", np.arange(size)) for axis, size in enumerate(value.shape)]
        if own and len(value) in rows:
            own[0] = rows[len(value)]
        if value.dtype != object:
            group[name] = value, dict(own)
    return group


def _labels(factor: Factor) -> np.ndarray:
    missing = np.nan if factor.levels.are_numbers else ""
    labels = [missing if label is None else label for label in factor.label.ravel()]
    return np.reshape(labels, factor.shape)


def events_seen(model: Model, layout: Layout, latents: dict[str, Any]) -> dict[str, np.ndarray]:
    """Mark, in data that is censored from above, the entries whose values are exact.

    ArviZ's survival curves look for these in `constant_data`, under the data's name.
    """
    if not any(_is_censored(variable.distribution) for variable in layout.having(OBSERVED)):
        return {}

    def run() -> dict[str, np.ndarray]:
        ModelRun(layout, Values(layout, latents), limits := _Limits()).execute(model)
        return limits.seen

    return skimmed(run)


def _is_censored(distribution: Distribution | None) -> bool:
    has_limit = isinstance(distribution, Censored) and distribution.upper is not None
    return has_limit or isinstance(distribution, RightCensored)


class _Limits(Terms):
    def __init__(self) -> None:
        super().__init__()
        self.seen: dict[str, np.ndarray] = {}

    def add(self, statement: Statement, distribution: Any, value: Any, *roles: Any) -> None:
        variable = statement.variable
        if variable.has_data and _is_censored(distribution):
            seen = self.seen.setdefault(variable.name, np.ones(variable.shape, np.int8))
            cells = slice(None) if statement.cells is None else np.ravel(statement.cells)
            if isinstance(distribution, RightCensored):
                is_seen = np.broadcast_to(distribution.is_censored != 1, np.shape(value))
            else:
                is_seen = value < distribution.upper
            seen.reshape(-1)[cells] = np.ravel(is_seen)

    add_some = add  # type: ignore[assignment]
