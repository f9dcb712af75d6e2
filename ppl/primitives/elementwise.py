"""Primitives that work element by element, and broadcast."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from distributions import special
from ppl.primitives.core import Array, Primitive, Shape, add_all, align, broadcast_shapes, shape_of

Partial = Callable[..., Array] | None


class Elementwise(Primitive):
    """A function of numbers, declared by its partial derivatives.

    Each of `partials` takes the output and then the arguments; None stands for zero.
    `examples` are argument tuples at which the tests check every backend.

    Compiled code uses the first of these that exists: `expansion`, the same function in other
    primitives; an inline form, which the compiler finds by `name`; `native`, a scalar C function;
    and last a call back to `evaluate`. `native` is a symbol of the C library, or a function that
    returns an address. The C function takes doubles, and is passed a zero `int` after them.
    If it `skips_nan`, it is dear, and is not called where its first argument is NaN.
    """

    def __init__(
        self,
        name: str,
        evaluate: Callable[..., Array],
        *partials: Partial,
        examples: Sequence[Any] = (),
        expansion: Callable[..., Array] | None = None,
        native: str | Callable[[], int] | None = None,
        listed: bool = True,
        skips_nan: bool = False,
    ) -> None:
        super().__init__(name, listed)
        self.skips_nan = skips_nan
        self.evaluate = evaluate  # type: ignore[method-assign]
        self.partials = partials
        self.differentiable = any(partials)
        self.examples = [point if isinstance(point, tuple) else (point,) for point in examples]
        self.expansion = expansion
        self.native = native

    def shape(self, *args: Array) -> Shape:
        return broadcast_shapes(*map(shape_of, args))

    def jvp(self, tangents: Sequence[Array], output: Array, *args: Array) -> Array:
        rank = len(shape_of(output))
        return add_all(
            [
                _scaled(align(tangent, rank), partial(output, *args))
                for tangent, partial in zip(tangents, self.partials, strict=True)
                if tangent is not None and partial
            ]
        )

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], output: Array, *args: Array
    ) -> list[Array]:
        return [
            _scaled(cotangent, partial(output, *args)) if needed and partial else None
            for needed, partial in zip(wanted, self.partials, strict=True)
        ]


class Predicate(Elementwise):
    """A test whose result is 0.0 or 1.0."""

    def __init__(self, test: np.ufunc, **options: Any) -> None:
        super().__init__(
            test.__name__, lambda *args: test(*args).astype(float), *[None] * test.nin, **options
        )


def _scaled(derivative: Array, partial: Array) -> Array:
    if type(partial) is float and partial != 0 and math.isfinite(partial):
        return derivative if partial == 1 else derivative * partial
    return chain(derivative, partial)


def _chain(a: Array, b: Array) -> Array:
    product = np.multiply(a, b)
    probe = np.vdot(product, product) if product.ndim else product  # the quickest search for NaN
    return product if probe == probe else np.where((a == 0) | (b == 0), 0.0, product)


def _where(condition: Array, a: Array, b: Array) -> Array:
    chosen: Array = np.where(condition, a, b)
    return chosen[()]


def _ufunc(ufunc: np.ufunc, *partials: Partial, **options: Any) -> Elementwise:
    return Elementwise(ufunc.__name__, ufunc, *partials, **options)


def _share(a: Array, b: Array) -> Array:
    """The part of `maximum(a, b)` owed to `a`; a tie is split, as central differences do."""
    return where(equal(a, b), 0.5, less(b, a))


def _gap(a: Array, b: Array) -> Array:
    """`a - b`, but zero for equal infinities."""
    return where(equal(a, b), 0.0, a - b)


def _decay(x: Array) -> Array:
    """`exp(-|x|)`: written once, so that softplus and its derivative share it when compiled."""
    return exp_negative(-absolute(x))


def _expit(x: Array) -> Array:
    return where(less(x, 0.0), _decay(x), 1.0) * (1.0 / (1.0 + _decay(x)))


_REALS = (-2.5, 0.3, 4.0)
_POSITIVES = (0.01, 1.0, 30.0)
_UNIT = (-0.9, 0.0, 0.4)
_PAIRS = ((1.5, -0.7), (-3.0, 2.2), (0.4, 0.9))

add = _ufunc(np.add, lambda y, a, b: 1.0, lambda y, a, b: 1.0, examples=_PAIRS)
subtract = _ufunc(np.subtract, lambda y, a, b: 1.0, lambda y, a, b: -1.0, examples=_PAIRS)
multiply = _ufunc(np.multiply, lambda y, a, b: b, lambda y, a, b: a, examples=_PAIRS)
divide: Elementwise = _ufunc(
    np.divide,
    lambda y, a, b: divide(1.0, b),
    lambda y, a, b: chain(y, -divide(1.0, b)),
    examples=_PAIRS,
)
negative = _ufunc(np.negative, lambda y, x: -1.0, examples=_REALS)
# The chain rule's product. Zero beats NaN and infinity, so an unselected arm does no harm.
chain: Elementwise = Elementwise(
    "chain", _chain, lambda y, a, b: b, lambda y, a, b: a, examples=_PAIRS
)
where = Elementwise(
    "where",
    _where,
    None,
    lambda y, condition, a, b: not_equal(condition, 0.0),
    lambda y, condition, a, b: equal(condition, 0.0),
    examples=((1.0, 2.0, 3.0), (-1.0, 2.0, 3.0)),
)
stop_gradient = Elementwise("stop_gradient", lambda x: x, None, expansion=lambda x: x)
# What is taken from exponents and later put back, so that any finite number would do as well.
peak = Elementwise(
    "peak",
    lambda x: _where(np.isfinite(x), x, 0.0),
    None,
    expansion=lambda x: where(isfinite(x), x, 0.0),
)

equal: Predicate = Predicate(np.equal)
not_equal: Predicate = Predicate(np.not_equal)
less, less_equal = Predicate(np.less), Predicate(np.less_equal)
logical_and, logical_or = Predicate(np.logical_and), Predicate(np.logical_or)
isfinite: Predicate = Predicate(np.isfinite, expansion=lambda x: less(absolute(x), math.inf))

floor = _ufunc(np.floor, None, examples=(-2.5, 0.3))
rint = _ufunc(np.rint, None, examples=(-2.4, 0.7))
sign = _ufunc(
    np.sign,
    None,
    examples=_REALS,
    expansion=lambda x: where(less(0.0, x), 1.0, where(less(x, 0.0), -1.0, x)),
)
absolute: Elementwise = _ufunc(np.absolute, lambda y, x: sign(x), examples=_REALS)
copysign = _ufunc(np.copysign, lambda y, a, b: sign(a) * sign(y), None, examples=_PAIRS)
fmod = _ufunc(
    np.fmod, lambda y, a, b: 1.0, lambda y, a, b: rint((y - a) / b), examples=_PAIRS, native="fmod"
)
maximum = _ufunc(
    np.maximum, lambda y, a, b: _share(a, b), lambda y, a, b: _share(b, a), examples=_PAIRS
)
minimum = _ufunc(
    np.minimum, lambda y, a, b: _share(b, a), lambda y, a, b: _share(a, b), examples=_PAIRS
)

square = _ufunc(np.square, lambda y, x: 2.0 * x, examples=_REALS, expansion=lambda x: x * x)
sqrt = _ufunc(np.sqrt, lambda y, x: divide(0.5, y), examples=_POSITIVES)
squared_root = Elementwise(
    "squared_root",
    lambda x: _where(x < 0, np.nan, x),
    lambda y, x: 1.0,
    examples=_POSITIVES,
    expansion=lambda x: where(less(x, 0.0), math.nan, x),
)
cbrt = _ufunc(np.cbrt, lambda y, x: divide(1 / 3, square(y)), examples=_REALS)
power: Elementwise = _ufunc(
    np.power,
    lambda y, a, b: chain(b, power(a, b - 1.0)),
    lambda y, a, b: chain(y, log(a)),
    examples=((1.5, -0.7), (0.4, 3.0)),
    native="pow",
)
hypot = _ufunc(
    np.hypot, lambda y, a, b: a / y, lambda y, a, b: b / y, examples=_PAIRS, native="hypot"
)

exp = _ufunc(np.exp, lambda y, x: y, examples=_REALS, native="exp")
expm1 = _ufunc(np.expm1, lambda y, x: exp(x), examples=_REALS, native="expm1")
log: Elementwise = _ufunc(np.log, lambda y, x: divide(1.0, x), examples=_POSITIVES, native="log")
log1p = _ufunc(np.log1p, lambda y, x: divide(1.0, 1.0 + x), examples=_UNIT, native="log1p")
log2 = _ufunc(np.log2, lambda y, x: divide(1 / math.log(2), x), examples=_POSITIVES, native="log2")
log10 = _ufunc(
    np.log10, lambda y, x: divide(1 / math.log(10), x), examples=_POSITIVES, native="log10"
)
# `exp` and `log1p` on a part of their domains, where the compiler has cheaper forms.
exp_negative = Elementwise("exp_negative", np.exp, *exp.partials, examples=(-3.0,), native="exp")
log1p_unit = Elementwise("log1p_unit", np.log1p, *log1p.partials, examples=(0.3,), native="log1p")
# A positive number as `mantissa * 2**exponent`, and the power of a whole number up to zero.
mantissa = Elementwise("mantissa", lambda x: 2 * np.frexp(x)[0], None)
exponent = Elementwise("exponent", lambda x: np.frexp(x)[1] - 1.0, None)
power_of_two = Elementwise("power_of_two", np.exp2, None, examples=(0.0, -3.0))

expit: Elementwise = Elementwise(
    "expit",
    special.expit,
    lambda y, x: y * expit(-x),
    examples=(-800.0, 0.0, 2.5, 800.0),
    expansion=_expit,
)
softplus = Elementwise(
    "softplus",
    special.softplus,
    lambda y, x: expit(x),
    examples=(-800.0, 0.0, 2.5, 800.0),
    expansion=lambda x: where(less(x, 0.0), 0.0, x) + log1p_unit(_decay(x)),
)
logaddexp = _ufunc(
    np.logaddexp,
    lambda y, a, b: expit(_gap(a, b)),
    lambda y, a, b: expit(-_gap(a, b)),
    examples=(*_PAIRS, (800.0, 800.0)),
    expansion=lambda a, b: where(less(a, b), b, a) + log1p_unit(_decay(_gap(a, b))),
)

sin = _ufunc(np.sin, lambda y, x: cos(x), examples=_REALS, native="sin")
cos: Elementwise = _ufunc(np.cos, lambda y, x: -sin(x), examples=_REALS, native="cos")
tan = _ufunc(np.tan, lambda y, x: 1.0 + square(y), examples=_REALS, native="tan")
arcsin = _ufunc(
    np.arcsin, lambda y, x: 1.0 / sqrt((1.0 - x) * (1.0 + x)), examples=_UNIT, native="asin"
)
arccos = _ufunc(
    np.arccos, lambda y, x: -1.0 / sqrt((1.0 - x) * (1.0 + x)), examples=_UNIT, native="acos"
)
arctan = _ufunc(np.arctan, lambda y, x: 1.0 / (1.0 + square(x)), examples=_REALS, native="atan")
arctan2 = _ufunc(
    np.arctan2,
    lambda y, a, b: b / hypot(a, b) / hypot(a, b),
    lambda y, a, b: -a / hypot(a, b) / hypot(a, b),
    examples=_PAIRS,
    native="atan2",
)
sinh = _ufunc(np.sinh, lambda y, x: cosh(x), examples=_REALS, native="sinh")
cosh: Elementwise = _ufunc(np.cosh, lambda y, x: sinh(x), examples=_REALS, native="cosh")
# 1 - y**2 would lose the derivative in the tails.
tanh = _ufunc(
    np.tanh,
    lambda y, x: 4.0 * _decay(2.0 * x) / square(1.0 + _decay(2.0 * x)),
    examples=_REALS,
    native="tanh",
)
arcsinh = _ufunc(np.arcsinh, lambda y, x: 1.0 / hypot(1.0, x), examples=_REALS, native="asinh")
arccosh = _ufunc(
    np.arccosh,
    lambda y, x: 1.0 / (sqrt(x - 1.0) * sqrt(x + 1.0)),
    examples=(1.2, 9.0),
    native="acosh",
)
arctanh = _ufunc(
    np.arctanh, lambda y, x: 1.0 / ((1.0 - x) * (1.0 + x)), examples=_UNIT, native="atanh"
)
