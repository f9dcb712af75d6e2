"""Quadrature, against closed forms and against SciPy."""

import math

import numpy as np
import pytest
from numpy import inf
from scipy import special
from scipy.integrate import dblquad, fixed_quad, quad, simpson

from ppl import ModelError, grad
from ppl.primitives.failures import counting_failures
from tests.backends.harness import prepared
from tests.solvers.checks import BACKENDS, assert_matches


def binned(rate, edges):
    total = 0.0
    for i in range(len(edges) - 1):
        total += quad(lambda t: np.exp(-rate * t), edges[i], edges[i + 1])[0]
    return total


INTEGRALS = {
    "limits": (
        lambda x: quad(lambda t, k: math.cos(k * t), x[1], -3 * x[1], args=x[0])[0],
        lambda x: -(np.sin(3 * x[0] * x[1]) + np.sin(x[0] * x[1])) / x[0],
    ),
    "a pole and an infinite end": (
        lambda x: quad(lambda t: t ** (x[0] - 1) * np.exp(-x[1] * t), 0, inf)[0],
        lambda x: special.gamma(x[0]) / x[1] ** x[0],
    ),
    "the whole line": (
        lambda x: quad(lambda t: np.exp(-x[0] * (t - 20 * x[1]) ** 2), -inf, inf)[0],
        lambda x: np.sqrt(np.pi / x[0]),
    ),
    "a heavy tail": (
        lambda x: quad(lambda t: (-t) ** (-1 - x[0]), -inf, -x[1])[0],
        lambda x: x[1] ** -x[0] / x[0],
    ),
    "a pole that moves": (
        lambda x: quad(lambda t: t / np.sqrt(x[1] ** 2 - t**2), x[0], x[1])[0],
        lambda x: np.sqrt(x[1] ** 2 - x[0] ** 2),
    ),
    "a jump and a kink that move": (
        lambda x: quad(lambda t: np.where(t < x[0], t, 3.0) + abs(t - x[1]), 0, 2)[0],
        lambda x: x[0] ** 2 / 2 + 3 * (2 - x[0]) + (x[1] ** 2 + (2 - x[1]) ** 2) / 2,
    ),
    "steep poles": (
        lambda x: quad(lambda t: t ** (-1.2 * x[0]) * (1 - t) ** (-x[1] / 4), 0, 1)[0],
        lambda x: special.beta(1 - 1.2 * x[0], 1 - x[1] / 4),
    ),
    "an open last bin": (
        lambda x: [binned(x[0], np.r_[0:10, inf])],
        lambda x: [1 / x[0]],
    ),
    "a peak that SciPy misses": (
        lambda x: quad(lambda t: t * np.exp(-((t - 80 * x[0]) ** 2)), -inf, inf)[0],
        lambda x: 80 * x[0] * np.sqrt(np.pi),
    ),
    "points": (
        lambda x: quad(lambda t: x[1] / np.sqrt(abs(t - x[0])), 0, 2, points=[x[0]])[0],
        lambda x: 2 * x[1] * (np.sqrt(x[0]) + np.sqrt(2 - x[0])),
    ),
    "in a loop": (
        lambda x: [quad(lambda t: np.exp(x[0] * t), 0, end)[0] for end in range(6)],
        lambda x: list(np.expm1(x[0] * np.arange(6)) / x[0]),
    ),
    "nested": (
        lambda x: dblquad(lambda t, s: x[0] * s * t, 0, x[1], 0, lambda s: s)[0],
        lambda x: x[0] * x[1] ** 4 / 8,
    ),
}


@pytest.mark.parametrize("name", INTEGRALS)
def test_quad_gives_the_closed_form(name):
    assert_matches(*INTEGRALS[name], [0.6, 1.1], tolerance=1e-8)


@pytest.mark.parametrize("ad", BACKENDS[1:])
def test_every_backend_agrees(ad):
    assert_matches(*INTEGRALS["limits"], [0.6, 1.1], ad, tolerance=1e-8)


def test_fixed_rules_are_scipys():
    def f(x):
        grids = [np.linspace(0, 1, n) ** 2 * x[1] for n in (2, 7, 8)]
        return [
            fixed_quad(lambda t, k: np.sin(k * t), 0, x[1], args=(x[0],), n=4)[0],
            simpson(np.exp(x * np.arange(6)[:, None]), dx=x[0], axis=0),
            *(simpson(np.sin(x[0] * grid), x=grid) for grid in grids),
        ]

    assert_matches(f, f, [0.6, 1.1], tolerance=1e-9)


def test_a_divergent_integral_gives_nan_and_is_counted():
    backend = prepared(lambda x: quad(lambda t: t ** x[0], 0, 1)[0], "compiled", np.ones(1))
    with counting_failures() as counts:
        assert np.isnan([backend(np.array([power]))[0] for power in (-1.0, -1.5)]).all()
    assert [(failure.reason, n) for failure, n in counts.items()] == [("quad did not converge", 2)]


def test_a_weight_is_refused_by_name():
    with pytest.raises(ModelError, match="weight="):
        grad(lambda k: quad(lambda t: k * t, 0, 1, weight="cos", wvar=2)[0])(0.5)
