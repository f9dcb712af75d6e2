"""Bijectors onto constrained vectors."""

import math

import numpy as np

from distributions.arrays import Array, Shape, pad
from distributions.bijectors.base import Bijector
from distributions.bijectors.elementwise import ToInterval, by_bounds
from distributions.special import softplus


class _OneLonger(Bijector):
    """A map onto vectors that obey one equation, and so have one entry more than the input."""

    input_ndim = output_ndim = 1

    def inverse_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] - 1)

    def forward_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] + 1)


class ToSimplex(_OneLonger):
    """Stick breaking, in logs. Zero maps to the centre, and a Dirichlet to independent axes."""

    def _forward(self, u: Array) -> tuple[Array, Array]:
        logits = u - np.log(np.arange(u.shape[-1], 0, -1.0))
        log_remaining = -np.cumsum(softplus(logits), axis=-1)
        log_x = pad(-softplus(-logits), after=0.0) + pad(log_remaining, before=0.0)
        return np.exp(log_x), np.sum(log_x, axis=-1)

    def _inverse(self, x: Array) -> Array:
        remaining = np.cumsum(x[..., :0:-1], axis=-1)[..., ::-1]
        centring = np.log(np.arange(x.shape[-1] - 1, 0, -1.0))
        return np.log(x[..., :-1]) - np.log(remaining) + centring


class ToOrderedSimplex(ToSimplex):
    """Each entry of a simplex is shared equally among the entries from there to the end."""

    def _forward(self, u: Array) -> tuple[Array, Array]:
        shares, log_jacobian = super()._forward(u)
        size = shares.shape[-1]
        x = np.cumsum(shares / np.arange(size, 0, -1.0), axis=-1)
        return x, log_jacobian - math.lgamma(size + 1)

    def _inverse(self, x: Array) -> Array:
        steps = x - pad(x[..., :-1], before=0.0)
        return super()._inverse(steps * np.arange(x.shape[-1], 0, -1.0))


class ToZeroSum(_OneLonger):
    """A reflection onto the vectors that sum to zero. It preserves lengths and volumes."""

    def _forward(self, u: Array) -> tuple[Array, Array]:
        root = math.sqrt(u.shape[-1] + 1)
        last = np.sum(u, axis=-1, keepdims=True) / -root
        return np.concatenate([u + last / (root + 1), last], axis=-1), 0.0

    def _inverse(self, x: Array) -> Array:
        return x[..., :-1] - x[..., -1:] / (math.sqrt(x.shape[-1]) + 1)


class ToOrdered(Bijector):
    """A map onto increasing vectors whose entries share the bounds (lower, upper)."""

    input_ndim = output_ndim = 1

    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower = lower
        self.upper = upper

    def _forward(self, u: Array) -> tuple[Array, Array]:
        lower, upper = self.lower, self.upper
        is_first = np.arange(u.shape[-1]) == 0

        def log_remaining() -> Array:
            # Each entry takes a share of the room left between the last one and `upper`.
            return -np.cumsum(softplus(u - _centring(u)), axis=-1)

        x = by_bounds(
            lower,
            upper,
            between=lambda: np.minimum(lower - (upper - lower) * np.expm1(log_remaining()), upper),
            above=lambda: lower + np.cumsum(np.exp(u), axis=-1),
            below=lambda: upper - np.cumsum(np.exp(u)[..., ::-1], axis=-1)[..., ::-1],
            free=lambda: np.cumsum(np.where(is_first, u, np.exp(u)), axis=-1),
        )
        log_slopes = by_bounds(
            lower,
            upper,
            between=lambda: np.log(upper - lower) + log_remaining() - softplus(_centring(u) - u),
            above=lambda: u,
            below=lambda: u,
            free=lambda: np.where(is_first, 0.0, u),
        )
        return x, np.sum(log_slopes, axis=-1)

    def _inverse(self, x: Array) -> Array:
        lower, upper = self.lower, self.upper
        first, last = x[..., :1], x[..., -1:]
        log_gaps = np.log(x[..., 1:] - x[..., :-1])

        def above() -> Array:
            return np.concatenate([np.log(first - lower), log_gaps], axis=-1)

        return by_bounds(
            lower,
            upper,
            between=lambda: above() - np.log(upper - x) + _centring(x),
            above=above,
            below=lambda: np.concatenate([log_gaps, np.log(upper - last)], axis=-1),
            free=lambda: np.concatenate([first, log_gaps], axis=-1),
        )


def _centring(vector: Array) -> Array:
    """Return the offsets with which zero maps to evenly spaced points."""
    return np.log(np.arange(vector.shape[-1], 0, -1.0))


class ToOrderedInBox(Bijector):
    """A map onto increasing vectors whose entries each have bounds of their own.

    Where an entry may lie depends on the one before it, so this has to loop.
    """

    input_ndim = output_ndim = 1

    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower = lower
        self.upper = upper

    def _bounds(self, shape: Shape) -> tuple[Array, Array]:
        """Return the bounds, with each upper one lowered to leave room for later entries."""
        upper = np.broadcast_to(self.upper, shape)
        ceilings = [upper[..., -1]]
        for index in range(shape[-1] - 2, -1, -1):
            ceilings.append(np.minimum(upper[..., index], ceilings[-1]))
        return np.broadcast_to(self.lower, shape), np.stack(ceilings[::-1], axis=-1)

    def _forward(self, u: Array) -> tuple[Array, Array]:
        lower, upper = self._bounds(u.shape)
        entries: list[Array] = []
        total = 0.0
        for index in range(u.shape[-1]):
            floor = np.maximum(lower[..., index], entries[-1]) if entries else lower[..., index]
            step = ToInterval(floor, upper[..., index])
            entry, log_slope = step.forward_with_jacobian(u[..., index])
            entries.append(entry)
            total = total + log_slope
        return np.stack(entries, axis=-1), total

    def _inverse(self, x: Array) -> Array:
        lower, upper = self._bounds(x.shape)
        previous = pad(x[..., :-1], before=-np.inf)
        return ToInterval(np.maximum(lower, previous), upper).inverse(x)
