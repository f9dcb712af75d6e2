"""Functions that only move elements. NumPy itself does the moving, on the elements' numbers."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ppl.primitives.structure import concatenate, picked, positions, starts_of
from ppl.tracing.array import Traced, as_array, dtype_of, is_live, lift, plain_of, wrap
from ppl.tracing.registry import implements
from ppl.tracing.runs import refuse_unknown


def _setting(x: object) -> Any:
    """Return a count or a position as plain numbers, or refuse to."""
    return np.asarray(x)[()] if type(x) is Traced else x


def _moving(function: Callable[..., Any]) -> Callable[..., Any]:
    """Trace a function of one array, which may return a view of it."""

    def implementation(x: object, *args: Any, **kwargs: Any) -> Any:
        x = as_array(x) if is_live(x) else x
        if is_live(x) and any(isinstance(o, str) and o in "AK" for o in (*args, *kwargs.values())):
            refuse_unknown("a function whose result depends on the layout of memory")
        args, kwargs = tuple(map(_setting, args)), {k: _setting(v) for k, v in kwargs.items()}
        if type(x) is Traced:
            return x.through(lambda cells: function(cells, *args, **kwargs))
        return function(plain_of(x), *args, **kwargs)

    return implementation


_VIEWS = """reshape ravel transpose matrix_transpose swapaxes moveaxis rollaxis squeeze expand_dims
broadcast_to flip fliplr flipud rot90 diagonal split array_split hsplit vsplit dsplit unstack"""
for _name in _VIEWS.split():
    if hasattr(np, _name):
        implements(f"numpy.{_name}", always=True)(_moving(getattr(np, _name)))
implements("numpy.lib.stride_tricks.sliding_window_view", always=True)(
    _moving(np.lib.stride_tricks.sliding_window_view)
)
for _name in ("tile", "repeat", "roll", "delete", "resize"):
    implements(f"numpy.{_name}")(_moving(getattr(np, _name)))
for _name in (
    "reshape",
    "ravel",
    "flatten",
    "transpose",
    "swapaxes",
    "squeeze",
    "diagonal",
    "repeat",
):
    implements(f"numpy.ndarray.{_name}")(_moving(getattr(np.ndarray, _name)))
implements("numpy.ndarray.T")(_moving(np.transpose))
implements("numpy.ndarray.mT")(_moving(np.matrix_transpose))


def _each(function: Callable[..., Any]) -> Callable[..., Any]:
    one = _moving(function)
    return lambda *arrays: one(arrays[0]) if len(arrays) == 1 else tuple(map(one, arrays))


for _name in ("atleast_1d", "atleast_2d", "atleast_3d"):
    implements(f"numpy.{_name}", always=True)(_each(getattr(np, _name)))


@implements("numpy.broadcast_arrays", always=True)
def broadcast_arrays(*arrays: Any) -> tuple[Any, ...]:
    common = np.broadcast_shapes(*map(shape, arrays))
    return tuple(
        x if x.shape == common else np.broadcast_to(x, common) for x in map(as_array, arrays)
    )


def rearranged(arrays: Sequence[Any], move: Callable[..., np.ndarray]) -> Any:
    """Return `move(*arrays)` for a function that copies their elements and may add zeros."""
    values = [lift(x) for x in arrays]
    numbers = [
        1 + start + positions(x.shape) for x, start in zip(values, starts_of(values), strict=True)
    ]
    index = np.asarray(move(*numbers)) - 1
    if (index < 0).any():
        index = np.where(index < 0, sum(x.size for x in numbers), index)
        values.append(np.float64(0))
    source = values[0] if len(values) == 1 else concatenate(*values)
    return wrap(picked(source, index), dtype_of(*arrays))


def _joining(function: Callable[..., Any]) -> Callable[..., Any]:
    def implementation(arrays: Any, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        if len(args) > 1:
            refuse_unknown(f"numpy.{function.__name__} with an output given by position")
        joined = rearranged(list(arrays), lambda *numbers: function(numbers, *args, **kwargs))
        return joined if dtype is None else joined.astype(dtype)

    return implementation


def _padding(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: rearranged(
        [x], lambda numbers: function(numbers, *args, **kwargs)
    )


for _name in ("concatenate", "hstack", "vstack", "dstack", "column_stack"):
    implements(f"numpy.{_name}")(_joining(getattr(np, _name)))
for _name in ("diagflat", "tril", "triu"):
    implements(f"numpy.{_name}")(_padding(getattr(np, _name)))


@implements("numpy.diag", always=True)
def diag(v: Any, k: int = 0) -> Any:
    v = as_array(v)
    if v.ndim == 1 and is_live(v):
        return np.diagflat(v, k)
    return _moving(np.diag)(v, k) if v.ndim == 2 else np.diag(plain_of(v), k)


@implements("numpy.stack")
def stack(arrays: Any, axis: int = 0) -> Any:
    stacked = wrap(lift(list(arrays)), dtype_of(*arrays))
    return np.moveaxis(stacked, 0, axis).copy() if axis else stacked


@implements("numpy.append")
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return rearranged([arr, values], lambda a, b: np.append(a, b, axis))


@implements("numpy.insert")
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    values = as_array(values).astype(dtype_of(arr))
    return rearranged([arr, values], lambda a, b: np.insert(a, _setting(obj), b, axis))


@implements("numpy.block")
def block(arrays: Any) -> Any:
    def leaves(nest: object) -> list[Any]:
        return [leaf for item in nest for leaf in leaves(item)] if type(nest) is list else [nest]

    def refilled(nest: object, supply: Iterator[Any]) -> Any:
        return [refilled(item, supply) for item in nest] if type(nest) is list else next(supply)

    return rearranged(leaves(arrays), lambda *numbers: np.block(refilled(arrays, iter(numbers))))


@implements("numpy.pad")
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return rearranged([array], lambda numbers: np.pad(numbers, pad_width, mode))
    if mode != "constant":
        refuse_unknown(f"numpy.pad with mode={mode!r}")
    return rearranged(
        [array, constant_values], lambda x, fill: np.pad(x, pad_width, constant_values=fill)
    )


@implements("numpy.meshgrid")
def meshgrid(*axes: Any, sparse: bool = False, indexing: Any = "xy") -> tuple[Any, ...]:
    flat = [as_array(x).ravel() for x in axes]
    grids = np.meshgrid(*(np.arange(x.size) for x in flat), sparse=sparse, indexing=indexing)
    return tuple(x[grid] for x, grid in zip(flat, grids, strict=True))


def _pattern(name: str) -> Callable[..., Any]:
    """Trace one of SciPy's matrices whose entries are those of its arguments, or zero."""
    return lambda *arrays: rearranged(arrays, getattr(sys.modules["scipy.linalg"], name))


for _name in ("block_diag", "toeplitz", "circulant", "hankel"):
    implements(f"scipy.linalg.{_name}")(_pattern(_name))


@implements("numpy.shape", always=True)
def shape(x: Any) -> tuple[int, ...]:
    if isinstance(x, list | tuple) and is_live(x):
        return (len(x), *shape(x[0]))
    return x.shape if type(x) is Traced else np.shape(plain_of(x))


@implements("numpy.ndim", always=True)
def ndim(x: Any) -> int:
    return len(shape(x))


@implements("numpy.size", always=True)
def size(x: Any, axis: Any = None) -> int:
    return np.size(np.broadcast_to(0, shape(x)), axis)
