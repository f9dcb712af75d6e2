"""The incomplete gamma and beta functions, Student's t, and their inverses."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from distributions.special import incomplete
from ppl.primitives.core import Array, broadcast_shapes, shape_of, size_of
from ppl.primitives.elementwise import (
    Elementwise,
    absolute,
    chain,
    exp,
    less,
    log,
    log1p,
    sign,
    square,
    where,
)
from ppl.primitives.special import fractions
from ppl.primitives.special.gamma import betaln
from ppl.primitives.special.library import from_scipy, unknown

_LOWER, _UPPER = 0.0, 1.0
# A fraction takes a while to compile, and memory for its coefficients where the shapes vary.
_FEWEST_ROWS, _MOST_SHAPES = 64, 50_000


def _kernel(function: Callable[..., Array], arity: int) -> Elementwise:
    """Declare a kernel whose last two arguments choose the tail, and the value or a partial."""
    name = function.__name__
    refusals = [unknown("second derivatives of incomplete gamma and beta functions")] * arity
    native = partial(incomplete.native_address, name)
    return Elementwise(
        name, function, *refusals, None, None, native=native, listed=False, skips_nan=True
    )


def _in_bulk(kernel: Elementwise, fraction: Callable[..., fractions.Tail]) -> Elementwise:
    """Declare a kernel that compiled code calls only for rows on which `fraction` fails."""

    def expansion(first: Array, *args: Array) -> Array:
        *middle, x, upper, order = args
        rows, shapes = size_of(x), math.prod(broadcast_shapes(*map(shape_of, (first, *middle))))
        if max(rows, shapes) < _FEWEST_ROWS or shapes > _MOST_SHAPES or shape_of(upper + order):
            return kernel(first, *args)
        value, is_exact = fraction(first, *middle, x, bool(upper), int(order))
        return where(is_exact, value, kernel(where(is_exact, np.nan, first), *args))

    return Elementwise(
        kernel.name, kernel.evaluate, *kernel.partials, expansion=expansion, listed=False
    )


_gamma_kernel = _in_bulk(_kernel(incomplete.log_gamma_tail, 2), fractions.gamma_tail)
_odds_kernel = _in_bulk(_kernel(incomplete.log_odds_tail, 3), fractions.log_odds_tail)
_beta_kernel = _kernel(incomplete.log_beta_tail, 3)


def _log_tail(name: str, kernel: Elementwise, tail: float, examples: Sequence) -> Elementwise:
    def value(*args: Array) -> Array:
        return kernel(*args, tail, 0.0)

    def slope(order: int) -> Callable[..., Array]:
        return lambda y, *args: kernel(*args, tail, float(order))

    slopes = [slope(order) for order in range(1, len(examples[0]) + 1)]
    return Elementwise(name, value, *slopes, examples=examples, expansion=value)


def _inverse(name: str, kernel: Elementwise, tail: float, examples: Sequence) -> Elementwise:
    """Declare the x at which a tail has a given probability, by implicit differentiation."""
    last = len(examples[0])

    def slope(order: int) -> Callable[..., Array]:
        def rule(x: Array, *args: Array) -> Array:
            *shapes, probability = args
            in_x = kernel(*shapes, x, tail, float(last))
            if order == last:
                return 1.0 / (probability * in_x)
            return chain(kernel(*shapes, x, tail, float(order)), -1.0 / in_x)

        return rule

    return from_scipy(name, *map(slope, range(1, last + 1)), examples=examples)


_GAMMAS = ((0.4, 0.2), (3.0, 0.9), (2.0, 6.0), (50.0, 2.0))
_BETAS = ((0.4, 2.0, 0.2), (3.0, 1.0, 0.9), (20.0, 30.0, 0.35))

log_gammainc = _log_tail("log_gammainc", _gamma_kernel, _LOWER, _GAMMAS)
log_gammaincc = _log_tail("log_gammaincc", _gamma_kernel, _UPPER, _GAMMAS)
log_betainc = _log_tail("log_betainc", _beta_kernel, _LOWER, _BETAS)
log_betaincc = _log_tail("log_betaincc", _beta_kernel, _UPPER, _BETAS)
log_betainc_logit = _log_tail("log_betainc_logit", _odds_kernel, _LOWER, _BETAS)

gammaincinv = _inverse("gammaincinv", _gamma_kernel, _LOWER, _GAMMAS[:2])
gammainccinv = _inverse("gammainccinv", _gamma_kernel, _UPPER, _GAMMAS[:2])
betaincinv = _inverse("betaincinv", _beta_kernel, _LOWER, _BETAS)


def _student_density(df: Array, t: Array) -> Array:
    return exp(-0.5 * ((df + 1.0) * log1p(square(t) / df) + log(df)) - betaln(0.5 * df, 0.5))


def _student_in_df(df: Array, t: Array) -> Array:
    """The partial of stdtr in df, whose tail is I(df / 2, 1/2, df / (df + t**2)) / 2."""
    total = df + square(t)
    # Each form takes the lesser of two shares that sum to 1, as the greater has lost digits.
    in_shape = where(
        less(square(t), df),
        _beta_kernel(0.5, 0.5 * df, square(t) / total, _UPPER, 2.0),
        _beta_kernel(0.5 * df, 0.5, df / total, _LOWER, 1.0),
    )
    tail = sign(t) * stdtr(df, -absolute(t))
    return -0.5 * (chain(tail, in_shape) + chain(_student_density(df, t), t) / df)


stdtr = from_scipy(
    "stdtr",
    lambda y, df, t: _student_in_df(df, t),
    lambda y, df, t: _student_density(df, t),
    examples=((0.7, -3.0), (4.0, 0.0), (30.0, 1.2)),
)
stdtrit = from_scipy(
    "stdtrit",
    lambda t, df, p: -_student_in_df(df, t) / _student_density(df, t),
    lambda t, df, p: 1.0 / _student_density(df, t),
    examples=((2.5, 0.1), (30.0, 0.7)),
)
