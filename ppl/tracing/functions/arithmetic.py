"""NumPy's elementwise functions."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from ppl.primitives import elementwise
from ppl.primitives.core import PRIMITIVES
from ppl.primitives.elementwise import Elementwise, Predicate
from ppl.tracing.array import BOOL, FLOAT, Traced, apply, as_array, dtype_of, lift, wrap
from ppl.tracing.buffers import cast
from ppl.tracing.registry import implements
from ppl.tracing.runs import concrete

# These give integers for integers, and booleans for booleans.
_CLOSED = {"add", "subtract", "multiply", "negative", "absolute", "sign", "square", "power"}
_CLOSED |= {"maximum", "minimum", "fmod", "floor"}


def _by_primitive(primitive: Elementwise) -> Callable[..., Any]:
    dtype = BOOL if isinstance(primitive, Predicate) else FLOAT
    closed = primitive.name in _CLOSED

    def implementation(*args: Any) -> Any:
        result = wrap(primitive(*map(lift, args)), dtype)
        if closed and not any(type(x) is Traced and x.dtype is FLOAT for x in args):
            narrow = dtype_of(*args)
            return cast(result, BOOL) if narrow is BOOL else wrap(lift(result), narrow)
        return result

    return implementation


for _name, _primitive in PRIMITIVES.items():
    if isinstance(_primitive, Elementwise) and isinstance(vars(np).get(_name), np.ufunc):
        implements(f"numpy.{_name}")(_by_primitive(_primitive))

implements("distributions.special.softplus")(_by_primitive(elementwise.softplus))
implements("distributions.special.expit", "scipy.special.expit")(_by_primitive(elementwise.expit))


@implements("numpy.where")
def where(condition: Any, *arms: Any) -> Any:
    if not arms:
        return np.where(concrete(lift(condition), "the number of elements selected"))
    return wrap(elementwise.where(lift(condition), *map(lift, arms)), dtype_of(*arms))


@implements("numpy.clip")
def clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    lower, upper = (min if a_min is None else a_min), (max if a_max is None else a_max)
    x = as_array(x).copy() if lower is None else np.maximum(as_array(x), lower)
    return x if upper is None else np.minimum(x, upper)


@implements("numpy.remainder")
def remainder(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    return np.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


@implements("numpy.floor_divide")
def floor_divide(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    dtype = dtype_of(a, b)
    quotient = np.rint((a - np.fmod(a, b)) / b) - (np.fmod(a, b) * np.sign(b) < 0)
    by_zero = np.floor(a / b) if dtype is FLOAT else 0
    return wrap(lift(np.where(b == 0, by_zero, quotient)), dtype)


@implements("numpy.round", "numpy.around")
def round_(x: Any, decimals: int = 0) -> Any:
    x, scale = as_array(x), 10.0 ** abs(decimals)
    rounded = np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale
    return wrap(lift(rounded), dtype_of(x))


def _logaddexp2(a: Any, b: Any) -> Any:
    peak = apply(elementwise.stop_gradient, np.maximum(a, b))
    peak, unit = np.where(np.isfinite(peak), peak, 0.0), math.log(2)
    return peak + np.logaddexp((a - peak) * unit, (b - peak) * unit) / unit


def _ldexp(x: Any, exponent: Any) -> Any:
    half = np.clip(exponent // 2, -1023, 1023)  # The whole power of two may be out of range.
    return x * 2.0**half * 2.0 ** np.minimum(exponent - half, 1023)


def _logical(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Bitwise operators are traced on booleans; on integers they need the numbers."""

    def implementation(*args: Any) -> Any:
        if dtype_of(*args) is BOOL:
            return function(*args)
        return getattr(np, name)(*map(np.asarray, args))

    return implementation


def _on_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    return wraps(function)(lambda *args: function(*map(as_array, args)))


_COMPOSITES: dict[str, Callable[..., Any]] = {
    "positive": lambda x: x.copy(),
    "conjugate": lambda x: x.copy(),
    "greater": lambda a, b: np.less(b, a),
    "greater_equal": lambda a, b: np.less_equal(b, a),
    "logical_not": lambda x: x == 0,
    "logical_xor": lambda a, b: (a != 0) != (b != 0),
    "invert": _logical(np.logical_not, "invert"),
    "bitwise_and": _logical(np.logical_and, "bitwise_and"),
    "bitwise_or": _logical(np.logical_or, "bitwise_or"),
    "bitwise_xor": _logical(np.logical_xor, "bitwise_xor"),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isposinf": lambda x: x == math.inf,
    "isneginf": lambda x: x == -math.inf,
    "signbit": lambda x: np.copysign(1.0, x) < 0,
    "fabs": lambda x: apply(elementwise.absolute, x),
    "float_power": lambda a, b: apply(elementwise.power, a, b),
    "ceil": lambda x: -np.floor(-x),
    "trunc": lambda x: np.sign(x) * np.floor(abs(x)),
    "reciprocal": lambda x: 1.0 / x if x.dtype == FLOAT else cast(1.0 / x, int),
    "exp2": lambda x: 2.0**x,
    "logaddexp2": _logaddexp2,
    "deg2rad": lambda x: x * (math.pi / 180),
    "radians": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "degrees": lambda x: x * (180 / math.pi),
    "fmax": lambda a, b: np.where(np.isnan(a), b, np.where(np.isnan(b), a, np.maximum(a, b))),
    "fmin": lambda a, b: np.where(np.isnan(a), b, np.where(np.isnan(b), a, np.minimum(a, b))),
    "sinc": lambda x: np.where(
        abs(x) < 1e-4, 1 - (math.pi * x) ** 2 / 6, np.sin(math.pi * x) / (math.pi * x)
    ),
    "divmod": lambda a, b: (a // b, a % b),
    "modf": lambda x: (np.where(np.isinf(x), 0.0, x - np.trunc(x)), np.trunc(x)),
    "ldexp": _ldexp,
    "heaviside": lambda x, at_zero: np.where(x == 0, at_zero, (np.sign(x) + 1) / 2),
}
for _name, _function in _COMPOSITES.items():
    implements(f"numpy.{_name}")(_on_arrays(_function))
