"""Choosing a backend by keyword."""

from typing import Any

import numpy as np

from ppl.backends.interpreted import METHODS, Interpreted
from ppl.backends.prepared import Backend, Differentiator, Function, Prepared, scalar
from ppl.errors import warn
from ppl.tracing.array import Numbers
from ppl.tracing.runs import CannotCompile

NAMES = ("auto", "compiled", *METHODS, "jax")


def require_backend(ad: object) -> None:
    """Refuse what is neither a backend's name nor an object with `prepare`."""
    if ad not in NAMES if isinstance(ad, str) else not callable(getattr(ad, "prepare", None)):
        raise ValueError(
            f"Unknown backend ad={ad!r}. Choose one of {', '.join(map(repr, NAMES))}, "
            "or pass an object with a method prepare(f, x)."
        )


def prepare(
    ad: Differentiator,
    f: Function,
    x: np.ndarray,
    *inputs: np.ndarray,
    previous: Prepared | None = None,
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
                    'Rewrite that line, or pass ad="reverse" to accept this.'
                )
            ad = "reverse"
    return Interpreted(ad, f, is_checked=previous is not None and previous.name == ad)


def _foreign(
    backend: Backend, f: Function, x: np.ndarray, inputs: tuple[np.ndarray, ...]
) -> Prepared:
    """Adapt a user's backend, which knows of one flat vector only: inputs ride at its end."""
    ends = np.cumsum([part.size for part in (x, *inputs)])

    def joined(vector: Any) -> Numbers:
        parts = [
            vector[start:stop].reshape(part.shape).astype(part.dtype)
            for start, stop, part in zip(ends, ends[1:], inputs, strict=False)
        ]
        with np.errstate(all="ignore"):
            return scalar(f(vector[: len(x)], *parts)[0])

    prepared = backend.prepare(joined, np.concatenate([x, *inputs], axis=None))

    def gradient(*parts: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = prepared(np.concatenate(parts, axis=None))
        if np.shape(slopes) != (ends[-1],):
            raise ValueError(
                f"The backend returned a gradient of shape {np.shape(slopes)}, not ({ends[-1]},)."
            )
        return value, slopes[: len(x)]

    return Prepared(str(getattr(backend, "name", type(backend).__name__)), f, gradient)
