"""Bijectors that map each entry by itself."""

from collections.abc import Callable, Iterable

import numpy as np

from distributions.arrays import Array, always, as_array, choose, is_plain, keep, quiet
from distributions.bijectors.base import Condition, Elementwise
from distributions.special import expit, softplus


class Identity(Elementwise):
    """x = u."""

    def _forward(self, u: Array) -> tuple[Array, Array]:
        return u, 0.0

    def _inverse(self, x: Array) -> Array:
        return x


class WholeEvents(Identity):
    """The identity on whole events: composing with it sums a Jacobian over their axes."""

    def __init__(self, ndim: int) -> None:
        self.input_ndim = self.output_ndim = ndim


class Exp(Elementwise):
    """x = exp(u)."""

    def _forward(self, u: Array) -> tuple[Array, Array]:
        return np.exp(u), u

    def _inverse(self, x: Array) -> Array:
        return np.log(x)


class Shift(Elementwise):
    """x = u + shift."""

    def __init__(self, shift: Array) -> None:
        self.shift = as_array(shift)

    def _forward(self, u: Array) -> tuple[Array, Array]:
        return u + self.shift, 0.0

    def _inverse(self, x: Array) -> Array:
        return x - self.shift

    def conditions(self) -> Iterable[Condition]:
        yield "shift", self.shift, np.isfinite(self.shift), "be finite"


class Scale(Elementwise):
    """x = u * scale, for a scale of either sign but not zero."""

    def __init__(self, scale: Array) -> None:
        self.scale = as_array(scale)

    def _forward(self, u: Array) -> tuple[Array, Array]:
        return u * self.scale, np.log(np.abs(self.scale))

    def _inverse(self, x: Array) -> Array:
        return x / self.scale

    def conditions(self) -> Iterable[Condition]:
        valid = np.isfinite(self.scale) & (self.scale != 0)
        yield "scale", self.scale, valid, "be finite and not zero"

    def increasing(self) -> Array:
        return self.scale > 0

    def image(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        rising = self.increasing()
        with quiet():
            first, last = lower * self.scale, upper * self.scale
        return keep(rising, first, last), keep(rising, last, first)


class ToInterval(Elementwise):
    """An increasing map of the real line onto (lower, upper); any bound may be infinite."""

    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower = lower
        self.upper = upper

    def _forward(self, u: Array) -> tuple[Array, Array]:
        lower, upper = self.lower, self.upper
        from_zero = is_plain(lower) and not lower.shape and always(lower == 0)

        def between() -> Array:
            width = upper - lower
            if from_zero:
                return upper * expit(u)
            # Measuring from the nearer bound keeps rounding from crossing the other.
            return np.where(u > 0, upper - width * expit(-u), lower + width * expit(u))

        x = by_bounds(
            lower,
            upper,
            between=between,
            above=lambda: np.exp(u) if from_zero else lower + np.exp(u),
            below=lambda: upper - np.exp(-u),
            free=lambda: u,
        )
        log_jacobian = by_bounds(
            lower,
            upper,
            between=lambda: np.log(upper - lower) + (u - 2 * softplus(u)),
            above=lambda: u,
            below=lambda: -u,
            free=lambda: 0.0,
        )
        return x, log_jacobian

    def _inverse(self, x: Array) -> Array:
        lower, upper = self.lower, self.upper
        return by_bounds(
            lower,
            upper,
            between=lambda: np.log(x - lower) - np.log(upper - x),
            above=lambda: np.log(x - lower),
            below=lambda: -np.log(upper - x),
            free=lambda: x,
        )


def by_bounds(
    lower: Array,
    upper: Array,
    *,
    between: Callable,
    above: Callable,
    below: Callable,
    free: Callable,
) -> Array:
    """Choose, for each element, the lazy arm that suits which of its bounds are finite."""
    has_upper = upper != np.inf
    return choose(
        lower != -np.inf,
        lambda: choose(has_upper, between, above),
        lambda: choose(has_upper, below, free),
    )
