"""Coordinates that keep a latent within a bound which the data force on it.

Under `y = ~Uniform(0, top)` the density drops to zero where `top` falls below the largest `y`, and
it is highest just there. Trajectories end at such an edge, so a chain would mix slowly. An edge
that stays in one place is treated like a bound of the prior's own.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from distributions.bijectors.elementwise import ToInterval
from ppl.backends import prepare
from ppl.density.unconstrained import WindingDensity
from samplers.coordinates import TunableDensity
from samplers.start import StartError, find_start

# The search takes a few dozen gradients for each element.
_LARGEST_DIM = 1000
_DISTANCES = 2.0 ** np.arange(-2, 40)
# Beyond such a fall in the log density an edge does not matter, and may be mere overflow.
_FALL = 50.0


def within_edges(density: WindingDensity) -> TunableDensity | None:
    """Return what a chain samples, if the density has edges that stay in one place."""
    if not density._bulk.has_edges or density.dim > _LARGEST_DIM:
        return None
    original, rng = density._prepared, np.random.default_rng(0)
    try:
        start = find_start(original, density.dim, density._init(None), rng)
    except StartError:
        return None
    lower, upper = _fixed_edges(lambda x: original(x)[0], start, rng)
    if np.isinf([lower, upper]).all():
        return None
    coordinates = _Coordinates(density, ToInterval(lower, upper), start)
    return TunableDensity(original.native or original, lambda: coordinates)


class _Coordinates:
    """The image of a map onto a box. There is nothing to tune, so chains can share it."""

    tuning = np.empty(0)

    def __init__(self, density: WindingDensity, box: ToInterval, example: np.ndarray) -> None:
        def evaluate(u: Any) -> tuple[Any, list[Any]]:
            x, log_jacobians = box.forward_with_jacobian(u)
            return density._value(x) + np.sum(log_jacobians), []

        self._box = box
        ad = density._prepared.name if isinstance(density._ad, str) else density._ad
        self._prepared = prepare(ad, evaluate, self.from_original(example))
        self.density = self._prepared.native or self._prepared

    def from_original(self, position: np.ndarray) -> np.ndarray:
        return self._box.inverse(position)

    def to_original(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, log_jacobians = self._box.forward_with_jacobian(positions)
        return points, np.sum(log_jacobians, axis=-1)

    def tune(self, positions: np.ndarray, gradients: np.ndarray) -> None:
        return None


def _fixed_edges(
    value: Callable[[np.ndarray], float], start: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return each element's lower and upper edge, or infinity if it has none that stays put."""

    def moved(point: np.ndarray, index: int, to: float) -> float:
        return value(np.where(np.arange(len(point)) == index, to, point))

    sides = (-1.0, 1.0)
    edges = np.array(
        [[_edge(partial(moved, start, i), x, side) for i, x in enumerate(start)] for side in sides]
    )
    # An edge that gives way anywhere depends on the other elements, and must not be imposed.
    distances = np.repeat(_DISTANCES[:20], 8)[:, None]
    trials = start + distances * rng.standard_normal((len(distances), len(start)))
    trials = np.where((edges[0] < trials) & (trials < edges[1]), trials, start)
    for row, i in np.argwhere(np.isfinite(edges)):
        beyond = np.nextafter(edges[row, i], sides[row] * np.inf)
        if any(np.isfinite(moved(trial, i, beyond)) for trial in trials):
            edges[row, i] = sides[row] * np.inf
    return edges


def _edge(value: Callable[[float], float], inside: float, side: float) -> float:
    """Return the last number on one side at which a log density is finite, or infinity."""
    floor = value(inside) - _FALL
    for outside in inside + side * _DISTANCES:
        if not np.isfinite(found := value(outside)):
            while (middle := (inside + outside) / 2) not in (inside, outside):
                is_inside = np.isfinite(value(middle))
                inside, outside = (middle, outside) if is_inside else (inside, middle)
            return inside
        if found < floor:
            break
        inside = outside
    return side * np.inf
