"""Sine and cosine, within 3 ulp."""

import math

from ppl.compiler.elementary import coefficients
from ppl.compiler.elementary.building import ROUNDER, from_library, polynomial, with_rare_case
from ppl.compiler.ir import Lanes

# All parts but the last have 33 bits, so their products with a 20-bit count are exact.
_HALF_PI_PARTS = (
    1.5707963267341256,
    6.077100506303966e-11,
    2.0222662487111665e-21,
    8.4784276603689e-32,
)
_REDUCIBLE = 2.0**20


def _shifted_sine(x: Lanes, quarter_turns: int, symbol: str) -> Lanes:
    """Return sin(x + quarter_turns * pi / 2), leaving huge x to the C library's `symbol`."""
    rounded = x.fma(2.0 / math.pi, ROUNDER)
    k, r = rounded - ROUNDER, x
    for part in _HALF_PI_PARTS:
        r = k.fma(-part, r)
    z = r * r
    sine = (r * z).fma(polynomial(z, coefficients.SIN), r).intrinsic("copysign", r)
    cosine = z.fma(z.fma(polynomial(z, coefficients.COS), -0.5), 1.0)
    quadrant = rounded.bits() + quarter_turns
    unsigned = (quadrant & 1).equals(0).select(sine, cosine)
    result = (unsigned.bits() ^ ((quadrant & 2) << 62)).from_bits()
    return with_rare_case(result, abs(x) > _REDUCIBLE, lambda: from_library(symbol, x))


def sin(x: Lanes) -> Lanes:
    return _shifted_sine(x, 0, "sin")


def cos(x: Lanes) -> Lanes:
    return _shifted_sine(x, 1, "cos")
