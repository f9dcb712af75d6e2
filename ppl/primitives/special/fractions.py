"""Incomplete gamma and beta functions for many rows at once, as compiled code computes them.

A continued fraction of fixed depth has no branches, so it runs in vector registers, and rows with
the same shapes share its coefficients. Each row tells whether that depth was enough for it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.primitives.core import Array, broadcast_shapes, shape_of
from ppl.primitives.elementwise import (
    absolute,
    exp,
    less,
    log,
    log1p,
    logical_and,
    maximum,
    softplus,
    where,
)
from ppl.primitives.special.gamma import betaln, digamma, gammaln
from ppl.primitives.structure import picked, positions, reduce_sum, reshaped

DEPTH = 32  # A power of two.
_TOLERANCE = 1e-13
# Beyond these, cancellation would cost more than four digits.
_LEAST_COMPLEMENT = 5e-4
_GREATEST_SHAPE = 1e3

# The coefficient at level 2 m + odd is p q / (r s), for factors that are affine in the shapes.


def _beta(odd: Array, m: Array, a: Array, b: Array) -> tuple[Array, ...]:
    level = a + (2 * m + odd)
    return (1 - 2 * odd) * m - odd * a, odd * a + b + (2 * odd - 1) * m, level - 1.0, level


def _gamma_below(odd: Array, m: Array, a: Array) -> tuple[Array, ...]:
    first, _, *rest = _beta(odd, m, a, 0.0)
    return first, 1.0, *rest


def _gamma_above(odd: Array, m: Array, a: Array) -> tuple[Array, ...]:
    return m + odd - odd * a, 1.0, 1.0, 1.0


class _Coefficients(NamedTuple):
    values: list[Array]
    slopes: list[Array]
    #: Their product, enlarged where a slope may matter although its value is zero.
    bound: Array


def _coefficients(
    factors: Callable[..., Sequence[Array]], shapes: Sequence[Array], direction: Sequence[float]
) -> _Coefficients:
    """Return the coefficients, and their derivatives as the shapes move in `direction`."""
    rank = len(broadcast_shapes(*map(shape_of, shapes)))
    m, odd = np.divmod(np.arange(1.0, DEPTH + 1).reshape(-1, *[1] * rank), 2)
    p, q, r, s = factors(odd, m, *shapes)
    moved, still = factors(odd, m, *direction), factors(odd, m, *[0.0] * len(shapes))
    dp, dq, dr, ds = (after - before for after, before in zip(moved, still, strict=True))
    values = p * q / (r * s)
    slopes = (dp * q + p * dq) / (r * s) - values * (dr / r + ds / s) if any(direction) else 0.0
    sizes = log(absolute(values) + absolute(slopes) / float(DEPTH))
    bound = reshaped(exp(reduce_sum(sizes, axes=(-rank - 1,))), shape_of(sizes)[1:])
    return _Coefficients(_levels(values), _levels(slopes) if any(direction) else [], bound)


def _levels(stacked: Array) -> list[Array]:
    return [picked(stacked, np.asarray(row)) for row in positions(shape_of(stacked))]


class Tail(NamedTuple):
    """A log tail or a partial of one, and where that is right."""

    value: Array
    is_exact: Array


class _Sides(NamedTuple):
    """The tail on a row's own side is `front / (divisor * fraction)`.

    The fraction is 1 + c1 v / (1 + c2 v / ...), with the coefficients c of that side.
    """

    is_above: Array
    below: _Coefficients
    above: _Coefficients
    variable: Array
    log_front: Array
    divisor: Array

    def tail(self, upper: bool, front_slope: Array, stretch: Array) -> Tail:
        """Return the log tail, or its partial in a shape or in the argument.

        For a shape, `front_slope` is the partial of log(front / divisor). For the argument,
        `stretch` is the density over the front.
        """
        v, side = self.variable, self.is_above
        top, bottom, top_slope, bottom_slope = 1.0, 1.0, 0.0, 0.0
        for level in reversed(range(DEPTH)):
            c, scaled = where(side, self.above.values[level], self.below.values[level]), v * bottom
            if front_slope is not None:
                slope = where(side, self.above.slopes[level], self.below.slopes[level])
                change = top_slope + slope * scaled + c * (v * bottom_slope)
                top_slope, bottom_slope = change, top_slope
            top, bottom = top + c * scaled, top
        power = v
        for _ in range(DEPTH.bit_length() - 1):
            power = power * power
        last_change = where(side, self.above.bound, self.below.bound) * power
        is_exact = less(last_change, _TOLERANCE * top * bottom)

        ratio = self.divisor * top / bottom
        own = exp(self.log_front) / ratio
        is_own = side if upper else 1.0 - side
        is_exact = logical_and(is_exact, less(own, 1 - _LEAST_COMPLEMENT))
        if front_slope is not None:
            slope = front_slope - top_slope / top + bottom_slope / bottom
        elif stretch is not None:
            slope = where(side, -ratio, ratio) * stretch
        else:
            return Tail(where(is_own, self.log_front - log(ratio), log1p(-own)), is_exact)
        return Tail(where(is_own, slope, slope * own / (own - 1.0)), is_exact)


def _within(tail: Tail, log_front: Array, *shapes: Array) -> Tail:
    is_exact = logical_and(tail.is_exact, less(absolute(log_front), np.inf))
    for shape in shapes:
        is_exact = logical_and(
            is_exact, logical_and(less(0.0, shape), less(shape, _GREATEST_SHAPE))
        )
    return Tail(tail.value, is_exact)


def gamma_tail(a: Array, x: Array, upper: bool, order: int) -> Tail:
    """Return what `log_gamma_tail` does."""
    direction = [float(order == 1)]
    is_above = less(maximum(a + 1.0, 5.0), x)
    sides = _Sides(
        is_above,
        _coefficients(_gamma_below, [a], direction),
        _coefficients(_gamma_above, [a], direction),
        where(is_above, 1.0 / x, x),
        a * log(x) - x - gammaln(a),
        where(is_above, x, a),
    )
    front_slope = log(x) - digamma(a) - where(is_above, 0.0, 1.0 / a) if order == 1 else None
    return _within(
        sides.tail(upper, front_slope, 1.0 / x if order == 2 else None), sides.log_front, a
    )


def log_odds_tail(a: Array, b: Array, logit: Array, upper: bool, order: int) -> Tail:
    """Return what `log_odds_tail` does."""
    direction = [float(order == 1), float(order == 2)]
    is_above = less(log((a + 1.0) / (b + 1.0)), logit)
    log_x, log_y = -softplus(-logit), -softplus(logit)
    sides = _Sides(
        is_above,
        _coefficients(_beta, [a, b], direction),
        _coefficients(_beta, [b, a], direction[::-1]),
        exp(where(is_above, log_y, log_x)),
        a * log_x + b * log_y - betaln(a, b),
        where(is_above, b, a),
    )
    front_slope = None
    if order == 1:
        front_slope = log_x + (digamma(a + b) - digamma(a)) - where(is_above, 0.0, 1.0 / a)
    elif order == 2:
        front_slope = log_y + (digamma(a + b) - digamma(b)) - where(is_above, 1.0 / b, 0.0)
    return _within(
        sides.tail(upper, front_slope, 1.0 if order == 3 else None), sides.log_front, a, b
    )
