"""Distributions that meet a selection, as in `Normal(a * x[low], 1).logpdf(y[low])`.

They work on the whole arrays, and the result is selected by the same mask.
"""

from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.tracing.array import Traced, is_number
from ppl.tracing.control.branches.merging import is_numeric
from ppl.tracing.control.branches.selections import ArrayOrNumber, Masked


class _Selected(Distribution):
    """Some of a batch of scalar distributions. It has no shape, and can only score."""

    def __init__(self, whole: Distribution, like: Masked) -> None:
        self.whole, self.like = whole, like

    batch_shape = event_shape = support = property(lambda self: self.like.shape)


def make_distribution(kind: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Make a distribution, some of whose parameters may be selections."""
    given = [*args, *kwargs.values()]
    if ArrayOrNumber in map(type, given):
        return _spread(kind, args, kwargs)
    like = next((x for x in given if type(x) is Masked), None)
    if like is None or not all(type(x) is Masked or is_number(x) for x in given):
        return kind(*args, **kwargs)

    def whole(x: Any) -> Any:
        return x.values_under(like.mask) if type(x) is Masked else x

    result = kind(*map(whole, args), **{name: whole(x) for name, x in kwargs.items()})
    return kind(*args, **kwargs) if result.event_shape else _Selected(result, like)


def _spread(kind: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make a distribution with a parameter that is an array on some paths and a number on others.

    Its batch shape is then uncertain. That does no harm if it scores data of the array's shape.
    """

    def whole(x: Any) -> Any:
        return x.values if type(x) is ArrayOrNumber else x

    result = kind(*map(whole, args), **{name: whole(x) for name, x in kwargs.items()})
    vars(result)["_is_spread"] = True
    return result


def resolve_method(method: MethodType) -> Callable[..., Any]:
    """Return what to call in place of a distribution's method."""
    return partial(
        selected_logpdf if method.__func__ is Distribution.logpdf else _call_method, method
    )


def _call_method(method: MethodType, /, *args: Any, **kwargs: Any) -> Any:
    """Call a distribution's method. An uncertain batch shape makes the result's shape uncertain."""
    result = method(*args, **kwargs)
    is_array = type(result) is Traced and result.ndim > 0 and _is_spread(method.__self__)
    is_certain = is_array and any(is_numeric(x) and np.shape(x) == result.shape for x in args)
    return ArrayOrNumber(result) if is_array and not is_certain else result


def _is_spread(distribution: Any) -> bool:
    return "_is_spread" in vars(distribution) or any(map(_is_spread, distribution._parts()))


def selected_logpdf(method: Any, x: Any) -> Any:
    """Call a bound `logpdf`, where its distribution or `x` may be a selection."""
    distribution = method.__self__
    if type(distribution) is _Selected and (type(x) is Masked or is_number(x)):
        method, like = distribution.whole.logpdf, distribution.like
    elif type(x) is Masked and not distribution.batch_shape + distribution.event_shape:
        like = x
    else:
        return _call_method(method, x)
    terms = method(x.values_under(like.mask) if type(x) is Masked else x)
    return Masked(terms, like.mask, like.ndim)
