"""Random functions as sums of fixed ones: `basis(x) @ (basis.scales(...) * z)`, z standard normal.

A basis is fixed by its arguments and never by the points, so new points see the same function.
"""

import functools
import itertools

import numpy as np

from distributions.arrays import Array, as_array, as_shape, is_plain, quiet
from distributions.processes.kernels import CovarianceKernel, Periodic, as_points
from distributions.special.bessel import log_bessel_series


class HilbertBasis:
    """The Hilbert-space approximation of a stationary process from `lower` to `upper`.

    Its `size` sines vanish at the ends of an interval `boundary` times as wide. For points of
    several columns, `lower`, `upper` and `size` may have an entry for each.
    """

    def __init__(self, lower: Array, upper: Array, size: Array, boundary: float = 1.5) -> None:
        lower, upper, sizes = np.broadcast_arrays(*_interval(lower, upper), _sizes(size, 1))
        if not boundary > 1:
            raise ValueError(f"HilbertBasis's boundary must be greater than 1, not {boundary}")
        self._lower, self._upper = lower, upper
        self._width = boundary * (upper - lower)
        self._start = (lower + upper - self._width) / 2
        orders = np.array(list(itertools.product(*(range(1, count + 1) for count in sizes))))
        self._frequencies = np.pi * orders / self._width
        self.size = len(orders)

    def __call__(self, x: Array) -> Array:
        """Return each function at each point."""
        x = _points(x, len(self._width))
        if is_plain(x) and np.any(outside := (x < self._lower) | (x > self._upper)):
            raise ValueError(
                f"the point {x[outside.any(axis=1)][0]} is outside this HilbertBasis, "
                f"from {self._lower} to {self._upper}; fit with one that covers every point that "
                "you will predict"
            )
        waves = np.sin((x - self._start)[:, None, :] * self._frequencies)
        return np.prod(waves, axis=-1) * np.sqrt(np.prod(2 / self._width))

    def scales(self, kernel: CovarianceKernel) -> Array:
        """Return the standard deviation that `kernel` gives to each function's weight."""
        with quiet():
            return np.exp(0.5 * kernel._log_spectrum(self._frequencies))


class PeriodicBasis:
    """A constant, and the first `harmonics` cosines and sines with this `period`."""

    def __init__(self, period: Array, harmonics: int) -> None:
        self._period = as_array(period)
        (count,) = _sizes(harmonics, 1)
        self._orders = np.r_[0 : count + 1, 1 : count + 1].astype(float)
        self._phases = np.r_[np.zeros(count + 1), np.full(count, np.pi / 2)]
        self.size = len(self._orders)

    def __call__(self, x: Array) -> Array:
        """Return each function at each point."""
        return np.cos(2 * np.pi * self._orders * _points(x, 1) / self._period - self._phases)

    def scales(self, kernel: Periodic) -> Array:
        """Return the standard deviation that `kernel` gives to each function's weight."""
        if not isinstance(kernel, Periodic):
            raise ValueError(f"PeriodicBasis takes a Periodic kernel, not {kernel!r}")
        if is_plain(same := kernel.period == self._period) and not same:
            raise ValueError(f"{kernel!r} does not have this basis's period, {self._period}")
        orders, half = self._orders, 0.5 / np.square(kernel.length)
        with quiet():
            log_bessel = log_bessel_series(orders, np.square(half)) + orders * np.log(half)
            return kernel.amplitude * np.sqrt(1 + (orders > 0)) * np.exp(0.5 * log_bessel - half)


class SplineBasis:
    """A cubic spline with even knots from `lower` to `upper`, and a penalty on second differences.

    Of its `size` functions, the first is a line and the others bend. All average zero over the
    interval, so the model needs an intercept. Beyond the interval they go on straight.
    """

    def __init__(self, lower: float, upper: float, size: int = 10) -> None:
        (self._lower,), (self._upper,) = _interval(lower, upper)
        (self.size,) = _sizes(size, 3)

    def __call__(self, x: Array) -> Array:
        """Return each function at each point."""
        shares = (_points(x, 1) - self._lower) / (self._upper - self._lower)
        return _b_splines(shares, self.size + 1) @ _spline_coefficients(self.size + 1)

    def scales(self, wiggle: Array, trend: Array) -> Array:
        """Return the weights' standard deviations, given the typical size of each part."""
        return np.where(np.arange(self.size) == 0, as_array(trend), as_array(wiggle))


def _b_splines(shares: Array, count: int) -> Array:
    """Return `count` cubic B-splines at positions in (0, 1), or their tangents beyond."""
    inside = np.clip(shares, 0, 1)
    offsets = inside * (count - 3) + 1 - np.arange(count)
    outer, inner = (np.maximum(reach - np.abs(offsets), 0) for reach in (2, 1))
    slopes = np.sign(offsets) * (2 * inner**2 - 0.5 * outer**2)
    return (outer**3 - 4 * inner**3) / 6 + slopes * (shares - inside) * (count - 3)


@functools.cache
def _spline_coefficients(count: int) -> np.ndarray:
    """Return the B-spline coefficients of a line, and of bends that are orthogonal to lines."""
    grid = (np.arange(20 * count)[:, None] + 0.5) / (20 * count)
    splines = _b_splines(grid, count) / np.sqrt(len(grid))
    lines = np.stack([np.ones(count), np.arange(count) - (count - 1) / 2], axis=1)
    lines /= np.linalg.norm(splines @ lines, axis=0)
    bends = np.linalg.pinv(np.diff(np.eye(count), 2, axis=0))
    bends -= lines @ (splines @ lines).T @ splines @ bends
    _, sizes, rotation = np.linalg.svd(splines @ bends, full_matrices=False)
    bends = bends @ rotation.T / np.linalg.norm(sizes)
    # A factorisation may choose other signs on another machine, where a trace must still hold.
    return np.hstack([lines[:, 1:], bends * np.sign(bends[0])])


def _interval(lower: Array, upper: Array) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = (np.atleast_1d(np.asarray(bound, float)) for bound in (lower, upper))
    if not np.all((lower < upper) & np.isfinite(upper - lower)):
        raise ValueError(f"a basis needs finite bounds with lower < upper, not {lower} and {upper}")
    return lower, upper


def _sizes(size: Array, least: int) -> tuple[int, ...]:
    if min(sizes := as_shape(size)) < least:
        raise ValueError(f"this basis needs a size of at least {least}, not {size}")
    return sizes


def _points(x: Array, columns: int) -> Array:
    x = as_points(x)
    if x.shape[1] != columns:
        raise ValueError(f"this basis is for points of {columns} column(s), not {x.shape[1]}")
    return x
