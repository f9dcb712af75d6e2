"""The Gaussian that every approximation here either is or starts from."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from distributions import Normal
from distributions.bijectors.base import Bijector


@dataclass
class Gaussian(Bijector):
    """A map from standard normal noise: stretch it along some axes, then scale and shift it.

    `axes` has orthonormal columns. With few of them, time and memory are linear in the dimension.
    """

    mean: np.ndarray
    scale: np.ndarray
    axes: np.ndarray
    stretch: np.ndarray

    input_ndim = output_ndim = 1

    @classmethod
    def diagonal(cls, mean: Any, scale: Any) -> Self:
        """Return a Gaussian with independent coordinates."""
        return cls(mean, scale, np.eye(len(mean), 1), np.ones(1))

    @classmethod
    def from_factor(cls, mean: np.ndarray, factor: np.ndarray) -> Self:
        """Return the Gaussian whose covariance is `factor @ factor.T`."""
        scale = np.linalg.norm(factor, axis=1)
        axes, stretch, _ = np.linalg.svd(factor / scale[:, None])
        return cls(mean, scale, axes, np.maximum(stretch, np.finfo(float).eps))

    def conditional_scale(self) -> np.ndarray:
        """Return each coordinate's standard deviation when all the others are held."""
        return self.scale / np.sqrt(1 + self.axes**2 @ (self.stretch**-2 - 1))

    def _stretched(self, u: Any, stretch: np.ndarray) -> Any:
        return u + (u @ self.axes * (stretch - 1)) @ self.axes.T

    def _forward(self, u: Any) -> tuple[Any, Any]:
        log_jacobian = np.log(self.scale).sum() + np.log(self.stretch).sum()
        return self.mean + self.scale * self._stretched(u, self.stretch), log_jacobian

    def _inverse(self, x: Any) -> Any:
        return self._stretched((x - self.mean) / self.scale, 1 / self.stretch)


def push(transport: Bijector, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the images of rows of standard normal noise, and their log densities."""
    points, log_jacobian = transport.forward_with_jacobian(noise)
    return points, Normal().logpdf(noise).sum(axis=-1) - log_jacobian


def log_density(transport: Bijector, points: Any) -> Any:
    """Return the log density that the image of standard normal noise has at each row."""
    noise, log_jacobian = transport.inverse_with_jacobian(points)
    return np.sum(Normal().logpdf(noise), axis=-1) - log_jacobian
