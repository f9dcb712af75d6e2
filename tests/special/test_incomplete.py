"""The incomplete gamma and beta functions, and all their partials, against mpmath."""

import ctypes
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from scipy import special as scipy_special

from distributions.special import log_betainc, log_gammainc, log_gammaincc
from distributions.special.incomplete import (
    log_beta_tail,
    log_betainc_logit,
    log_gamma_tail,
    log_odds_tail,
    native_address,
)
from ppl import value_and_grad
from ppl.primitives.special import fractions

DIGITS = 90


def positive_series(ratio):
    """Sum 1 + r(0) + r(0) r(1) + ...: slow, but with no cancellation to go wrong."""
    term = total = mp.mpf(1)
    index = 0
    while term > total * mp.eps:
        term *= ratio(index)
        total += term
        index += 1
    return total


def true_gamma(a, x):
    """Return the logarithms of both tails."""
    if x > 2 * a + 50:
        upper = mp.gammainc(a, x, regularized=True)
        return mp.log1p(-upper), mp.log(upper)
    lower = x**a * mp.exp(-x) / mp.gamma(a + 1) * positive_series(lambda n: x / (a + 1 + n))
    return mp.log(lower), mp.log1p(-lower)


def true_beta(a, b, x):
    def tail(a, b, x):
        series = positive_series(lambda n: x * (a + b + n) / (a + 1 + n))
        return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * series

    if x <= 0.5:
        lower = tail(a, b, x)
        return mp.log(lower), mp.log1p(-lower)
    upper = tail(b, a, 1 - x)
    return mp.log1p(-upper), mp.log(upper)


@mp.workdps(DIGITS)
def values_and_partials(truth, point):
    """Return a table whose rows are the value and each partial, for the two tails."""
    point = [mp.mpf(value) for value in point]
    table = [truth(*point)]
    for index, value in enumerate(point):
        step = value * mp.mpf(10) ** -30
        moved = truth(*point[:index], value + step, *point[index + 1 :])
        table.append([(after - now) / step for after, now in zip(moved, table[0], strict=True)])
    return np.array(table, dtype=float)


def assert_matches(function, truth, point):
    orders = np.arange(len(point) + 1)[:, None]
    actual = function(*point, [False, True], orders)
    np.testing.assert_allclose(actual, values_and_partials(truth, point), rtol=1e-10, atol=1e-300)


GAMMA_POINTS = [
    *((a, x) for a in (1e-6, 1e-3, 0.5, 1, 2, 7.9, 30) for x in (1e-300, 1e-5, 0.9, 1.1, 3, 45)),
    *((a, a + z * a**0.5) for a in (900, 1500) for z in (-25, -4.1, -3.7, -0.1, 0, 0.1, 3.9, 4.3)),
    *((a, x) for a in (1e-3, 3, 400) for x in (2e3, 1e15)),
    (1e6, 10),
    (1e6, 9e5),
    (1e6, 1e6 - 500),
    (1e15, 1e3),
]


@pytest.mark.parametrize("point", GAMMA_POINTS, ids=str)
def test_gamma_tails_and_partials(point):
    assert_matches(log_gamma_tail, true_gamma, point)


BETA_POINTS = [
    *(
        (a, b, x)
        for a in (1e-6, 0.5, 1, 12)
        for b in (1e-3, 1, 3, 40.5)
        for x in (1e-200, 0.03, 0.45, 0.8)
    ),
    *((3000, 5000, x) for x in (0.01, 0.35, 0.36, 0.375, 0.39, 0.4)),
    *((1e6, 2000, x) for x in (0.9978, 0.99795, 0.9981, 0.9999)),
    *((1e12, 0.5, 1 - y) for y in (1e-14, 1e-12, 2e-11)),
    *((a, 1e6, x) for a in (1e-3, 2.5) for x in (1e-9, 2e-6, 5e-5)),
    (1e6, 1e6, 0.49),
    (1e6, 1e-3, 0.3),
]


@pytest.mark.parametrize("point", BETA_POINTS, ids=str)
def test_beta_tails_and_partials(point):
    assert_matches(log_beta_tail, true_beta, point)


@pytest.mark.parametrize("shape", [1e10, 1e14, 1e20])
def test_huge_shapes_reach_the_normal_limit(shape):
    x = shape + np.array([-6.0, -3.0, 0.0, 1.0, 5.0]) * shape**0.5
    z = (x - shape) / shape**0.5
    # The leading correction to the logarithm is about z**3 / (3 sqrt(shape)).
    tolerance = 100 / shape**0.5
    assert log_gammainc(shape, x) == pytest.approx(scipy_special.log_ndtr(z), abs=tolerance)
    assert log_gammaincc(shape, x) == pytest.approx(scipy_special.log_ndtr(-z), abs=tolerance)
    assert log_betainc(shape, shape, 0.5) == pytest.approx(np.log(0.5), abs=1e-13)


def test_extreme_arguments_give_probabilities_with_the_right_slopes():
    rng = np.random.default_rng(0)
    a, b, x = 10 ** rng.uniform(-30, 30, (3, 20_000))
    p = scipy_special.expit(rng.uniform(-100, 36, a.size))
    for function, point, signs in (
        (log_gamma_tail, (a, x), (-1, 1)),
        (log_beta_tail, (a, b, p), (-1, 1, 1)),
    ):
        lower, upper = function(*point, False, 0), function(*point, True, 0)
        np.testing.assert_allclose(np.logaddexp(lower, upper), 0, atol=1e-15)
        for order, sign in enumerate(signs, 1):
            assert (sign * function(*point, False, order) >= 0).all()
            assert (sign * function(*point, True, order) <= 0).all()


def test_ends_of_the_range():
    np.testing.assert_equal(log_gammainc(2, [0, np.inf, -1, np.nan]), [-np.inf, 0, np.nan, np.nan])
    np.testing.assert_equal(log_gammaincc([0, np.inf, -1], 2), [-np.inf, 0, np.nan])
    np.testing.assert_equal(log_betainc(2, 3, [0, 1, 1.5, np.nan]), [-np.inf, 0, np.nan, np.nan])
    np.testing.assert_equal(log_betainc([0, 1, 0], [1, 0, 0], 0.5), [0, -np.inf, np.nan])
    np.testing.assert_equal(log_betainc([0, 1], [1, 0], [0, 1]), [-np.inf, 0])
    np.testing.assert_equal(log_gamma_tail(0.5, [[0], [np.inf]], True, [1, 2]), 0)
    assert log_gammainc(np.ones((0, 2)), 1).shape == (0, 2)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [(log_gamma_tail, (2.5, 4, 1, 1)), (log_beta_tail, (2.5, 4, 0.3, 0, 2))],
)
def test_c_functions_agree(function, arguments):
    prototype = ctypes.CFUNCTYPE(*[ctypes.c_double] * (len(arguments) + 1))
    assert prototype(native_address(function.__name__))(*arguments) == function(*arguments)


def test_the_kernels_need_no_folder_to_write_to():
    program = """
from numba.core import caching

def refuse(self):
    raise PermissionError

caching._CacheLocator.ensure_cache_path = refuse
from distributions.special.incomplete_kernels import OPTIONS, _log
assert not OPTIONS["cache"] and _log(1 + 0j) == 0
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("upper", [False, True])
@np.errstate(all="ignore")
def test_fractions_of_fixed_depth_know_where_they_are_right(upper):
    rng = np.random.default_rng(0)
    a, b = np.exp(rng.uniform(-7, 8, (2, 2000)))
    a[:500], b[250:750] = np.ceil(a[:500]), np.ceil(b[250:750])
    noise = 2 * rng.standard_normal(2000) * np.sqrt(1 / (a + 0.2) + 1 / (b + 0.2))
    for fraction, kernel, point in (
        (fractions.gamma_tail, log_gamma_tail, (a, a * np.exp(noise))),
        (fractions.log_odds_tail, log_odds_tail, (a, b, np.log(a / b) + noise)),
    ):
        for order in range(len(point) + 1):
            value, is_exact = fraction(*point, upper, order)
            rows = is_exact > 0
            assert rows.mean() > 0.5
            np.testing.assert_allclose(
                value[rows], kernel(*point, upper, order)[rows], 2e-9, 1e-300
            )


def test_compiled_rows_fall_back_to_the_kernels_one_by_one():
    x = np.r_[0.0, 1e-30, np.linspace(0.1, 60, 70), 1e5]

    def total(w):
        tails = log_gammaincc(w[0], x * w[1]) + log_gammainc(w[0] * (1 + x), 9 * w[1])
        return np.sum((tails + log_betainc_logit(w[0], w[1], np.sqrt(x) - 4)) / (1 + x))

    for w in ([2.5, 1.0], [1e-4, 0.3], [2000.0, 90.0]):
        found, expected = (value_and_grad(total, ad)(np.array(w)) for ad in ("compiled", "reverse"))
        np.testing.assert_allclose(np.r_[found], np.r_[expected], rtol=1e-9)
