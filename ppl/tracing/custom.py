"""`@primitive`: one derivative rule, written by the user, for every backend."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from ppl.errors import ModelError, user_location
from ppl.primitives.opaque import Call, WithDerivative, WithPullback
from ppl.primitives.structure import unbroadcast
from ppl.tracing.array import FLOAT, Traced, as_array, is_live, lift, plain_of, wrap
from ppl.tracing.handlers import USE
from ppl.tracing.runs import concrete, refuse, refuse_to_drop, state

Function = Callable[..., Any]


def primitive(
    *, derivative: Function | None = None, vjp: Function | None = None
) -> Callable[[Function], Function]:
    """Give a derivative to code that cannot be traced. The code then sees plain arrays only.

    The function must return one number or array, whose shape depends on its arguments' shapes
    alone, and must give the same result whenever it is given the same arguments.

    `derivative(x, ...)` suits an elementwise function of its first argument, and takes the same
    arguments as the function. `vjp(cotangent, output, *args)` suits any other: it returns one
    cotangent for each positional argument, or None for one that never depends on a parameter.
    """
    if (derivative is None) == (vjp is None):
        raise TypeError("@primitive takes exactly one of derivative= and vjp=.")

    def decorate(function: Function) -> Function:
        name = getattr(function, "__name__", repr(function))
        run = partial(_run, name, function, derivative is not None)
        if derivative is not None:
            operation: Any = WithDerivative(name, run, partial(_slope, name, derivative))
        elif vjp is not None:
            operation = WithPullback(name, run, partial(_pull_back, name, vjp))

        @wraps(function)
        def traced(*args: Any, **kwargs: Any) -> Any:
            if not is_live((args, kwargs)):
                return function(*plain_of(args), **plain_of(kwargs))
            fixed = (args[1:], kwargs) if derivative else kwargs
            if _needs_derivative(fixed) or any(isinstance(x, dict) and is_live(x) for x in args):
                refuse_to_drop(
                    f"{name} has no rule for one of the arguments that depend on a parameter",
                    "Pass each as an array, by position, with vjp= if there are several",
                )
            arrays, call = _split(args, kwargs)
            _decline_if_handled(arrays)
            return wrap(operation(*map(lift, arrays), call=call, rows=()))

        return traced

    return decorate


def _decline_if_handled(arrays: list[Any]) -> None:
    """Stop a recording under any `except` clause, since the user's code may raise anything."""
    if state.run and state.run.handlers:
        for x in arrays:
            concrete(lift(x), USE)


def _needs_derivative(x: object) -> bool:
    if isinstance(x, dict | list | tuple):
        return any(map(_needs_derivative, x.values() if isinstance(x, dict) else x))
    return is_live(x) and as_array(x).dtype == FLOAT


def _split(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], Call]:
    """Separate the numbers, which may differ between the turns of a loop, from the settings."""
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    arrays = {slot: as_array(x) for slot, x in given.items() if _is_array(x)}
    settings = {slot: plain_of(x) for slot, x in given.items() if slot not in arrays}
    dtypes, count = {slot: x.dtype for slot, x in arrays.items()}, len(args)

    def bind(*values: Any) -> tuple[list[Any], dict[str, Any]]:
        # Copies, so that the user's code may write to them.
        named = settings | {
            slot: np.array(value, dtype)[()]
            for (slot, dtype), value in zip(dtypes.items(), values, strict=True)
        }
        return [named.pop(slot) for slot in range(count)], named

    key = tuple(dtypes.items()), tuple((slot, _identity(x)) for slot, x in settings.items())
    shapes = tuple(x.shape for x in arrays.values())
    return list(arrays.values()), Call(key, shapes, user_location(), bind, tuple(arrays))


def _is_array(x: object) -> bool:
    if type(x) is np.ndarray or isinstance(x, np.floating):
        return x.dtype.kind in "fiub"
    return type(x) in (Traced, float) or is_live(x)


def _identity(x: Any) -> Any:
    """Return a key that is equal only for settings that are sure to act alike."""
    if type(x) in (tuple, list, dict):
        return type(x), *map(_identity, x.items() if type(x) is dict else x)
    is_value = x is None or isinstance(x, int | float | str | bytes | np.number)
    return (type(x), x) if is_value else id(x)


def _untraced(name: str, function: Function, call: Call, arrays: Any, *first: Any) -> Any:
    """Run the user's code as it would run with no trace active."""
    args, kwargs = call.bind(*arrays)
    run, state.run = state.run, None
    try:
        result = function(*first, *args, **kwargs)
    finally:
        state.run = run
    if is_live(result):
        _reject(call, f"{name} reads a parameter that is not among its arguments. Pass it as one")
    return result


def _reject(call: Call, problem: str) -> Any:
    refuse(ModelError(f"{call.location}: {problem}."))


def _run(name: str, function: Function, elementwise: bool, call: Call, *arrays: Any) -> np.ndarray:
    returned = _untraced(name, function, call, arrays)
    if isinstance(returned, tuple) or np.asarray(returned).dtype.kind not in "fiub":
        _reject(call, f"{name} must return one real number or array, not {returned!r}")
    result = np.array(returned, float)
    if elementwise and not _spreads(call.shapes[0], result.shape):
        _reject(
            call,
            f"{name} turns shape {call.shapes[0]} into {result.shape}, so it is not elementwise. "
            "Use vjp= for derivative=",
        )
    if call.result not in (None, result.shape):
        _reject(call, f"{name} returned shape {call.result} at first, but now {result.shape}")
    call.result = result.shape
    return result


def _spreads(shape: tuple[int, ...], wider: tuple[int, ...]) -> bool:
    """Tell whether one shape broadcasts to another."""
    pairs = zip(shape[::-1], wider[::-1], strict=False)
    return len(shape) <= len(wider) and all(length in (1, other) for length, other in pairs)


def _slope(name: str, derivative: Function, call: Call, *arrays: Any) -> np.ndarray:
    slope = np.asarray(_untraced(name, derivative, call, arrays), float)
    if not _spreads(slope.shape, call.result):
        _reject(call, f"{name} has shape {call.result}, but its derivative has {slope.shape}")
    return np.array(np.broadcast_to(slope, call.result))


def _pull_back(
    name: str,
    vjp: Function,
    call: Call,
    cotangent: Any,
    output: Any,
    *arrays: Any,
    wanted: tuple[bool, ...],
) -> np.ndarray:
    slots = [(s, shape) for s, shape, w in zip(call.slots, call.shapes, wanted, strict=True) if w]
    if not np.any(cotangent):  # An arm that `where` did not select does no harm, even if NaN.
        return np.zeros(sum(int(np.prod(shape)) for _, shape in slots))
    results = _untraced(name, vjp, call, arrays, np.array(cotangent)[()], np.array(output)[()])
    count = len(call.bind(*arrays)[0])
    results = results if isinstance(results, tuple | list) else [results]
    if len(results) != count:
        _reject(call, f"the vjp of {name} returned {len(results)} cotangents for {count} arguments")
    parts = []
    for slot, shape in slots:
        if results[slot] is None or not _spreads(shape, np.shape(results[slot])):
            found = "None" if results[slot] is None else f"shape {np.shape(results[slot])}"
            _reject(
                call,
                f"the vjp of {name} returned {found} for argument {slot + 1}, "
                f"which depends on a parameter and has shape {shape}",
            )
        parts.append(unbroadcast(np.asarray(results[slot], float), shape))
    return np.concatenate(parts, axis=None)
