"""The primitive that draws from a distribution, so that a simulation can be recorded.

A simulation then gets all that a density gets from the compiler: traced branches, loops that are
traced once, and rolling.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from distributions import Distribution
from distributions.flattening import Slot, Template, flatten
from ppl.language.running.conditional import cannot_follow
from ppl.language.running.layout import Statement, Variable
from ppl.language.running.sources import CANNOT_DRAW
from ppl.primitives.core import Array, Primitive, Shape, broadcast_shapes, shape_of
from ppl.primitives.structure import reshaped
from ppl.tracing import Traced
from ppl.tracing.array import lift
from ppl.tracing.control.branches.flow import current_paths
from ppl.tracing.control.branches.merging import Either
from ppl.tracing.control.effects import raise_where
from ppl.workflow.noise import from_noise
from ppl.workflow.overflow import Overflows


class OneAtATime(Exception):
    """The draws cannot be made or evaluated together."""


class Chance:
    """The random numbers of a simulation.

    Each block of draws has its own generator, so the results do not depend on the threads.

    With `uses_noise`, the parts of a variable are computed from standard noise where there is a
    formula (see `noise.py`). An invalid parameter then raises `OneAtATime`, even one that has only
    overflowed.
    """

    def __init__(self, rng: np.random.Generator, uses_noise: bool) -> None:
        self._seed, self.overflows = rng.integers(2**63, size=2).tolist(), Overflows()
        self._generators: dict[int, np.random.Generator] = {}
        self._uses_noise, self.has_used_noise = uses_noise, False

    def generator(self, first: int) -> np.random.Generator:
        """Return the generator of the block that starts with this draw."""
        if first not in self._generators:
            self._generators[first] = np.random.Generator(np.random.SFC64([*self._seed, first]))
        return self._generators[first]

    def traced(
        self, number: Traced, statement: Statement, distribution: Distribution, is_needed: Any
    ) -> Any:
        """Record a statement's value in the draw of this number."""
        variable = statement.variable
        cell = 0 if statement.cells is None else statement.cells

        def drawn(distribution: Distribution, where: Any = is_needed) -> Traced:
            if not (flat := flatten(distribution)):
                cannot_follow(f"{type(distribution).__name__} is drawn from")
            shape = flat.batch_shape + distribution.event_shape
            kind = _Kind(self, variable, flat.template, flat.batch_shape, shape)
            args = map(lift, (number, np.min(cell), where, *flat.arrays))
            return Traced(random(*args, kind=kind, depth=0))

        def value(distribution: Distribution, where: Any) -> Any:
            if isinstance(distribution, Either):
                either = distribution
                a, b = (part.expand(either.batch_shape) for part in (either.a, either.b))
                test = either.test
                return np.where(test, value(a, test & where), value(b, ~test & where))
            may_use_noise = self._uses_noise and statement.cells is not None
            if not may_use_noise or (result := from_noise(distribution, drawn)) is None:
                return drawn(distribution, where)
            self.has_used_noise = True
            raise_where(where & ~np.all(np.isfinite(distribution.logpdf(result))), OneAtATime())
            return result

        mask = current_paths().mask
        result = value(distribution, is_needed if mask is None else mask & is_needed)
        return Traced(lift(result), variable.dtype)

    def sample(
        self, distribution: Distribution, variable: Variable, first: int, draws: np.ndarray
    ) -> np.ndarray:
        """Draw from a distribution whose first axis runs over `draws`."""
        try:
            return distribution.sample(self.generator(first))
        except CANNOT_DRAW:
            mended = self.overflows.mended(distribution, variable, draws.astype(int))
            if mended is distribution or mended.invalid_parameters():
                raise OneAtATime from None  # A plain run finds the draw at fault, and its line.
            return mended.sample(self.generator(first))


class _Kind(NamedTuple):
    """What the statements that are drawn in one call have in common."""

    chance: Chance
    variable: Variable
    template: Template
    batch_shape: Shape
    shape: Shape


class Random(Primitive):
    """Draw where a value is needed, and give zeros elsewhere.

    The arguments are the draw's number, the statement's first cell, whether it is needed, and the
    template's arrays. The first two are there so that the compiler never merges two draws from
    equal distributions. Every argument has `depth` leading axes, which broadcast.
    """

    differentiable = False

    def evaluate(self, *args: Array, kind: _Kind, depth: int) -> Array:
        number, _, is_needed, *arrays = map(np.asarray, args)
        leading, chosen = _leading(args, depth), None
        if not is_needed.all():
            result = np.zeros(leading + kind.shape)
            if not is_needed.any():
                return result[()]
            chosen = np.broadcast_to(is_needed != 0, leading)

        def rows(x: np.ndarray) -> np.ndarray:
            return x if chosen is None else np.broadcast_to(x, leading + x.shape[depth:])[chosen]

        def aligned(slot: Slot, x: np.ndarray) -> np.ndarray:
            if x.shape[:depth] == (1,) * depth:
                return x.reshape(x.shape[depth:])
            x = rows(x)
            return slot.align(x, x.shape[: numbers.ndim], len(kind.batch_shape))

        numbers = rows(number)
        arrays = list(map(aligned, kind.template.slots(), arrays))
        batch_shape = (leading if chosen is None else numbers.shape) + kind.batch_shape
        distribution = kind.template.build(arrays).expand(batch_shape)
        values = kind.chance.sample(
            distribution, kind.variable, int(number.flat[0]), numbers.ravel()
        )
        if chosen is None:
            return np.asarray(values, float)[()]
        result[chosen] = values
        return result

    def shape(self, *args: Array, kind: _Kind, depth: int) -> Shape:
        return _leading(args, depth) + kind.shape

    def batch(self, batched: Sequence[bool], *args: Array, kind: _Kind, depth: int) -> Array:
        pairs = zip(args, batched, strict=True)
        rows = [x if has_rows else reshaped(x, (1, *shape_of(x))) for x, has_rows in pairs]
        return self(*rows, kind=kind, depth=depth + 1)


def _leading(args: Sequence[Array], depth: int) -> Shape:
    return broadcast_shapes(*(shape_of(x)[:depth] for x in args))


random = Random("random", listed=False)
