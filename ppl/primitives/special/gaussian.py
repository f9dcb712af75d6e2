"""The error function, the normal distribution function, and their inverses.

Those that the compiler has inline name no function of SciPy's, so compiling does not import it.
"""

import math

from ppl.primitives.core import Array
from ppl.primitives.elementwise import exp, exp_negative, less, square, where
from ppl.primitives.special.library import from_scipy
from ppl.primitives.special.logarithmic import horner

_SQRT_HALF = math.sqrt(0.5)
_SQRT_TWO_PI = math.sqrt(2.0 * math.pi)
_ERF_SLOPE_AT_ZERO = 2.0 / math.sqrt(math.pi)
_REALS = (-3.0, 0.0, 0.7, 4.0)

# The asymptotic series of erfcx's derivative, in 1 / (2 x**2).
_ERFCX_SLOPE_SERIES = [0.0, *((-1.0) ** k * math.prod(range(1, 2 * k, 2)) for k in range(1, 13))]


def _density(x: Array) -> Array:
    return exp_negative(-0.5 * square(x)) * (1.0 / _SQRT_TWO_PI)


def _erf_slope(x: Array) -> Array:
    return _ERF_SLOPE_AT_ZERO * exp_negative(-square(x))


def _erfcx_slope(y: Array, x: Array) -> Array:
    series = _ERF_SLOPE_AT_ZERO * horner(0.5 / square(x), _ERFCX_SLOPE_SERIES)
    return where(less(12.0, x), series, 2.0 * x * y - _ERF_SLOPE_AT_ZERO)


def _mills_ratio(x: Array) -> Array:
    """ndtr(x) over the normal density, where both may have underflowed."""
    return (0.5 * _SQRT_TWO_PI) * erfcx(-_SQRT_HALF * x)


erf = from_scipy("erf", lambda y, x: _erf_slope(x), examples=_REALS, native="erf")
erfc = from_scipy("erfc", lambda y, x: -_erf_slope(x), examples=_REALS, native="erfc")
erfcx = from_scipy("erfcx", _erfcx_slope, examples=(*_REALS, 30.0), native=None)
ndtr = from_scipy("ndtr", lambda y, x: _density(x), examples=_REALS, native=None)
log_ndtr = from_scipy(
    "log_ndtr", lambda y, x: 1.0 / _mills_ratio(x), examples=(*_REALS, -50.0), native=None
)

erfinv = from_scipy("erfinv", lambda y, x: 1.0 / _erf_slope(y), examples=(-0.9, 0.0, 0.3))
erfcinv = from_scipy("erfcinv", lambda y, x: -1.0 / _erf_slope(y), examples=(0.02, 1.0, 1.7))
ndtri = from_scipy("ndtri", lambda y, p: 1.0 / _density(y), examples=(0.02, 0.5, 0.8))
ndtri_exp = from_scipy("ndtri_exp", lambda y, x: _mills_ratio(y), examples=(-900.0, -0.2))

owens_t = from_scipy(
    "owens_t",
    lambda y, h, a: -0.5 * _density(h) * erf(_SQRT_HALF * a * h),
    lambda y, h, a: exp(-0.5 * (square(h) + square(h * a))) / (2.0 * math.pi * (1.0 + square(a))),
    examples=((0.5, 2.0), (-1.5, 0.3), (0.0, -4.0)),
)
