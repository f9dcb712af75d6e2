"""Bijectors that map each entry by itself."""

from collections.abc import Callable

import numpy as np

from distributions.arrays import Array, always, choose, is_plain
from distributions.bijectors.base import Bijector
from distributions.special import expit, softplus


class Identity(Bijector):
    """x = u."""

    def _forward(self, u: Array) -> tuple[Array, Array]:
        return u, 0.0

    def _inverse(self, x: Array) -> Array:
        return x


class WholeEvents(Identity):
    """The identity on whole events: composing with it sums a Jacobian over their axes."""

    def __init__(self, ndim: int) -> None:
        self.input_ndim = self.output_ndim = ndim


class Exp(Bijector):
    """x = exp(u)."""

    def _forward(self, u: Array) -> tuple[Array, Array]:
        return np.exp(u), u

    def _inverse(self, x: Array) -> Array:
        return np.log(x)


class ToInterval(Bijector):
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
