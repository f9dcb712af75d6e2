"""`@primitive`: one rule serves every backend, and a faulty one is named."""

import math

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize

import ppl
from ppl import ModelError, grad, primitive
from tests.backends.harness import BACKENDS, conforms

POINTS = np.random.default_rng(0).uniform(-1, 1, (2, 6))
tracing_backends = pytest.mark.parametrize("ad", ["forward", "reverse", "compiled"])


@primitive(derivative=lambda x, power=2: math.cos(x**power))
def integral(x, power=2):
    """Takes one number only, so a backend must never hand it a loop's worth."""
    return scipy.integrate.quad(lambda t: math.cos(t**power), 0, float(x))[0]


@primitive(derivative=lambda x, rates: rates * np.exp(rates * x))
def growth(x, rates):
    assert type(rates) is np.ndarray
    return np.exp(rates * np.asarray(x))


def solve_vjp(cotangent, output, matrix, b, method):
    adjoint = np.linalg.solve(matrix.T, cotangent)
    return -np.outer(adjoint, output), adjoint, None


@primitive(vjp=solve_vjp)
def solve(matrix, b, method):
    return {"lu": np.linalg.solve}[method](np.asarray(matrix), np.asarray(b))


@primitive(vjp=lambda cotangent, root, a: cotangent / (3 * root**2 + 1))
def cubic_root(a):
    return scipy.optimize.brentq(lambda t: t**3 + t - a, -9, 9, xtol=1e-15)


@primitive(vjp=lambda cotangent, output, x, index: (np.bincount(index, cotangent, len(x)), None))
def pick(x, index):
    return np.asarray(x)[index]


def recurrence(x):
    state = x[:2]
    for _ in range(12):
        state = solve(3 * np.eye(2) + x[2:].reshape(2, 2), state + cubic_root(state[0]), "lu")
    return state


CASES = {
    "scalar": lambda x: [integral(x[0]), integral(x[1], 3), integral(x[2], power=1)],
    "scalar in a loop": lambda x: [integral(v * x[0]) for v in np.linspace(0, 1, 12)],
    "broadcasting": lambda x: [growth(x, np.arange(6.0)), growth(x[0], np.ones((2, 3)))],
    "broadcasting in a loop": lambda x: [growth(v, np.arange(3.0) * i) for i, v in enumerate(x)],
    "several arguments": lambda x: solve(3 * np.eye(2) + x[2:].reshape(2, 2), [x[0], 1.0], "lu"),
    "one constant": lambda x: [solve(np.diag([2.0, i + 1]), x[:2] * x[i], "lu") for i in range(6)],
    "integers": lambda x: [pick(x, np.array([0, 0, 3])), pick(x, np.argsort(x)[:2])],
    "recurrence": recurrence,
}


@pytest.mark.parametrize("ad", BACKENDS)
@pytest.mark.parametrize("name", CASES)
def test_one_rule_serves_every_backend(name, ad):
    conforms(CASES[name], ad, POINTS)


@tracing_backends
def test_an_unselected_nan_does_no_harm(ad):
    root = primitive(vjp=lambda cotangent, y, x: cotangent / (2 * y))(np.sqrt)
    assert grad(lambda x: np.where(x > 0, root(x), x), ad)(-1.0) == 1


FAULTS = {
    "returned 2 cotangents for 1": primitive(vjp=lambda c, y, x: (c, c))(np.exp),
    "returned None for argument 1": primitive(vjp=lambda c, y, x: [None])(np.exp),
    r"returned shape \(2,\)": primitive(vjp=lambda c, y, x: c[:2])(np.exp),
    "not elementwise": primitive(derivative=np.ones_like)(np.sum),
    "its derivative has": primitive(derivative=lambda x: x[:2])(np.exp),
    "one real number or array": primitive(derivative=np.exp)(lambda x: (x, x)),
    "no rule for one of the arguments": lambda x: growth(1.0, x),
    "not among its arguments": lambda x: primitive(derivative=np.exp)(lambda v: v * x)(x),
    "second derivative": lambda x: grad(integral)(x[0]),
}


@tracing_backends
@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_rule_is_named(message, ad):
    with pytest.raises(ModelError, match=rf"test_custom.py, line \d+: .*{message}"):
        grad(lambda x: np.sum(FAULTS[message](x)), ad)(np.ones(3))


@pytest.mark.parametrize("ad", BACKENDS)
def test_an_exception_in_the_code_reaches_the_caller(ad):
    slope = grad(lambda a: cubic_root(a), ad)
    assert slope(2.0) == pytest.approx(0.25)
    with pytest.raises(ValueError, match="different signs"):
        slope(1e6)


def test_exactly_one_rule_is_needed():
    with pytest.raises(TypeError, match="exactly one"):
        primitive()


def test_chains_on_threads_sample_through_a_primitive_in_a_loop():
    @primitive(derivative=lambda x: 2.0)
    def double(x):
        return 2 * float(x)

    @ppl.model
    def doubled(y):
        mu = ~ppl.Normal(0, 1)
        for i in range(len(y)):
            y[i] = ~ppl.Normal(double(mu + i), 1)

    m = doubled(2.0 * np.arange(6) + 1)
    trace = ppl.sample(m, draws=500, chains=2, cores=2, seed=0, ad="compiled")
    # The posterior is Normal(0.48, 0.2); this is five standard errors.
    assert float(trace.posterior["mu"].mean()) == pytest.approx(0.48, abs=0.05)
