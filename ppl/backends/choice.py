"""Choosing a backend by keyword."""

from typing import Any

import numpy as np

from ppl.backends import finite, forward, reverse
from ppl.backends.prepared import Function, Prepared, scalar
from ppl.backends.verification import disagreement
from ppl.errors import ModelError, user_location, warn
from ppl.tracing.runs import CannotCompile

_INTERPRETED = {"forward": forward, "reverse": reverse, "finite": finite}
NAMES = ("auto", "compiled", *_INTERPRETED, "jax")


def require_backend(ad: Any) -> None:
    """Refuse what is neither a backend's name nor an object with `prepare`."""
    if ad not in NAMES if isinstance(ad, str) else not callable(getattr(ad, "prepare", None)):
        raise ValueError(
            f"Unknown backend ad={ad!r}. Choose one of {', '.join(map(repr, NAMES))}, "
            "or pass an object with a method prepare(f, x)."
        )


def prepare(
    ad: Any, f: Function, x: np.ndarray, *inputs: np.ndarray, previous: Prepared | None = None
) -> Prepared:
    """Make `f` ready to be differentiated at vectors like `x`, with inputs like `inputs`.

    `previous`, an earlier result for the same function, saves compiling or warning twice.
    """
    require_backend(ad)
    if not isinstance(ad, str):
        return _foreign(ad, f, x, inputs)
    if ad == "jax":
        from ppl.backends.jax import Jax

        return Jax(f, x, inputs, previous)
    if ad in ("auto", "compiled"):
        from ppl.backends.compiled import compiled

        try:
            return compiled(f, x, inputs, previous)
        except CannotCompile as error:
            if ad == "compiled":
                raise
            if previous is None or previous.name != "reverse":
                warn(
                    f'{error.cause}, so it runs on ad="reverse", which is slower.\n'
                    'Choose between values with np.where, or pass ad="reverse" to accept this.'
                )
            ad = "reverse"
    return _interpreted(
        ad, f, is_checked=ad == "finite" or (previous is not None and previous.name == ad)
    )


def _interpreted(name: str, f: Function, is_checked: bool) -> Prepared:
    """Differentiate by running `f` at each call. The first finite value is checked."""

    def gradient(x: np.ndarray, *inputs: np.ndarray) -> tuple[Any, Any]:
        nonlocal is_checked

        def at(point: np.ndarray) -> tuple[Any, Any]:
            return _INTERPRETED[name].value_and_gradient(lambda v: scalar(f(v, *inputs)[0]), point)

        value, slopes = at(x)
        if not is_checked and np.isfinite(value):
            found = disagreement(f, float(value), x, inputs, lambda v: at(v)[0])
            if found and found.is_repeatable:
                raise ModelError(
                    f"{user_location()}: {found.description}, so its gradient would be wrong.\n"
                    "A traced value acts as a bare NumPy array: convert pandas and other objects "
                    'with np.asarray before they meet a parameter, or pass ad="finite".'
                )
            is_checked = True
        return value, slopes

    return Prepared(name, f, gradient)


def _foreign(backend: Any, f: Function, x: np.ndarray, inputs: tuple[np.ndarray, ...]) -> Prepared:
    """Adapt a user's backend, which knows of one flat vector only: inputs ride at its end."""
    ends = np.cumsum([part.size for part in (x, *inputs)])

    def joined(vector: Any) -> Any:
        parts = [
            vector[start:stop].reshape(part.shape).astype(part.dtype)
            for start, stop, part in zip(ends, ends[1:], inputs, strict=False)
        ]
        with np.errstate(all="ignore"):
            return scalar(f(vector[: len(x)], *parts)[0])

    prepared = backend.prepare(joined, np.concatenate([x, *inputs], axis=None))

    def gradient(*parts: np.ndarray) -> tuple[Any, Any]:
        value, slopes = prepared(np.concatenate(parts, axis=None))
        if np.shape(slopes) != (ends[-1],):
            raise ValueError(
                f"The backend returned a gradient of shape {np.shape(slopes)}, not ({ends[-1]},)."
            )
        return value, slopes[: len(x)]

    return Prepared(str(getattr(backend, "name", type(backend).__name__)), f, gradient)
