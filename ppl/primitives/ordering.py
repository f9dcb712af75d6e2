"""Sorting."""

import numpy as np

from ppl.primitives.core import Array, Primitive, Shape


class Argsort(Primitive):
    """The positions that put the last axis in order: stable, with NaN last."""

    differentiable = False

    def evaluate(self, x: Array) -> Array:
        return np.argsort(x, kind="stable").astype(float)

    def shape(self, x: Array) -> Shape:
        return x.shape


argsort = Argsort("argsort")
