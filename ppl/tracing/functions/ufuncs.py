"""The methods of NumPy's binary ufuncs, and totals by group."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from ppl.primitives.structure import broadcasted, reshaped, scatter
from ppl.tracing.array import INT, as_array, is_live, lift, require_writable, wrap
from ppl.tracing.functions import reductions
from ppl.tracing.functions.indexing import flat_positions, getitem, setitem
from ppl.tracing.functions.reductions import Axis
from ppl.tracing.registry import implements
from ppl.tracing.runs import concrete

_REDUCTIONS: dict[np.ufunc, Any] = {
    np.add: reductions.sum_,
    np.multiply: reductions.prod,
    np.maximum: reductions.max_,
    np.minimum: reductions.min_,
    np.logical_and: reductions.all_,
    np.logical_or: reductions.any_,
    np.logaddexp: reductions.logsumexp,
}


def _register(ufunc: np.ufunc) -> None:
    prefix = f"numpy.{ufunc.__name__}"

    @implements(f"{prefix}.outer")
    def outer(a: Any, b: Any) -> Any:
        a, b = as_array(a), as_array(b)
        return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)

    if ufunc not in _REDUCTIONS:
        return

    @implements(f"{prefix}.reduce")
    def reduce(array: Any, axis: Axis = 0, *, keepdims: bool = False, initial: Any = None) -> Any:
        result = _REDUCTIONS[ufunc](array, axis, keepdims=keepdims)
        return result if initial is None else ufunc(result, initial)

    @implements(f"{prefix}.accumulate")
    def accumulate(array: Any, axis: int = 0) -> Any:
        if ufunc in (np.add, np.multiply):
            return (reductions.cumsum if ufunc is np.add else reductions.cumprod)(array, axis)
        array = as_array(array) != 0 if ufunc.__name__.startswith("logical") else array
        return reductions.scanned(ufunc, array, axis)

    @implements(f"{prefix}.reduceat")
    def reduceat(array: Any, indices: Any, axis: int = 0) -> Any:
        rows = np.moveaxis(as_array(array), axis, 0)
        spans = itertools.pairwise([*indices, len(rows)])
        return np.stack([reduce(rows[start : max(stop, start + 1)]) for start, stop in spans], axis)


for _ufunc in (*_REDUCTIONS, np.subtract, np.divide, np.power, np.hypot):
    _register(_ufunc)
for _ufunc in (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal):
    _register(_ufunc)


def totals(values: Any, index: Any, shape: tuple[int, ...]) -> Any:
    """Add values by flat position. A traced position that is out of range spoils every total."""
    size = math.prod(shape)
    values = broadcasted(lift(values), np.shape(index))
    if not is_live(index):
        return wrap(reshaped(scatter(values, np.array(index, np.intp), size=size), shape))
    valid = (index >= 0) & (index < size)
    added = scatter(values, lift(np.where(valid, index, 0)), size=size)
    return np.where(np.all(valid), wrap(reshaped(added, shape)), np.nan)


@implements("numpy.add.at")
def add_at(a: Any, indices: Any, b: Any) -> None:
    require_writable(a, b)[...] = a + totals(b, flat_positions(a.shape, indices), a.shape)


@implements("numpy.subtract.at")
def subtract_at(a: Any, indices: Any, b: Any) -> None:
    add_at(a, indices, -as_array(b))


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any) -> None:
    index = flat_positions(require_writable(a, b).shape, indices)
    values = np.broadcast_to(as_array(b), index.shape).flatten()
    for position, value in zip(np.ravel(index), values, strict=True):
        key = tuple(position // math.prod(a.shape[i + 1 :]) % n for i, n in enumerate(a.shape))
        setitem(a, key, ufunc(getitem(a, key), value))


for _ufunc in (np.multiply, np.maximum, np.minimum, np.logaddexp):
    implements(f"numpy.{_ufunc.__name__}.at")(functools.partial(_at, _ufunc))


@implements("numpy.bincount")
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    x = as_array(x)
    if weights is not None and np.shape(as_array(weights)) != x.shape:
        raise ValueError("The weights and list don't have the same length.")
    if not is_live(x):
        size = len(np.bincount(x, minlength=minlength))
    else:
        size = max(minlength, int(concrete(lift(x.max()), "the number of bins")) + 1)
    result = totals(1.0 if weights is None else weights, x, (size,))
    return result.astype(INT) if weights is None else result
