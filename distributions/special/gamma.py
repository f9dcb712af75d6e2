"""Logarithms of the gamma function, and differences of them that keep their digits."""

import math
from typing import Any

import numpy as np

from distributions.special.dispatch import dispatching, floats

HALF_LOG_TWO_PI = 0.5 * math.log(2.0 * math.pi)

STIRLING_FROM = 8.0
"""From here on, `STIRLING_SERIES` is exact to rounding."""

STIRLING_SERIES = (
    1 / 12,
    -1 / 360,
    1 / 1260,
    -1 / 1680,
    1 / 1188,
    -691 / 360360,
    1 / 156,
    -3617 / 122400,
    43867 / 244188,
    -174611 / 125400,
    77683 / 5796,
)
"""Coefficients of 1/x, 1/x**3, ... in the asymptotic series of `stirling_error`."""


# Importing SciPy takes as long as a few million calls of `math.lgamma`, and a compiled model
# calls `gammaln` only a few times, so SciPy's faster loop is kept for long arrays.
_LONG = 20_000


@dispatching
def gammaln(x: Any) -> Any:
    """Return log|gamma(x)|, which is +inf at the poles.

    For positive x the error is below 2e-15 of the larger of the result and 1.
    """
    x = floats(x)
    if x.size > _LONG:
        from scipy import special

        return special.gammaln(x)
    return np.fromiter(map(_lgamma, x.ravel().tolist()), float, x.size).reshape(x.shape)[()]


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


@dispatching
def digamma(x: Any) -> Any:
    """Return the derivative of `gammaln`."""
    from scipy import special

    return special.digamma(floats(x))


@dispatching
@np.errstate(all="ignore")
def stirling_error(x: Any) -> Any:
    """Return gammaln(x) - ((x - 1/2) log(x) - x + log(2 pi) / 2) for x >= 0.

    The relative error is below 1e-15 from 8 on, and below 1e-12 before.
    """
    x = floats(x)
    small = x < STIRLING_FROM
    if not small.any():
        return stirling_series(x)
    direct = gammaln(x) - ((x - 0.5) * np.log(x) - x + HALF_LOG_TWO_PI)
    return np.where(small, np.where(x == 0.0, np.inf, direct), stirling_series(x))[()]


def stirling_series(x: Any) -> Any:
    """Return `stirling_error(x)` for x >= `STIRLING_FROM`, by arithmetic alone."""
    inverse = 1.0 / x
    square = inverse * inverse
    total = STIRLING_SERIES[-1]
    for coefficient in STIRLING_SERIES[-2::-1]:
        total = total * square + coefficient
    return total * inverse


@dispatching
@np.errstate(all="ignore")
def log_rising(a: Any, n: Any) -> Any:
    """Return gammaln(a + n) - gammaln(a), however large `a` is beside `n`.

    It is exactly 0 where `n` is 0, for any `a` but NaN. For positive `a` and `a + n` the
    error is below 1e-14 of the larger of the result and 10.
    """
    a, n = floats(a), floats(n)
    end = a + n
    lesser = np.minimum(a, end)
    result = gammaln(end) - gammaln(a)
    large = lesser >= STIRLING_FROM
    if large.any():
        # This is log(end / a), accurate both where n is tiny and where it is nearly -a.
        log_growth = np.copysign(np.log1p(np.abs(n) / lesser), n)
        series = (a - 0.5) * log_growth + n * (np.log(end) - 1.0)
        result = np.where(large, series + (stirling_series(end) - stirling_series(a)), result)
    result = np.where(a == np.inf, n * np.inf, result)
    return np.where((n == 0.0) & ~np.isnan(a), 0.0, result)[()]


@dispatching
@np.errstate(all="ignore")
def betaln(a: Any, b: Any) -> Any:
    """Return log|beta(a, b)|.

    For positive arguments of any size, the error is below 1e-13 of the larger of the result
    and 1.
    """
    a, b = floats(a), floats(b)
    lesser, greater = np.minimum(a, b), np.maximum(a, b)
    return gammaln(lesser) - log_rising(greater, lesser)
