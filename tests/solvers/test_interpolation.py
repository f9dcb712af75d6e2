"""Interpolants give SciPy's values, with parameters in their values or in their arguments."""

import numpy as np
import pytest
from scipy import interpolate as si

from ppl import ModelError, grad
from tests.solvers.checks import assert_matches

KNOTS = np.array([0.0, 0.7, 1.5, 2.0, 3.2, 4.0])
VALUES = np.array([0.3, 1.0, 1.4, 0.2, -0.9, -1.0])
INSIDE, AROUND = np.array([[0.1, 1.9], [2.5, 3.9]]), np.array([-0.5, 0.9, 3.3, 4.6])
PADDED = np.r_[0, 0, 0, 0, 1.5, 2, 4, 4, 4, 4]


def pair(y):
    return np.stack([y, y**2])


CURVES = {
    "cubic": lambda y: si.CubicSpline(KNOTS, y),
    "cubic, with ends": lambda y: si.CubicSpline(KNOTS, y, bc_type=((1, y[2]), "natural")),
    "periodic": lambda y: si.CubicSpline(KNOTS, np.r_[y[:-1], y[0]], bc_type="periodic"),
    "two curves": lambda y: si.CubicSpline(KNOTS, pair(y), axis=1),
    "derivative": lambda y: si.CubicSpline(KNOTS, y).derivative(2),
    "antiderivative": lambda y: si.PchipInterpolator(KNOTS, y).antiderivative(),
    "pchip": lambda y: si.PchipInterpolator(KNOTS, pair(y), axis=-1),
    "bspline": lambda y: si.BSpline(PADDED, y, 3),
    "two bsplines": lambda y: si.make_interp_spline(KNOTS, pair(y), 2, axis=1),
    "linear": lambda y: si.interp1d(KNOTS[::-1], pair(y), fill_value="extrapolate"),
    **{
        kind: lambda y, kind=kind: si.interp1d(
            KNOTS, y, kind, bounds_error=False, fill_value=(2, 3)
        )
        for kind in ("nearest", "previous", "next", "zero", "cubic")
    },
    "grid": lambda y: si.RegularGridInterpolator([KNOTS], y, bounds_error=False, fill_value=None),
}


@pytest.mark.parametrize("name", CURVES)
def test_an_interpolant_built_inside_or_outside(name):
    fixed, places = CURVES[name](VALUES), AROUND if name == "grid" else INSIDE

    def f(x):
        curve = CURVES[name](x[1:])
        return [fixed(AROUND * x[0]), curve(places), curve(AROUND * x[0])]

    assert_matches(f, f, np.r_[1.01, VALUES], "reverse" if name in ("next", "zero") else "compiled")


@pytest.mark.parametrize("ext", [0, 1, 3])
def test_fitpacks_splines(ext):
    spline, tck = si.UnivariateSpline(KNOTS, VALUES, s=0, ext=ext), si.splrep(KNOTS, VALUES)

    def f(x):
        return [spline(AROUND * x[0]), si.splev(INSIDE * x[0], tck, 1, ext)]

    assert_matches(f, f, [1.01], "reverse")


def test_scalars_derivatives_and_integrals():
    fixed = CURVES["periodic"](VALUES)

    def f(x):
        return [fixed(x[0]), fixed(x[0], 1), fixed.integrate(-x[0], 9 * x[0])]

    assert_matches(f, f, [1.1])


@pytest.mark.parametrize("method", ["linear", "nearest"])
def test_a_grid_in_two_dimensions(method):
    grids, table = (KNOTS, np.array([3.0, 1.0, 0.0])), np.sin(np.arange(36)).reshape(6, 3, 2)
    fixed = si.RegularGridInterpolator(grids, table, method, bounds_error=False, fill_value=7)

    def f(x):
        own = si.RegularGridInterpolator(grids, table[..., 0] ** 2 * x[1], method)
        return [fixed((AROUND * x[0], x[1])), fixed(x), own(INSIDE * [1, 0.5] * x[0]), own((*x,))]

    assert_matches(f, f, [1.01, 2.2])


def test_out_of_bounds_rejects_the_point_and_moving_knots_are_refused():
    table = si.interp1d(KNOTS, VALUES)
    assert np.isnan(grad(lambda t: t * table(t), "reverse")(5.0))
    with pytest.raises(ModelError, match="the knots of CubicSpline"):
        grad(lambda s: si.CubicSpline(s * KNOTS, VALUES)(1.0))(1.0)
