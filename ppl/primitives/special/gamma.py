"""The gamma function and its kin."""

import math

import numpy as np

from distributions import special
from distributions.special.gamma import (
    HALF_LOG_TWO_PI,
    STIRLING_FROM,
    STIRLING_SERIES,
    stirling_series,
)
from ppl.primitives.core import Array
from ppl.primitives.elementwise import (
    Elementwise,
    absolute,
    cos,
    divide,
    equal,
    less,
    less_equal,
    log,
    log1p,
    logical_and,
    maximum,
    minimum,
    square,
    where,
)
from ppl.primitives.special.library import from_scipy, unknown
from ppl.primitives.special.logarithmic import horner

_ANY_SIGN = (-2.4, 0.05, 1.0, 12.5)
_PAIRS = ((0.3, 2.0), (5.0, 0.7), (12.0, 9.5))

gammaln = Elementwise(
    "gammaln", special.gammaln, lambda y, x: digamma(x), examples=_ANY_SIGN, native="lgamma"
)
digamma: Elementwise = Elementwise(
    "digamma", special.digamma, lambda y, x: zeta(2.0, x), examples=_ANY_SIGN
)


def _zeta(s: Array, q: Array) -> Array:
    """Reflect the terms of a very negative `q`, which SciPy would add one at a time."""
    from scipy.special import zeta

    is_far = q < -100
    if not np.any(is_far):
        return zeta(s, q)
    near = np.where(is_far, np.fmod(q, 1.0), q)
    skipped = zeta(s, 1.0 - np.where(is_far, near, 0.0)) - zeta(s, 1.0 - np.minimum(q, 0.0))
    return zeta(s, near) + np.where(is_far, np.power(-1.0, s) * skipped, 0.0)


# SciPy has no C function for Hurwitz's zeta.
zeta: Elementwise = Elementwise(
    "zeta",
    _zeta,
    unknown("the derivative of zeta in its first argument"),
    lambda y, s, q: -s * zeta(s + 1.0, q),
    examples=((2.0, 0.4), (3.5, 6.0), (3.0, -200.3)),
)
gammasgn = from_scipy("gammasgn", None, examples=_ANY_SIGN)
gamma = from_scipy("gamma", lambda y, x: y * digamma(x), examples=_ANY_SIGN)
rgamma = from_scipy(
    "rgamma",
    lambda y, x: where(
        logical_and(equal(y, 0.0), less_equal(x, 0.0)),
        cos(math.pi * x) * gamma(1.0 - x),
        -y * digamma(x),
    ),
    examples=(*_ANY_SIGN, 0.0, -3.0),
)

_SLOPE_SERIES = [-(2 * k + 1) * term for k, term in enumerate(STIRLING_SERIES)]


def _stirling_series_slope(x: Array) -> Array:
    inverse_square = square(divide(1.0, x))
    return inverse_square * horner(inverse_square, _SLOPE_SERIES)


def _stirling_error(x: Array) -> Array:
    direct = gammaln(x) - ((x - 0.5) * log(x) - x + HALF_LOG_TWO_PI)
    return where(less(x, STIRLING_FROM), where(equal(x, 0.0), math.inf, direct), stirling_series(x))


stirling_error = Elementwise(
    "stirling_error",
    special.stirling_error,
    lambda y, x: where(
        less(x, STIRLING_FROM), digamma(x) - log(x) + 0.5 / x, _stirling_series_slope(x)
    ),
    examples=(0.2, 7.5, 40.0),
    expansion=_stirling_error,
)


def _is_asymptotic(a: Array, n: Array) -> Array:
    return less_equal(STIRLING_FROM, minimum(a, a + n))


def _log_growth(a: Array, n: Array) -> Array:
    """log((a + n) / a), accurate both where n is tiny and where it is nearly -a."""
    size = log1p(absolute(n) / minimum(a, a + n))
    return where(less(n, 0.0), -size, size)


def _log_rising(a: Array, n: Array) -> Array:
    end = a + n
    series = (a - 0.5) * _log_growth(a, n) + n * (log(end) - 1.0)
    series = series + (stirling_series(end) - stirling_series(a))
    result = where(_is_asymptotic(a, n), series, gammaln(end) - gammaln(a))
    result = where(equal(a, math.inf), n * math.inf, result)
    return where(logical_and(equal(n, 0.0), equal(a, a)), 0.0, result)


def _digamma_difference(a: Array, n: Array) -> Array:
    """digamma(a + n) - digamma(a), however large `a` is beside `n`."""
    end = a + n
    series = _log_growth(a, n) + 0.5 * n * divide(1.0, a) * divide(1.0, end)
    series = series + (_stirling_series_slope(end) - _stirling_series_slope(a))
    return where(equal(n, 0.0), 0.0, where(_is_asymptotic(a, n), series, digamma(end) - digamma(a)))


log_rising = Elementwise(
    "log_rising",
    special.log_rising,
    lambda y, a, n: _digamma_difference(a, n),
    lambda y, a, n: digamma(a + n),
    examples=(*_PAIRS, (30.0, -4.0), (2.0, 0.0)),
    expansion=_log_rising,
)
betaln = Elementwise(
    "betaln",
    special.betaln,
    lambda y, a, b: -_digamma_difference(a, b),
    lambda y, a, b: -_digamma_difference(b, a),
    examples=(*_PAIRS, (3.0, 3.0)),
    expansion=lambda a, b: gammaln(minimum(a, b)) - _log_rising(maximum(a, b), minimum(a, b)),
)
beta = from_scipy(
    "beta",
    lambda y, a, b: -y * _digamma_difference(a, b),
    lambda y, a, b: -y * _digamma_difference(b, a),
    examples=_PAIRS,
)
poch = from_scipy(
    "poch",
    lambda y, a, n: y * _digamma_difference(a, n),
    lambda y, a, n: y * digamma(a + n),
    examples=_PAIRS,
)
binom = from_scipy(
    "binom",
    lambda y, n, k: y * _digamma_difference(n - k + 1.0, k),
    lambda y, n, k: y * (digamma(n - k + 1.0) - digamma(k + 1.0)),
    examples=_PAIRS,
)
