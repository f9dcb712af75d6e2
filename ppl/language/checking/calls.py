"""The functions that a survey calls in place of NumPy's and ours, to see what goes in and out."""

from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

import distributions
from ppl.errors import calling_location
from ppl.language.checking.axis_tracking import sized
from ppl.language.checking.call_advice import checked_call
from ppl.language.checking.labelled_data import is_choice
from ppl.language.checking.solvers import is_solver, solving
from ppl.language.data.factors import Factor
from ppl.language.syntax.statements import deterministic

if TYPE_CHECKING:
    from ppl.language.checking.expressions import ExpressionChecker

_FUNCTIONS = {np.ufunc, FunctionType, BuiltinFunctionType, MethodType}
_NAN_TESTS = {"isnan", "isfinite", "isna", "notna", "isnull", "notnull"}


def stand_in(checker: "ExpressionChecker", function: Any) -> Callable[..., Any] | None:
    """Return what to call in place of `function`, if it needs watching."""
    if wrapper := _WRAPPERS.get(id(function)):
        return partial(wrapper, checker, function)
    if id(function) in _CONSTRUCTORS:
        return partial(checked_call, function)
    name = getattr(function, "__name__", None) if type(function) in _FUNCTIONS else None
    if is_solver(function, name):
        return partial(solving, function)
    if name in _NAN_TESTS:
        checker.tests_for_nan = True
    elif name == "logpdf":
        checker.density = checker.density or calling_location()
        if isinstance(getattr(function, "__self__", None), distributions.Distribution):
            return partial(_scoring, function)
    elif name == "astype" and isinstance(getattr(function, "__self__", None), np.ndarray):
        return partial(_astype, checker, function)
    if type(function) is np.ufunc and (function.signature is None or function is np.matmul):
        return partial(checker.operate, function)
    return None


def _allocate(checker: "ExpressionChecker", function: Any, /, *args: Any, **kwargs: Any) -> Any:
    array = function(*args, **kwargs)
    if isinstance(array, np.ndarray) and array.dtype.kind in "fiub":
        if function is np.empty or function is np.empty_like:
            array.fill(np.nan if array.dtype.kind == "f" else 0)  # To expose unset cells.
        checker.fresh[id(array)] = array, np.zeros(array.shape, bool)
    return _labelled(checker, array, args)


def _sizing(checker: "ExpressionChecker", function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _labelled(checker, function(*args, **kwargs), args)


def _labelled(checker: "ExpressionChecker", array: Any, args: tuple[Any, ...]) -> Any:
    """Give a new array the axes of the sizes, or of the array, that it was made from."""
    tracker = checker.tracker
    return tracker.put(array, tracker.of(args[0]) or sized(args[0])) if args else array


def _converting(
    checker: "ExpressionChecker", function: Callable[..., Any], /, *args: Any, **options: Any
) -> Any:
    """Follow a factor into a plain array, where arithmetic would otherwise go unseen."""
    return checker.converted(function(*args, **options), args[0] if args else None)


def _where(checker: "ExpressionChecker", function: Any, condition: Any, /, *arms: Any) -> Any:
    return checker.operate(function, checker.tested(condition), *arms)


def _astype(checker: "ExpressionChecker", method: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = method(*args, **kwargs)
    if result.dtype.kind in "biu":
        checker.tested(method.__self__)
    return result


def _scoring(logpdf: Any, /, *args: Any, **options: Any) -> Any:
    """Let a factor be the outcome of a choice among its levels, as it may be in a statement."""
    if args and isinstance(args[0], Factor) and is_choice(logpdf.__self__):
        args = args[0].codes, *args[1:]
    return logpdf(*args, **options)


def _isin(checker: "ExpressionChecker", function: Any, /, *args: Any, **options: Any) -> Any:
    return checker.compare(function, *args, **options)


_ALLOCATORS: tuple[Any, ...] = (
    np.zeros,
    np.empty,
    np.full,
    np.zeros_like,
    np.empty_like,
    np.full_like,
)
_WRAPPERS: dict[int, Callable[..., Any]] = {
    **dict.fromkeys(map(id, _ALLOCATORS), _allocate),
    **dict.fromkeys(map(id, (np.array, np.asarray)), _converting),
    id(np.ones): _sizing,
    id(np.where): _where,
    id(np.isin): _isin,
}
_CONSTRUCTORS = {id(deterministic), *(id(getattr(distributions, x)) for x in distributions.__all__)}
