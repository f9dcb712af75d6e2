"""Quadrature, and through `ode` the rest of `scipy.integrate`."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import integrate

from ppl.errors import user_location
from ppl.primitives.structure import reshaped
from ppl.scipy_rules import ode  # noqa: F401 (its rules)
from ppl.scipy_rules.functions import (
    Function,
    by_name,
    floats,
    one_number,
    region_of,
    require_unset,
    solved,
    solver,
    with_arguments,
)
from ppl.solvers.quadrature import Integral
from ppl.tracing.array import as_array, is_live, wrap
from ppl.tracing.control.loops.passes import is_table
from ppl.tracing.interception import resolve
from ppl.tracing.registry import implements

# SciPy's default `epsabs`.
_NEGLIGIBLE = 1.49e-8


def _precise_quad(func: Function, a: float, b: float, *args: Any, **options: Any) -> Any:
    options |= by_name(quad, args)
    if any(map(options.get, ("weight", "full_output", "complex_func"))):
        return integrate.quad(func, a, b, **options)
    limit = max(200, options.get("limit", 0))
    tight = {"epsabs": 0, "epsrel": 1e-11, "limit": limit, "full_output": 1}
    found = integrate.quad(func, a, b, **options | tight)
    if abs(found[0]) < _NEGLIGIBLE:  # It may have missed a peak that ours finds, so look closer.
        integrand = _on_unit_interval(func, a, b, options.get("args", ()), options.get("points"))
        found = integrate.quad(integrand, 0, 1, points=np.arange(1, 8) / 8, **tight)
    value, error, report, *complaint = found
    # It complains of mere rounding too. But its answer is no use if its own panels contradict it.
    parts = report["rlist"][: report["last"]] if complaint else [0.0]
    allowed = 1e-4 * np.abs(parts).sum() + _NEGLIGIBLE
    return math.nan if complaint and not error + abs(
        value - sum(parts)
    ) <= allowed else value, error


@solver("scipy.integrate.quad", _precise_quad)
def quad(
    func: Function,
    a: Any,
    b: Any,
    args: Any = (),
    full_output: int = 0,
    epsabs: float = 0.0,
    epsrel: float = 0.0,
    limit: int = 50,
    points: Any = None,
    weight: Any = None,
    wvar: Any = None,
    wopts: Any = None,
    maxp1: int = 50,
    limlst: int = 50,
    complex_func: bool = False,
) -> tuple[Any, Any]:
    require_unset("quad", "Multiply the function by it", weight=weight)
    require_unset("quad", full_output=full_output, complex_func=complex_func)
    region, operands = region_of("quad", _on_unit_interval(func, a, b, args, points), [0.5])
    value = wrap(reshaped(solved(Integral("quad", user_location(), region, ()), *operands), ()))
    return value, 1e-9 * abs(value)


def _on_unit_interval(func: Function, a: Any, b: Any, args: Any, points: Any) -> Function:
    """Return a function with the same integral from 0 to 1."""
    function, a, b = with_arguments(func, args), floats(a), floats(b)
    if points is not None and len(points):
        inner = np.sort(np.clip(floats(points), np.minimum(a, b), np.maximum(a, b)))
        cuts = [a, *np.where(a <= b, inner, inner[::-1]), b]
    else:
        cuts = [a, 0.0, b] if _is_infinite(a) and _is_infinite(b) else [a, b]

    def integrand(u: Any) -> Any:
        pieces = [_substitution(u, start, stop) for start, stop in pairwise(cuts)]
        terms = [np.where(rate == 0, 0.0, rate * one_number(function(x))) for x, rate in pieces]
        return sum(terms[1:], terms[0])

    return integrand


def _is_infinite(x: Any) -> bool:
    """A loop in which only some passes have an infinite limit is unrolled by the asking."""
    return (is_table(x) or not is_live(x)) and bool(np.isinf(x))


def _substitution(u: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Map the unit interval onto that from `a` to `b`. Return the point and the rate.

    Slowing down at a finite end takes away a pole like `x ** -0.5`. Infinity is at 0, where `u`
    has the most digits. The limits become parameters of the integrand like any others.
    """
    rest = 1 - u
    if _is_infinite(a):
        x, rate = _substitution(u, b, a)
        return x, -rate
    if _is_infinite(b):
        return a + np.sign(b) * rest * rest / u, np.sign(b) * rest * (1 + u) / (u * u)
    return a + (b - a) * (u * u * (3 - 2 * u)), (b - a) * (6 * u * rest)


@implements("scipy.integrate.dblquad", always=True)
def dblquad(
    func: Function,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: float = 0.0,
    epsrel: float = 0.0,
) -> Any:
    def across(x: Any) -> Any:
        limits = [resolve(limit)(x) if callable(limit) else limit for limit in (gfun, hfun)]
        return resolve(integrate.quad)(func, *limits, (x, *args))[0]

    return resolve(integrate.quad)(across, a, b)


@implements("scipy.integrate.fixed_quad", always=True)
def fixed_quad(func: Function, a: Any, b: Any, args: Any = (), n: int = 5) -> tuple[Any, None]:
    if _is_infinite(a) or _is_infinite(b):
        raise ValueError("Gaussian quadrature is only available for finite limits.")
    nodes, weights = np.polynomial.legendre.leggauss(n)
    values = as_array(with_arguments(func, tuple(args))(a + (b - a) * (nodes + 1) / 2))
    return (b - a) / 2 * np.sum(weights * values, axis=-1), None


@implements("scipy.integrate.simpson")
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(floats(y), axis, -1)
    if x is None:
        h = dx * np.ones(y.shape[-1] - 1)
    else:
        h = np.diff(floats(x) if np.ndim(floats(x)) == 1 else np.moveaxis(floats(x), axis, -1))
    if h.shape[-1] != y.shape[-1] - 1:
        raise ValueError("If given, length of x along axis must be the same as y.")
    if y.shape[-1] < 3:
        return np.sum(h * (y[..., 1:] + y[..., :-1]) / 2, -1)
    end = h.shape[-1] // 2 * 2
    left, right = h[..., 0:end:2], h[..., 1:end:2]
    both = left + right
    outer = (2 - right / left) * y[..., 0:end:2] + (2 - left / right) * y[..., 2 : end + 1 : 2]
    area = np.sum(both / 6 * (outer + both**2 / (left * right) * y[..., 1:end:2]), -1)
    if end == h.shape[-1]:
        return area
    # An odd interval at the end lies under the parabola through the last three points.
    left, right = h[..., -2], h[..., -1]
    last = (2 * right + 3 * left) * y[..., -1] - right**2 / left * y[..., -3]
    return area + right / 6 * (last / (left + right) + (right / left + 3) * y[..., -2])
