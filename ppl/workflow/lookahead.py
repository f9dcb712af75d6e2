"""Warn where a prediction reads data in place of its replicate, or a replicate in place of data.

A run is repeated with other numbers in one place, and every other value as it was. If the density
of the drawn values changes, their distributions have read that place.
"""

from collections.abc import Collection
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.errors import warn
from ppl.language.messages import quote
from ppl.language.model import Model
from ppl.language.running.layout import LATENT, OBSERVED, Layout, Statement, Variable
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import Values
from ppl.language.running.terms import Terms
from ppl.workflow.evaluation import Rows, row, skimmed
from ppl.workflow.forward import Forward, ForwardRun, Masks


class Scored(Forward):
    """Adds up the density of what would be drawn into the named variables."""

    def __init__(self, values: dict[str, Any], masks: Masks, names: Collection[str]) -> None:
        super().__init__(values, masks)
        self.names, self.terms = names, Terms()

    def draw(self, statement: Statement, distribution: Distribution, is_needed: Any) -> Any:
        value = self.kept(statement)
        if statement.variable.name in self.names:
            if is_needed is True:
                self.terms.add(statement, distribution, value)
            else:
                terms = np.where(is_needed, distribution.logpdf(value), 0.0)
                self.terms.add_factor(terms, "", statement.location, 0)
        return value


class Swapped(ForwardRun):
    """A run in which some arguments hold other data."""

    def __init__(self, layout: Layout, source: Forward, swaps: dict[str, Any]) -> None:
        super().__init__(layout, source)
        self.swaps = swaps

    def enter(self, model: Model, prefix: str) -> Any:
        model = copy(model)
        model._arguments = {
            name: self._swap(value, prefix + name) if np.isscalar(value) else value
            for name, value in model._arguments.items()
        }
        return super().enter(model, prefix)

    def lend(self, array: Any, label: str) -> Any:
        other = self._swap(array, label)
        return super().lend(other.astype(bool) if array.dtype == bool else other, label)

    def _swap(self, value: Any, label: str) -> Any:
        other = self.swaps.get(label, value)
        return other if np.shape(other) == np.shape(value) else value


def warn_of_surprising_reads(
    model: Model, layout: Layout, rows: Rows, masks: Masks, replicated: list[Variable]
) -> None:
    """Check how each of the observed variables that were redrawn is read."""

    def density(names: Collection[str], swaps: dict[str, Any], values: dict[str, Any]) -> float:
        @np.errstate(all="ignore")
        def run() -> float:
            source = Scored(row(rows, 0) | values, masks, names)
            Swapped(layout, source, swaps).execute(model)
            return sum(source.terms.totals())

        try:
            return skimmed(run)
        except (ArithmeticError, AssertionError, LookupError, ValueError):
            # Numbers on which the model fails have certainly been read.
            return np.nan

    variables = [variable for variable in replicated if not variable.is_call]
    predicted = masks.keys() - {variable.name for variable in replicated}
    usual = density(masks, {}, {}) if variables else np.nan
    for variable in variables:
        name, where = variable.name, quote(variable.location)
        other = _other_data(variable.data, rows[name][:32])
        if _differ(density(masks, {name: other}, {}), usual):
            warn(
                f"{name} is read before its own statement, so its replicates depend on the "
                f"observed values and not on redrawn ones.\n{where}\n"
                "For a series, that makes them one-step-ahead predictions. To simulate whole "
                f"paths, declare {name}[t] inside the loop that reads it."
            )
        data = np.where(np.isnan(variable.data), other, variable.data).astype(other.dtype)[()]
        if predicted and _differ(*(density(predicted, {}, {name: x}) for x in (data, other))):
            warn(
                f"The predictions read a redrawn {name}, and not its observed values.\n{where}\n"
                f"To go on from the data, as a forecast does, add {name!r} to extend=."
            )


def warn_of_ignored_data(
    model: Model, layout: Layout, rows: Rows, masks: Masks, replicated: list[Variable]
) -> None:
    """Warn if a latent is drawn afresh for a prediction, although data in the model informs it."""
    drawn = [layout.variables[name] for name, mask in masks.items() if mask.any()]
    is_data = {v: v.has_data or v.is_open for v in drawn if v not in replicated}
    if not any(is_data.values()) or not layout.having(OBSERVED):
        return  # Redrawing latents to replicate the data is a check, and no prediction.

    def likelihood(values: dict[str, Any]) -> float:
        first = row(rows, 0) | values
        for variable in replicated:
            first[variable.name] = np.where(
                np.isnan(variable.data), first[variable.name], variable.data
            )
        latents = {v.name: first[v.name] for v in layout.having(LATENT)}
        run = ModelRun(layout, Values(layout, latents))
        run.execute(model)
        return run.likelihood

    for variable in (v for v, is_observable in is_data.items() if not is_observable):
        name = variable.name
        other = np.where(masks[name], _other_data(rows[name][0], rows[name][:32]), rows[name][0])
        if _differ(*(skimmed(partial(likelihood, x)) for x in ({}, {name: other}))):
            warn(
                f"{name} is drawn from its distribution alone, although the data of this model "
                f"bears on it. The predictions ignore that data.\n{quote(variable.location)}\n"
                "To use it, sample the model on the old and the new rows together, with NaN for "
                "what is to be predicted."
            )


def _differ(first: float, second: float) -> bool:
    return not np.isclose(first, second, rtol=1e-12, atol=0, equal_nan=True)


def _other_data(data: Any, replicates: np.ndarray) -> Any:
    """Return values from among the replicates that differ from the data where they can."""
    differing = np.argmax(replicates != data, axis=0)
    return np.take_along_axis(replicates, np.asarray(differing)[None], axis=0)[0]
