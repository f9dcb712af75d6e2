"""Python's builtins, `math`, and the standard functions that call a function of the user's."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from distributions import Coupling
from ppl.primitives.elementwise import stop_gradient
from ppl.tracing.array import (
    Traced,
    apply,
    as_array,
    as_python,
    is_live,
    is_number,
    is_python_number,
)
from ppl.tracing.buffers import cast
from ppl.tracing.functions.indexing import take
from ppl.tracing.interception import resolve
from ppl.tracing.records import Records
from ppl.tracing.registry import implements


def _extreme(builtin: Callable[..., Any], beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Trace `max` or `min` as a choice between numbers, which unlike a branch can be compiled."""

    def implementation(*args: Any, key: Any = None, **default: Any) -> Any:
        items = list(args[0] if len(args) == 1 else args)
        ranks = items if key is None else list(map(resolve(key), items))
        if not items:
            return builtin(items, **default)
        if not (is_live(ranks) and all(map(is_number, items + ranks))):
            return items[builtin(range(len(items)), key=ranks.__getitem__)]
        best, best_rank, is_python = items[0], ranks[0], False
        for item, rank in zip(items[1:], ranks[1:], strict=True):
            wins = beats(rank, best_rank)
            if is_live(wins):
                is_python = is_python or is_python_number(item) or is_python_number(best)
                best = np.where(wins, item, best)
                best_rank = best if key is None else np.where(wins, rank, best_rank)
            elif wins:
                best, best_rank = item, rank
        return as_python(best) if is_python else best

    return implementation


implements("builtins.max", always=True)(_extreme(max, operator.gt))
implements("builtins.min", always=True)(_extreme(min, operator.lt))


@implements("builtins.sorted", always=True)
def sorted_(iterable: Iterable[Any], *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(iterable)
    ranks = items if key is None else list(map(resolve(key), items))
    if is_live(ranks) and all(map(is_number, items + ranks)):
        order = np.argsort(as_array(ranks) * (-1 if reverse else 1))
        if is_live(order):
            return list(take(as_array(items), order))
    return [items[i] for i in sorted(range(len(items)), key=ranks.__getitem__, reverse=reverse)]


@implements("builtins.sum")
def sum_(iterable: Iterable[Any], start: Any = 0) -> Any:
    return start + iterable.sum(0) if type(iterable) is Traced else sum(iterable, start)


def _calling(function: Callable[..., Any]) -> Callable[..., Any]:
    """Follow the user's code into a function that is passed as an argument."""

    def resolved(item: object) -> Any:
        return resolve(item) if callable(item) and not hasattr(type(item), "__iter__") else item

    return lambda *args, **kwargs: function(
        *map(resolved, args), **{name: resolved(item) for name, item in kwargs.items()}
    )


implements("builtins.map", always=True)(_calling(map))
implements("functools.reduce", always=True)(_calling(functools.reduce))
implements("distributions.Coupling", always=True)(_calling(Coupling))
implements("itertools.starmap", always=True)(_calling(itertools.starmap))
implements("itertools.accumulate", always=True)(_calling(itertools.accumulate))


def _stand_in(x: object) -> Any:
    """Return an object of the type that a plain run would have here."""
    if type(x) is Records:
        return x.template
    if type(x) is not Traced:
        return x
    if x.is_python:
        return x.dtype.type().item()
    return x.dtype.type() if x.is_scalar else np.broadcast_to(x.dtype.type(), x.shape)


def _asking(question: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: question(_stand_in(x), *args, **kwargs)


for _question in (isinstance, type, hasattr):
    implements(f"builtins.{_question.__name__}", always=True)(_asking(_question))
for _name in ("diag_indices_from", "tril_indices_from", "triu_indices_from"):
    implements(f"numpy.{_name}")(_asking(getattr(np, _name)))
for _name in ("isscalar", "iscomplexobj", "isrealobj"):
    implements(f"numpy.{_name}", always=True)(_asking(getattr(np, _name)))
implements("numpy.result_type")(lambda *args: np.result_type(*map(_stand_in, args)))


def of_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    """`math` takes numbers only, so an array is the error that it would be in a plain run."""

    def implementation(*args: Any) -> Any:
        if any(map(np.ndim, args)):
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        numbers = (x if type(x) is Traced and x.dtype == float else 1.0 * x for x in args)
        return as_python(function(*numbers))

    return implementation


@implements("builtins.int")
def int_(x: Any) -> Any:
    return of_numbers(lambda number: cast(number, int))(x) if x.dtype == float else as_python(x + 0)


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


_MATH: dict[str, Any] = {
    "log": _log,
    "hypot": lambda *sides: functools.reduce(np.hypot, sides, 0.0),
    "floor": lambda x: cast(np.floor(x), int),
    "ceil": lambda x: cast(np.ceil(x), int),
    "trunc": lambda x: cast(x, int),
}
_SAME_IN_NUMPY = """acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh degrees exp exp2
expm1 fabs fmod isfinite isinf isnan ldexp log10 log1p log2 modf pow radians sin sinh sqrt tan
tanh"""
_MATH |= {name: getattr(np, name) for name in _SAME_IN_NUMPY.split()}
for _name, _function in _MATH.items():
    implements(f"math.{_name}")(of_numbers(_function))


@implements("math.fsum", always=True)
def fsum(iterable: Iterable[Any]) -> Any:
    items = list(iterable)
    if not is_live(items):
        return math.fsum(items)
    # Add in pairs, and keep what each addition rounds away (Knuth's two-sum).
    terms, lost = 1.0 * as_array(items), 0.0
    while len(terms) > 1:
        terms = np.pad(terms, (0, len(terms) % 2))
        a, b = terms[::2], terms[1::2]
        terms = a + b
        lost = lost + np.sum((a - (terms - (terms - a))) + (b - (terms - a)))
    return as_python(terms[0] + apply(stop_gradient, np.where(np.isfinite(lost), lost, 0.0)))


@implements("math.dist")
def dist(p: Any, q: Any) -> Any:
    return as_python(np.linalg.norm(as_array([a - b for a, b in zip(p, q, strict=True)])))


@implements("math.isclose")
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Any:
    allowed = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return (a == b) | (np.isfinite(a - b) & (abs(a - b) <= allowed))
