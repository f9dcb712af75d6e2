"""The matrix exponential, Lyapunov equations and convolution."""

import numpy as np
import pytest
from scipy import linalg, signal

from ppl import grad
from tests.solvers.checks import assert_matches

RANDOM = np.random.default_rng(0).standard_normal((20, 20))


def test_expm_needs_no_python(monkeypatch):
    def f(x):
        rates = np.array([[-x[0], x[0], 0], [x[1], -x[1] - 50, 50], [0, 0, 0]])
        many = [linalg.expm(rates * t) for t in (0.0, 1e-3, 0.5, 20.0)]
        return [many, linalg.expm(x[0] * RANDOM[:9, :9]), linalg.expm(x[None, :1])]

    monkeypatch.setattr("ppl.compiler.emission.schedule.call_python", None)
    assert_matches(f, f, [0.4, 1.3], tolerance=1e-7)


def test_a_tiny_entry_of_expm_keeps_its_digits_and_its_slope():
    slope = grad(lambda k: np.log(linalg.expm(np.array([[-k, k], [0, 0]]) * 60)[0, 0]))(2.0)
    assert slope == pytest.approx(-60, rel=1e-10)


@pytest.mark.parametrize("n", [1, 3, 20])
def test_lyapunov(n):
    def f(x):
        return linalg.solve_discrete_lyapunov(
            x[0] * RANDOM[:n, :n], np.eye(n) + x[1] * RANDOM[n - 1, :n]
        )

    assert_matches(f, f, [0.15, 0.3])


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolve(mode):
    def f(x):
        return [
            signal.convolve(x, RANDOM[0, :7], mode),
            signal.fftconvolve(RANDOM[0, :7] * x[0], x, mode),
            signal.convolve(RANDOM[:4, :5], x.reshape(2, 2), mode, "direct"),
        ]

    assert_matches(f, f, RANDOM[1, :4], tolerance=1e-9)
