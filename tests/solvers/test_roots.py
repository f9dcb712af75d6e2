"""SciPy's root finders: SciPy's own root, with the slope of the implicit function."""

import numpy as np
import pytest
from scipy import integrate, optimize, special

from ppl import ModelError, grad
from ppl.primitives.failures import counting_failures
from tests.backends.harness import prepared, weighted
from tests.solvers.checks import BACKENDS, assert_matches


def kepler(anomaly, eccentricity, mean):
    return anomaly - eccentricity * np.sin(anomaly) - mean


def equilibrium(z, x):
    return [z[0] ** 2 + z[1] ** 2 - 4 * x[1], np.exp(z[0]) * x[0] - z[1]]


FINDERS = {
    "brentq": lambda x: optimize.brentq(kepler, -10, 10 * x[0], args=(x[0], x[1])),
    "bisect": lambda x: optimize.bisect(lambda a: kepler(a, *x), 10, -10, xtol=1e-14),
    "a chosen root": lambda x: optimize.brentq(lambda a: np.sin(a) - x[0], 0, 14.5),
    "secant": lambda x: optimize.newton(lambda a: a**2 - x[0], 0.0, maxiter=200),
    "newton": lambda x: optimize.newton(kepler, x[1], lambda a, e, m: 1 - e * np.cos(a), (*x,)),
    "arrays": lambda x: optimize.newton(kepler, np.ones(9), args=(x[0], x[1] * np.arange(9) / 4)),
    "root_scalar": lambda x: optimize.root_scalar(kepler, (*x,), bracket=[0, 5]).root,
    "root_scalar, open": lambda x: optimize.root_scalar(kepler, (*x,), x0=1.0).root,
    "fsolve": lambda x: optimize.fsolve(equilibrium, [1, 1], x, xtol=1e-13),
    "fsolve, a scalar": lambda x: optimize.fsolve(lambda a: np.arctan(a - x[1]) - x[0], 9)[0],
    "root": lambda x: optimize.root(equilibrium, [1, 1], args=(x,), tol=1e-13).x,
    "in a loop": lambda x: [optimize.brentq(kepler, -9, 9, (x[0], x[1] * t)) for t in range(6)],
    "nested": lambda x: optimize.brentq(
        lambda m: optimize.brentq(kepler, -9, 9, (x[0], m)) - x[1], -5, 5
    ),
}


@pytest.mark.parametrize("name", FINDERS)
def test_the_root_is_scipys(name):
    assert_matches(FINDERS[name], FINDERS[name], [0.6, 1.1], tolerance=1e-7, step=1e-3)


@pytest.mark.parametrize("ad", BACKENDS[1:])
@pytest.mark.parametrize("name", ["brentq", "fsolve"])
def test_every_backend_agrees(name, ad):
    assert_matches(FINDERS[name], FINDERS[name], [0.6, 1.1], ad, tolerance=1e-7, step=1e-3)


def test_a_root_has_a_second_derivative():
    w = special.lambertw(2.0).real
    curvature = grad(grad(lambda z: optimize.brentq(lambda v: v * np.exp(v) - z, 0, 5)))(2.0)
    assert curvature == pytest.approx(-(w**2) * (w + 2) / (4 * (1 + w) ** 3))


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda x: optimize.brentq(lambda a: a**2 - x[0], 0, 9), "brentq found no change of sign"),
        (
            lambda x: optimize.bisect(lambda a: a + np.sign(a) * (x[0] < 0), -1, 2),
            "bisect found no root",
        ),
        (lambda x: optimize.newton(lambda a: a**2 - x[0], 2.0), "newton did not converge"),
        (lambda x: optimize.fsolve(lambda a: a**2 - x[0], 2.0), "fsolve did not converge"),
    ],
)
def test_no_root_gives_nan_and_is_counted(f, reason):
    backend = prepared(f, "compiled", np.ones(1))
    with counting_failures() as counts:
        assert np.isnan(backend(-np.ones(1))[0])
    assert [failure.reason for failure in counts] == [reason]


def test_solvers_in_an_arm_that_is_not_taken_do_not_fail():
    def f(x):
        if x[0] < 0:
            return x[0]
        root = optimize.brentq(lambda a: a**2 - x[0], 0, 9)
        area = integrate.quad(lambda t: t ** (x[0] - 1), 0, 1)[0]
        return root + area + integrate.solve_ivp(lambda t, y: -x[0] * y**2, (0, 1), [1.0]).y[0, -1]

    backend = prepared(f, "compiled", np.ones(1))
    with counting_failures() as counts:
        slopes = [backend(np.array([x]))[1][0] / weighted(1.0) for x in (-2.0, 4.0)]
    assert slopes == pytest.approx([1, 1 / 4 - 1 / 16 - 1 / 25]) and not counts


def test_a_callback_is_refused_by_name():
    with pytest.raises(ModelError, match="callback="):
        grad(lambda k: optimize.root(lambda a, k: a - k, 1.0, k, callback=print).x[0])(0.5)
