"""Advice for the TypeErrors and AttributeErrors that come of habits from other libraries."""

import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import distributions
from distributions import Distribution
from ppl.errors import calling_location
from ppl.language.data.factors import Factor
from ppl.language.messages import fault

_BY_KEYWORD = {
    "shape size sample_shape": "For several independent draws, write D.expand(n).",
    "observed obs": "To observe y, make it an argument of the model and write y = ~D.",
    "dims": "D.expand(levels(df.group)) gives the size, the name and the labels of an axis.",
    "initval": "Give starting values to sample, as init=.",
    "lower upper": "To bound a distribution, write truncated(D, lower, upper).",
    "logit_p logits": "For logits there are BernoulliLogit, BinomialLogit and CategoricalLogit.",
    "tau": "A precision tau is a scale of tau ** -0.5.",
}
_BY_MESSAGE = {
    r"unary ~|ufunc 'invert'": (
        "~ needs a distribution. For a list of them, write ~arraydist([...]); to record a "
        "computed value, t = deterministic(value)."
    ),
    r"for \^|ufunc 'bitwise_xor'": "A power is written x ** 2.",
    rf"'({'|'.join(distributions.__all__)})' object is not": "For its value, write x = ~D.",
    r"cannot be interpreted as an integer": "Sizes and counts are integers: convert it with int().",
}


def checked_call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a distribution or a statement, and explain arguments that it does not take."""
    try:
        return function(*args, **kwargs)
    except TypeError:
        signature = inspect.signature(function)
        if args and isinstance(args[0], str):
            problem = f"{function.__name__} is given the text {args[0]!r} as its first argument."
            hints = ["A variable takes its name from the assignment: x = ~D, t = deterministic(e)."]
        elif mismatch := _mismatch(signature, args, kwargs):
            problem, hints = f"{function.__name__} cannot be called like this: {mismatch}.", []
        else:
            raise
    # Gamma has a shape of its own, but a second one means a size.
    foreign = kwargs.keys() - list(signature.parameters)[len(args) :]
    hints += [hint for names, hint in _BY_KEYWORD.items() if foreign & set(names.split())]
    if {"scale", "rate"} <= signature.parameters.keys():
        hints.append("Where Stan and PyMC give a rate, write rate=.")
    usage = f"The call is {function.__name__}{_bare(signature)}."
    raise fault(calling_location(), problem, " ".join([usage, *hints]))


def _mismatch(signature: inspect.Signature, args: Any, kwargs: dict[str, Any]) -> str | None:
    try:
        signature.bind_partial(*args, **kwargs)  # A wrong keyword says more than a missing one.
        signature.bind(*args, **kwargs)
    except TypeError as error:
        return str(error)
    return None


def _bare(signature: inspect.Signature) -> inspect.Signature:
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return inspect.Signature(parameters)


def advice_for(error: TypeError | AttributeError) -> str | None:
    """Return a way out, if the error is a common one."""
    if isinstance(error, TypeError):
        return next((v for k, v in _BY_MESSAGE.items() if re.search(k, str(error))), None)
    if isinstance(error.obj, Distribution):
        return "A distribution has logpdf, logcdf, logsf and expand. For its value, write x = ~D."
    series = getattr(sys.modules.get("pandas"), "Series", None)
    if isinstance(error.obj, np.ndarray | Factor) and hasattr(series, error.name or ""):
        return (
            "Inside a model, a Series or a column is an array. "
            f"Leave out .{error.name}, or use it before you call the model."
        )
    return None
