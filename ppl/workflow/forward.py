"""A run that goes forwards, drawing some entries and keeping the others."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from distributions import Distribution
from distributions.combinators.conditional import conditional
from distributions.flattening import Flattened, flatten
from ppl.language.data.arrays import snapshot
from ppl.language.data.binding import member
from ppl.language.messages import fault, first_position
from ppl.language.running.layout import Statement
from ppl.language.running.run import Run
from ppl.language.running.sources import Source
from ppl.primitives.structure import gather
from ppl.tracing import Traced

#: For each variable that has any, the mask of the entries to draw.
Masks = Mapping[str, np.ndarray]
Draw = Callable[[Statement, Distribution], Any]


class Forward(Source):
    """Takes every value from a dict, after drawing into it if it can `draw`.

    If not, it lists in `wanted` what would be drawn: statement, distribution and value.
    """

    redraws = True

    def __init__(self, values: dict[str, Any], masks: Masks, draw: Draw | None = None) -> None:
        self.values, self.masks, self.draw = values, masks, draw
        self.wanted: list[tuple[Statement, Flattened | None, Any]] = []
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
            distribution = _given_the_rest(statement, distribution, value, mask)
        if self.draw is not None:
            return np.where(mask, self.draw(statement, distribution), value)[()]
        if isinstance(value, Traced) and (cells is None or statement.shape):
            # One node of its own, as a scalar cell has, by which its readers can be told.
            whole = self.values[variable.name].read()
            node = whole * np.float64(1) if cells is None else gather(whole, cells)
            value = Traced(node, value.dtype)
        self.want(statement, distribution, value)
        return value

    def want(self, statement: Statement, distribution: Distribution, value: Any) -> None:
        if flat := flatten(distribution):
            flat.arrays[:] = map(snapshot, flat.arrays)
        self.wanted.append((statement, flat, value))


class ForwardRun(Run):
    """A run whose data can hold the new draws.

    Boolean data is redrawn as booleans, so that `~y` and `x[y]` keep their meaning.
    """

    def lend(self, array: Any, label: str) -> Any:
        if names := array.dtype.names:
            types = {name: self._dtype(array[name], member(label, name)) for name in names}
            return array.astype([(name, types[name], array.dtype[name].shape) for name in names])
        variable = self.layout.variables.get(label)
        if variable and variable.has_data:
            return array.astype(self._dtype(array, label))
        return super().lend(array, label)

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

    def _is_mask(self, name: str, data: Any) -> bool:
        variable = self.layout.variables.get(name)
        if not (isinstance(data, np.ndarray | Traced) and data.dtype == bool):
            return False
        if variable is None or variable.distribution is None or not variable.has_data:
            return False
        support: Any = variable.distribution.support
        return support.discrete and bool(np.all((support.lower == 0) & (support.upper == 1)))


def _given_the_rest(
    statement: Statement, distribution: Distribution, value: Any, mask: np.ndarray
) -> Distribution:
    """Return the distribution of the entries to draw, given those of their event that are kept."""
    axes = tuple(range(-len(distribution.event_shape), 0))
    is_split = mask.any(axis=axes) != mask.all(axis=axes)
    if not is_split.any():
        return distribution
    if (given := conditional(distribution, value, ~mask)) is not None:
        return given
    raise fault(
        statement.location,
        f"{statement.label(first_position(is_split))} is one draw of "
        f"{type(distribution).__name__}, so extend= cannot keep part of it and draw the rest.",
        "Declare its elements one at a time, or as independent steps that the model then "
        f"combines; or use redraw=[{statement.variable.name!r}].",
    )
