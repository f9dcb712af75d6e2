"""Covariance functions, and the Gaussian process that one defines."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY

import numpy as np

from distributions.arrays import Array, as_array, keep
from distributions.formulas import HALF_LOG_2PI
from distributions.multivariate.normal import MvNormal
from distributions.parameters import Parametrised
from distributions.supports import NonNegative, Positive, Real

# Added to the variances of a process with no noise, as a share of each, so that it factorises.
_JITTER = 1e-6


def GaussianProcess(
    kernel: "CovarianceKernel", x: Array, loc: Array = 0.0, noise: Array = None
) -> MvNormal:
    """Return the distribution of a process at the points `x`, plus Normal(0, noise) errors."""
    if not isinstance(kernel, CovarianceKernel):
        raise TypeError(f"GaussianProcess needs a kernel such as Matern(1.5, 2.0), not {kernel!r}")
    cov = kernel(x)
    identity = np.eye(cov.shape[-1])
    if noise is None:
        return MvNormal(loc, cov * (1 + _JITTER * identity))
    return MvNormal(loc, cov + np.square(as_array(noise)) * identity)


def as_points(x: Array) -> Array:
    """Return one row for each point, given numbers or rows."""
    x = as_array(x)
    if x.ndim > 2:
        raise ValueError(f"points must be a vector, or a matrix of rows, not of shape {x.shape}")
    return x if x.ndim == 2 else np.reshape(x, (-1, 1))


class CovarianceKernel(Parametrised):
    """A covariance function. Kernels add and multiply, and `number * kernel` scales a variance."""

    def __post_init__(self) -> None:
        for name, support in self._constraints.items():
            value = as_array(getattr(self, name))
            setattr(self, name, keep(support.screen(value), value, np.nan))

    def __call__(self, x: Array, other: Array = None) -> Array:
        """Return the covariances of the points `x` with `other`, or with themselves."""
        x = as_points(x)
        return self._between(x, x if other is None else as_points(other))

    def _between(self, x: Array, other: Array) -> Array:
        raise NotImplementedError

    def _log_spectrum(self, frequencies: np.ndarray) -> Array:
        """Return the log spectral density at each row of angular frequencies."""
        raise ValueError(
            f"HilbertBasis takes SquaredExponential and Matern kernels and their sums, not {self!r}"
        )

    def __add__(self, other: "CovarianceKernel | Array") -> "CovarianceKernel":
        return _Sum(self, other if isinstance(other, CovarianceKernel) else _Constant(other))

    def __mul__(self, other: "CovarianceKernel | Array") -> "CovarianceKernel":
        return _Product(self, other if isinstance(other, CovarianceKernel) else _Constant(other))

    __radd__, __rmul__ = __add__, __mul__
    __array_ufunc__ = None  # So that an array on the left leaves the operator to us.

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(f'{k}={v}' for k, v in self.parameters.items())})"


class _Constant(CovarianceKernel):
    variance: NonNegative

    def _between(self, x: Array, other: Array) -> Array:
        return self.variance

    def __repr__(self) -> str:
        return str(self.variance)


class _Sum(CovarianceKernel):
    first: CovarianceKernel
    second: CovarianceKernel

    def _between(self, x: Array, other: Array) -> Array:
        return self.first._between(x, other) + self.second._between(x, other)

    def _log_spectrum(self, frequencies: np.ndarray) -> Array:
        return np.logaddexp(
            *(part._log_spectrum(frequencies) for part in (self.first, self.second))
        )

    def __repr__(self) -> str:
        return f"({self.first!r} + {self.second!r})"


class _Product(CovarianceKernel):
    first: CovarianceKernel
    second: CovarianceKernel

    def _between(self, x: Array, other: Array) -> Array:
        return self.first._between(x, other) * self.second._between(x, other)

    def _log_spectrum(self, frequencies: np.ndarray) -> Array:
        if isinstance(self.second, _Constant):
            return self.first._log_spectrum(frequencies) + np.log(self.second.variance)
        return super()._log_spectrum(frequencies)

    def __repr__(self) -> str:
        return f"{self.first!r} * {self.second!r}"


class _OfColumns(CovarianceKernel):
    """A kernel that reads the given `columns` of the points, or else all of them."""

    _: KW_ONLY
    columns: int | Sequence[int] | None = None

    def _read(self, x: Array) -> Array:
        x = x if self.columns is None else x[:, np.atleast_1d(self.columns)]
        for name in self._constraints:
            shape = getattr(self, name).shape
            if shape not in ((), (1,)) and (name == "amplitude" or shape != x.shape[1:]):
                raise ValueError(
                    f"{self._name}'s {name} has shape {shape}, for points of {x.shape[1]} columns"
                )
        return x

    def _differences(self, x: Array, other: Array) -> Array:
        return self._read(x)[:, None, :] - self._read(other)[None, :, :]

    def _squared_distances(self, x: Array, other: Array, length: Array) -> Array:
        squares = np.square(self._differences(x, other))
        if not length.shape:
            return np.sum(squares, axis=-1) / np.square(length)
        return np.sum(squares / np.square(length), axis=-1)

    def _stretch(self, frequencies: np.ndarray, length: Array) -> tuple[Array, Array]:
        """Return the squared frequencies in units of `length`, and the log volume of a unit."""
        if self.columns is not None:
            raise ValueError("give HilbertBasis only the columns that it needs, and no columns=")
        lengths = length * np.ones(self._read(frequencies).shape[1])
        return np.square(frequencies) @ np.square(lengths), np.sum(np.log(lengths))


class SquaredExponential(_OfColumns):
    """amplitude**2 exp(-r**2 / 2), where r is the distance in units of `length`."""

    length: Positive
    amplitude: NonNegative = 1.0

    def _between(self, x: Array, other: Array) -> Array:
        squares = self._squared_distances(x, other, self.length)
        return np.square(self.amplitude) * np.exp(-0.5 * squares)

    def _log_spectrum(self, frequencies: np.ndarray) -> Array:
        squares, log_volume = self._stretch(frequencies, self.length)
        constant = frequencies.shape[1] * HALF_LOG_2PI
        return 2 * np.log(self.amplitude) + log_volume + constant - 0.5 * squares


class Matern(_OfColumns):
    """The Matérn kernel of order `nu`, which is 0.5, 1.5 or 2.5: the greater, the smoother."""

    nu: float | int
    length: Positive
    amplitude: NonNegative = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.nu, float) or self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"Matern's first argument, nu, is 0.5, 1.5 or 2.5, not {self.nu!r}")
        super().__post_init__()

    def _between(self, x: Array, other: Array) -> Array:
        if self.length.shape:
            distances = np.sqrt(self._squared_distances(x, other, self.length))
        else:  # The roots of data are taken once.
            distances = np.sqrt(self._squared_distances(x, other, as_array(1))) / self.length
        r = math.sqrt(2 * self.nu) * distances
        polynomial = 1 if self.nu == 0.5 else 1 + r if self.nu == 1.5 else 1 + r * (1 + r / 3)
        return np.square(self.amplitude) * polynomial * np.exp(-r)

    def _log_spectrum(self, frequencies: np.ndarray) -> Array:
        squares, log_volume = self._stretch(frequencies, self.length)
        nu, half_dim = self.nu, frequencies.shape[1] / 2
        constant = half_dim * math.log(2 * math.pi / nu) + math.lgamma(nu + half_dim)
        decay = (nu + half_dim) * np.log1p(squares / (2 * nu))
        return 2 * np.log(self.amplitude) + log_volume + (constant - math.lgamma(nu)) - decay


class Periodic(_OfColumns):
    """amplitude**2 exp(-2 sin(pi d / period)**2 / length**2), for points that are d apart."""

    period: Positive
    length: Positive
    amplitude: NonNegative = 1.0

    def _between(self, x: Array, other: Array) -> Array:
        sines = np.square(np.sin(np.pi * self._differences(x, other) / self.period))
        exponent = np.sum(sines / np.square(self.length), axis=-1)
        return np.square(self.amplitude) * np.exp(-2 * exponent)


class Linear(_OfColumns):
    """A line through zero at `origin`, whose slopes are Normal(0, amplitude)."""

    amplitude: NonNegative = 1.0
    origin: Real = 0.0

    def _between(self, x: Array, other: Array) -> Array:
        products = (self._read(x) - self.origin) @ (self._read(other) - self.origin).T
        return np.square(self.amplitude) * products
