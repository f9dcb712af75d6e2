"""Central differences on plain arrays: slow and approximate, but any code will do."""

import numpy as np

from ppl.backends.prepared import Scalar
from ppl.tracing.precision import precisely

# This balances rounding against the error of the difference itself.
_STEP = np.finfo(float).eps ** (1 / 3)


def value_and_gradient(f: Scalar, x: np.ndarray) -> tuple[float, np.ndarray]:
    """Differentiate a scalar function of a vector, with two more calls for each coordinate."""
    with precisely(True):
        value = float(f(x.copy()))
    if not np.isfinite(value):
        return value, np.full(len(x), np.nan)
    with precisely():
        return value, np.array([_slope(f, x, axis) for axis in range(len(x))])


def _slope(f: Scalar, x: np.ndarray, axis: int) -> float:
    # A point near zero is often near the edge of its domain, as a small scale is. Its step
    # stays a small part of it, down to where rounding would swamp the difference.
    size = abs(x[axis])
    for step in (_STEP * max(size, 0.01), _STEP * size):
        above, below = x.copy(), x.copy()
        above[axis] += step
        below[axis] -= step
        width = above[axis] - below[axis]
        slope = (f(above) - f(below)) / width
        if np.isfinite(slope):
            break
    return slope
