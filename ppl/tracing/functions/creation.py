"""Making arrays. Under a trace, new float arrays take traced writes."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.tracing.array import Traced, as_array, dtype_of, is_live, plain_of
from ppl.tracing.buffers import as_buffer, cast
from ppl.tracing.registry import implements


def _buffer_from(function: Callable[..., np.ndarray]) -> Callable[..., Any]:
    return lambda *args, **kwargs: as_buffer(function(*plain_of(args), **kwargs))


for _name in ("zeros", "ones", "eye", "identity"):
    implements(f"numpy.{_name}", always=True)(_buffer_from(getattr(np, _name)))
# Leftover memory would make two recordings of one function differ.
implements("numpy.empty", always=True)(_buffer_from(np.zeros))


@implements("numpy.full", always=True)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    if is_live(fill_value):
        return array(np.broadcast_to(as_array(fill_value), shape), dtype)
    return as_buffer(np.full(shape, plain_of(fill_value), dtype, order))


@implements("numpy.full_like", always=True)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    a = as_array(a)
    return full(a.shape if shape is None else shape, fill_value, dtype or a.dtype)


@implements("numpy.zeros_like", "numpy.empty_like", always=True)
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return full_like(a, 0, dtype, shape=shape)


@implements("numpy.ones_like", always=True)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, shape=shape)


@implements("numpy.array", always=True)
def array(
    x: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    ndmin: int = 0,
    **options: Any,
) -> Any:
    if type(x) is not Traced and not is_live(x):
        return np.array(plain_of(x), dtype, copy=copy, order=order, ndmin=ndmin, **options)
    x = as_array(x)
    if dtype is not None and dtype_of(np.empty(0, dtype)) != x.dtype:
        x = cast(x, dtype)
    elif copy:
        x = x.copy()
    if order in ("C", "F") and type(x) is Traced and x.ndim and not x.cells()[1].flags[order]:
        x = x.copy(order)
    x = x[...] if not x.ndim else x  # Unlike a scalar, an array with no axes can be written to.
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape) if ndmin > x.ndim else x


@implements("numpy.asarray", always=True)
def asarray(x: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Any:
    return array(x, dtype, copy=copy, order=order or "K")


@implements("numpy.ascontiguousarray", always=True)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, ndmin=1, order="C")


@implements("numpy.asanyarray")
def asanyarray(x: Any, dtype: Any = None) -> Any:
    return asarray(x, dtype)


@implements("numpy.copy", "numpy.ndarray.copy", always=True)
def copy(x: Any, order: Any = "C") -> Any:
    x = as_array(x)
    if type(x) is not Traced:
        return as_buffer(x.copy(order))
    return x.through(lambda cells: cells.copy(order)[()])


@implements("numpy.astype", "numpy.ndarray.astype")
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return array(x, dtype, copy=copy or None)


def _scalar_type(kind: type) -> Callable[[Any], Any]:
    return lambda x: cast(x, kind)


for _name in ("float64", "int64", "bool_"):
    implements(f"numpy.{_name}")(_scalar_type(getattr(np, _name)))


@implements("numpy.fromiter", always=True)
def fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    return array(items, dtype) if is_live(items) else np.fromiter(items, dtype, count)


@implements("numpy.linspace")
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    start, stop = as_array(start), as_array(stop)
    counts = np.arange(num).reshape(-1, *[1] * max(start.ndim, stop.ndim))
    steps = max(num - endpoint, 1)
    return np.where(counts == steps, stop, counts * ((stop - start) / steps) + start)


@implements("numpy.logspace")
def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: float = 10.0
) -> Any:
    return base ** linspace(start, stop, num, endpoint)


@implements("numpy.geomspace")
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    start, stop = as_array(start), as_array(stop)
    sign = np.sign(start)
    points = sign * logspace(np.log10(sign * start), np.log10(sign * stop), num, endpoint)
    counts = np.arange(num).reshape(-1, *[1] * (points.ndim - 1))
    return np.where(counts == 0, start, np.where(counts == num - endpoint, stop, points))
