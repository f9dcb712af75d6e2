"""Primitives that move, repeat and reduce elements.

Every kind of indexing and shaping is a `gather` of flat positions, so these few are enough.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.primitives.core import Array, Primitive, Shape, Value, align, shape_of, size_of
from ppl.primitives.elementwise import chain, equal, less, where


def positions(shape: Shape) -> np.ndarray:
    """Number the elements of an array in C order."""
    return np.arange(math.prod(shape)).reshape(shape)


def is_identity(index: np.ndarray, size: int) -> bool:
    """Tell whether an index picks all of `size` elements, in order."""
    return index.size == size and bool((index.ravel() == np.arange(size)).all())


class LinearPrimitive(Primitive):
    """A primitive that is linear in its first argument, and piecewise constant in the others."""

    def transpose(self, cotangent: Array, *args: Any, **params: Any) -> Array:
        raise NotImplementedError

    def jvp(self, tangents: Sequence[Array], output: Array, *args: Array, **params: Any) -> Array:
        if tangents[0] is None:
            return None
        return self.batch([True] + [False] * (len(args) - 1), tangents[0], *args[1:], **params)

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], output: Array, *args: Array, **params: Any
    ) -> list[Array]:
        first = self.transpose(cotangent, *args, **params) if wanted[0] else None
        return [first] + [None] * (len(args) - 1)


class Reshape(LinearPrimitive):
    def evaluate(self, x: Array, shape: Shape) -> Array:
        return np.asarray(x).reshape(shape)[()]

    def shape(self, x: Array, shape: Shape) -> Shape:
        return shape

    def transpose(self, cotangent: Array, x: Array, shape: Shape) -> Array:
        return reshaped(cotangent, shape_of(x))

    def batch(self, batched: Sequence[bool], x: Array, shape: Shape) -> Array:
        return reshaped(x, (x.shape[0], *shape))


class Broadcast(LinearPrimitive):
    def evaluate(self, x: Array, shape: Shape) -> Array:
        return np.broadcast_to(x, shape)

    def shape(self, x: Array, shape: Shape) -> Shape:
        return shape

    def transpose(self, cotangent: Array, x: Array, shape: Shape) -> Array:
        return cotangent

    def batch(self, batched: Sequence[bool], x: Array, shape: Shape) -> Array:
        return broadcasted(align(x, len(shape)), (x.shape[0], *shape))


def _row_positions(index: Array, batched: bool, count: int, size: int) -> Array:
    """Point an index for one row of `size` elements at each of `count` rows."""
    starts = np.arange(count).reshape(-1, *[1] * (len(shape_of(index)) - batched)) * size
    if isinstance(index, Value):
        return where(less(index, 0.0), -1.0, index + starts.astype(float))
    return index + starts


class Gather(LinearPrimitive):
    """Pick elements of `x` by flat position.

    A constant index is in range. A traced one is negative where it is not, and there gives NaN.
    """

    def evaluate(self, x: Array, index: Array) -> Array:
        return np.asarray(x).take(np.asarray(index, np.intp))

    def shape(self, x: Array, index: Array) -> Shape:
        return shape_of(index)

    def transpose(self, cotangent: Array, x: Array, index: Array) -> Array:
        return reshaped(scatter(cotangent, index, size=size_of(x)), shape_of(x))

    def batch(self, batched: Sequence[bool], x: Array, index: Array) -> Array:
        if batched[0]:
            index = _row_positions(index, batched[1], x.shape[0], math.prod(x.shape[1:]))
        return gather(x, index)


class Scatter(LinearPrimitive):
    """Add each of `values` to a vector of zeros, at the position that `index` gives it."""

    def evaluate(self, values: Array, index: Array, size: int) -> Array:
        return np.bincount(np.ravel(index).astype(np.intp), np.ravel(values), size).astype(float)

    def shape(self, values: Array, index: Array, size: int) -> Shape:
        return (size,)

    def transpose(self, cotangent: Array, values: Array, index: Array, size: int) -> Array:
        return gather(cotangent, index)

    def batch(self, batched: Sequence[bool], values: Array, index: Array, size: int) -> Array:
        count = (values if batched[0] else index).shape[0]
        index = _row_positions(index, batched[1], count, size)
        flat = scatter(broadcasted(values, index.shape), index, size=count * size)
        return reshaped(flat, (count, size))


class Concatenate(Primitive):
    """Join the elements of several arrays in one vector."""

    def evaluate(self, *pieces: Array) -> Array:
        return np.concatenate(pieces, axis=None, dtype=float)

    def shape(self, *pieces: Array) -> Shape:
        return (sum(map(size_of, pieces)),)

    def jvp(self, tangents: Sequence[Array], output: Array, *pieces: Array) -> Array:
        rows = [
            np.zeros(shape_of(piece)) if tangent is None else tangent
            for tangent, piece in zip(tangents, pieces, strict=True)
        ]
        return self.batch([tangent is not None for tangent in tangents], *rows)

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], output: Array, *pieces: Array
    ) -> list[Array]:
        return [
            gather(cotangent, start + positions(shape_of(piece))) if needed else None
            for piece, start, needed in zip(pieces, starts_of(pieces), wanted, strict=True)
        ]

    def batch(self, batched: Sequence[bool], *pieces: Array) -> Array:
        count = pieces[list(batched).index(True)].shape[0]
        columns = [
            start + positions((count, size_of(piece) // count))
            if extra
            else np.tile(start + np.arange(size_of(piece)), (count, 1))
            for piece, start, extra in zip(pieces, starts_of(pieces), batched, strict=True)
        ]
        return gather(concatenate(*pieces), np.hstack(columns))


def starts_of(pieces: Sequence[Array]) -> np.ndarray:
    """Return where each piece begins in their concatenation."""
    return np.cumsum([0, *map(size_of, pieces)])[:-1]


def _reduced_shape(x: Array, axes: Shape) -> Shape:
    shape = shape_of(x)
    return tuple(1 if axis - len(shape) in axes else n for axis, n in enumerate(shape))


class Sum(LinearPrimitive):
    """Add along `axes`, which are negative and stay with length 1."""

    def evaluate(self, x: Array, axes: Shape) -> Array:
        return np.add.reduce(x, axes, keepdims=True)

    def shape(self, x: Array, axes: Shape) -> Shape:
        return _reduced_shape(x, axes)

    def transpose(self, cotangent: Array, x: Array, axes: Shape) -> Array:
        return broadcasted(cotangent, x.shape)


class Max(Primitive):
    """Take the greatest along `axes`, as `Sum` adds. Ties share the derivative."""

    def evaluate(self, x: Array, axes: Shape) -> Array:
        return np.maximum.reduce(x, axes, keepdims=True)

    def shape(self, x: Array, axes: Shape) -> Shape:
        return _reduced_shape(x, axes)

    def _shares(self, output: Array, x: Array, axes: Shape) -> Array:
        greatest = equal(x, output)
        return greatest / reduce_sum(greatest, axes=axes)

    def jvp(self, tangents: Sequence[Array], output: Array, x: Array, axes: Shape) -> Array:
        return reduce_sum(chain(tangents[0], self._shares(output, x, axes)), axes=axes)

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], output: Array, x: Array, axes: Shape
    ) -> list[Array]:
        return [chain(cotangent, self._shares(output, x, axes))]


class Cumsum(LinearPrimitive):
    """Running totals along the last axis, from its end if `reverse`."""

    def evaluate(self, x: Array, reverse: bool) -> Array:
        return np.cumsum(x[..., ::-1], -1)[..., ::-1] if reverse else np.cumsum(x, -1)

    def shape(self, x: Array, reverse: bool) -> Shape:
        return x.shape

    def transpose(self, cotangent: Array, x: Array, reverse: bool) -> Array:
        return cumsum(cotangent, reverse=not reverse)


class Cumprod(Primitive):
    """Running products along the last axis, held constant: a composite gives the derivative."""

    differentiable = False

    def evaluate(self, x: Array) -> Array:
        return np.cumprod(x, -1)

    def shape(self, x: Array) -> Shape:
        return x.shape


reshape = Reshape("reshape")
broadcast = Broadcast("broadcast")
gather = Gather("gather")
scatter = Scatter("scatter")
concatenate = Concatenate("concatenate")
reduce_sum = Sum("sum")
reduce_max = Max("max")
cumsum = Cumsum("cumsum")
cumprod = Cumprod("cumprod")


def reshaped(x: Array, shape: Shape) -> Array:
    return x if shape_of(x) == shape else reshape(x, shape=shape)


def broadcasted(x: Array, shape: Shape) -> Array:
    return x if shape_of(x) == shape else broadcast(x, shape=shape)


def picked(x: Array, index: np.ndarray) -> Array:
    """Gather with a constant index, or only reshape if that is all it does."""
    return reshaped(x, index.shape) if is_identity(index, size_of(x)) else gather(x, index)


def all_axes(x: Array) -> Shape:
    return tuple(range(-len(shape_of(x)), 0))


def total(x: Array) -> Array:
    """Add every element."""
    return reshaped(reduce_sum(x, axes=all_axes(x)), ()) if shape_of(x) else x


def unbroadcast(x: Array, shape: Shape) -> Array:
    """Sum over the axes along which an array of `shape` was broadcast to meet `x`."""
    own = shape_of(x)
    if own == shape:
        return x
    axes = tuple(
        axis for axis in all_axes(x) if own[axis] != 1 and (-axis > len(shape) or shape[axis] == 1)
    )
    return reshaped(reduce_sum(x, axes=axes) if axes else x, shape)
