"""When, and at which side, a drifting Brownian motion leaves an interval."""

from collections.abc import Iterable

import numpy as np

from distributions.arrays import Array, Shape, choose
from distributions.base import Distribution, Requirement
from distributions.formulas import HALF_LOG_2PI, LOG_PI
from distributions.special import expit
from distributions.supports import NonNegative, Positive, Probability, Real, real

# On its own side of this time, each series is exact to rounding with the terms below.
_CROSSOVER = 0.35


class Wiener(Distribution):
    """A response time of the drift diffusion model, negated if the lower boundary was reached.

    After `delay`, a Brownian motion with this `drift` starts at `bias * boundary` and runs until it
    reaches 0 or `boundary`.
    """

    boundary: Positive
    delay: NonNegative
    bias: Probability
    drift: Real

    support = real
    examples = ({"boundary": 1.4, "delay": 0.2, "bias": 0.4, "drift": 0.7},)
    extremes = ({"boundary": 5.0, "delay": 0.0, "bias": 0.99, "drift": -30.0},)

    def _requirements(self) -> Iterable[Requirement]:
        yield "bias", (self.bias > 0) & (self.bias < 1), "be strictly between 0 and 1"

    def _logpdf(self, x: Array) -> Array:
        time = np.abs(x) - self.delay
        distance = np.where(x > 0, 1 - self.bias, self.bias)
        tilt = np.sign(x) * self.drift * self.boundary * distance - 0.5 * self.drift**2 * time
        standard = _log_standard_passage(time / np.square(self.boundary), distance)
        return np.where(time <= 0, -np.inf, tilt + standard - 2 * np.log(self.boundary))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        # Leave the widest interval centred on the position, again and again. When a motion leaves
        # such an interval is independent of where, and one of its two ends is a boundary.
        position = np.broadcast_to(self.bias, shape).flatten()
        drift = np.broadcast_to(self.drift * self.boundary, shape).ravel()
        time, moving = np.zeros(position.size), np.arange(position.size)
        while moving.size:
            here = position[moving]
            radius = np.minimum(here, 1 - here)
            pull = drift[moving] * radius
            time[moving] += np.square(radius) * _exit_times(rng, np.abs(pull))
            here += np.where(rng.random(here.size) < expit(2 * pull), radius, -radius)
            position[moving] = here
            moving = moving[(here > 0) & (here < 1)]
        total = self.delay + np.square(self.boundary) * time.reshape(shape)
        return np.where(position.reshape(shape) > 0, total, -total)


def _log_standard_passage(time: Array, distance: Array) -> Array:
    """Return the log density of leaving (0, 1) at 0, from `distance` and with no drift."""

    def early() -> Array:
        images = sum(
            (distance + 2 * k) * np.exp(-2 * k * (k + distance) / time) for k in (-2, -1, 1, 2)
        )
        exponent = -0.5 * np.square(distance) / time
        return np.log(distance + images) + exponent - 1.5 * np.log(time) - HALF_LOG_2PI

    def late() -> Array:
        rate = 0.5 * np.pi**2 * time
        modes = sum(
            k * np.exp((1 - k * k) * rate) * np.sin(k * np.pi * distance) for k in (2, 3, 4)
        )
        return np.log(np.sin(np.pi * distance) + modes) - rate + LOG_PI

    return choose(time < _CROSSOVER, early, late)


def _exit_times(rng: np.random.Generator, drift: np.ndarray) -> np.ndarray:
    """Draw how long a motion from 0 stays in (-1, 1): an endless sum of exponential times.

    After the first twelve, the rest is a gamma variate with the right mean and variance.
    """
    drift = np.maximum(drift, 1e-3)  # Which spares the variance from cancellation.
    tanh = np.tanh(drift)
    mean, variance = tanh / drift, (tanh - drift * (1 - tanh**2)) / drift**3
    total = np.zeros(drift.shape)
    for k in range(12):
        scale = 2 / ((np.pi * (k + 0.5)) ** 2 + drift**2)
        total += scale * rng.standard_exponential(drift.shape)
        mean, variance = mean - scale, variance - scale**2
    return total + variance / mean * rng.standard_gamma(mean**2 / variance)
