"""`distributions.special` on plain arrays, and its dispatch to others."""

import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest

from distributions import special

pytestmark = pytest.mark.filterwarnings("error")

REALS = [(x,) for x in (-700.0, -40.0, -1.0, -1e-9, 0.0, 0.3, 5.0, 40.0, 800.0, 1e200)]
SIZES = (1e-300, 1e-8, 0.3, 1.0, 2.5, 7.9, 8.0, 30.0, 1e4, 1e10, 1e18, 1e100)
POSITIVES = [(x,) for x in SIZES]
PAIRS = [(a, b) for a in SIZES for b in SIZES]


def true_stirling_error(x):
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


# For each function: the truth, points, and the relative and absolute tolerances.
CASES = {
    "softplus": (lambda x: mp.log1p(mp.exp(x)) if x < 1e3 else x, REALS, 9e-16, 0),
    "expit": (lambda x: 1 / (1 + mp.exp(-min(x, 1e3))), REALS, 9e-16, 0),
    "logit": (
        lambda p: mp.log(p / (1 - p)),
        [(p,) for p in (1e-320, 0.1, 0.26, 0.5 - 1e-12, 0.5 + 1e-12, 1 - 1e-15)],
        9e-16,
        0,
    ),
    "log1mexp": (lambda x: mp.log(-mp.expm1(x)), [(-x,) for x in (*SIZES[:8], 600.0)], 9e-16, 0),
    "xlogy": (lambda x, y: x * mp.log(y), PAIRS, 9e-16, 0),
    "xlog1py": (lambda x, y: x * mp.log1p(y), PAIRS, 9e-16, 1e-320),
    "gammaln": (mp.loggamma, POSITIVES, 2e-15, 2e-15),
    "stirling_error": (true_stirling_error, POSITIVES, 1e-12, 0),
    "log_rising": (
        lambda a, n: mp.loggamma(a + n) - mp.loggamma(a),
        [*PAIRS, (1e15, -3.0), (1e15, 20 - 1e15), (9.0, -8.5)],
        1e-14,
        1e-13,
    ),
    "betaln": (
        lambda a, b: mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b),
        PAIRS,
        1e-13,
        1e-14,
    ),
    "log_i0": (lambda x: mp.log(mp.besseli(0, x)), REALS[:-1], 1e-15, 1e-15),
}


@pytest.mark.parametrize("name", CASES)
@mp.workdps(330)
def test_values_against_mpmath(name):
    truth, points, relative, absolute = CASES[name]
    function = getattr(special, name)
    expected = np.array([truth(*map(mp.mpf, point)) for point in points], dtype=float)
    for actual in (function(*np.transpose(points)), [function(*point) for point in points]):
        np.testing.assert_allclose(actual, expected, rtol=relative, atol=absolute)
    assert isinstance(function(*points[0]), np.float64)


def test_limits():
    inf, nan, same = np.inf, np.nan, np.testing.assert_equal
    same(special.softplus([-inf, inf, nan]), [0, inf, nan])
    same(special.expit([-inf, -1e3, inf, nan]), [0, 0, 1, nan])
    same(special.logit([0, 0.5, 1, -0.1, 1.1]), [-inf, 0, inf, nan, nan])
    same(special.log1mexp([0, -inf, 1]), [-inf, 0, nan])
    same(special.xlogy([0, 0, 0, 1, nan], [0, inf, nan, 0, 1]), [0, 0, nan, -inf, nan])
    same(special.xlog1py([0, 2], -1), [0, -inf])
    same(special.gammaln([0, -3, 1, 2, 1e308, inf, nan]), [inf, inf, 0, 0, inf, inf, nan])
    same(special.stirling_error([0, inf]), [inf, 0])
    same(special.log_rising([0, inf, nan], 0), [0, 0, nan])
    same(special.betaln([0.5, 20, 0], [inf, inf, 1]), [-inf, -inf, inf])
    same(special.log_i0([0, inf, -inf]), [0, inf, inf])


def test_gammaln_is_the_same_on_long_arrays():
    x = np.linspace(-5, 40, 30_001).reshape(-1, 1)
    np.testing.assert_allclose(special.gammaln(x)[::7], special.gammaln(x[::7]), atol=1e-12)


def test_logsumexp():
    x = np.array([[1e3, 1e3], [-np.inf, -np.inf], [np.inf, 0], [-np.inf, 2], [np.nan, 0]])
    expected = [1e3 + np.log(2), -np.inf, np.inf, 2, np.nan]
    np.testing.assert_allclose(special.logsumexp(x, axis=1), expected)
    assert special.logsumexp(np.zeros((2, 3, 4)), (0, 2), keepdims=True).shape == (1, 3, 1)
    assert special.logsumexp(np.zeros((2, 3))) == pytest.approx(np.log(6))
    assert special.logsumexp([]) == -np.inf


def test_cholesky_marks_only_the_matrices_that_fail():
    good = np.array([[4.0, 2.0], [2.0, 5.0]])
    factors = special.cholesky([[good, -good], [good * np.nan, good * np.inf]])
    np.testing.assert_allclose(factors[0, 0], [[2, 0], [1, 2]])
    assert np.isnan(factors.reshape(4, -1)[1:]).all()
    with pytest.raises(ValueError, match="square"):
        special.cholesky(np.ones((2, 3)))


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("size", [0, 1, 3, 7])
@pytest.mark.parametrize(
    ("left", "right"), [((), ()), ((), (2, 3)), ((1,), ()), ((2,), (3, 1)), ((9,), ())]
)
def test_solve_triangular(left, right, size, transpose):
    rng = np.random.default_rng(0)
    full = rng.normal(size=(*left, size, size)) + 5 * np.eye(size)
    b = rng.normal(size=(*right, size, 2))
    matrix = np.swapaxes(np.tril(full), -1, -2) if transpose else np.tril(full)
    actual = special.solve_triangular(full, b, transpose=transpose)
    np.testing.assert_allclose(actual, np.linalg.solve(matrix, b), atol=1e-14, strict=True)


@pytest.mark.parametrize("size", [2, 7])
def test_singular_systems_give_nan(size):
    lower = np.stack([np.eye(size), np.diag(np.arange(size)[::-1])])
    solution = special.solve_triangular(lower, np.ones((size, 1)))
    assert (solution[0] == 1).all()
    assert np.isnan(solution[1]).all()
    assert np.isnan(special.solve_triangular(lower[1], np.ones((size, 1)))).all()


class Listening:
    def __array_function__(self, function, types, args, kwargs):
        return function, args, kwargs


class Declining:
    def __array_function__(self, function, types, args, kwargs):
        return NotImplemented


def test_dispatch_follows_numpys_protocol():
    duck, other = Listening(), Declining()
    assert special.xlogy(other, y=duck) == (special.xlogy, (other,), {"y": duck})
    assert all(function(duck)[0] is function for function in special.DISPATCHING.values())
    with pytest.raises(TypeError, match="softplus is not implemented for Declining"):
        special.softplus(other)


def test_common_functions_import_neither_scipy_nor_numba():
    program = (
        "import sys; from distributions import special as s;"
        "s.betaln([1, 20], 30), s.expit(1), s.solve_triangular(s.cholesky([[2]]), [[1]]);"
        "assert not {'scipy', 'numba'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
