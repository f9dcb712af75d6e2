"""What the rules share that take one of the user's functions."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from scipy.optimize import OptimizeResult

from ppl.errors import ModelError, user_location
from ppl.primitives.core import Array, Value
from ppl.primitives.elementwise import where
from ppl.primitives.region import Region
from ppl.solvers.operands import worth_repeating
from ppl.solvers.problem import Problem
from ppl.tracing.array import is_live, lift, plain_of, wrap
from ppl.tracing.interception import resolve
from ppl.tracing.regions import RegionTrace
from ppl.tracing.registry import implements
from ppl.tracing.runs import CannotCompile, refuse, state

Function = Callable[..., Any]
_COUNTS = ("nfev", "njev", "nlu", "iterations", "function_calls")


class _NothingTraced(Exception):
    """No parameter goes into a call, so SciPy can make it."""


class Report(OptimizeResult):
    """A solver's result. A failure makes its values NaN, so it always claims success."""

    def __missing__(self, name: str) -> NoReturn:
        if name not in _COUNTS:
            raise KeyError(name)
        message = f"a solver that depends on a parameter does not report its {name}"
        refuse(ModelError(f'{user_location()}: {message}.\nLeave it out, or pass ad="finite".'))


def unsupported(name: str, what: str, advice: str = "Leave it out") -> NoReturn:
    raise ModelError(
        f"{user_location()}: {name} cannot take {what} where it depends on a parameter.\n"
        f'{advice}, or pass ad="finite", which calls SciPy and is slow.'
    )


def require_unset(name: str, advice: str = "Leave it out", /, **options: Any) -> None:
    """Refuse by its name the first of the options that is not None or false."""
    for option, value in options.items():
        if value is not None and value is not False and not (type(value) is int and value == 0):
            unsupported(name, f"{option}=", advice)


def solver(name: str, precise: Function) -> Callable[[Function], Function]:
    """Register the rule for a function whose first argument is the user's function.

    `precise` is SciPy's own at full precision. It makes any call that no parameter goes into,
    so that code which cannot be traced is refused only where a derivative is at stake.
    """

    def register(rule: Function) -> Function:
        first = next(iter(inspect.signature(rule).parameters))

        def traced(*args: Any, **kwargs: Any) -> Any:
            function, args = (args[0], args[1:]) if args else (kwargs.pop(first), ())
            problem = None
            try:
                return rule(function, *args, **kwargs)
            except _NothingTraced:
                pass
            except Exception as error:
                if is_live((args, kwargs)):
                    _raise(error)
                problem = error

            def guarded(*inputs: Any) -> Any:
                # Only its result shows whether a function closes over a parameter.
                if is_live(result := resolve(function)(*inputs)) and problem:
                    _raise(problem)
                return plain_of(result)

            plain = guarded if callable(function) else function
            return precise(plain, *plain_of(args), **plain_of(kwargs))

        implements(name, always=True, precise=precise)(traced)
        return rule

    return register


def _raise(error: Exception) -> NoReturn:
    if isinstance(error, ModelError):
        refuse(error)
    raise error


def region_of(
    name: str,
    function: Function,
    examples: Sequence[Any],
    others: Sequence[Any] = (),
    also: Sequence[Any] = (),
) -> tuple[Region, list[Array]]:
    """Trace a function of inputs like `examples`. `others` are the rest of the call's numbers.

    The region's outputs are the function's result, and then those in `also`.
    """
    try:
        with RegionTrace() as trace:
            result = function(*[trace.input(floats(example)) for example in examples])
            outputs = [lift(x) for x in (result, *also)]
            repeated = worth_repeating(trace.border(outputs))
            region, operands = trace.close([wrap(x) for x in outputs], repeated)
    except CannotCompile as error:
        raise ModelError(
            f"{error.cause} or on the variable of {name}, which needs one formula for them all.\n"
            'Rewrite that line, or pass ad="finite", which is slow.'
        ) from None
    is_traced = is_live([*examples, *others]) or any(isinstance(x, Value) for x in operands)
    if state.run and not is_traced:
        raise _NothingTraced
    return region, operands


def solved(problem: Problem, first: Array, *others: Array) -> Array:
    """Both arms of a branch run. In the one not taken, NaN ends a solver at once, and uncounted."""
    if state.run and (mask := state.run.paths.mask) is not None:
        first = where(lift(mask), first, np.float64("nan"))
    return problem.solved(first, *others)


def by_name(rule: Function, args: Sequence[Any]) -> dict[str, Any]:
    """Name the arguments that follow a rule's first three."""
    return dict(zip(rule.__code__.co_varnames[3:], args, strict=False))


def floats(x: Any) -> Any:
    """Return an array of floats, traced or plain."""
    return wrap(lift(x))


def one_number(x: Any) -> Any:
    """Return a scalar, as SciPy makes one of any array with a single element."""
    return np.reshape(floats(x), ())[()]


def with_arguments(function: Function, args: object) -> Function:
    """Bind SciPy's `args=`, which need not be a tuple if there is only one."""
    args = args if isinstance(args, tuple) else (args,)
    return lambda x: resolve(function)(x, *args)
