"""Checking a traced value against a plain run of the same function."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.backends.prepared import Function


class Disagreement(NamedTuple):
    """`is_repeatable` is false if plain runs disagree among themselves."""

    description: str
    is_repeatable: bool


def disagreement(
    f: Function,
    found: float,
    x: np.ndarray,
    inputs: Sequence[np.ndarray],
    traced: Callable[[np.ndarray], float] | None = None,
) -> Disagreement | None:
    """Say how `found` differs from `f` at `x` in plain NumPy, if by more than rounding.

    `traced` is the function that gave `found`, so that its own rounding can be allowed for.
    """

    def plain(point: np.ndarray) -> float:
        try:
            return float(f(point.copy(), *(part.copy() for part in inputs))[0])
        except (ArithmeticError, ValueError):  # as from `math.log`, where NumPy gives NaN
            return math.nan

    expected = plain(x)
    error = abs(found - expected)
    if not math.isfinite(expected) or error <= 1e-8 * (1 + abs(expected)):
        return None
    if plain(x) != expected:
        return Disagreement("The function gives another value each time it is called", False)
    # An ill-conditioned function magnifies rounding. Moving the last digits shows by how much.
    nudges = 1 + 1e-13 * np.random.default_rng(0).standard_normal((4, len(x)))
    nearby = np.array([(plain(v), traced(v) if traced else found) for v in x * nudges])
    if math.isfinite(found):
        noise = np.abs(nearby - (expected, found)).sum(axis=1).max()
        is_real = error > 100 * noise + 1e-6 * (1 + abs(expected))
    else:
        is_real = traced is not None and (np.isfinite(nearby) == (True, False)).all()
    if is_real:
        return Disagreement(
            f"The function gives {expected} in plain NumPy but {found} when traced", True
        )
    return None
