"""Interpolation, convolution, polynomials and calculus on grids."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ppl.primitives import elementwise
from ppl.tracing.array import apply, as_array
from ppl.tracing.functions.indexing import take
from ppl.tracing.functions.reductions import Axis, along, with_value
from ppl.tracing.registry import implements


@implements("numpy.interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = as_array(x), as_array(xp), as_array(fp)
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError(f"xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}")
    below = np.maximum(np.searchsorted(xp[:-1], x, "right") - 1, 0)
    above = np.minimum(below + 1, len(xp) - 1)
    start, low = take(xp, below), take(fp, below)
    width = take(xp, above) - start
    high = take(fp, above)
    inside = apply(elementwise.chain, (high - low) / width, x - start) + low
    inside = np.where(width == 0, high, with_value(inside, np.where(x == xp[-1], high, inside)))
    inside = np.where(x > xp[-1], fp[-1] if right is None else right, inside)
    return np.where(x < xp[0], fp[0] if left is None else left, inside)[()]


@implements("numpy.convolve")
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    kernel, signal = sorted((np.atleast_1d(as_array(x)) for x in (a, v)), key=len)
    if kernel.ndim != 1 or signal.ndim != 1:
        raise ValueError("only vectors can be convolved")
    width = len(kernel)
    padding: Any = {"full": width - 1, "same": (width // 2, (width - 1) // 2), "valid": 0}[mode]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(signal, padding), width)
    return windows @ kernel[::-1]


@implements("scipy.signal.convolve", "scipy.signal.fftconvolve", "scipy.signal.oaconvolve")
def convolve_arrays(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    """In any number of dimensions. Every `method` gives the same sums."""
    first, second = as_array(in1), as_array(in2)
    if first.ndim != second.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    kernel, signal = sorted((first, second), key=lambda x: x.size)
    spans = []
    for own, other in zip(first.shape, second.shape, strict=True):
        length = {"full": own + other - 1, "same": own, "valid": abs(own - other) + 1}[mode]
        start = (own + other - 1 - length) // 2
        spans.append(slice(start, start + length))
    padded = np.pad(signal, [(width - 1, width - 1) for width in kernel.shape])
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape)[tuple(spans)]
    return np.tensordot(windows, np.flip(kernel), kernel.ndim)


@implements("numpy.correlate")
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = as_array(a), as_array(v)
    if len(a) < len(v):
        return convolve(v, a[::-1], mode)[::-1]
    return convolve(a, v[::-1], mode)


@implements("numpy.polyval")
def polyval(p: Any, x: Any) -> Any:
    x = as_array(x)
    result = np.zeros(x.shape)
    for coefficient in as_array(p):
        result = result * x + coefficient
    return result


implements("numpy.poly1d.__call__")(lambda polynomial, x: polyval(polynomial.coeffs, x))


@implements("numpy.polynomial.polynomial.polyval")
def rising_polyval(x: Any, c: Any) -> Any:
    x, c = as_array(x), np.atleast_1d(as_array(c))
    return polyval(c[::-1].reshape(c.shape + (1,) * x.ndim), x)


@implements("numpy.vander")
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    x = as_array(x)
    columns = [np.ones(len(x))]
    for _ in range(1, len(x) if N is None else N):
        columns.append(columns[-1] * x)
    return np.stack(columns if increasing else columns[::-1], 1)


def _trapezoids(y: Any, x: Any, dx: Any, axis: int) -> Any:
    """Return the area over each interval, along the last axis."""
    y = np.moveaxis(as_array(y), axis, -1)
    if x is not None:
        x = as_array(x)
        dx = np.diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
    return dx * (y[..., 1:] + y[..., :-1]) / 2


@implements("numpy.trapezoid", "scipy.integrate.trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return np.sum(_trapezoids(y, x, dx, axis), -1)


@implements("scipy.integrate.cumulative_trapezoid")
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    if initial not in (None, 0):
        raise ValueError("`initial` must be `None` or `0`.")
    areas = _trapezoids(y, x, dx, axis)
    areas = areas if initial is None else np.insert(areas, 0, 0.0, -1)
    return np.moveaxis(np.cumsum(areas, -1), -1, axis)


@implements("numpy.gradient")
def gradient(f: Any, *spacings: Any, axis: Axis = None) -> Any:
    f = as_array(f)
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    given = list(map(as_array, spacings or [1.0]))
    given = given * len(axes) if len(given) == 1 and not given[0].ndim else given
    if len(given) != len(axes):
        raise TypeError("invalid number of arguments")
    results = [along(partial(_slopes, x), f, i) for x, i in zip(given, axes, strict=True)]
    return results[0] if len(axes) == 1 else tuple(results)


def _slopes(spacing: Any, y: Any) -> Any:
    """Differentiate along the last axis, given its step or its coordinates."""
    steps = np.diff(spacing) if spacing.ndim else spacing
    chords = np.diff(y) / steps
    if spacing.ndim:
        before, after = steps[:-1], steps[1:]
        inner = (after * chords[..., :-1] + before * chords[..., 1:]) / (before + after)
    else:
        inner = (y[..., 2:] - y[..., :-2]) / (2.0 * spacing)
    return np.concatenate([chords[..., :1], inner, chords[..., -1:]], -1)


@implements("numpy.ediff1d")
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    pieces = (to_begin, np.diff(as_array(ary).ravel()), to_end)
    return np.concatenate([as_array(piece) for piece in pieces if piece is not None], None)


@implements("scipy.signal.lfilter")
def lfilter(b: Any, a: Any, x: Any, axis: int = -1) -> Any:
    """Run the difference equation as a Python loop, which the compiler makes a native one."""
    b, a = np.atleast_1d(as_array(b)), np.atleast_1d(as_array(a))
    inputs = list(np.moveaxis(as_array(x), axis, 0))
    forward, feedback = list(b / a[0]), list(-a[1:] / a[0])
    outputs: list[Any] = []
    for t in range(len(inputs)):
        terms = [weight * inputs[t - lag] for lag, weight in enumerate(forward[: t + 1])]
        terms += [weight * outputs[t - lag] for lag, weight in enumerate(feedback[:t], 1)]
        outputs.append(sum(terms[1:], terms[0]))
    return np.moveaxis(as_array(outputs), 0, axis)
