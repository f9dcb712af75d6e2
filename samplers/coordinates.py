"""Densities that let each chain choose, during warm-up, the coordinates in which it moves.

Only the chain knows of them. Its start, its recorded draws with their `lp`, and the `position` that
it saves are all in the density's original coordinates.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from samplers.density import Density


class Coordinates(Protocol):
    """One chain's change of variables, which the numbers in `tuning` select.

    Attributes:
        density: the log density in these coordinates, Jacobian included. Only this chain calls
            it, and asks for it again whenever `tuning` has changed.
        tuning: all that `tune` changes. A chain saves it, and restores it by writing into it.
    """

    tuning: np.ndarray

    @property
    def density(self) -> Density: ...

    def from_original(self, position: np.ndarray) -> np.ndarray:
        """Return one point in these coordinates."""

    def to_original(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (n, dim) points in the original coordinates, and each log |d original / d these|.

        A row's result must not depend, even in its last bit, on the other rows.
        """

    def tune(
        self, positions: np.ndarray, gradients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Choose new coordinates from a window's (n, dim) draws, and return the window in them.

        None keeps the present ones. The last row is where the chain stands.
        """


@dataclass(frozen=True)
class TunableDensity:
    """A density in its `original` coordinates, and a function that gives a chain its own."""

    original: Density
    coordinates: Callable[[], Coordinates]
