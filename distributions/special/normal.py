"""Integrals of the normal density, and of its analogue on the circle."""

from typing import Any

import numpy as np

from distributions.special.dispatch import dispatching, floats


@dispatching
def ndtr(x: Any) -> Any:
    """Return the standard normal distribution function."""
    from scipy import special

    return special.ndtr(floats(x))


@dispatching
def log_ndtr(x: Any) -> Any:
    """Return log(ndtr(x)), accurate in both tails."""
    from scipy import special

    return special.log_ndtr(floats(x))


@dispatching
def ndtri(p: Any) -> Any:
    """Return the standard normal quantile; NaN outside [0, 1]."""
    from scipy import special

    return special.ndtri(floats(p))


@dispatching
def erfcx(x: Any) -> Any:
    """Return exp(x**2) * erfc(x)."""
    from scipy import special

    return special.erfcx(floats(x))


@dispatching
def owens_t(h: Any, a: Any) -> Any:
    """Return Owen's T: P(X > h, 0 < Y < a X) for independent standard normals, h, a >= 0."""
    from scipy import special

    return special.owens_t(floats(h), floats(a))


@dispatching
@np.errstate(all="ignore")
def log_i0(x: Any) -> Any:
    """Return the logarithm of the modified Bessel function I0, finite wherever x is.

    The error is below 1e-15 of the larger of the result and 1.
    """
    from scipy import special

    size = np.abs(floats(x))
    return np.where(size == np.inf, np.inf, np.log(special.i0e(size)) + size)[()]
