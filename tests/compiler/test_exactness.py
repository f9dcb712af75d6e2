"""Where a last digit, an overflow or a NaN matters, compiled code gives what NumPy gives."""

import math

import numpy as np
import pytest
from scipy import special

from ppl import Flat, LogDensity, Normal, grad, model
from ppl.backends import prepare
from ppl.compiler import Computation
from ppl.tracing import resolve

TRACED = ("forward", "reverse", "compiled")
rng = np.random.default_rng(0)
TIMES = np.sort(rng.uniform(1, 6, 21))
SCALES = rng.uniform(0.3, 3, 60)


def compiled_rows(f, rows):
    """Return a function's array for each row, by machine code and by NumPy."""
    rows = np.array(rows, float)
    with np.errstate(all="ignore"):
        program = Computation.of(lambda x: [resolve(f)(x)], [rows[0]]).map()
        return program(rows)[0], np.array([f(row) for row in rows])


def running(terms):
    total = 0.0
    for term in terms:
        total += term
    return total


# Each is zero in NumPy, in one entry at least.
CANCELLING = {
    "product": lambda a: a * TIMES - a * TIMES[0],
    "quotient": lambda a: TIMES / a - TIMES[0] / a,
    "share of the greatest": lambda a: 1 - a * TIMES / np.max(a * TIMES),
    "squared share": lambda a: 1 - (a * TIMES / (a * TIMES[-1])) ** 2,
    "exp": lambda a: np.exp(a * TIMES) - np.exp(a * TIMES[0]),
    "log": lambda a: np.log(a * TIMES) - np.log(a * TIMES[0]),
    "tanh": lambda a: np.tanh(TIMES / 9 * a) - np.tanh(TIMES[0] / 9 * a),
    "power": lambda a: TIMES**a - (TIMES[0] + 0 * a) ** a,
    "survival": lambda a: 1 - np.exp(TIMES[0] / a - TIMES / a),
    "square of a root": lambda a: np.sqrt(a * TIMES) ** 2 - np.sqrt(a * TIMES)[0] ** 2,
    "sum of equals": lambda a: np.sum(a * np.full(7, 1.1) * np.ones(7) - a * 1.1),
    "sum and its running total": lambda a: np.sum(a * TIMES[:7]) - np.cumsum(a * TIMES[:7])[-1],
    "loop": lambda a: running(a * t - a * t * 1 for t in TIMES),
    "factor of one": lambda a: -np.diff(np.cumprod(np.where(TIMES > 3, 1.0, TIMES * a / 10))),
    "products": lambda a: np.prod(a * TIMES[:9]) - np.prod(np.r_[1.0, a * TIMES[:9]]),
    "grid": lambda a: 7 * a - np.linspace(0.1, 7 * a, 11),
}


@pytest.mark.parametrize(
    ("name", "ad"), [*((name, "compiled") for name in CANCELLING), ("product", "jax")]
)
def test_a_difference_that_cancels_is_zero(name, ad):
    if ad == "jax":
        pytest.importorskip("jax")
    f = CANCELLING[name]
    backend = prepare(ad, lambda x: (np.min(np.sqrt(resolve(f)(x[0]))), []), np.ones(1))
    assert [backend(np.array([a]))[0] for a in SCALES] == [0] * len(SCALES)


def test_a_function_cancels_with_a_constant_of_the_library():
    floors = SCALES[:12] + 2
    at_floor = lambda x: [np.log(np.maximum(x, c)) - math.log(c) for c in floors]  # noqa: E731
    found, _ = compiled_rows(lambda x: np.stack(at_floor(x)), [np.linspace(0, 1, 9)])
    assert not found.any()


@pytest.mark.parametrize("ad", TRACED)
@pytest.mark.parametrize("root", [np.sqrt, np.cbrt, lambda v: v**0.3])
def test_a_root_of_what_is_always_zero_has_a_slope(root, ad):
    rest = TIMES[1:] - TIMES[0]
    expected = grad(lambda a: np.sum(root(a * rest)), "forward")(1.3)
    found = grad(lambda a: np.sum(root(a * TIMES - a * TIMES[0])), ad)(1.3)
    assert found == pytest.approx(expected, rel=1e-12)
    assert grad(root, ad)(0.0) == np.inf


WHOLE, HALVES = np.arange(1.0, 16), np.full(15, math.log(0.5))
# A function, its arguments, and the right values.
EXACT = {
    "exp2": (np.exp2, WHOLE - 5, [math.ldexp(1, k - 4) for k in range(15)]),
    "exp10": (special.exp10, WHOLE, [10**k for k in range(1, 16)]),
    "powers of 3": (lambda k: 3**k, 2 * WHOLE, [9**k for k in range(1, 16)]),
    "fifth powers": (lambda k: k**5, WHOLE, [k**5 for k in range(1, 16)]),
    "fourth roots": (lambda k: k**0.25, [k**4 for k in range(1, 16)], WHOLE),
    "log2": (np.log2, [2 ** (4 * k) for k in range(1, 16)], 4 * WHOLE),
    "log10": (np.log10, [10**k for k in range(1, 16)], WHOLE),
    "cbrt": (np.cbrt, [k**3 for k in range(1, 16)], WHOLE),
    "ldexp": (lambda x: np.ldexp(x, 1100), 2.0**-1000 * WHOLE, 2.0**100 * WHOLE),
    "logaddexp2": (lambda x: np.logaddexp2(x, x), WHOLE, WHOLE + 1),
    "factorial": (special.factorial, WHOLE, [math.factorial(k) for k in range(1, 16)]),
    "comb": (lambda k: special.comb(16, k), WHOLE, [math.comb(16, k) for k in range(1, 16)]),
    "round": (lambda x: np.round(x, -5), WHOLE * 100_001, WHOLE * 100_000),
    "floor_divide": (lambda x: x // 0.0, WHOLE, np.full(15, np.inf)),
    "interp": (lambda x: np.interp(x, [0, 49], [0, 49]), WHOLE, WHOLE),
    "log_softmax": (
        lambda x: special.log_softmax(0 * x + np.full((2, 1), 1e17), 0)[0],
        WHOLE,
        HALVES,
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_a_result_that_can_be_exact_is(name):
    f, x, expected = EXACT[name]
    np.testing.assert_array_equal(compiled_rows(f, [x])[0][0], expected)
    np.testing.assert_array_equal(compiled_rows(f, np.c_[x])[0].ravel(), expected)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.linspace(x[0], x[1], 8),
        lambda x: np.geomspace(x[0], x[1], 5)[[0, -1]],
        lambda x: np.quantile(x, [0.1, 0.5, 0.9]),
        lambda x: np.interp(1.0, [0, 0.3, 1], x[:3]),
        lambda x: np.gradient(x, 0.3),
        lambda x: np.cumprod(x),
        lambda x: np.mean(x),
        lambda x: math.fsum([1e17, *x[:2], -1e17]),
    ],
)
def test_array_functions_round_as_numpy_does(f):
    np.testing.assert_array_equal(*compiled_rows(f, SCALES.reshape(10, 6)))


OVERFLOWING = [
    (lambda x: np.log(np.exp(x[0])), (800, -800, 1.5)),
    (lambda x: np.sum(np.log(np.exp(x[0] * TIMES))), (200, -200)),
    (lambda x: np.exp(x[0]) * 0, (800,)),
    (lambda x: x[0] * 1e308 * 0.0625, (10,)),
    (lambda x: x[0] * 2 * 0.5 > 1.7e308, (1e308,)),
    (lambda x: np.sum(np.cos(x[0] * np.pi * np.arange(8)) * 1e308 * 4), (1,)),
    (lambda x: np.sum(np.sin(x[0] * TIMES) + 1e17 - 1e17), (1,)),
    (lambda x: np.sum(1e15 + np.arange(999) - x[0]), (1e15,)),
    (lambda x: running(t - x[0] for t in 1e15 + np.arange(99)), (1e15,)),
    (lambda x: np.sum(TIMES * 1e-310 / x[0]), (1e-310,)),
    (lambda x: 1 / (0 - x[0]), (0,)),
]


@pytest.mark.parametrize(("f", "points"), OVERFLOWING)
@np.errstate(all="ignore")
def test_no_simplification_hides_an_overflow_or_loses_digits(f, points):
    backend = prepare("compiled", lambda x: (resolve(f)(x), []), np.array([0.25]))
    for x in np.array(points, float)[:, None]:
        np.testing.assert_allclose(backend(x)[0], f(x), rtol=1e-12)


def test_an_infinite_scale_has_no_density():
    @model
    def improper(y):
        sigma = ~Flat(lower=0)
        y = ~Normal(0, sigma)

    assert LogDensity(improper(1.0), "compiled")([800.0]) == -np.inf
