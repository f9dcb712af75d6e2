"""A run that goes forwards, drawing some entries and keeping the others."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from distributions import Distribution
from distributions.combinators.conditional import conditional
from ppl.language.data.arrays import snapshot
from ppl.language.data.binding import member
from ppl.language.messages import fault, first_position
from ppl.language.running.conditional import cannot_follow
from ppl.language.running.layout import Statement
from ppl.language.running.sources import Source
from ppl.tracing import Traced, indexed
from ppl.tracing.cells import CONSTANT, Ledger
from ppl.tracing.control.branches.flow import truth
from ppl.tracing.runs import state
from ppl.workflow.evaluation import DrawRun

#: For each variable that has any, the mask of the entries to draw.
Masks = Mapping[str, np.ndarray]


class Forward(Source):
    """Takes every value from a dict, apart from the entries that `masks` marks."""

    redraws = takes_conditional = True

    def __init__(self, values: dict[str, Any], masks: Masks) -> None:
        self.values, self.masks = values, masks
        self._flat = {name: np.reshape(value, -1) for name, value in values.items()}

    def draw(self, statement: Statement, distribution: Distribution, is_needed: Any) -> Any:
        """Return a new value. `is_needed` is True, or in a loop that is traced once a table."""
        raise NotImplementedError

    def kept(self, statement: Statement) -> Any:
        name, cells = statement.variable.name, statement.cells
        return snapshot(self.values[name] if cells is None else indexed(self._flat[name], cells))

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        variable, cells = statement.variable, statement.cells
        if not variable.statements:  # An observation that only some runs make has no place.
            return np.zeros(statement.shape)
        if (mask := self.masks.get(variable.name)) is None:
            return self.kept(statement)
        mask = mask if cells is None else indexed(mask.ravel(), cells)
        if truth(mask.all()) is True and mask.size:
            return self.draw(statement, distribution, True)
        value = self.kept(statement)
        if (is_needed := truth(mask.any())) is False:
            return value
        if distribution.event_shape:
            distribution = _given_the_rest(statement, distribution, value, mask)
        new = np.where(mask, self.draw(statement, distribution, is_needed), value)
        return new if statement.shape or isinstance(new, Traced) else new[()]


class ForwardRun(DrawRun):
    """A run whose data can hold the new draws.

    Boolean data is redrawn as booleans, so that `~y` and `x[y]` keep their meaning.
    """

    def lend(self, array: Any, label: str) -> Any:
        if names := array.dtype.names:
            types = {name: self._dtype(array[name], member(label, name)) for name in names}
            return array.astype([(name, types[name], array.dtype[name].shape) for name in names])
        variable = self.layout.variables.get(label)
        if not variable or not variable.has_data:
            return super().lend(array, label)
        array = array.astype(self._dtype(array, label))
        if state.run and type(array) is np.ndarray:  # Even integers must take traced values.
            return Traced.of_cells(Ledger(), np.full_like(array, CONSTANT, np.intp), array)
        return array

    def _dtype(self, array: Any, label: str) -> np.dtype:
        variable = self.layout.variables.get(label)
        if not variable or not variable.has_data or self._is_mask(label, array):
            return array.dtype
        return np.result_type(array, variable.dtype)

    def declare(
        self, name: str, line: int, operand: Any, holder: Any, keys: tuple[Any, ...], is_data: bool
    ) -> Any:
        value = super().declare(name, line, operand, holder, keys, is_data)
        return value != 0 if not keys and self._is_mask(name, holder) else value

    def _is_mask(self, name: str, data: object) -> bool:
        variable = self.layout.variables.get(name)
        if not (isinstance(data, np.ndarray | Traced) and data.dtype == bool):
            return False
        if variable is None or variable.distribution is None or not variable.has_data:
            return False
        support: Any = variable.distribution.support
        return support.discrete and bool(np.all((support.lower == 0) & (support.upper == 1)))


def _given_the_rest(
    statement: Statement, distribution: Distribution, value: Any, mask: Any
) -> Distribution:
    """Return the distribution of the entries to draw, given those of their event that are kept."""
    axes = tuple(range(-len(distribution.event_shape), 0))
    is_split = mask.any(axis=axes) != mask.all(axis=axes)
    if truth(is_split.any()) is False:
        return distribution
    if (given := conditional(distribution, value, ~mask)) is not None:
        return given
    if statement.members:
        cannot_follow("part of a vector is drawn")
    raise fault(
        statement.location,
        f"{statement.label(first_position(is_split))} is one draw of "
        f"{type(distribution).__name__}, so extend= cannot keep part of it and draw the rest.",
        "Declare its elements one at a time, or as independent steps that the model then "
        f"combines; or use redraw=[{statement.variable.name!r}].",
    )
