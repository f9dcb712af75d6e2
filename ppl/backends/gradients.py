"""`grad` and `value_and_grad`, for any function of any structure."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from ppl.backends import reverse
from ppl.backends.choice import prepare, require_backend
from ppl.backends.prepared import Differentiator, scalar
from ppl.backends.structures import flatten
from ppl.primitives.failures import reporting_failures
from ppl.tracing import resolve
from ppl.tracing.array import lift, wrap
from ppl.tracing.runs import state


def value_and_grad(
    f: Callable[..., Any], ad: Differentiator = "auto"
) -> Callable[..., tuple[Any, Any]]:
    """Return a function that gives `f`'s scalar value and its gradient for the first argument.

    The gradient has that argument's structure. `ad` names the backend. Each call follows `f`
    afresh, so it sees changed globals; machine code is reused while nothing has changed.
    """
    require_backend(ad)
    previous = None

    @wraps(f)
    def both(first: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        nonlocal previous
        x, rebuild = flatten(first)
        if not len(x):
            raise TypeError(
                f"The gradient is for the floats in the first argument, but {first!r} has none.\n"
                "Write 2.0 for 2, or convert an array with .astype(float)."
            )

        def flat(vector: Any) -> tuple[Any, list[Any]]:
            return resolve(f)(rebuild(vector), *args, **kwargs), []

        if state.run:  # An outer trace must see how the gradient is made, which the tape shows.
            value, gradient = reverse.value_and_gradient(lambda v: scalar(flat(v)[0]), lift(x))
            return wrap(value), rebuild(wrap(gradient))
        previous = prepared = prepare(ad, flat, x, previous=previous)
        with reporting_failures():
            value, gradient = prepared(x)
        return value, rebuild(np.asarray(gradient))

    return both


def grad(f: Callable[..., Any], ad: Differentiator = "auto") -> Callable[..., Any]:
    """Return a function that gives the gradient of `f` for its first argument."""
    both = value_and_grad(f, ad)
    return wraps(f)(lambda *args, **kwargs: both(*args, **kwargs)[1])
