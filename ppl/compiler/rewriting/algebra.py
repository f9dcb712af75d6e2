"""Rules of arithmetic. Above all, they move work on small arrays out of loops over large ones."""

import math
import sys

import numpy as np

from ppl.compiler.rewriting.builder import Rules
from ppl.compiler.rewriting.movement import MOVEMENT, thin
from ppl.primitives.core import Array, Shape, add_all, shape_of, size_of
from ppl.primitives.elementwise import (
    Predicate,
    absolute,
    add,
    chain,
    divide,
    equal,
    exp,
    less,
    log,
    multiply,
    negative,
    not_equal,
    power,
    sqrt,
    square,
    stop_gradient,
    subtract,
    where,
)
from ppl.primitives.graph import Node, is_a
from ppl.primitives.linalg import matmul
from ppl.primitives.structure import (
    broadcast,
    concatenate,
    reduce_max,
    reduce_sum,
    reshape,
    scatter,
    total,
)

SIMPLIFY = Rules(MOVEMENT)

# Folding two constants makes a third. Beyond this size its memory costs more than it saves.
_LARGEST_FOLD = 100_000
# A constant up to this size may change places. A larger one could overflow, or cancel digits.
_MODERATE = 2.0**20
_POWERS_OF_TWO = [2.0**exponent for exponent in range(-4, 5)]
# Beyond these, `exp` gives zero and infinity.
_LOG_LEAST, _LOG_GREATEST = -1075 * math.log(2), math.log(sys.float_info.max)


def is_number(x: Array, number: float) -> bool:
    return not isinstance(x, Node) and not shape_of(x) and bool(x == number)


def is_test(x: Array) -> bool:
    return isinstance(x, Node) and isinstance(x.primitive, Predicate)


def _is_power_of_two(x: Array) -> bool:
    """Tell whether multiplying by `x` is exact, so that it may change places with other factors."""
    if isinstance(x, Node) or abs(x.flat[0]) not in _POWERS_OF_TWO:
        return False
    return x.size == 1 or bool(np.isin(abs(x), _POWERS_OF_TWO).all())


def _is_extreme(x: Array) -> bool:
    return not isinstance(x, Node) and not (abs(x).max() if x.shape else abs(x)) <= _MODERATE


@SIMPLIFY.on(add, multiply, chain)
def _smaller_on_the_right(node: Node, a: Array, b: Array) -> Array:
    if (isinstance(a, Node), size_of(a)) < (isinstance(b, Node), size_of(b)):
        return node.primitive(b, a)
    return None


@SIMPLIFY.on(add, subtract)
def _add(node: Node, a: Array, b: Array) -> Array:
    if is_a(b, multiply) and is_number(b.args[1], -1):
        return (subtract if node.primitive is add else add)(a, b.args[0])
    return a if node.primitive is subtract and is_number(b, 0) else None


@SIMPLIFY.on(add, subtract, loose=True)
def _add_zero(node: Node, a: Array, b: Array) -> Array:
    """This may change the sign of a zero."""
    return a if is_number(b, 0) else -b if is_number(a, 0) else None


@SIMPLIFY.on(negative)
def _negate(node: Node, x: Node) -> Array:
    return x * -1.0


@SIMPLIFY.on(absolute, square)
def _ignore_sign(node: Node, x: Node) -> Array:
    return node.primitive(x.args[0]) if is_a(x, multiply) and is_number(x.args[1], -1) else None


@SIMPLIFY.on(multiply)
def _multiply(node: Node, a: Node, b: Array) -> Array:
    if is_number(b, -1) and is_a(a, multiply) and is_number(a.args[1], -1):
        return a.args[0]
    return a if is_number(b, 1) else None


@SIMPLIFY.on(multiply, loose=True)
def _join_factors(node: Node, a: Node, b: Array) -> Array:
    if isinstance(b, Node) or b.size > _LARGEST_FOLD or not is_a(a, multiply, chain):
        return None
    core, factor = a.args
    if _is_extreme(factor) or _is_extreme(b):
        return None
    if is_a(a, chain) and factor.size == b.size == 1 < a.size and _is_ordinary(b):
        return chain(core, factor * b)
    if (
        is_a(a, multiply)
        and not isinstance(factor, Node)
        and (_is_power_of_two(factor) or _is_power_of_two(b))
    ):
        return core * (factor * b)
    return None


def _is_ordinary(x: Array) -> bool:
    return not isinstance(x, Node) and bool((np.isfinite(x) & (x != 0)).all())


@SIMPLIFY.on(divide)
def _divide(node: Node, a: Array, b: Array) -> Array:
    return a * (1.0 / b) if _is_power_of_two(b) else None


def _scale_of(x: Array) -> tuple[Array, Array] | None:
    """Split an array that is another times a scalar."""
    if is_a(x, multiply, chain) and x.size > 1:
        for core, scale in (x.args, x.args[::-1]):
            if size_of(scale) == 1:
                return core, scale
    return None


@SIMPLIFY.on(chain, loose=True)
def _scale_last(node: Node, a: Node, b: Array) -> Array:
    """Let scalars drift outwards, until a sum takes them out of the loop."""
    for scaled, other in () if is_number(b, 0) else ((a, b), (b, a)):
        if split := _scale_of(scaled):
            core, scale = split
            if size_of(other) == 1:
                return chain(core, chain(scale, other))
            return chain(chain(core, other), scale)
    return None


@SIMPLIFY.on(chain)
def _chain(node: Node, a: Node, b: Array) -> Array:
    if is_number(b, 0):
        return 0.0
    if a is b or _is_ordinary(b):
        return a * b
    for test, other in ((a, b), (b, a)):
        if is_test(test) and test.size == node.size:
            return where(test, other, 0.0)
    return None


@SIMPLIFY.on(reshape, scatter, matmul, loose=True)
def _scale_afterwards(node: Node, *args: Array, **params: object) -> Array:
    if (
        node.primitive is reshape
        and node.shape[len(node.shape) - len(args[0].shape) :] == args[0].shape
    ):
        return None  # Leading axes of length 1 drift outwards too.
    for slot, x in enumerate(args if node.primitive is matmul else args[:1]):
        if (
            is_a(x, multiply, chain)
            and (split := _scale_of(x))
            and (is_a(x, chain) or not isinstance(split[1], Node))
        ):
            unscaled = node.primitive(*args[:slot], split[0], *args[slot + 1 :], **params)
            return x.primitive(unscaled, split[1])
    return None


@SIMPLIFY.on(where)
def _where(node: Node, condition: Array, a: Array, b: Array) -> Array:
    if not isinstance(condition, Node) and not shape_of(condition):
        return a if condition else b
    if is_a(condition, equal) and is_test(condition.args[0]) and is_number(condition.args[1], 0):
        return where(condition.args[0], b, a)
    if is_test(condition) and is_number(a, 1) and is_number(b, 0):
        return condition
    return a if a is b else None


@SIMPLIFY.on(not_equal)
def _test_once(node: Node, a: Array, b: Array) -> Array:
    return a if is_test(a) and is_number(b, 0) else None


@SIMPLIFY.on(power)
def _power(node: Node, x: Array, exponent: Array) -> Array:
    if isinstance(exponent, Node) or shape_of(exponent):
        return None
    forms = {
        0: lambda: 1.0,
        0.5: lambda: sqrt(x),
        1: lambda: x,
        2: lambda: square(x),
        3: lambda: square(x) * x,
        4: lambda: square(square(x)),
    }
    form = forms.get(abs(exponent))
    return form and (form() if exponent >= 0 else divide(1.0, form()))


@SIMPLIFY.on(log, loose=True)
def _log(node: Node, x: Node) -> Array:
    if not is_a(x, exp):
        return None
    [exponent] = x.args
    below = where(less(exponent, _LOG_LEAST), -math.inf, 0.0)
    return exponent + stop_gradient(where(less(_LOG_GREATEST, exponent), math.inf, below))


def _is_constant_along(x: Array, axes: Shape) -> bool:
    shape = shape_of(x)
    return all(-axis > len(shape) or shape[axis] == 1 for axis in axes)


@SIMPLIFY.on(reduce_sum, reduce_max)
def _reduce_long_axes(node: Node, x: Node, axes: Shape) -> Array:
    long = tuple(axis for axis in axes if x.shape[axis] > 1)
    if long != axes:
        return node.primitive(x, axes=long) if long else x
    if node.size == 1 and is_a(x, reshape) and node.primitive is reduce_sum:
        return total(x.args[0])
    return None


@SIMPLIFY.on(reduce_sum, loose=True)
def _sum(node: Node, x: Node, axes: Shape) -> Array:
    def summed(part: Array) -> Array:
        part = thin(part)
        own = tuple(axis for axis in axes if not _is_constant_along(part, (axis,)))
        repeats = math.prod(x.shape[axis] for axis in axes if axis not in own)
        return (reduce_sum(part, axes=own) if own else part) * float(repeats)

    if is_a(x, broadcast):
        return summed(x)
    if is_a(x, add, subtract, multiply) and any(map(_is_extreme, x.args)):
        return None
    if is_a(x, add, subtract) and any(_is_cheap_to_sum(part, x.size) for part in x.args):
        return x.primitive(*map(summed, x.args))
    if is_a(x, multiply, chain, divide) and _is_constant_along(x.args[1], axes):
        return x.primitive(summed(x.args[0]), x.args[1])
    if is_a(x, multiply, chain) and _is_constant_along(x.args[0], axes):
        return x.primitive(x.args[0], summed(x.args[1]))
    if is_a(x, where) and _is_constant_along(x.args[0], axes):
        return where(x.args[0], *map(summed, x.args[1:]))
    if is_a(x, concatenate) and len(x.args) <= 16:
        return add_all([total(piece) for piece in x.args])
    return None


def _is_cheap_to_sum(x: Array, size: int) -> bool:
    """Tell whether a term's sum needs no pass of its own over `size` elements."""
    return not isinstance(x, Node) or x.size < size
