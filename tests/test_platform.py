"""One model for each kind of machine code. `make aarch64` and `make python3.14` run these."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from ppl import NUTS, HalfNormal, LogDensity, MvNormal, Normal, model, sample

TIMES = np.linspace(0.1, 2, 40)
Y = np.exp(-TIMES) + np.random.default_rng(0).normal(0, 0.1, len(TIMES))


@model
def loop(y):
    rate = ~HalfNormal(1)
    level = 1.0
    for t in range(len(y)):
        level = level * np.exp(-rate / 20)
        y[t] = ~Normal(level, 0.1)


@model
def branch(y):
    rate = ~HalfNormal(1)
    if rate > 0.8:
        y = ~Normal(np.exp(-rate * TIMES), 0.1)
    else:
        y = ~Normal(1 / (1 + rate * TIMES), 0.1)


@model
def newton(y):
    rate = ~HalfNormal(1)
    root = 1 + rate
    while abs(root**2 - rate) > 1e-12:
        root = (root + rate / root) / 2
    y = ~Normal(np.exp(-(root**2) * TIMES), 0.1)


@model
def ode(y):
    rate = ~HalfNormal(1)
    path = solve_ivp(lambda t, x: -rate * x, (0, 2), [1.0], t_eval=TIMES, rtol=1e-9, atol=1e-9)
    y = ~Normal(path.y[0], 0.1)


@model
def blas(y):
    rate = ~HalfNormal(1)
    factor = np.exp(-rate * np.abs(TIMES[:, None] - TIMES)) / 100
    y = ~MvNormal(np.exp(-rate * TIMES), cov=factor @ factor.T + np.eye(len(y)) / 100)


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning", "error::ppl.ModelWarning")
@pytest.mark.parametrize("kind", [loop, branch, newton, ode, blas], ids=lambda kind: kind.__name__)
def test_machine_code_agrees_with_plain_runs_and_samples(kind):
    m, x = kind(Y), np.array([0.1])
    value, gradient = LogDensity(m, "compiled").value_and_grad(x)
    plain_value, differences = LogDensity(m, "finite").value_and_grad(x)
    assert value == pytest.approx(plain_value, rel=1e-7)
    assert gradient == pytest.approx(differences, rel=1e-3)
    trace = sample(m, NUTS(100), 100, chains=2, seed=0, ad="compiled")
    assert trace.posterior["rate"].mean() == pytest.approx(1, abs=0.15)
