"""Find observed values that a model reads before their own statement has redrawn them.

A run is repeated with other numbers in the arguments, and every statement's value as it was. If
the model reads them only after their statements, nothing can change.
"""

from copy import copy
from typing import Any

import numpy as np

from ppl.errors import warn
from ppl.language.layout import Layout, Variable
from ppl.language.messages import quote
from ppl.language.model import Model
from ppl.language.run import Run
from ppl.workflow.drawing import Forward, Masks
from ppl.workflow.stages import Rows, row


class Swapped(Run):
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
        return super().lend(self._swap(array, label), label)

    def _swap(self, value: Any, label: str) -> Any:
        other = self.swaps.get(label, value)
        return other if np.shape(other) == np.shape(value) else value


def warn_of_early_reads(
    model: Model, layout: Layout, rows: Rows, masks: Masks, replicated: list[Variable]
) -> None:
    """Warn of each variable whose data, and not its replicate, shapes a distribution."""

    def density(swaps: dict[str, Any]) -> float:
        source = Forward(row(rows, 0), masks)
        run = Swapped(layout, source, swaps)
        try:
            run.execute(model)
            with np.errstate(all="ignore"):
                for entry in source.wanted:
                    run.terms.add(*entry)
                return sum(run.terms.totals())
        except Exception:  # Data on which the model fails has certainly been read.
            return np.nan

    variables = [variable for variable in replicated if not variable.is_call]
    usual = density({}) if variables else np.nan
    for variable in variables:
        other = _other_data(variable, rows[variable.name][:32])
        if not np.isclose(density({variable.name: other}), usual, 1e-12, 0, equal_nan=True):
            warn(
                f"{variable.name} is read before its own statement, so its replicates depend on "
                f"the observed values and not on redrawn ones.\n{quote(variable.location)}\n"
                f"For a series, that makes them one-step-ahead predictions. To simulate whole "
                f"paths, declare {variable.name}[t] inside the loop that reads it."
            )


def _other_data(variable: Variable, replicates: np.ndarray) -> Any:
    """Return values that the variable could have, and that differ from its data where they can."""
    differing = np.argmax(replicates != variable.data, axis=0)
    return np.take_along_axis(replicates, np.asarray(differing)[None], axis=0)[0]
