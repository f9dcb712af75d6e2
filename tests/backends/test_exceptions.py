"""An `except` clause runs where it does in a plain run, or the function is not compiled."""

import contextlib
import math

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize

from ppl import MH, NUTS, ModelError, Normal, model, primitive, sample, value_and_grad
from ppl.backends import prepare
from ppl.tracing import resolve
from tests.backends.harness import assert_right

TABLE = np.array([1.0, 4.0, 9.0])


@primitive(derivative=lambda v: 0.5 / np.sqrt(v))
def solved_root(v):
    return scipy.optimize.brentq(lambda r: r * r - v, 0, 10, xtol=1e-14)


def strictly(f, v):
    with np.errstate(all="raise"):
        return f(v)


# Each raises its error at -0.6 and not at 0.7.
RAISING = {
    "sqrt": (math.sqrt, ValueError),
    "log": (math.log, Exception),
    "acos": (lambda v: math.acos(1 - v), (KeyError, ValueError)),
    "gamma": (lambda v: math.gamma(max(v, 0.0)), ValueError),
    "exp": (lambda v: math.exp(1500 * (0.7 - v) ** 4), OverflowError),
    "power": (lambda v: math.exp(400 * (0.7 - v) ** 2) ** 2, ArithmeticError),
    "quotient": (lambda v: 1 / max(0.0, v), ZeroDivisionError),
    "quotient of math": (lambda v: 1 / math.sqrt(max(v, 0.0)), ZeroDivisionError),
    "remainder": (lambda v: 3.0 % math.floor(v + 1.4), ZeroDivisionError),
    "item": (lambda v: 1 / np.maximum(v, 0).item(), ZeroDivisionError),
    "cholesky": (lambda v: np.linalg.cholesky(v * np.eye(2))[0, 0], np.linalg.LinAlgError),
    "inverse": (lambda v: scipy.linalg.inv(np.maximum(v, 0) * np.eye(2))[0, 0], ValueError),
    "index": (lambda v: v * TABLE[np.floor(3 - 2 * v).astype(int)], IndexError),
    "take": (lambda v: v * np.take(TABLE, np.floor(3 - 2 * v).astype(int)), LookupError),
    "errstate": (lambda v: strictly(np.log, v), FloatingPointError),
    "primitive": (solved_root, ValueError),
}
POINTS = np.array([[0.7], [-0.6]])


def by_clause(f, error, v):
    try:
        return f(v)
    except error:
        return v * v


def by_suppress(f, error, v):
    with contextlib.suppress(error):
        return f(v)
    return v * v


@contextlib.contextmanager
def ignoring():
    try:  # noqa: SIM105
        yield
    except ValueError:
        pass


def by_own_manager(f, error, v):
    with ignoring():
        return f(v)
    return v * v


CASES = [(by_clause, name) for name in RAISING] + [(by_suppress, "log"), (by_own_manager, "sqrt")]


@pytest.mark.parametrize(("catch", "name"), CASES)
def test_a_clause_that_depends_on_a_parameter(catch, name):
    def plain(x):
        return catch(*RAISING[name], x[0])

    def function(x):
        return resolve(plain)(x), []

    assert plain(POINTS[1]) == 0.36 != plain(POINTS[0])
    for ad in ("forward", "reverse", "finite"):
        assert_right(prepare(ad, function, POINTS[0]), plain, POINTS, ad)
    with pytest.raises(ModelError, match=r"test_exceptions.py, line \d+: whether an exception"):
        prepare("compiled", function, POINTS[0])


def test_a_clause_that_cannot_depend_on_one_is_compiled():
    def function(v):
        try:
            weight = math.sqrt(-1.0)
        except ValueError:
            weight = 2.0
        try:
            slope = math.exp(v) * {"a": 1}["b"]
        except KeyError:
            slope = math.exp(v)
        try:
            with np.errstate(all="ignore"):
                return weight * slope + np.sqrt(v) / v + np.sort(v * TABLE)[0]
        except Exception:
            return 0.0

    assert value_and_grad(function, "compiled")(1.0) == pytest.approx(
        (2 * math.e + 2, 2 * math.e + 0.5)
    )


@pytest.mark.parametrize("ad", ["forward", "reverse"])
def test_only_the_users_own_arithmetic_raises(ad):
    def function(v):
        return by_clause(lambda v: strictly(np.sinc, v), FloatingPointError, v)

    assert value_and_grad(function, ad)(0.0) == (1, 0)


@pytest.mark.parametrize("sampler", [NUTS(warmup=100), MH(warmup=100)], ids=["NUTS", "MH"])
@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning", "ignore:.*whether an exception")
def test_a_chain_goes_where_the_clause_runs(sampler):
    @model
    def hinge(y):
        x = ~Normal(0, 1)
        try:
            mean = math.sqrt(x)
        except ValueError:
            mean = 0.0
        y = ~Normal(mean, 100)

    trace = sample(hinge(0.0), sampler, draws=400, chains=1, seed=1, progress=False)
    # The effective size is above 50, so this allows three standard errors.
    assert (trace.posterior["x"] < 0).mean() == pytest.approx(0.5, abs=0.21)
