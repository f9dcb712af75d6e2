"""Exponentials, logarithms and powers, without tables. Only the exact cases have a branch."""

import math
from collections.abc import Sequence

from ppl.compiler.elementary import coefficients
from ppl.compiler.elementary.building import (
    ROUNDER,
    at_least,
    at_most,
    from_library,
    leading_half,
    polynomial,
    with_rare_case,
)
from ppl.compiler.ir import Lanes

_LOG_TWO = math.log(2.0)
# The first part has 32 bits, so its product with an exponent is exact.
_LOG_TWO_HIGH, _LOG_TWO_LOW = 0.6931471803691238, 1.9082149292705877e-10

_BIAS = 1023
_ONE_BITS = _BIAS << 52
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXPONENT_MASK = -1 << 52


def _reduce_exponent(x: Lanes, bias: int) -> tuple[Lanes, Lanes, Lanes]:
    """Write x as k log(2) + r.

    Return an integer whose low bits are k + bias, k, and r before `_LOG_TWO_LOW` is taken off.
    """
    rounded = x.fma(1.0 / _LOG_TWO, ROUNDER + bias)
    k = rounded - (ROUNDER + bias)
    return rounded.bits(), k, k.fma(-_LOG_TWO_HIGH, x)


def exp(x: Lanes, correction: Lanes | None = None) -> Lanes:
    """Return exp(x), or exp(x + correction) for a tiny correction that x has no room for."""
    biased, k, r = _reduce_exponent(at_most(at_least(x, -746.0), 710.0), 2 * _BIAS)
    r = k.fma(-_LOG_TWO_LOW, r) if correction is None else r + k.fma(-_LOG_TWO_LOW, correction)
    # At either end 2**k is no double, but each half of it is.
    half = biased.binary("lshr", 1)
    scaled = polynomial(r, (1.0, 1.0, *coefficients.EXP)) * (half << 52).from_bits()
    return scaled * ((biased - half) << 52).from_bits()


def exp_negative(x: Lanes) -> Lanes:
    """Return exp(x) for x <= 0 and NaN."""
    # The polynomial carries 2**-64 for free, so that the rest of 2**k is always a normal double.
    biased, k, r = _reduce_exponent(at_least(x, -746.0), _BIAS + 64)
    terms = [math.ldexp(term, -64) for term in (1.0, 1.0, *coefficients.EXP)]
    return polynomial(k.fma(-_LOG_TWO_LOW, r), terms) * (biased << 52).from_bits()


def power_of_two(k: Lanes) -> Lanes:
    """Return 2**k for a whole k <= 0, and zero where that is subnormal."""
    return ((at_least(k, -float(_BIAS)) + (ROUNDER + _BIAS)).bits() << 52).from_bits()


def exponent(x: Lanes) -> Lanes:
    """Return floor(log2(x)) for a positive, normal x."""
    return (x.bits().binary("lshr", 52) | x.like(2.0**52).bits()).from_bits() - (2.0**52 + _BIAS)


def mantissa(x: Lanes) -> Lanes:
    """Return x / 2**exponent(x). Zero and NaN pass through."""
    return x * (2 * _ONE_BITS - (x.bits() & _EXPONENT_MASK)).from_bits()


def _half_expm1(x: Lanes) -> Lanes:
    """Return expm1(x) / 2 for -40 <= x <= 710; the half keeps 2**k from overflowing."""
    biased, k, high = _reduce_exponent(x, _BIAS - 1)
    low = k * -_LOG_TWO_LOW
    r = high + low
    rest = (r * r).fma(polynomial(r, coefficients.EXPM1), low)
    scale = (biased << 52).from_bits()
    return scale.fma(rest, scale.fma(high, scale - 0.5))


def expm1(x: Lanes) -> Lanes:
    result = 2.0 * _half_expm1(at_most(at_least(x, -40.0), 710.0))
    return (abs(x) < 2.0**-60).select(x, result)


def tanh(x: Lanes) -> Lanes:
    """Return tanh(x), within 3 ulp."""
    half = _half_expm1(2.0 * at_most(abs(x), 20.0))
    return (abs(x) < 2.0**-60).select(x, (half / (half + 1.0)).intrinsic("copysign", x))


def _log1p_by_atanh(f: Lanes, terms: Sequence[float]) -> Lanes:
    """Return log(1 + f) = 2 atanh(s), s = f / (2 + f), arranged so that s's error hardly counts."""
    s = f / (2.0 + f)
    z = s * s
    return (-s).fma((-z).fma(polynomial(z, terms), f), f)


def _split_exponent(x: Lanes, extra: Lanes | float = 0.0) -> tuple[Lanes, Lanes]:
    """For the k that puts x / 2**k in [sqrt(1/2), sqrt(2)), return k << 52 and `extra` - k."""
    shifted = x.bits() + (_ONE_BITS - _SQRT_HALF_BITS)
    biased = (shifted.binary("lshr", 52) | x.like(2.0**52).bits()).from_bits()
    return (shifted & _EXPONENT_MASK) - _ONE_BITS, (extra + (2.0**52 + _BIAS)) - biased


def _log_from_parts(negated_exponent: Lanes, f: Lanes) -> Lanes:
    return negated_exponent.fma(-_LOG_TWO, _log1p_by_atanh(f, coefficients.LOG))


def _with_log_limits(x: Lanes, result: Lanes) -> Lanes:
    """Replace `result` by log(x) wherever x is not positive and finite."""
    limit = (x < 0.0).select(math.nan, x.equals(0.0).select(-math.inf, x))
    return ((x > 0.0) & (x < math.inf)).select(result, limit)


def log(x: Lanes) -> Lanes:
    subnormal = x < 2.0**-1022
    scaled = subnormal.select(x * 2.0**54, x)
    exponent_bits, negated_exponent = _split_exponent(scaled, subnormal.select(54.0, 0.0))
    f = (scaled.bits() - exponent_bits).from_bits() - 1.0
    return _with_log_limits(x, _log_from_parts(negated_exponent, f))


def _is_nearly_short(x: Lanes) -> Lanes:
    """Tell whether x is within 32 ulp of a number that has 30 bits, as an exact result may be."""
    return ((x.bits() + 32) & (2**23 - 1)) < 64


def _log_in_base(x: Lanes, base: int) -> Lanes:
    """Return the logarithm within 4 ulp, and exactly at the powers of the base."""
    result = log(x) * (1.0 / math.log(base))
    return with_rare_case(result, _is_nearly_short(result), lambda: from_library(f"log{base}", x))


def log2(x: Lanes) -> Lanes:
    return _log_in_base(x, 2)


def log10(x: Lanes) -> Lanes:
    return _log_in_base(x, 10)


def log1p(x: Lanes) -> Lanes:
    total = 1.0 + x
    exponent_bits, negated_exponent = _split_exponent(total)
    # Scaling x and 1 separately keeps the digits that `total` rounded away.
    # The factor of 4 keeps the largest exponents in range.
    four_scaled = (x.like(4.0).bits() - exponent_bits).from_bits()
    f = (x.bits() - exponent_bits).from_bits() - four_scaled.fma(-0.25, 1.0)
    return _with_log_limits(total, _log_from_parts(negated_exponent, f))


def log1p_unit(x: Lanes) -> Lanes:
    """Return log(1 + x) for 0 <= x <= 1 and NaN."""
    return _log1p_by_atanh(x, coefficients.LOG_UNIT)


def _extended_log(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return log(x) as 26 leading bits and the rest, for a positive, finite and normal x."""
    exponent_bits, negated_exponent = _split_exponent(x)
    mantissa = (x.bits() - exponent_bits).from_bits()
    f, reciprocal = mantissa - 1.0, 1.0 / (mantissa + 1.0)
    s_high, divisor_high = leading_half(f * reciprocal), leading_half(mantissa + 1.0)
    divisor_low = mantissa - (divisor_high - 1.0)
    s_low = (-s_high).fma(divisor_low, (-s_high).fma(divisor_high, f)) * reciprocal
    s = s_high + s_low
    z = s * s
    rest = (s * z).fma(
        polynomial(z, coefficients.LOG), negated_exponent.fma(-_LOG_TWO_LOW, 2.0 * s_low)
    )
    whole, first = negated_exponent * -_LOG_TWO_HIGH, 2.0 * s_high
    high = leading_half(whole + first + rest)
    return high, ((whole - high) + first) + rest


def power(x: Lanes, y: Lanes) -> Lanes:
    """Return x**y within 2 + |y log(x)| / 16 ulp: far less than rounding y would change it.

    The C library takes bases that are not positive, results near the ends of the range, and those
    that may be exact, as 10**k and 8**(1/3) are.
    """
    high, low = _extended_log(x)
    y_high = leading_half(y)
    exponent = y_high * high
    usual = (x >= 2.0**-1022) & (x < math.inf) & (abs(exponent) < 700.0)
    result = exp(exponent, (y - y_high).fma(high, y * low))
    is_round = leading_half(x).equals(x) & y_high.equals(y)
    is_exact = (is_round | _is_nearly_short(result)) & exponent.differs(0.0)
    return with_rare_case(result, is_exact | ~usual, lambda: from_library("pow", x, y))


def cbrt(x: Lanes) -> Lanes:
    """Return the C library's cube root, within 4 ulp, but the exact one for a cube."""
    root = from_library("cbrt", x)
    short = ((root.bits() + 2**34) & -(2**35)).from_bits()
    is_cube = (short * short * short).equals(x) & (abs(x) >= 2.0**-1022)
    return is_cube.select(short, root)
