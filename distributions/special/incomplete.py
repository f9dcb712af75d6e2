"""Logarithms of the regularised incomplete gamma and beta functions, and their partials.

They stay accurate where the probability underflows or rounds to 1. For shapes from 1e-6 to 1e6,
values and partials have a relative error below 1e-10 (typically 1e-14); beyond, it grows as the
square root of the shape, as does the effect of rounding x. Arguments out of range give NaN.
At the ends of the range, where the probability is exactly 0 or 1, every partial is 0.
"""

import functools
from typing import Any

import numpy as np

from distributions.special.dispatch import dispatching, floats


@dispatching
def log_gammainc(a: Any, x: Any) -> Any:
    """Return log P(X <= x) for X ~ Gamma(a, 1)."""
    return log_gamma_tail(a, x, False, 0)


@dispatching
def log_gammaincc(a: Any, x: Any) -> Any:
    """Return log P(X > x) for X ~ Gamma(a, 1)."""
    return log_gamma_tail(a, x, True, 0)


@dispatching
def log_betainc(a: Any, b: Any, x: Any) -> Any:
    """Return log P(X <= x) for X ~ Beta(a, b)."""
    return log_beta_tail(a, b, x, False, 0)


@dispatching
def log_betainc_logit(a: Any, b: Any, logit: Any) -> Any:
    """Return log P(X <= expit(logit)) for X ~ Beta(a, b), for a logit within 700 of zero."""
    return log_odds_tail(a, b, logit, False, 0)


def log_gamma_tail(a: Any, x: Any, upper: Any, order: Any) -> Any:
    """Return the log of the lower or `upper` tail, or its partial in argument `order` (1, 2)."""
    from distributions.special.incomplete_kernels import map_gamma

    return _map(map_gamma, a, x, upper, order)


def log_beta_tail(a: Any, b: Any, x: Any, upper: Any, order: Any) -> Any:
    """Return the log of the lower or `upper` tail, or its partial in argument `order` (1-3)."""
    from distributions.special.incomplete_kernels import map_beta

    return _map(map_beta, a, b, x, upper, order)


def log_odds_tail(a: Any, b: Any, logit: Any, upper: Any, order: Any) -> Any:
    """As `log_beta_tail`, of expit(logit)."""
    from distributions.special.incomplete_kernels import map_odds

    return _map(map_odds, a, b, logit, upper, order)


def native_address(name: str) -> int:
    """Return the address of one of those three, by name, as a C function of doubles."""
    return _callback(name).address


@functools.cache
def _callback(name: str) -> Any:
    """Compile the kernel for C, and keep it so that its machine code stays loaded."""
    import numba

    from distributions.special import incomplete_kernels

    kernel = getattr(incomplete_kernels, name).py_func
    signature = numba.float64(*[numba.float64] * kernel.__code__.co_argcount)
    return numba.cfunc(signature, **incomplete_kernels.OPTIONS)(kernel)


def _map(loop: Any, *arguments: Any) -> Any:
    rows = np.stack(np.broadcast_arrays(*map(floats, arguments)), axis=-1)
    out = np.empty(rows.shape[:-1])
    loop(np.ascontiguousarray(rows.reshape(-1, len(arguments))), out.reshape(-1))
    return out[()]
