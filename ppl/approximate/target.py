"""A model's density as the optimisers see it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from distributions.bijectors.base import Bijector
from ppl.approximate.gaussian import push
from ppl.density import LogDensity
from samplers.start import StartError, find_start

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


class CountedDensity:
    """A log density that counts its gradients, and is -inf with no slope where either fails."""

    def __init__(self, density: LogDensity) -> None:
        self.density, self.dim = density, density.dim
        self.gradient_evaluations = 0

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        self.gradient_evaluations += 1
        value, gradient = self.density._prepared(x)
        if math.isfinite(value + gradient.sum()):
            return value, gradient
        return -math.inf, np.zeros(self.dim)

    def values(self, points: np.ndarray) -> np.ndarray:
        """Return the log density at each row."""
        values = np.array([self.density(point) for point in points])
        return np.where(np.isfinite(values), values, -np.inf)

    def log_weights(self, transport: Bijector, noise: np.ndarray) -> np.ndarray:
        """Return the log importance weights of the images of standard normal noise."""
        points, log_proposal = push(transport, noise)
        return self.values(points) - log_proposal

    def start(self, values: Mapping[str, Any] | None, rng: np.random.Generator) -> np.ndarray:
        """Return a point of finite density and gradient, random where `values` is silent."""
        density = self.density
        try:
            return find_start(density._prepared, self.dim, density._init(values), rng)
        except StartError as error:
            raise density._no_start(error, "The optimiser") from None
