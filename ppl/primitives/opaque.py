"""Primitives that run a user's own code, which no trace looks into.

The code always sees arguments of the shapes and types that the user passed. Where a backend
applies it to many rows at once, `rows` is the shape of the extra leading axes, and it is looped.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppl.errors import Location, ModelError
from ppl.primitives.core import Array, Primitive, Shape, Value, add_all, align, shape_of
from ppl.primitives.elementwise import chain
from ppl.primitives.linalg import matmul
from ppl.primitives.structure import broadcasted, picked, positions, reshaped, unbroadcast


@dataclass(unsafe_hash=True)
class Call:
    """How a function was called. Calls that are equal differ only in the numbers in their arrays.

    `bind` turns the arrays back into positional and keyword arguments, and `key` stands for all
    that it adds. `slots` are the arrays' positions or keywords. `result` is the result's shape,
    known once the function has run.
    """

    key: Hashable
    shapes: tuple[Shape, ...]
    location: Location
    bind: Callable[..., tuple[list[Any], dict[str, Any]]] = field(compare=False)
    slots: tuple[Any, ...]
    result: Any = field(default=None, hash=False)


class Opaque(Primitive):
    """Code that has no derivative: `run(call, *arrays, **params)` gives one row's result."""

    def __init__(self, name: str, run: Callable[..., np.ndarray]) -> None:
        super().__init__(name, listed=False)
        self.run = run

    def row_shape(self, call: Call, *args: Any, **params: Any) -> Shape:
        return call.result

    def evaluate(self, *args: Array, call: Call, rows: Shape, **params: Any) -> Array:
        if not rows:
            return self.run(call, *args, **params)[()]
        results = [self.run(call, *(x[i] for x in args), **params) for i in np.ndindex(rows)]
        return np.reshape(results, rows + self.row_shape(call, **params))

    def shape(self, *args: Array, call: Call, rows: Shape, **params: Any) -> Shape:
        return rows + self.row_shape(call, *args, **params)

    def batch(self, batched: Sequence[bool], *args: Array, rows: Shape, **params: Any) -> Array:
        count = args[list(batched).index(True)].shape[0]
        spread = [
            x if extra else broadcasted(x, (count, *shape_of(x)))
            for x, extra in zip(args, batched, strict=True)
        ]
        return self(*spread, rows=(count, *rows), **params)

    def jvp(self, *args: Any, call: Call, **params: Any) -> Any:
        raise ModelError(
            f"{call.location}: a second derivative is needed, but {self.name} has none.\n"
            "Write the function in NumPy, without @primitive."
        )

    vjp = jvp


class Function(Opaque):
    """Code that has a derivative, and whose result's shape is found by running it."""

    def row_shape(self, call: Call, *args: Any, **params: Any) -> Shape:
        if call.result is None:
            recorder: Any = next(x.trace for x in args if isinstance(x, Value))
            self.run(call, *map(recorder.example, args))
        return call.result


class WithDerivative(Function):
    """An elementwise function of its first argument, given with its derivative."""

    def __init__(
        self, name: str, run: Callable[..., np.ndarray], derivative: Callable[..., np.ndarray]
    ) -> None:
        super().__init__(name, run)
        self.derivative = Opaque(f"the derivative of {name}", derivative)

    def _aligned(self, call: Call, rows: Shape) -> Shape:
        """The first argument's shape, with as many axes as the result's."""
        return rows + (1,) * (len(call.result) - len(call.shapes[0])) + call.shapes[0]

    def jvp(  # type: ignore[override]
        self, tangents: Sequence[Array], output: Array, *args: Array, call: Call, rows: Shape
    ) -> Array:
        tangent = reshaped(tangents[0], (tangents[0].shape[0], *self._aligned(call, rows)))
        return chain(tangent, self.derivative(*args, call=call, rows=rows))

    def vjp(  # type: ignore[override]
        self,
        cotangent: Array,
        wanted: Sequence[bool],
        output: Array,
        *args: Array,
        call: Call,
        rows: Shape,
    ) -> list[Array]:
        spread = chain(cotangent, self.derivative(*args, call=call, rows=rows))
        first = reshaped(unbroadcast(spread, self._aligned(call, rows)), shape_of(args[0]))
        return [first] + [None] * (len(args) - 1)


class Pullback(Opaque):
    """From a cotangent, the result and the arguments, the `wanted` cotangents in one vector."""

    def row_shape(self, call: Call, *args: Any, **params: Any) -> Shape:
        return (sum(map(math.prod, itertools.compress(call.shapes, params["wanted"]))),)


class WithPullback(Function):
    """Any function, given with its vector-Jacobian product."""

    def __init__(
        self, name: str, run: Callable[..., np.ndarray], pullback: Callable[..., np.ndarray]
    ) -> None:
        super().__init__(name, run)
        self.pullback = Pullback(f"the vjp of {name}", pullback)

    def _split(self, joined: Array, call: Call, wanted: Sequence[bool]) -> list[Array]:
        index, start, parts = positions(joined.shape), 0, []
        for shape, needed in zip(call.shapes, wanted, strict=True):
            stop = start + math.prod(shape) * needed
            columns, start = index[..., start:stop], stop
            parts.append(picked(joined, columns) if needed else None)
        return parts

    def vjp(  # type: ignore[override]
        self,
        cotangent: Array,
        wanted: Sequence[bool],
        output: Array,
        *args: Array,
        call: Call,
        rows: Shape,
    ) -> list[Array]:
        joined = self.pullback(cotangent, output, *args, call=call, rows=rows, wanted=tuple(wanted))
        return [
            None if part is None else reshaped(part, shape_of(x))
            for part, x in zip(self._split(joined, call, wanted), args, strict=True)
        ]

    def jvp(  # type: ignore[override]
        self, tangents: Sequence[Array], output: Array, *args: Array, call: Call, rows: Shape
    ) -> Array:
        """Build the Jacobian, with one pullback for each element of the result."""
        size, wanted = math.prod(call.result), tuple(t is not None for t in tangents)
        basis = align(np.eye(size).reshape(size, *call.result), len(shape_of(output)))
        jacobian = self.pullback.batch(
            [True] + [False] * (1 + len(args)),
            broadcasted(basis, (size, *shape_of(output))),
            output,
            *args,
            call=call,
            rows=rows,
            wanted=wanted,
        )
        jacobian = picked(jacobian, np.moveaxis(positions(jacobian.shape), 0, -2))
        change = add_all(
            [
                matmul(part, reshaped(tangent, (tangent.shape[0], *rows, part.shape[-1], 1)))
                for part, tangent in zip(self._split(jacobian, call, wanted), tangents, strict=True)
                if tangent is not None
            ]
        )
        return reshaped(change, (change.shape[0], *shape_of(output)))
