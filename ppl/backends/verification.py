"""Holding traced and compiled code to plain runs of the same function.

Two right computations may differ by much: rounding grows with ill-conditioning, and a secant may
cross a kink or a jump. But such a difference changes erratically from one point to the next. So an
error counts only if it exceeds a tolerance, and stays about the same over several short steps.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ppl.backends.prepared import Function, Gradient
from ppl.compiler import new_skim
from ppl.errors import ModelError
from ppl.primitives.failures import counting_failures
from ppl.tracing.precision import precisely
from ppl.tracing.runs import state


class Tolerance(NamedTuple):
    absolute: float
    relative: float

    def allowed(self, expected: float | np.ndarray) -> float | np.ndarray:
        return self.absolute + self.relative * np.abs(expected)

    def is_exceeded(self, found: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Tell where two finite numbers are too far apart."""
        return np.isfinite(found) & (abs(found - expected) > self.allowed(expected))


# Every tolerance of a comparison with plain runs: for the function's value, for its further
# arrays, and for its slope, whose unit of length is the direction.
VALUE = Tolerance(1e-6, 1e-6)
ARRAY = Tolerance(1e-9, 1e-6)
SLOPE = Tolerance(1e-3, 1e-5)
# Steps along the direction, and the share of itself by which a real error may change over each.
_DRIFTS = {sign * step: 0.05 + 7 * step for step in (1e-3, 0.01, 0.03, 0.1) for sign in (-1, 1)}
_SECANT_STEP = 1e-3
_LAST_DIGITS, _NOISE_MARGIN = 1e-13, 100
# Gauss's rule for the mean over a step.
_NODES = (0.5 - 12**-0.5, 0.5 + 12**-0.5)

Evaluation = Callable[[np.ndarray], Any]


class Mismatch(NamedTuple):
    """The first entry that is wrong, and what plain runs give for it."""

    found: float
    expected: float
    position: tuple[int, ...]


class Disagreement(NamedTuple):
    """`is_repeatable` is false if plain runs disagree among themselves."""

    description: str
    is_repeatable: bool


@np.errstate(all="ignore")
def wrong_value(
    traced: Evaluation,
    plain: Evaluation,
    x: np.ndarray,
    direction: np.ndarray,
    tolerance: Tolerance = VALUE,
) -> Mismatch | None:
    """Compare a number or an array at `x`. `direction` is about as long as `x` is uncertain."""

    def both(point: np.ndarray) -> np.ndarray:
        return np.array([traced(point), plain(point)], float)

    if not (mismatch := _lasting(lambda step: both(x + step * direction), 0.0, tolerance)):
        return None
    # An ill-conditioned function magnifies rounding. Moving the last digits shows by how much.
    digits = _LAST_DIGITS * (x + np.sign(x)) * (direction != 0)
    nudges = digits * np.random.default_rng(0).standard_normal((4, len(x)))
    here = np.array([mismatch.found, mismatch.expected])
    nearby = np.array([[side[mismatch.position] for side in both(x + nudge)] for nudge in nudges])
    noise = np.abs(nearby - here)[:, np.isfinite(here)].max()
    if np.isfinite(here).all():
        return mismatch if abs(here[0] - here[1]) > _NOISE_MARGIN * noise else None
    return mismatch if noise <= tolerance.allowed(here[np.isfinite(here)]) else None


@np.errstate(all="ignore")
def wrong_slope(
    traced: Gradient, plain: Evaluation, x: np.ndarray, direction: np.ndarray
) -> Mismatch | None:
    """Compare a secant of plain runs with the mean of the traced slopes along it."""
    return _lasting(partial(slopes, traced, plain, x, direction), _SECANT_STEP, SLOPE)


def slopes(
    traced: Gradient,
    plain: Evaluation,
    x: np.ndarray,
    direction: np.ndarray,
    step: float = _SECANT_STEP,
) -> np.ndarray:
    """Return the traced slope over a step and the plain one, or NaNs if they cannot be told."""
    end = x + step * direction
    move = end - x  # Rounding may have shortened it.
    rise = np.mean([traced(x + node * move)[1] @ move for node in _NODES])
    rises = np.array([rise, plain(end) - plain(x)])
    # A vast value swallows a small rise.
    is_resolved = np.abs(rises).max() > _LAST_DIGITS * abs(plain(x))
    return rises / (step if is_resolved and np.isfinite(rises).all() else math.nan)


@precisely()
def disagreement(
    f: Function,
    found: float,
    x: np.ndarray,
    inputs: Sequence[np.ndarray],
    traced: Evaluation | None = None,
) -> Disagreement | None:
    """Say how `found` differs from `f` at `x` in plain NumPy, if by more than rounding.

    `traced` is the function that gave `found`, so that its own rounding can be allowed for.
    """

    def plain(point: np.ndarray) -> float:
        try:
            return float(f(point.copy(), *(part.copy() for part in inputs))[0])
        except (ArithmeticError, ValueError):  # as from `math.log`, where NumPy gives NaN
            return math.nan

    slack = 0.0
    if state.is_precise and traced:
        with counting_failures() as failures:
            loose, found = found, float(traced(x))
        # A solver that gives up rejects this point, and the fit will say so. And a solution that
        # is far below `atol` is noise at any tolerance, which its logarithm makes large.
        if failures or (math.isfinite(found) and not math.isfinite(loose)):
            return None
        slack = abs(loose - found) if math.isfinite(found) else 0.0
    with suppress(ModelError):  # The plain run below raises it in better words, if it is real.
        expected = new_skim().run(lambda: plain(x))
        if abs(found - expected) <= VALUE.allowed(expected) + slack < math.inf:
            return None
    expected = plain(x)
    if not math.isfinite(expected) or abs(found - expected) <= VALUE.allowed(expected) + slack:
        return None
    if plain(x) != expected:
        return Disagreement("The function gives another value each time it is called", False)
    direction = 1e-8 * x * np.random.default_rng(0).standard_normal(len(x))
    if wrong_value(traced or (lambda _: found), plain, x, direction):
        return Disagreement(
            f"The function gives {expected} in plain NumPy but {found} when traced", True
        )
    return None


def _lasting(
    at: Callable[[float], np.ndarray], first: float, tolerance: Tolerance
) -> Mismatch | None:
    """Return a mismatch at step `first`, if it lasts. `at` stacks a traced and a plain result."""
    here = at(first)
    is_finite = np.isfinite(here)
    if (is_wrong := is_finite[0] != is_finite[1]).any():
        # Near the edge of a domain, rounding decides which of the two fails first.
        for step in _DRIFTS:
            there = at(step)
            is_wrong &= (np.isfinite(there) >= is_finite).all(axis=0)
            is_wrong &= ~tolerance.is_exceeded(*there)
            if not is_wrong.any():
                return None
    elif (is_wrong := tolerance.is_exceeded(*here)).any():
        error, confirmations = np.subtract(*here)[is_wrong], 0
        for step, drift in _DRIFTS.items():
            change = np.abs(np.subtract(*at(step))[is_wrong] - error).sum()
            if drift * np.abs(error).sum() < change < math.inf:
                return None
            confirmations += math.isfinite(change)
        if confirmations < len(_DRIFTS) / 2:  # An edge may cut off one side, but not both.
            return None
    else:
        return None
    position = tuple(np.argwhere(is_wrong)[0].tolist())
    return Mismatch(float(here[0][position]), float(here[1][position]), position)
