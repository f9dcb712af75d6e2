"""An ODE together with the equations of its sensitivities."""

from collections.abc import Sequence

import numpy as np

from ppl.compiler.emission.procedure import MutableArray, Procedure, part
from ppl.primitives.core import Array, shape_of
from ppl.primitives.elementwise import absolute, maximum, square, where
from ppl.primitives.linalg import transposed
from ppl.primitives.region import Region
from ppl.primitives.structure import concatenate, picked, positions, reshaped, total

# Up to this many equations, each one's row is a vector of its own.
_FEW = 32


class System:
    """`z` is a flat table with a row for each equation: its value, then its derivatives.

    `region` gives the slopes from `t`, `y` and the `operands`, whose tangents are `seeds`.
    """

    def __init__(
        self,
        p: Procedure,
        region: Region,
        operands: Sequence[MutableArray],
        seeds: Sequence[Array],
        width: int,
    ) -> None:
        self.p, self.region, self.operands, self.seeds = p, region, operands, seeds
        [self.n], self.width = region.input_shapes[1], width
        self.shape = (self.n * width,)
        self.t, self.rtol = p.empty(), p.empty()
        self.z, self.slope, self.atol = (p.empty(self.shape) for _ in range(3))
        shapes = [(), self.shape, *map(shape_of, operands)]
        self._slopes = Region.of(self._augmented, shapes)

    def table(self, z: Array) -> Array:
        return reshaped(z, (self.n, self.width))

    def values(self, z: Array) -> Array:
        return picked(z, positions((self.n, self.width))[:, 0])

    def tangents(self, z: Array) -> Array:
        return transposed(self.table(z))

    def joined(self, values: Array, tangents: Array) -> Array:
        """Return the `z` that has these values and, unless None, these tangents."""
        if self.width == 1:
            return values
        is_value = np.eye(self.width)[0]
        tangents = np.zeros((self.width, self.n)) if tangents is None else tangents
        if self.n > _FEW:
            table = where(is_value, reshaped(values, (self.n, 1)), transposed(tangents))
            return reshaped(table, self.shape)
        rows = [(part(values, i), part(tangents, (..., i))) for i in range(self.n)]
        return concatenate(*[where(is_value, value, row) for value, row in rows])

    def _augmented(self, t: Array, z: Array, *operands: Array) -> list[Array]:
        tangents = [None, self.tangents(z) if self.width > 1 else None, *self.seeds]
        [values], [changes] = self.region.jvp([t, self.values(z), *operands], tangents)
        return [self.joined(values, changes)]

    def evaluate(self, t: Array, z: Array, slope: MutableArray) -> None:
        self.p.call(self._slopes, [t, z, *self.operands], [slope])

    def jacobian(self) -> Array:
        """The slopes' derivatives for the values, where the system stands."""
        inputs = [self.t, self.values(self.z), *self.operands]
        [columns] = self.region.jvp(inputs, [None, np.eye(self.n), *[None] * len(self.seeds)])[1]
        return np.zeros((self.n, self.n)) if columns is None else transposed(columns)

    def squared_error(self, error: Array, new: Array) -> Array:
        """Measure against the tolerances. It is at most 1 only if so for every column of `z`."""
        allowed = self.atol + self.rtol * maximum(absolute(self.z), absolute(new))
        return total(square(error / allowed)) * (1.0 / self.n)
