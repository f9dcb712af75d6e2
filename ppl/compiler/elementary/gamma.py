"""The logarithm of the gamma function, and its derivative.

Each costs one logarithm and one division: a rational function serves below 8, and Stirling's
series above. For positive x both are within 8 ulp, at their zeros too. For negative x the error
is at most 8 ulp of the largest term of the reflection formula, so it is absolute near zeros.
"""

import math

from ppl.compiler.elementary import coefficients
from ppl.compiler.elementary.building import polynomial, with_rare_case
from ppl.compiler.elementary.exponential import log
from ppl.compiler.ir import Lanes

_ASYMPTOTIC_FROM = 8.0
_HALF_LOG_TWO_PI_LESS_HALF = 0.4189385332046727
_DIGAMMA_ROOT_HIGH, _DIGAMMA_ROOT_LOW = 1.4616321449683622, 9.549995429965697e-17


def gammaln(x: Lanes) -> Lanes:
    size = abs(x)
    below_one, small = size < 1.0, size < _ASYMPTOTIC_FROM
    # Below 1 we use gammaln(x) = gammaln(1 + x) - log(x).
    t = below_one.select(size, size - 1.0)
    numerator = t * (t - 1.0) * polynomial(t, coefficients.GAMMALN_NUMERATOR)
    denominator = polynomial(t, coefficients.GAMMALN_DENOMINATOR)
    quotient = small.select(numerator, 1.0) / small.select(denominator, size)
    logarithm = log(size)
    series = polynomial(quotient * quotient, coefficients.STIRLING)
    stirling = (size - 0.5).fma(logarithm - 1.0, quotient.fma(series, _HALF_LOG_TWO_PI_LESS_HALF))
    result = small.select(quotient - below_one.select(logarithm, 0.0), stirling)

    def reflected() -> Lanes:
        r = size - size.intrinsic("rint")
        sine = abs(r) * polynomial(r * r, coefficients.SINC)
        return r.equals(0.0).select(math.inf, -(log(sine) + (logarithm + result)))

    return with_rare_case(result, (x < 0.0) & (x > -math.inf), reflected)


def digamma(x: Lanes) -> Lanes:
    size = abs(x)
    small = size < _ASYMPTOTIC_FROM
    from_root = (size - _DIGAMMA_ROOT_HIGH) - _DIGAMMA_ROOT_LOW
    numerator = from_root * polynomial(size, coefficients.DIGAMMA_NUMERATOR)
    denominator = size * polynomial(size, coefficients.DIGAMMA_DENOMINATOR)
    quotient = small.select(numerator, 1.0) / small.select(denominator, size)
    series = quotient.fma(polynomial(quotient * quotient, coefficients.DIGAMMA_TAIL), 0.5)
    result = small.select(quotient, (-quotient).fma(series, log(size)))

    def reflected() -> Lanes:
        r = size - size.intrinsic("rint")
        top = (0.5 - r) * (0.5 + r) * polynomial(r * r, coefficients.COTANGENT_NUMERATOR)
        cotangent = top / (r * polynomial(r * r, coefficients.COTANGENT_DENOMINATOR))
        total = r.equals(0.0).select(math.nan, result + 1.0 / size + cotangent)
        # Here the poles would overflow before they cancelled.
        return (size < 2.0**-60).select(-result, total)

    return with_rare_case(result, x.bits() < 0, reflected)
