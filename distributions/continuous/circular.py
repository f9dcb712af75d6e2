"""Distributions of an angle."""

import numpy as np

from distributions.arrays import Array, Shape
from distributions.base import Distribution
from distributions.formulas import HALF_LOG_2PI
from distributions.special.bessel import log_scaled_i0
from distributions.supports import Interval, NonNegative, Real


class VonMises(Distribution):
    """An angle from -pi to pi, with density proportional to exp(concentration * cos(x - loc)).

    `loc` may be any angle. A circle has no tails, quantiles or ordinary moments.
    """

    loc: Real
    concentration: NonNegative

    support = Interval(-np.pi, np.pi)
    examples = ({"loc": 2.5, "concentration": 1.5},)
    extremes = ({"loc": 0.0, "concentration": 1e10}, {"loc": 7.0, "concentration": 0.0})

    def _logpdf(self, x: Array) -> Array:
        kappa = self.concentration
        kernel = -2 * kappa * np.square(np.sin(0.5 * (x - self.loc)))
        return kernel - log_scaled_i0(kappa) - 2 * HALF_LOG_2PI

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        angle = self.loc + rng.vonmises(0.0, self.concentration, shape)
        return angle - 2 * np.pi * np.round(angle / (2 * np.pi))
