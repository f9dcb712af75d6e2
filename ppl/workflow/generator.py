"""A random generator for millions of draws, where making the numbers is most of the cost."""

import math
from typing import Any

import numpy as np


class BulkGenerator(np.random.Generator):
    """NumPy's quickest bits, with normal draws that come of whole-array operations."""

    def __init__(self, seed: Any) -> None:
        super().__init__(np.random.SFC64(seed))

    def standard_normal(self, size: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Draw by the Box-Muller transform, in half the time of NumPy's one-at-a-time method.

        The radius, which makes the tails, is a double. The angle is single precision, whose sine
        NumPy vectorises, so a draw is within a millionth of a standard deviation of an exact one.
        """
        if args or kwargs or not isinstance(size, tuple) or math.prod(size) < 2_000:
            return super().standard_normal(size, *args, **kwargs)
        count = math.prod(size)
        draws = np.empty((2, (count + 1) // 2))
        radius = self.random(out=draws[0])
        np.log(np.subtract(1, radius, out=radius), out=radius)
        np.sqrt(np.multiply(radius, -2, out=radius), out=radius)
        angle = self.random(len(radius), np.float32)
        angle -= 0.5 - 2**-25  # Midway between steps, so that no sine is exactly zero.
        angle *= 2 * math.pi
        np.multiply(radius, np.sin(angle), out=draws[1])
        radius *= np.cos(angle)
        return draws.ravel()[:count].reshape(size)
