"""Comparing the backends on a user's own model."""

from time import perf_counter
from typing import Any

import numpy as np

from ppl.density import LogDensity
from ppl.errors import ModelError
from ppl.language import Model

_BACKENDS = ("compiled", "reverse", "forward")
_POINTS = 3
_ATTEMPTS = 100
_TIMING_SECONDS = 0.05
# Far above the error of central differences, and far below that of a wrong rule.
_TOLERANCE = 1e-4


def check_gradients(m: Model) -> None:
    """Print how each backend's gradient agrees with finite differences, and what it costs.

    The error is the worst over a few fixed points, relative to the size of each partial
    derivative. A backend that refuses the model is listed with its reason.
    """
    reference, setup = _timed(LogDensity, m, "finite")
    points = _finite_points(reference)
    expected = [reference.value_and_grad(x) for x in points]
    rows, notes = [("backend", "agreement", "error", "set-up", "one gradient")], []
    for name in _BACKENDS:
        try:
            density, seconds = _timed(LogDensity, m, name)
            found = [density.value_and_grad(x) for x in points]
        except ModelError as refusal:
            rows.append((name, "refused", "", "", ""))
            notes.append(f"\n{name}: {refusal}")
            continue
        error = np.max([_error(*pair) for pair in zip(found, expected, strict=True)])
        verdict = "agrees" if error < _TOLERANCE else "DIFFERS"
        rows.append((name, verdict, f"{error:.0e}", _duration(seconds), _cost(density, points[0])))
    rows.append(("finite", "reference", "", _duration(setup), _cost(reference, points[0])))
    lines = [f"{a:<10}{b:<11}{c:>6}{d:>11}{e:>14}".rstrip() for a, b, c, d, e in rows]
    print(*lines, *notes, sep="\n")


def _finite_points(density: LogDensity) -> list[np.ndarray]:
    rng, points = np.random.default_rng(0), []
    for _ in range(_ATTEMPTS):
        x = rng.uniform(-1, 1, density.dim)
        if np.isfinite(density(x)):
            points.append(x)
        if len(points) == _POINTS:
            break
    if not points:
        raise ModelError(f"No point with a finite density was found.\n{density._explain(x)}")
    return points


def _error(found: tuple[float, np.ndarray], expected: tuple[float, np.ndarray]) -> float:
    # Differences lose digits in proportion to the value itself, however small the slope.
    floor = 1 + 1e-3 * abs(expected[0])
    found_all, expected_all = np.append(*found), np.append(*expected)
    return np.max(abs(found_all - expected_all) / (floor + abs(expected_all)))


def _timed(function: Any, *args: Any) -> tuple[Any, float]:
    start = perf_counter()
    return function(*args), perf_counter() - start


def _cost(density: LogDensity, x: np.ndarray) -> str:
    times: list[float] = []
    deadline = perf_counter() + _TIMING_SECONDS
    while not times or perf_counter() < deadline:
        times.append(_timed(density.value_and_grad, x)[1])
    return _duration(min(times))


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1e6:.1f} us"
