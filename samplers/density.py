"""The two kinds of log density, and how the kernel calls either through one C signature."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)

# Timing a function would make the draws depend on the clock, so we assume that it is slow.
_PYTHON_COST = 100_000.0


@dataclass(frozen=True)
class NativeDensity:
    """A log density in machine code, which chains call side by side without the GIL.

    A non-finite value or gradient rejects the point. The caller keeps the code alive.

    Attributes:
        dim: the length of `x` and of `gradient`.
        address: of a C function `double f(const double *x, double *gradient, void *workspace)`
            that returns the log density and overwrites `gradient`.
        workspace: returns a new array, whose data one chain passes as the third argument.
        cost: a reproducible estimate of one call in nanoseconds. It decides how much work a
            better metric is worth.
    """

    dim: int
    address: int
    workspace: Callable[[], np.ndarray]
    cost: float


Density = NativeDensity | Callable[[np.ndarray], tuple[Any, Any]]


class NativeTarget:
    """One chain's handle on a native density."""

    def __init__(self, density: NativeDensity) -> None:
        self._density = density  # It may be all that keeps the machine code alive.
        self._workspace = density.workspace()
        self.address, self._function = density.address, _SIGNATURE(density.address)
        self.workspace_address = self._workspace.ctypes.data
        self.cost = density.cost

    def evaluate(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the value and gradient at a contiguous float64 vector."""
        gradient = np.zeros_like(position)
        value = self._function(position.ctypes.data, gradient.ctypes.data, self.workspace_address)
        return value, gradient

    def gradients(self, positions: np.ndarray) -> np.ndarray:
        """Return the gradient at each row."""
        rows, gradients = np.ascontiguousarray(positions, float), np.zeros(positions.shape)
        source, target = rows.ctypes.data, gradients.ctypes.data
        for offset in range(0, rows.nbytes, rows[0].nbytes):
            self._function(source + offset, target + offset, self.workspace_address)
        return gradients

    def raise_pending(self) -> None:
        """Do nothing: machine code has no exceptions."""


class PythonTarget:
    """One chain's handle on a Python density, which the kernel reaches through a callback.

    An exception cannot cross the kernel, so the callback sets `stop` and keeps the exception
    for `raise_pending`.
    """

    workspace_address = 0
    cost = _PYTHON_COST

    def __init__(self, function: Callable, dim: int, stop: ctypes.c_int64) -> None:
        errors: list[BaseException] = []
        views: dict[int, np.ndarray] = {}

        def view(address: int) -> np.ndarray:
            if address not in views:
                views[address] = np.asarray((ctypes.c_double * dim).from_address(address))
            return views[address]

        def callback(position: int, gradient: int, _workspace: int) -> float:
            try:
                value, view(gradient)[:] = _call(function, view(position))
            except BaseException as error:
                errors.append(error)
                stop.value = 1
                return math.nan
            return value

        self._function = function
        self._errors = errors
        self._callback = _SIGNATURE(callback)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value

    def evaluate(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the value and gradient at a vector."""
        return _call(self._function, position)

    def raise_pending(self) -> None:
        """Raise what the function raised while the kernel was calling it, if anything."""
        if self._errors:
            raise self._errors.pop()


def target_of(density: Density, dim: int, stop: ctypes.c_int64) -> NativeTarget | PythonTarget:
    """Return one chain's handle on a density of either kind."""
    if isinstance(density, NativeDensity):
        return NativeTarget(density)
    return PythonTarget(density, dim, stop)


def _call(function: Callable, position: np.ndarray) -> tuple[float, np.ndarray]:
    # The function gets a copy, which it may keep or change.
    result = function(position.copy())
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"The density must return a pair (value, gradient), not {result!r}.")
    gradient = np.asarray(result[1], dtype=float)
    if gradient.shape != position.shape:
        raise ValueError(
            f"The density returned a gradient of shape {gradient.shape} "
            f"for a point of shape {position.shape}."
        )
    return float(result[0]), gradient
