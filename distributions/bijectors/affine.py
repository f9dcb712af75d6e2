"""Bijectors that shift and stretch each entry."""

from collections.abc import Iterable

import numpy as np

from distributions.arrays import Array
from distributions.bijectors.base import Bijector, Condition
from distributions.supports import Real


class Shift(Bijector):
    """x = u + shift."""

    shift: Real

    def _forward(self, u: Array) -> tuple[Array, Array]:
        return u + self.shift, 0.0

    def _inverse(self, x: Array) -> Array:
        return x - self.shift


class Scale(Bijector):
    """x = u * scale, for a scale of either sign but not zero."""

    scale: Real

    def _forward(self, u: Array) -> tuple[Array, Array]:
        return u * self.scale, np.log(np.abs(self.scale))

    def _inverse(self, x: Array) -> Array:
        return x / self.scale

    def conditions(self) -> Iterable[Condition]:
        valid = np.isfinite(self.scale) & (self.scale != 0)
        yield "scale", self.scale, valid, "be finite and not zero"

    def increasing(self, lower: Array, upper: Array) -> Array:
        return self.scale > 0
