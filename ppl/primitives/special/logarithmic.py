"""Combinations of exp and log, and their inverses."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from distributions import special
from ppl.primitives.core import Array
from ppl.primitives.elementwise import (
    Elementwise,
    absolute,
    chain,
    divide,
    equal,
    exp,
    expm1,
    less,
    log,
    log1p,
    logical_and,
    power,
    square,
    where,
)
from ppl.primitives.special.library import from_scipy


def horner(x: Array, coefficients: Sequence[float]) -> Array:
    """Evaluate a polynomial whose coefficients run from the lowest power."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _weighted(logarithm: Elementwise) -> Callable[..., Array]:
    return lambda a, b: where(logical_and(equal(a, 0.0), equal(b, b)), 0.0, a * logarithm(b))


logit = Elementwise(
    "logit",
    special.logit,
    lambda y, p: divide(1.0, p * (1.0 - p)),
    examples=(0.01, 0.5, 0.9),
    expansion=lambda p: where(
        less(p, 0.25), log(p / (1.0 - p)), log1p((2.0 * p - 1.0) / (1.0 - p))
    ),
)
log1mexp = Elementwise(
    "log1mexp",
    special.log1mexp,
    lambda y, x: -1.0 / absolute(expm1(-x)),
    examples=(-0.01, -2.0, -50.0),
    expansion=lambda x: where(less(-math.log(2.0), x), log(-expm1(x)), log1p(-exp(x))),
)
xlogy = Elementwise(
    "xlogy",
    special.xlogy,
    lambda y, a, b: log(b),
    lambda y, a, b: chain(a, divide(1.0, b)),
    examples=((0.0, 2.0), (-1.5, 0.3)),
    expansion=_weighted(log),
)
xlog1py = Elementwise(
    "xlog1py",
    special.xlog1py,
    lambda y, a, b: log1p(b),
    lambda y, a, b: chain(a, divide(1.0, 1.0 + b)),
    examples=((0.0, 2.0), (-1.5, -0.3)),
    expansion=_weighted(log1p),
)
rel_entr = from_scipy(
    "rel_entr",
    lambda y, a, b: log(a / b) + 1.0,
    lambda y, a, b: chain(a, divide(-1.0, b)),
    examples=((0.2, 0.7), (3.0, 0.5)),
)

_EXPREL_SLOPE_SERIES = [(k + 1) / math.factorial(k + 2) for k in range(15)]


def _exprel_slope(x: Array) -> Array:
    direct = (exp(x) * (x - 1.0) + 1.0) / square(x)
    return where(less(absolute(x), 0.5), horner(x, _EXPREL_SLOPE_SERIES), direct)


exprel = from_scipy("exprel", lambda y, x: _exprel_slope(x), examples=(-3.0, 0.0, 0.4, 2.0))


def _boxcox_in_power(transformed: Array, logarithm: Array, exponent: Array) -> Array:
    """The partial of expm1(exponent * logarithm) / exponent in the exponent."""
    usual = square(logarithm) * _exprel_slope(exponent * logarithm)
    return where(equal(logarithm, -math.inf), -transformed / exponent, usual)


def _boxcox_pair(name: str, shift: float, logarithm: Elementwise) -> tuple[Elementwise, ...]:
    """Declare the Box-Cox transform of `shift + x`, and its inverse."""
    examples = ((2.5, 0.0), (0.3, -1.2), (4.0, 0.5))
    forward = from_scipy(
        name,
        lambda y, x, exponent: power(shift + x, exponent - 1.0),
        lambda y, x, exponent: _boxcox_in_power(y, logarithm(x), exponent),
        examples=examples,
    )
    inverse = from_scipy(
        f"inv_{name}",
        lambda x, y, exponent: power(shift + x, 1.0 - exponent),
        lambda x, y, exponent: (
            -power(shift + x, 1.0 - exponent) * _boxcox_in_power(y, logarithm(x), exponent)
        ),
        examples=examples,
    )
    return forward, inverse


boxcox, inv_boxcox = _boxcox_pair("boxcox", 0.0, log)
boxcox1p, inv_boxcox1p = _boxcox_pair("boxcox1p", 1.0, log1p)

expi = from_scipy("expi", lambda y, x: exp(x) / x, examples=(-2.0, 0.3, 5.0))
exp1 = from_scipy("exp1", lambda y, x: -exp(-x) / x, examples=(0.05, 4.0))
wrightomega = from_scipy("wrightomega", lambda y, x: y / (1.0 + y), examples=(-3.0, 8.0))


def _lambert_branch(name: str, branch: int, *examples: float) -> Elementwise:
    """Declare a branch of Lambert's W where it is real; elsewhere it is NaN."""

    def evaluate(x: Array) -> Array:
        from scipy.special import lambertw

        value = lambertw(x, branch, tol=1e-14)
        return np.where(value.imag == 0.0, value.real, np.nan)[()]

    return Elementwise(name, evaluate, lambda y, x: exp(-y) / (1.0 + y), examples=examples)


lambert_branches = {
    0: _lambert_branch("lambertw_principal", 0, -0.2, 0.0, 7.0),
    -1: _lambert_branch("lambertw_lower", -1, -0.3, -0.05),
}
