"""Choosing, comparing, searching and storing by condition."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.tracing.array import as_array, is_live, lift, require_writable
from ppl.tracing.functions.creation import zeros_like
from ppl.tracing.functions.indexing import setitem, take
from ppl.tracing.interception import resolve
from ppl.tracing.registry import implements
from ppl.tracing.runs import concrete


@implements("numpy.select")
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    result = as_array(default)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = np.where(as_array(condition), as_array(choice), result)
    return result


@implements("numpy.choose")
def choose(a: Any, choices: Sequence[Any]) -> Any:
    return select([as_array(a) == i for i in range(len(choices))], choices, np.nan)


@implements("numpy.piecewise")
def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
    x, conditions = as_array(x), as_array(condlist)
    conditions = list(conditions.reshape(-1, *x.shape))
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(as_array(conditions), 0))
    result = zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        # A recording cannot select, so there the function must be elementwise.
        selected = ... if is_live(condition) else condition != 0
        if callable(piece):
            piece = resolve(piece)(x[selected], *args, **kwargs)
        result[selected] = np.where(condition, piece, result) if selected is ... else piece
    return result


@implements("numpy.nan_to_num")
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    x, largest = as_array(x), sys.float_info.max
    fills = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    result = select([x != x, x == np.inf, x == -np.inf], fills, x)
    if not copy and x.ndim:
        copyto(x, result)
        return x
    return result


@implements("numpy.isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = as_array(a), as_array(b)
    close = (a == b) | (np.isfinite(b) & (abs(a - b) <= atol + rtol * abs(b)))
    return close | ((a != a) & (b != b)) if equal_nan else close


@implements("numpy.allclose")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@implements("numpy.array_equal")
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    return as_array(a1).shape == as_array(a2).shape and allclose(a1, a2, 0, 0, equal_nan)


@implements("numpy.isin")
def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    found = np.any(as_array(element)[..., None] == as_array(test_elements).ravel(), -1)
    return ~found if invert else found


@implements("numpy.searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    """Bisect for all of `v` at once, in a number of steps that depends on the shape alone."""
    a, v = as_array(a), as_array(v)
    precedes = {"left": np.less, "right": np.less_equal}[side]
    count: Any = np.zeros(v.shape, int)
    for power in reversed(range(len(a).bit_length())):
        trial = np.minimum(count + 2**power, len(a))
        count = np.where(precedes(take(a, trial - 1), v), trial, count)
    return np.where(v == v, count, len(a))[()]


@implements("numpy.digitize")
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = as_array(bins), "left" if right else "right"
    falling = bins[-1] < bins[0]
    count = searchsorted(np.where(falling, bins[::-1], bins), x, side)
    return np.where(falling, len(bins) - count, count)[()]


# A full sort is one of the orders that a partition may give.
implements("numpy.partition")(lambda a, kth, axis=-1: np.sort(as_array(a), axis))
implements("numpy.argpartition")(lambda a, kth, axis=-1: np.argsort(as_array(a), axis))


def _counting(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Trace a function whose result's shape depends on which elements are zero."""
    return lambda a: function(concrete(lift(a), "the number of elements selected"))


for _name in ("nonzero", "flatnonzero", "argwhere"):
    implements(f"numpy.{_name}")(_counting(getattr(np, _name)))


@implements("numpy.compress")
def compress(condition: Any, a: Any, axis: int | None = None) -> Any:
    return take(as_array(a), np.flatnonzero(as_array(condition)), axis)


@implements("numpy.extract")
def extract(condition: Any, arr: Any) -> Any:
    return compress(condition, arr)


@implements("numpy.copyto")
def copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    new = as_array(src) if where is True else np.where(where, as_array(src), dst)
    require_writable(dst, src)[...] = new


@implements("numpy.putmask")
def putmask(a: Any, mask: Any, values: Any) -> None:
    copyto(a, np.resize(as_array(values), a.shape), where=np.reshape(mask, a.shape))


@implements("numpy.put")
def put(a: Any, ind: Any, v: Any) -> None:
    flat, index = require_writable(a, v).flatten(), as_array(ind).ravel()
    setitem(flat, index, np.resize(as_array(v), index.shape))
    a[...] = flat.reshape(a.shape)


@implements("numpy.put_along_axis")
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    key = list(np.indices(arr.shape, sparse=True))
    key[axis] = indices
    setitem(require_writable(arr, values), tuple(key), values)


@implements("numpy.fill_diagonal")
def fill_diagonal(a: Any, val: Any) -> None:
    count = min(a.shape)
    new = np.resize(as_array(val), count) if is_live(val) else np.resize(val, count)
    require_writable(a, val)[(np.arange(count),) * a.ndim] = new


@implements("numpy.unique")
def unique(ar: Any) -> Any:
    values = as_array(ar).ravel()
    _, firsts = np.unique(concrete(lift(values), "the number of distinct values"), True)
    return values[firsts]


@implements("numpy.unravel_index")
def unravel_index(indices: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
    return tuple(take(grid, indices) for grid in np.indices(shape))
