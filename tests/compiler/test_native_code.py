"""Machine code at the sizes where it changes strategy, and what keeps it safe."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from distributions.special import solve_triangular
from ppl import Beta, ModelError, ModelWarning, grad, value_and_grad
from ppl.backends import prepare
from ppl.compiler import machine
from ppl.compiler.emission import matrices
from ppl.tracing import limits
from samplers import host
from tests.compiler.checks import assert_agrees, prepared
from tests.compiler.programs import Program

rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        (40, 3, 1),
        (3, 40, 1),
        (60, 50, 1),
        (300, 200, 1),
        (1, 300, 200),
        (5, 6, 7),
        (30, 25, 20),
        (13, 5, 9),
        (9, 30, 75),
        (70, 40, 5),
        (3, 200, 90),
    ],
)
def test_products(m, k, n):
    a, b, weights = rng.normal(size=(m, k)), rng.normal(size=(k, n)), rng.normal(size=(2, m, n))
    ids, stack = rng.integers(9, size=(k, m)), rng.integers(9, size=(2, k, n))

    def f(x):
        left, right = np.sin(x[ids]).T, np.cos(x[stack])
        return np.sum(np.tanh((a @ right[0] + left @ b + left @ right) / k) * weights)

    assert_agrees(f, 9)


@pytest.mark.parametrize(("n", "k"), [(1, 1), (3, 1), (5, 21), (30, 1), (30, 4), (26, 41)])
def test_factorisations(n, k):
    points, right = rng.normal(size=(2, n, 1)), rng.normal(size=(n, k))

    def f(x):
        factor = np.linalg.cholesky(
            np.exp(x[0] - (points - points.mT) ** 2) + np.eye(n) * (1 + x[1])
        )
        solved = solve_triangular(factor, right * x[2]) + solve_triangular(
            factor[0], right, transpose=True
        )
        return np.sum(np.sin(solved))

    compiled = assert_agrees(f, 3)
    assert np.isnan(compiled(np.array([0.0, -9.0, 1.0]))[0])


@pytest.mark.parametrize("run", [1, 7, 50])
def test_scatters_over_sorted_groups(run):
    groups = np.repeat(np.arange(30), rng.integers(1, 2 * run + 1, size=30))
    weights = rng.normal(size=len(groups))
    assert_agrees(lambda x: np.sum(np.sin(x[groups] * weights)), 30)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("missing", [("avx512",), ("avx", "fma", "f16c", "vaes", "vpclmul")])
def test_hosts_with_narrower_vectors(missing, monkeypatch):
    features = {name: on and not name.startswith(missing) for name, on in host.features().items()}
    # Only the choice of width sees it, since the code generator is kept for later tests.
    narrower = SimpleNamespace(**vars(host) | {"features": lambda: features})
    monkeypatch.setattr(machine, "host", narrower)
    for seed in range(4):
        program = Program(seed)
        assert_agrees(program.f, program.dim, rel=1e-8)


def test_an_index_out_of_range_gives_nan_and_touches_nothing():
    def f(x, index):
        return np.sum(x.reshape(2, 2)[index, 1] ** 2), []

    compiled = prepare("compiled", f, np.zeros(4), np.array([0, 1]))
    value, gradient = compiled(np.arange(4.0), np.array([-1, 0]))
    assert (value, list(gradient)) == (10, [0, 2, 0, 6])
    for bad in (2, -3, 10**15):
        assert np.isnan(compiled(np.arange(4.0), np.array([bad, 0]))[0])
    with pytest.raises(ValueError, match="shapes"):
        compiled(np.zeros(3), np.array([0, 1]))


def test_threads_share_one_function():
    weights = rng.normal(size=5000)
    compiled = prepared(lambda x: np.sum(np.cumsum(np.sin(x[0] * weights))), 1)
    points = rng.normal(size=(200, 1))
    with ThreadPoolExecutor(4) as pool:
        assert [value for value, _ in pool.map(compiled, points)] == [
            compiled(x)[0] for x in points
        ]


def test_a_quotient_that_is_rounded_is_exact():
    multiples = 49.0 * np.arange(1, 21)
    assert prepared(lambda x: np.sum(np.floor(multiples / x[0])), 1)(np.array([49.0]))[0] == 210


def test_a_changed_closure_is_seen():
    weights = np.ones(3)
    gradient = grad(lambda x: np.sum(weights * x), ad="compiled")
    assert list(gradient(np.zeros(3))) == [1, 1, 1]
    weights[1] = 5
    assert list(gradient(np.zeros(3))) == [1, 5, 1]


def test_a_function_that_changes_by_itself_is_refused():
    counter = itertools.count(1)
    with pytest.raises(ModelError, match="another value each time"):
        prepared(lambda x: x[0] * next(counter), 1)


@pytest.mark.parametrize("ad", ["compiled", "reverse"])
@pytest.mark.parametrize("limit", ["MAX_OPERATIONS", "MAX_NUMBERS"])
def test_a_runaway_loop_is_refused(ad, limit, monkeypatch):
    def runaway(x):
        while True:
            x = np.sin(x)

    monkeypatch.setattr(limits, limit, 1000)
    with pytest.raises(ModelError, match=r"(?s)test_native_code.py, line \d+.*never ends"):
        grad(runaway, ad=ad)(np.ones(5))


@pytest.mark.filterwarnings("ignore::ppl.ModelWarning")
@pytest.mark.parametrize("ad", ["auto", "compiled", "forward", "reverse"])
def test_a_traced_run_that_differs_from_a_plain_one_is_refused(ad):
    def two_faced(x):
        return x * (1 if "traced" in repr(x) else 2)

    with pytest.raises(ModelError, match="6.0 in plain NumPy but 3.0"):
        grad(two_faced, ad=ad)(3.0)


@pytest.mark.parametrize("ad", ["forward", "reverse", "compiled"])
@pytest.mark.parametrize(
    "unselected",
    [
        lambda x: np.log(-(x**2)) @ x,
        lambda x: np.sum(solve_triangular(np.linalg.cholesky(-np.outer(x, x)), x[:, None])),
    ],
)
def test_failed_linear_algebra_in_an_unselected_arm_does_no_harm(unselected, ad):
    gradient = grad(lambda x: np.where(x[0] > 100, unselected(x), x[1]), ad=ad)
    assert list(gradient(np.array([0.3, 0.7, -0.4]))) == [0, 1, 0]


def test_auto_falls_back_where_only_a_recording_loses_a_value():
    with pytest.warns(ModelWarning, match=r"test_native_code.py, line \d+.*cannot be recorded"):
        assert grad(lambda x: x * float(np.floor(x)))(2.5) == 2


@pytest.mark.parametrize("ad", ["compiled", "reverse"])
def test_rounding_in_the_traced_formula_is_no_disagreement(ad):
    value, _ = value_and_grad(lambda p: Beta(1e11 * p, 1e11 * (1 - p)).logpdf(0.3), ad=ad)(0.3)
    assert value == pytest.approx(Beta(3e10, 7e10).logpdf(0.3), abs=0.01)


def test_auto_falls_back_where_only_the_compiled_order_overflows():
    huge = np.linspace(1e307, 2e307, 40)
    with pytest.warns(ModelWarning, match="in plain NumPy but inf"):
        value, _ = value_and_grad(lambda x: np.sum(huge * np.cos(huge / 1e308 * x) / (1e307 * x)))(
            1.0
        )
    assert value == pytest.approx(np.sum(huge / 1e307 * np.cos(huge / 1e308)))


def test_a_blas_with_wider_integers_is_not_called(monkeypatch):
    name = matrices.capsule_name
    monkeypatch.setattr(matrices, "capsule_name", lambda c: name(c).replace(b"int ", b"int64_t "))
    with pytest.warns(ModelWarning, match="int64_t and not 32-bit integers"):
        assert grad(lambda x: np.linalg.solve(x * np.eye(4), np.ones(4))[0])(2.0) == -0.25
