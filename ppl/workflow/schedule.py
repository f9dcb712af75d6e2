"""Sort the statements of a traced run into stages, and into groups that are drawn in one call."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from distributions.flattening import Template
from ppl.language.data.arrays import all_same, stack
from ppl.language.running.layout import (
    Statement,
    Variable,
)
from ppl.language.running.sources import CANNOT_DRAW
from ppl.primitives.core import Array
from ppl.primitives.graph import Node
from ppl.primitives.structure import positions
from ppl.tracing import Traced
from ppl.tracing.array import is_live, lift
from ppl.workflow.forward import Forward
from ppl.workflow.overflow import Overflows
from ppl.workflow.stages import OneAtATime


@dataclass
class DrawGroup:
    """Statements of one variable that are drawn in one call, in one stage."""

    variable: Variable
    mask: np.ndarray
    template: Template
    batch_shape: tuple[int, ...]
    statements: list[Statement]
    #: The template's arrays, each with whether it has an axis that runs over the statements.
    arrays: list[tuple[Array, bool]]

    def __post_init__(self) -> None:
        self.live = [array for array, _ in self.arrays if isinstance(array, Node)]
        cells = [statement.cells for statement in self.statements]
        flat = np.ravel(positions(self.variable.shape) if cells[0] is None else cells)
        is_drawn = self.mask.ravel()[flat]
        self.cells, self.chosen = _as_slice(flat[is_drawn]), _as_slice(np.flatnonzero(is_drawn))

    def draw(
        self,
        live: Any,
        rng: np.random.Generator,
        rows: np.ndarray,
        block: slice,
        overflows: Overflows,
    ) -> None:
        """Draw into a block of the variable's rows, taking the arrays that vary from `live`."""
        target = rows[block]
        count, size = len(target), len(self.statements)
        arrays = []
        for slot, (array, stacked) in zip(self.template.slots(), self.arrays, strict=True):
            leading: tuple[int, ...] = (size,) if stacked else ()
            if isinstance(array, Node):
                leading = count, size if stacked else 1
                array = np.reshape(next(live), leading + array.shape[stacked:])
            arrays.append(slot.align(array, leading, len(self.batch_shape)))
        distribution = self.template.build(arrays).expand(count, size, *self.batch_shape)
        try:
            draws = distribution.sample(rng).reshape(count, -1)
        except CANNOT_DRAW:
            mended = overflows.mended(distribution, self.variable, range(block.start, block.stop))
            if mended is distribution or mended.invalid_parameters():
                raise OneAtATime from None  # A plain run finds the draw at fault, and its line.
            draws = mended.sample(rng).reshape(count, -1)
        target.reshape(count, -1)[:, self.cells] = draws[:, self.chosen]


def _as_slice(index: np.ndarray) -> Any:
    """Return a slice in place of consecutive positions: NumPy copies those many times faster."""
    return slice(index[0], index[-1] + 1) if np.all(np.diff(index) == 1) else index


class Schedule:
    """Sorts the statements of a traced run into stages: each reads only draws of earlier ones."""

    def __init__(self, source: Forward) -> None:
        #: How many stages must be drawn before a node can be computed.
        self.depths: dict[Node, int] = {}
        members = defaultdict(list)
        for statement, flat, value in source.wanted:
            if flat is None:
                raise OneAtATime
            stage = max(map(self.depth, flat.arrays), default=0)
            self.depths[value.read()] = stage + 1
            kind = flat.template, flat.batch_shape, tuple(array.shape for array in flat.arrays)
            members[stage, statement.variable, kind].append((statement, *flat.arrays))
        self.groups: dict[int, list[DrawGroup]] = defaultdict(list)
        for (stage, variable, (template, batch_shape, _)), entries in members.items():
            statements, *columns = zip(*entries, strict=True)
            joined = [_joined(column) for column in columns]
            mask = source.masks[variable.name]
            group = DrawGroup(variable, mask, template, batch_shape, list(statements), joined)
            self.groups[stage].append(group)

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
