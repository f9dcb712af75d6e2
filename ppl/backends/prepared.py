"""What every backend gives: a function made ready to be differentiated."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np

from ppl.errors import Location, ModelError
from ppl.tracing.array import PLACEHOLDER, Numbers, as_array

if TYPE_CHECKING:
    from samplers import NativeDensity

#: From a flat vector, and any run-time inputs, to a scalar and a list of further arrays.
Function: TypeAlias = Callable[..., tuple[Numbers, Sequence[Numbers]]]
#: From the same, as plain arrays, to the scalar and its gradient.
Gradient: TypeAlias = Callable[..., tuple[float, np.ndarray]]
Scalar: TypeAlias = Callable[[Numbers], Numbers]


class Backend(Protocol):
    """A user's own way to differentiate."""

    def prepare(self, f: Scalar, x: np.ndarray, /) -> Gradient: ...


#: What `ad=` takes: a built-in backend's name, or a user's own.
Differentiator: TypeAlias = str | Backend


def scalar(result: object) -> Numbers:
    """Return a function's result, if it is one number."""
    array = as_array(result)
    if array.shape or array.dtype.kind not in "fiub":
        found = f"an array of shape {array.shape}" if array.shape else repr(result)
        raise TypeError(
            f"A gradient needs a function that returns one number, but it returned {found}."
        )
    return array[()] if isinstance(array, np.ndarray) else array


class Prepared:
    """A function with its gradient. Threads may share one.

    `name` is the backend that runs. `native` is set if a sampler can call machine code directly.
    Run-time inputs follow the vector in each call: they may change, and have no derivative.
    """

    native: "NativeDensity | None" = None
    #: Finds the line through which a traced run goes wrong at a point, if its owner can tell.
    locate: Callable[[np.ndarray], Location | None] | None = None

    def __init__(self, name: str, f: Function, gradient: Gradient) -> None:
        self.name, self._f, self._gradient = name, f, gradient

    def __call__(self, x: np.ndarray, *inputs: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the value and a new array that holds the gradient."""
        with np.errstate(all="ignore"):
            value, gradient = self._call(self._gradient, np.array(x, float), inputs)
        return float(value), np.array(gradient, float)

    def _call(
        self, gradient: Gradient, x: np.ndarray, inputs: tuple[np.ndarray, ...]
    ) -> tuple[float, np.ndarray]:
        """If the message of the user's exception lacks its numbers, let a plain run raise it."""
        try:
            return gradient(x, *inputs)
        except Exception as error:
            if isinstance(error, ModelError) or PLACEHOLDER not in str(error):
                raise
            vague = error
        self._f(x.copy(), *inputs)
        raise vague

    def outputs(self, xs: np.ndarray, *inputs: np.ndarray) -> list[np.ndarray]:
        """Return the further arrays for each row of `xs` and of the inputs, along a first axis."""
        with np.errstate(all="ignore"):
            rows = [self._f(*map(np.array, row))[1] for row in zip(xs, *inputs, strict=True)]
        return [np.array(column) for column in zip(*rows, strict=True)]

    def raise_pending(self) -> None:
        """Raise what the user's code raised while machine code was calling it."""
