"""The error function and its kin, within 8 ulp, without branches."""

import math

from ppl.compiler.elementary import coefficients
from ppl.compiler.elementary.building import at_most, leading_half, polynomial
from ppl.compiler.elementary.exponential import exp, log
from ppl.compiler.ir import Lanes

_SQRT_HALF = math.sqrt(0.5)


def _erfcx_positive(x: Lanes) -> Lanes:
    bounded = at_most(x, 2.0**60)
    t = (bounded - 4.0) / (bounded + 4.0)
    return polynomial(t, coefficients.ERFCX) / (x + 4.0)


def _exp_square(size: Lanes, factor: float) -> Lanes:
    """Return exp(factor * size**2) for a power of two, without the rounding of the square."""
    size = at_most(size, 40.0)
    high = leading_half(size)
    return exp(factor * (high * high), factor * (size - high) * (size + high))


def erfcx(x: Lanes) -> Lanes:
    positive = _erfcx_positive(abs(x))
    return (x < 0.0).select(_exp_square(abs(x), 1.0).fma(2.0, -positive), positive)


def _erfc_positive(x: Lanes) -> Lanes:
    return _exp_square(x, -1.0) * _erfcx_positive(x)


def erfc(x: Lanes) -> Lanes:
    tail = _erfc_positive(abs(x))
    return (x < 0.0).select(2.0 - tail, tail)


def erf(x: Lanes) -> Lanes:
    outer = (1.0 - _erfc_positive(abs(x))).intrinsic("copysign", x)
    return (abs(x) < 1.0).select(x * polynomial(x * x, coefficients.ERF), outer)


def _normal_tail(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return the mass beyond |x|, and that mass over exp(-x**2 / 2)."""
    scaled = 0.5 * _erfcx_positive(abs(x) * _SQRT_HALF)
    return scaled * _exp_square(abs(x), -0.5), scaled


def ndtr(x: Lanes) -> Lanes:
    tail, _ = _normal_tail(x)
    return (x < 0.0).select(tail, 1.0 - tail)


def log_ndtr(x: Lanes) -> Lanes:
    tail, scaled = _normal_tail(x)
    left, body = x < 0.0, 1.0 - tail
    # On the right, add back what rounding took from `body`.
    return log(left.select(scaled, body)) + left.select(-0.5 * x * x, (1.0 - body) - tail)
