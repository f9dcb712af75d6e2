"""Let a plain function be overridden by duck arrays, as NumPy's own functions are."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

_PLAIN = np.ndarray.__array_function__

DISPATCHING: dict[str, Callable[..., Any]] = {}
"""Every function made by `dispatching`, by name."""


def dispatching(function: Callable[..., Any]) -> Callable[..., Any]:
    """Hand calls of `function` to the first argument that overrides `__array_function__`.

    The override receives the decorated function, and may return `NotImplemented` to pass.
    The plain implementation stays available as `__wrapped__`.
    """

    @functools.wraps(function)
    def dispatcher(*args: Any, **kwargs: Any) -> Any:
        ducks = [value for value in (*args, *kwargs.values()) if _is_duck(type(value))]
        if not ducks:
            return function(*args, **kwargs)
        types = tuple(dict.fromkeys(map(type, ducks)))
        for duck in ducks:
            result = duck.__array_function__(dispatcher, types, args, kwargs)
            if result is not NotImplemented:
                return result
        names = " or ".join(kind.__name__ for kind in types)
        raise TypeError(f"{function.__name__} is not implemented for {names}.")

    DISPATCHING[function.__name__] = dispatcher
    return dispatcher


def _is_duck(kind: type) -> bool:
    return getattr(kind, "__array_function__", _PLAIN) is not _PLAIN


def floats(x: Any) -> np.ndarray:
    """Return `x` as a float64 array, without a copy where it is one already."""
    return np.asarray(x, dtype=np.float64)
