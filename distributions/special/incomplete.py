"""Logarithms of the regularised incomplete gamma and beta functions."""

from typing import Any

import numpy as np

from distributions.special.dispatch import dispatching, floats


@dispatching
@np.errstate(all="ignore")
def log_gammainc(a: Any, x: Any) -> Any:
    """Return log P(X <= x) for X ~ Gamma(a, 1)."""
    from scipy import special

    return np.log(special.gammainc(floats(a), floats(x)))


@dispatching
@np.errstate(all="ignore")
def log_gammaincc(a: Any, x: Any) -> Any:
    """Return log P(X > x) for X ~ Gamma(a, 1)."""
    from scipy import special

    return np.log(special.gammaincc(floats(a), floats(x)))


@dispatching
@np.errstate(all="ignore")
def log_betainc(a: Any, b: Any, x: Any) -> Any:
    """Return log P(X <= x) for X ~ Beta(a, b)."""
    from scipy import special

    return np.log(special.betainc(floats(a), floats(b), floats(x)))
