"""Forward mode: dual numbers that carry a chunk of tangents through whole-array operations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.backends.prepared import Scalar
from ppl.primitives.core import Array, Primitive, Value, align, shape_of, size_of
from ppl.primitives.structure import broadcasted
from ppl.tracing.array import Traced, lift
from ppl.tracing.runs import TracedRun

# Enough directions to spread the cost of a pass, few enough to keep tangents in cache.
CHUNK = 32


class Dual(Value):
    """A value, with its derivatives in several directions along a first axis."""

    __slots__ = ("primal", "tangent")

    def __init__(self, trace: TracedRun, primal: Array, tangent: Array) -> None:
        self.trace, self.primal, self.shape = trace, primal, shape_of(primal)
        self.tangent = broadcasted(align(tangent, len(self.shape)), (tangent.shape[0], *self.shape))


class Duals(TracedRun):
    is_bounded = False

    def apply(self, primitive: Primitive, args: Sequence[Array], params: dict[str, Any]) -> Array:
        if self.finished:
            self.reject_late_use()
        primals = [x.primal if self.owns(x) else x for x in args]
        output = primitive(*primals, **params)
        self.count(size_of(output))
        if not primitive.differentiable:
            return output
        tangents = [x.tangent if self.owns(x) else None for x in args]
        tangent = primitive.jvp(tangents, output, *primals, **params)
        return output if tangent is None else Dual(self, output, tangent)

    def concrete(self, value: Any, use: str) -> Array:
        return value.primal


def value_and_gradient(f: Scalar, x: np.ndarray) -> tuple[Array, Array]:
    """Differentiate a scalar function of a vector, with one pass for each chunk of directions."""
    gradient = np.zeros(len(x))
    for start in range(0, max(len(x), 1), CHUNK):
        count = min(CHUNK, len(x) - start)
        with Duals(lambda: f(x.copy())) as run:
            value = lift(f(Traced(Dual(run, x, np.eye(count, len(x), start)))))
        if run.owns(value):
            gradient[start : start + count], value = value.tangent, value.primal
    return value, gradient


def parts_a_tie(f: Scalar, x: np.ndarray) -> bool:
    """Tell whether moving `x` parts equal eigenvalues, so that their vectors have no derivative.

    Reverse mode cannot see that, and takes a tie to last. One that does not is a coincidence of 11
    digits, which needs a point that someone chose: one with round or repeated numbers.
    """
    if (x != x.round(6)).all() and len(np.unique(x)) == len(x):
        return False
    direction = np.random.default_rng(0).standard_normal(len(x))
    return np.isnan(value_and_gradient(lambda t: f(x + t * direction), np.zeros(1))[1][0])
