"""The primitive for an exception that a function raises at some points only."""

from dataclasses import dataclass, field
from types import TracebackType

import numpy as np

from ppl.errors import Location
from ppl.primitives.core import Array, Primitive, Shape, shape_of


@dataclass(frozen=True)
class Error:
    """An exception. Those from one line count as the same."""

    exception: Exception = field(compare=False)
    location: Location
    frames: TracebackType | None = field(compare=False)


class Raising(Primitive):
    """Raise if any test holds. Otherwise give zeros, which are added to the function's result."""

    differentiable = False

    def evaluate(self, test: Array, error: Error) -> Array:
        if np.any(test == 1):
            raise error.exception.with_traceback(error.frames)
        return np.zeros(shape_of(test))[()]

    def shape(self, test: Array, error: Error) -> Shape:
        return shape_of(test)


raising = Raising("raise", listed=False)
