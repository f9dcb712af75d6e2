"""Interpolants, with parameters in their values or in their arguments.

A spline is linear in its values. So SciPy itself, given each unit vector, supplies the weights.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import interpolate

from ppl.scipy_rules.functions import floats
from ppl.scipy_rules.piecewise import Piecewise
from ppl.tracing.array import is_live, plain_of
from ppl.tracing.functions.indexing import take
from ppl.tracing.registry import implements
from ppl.tracing.runs import refuse_unknown

_DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}
# For each kind of step, which way a tie goes.
_STEPS: dict[str, Any] = {
    "nearest": "left",
    "nearest-up": "right",
    "previous": "right",
    "next": "left",
}


def _knots(name: str, x: Any) -> np.ndarray:
    if is_live(x):
        refuse_unknown(f"the knots of {name}")
    return np.asarray(plain_of(x), float)


def _rows(y: Any, axis: int) -> tuple[Any, int]:
    """Return the values with a row for each knot, and the axis that the rows came from."""
    y = floats(y)
    return np.moveaxis(y, axis, 0), axis % y.ndim


def _combined(basis: Piecewise, values: Any, axis: int) -> Piecewise:
    """Weigh by `values` the curves that stand side by side in `basis`."""
    return Piecewise(np.tensordot(basis.c, values, 1), basis.x, basis.extrapolate, axis)


def _of_ppoly(curve: object) -> Piecewise:
    if not isinstance(curve, interpolate.PPoly) or curve.x[0] > curve.x[-1]:
        refuse_unknown(f"this kind of {type(curve).__name__}")
    return Piecewise(curve.c, curve.x, curve.extrapolate, curve.axis)


def _of_bspline(spline: Any) -> Piecewise:
    t, k = np.asarray(spline.t), spline.k
    breaks = np.unique(t[k : len(t) - k])
    rows = [spline(breaks[:-1], nu) / math.factorial(nu) for nu in range(k, -1, -1)]
    return Piecewise(
        np.moveaxis(np.array(rows), 1 + spline.axis, 1), breaks, spline.extrapolate, spline.axis
    )


implements("scipy.interpolate.PPoly")(
    lambda c, x, extrapolate=None: Piecewise(c, _knots("PPoly", x), extrapolate)
)
implements("scipy.interpolate.PPoly.__call__")(
    lambda curve, x, nu=0, extrapolate=None: _of_ppoly(curve)(x, nu, extrapolate)
)
implements("scipy.interpolate.PPoly.integrate")(
    lambda curve, a, b, extrapolate=None: _of_ppoly(curve).integrate(a, b, extrapolate)
)
implements("scipy.interpolate.BSpline.__call__")(
    lambda spline, x, nu=0, extrapolate=None: _of_bspline(spline)(x, nu, extrapolate)
)


@implements("scipy.interpolate.splev")
def splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    """Beyond the knots, `ext` chooses the polynomial, zero, NaN, or the value at the end."""
    t, c, k = tck.tck if isinstance(tck, interpolate.BSpline) else tck
    if np.ndim(floats(c)) != 1:
        refuse_unknown("splev with several curves")
    curve, x = bspline(t, c, k), floats(x)
    inside = np.clip(x, curve.x[0], curve.x[-1])
    values = curve(inside if ext else x, der)
    return np.where(x == inside, values, 0.0 if ext == 1 else np.nan)[()] if 0 < ext < 3 else values


@implements("scipy.interpolate.UnivariateSpline.__call__")
def _call_univariate(spline: Any, x: Any, nu: int = 0, ext: Any = None) -> Any:
    names = {"extrapolate": 0, "zeros": 1, "raise": 2, "const": 3, None: spline.ext}
    return splev(x, spline._eval_args, nu, names.get(ext, ext))


@implements("scipy.interpolate.BSpline")
def bspline(t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> Piecewise:
    t, (c, axis) = _knots("BSpline", t), _rows(c, axis)
    count = len(t) - k - 1
    basis = interpolate.BSpline(t, np.eye(count), k, extrapolate)
    return _combined(_of_bspline(basis), c[:count], axis)


@implements("scipy.interpolate.make_interp_spline")
def make_interp_spline(
    x: Any, y: Any, k: int = 3, t: Any = None, *, bc_type: Any = None, axis: int = 0
) -> Piecewise:
    x, (y, axis) = _knots("make_interp_spline", x), _rows(y, axis)
    if bc_type not in (None, "not-a-knot", "natural", "clamped"):
        refuse_unknown(f"make_interp_spline with bc_type={bc_type!r}")
    basis = interpolate.make_interp_spline(x, np.eye(len(x)), k, t, bc_type)
    return _combined(_of_bspline(basis), y, axis)


@implements("scipy.interpolate.CubicSpline")
def cubic_spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Piecewise:
    x, (y, axis) = _knots("CubicSpline", x), _rows(y, axis)
    # The two derivatives that may be given at the ends are two more values.
    unit, given = np.eye(len(x) + 2), [np.zeros(y.shape[1:])] * 2
    if bc_type == "periodic":
        unit[len(x) - 1] = unit[0]
    elif not isinstance(bc_type, str):
        given = [
            zero + (0.0 if isinstance(end, str) else floats(end[1]))
            for zero, end in zip(given, bc_type, strict=True)
        ]
        bc_type = [
            end if isinstance(end, str) else (end[0], row)
            for end, row in zip(bc_type, unit[-2:], strict=True)
        ]
    basis = interpolate.CubicSpline(x, unit[:-2], 0, bc_type, extrapolate)
    return _combined(_of_ppoly(basis), np.concatenate([y, floats(given)]), axis)


@implements("scipy.interpolate.CubicHermiteSpline")
def hermite_spline(x: Any, y: Any, dydx: Any, axis: int = 0, extrapolate: Any = None) -> Piecewise:
    (y, _), (slopes, axis) = _rows(y, axis), _rows(dydx, axis)
    h, chords = _chords(x, y)
    bend = (slopes[:-1] + slopes[1:] - 2 * chords) / h
    rows = [bend / h, (chords - slopes[:-1]) / h - bend, slopes[:-1], y[:-1]]
    return Piecewise(rows, x, extrapolate, axis)


def _chords(x: Any, y: Any) -> tuple[Any, Any]:
    """Return the pieces' widths, which are NaN unless positive, and their mean slopes."""
    h = np.diff(floats(x)).reshape(-1, *[1] * (y.ndim - 1))
    h = np.where(h > 0, h, np.nan)
    return h, np.diff(y, axis=0) / h


@implements("scipy.interpolate.PchipInterpolator")
def pchip(x: Any, y: Any, axis: int = 0, extrapolate: Any = None) -> Piecewise:
    """Fritsch and Butland's slopes: a harmonic mean of the chords, and zero at a turn."""
    rows, axis = _rows(y, axis)
    h, m = _chords(x, rows)
    if len(m) == 1:
        slopes = np.concatenate([m, m])
    else:
        left, right, product = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1], m[:-1] * m[1:]
        inner = np.where(product > 0, (left + right) * product / (left * m[1:] + right * m[:-1]), 0)
        slopes = np.concatenate([_end_slope(h, m), inner, _end_slope(h[::-1], m[::-1])])
    return hermite_spline(x, y, np.moveaxis(slopes, 0, axis), axis, extrapolate)


def _end_slope(h: Any, m: Any) -> Any:
    slope = ((2 * h[0] + h[1]) * m[0] - h[0] * m[1]) / (h[0] + h[1])
    overshoots = (np.sign(m[0]) != np.sign(m[1])) & (abs(slope) > 3 * abs(m[0]))
    slope = np.where(np.sign(slope) != np.sign(m[0]), 0.0, np.where(overshoots, 3 * m[0], slope))
    return np.reshape(slope, (1, *m.shape[1:]))


@implements("scipy.interpolate.interp1d")
def interp1d(
    x: Any,
    y: Any,
    kind: Any = "linear",
    axis: int = -1,
    copy: bool = True,
    bounds_error: bool | None = None,
    fill_value: Any = np.nan,
    assume_sorted: bool = False,
) -> Callable[[Any], Any]:
    """Where SciPy would raise for an argument out of bounds, the value is NaN."""
    x, (y, axis) = floats(x), _rows(y, axis)
    order = np.arange(len(x)) if assume_sorted else np.argsort(x, kind="stable")
    x, y = take(x, order), take(y, order, 0)
    curve = _curve_of_kind(x, y, _DEGREES.get(kind, kind))
    if isinstance(fill_value, str):  # Steps have nothing to extend on one side.
        below, above = (np.nan if kind == side else None for side in ("previous", "next"))
    elif bounds_error is not False:
        below = above = np.nan
    else:
        below, above = fill_value if isinstance(fill_value, tuple) else (fill_value, fill_value)

    def at(x_new: Any) -> Any:
        t = floats(x_new)
        result, wide = curve(t), np.reshape(t, np.shape(t) + (1,) * (y.ndim - 1))
        for is_outside, fill in ((wide < x[0], below), (wide > x[-1], above)):
            result = result if fill is None else np.where(is_outside, floats(fill), result)
        own = range(np.ndim(t))
        return np.moveaxis(result, own, [axis + i for i in own])[()]

    return at


def _curve_of_kind(x: Any, y: Any, kind: Any) -> Callable[[Any], Any]:
    if kind in ("linear", 1):
        slopes = np.diff(y, axis=0) / np.diff(x).reshape(-1, *[1] * (y.ndim - 1))
        return Piecewise([slopes, y[:-1]], x)
    if kind not in (0, *_STEPS):
        return make_interp_spline(x, y, kind)
    kind = kind or "previous"
    edges = {"previous": x[1:], "next": x[:-1]}.get(kind, (x[1:] + x[:-1]) / 2)
    return lambda t: take(y, np.searchsorted(edges, t, _STEPS[kind]), 0)


@implements("scipy.interpolate.interp1d.__call__")
def _call_interp1d(table: Any, x: Any) -> Any:
    if not isinstance(table, interpolate.interp1d):  # Other classes share the method.
        refuse_unknown(type(table).__name__)
    kind = table._spline.k if table._kind == "spline" else table._kind
    return interp1d(
        table.x, table.y, kind, table.axis, False, table.bounds_error, table.fill_value
    )(x)


@implements("scipy.interpolate.RegularGridInterpolator")
def regular_grid(
    points: Any,
    values: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Callable[..., Any]:
    grids, values = [_knots("RegularGridInterpolator", grid) for grid in points], floats(values)
    for axis, grid in enumerate(grids):
        if grid[0] > grid[-1]:
            grids[axis], values = grid[::-1], np.flip(values, axis)
    fill = np.nan if bounds_error else fill_value
    return functools.partial(_on_grid, grids, values, fill, method)


@implements("scipy.interpolate.RegularGridInterpolator.__call__")
def _call_regular_grid(table: Any, xi: Any, method: str | None = None) -> Any:
    options = table.method, table.bounds_error, table.fill_value
    return regular_grid(table.grid, table.values, *options)(xi, method)


@implements("scipy.interpolate.interpn")
def interpn(points: Any, values: Any, xi: Any, *args: Any, **options: Any) -> Any:
    return regular_grid(points, values, *args, **options)(xi)


def _on_grid(
    grids: list[np.ndarray],
    values: Any,
    fill: Any,
    usual: str,
    xi: object,
    method: str | None = None,
) -> Any:
    if (method := method or usual) not in ("linear", "slinear", "nearest"):
        refuse_unknown(f"RegularGridInterpolator with method={method!r}")
    if isinstance(xi, tuple) and len(xi) > 1:
        coordinates = list(np.broadcast_arrays(*map(floats, xi)))
    else:
        xi = floats(xi[0] if isinstance(xi, tuple) else xi)
        coordinates = list(np.moveaxis(xi.reshape(-1, len(grids)) if xi.ndim < 2 else xi, -1, 0))
    table, spread = (
        values.reshape(-1, *values.shape[len(grids) :]),
        (..., *[None] * (values.ndim - len(grids))),
    )
    choices, is_outside = [], False
    for axis, (grid, t) in enumerate(zip(grids, coordinates, strict=True)):
        stride = math.prod(map(len, grids[axis + 1 :]))
        cell = np.searchsorted(grid[1:-1], t, "right")
        share = (t - take(grid, cell)) / take(np.diff(grid), cell)
        if method == "nearest":
            choices.append([((cell + (share > 0.5)) * stride, 1.0 + 0.0 * t)])
        else:
            choices.append([(cell * stride, 1 - share), ((cell + 1) * stride, share)])
        is_outside = is_outside | (t < grid[0]) | (t > grid[-1])
    result = 0.0
    for corner in itertools.product(*choices):
        places, weights = zip(*corner, strict=True)
        result = result + take(table, sum(places), 0) * floats(math.prod(weights))[spread]
    return result if fill is None else np.where(floats(is_outside)[spread], fill, result)[()]
