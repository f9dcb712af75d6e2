"""What a primitive is, and how calling one reaches the trace that is listening.

Primitives take plain float64 arrays or `Value`s. Truth values and integers are doubles too,
apart from constant indices. Rules are written in primitives, so one rule serves dual numbers,
the tape and the compiler.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from ppl.primitives.graph import Graph

Shape: TypeAlias = tuple[int, ...]
Array: TypeAlias = Any  # a float, a NumPy array or a Value

PRIMITIVES: dict[str, Primitive] = {}


class Trace:
    """An interpreter of primitives. Of two that meet, the later one is the inner one."""

    _levels = itertools.count()

    def __init__(self) -> None:
        self.level = next(self._levels)

    def apply(self, primitive: Primitive, args: Sequence[Array], params: dict[str, Any]) -> Array:
        raise NotImplementedError

    def concrete(self, value: Value, use: str) -> Array:
        """Return the numbers behind a value, for a `use` that has no derivative."""
        raise TypeError(f"{use} must be a constant")

    def owns(self, x: Array) -> bool:
        return isinstance(x, Value) and x.trace is self


def _operator(name: str, swap: bool = False) -> Callable[..., Array]:
    if swap:
        return lambda self, other: PRIMITIVES[name](other, self)
    return lambda self, *other: PRIMITIVES[name](self, *other)


class Value:
    """An immutable array that a trace follows."""

    __slots__ = ("shape", "trace")
    __array_ufunc__ = None

    shape: Shape
    trace: Trace

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swap=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swap=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swap=True)
    __neg__ = _operator("negative")

    def __index__(self) -> int:
        return int(self.trace.concrete(self, "a size"))


def shape_of(x: Array) -> Shape:
    return getattr(x, "shape", ())


def size_of(x: Array) -> int:
    return math.prod(getattr(x, "shape", ()))


def broadcast_shapes(*shapes: Shape) -> Shape:
    """As NumPy's, which is slow for the usual case of scalars and equal shapes."""
    widest: Shape = ()
    for shape in shapes:
        if shape and shape != widest:
            widest = np.broadcast_shapes(widest, shape) if widest else shape
    return widest


class Primitive:
    """One operation. Arrays are its positional arguments; its keywords are fixed settings.

    A primitive whose `differentiable` is false is piecewise constant.
    """

    differentiable = True

    def __init__(self, name: str, listed: bool = True) -> None:
        self.name = name
        if listed:
            PRIMITIVES[name] = self

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *args: Array, **params: Any) -> Array:
        inner = None
        for arg in args:
            if isinstance(arg, Value) and (inner is None or arg.trace.level > inner.level):
                inner = arg.trace
        if inner is None:
            return self.evaluate(*args, **params)
        return inner.apply(self, args, params)

    def evaluate(self, *args: Any, **params: Any) -> Array:
        """Compute the result from plain arrays."""
        raise NotImplementedError

    def shape(self, *args: Any, **params: Any) -> Shape:
        """Return the result's shape from the arguments' shapes."""
        raise NotImplementedError

    def graphs(self, *args: Any, **params: Any) -> Sequence[Graph]:
        """Return the graphs that the settings hold, such as a loop's bodies."""
        return ()

    def by_product(self, output: Array, *args: Any, **params: Any) -> tuple[Array, Array] | None:
        """Return another node whose value lies in `output`, and its positions there."""
        return None

    def jvp(self, tangents: Sequence[Array], output: Array, *args: Any, **params: Any) -> Array:
        """Push tangents forward. Each is None for zero, or leads with an axis of directions."""
        raise NotImplementedError

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], output: Array, *args: Any, **params: Any
    ) -> Sequence[Array]:
        """Return each wanted argument's cotangent, or None for zero.

        A cotangent may keep the axes along which its argument was broadcast.
        """
        raise NotImplementedError

    def batch(self, batched: Sequence[bool], *args: Any, **params: Any) -> Array:
        """Apply the primitive once for each row of the arguments that have an extra first axis.

        This default suits whatever works on trailing axes and broadcasts the rest.
        """
        rank = max(len(shape_of(x)) - extra for x, extra in zip(args, batched, strict=True))
        aligned = [align(x, rank) if extra else x for x, extra in zip(args, batched, strict=True)]
        return self(*aligned, **params)


def align(rows: Array, rank: int) -> Array:
    """Give each row `rank` axes, so that the first axis stays apart when broadcasting."""
    count, *shape = rows.shape
    if len(shape) == rank:
        return rows
    return PRIMITIVES["reshape"](rows, shape=(count, *[1] * (rank - len(shape)), *shape))


def add_all(terms: Sequence[Array]) -> Array:
    """Add the terms that are not None; None if there are none."""
    total = None
    for term in terms:
        if term is not None:
            total = term if total is None else total + term
    return total
