"""The layers of normalising flows."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from distributions.arrays import (
    Array,
    Shape,
    as_array,
    broadcast_shapes,
    pad,
    quiet,
    spread,
    sum_last,
)
from distributions.bijectors.base import Bijector, Condition
from distributions.special import logsumexp, softplus

# Floors on a spline's bins (as a share of their mean size) and slopes keep its inverse stable.
_FLOOR = 1e-3
_UNIT_SLOPE = math.log(math.expm1(1 - _FLOOR))


class _OnVectors(Bijector):
    """A map of vectors of one length."""

    input_ndim = output_ndim = 1
    _size = 0

    def forward_shape(self, shape: Shape) -> Shape:
        if tuple(shape[-1:]) != (self._size,):
            raise ValueError(
                f"this {type(self).__name__} maps vectors of length {self._size}, "
                f"not values of shape {shape}"
            )
        return tuple(shape)


class Permute(_OnVectors):
    """x = u[..., permutation]."""

    def __init__(self, permutation: Array) -> None:
        order = np.asarray(permutation)
        if order.ndim != 1 or not np.array_equal(np.sort(order), np.arange(order.size)):
            raise ValueError(f"Permute needs each of 0, 1, ..., n - 1 once, not {permutation}")
        self.permutation = order.astype(np.intp)
        self._size = order.size

    def _forward(self, u: Array) -> tuple[Array, Array]:
        self.forward_shape(u.shape)
        return u[..., self.permutation], 0.0

    def _inverse(self, x: Array) -> Array:
        self.forward_shape(x.shape)
        return x[..., np.argsort(self.permutation)]


class Coupling(_OnVectors):
    """Sends the entries where `mask` is true through the bijector `make(the other entries)`.

    `make` receives shape `(..., number of false entries)`, and its bijector is applied to
    shape `(..., number of true entries)`.
    """

    def __init__(self, make: Callable[[Array], Bijector], mask: Array) -> None:
        flags = np.asarray(mask)
        if flags.ndim != 1 or not np.isin(flags, (0, 1)).all():
            raise ValueError(f"Coupling's mask must be a vector of booleans, not {mask}")
        self.make = make
        self.mask = flags.astype(bool)
        self._size = flags.size
        self._active, self._passive = np.flatnonzero(self.mask), np.flatnonzero(~self.mask)
        self._order = np.argsort(np.concatenate([self._active, self._passive]))

    def _apply(self, vector: Array, method: str) -> tuple[Array, Array]:
        self.forward_shape(vector.shape)
        active, passive = vector[..., self._active], vector[..., self._passive]
        inner = self.make(passive)
        if not isinstance(inner, Bijector):
            raise TypeError(f"Coupling's make must return a bijector, not {type(inner).__name__}")
        if (shape := inner.forward_shape(active.shape)) != active.shape:
            raise ValueError(
                f"Coupling's make returned a bijector that turns the masked entries, of shape "
                f"{active.shape}, into shape {shape}; its parameters must broadcast to the first"
            )
        moved, log_jacobian = getattr(inner, method)(active)
        result = np.concatenate([moved, passive], axis=-1)[..., self._order]
        return result, sum_last(log_jacobian, 1 - inner.input_ndim)

    def _forward(self, u: Array) -> tuple[Array, Array]:
        return self._apply(u, "forward_with_jacobian")

    def _inverse(self, x: Array) -> Array:
        return self.inverse_with_jacobian(x)[0]

    def inverse_with_jacobian(self, x: Array) -> tuple[Array, Array]:
        with quiet():
            return self._apply(as_array(x), "inverse_with_jacobian")


class RationalQuadraticSpline(Bijector):
    """An increasing spline on (-bound, bound), and the identity outside.

    The parameters are unconstrained, so a network can supply them, and all zeros give the
    identity. The last axis of `widths` and `heights` has one entry for each bin (they go
    through a softmax), and that of `slopes` one for each knot between bins (through a
    softplus). Their leading axes broadcast against the input.
    """

    def __init__(self, widths: Array, heights: Array, slopes: Array, bound: float = 3.0) -> None:
        self.widths, self.heights, self.slopes = map(as_array, (widths, heights, slopes))
        self.bound = float(bound)
        bins = self.widths.shape[-1] if self.widths.shape else 0
        if self.heights.shape[-1:] != (bins,) or self.slopes.shape[-1:] != (bins - 1,):
            raise ValueError(
                "a spline needs K widths, K heights and K - 1 slopes on the last axis, but their "
                f"shapes are {self.widths.shape}, {self.heights.shape} and {self.slopes.shape}"
            )
        if not 0 < self.bound < math.inf:
            raise ValueError(f"a spline's bound must be positive and finite, not {bound}")

    def forward_shape(self, shape: Shape) -> Shape:
        parameters = self.widths, self.heights, self.slopes
        return broadcast_shapes(tuple(shape), *(array.shape[:-1] for array in parameters))

    def conditions(self) -> Iterable[Condition]:
        for name in ("widths", "heights", "slopes"):
            yield name, getattr(self, name), np.isfinite(getattr(self, name)), "be finite"

    def _knots(self, sizes: Array) -> Array:
        shares = np.exp(sizes - logsumexp(sizes, axis=-1, keepdims=True))
        shares = (1 - _FLOOR) * shares + _FLOOR / sizes.shape[-1]
        inner = self.bound * (2 * np.cumsum(shares, axis=-1)[..., :-1] - 1)
        return pad(inner, before=-self.bound, after=self.bound)

    def _apply(self, value: Array, inverse: bool) -> tuple[Array, Array]:
        """Return the image or preimage of `value`, and the forward map's log slope there."""
        inputs, outputs = self._knots(self.widths), self._knots(self.heights)
        slopes = pad(_FLOOR + softplus(self.slopes + _UNIT_SLOPE), before=1.0, after=1.0)
        inside = np.abs(value) < self.bound
        point = np.where(inside, value, 0.0)
        edges = outputs if inverse else inputs
        in_bin = (point[..., None] >= edges[..., :-1]) & (point[..., None] < edges[..., 1:])

        def ends(knots: Array) -> list[Array]:
            sides = knots[..., :-1], knots[..., 1:]
            return [np.sum(np.where(in_bin, side, 0.0), axis=-1) for side in sides]

        (left, right), (bottom, top), (first, last) = ends(inputs), ends(outputs), ends(slopes)
        secant = (top - bottom) / (right - left)
        bend = first + last - 2 * secant
        if inverse:
            # The root of a quadratic, in the form that does not cancel.
            rise = (point - bottom) / (top - bottom)
            linear = first - rise * bend
            discriminant = np.square(linear) + 4 * (secant - linear) * secant * rise
            share = 2 * secant * rise / (linear + np.sqrt(discriminant))
        else:
            share = (point - left) / (right - left)
        overlap = share * (1 - share)
        denominator = secant + bend * overlap
        if inverse:
            moved = left + share * (right - left)
        else:
            moved = (
                bottom + (top - bottom) * (secant * share * share + first * overlap) / denominator
            )
        blend = last * np.square(share) + 2 * secant * overlap + first * np.square(1 - share)
        log_slope = np.log(blend * np.square(secant / denominator))
        return np.where(inside, moved, value), np.where(inside, log_slope, 0.0)

    def _forward(self, u: Array) -> tuple[Array, Array]:
        return self._apply(u, inverse=False)

    def _inverse(self, x: Array) -> Array:
        return self._apply(x, inverse=True)[0]

    def inverse_with_jacobian(self, x: Array) -> tuple[Array, Array]:
        with quiet():
            u, log_slope = self._apply(as_array(x), inverse=True)
        return spread(u, u.shape), spread(log_slope, u.shape)
