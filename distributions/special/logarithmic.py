"""Combinations of exp and log that would overflow or cancel if written naively.

They need NumPy alone, stay within 4 ulp, and issue no floating-point warnings.
"""

import math
from typing import Any

import numpy as np

from distributions.special.dispatch import dispatching, floats


@dispatching
def softplus(x: Any) -> Any:
    """Return log(1 + exp(x)), finite wherever x is."""
    x = floats(x)
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


@dispatching
@np.errstate(over="ignore")
def expit(x: Any) -> Any:
    """Return 1 / (1 + exp(-x)). Results below 1e-308 may be flushed to zero."""
    return 1.0 / (1.0 + np.exp(-floats(x)))


@dispatching
@np.errstate(all="ignore")
def logit(p: Any) -> Any:
    """Return log(p / (1 - p)), the inverse of `expit`; NaN outside [0, 1]."""
    p = floats(p)
    # Near one half the odds are near 1, and only their distance from 1 keeps its digits.
    return np.where(p < 0.25, np.log(p / (1.0 - p)), np.log1p((2.0 * p - 1.0) / (1.0 - p)))[()]


@dispatching
@np.errstate(all="ignore")
def log1mexp(x: Any) -> Any:
    """Return log(1 - exp(x)) for x <= 0, and NaN above."""
    x = floats(x)
    return np.where(x > -math.log(2.0), np.log(-np.expm1(x)), np.log1p(-np.exp(x)))[()]


@dispatching
@np.errstate(all="ignore")
def xlogy(x: Any, y: Any) -> Any:
    """Return x * log(y), which is 0 where x is 0 unless y is NaN."""
    x, y = floats(x), floats(y)
    return _weighted(x, np.log(y), y)


@dispatching
@np.errstate(all="ignore")
def xlog1py(x: Any, y: Any) -> Any:
    """Return x * log(1 + y), which is 0 where x is 0 unless y is NaN."""
    x, y = floats(x), floats(y)
    return _weighted(x, np.log1p(y), y)


def _weighted(weight: np.ndarray, logarithm: Any, argument: np.ndarray) -> Any:
    product = weight * logarithm
    undefined = np.isnan(product)
    if not undefined.any():
        return product
    return np.where((weight == 0.0) & ~np.isnan(argument), 0.0, product)[()]


@dispatching
@np.errstate(all="ignore")
def logsumexp(x: Any, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
    """Return log(sum(exp(x))) along `axis`; -inf for an empty sum.

    The error is a few ulp of the larger of the result and 1.
    """
    x = floats(x)
    peak = x.max(axis=axis, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(peak), peak, 0.0)
    result = np.log(np.exp(x - shift).sum(axis=axis, keepdims=True)) + shift
    return (result if keepdims else np.squeeze(result, axis=axis))[()]
