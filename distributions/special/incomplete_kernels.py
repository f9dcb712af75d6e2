"""Scalar kernels for the logarithms of the incomplete gamma and beta functions.

One tail is computed directly, as `front * ratio`, and the other as its complement. The front
is x**a (1 - x)**b / beta(a, b), or x**a exp(-x) / gamma(a). The ratio comes from a power series
where the tail's own shape is below 1, from quadrature near the centre of a nearly normal
distribution, and from a continued fraction elsewhere, so that none takes over 200 steps.
Each method is written for the beta distribution; the gamma's two tails are limits of it.

Derivatives in the shapes ride along as tiny imaginary parts (the complex step), so each formula
is stated once. Everything compiled is in this file, as numba's cache watches no other.
"""

import math
from typing import Any

import numba
import numpy as np

from distributions.special.gamma import HALF_LOG_TWO_PI, STIRLING_FROM, STIRLING_SERIES


def _can_cache() -> bool:
    """Tell whether numba has a folder to write to, without which it refuses `cache=True`."""
    try:
        numba.njit(cache=True)(_can_cache)
    except RuntimeError:
        return False
    return True


OPTIONS: dict[str, Any] = {"cache": _can_cache(), "error_model": "numpy"}
_kernel = numba.njit(nogil=True, **OPTIONS)

_STEP = 2.0**-70
_TOLERANCE = 2.0**-55
_MAX_TERMS = 500

# A continued fraction needs about shape**(1/3) terms near the centre, but few in the tails.
_NEARLY_NORMAL_VARIANCE = 1000.0
_CENTRE_DEVIATIONS = 4.0
_QUADRATURE_DEVIATIONS = 10.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


@_kernel
def _log(z: complex) -> complex:
    return complex(math.log(z.real), z.imag / z.real)


@_kernel
def _log1p(z: complex) -> complex:
    return complex(math.log1p(z.real), z.imag / (1.0 + z.real))


@_kernel
def _log1p_remainder(x: float) -> float:
    """Return log(1 + x) - x, for x in [-1/2, 1]."""
    odd = x / (2.0 + x)
    total = 0.0
    for power in range(37, 1, -2):
        total = (total + 1.0 / power) * odd * odd
    return odd * (2.0 * total - x)


@_kernel
def _converged(term: complex, total: complex) -> bool:
    # At whole shapes the value's expansion ends, while its derivative's goes on.
    real = abs(term.real) <= _TOLERANCE * abs(total.real)
    return real and abs(term.imag) <= _TOLERANCE * abs(total.imag)


@_kernel
def _stirling_error(x: complex) -> complex:
    shifted, product = x, 1.0 + 0j
    while shifted.real < STIRLING_FROM:
        product *= shifted
        shifted += 1.0
    power, total = 1.0 / shifted, 0j
    square = power * power
    for coefficient in STIRLING_SERIES:
        total += coefficient * power
        power *= square
    if x.real < STIRLING_FROM:
        total += (shifted - 0.5) * _log(shifted) - (x - 0.5) * _log(x)
        total -= _log(product) + (shifted - x)
    return total


@_kernel
def _log_rising(a: complex, n: complex) -> complex:
    """Return gammaln(a + n) - gammaln(a), with a small relative error however small n is."""
    excess = 0j
    while a.real < STIRLING_FROM:
        excess += n / a * (1.0 + excess)
        a += 1.0
    total = (a - 0.5) * _log1p(n / a) + n * (_log(a + n) - 1.0) - _log1p(excess)
    start, end = 1.0 / a, 1.0 / (a + n)
    power, difference = start, -n * start * end
    squares_difference = difference * (start + end)
    for coefficient in STIRLING_SERIES:
        total += coefficient * difference
        difference = difference * end * end + power * squares_difference
        power *= start * start
    return total


@_kernel
def _deviance(count: complex, total: complex, share: float, gap: complex) -> complex:
    """Return count * log(mean / count) + gap, where mean = total * share = count - gap."""
    if -count.real < gap.real < 0.5 * count.real:
        relative = -gap / count
        slope = -relative.real / (1.0 + relative.real)
        return count * complex(_log1p_remainder(relative.real), slope * relative.imag)
    return count * (_log(total) - _log(count) + math.log(share)) + gap


@_kernel
def _series(a: complex, x: float, bx: complex) -> complex:
    """Return the logarithm of I(a, b, x) * a * beta(a, b) / x**a, which vanishes with a."""
    term, total = 1.0 + 0j, 0j
    for m in range(1, _MAX_TERMS):
        term *= x - bx / m
        total += term / (a + m)
        if _converged(term, total):
            break
    return _log1p(a * total)


@_kernel
def _fraction(inverse_a: complex, x: float, bx: complex, gap: complex) -> complex:
    """Return front / I(a, b, x) by DiDonato and Morris's fraction; gap = a - (a + b) x.

    Steed's method sums it as a series, whose terms fall to zero with no floor of rounding.
    """
    total = (gap + 1.0) / (1.0 + inverse_a)
    term, quotient = -1.0 + 0j, 1.0 + 0j
    for m in range(1, _MAX_TERMS):
        scale = 1.0 / (1.0 + (2 * m - 1) * inverse_a)
        rising = (1.0 + (m - 1) * inverse_a) * scale
        falling = m * (bx - m * x)
        numerator = rising * (rising * x + bx * inverse_a * scale) * falling
        weight = (1.0 + m * inverse_a) / (1.0 + (2 * m + 1) * inverse_a)
        denominator = m + falling * inverse_a * scale + weight * (gap + 1.0 + m * (2.0 - x))
        carried = numerator * quotient
        quotient = 1.0 / (denominator + carried if m > 1 else denominator)
        term *= -carried * quotient
        total += term
        if _converged(term, total):
            break
    return total


@_kernel
def _is_central(gap: float, variance: float) -> bool:
    nearly_normal = variance > _NEARLY_NORMAL_VARIANCE
    return nearly_normal and gap < _CENTRE_DEVIATIONS * math.sqrt(variance)


@_kernel
def _quadrature(gap: complex, mean: complex, share: float, direction: float) -> complex:
    """Return front / tail by integrating the density over the log odds.

    `share` is the lesser of x and 1 - x, `mean` is (a + b) * share, and `direction` is the sign
    of the change in `share` along the tail.
    """
    half_width = 0.5 * _QUADRATURE_DEVIATIONS / math.sqrt(mean.real * (1.0 - share))
    total = 0j
    for index in range(len(_NODES)):
        distance = half_width * (1.0 + _NODES[index])
        change = math.expm1(direction * distance)
        curvature = -_log1p_remainder(change)
        if share > 0.0:
            curvature += _log1p_remainder(share * change) / share
        exponent = -gap * distance - mean * curvature
        total += _WEIGHTS[index] * math.exp(exponent.real) * complex(1.0, exponent.imag)
    return 1.0 / (half_width * total)


@_kernel
def _gamma_tail(a: complex, x: float, upper: bool) -> tuple[complex, float]:
    """Return the logarithm of the tail on x's side of a + 1, and its derivative in x."""
    if a.real < 1.0 and not upper:
        series = _series(a, 0.0, x + 0j)
        log_tail = a * math.log(x) - _log_rising(1.0 + 0j, a) + series
        return log_tail, a.real * math.exp(-x - series.real) / x
    direction = 1.0 if upper else -1.0
    gap = direction * (x - a)
    if _is_central(gap.real, x):
        ratio = _quadrature(gap, x + 0j, 0.0, direction)
    elif upper:
        ratio = _fraction(0j, 1.0, a, gap)
    else:
        ratio = _fraction(1.0 / a, 0.0, x + 0j, gap)
    log_front = _deviance(a, 1.0 + 0j, x, a - x) + 0.5 * _log(a)
    log_front -= _stirling_error(a) + HALF_LOG_TWO_PI
    return log_front - _log(ratio), -direction * ratio.real / x


@_kernel
def _beta_tail(a: complex, b: complex, x: float, y: float) -> tuple[complex, float]:
    """Return log I(a, b, x) and its derivative in x, for x = 1 - y <= (a + 1) / (a + b + 2)."""
    if a.real < 1.0:
        series = _series(a, x, b * x)
        log_tail = a * math.log(x) + _log_rising(b, a) - _log_rising(1.0 + 0j, a) + series
        return log_tail, a.real * math.exp((b.real - 1.0) * math.log1p(-x) - series.real) / x
    total, gap = a + b, a * y - b * x
    if _is_central(gap.real, total.real * x * y):
        ratio = _quadrature(gap, total * min(x, y), min(x, y), -1.0 if x < y else 1.0)
    else:
        ratio = _fraction(1.0 / a, x, b * x, gap)
    lesser, greater = (a, b) if a.real < b.real else (b, a)
    log_front = _deviance(a, total, x, gap) + _deviance(b, total, y, -gap)
    log_front += 0.5 * (_log(lesser) - _log1p(lesser / greater)) - HALF_LOG_TWO_PI
    log_front += _stirling_error(total) - _stirling_error(greater) - _stirling_error(lesser)
    return log_front - _log(ratio), ratio.real / x / y


@_kernel
def _limit(below: bool, above: bool, upper: bool, differentiate: bool) -> float:
    """Answer for an x that is below or above all the mass; where limits conflict, NaN."""
    if below and above:
        return math.nan
    return 0.0 if differentiate or below == upper else -math.inf


@_kernel
def _finish(log_tail: float, derivative: float, complement: bool, differentiate: bool) -> float:
    if differentiate:
        return -derivative / math.expm1(-log_tail) if complement else derivative
    if not complement:
        return log_tail
    if log_tail > -math.log(2.0):
        return math.log(-math.expm1(log_tail))
    return math.log1p(-math.exp(log_tail))


@_kernel
def log_gamma_tail(a: float, x: float, upper: float, order: float) -> float:
    """Return log P(a, x), or log Q if `upper`; for `order` 1 or 2, its partial in a or x."""
    if not (a >= 0.0 and x >= 0.0):
        return math.nan
    below, above = x == 0.0 or a == math.inf, x == math.inf or a == 0.0
    if below or above:
        return _limit(below, above, bool(upper), order > 0)
    step = _STEP * min(a, 1.0) if order == 1 else 0.0
    flipped = x - a > 1.0
    log_tail, slope = _gamma_tail(complex(a, step), x, flipped)
    derivative = log_tail.imag / step if order == 1 else slope
    return _finish(log_tail.real, derivative, flipped != bool(upper), order > 0)


@_kernel
def _either_beta_tail(
    a: float, b: float, x: float, y: float, upper: float, order: float, stretch: float
) -> float:
    """Answer for x = 1 - y, multiplying the partial in x by `stretch`."""
    if not (a >= 0.0 and b >= 0.0 and x >= 0.0 and y >= 0.0):
        return math.nan
    below = x == 0.0 or (y > 0.0 and (a == math.inf or b == 0.0))
    above = y == 0.0 or (x > 0.0 and (b == math.inf or a == 0.0))
    if below or above:
        return _limit(below, above, bool(upper), order > 0)
    step = _STEP * min(a if order == 1 else b, 1.0)
    first, second = complex(a, step * (order == 1)), complex(b, step * (order == 2))
    flipped = a * y - b * x < x - y
    if flipped:
        log_tail, slope = _beta_tail(second, first, y, x)
        slope = -slope
    else:
        log_tail, slope = _beta_tail(first, second, x, y)
    derivative = slope * stretch if order == 3 else log_tail.imag / step
    return _finish(log_tail.real, derivative, flipped != bool(upper), order > 0)


@_kernel
def log_beta_tail(a: float, b: float, x: float, upper: float, order: float) -> float:
    """Return log I(a, b, x), or log(1 - I) if `upper`; for `order` 1 to 3, that partial."""
    return _either_beta_tail(a, b, x, 1.0 - x, upper, order, 1.0)


@_kernel
def log_odds_tail(a: float, b: float, logit: float, upper: float, order: float) -> float:
    """As `log_beta_tail`, of x = expit(logit), which may be too near 1 for a double."""
    x, y = 1.0 / (1.0 + math.exp(-logit)), 1.0 / (1.0 + math.exp(logit))
    return _either_beta_tail(a, b, x, y, upper, order, x * y)


@_kernel
def map_gamma(rows: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with `log_gamma_tail` of each row."""
    for index, row in enumerate(rows):
        out[index] = log_gamma_tail(row[0], row[1], row[2], row[3])


@_kernel
def map_beta(rows: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with `log_beta_tail` of each row."""
    for index, row in enumerate(rows):
        out[index] = log_beta_tail(row[0], row[1], row[2], row[3], row[4])


@_kernel
def map_odds(rows: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with `log_odds_tail` of each row."""
    for index, row in enumerate(rows):
        out[index] = log_odds_tail(row[0], row[1], row[2], row[3], row[4])
