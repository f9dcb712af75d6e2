"""Averages, quantiles, covariances, and the reductions that skip NaN."""

# NumPy's stubs take `keepdims` only as a literal.
# mypy: disable-error-code="call-overload"

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ppl.tracing.array import as_array
from ppl.tracing.functions.indexing import take
from ppl.tracing.functions.reductions import Axis, axes_of, count_of, with_value
from ppl.tracing.registry import implements
from ppl.tracing.runs import refuse_unknown


@implements("numpy.average")
def average(
    a: Any,
    axis: Axis = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = as_array(a)
    weights = np.ones(a.shape) if weights is None else as_array(weights)
    if weights.shape != a.shape:
        axes = () if axis is None else normalize_axis_tuple(axis, a.ndim)
        if not axes or weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(f"weights of shape {weights.shape} do not fit shape {a.shape}")
        weights = weights.reshape(weights.shape + (1,) * (a.ndim - len(axes)))
        weights = np.broadcast_to(np.moveaxis(weights, range(len(axes)), axes), a.shape)
    total = np.sum(weights, axis, keepdims=keepdims)
    result = np.sum(a * weights, axis, keepdims=keepdims) / total
    return (result, total) if returned else result


@implements("numpy.ptp")
def ptp(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    a = as_array(a)
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements("numpy.count_nonzero")
def count_nonzero(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return np.sum(as_array(a) != 0, axis, keepdims=keepdims)


def _quantiles(prefix: str) -> None:
    """Register the quantile functions, or with the prefix "nan" those that skip NaN."""

    @implements(f"numpy.{prefix}quantile")
    def quantile(
        a: Any, q: Any, axis: Axis = None, *, method: str = "linear", keepdims: bool = False
    ) -> Any:
        if method != "linear":
            refuse_unknown(f"a quantile with method={method!r}")
        a, q = as_array(a), as_array(q)
        axes, count = axes_of(a, axis), count_of(a, axis)
        rows = np.moveaxis(a, axes, range(-len(axes), 0))
        rest = rows.shape[: a.ndim - len(axes)]
        rows = np.sort(rows.reshape(-1, count))  # NaN goes last.
        last = np.sum(rows == rows, -1) - 1 if prefix else np.full(len(rows), count - 1)
        place = np.clip(q, 0, 1)[..., None] * np.maximum(last, 0)
        below = np.floor(place).astype(int)
        low, high = (
            take(rows, np.arange(len(rows)) * count + column)
            for column in (below, np.minimum(below + 1, np.maximum(last, 0)))
        )
        part, gap = place - below, high - low
        result = np.where(part < 0.5, low + gap * part, high - gap * (1 - part))
        result = np.where(high == low, low, result)
        invalid = ((q < 0) | (q > 1))[..., None] | np.isnan(rows[:, 0 if prefix else -1])
        result = np.where(invalid, np.nan, result).reshape(q.shape + rest)
        return np.expand_dims(result, axes) if keepdims else result[()]

    @implements(f"numpy.{prefix}percentile")
    def percentile(a: Any, q: Any, axis: Axis = None, **options: Any) -> Any:
        return getattr(np, f"{prefix}quantile")(as_array(a), as_array(q) / 100, axis, **options)

    @implements(f"numpy.{prefix}median")
    def median(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
        return quantile(a, 0.5, axis, keepdims=keepdims)


_quantiles("")
_quantiles("nan")


def _skipping(function: Callable[..., Any], neutral: float) -> Callable[..., Any]:
    def implementation(a: Any, *args: Any, **kwargs: Any) -> Any:
        a = as_array(a)
        return function(np.where(a == a, a, neutral), *args, **kwargs)

    return implementation


for _name, _neutral in {"sum": 0, "cumsum": 0, "prod": 1, "cumprod": 1}.items():
    implements(f"numpy.nan{_name}")(_skipping(getattr(np, _name), _neutral))
implements("numpy.nanargmax")(_skipping(np.argmax, -np.inf))
implements("numpy.nanargmin")(_skipping(np.argmin, np.inf))


@implements("numpy.nanmax")
def nanmax(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    a = as_array(a)
    greatest = np.max(np.where(a == a, a, -np.inf), axis, keepdims=keepdims)
    return np.where(np.any(a == a, axis, keepdims=keepdims), greatest, np.nan)


@implements("numpy.nanmin")
def nanmin(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return -nanmax(-as_array(a), axis, keepdims=keepdims)


@implements("numpy.nanmean")
def nanmean(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    a = as_array(a)
    return np.mean(a, axis, keepdims=keepdims, where=a == a)


@implements("numpy.nanvar")
def nanvar(a: Any, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    a = as_array(a)
    squares = np.square(a - nanmean(a, axis, keepdims=True))
    freedom = np.sum(a == a, axis, keepdims=keepdims) - ddof
    return np.sum(squares, axis, keepdims=keepdims, where=a == a) / np.where(
        freedom > 0, freedom, np.nan
    )


@implements("numpy.nanstd")
def nanstd(a: Any, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return np.sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@implements("numpy.cov")
def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Any:
    parts = [as_array(x) for x in (m, y) if x is not None]
    rows = np.concatenate([np.atleast_2d(x if rowvar else x.T) for x in parts])
    centred = rows - rows.mean(1, keepdims=True)
    freedom = rows.shape[1] - ((not bias) if ddof is None else ddof)
    return np.squeeze(centred @ centred.T * np.true_divide(1, freedom))


@implements("numpy.corrcoef")
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    scale = np.sqrt(np.diagonal(np.atleast_2d(covariance)))
    ratios = covariance / scale[:, None] / scale
    return np.squeeze(with_value(ratios, np.clip(ratios, -1, 1)))
