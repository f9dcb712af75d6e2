"""Modified Bessel functions, in plain arithmetic that any tracer can follow."""

import functools
import math

import numpy as np

from distributions.arrays import Array, choose
from distributions.special.gamma import gammaln
from distributions.special.normal import log_i0

# The power series serves below this radius, and Debye's expansion above. Each is good to 1e-11.
_RADIUS = 20.0
_SERIES_TERMS = 30
_DEBYE_TERMS = 10


def log_scaled_i0(x: Array) -> Array:
    """Return log I0(x) - x, by its asymptotic series where the difference would cancel."""
    return choose(
        x > 1e4,
        lambda: (1 + 0.5 / x) / (8 * x) - 0.5 * np.log(2 * math.pi * x),
        lambda: log_i0(x) - x,
    )


def log_bessel_series(order: Array, q: Array) -> Array:
    """Return log(I(order, 2 sqrt(q)) / sqrt(q)**order): the sum of q**n / (n! (n + order)!)."""
    square = np.square(order) + 4 * q

    def series() -> Array:
        total = 1.0
        for n in range(_SERIES_TERMS, 0, -1):
            total = 1 + total * q * (1 / (n * (n + order)))
        return np.log(total) - gammaln(order + 1)

    def expansion() -> Array:
        radius, share, total = np.sqrt(square), np.square(order) / square, 0.0
        for coefficients in _debye_polynomials():
            term = coefficients[0]
            for coefficient in coefficients[1:]:
                term = term * share + coefficient
            total = total / radius + term
        exponent = radius - order * np.log(0.5 * (order + radius))
        return exponent + np.log(total / np.sqrt(2 * math.pi * radius))

    return choose(square < _RADIUS**2, series, expansion)


@functools.cache
def _debye_polynomials() -> list[list[float]]:
    """Return each u_k(p) / p**k as a polynomial in p**2, with the highest k and power first."""
    u, p = np.polynomial.Polynomial([1.0]), np.polynomial.Polynomial([0.0, 1.0])
    polynomials = []
    for k in range(_DEBYE_TERMS):
        polynomials.append(u.coef[k::2][::-1].tolist())
        u = p**2 * (1 - p**2) * u.deriv() / 2 + ((1 - 5 * p**2) * u).integ() / 8
    return polynomials[::-1]
