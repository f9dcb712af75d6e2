"""The recent draws and gradients from which warm-up learns."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from samplers.kernel import layout
from samplers.particle import Particle

_HISTORY_NUMBERS = 2**22
# The running moments of the last two stages, and of the last alone, by the names they are saved as.
_MOMENTS = {
    "window": slice(layout.WINDOW, layout.WINDOW + layout.WINDOW_ROWS),
    "next_window": slice(layout.NEXT_WINDOW, layout.NEXT_WINDOW + layout.WINDOW_ROWS),
}


class Window:
    """The moments that the kernel gathers, and a ring of up to `length` of the draws themselves."""

    def __init__(self, particle: Particle, length: int) -> None:
        self._vectors, self._adaptation = particle.vectors, particle.adaptation
        length = min(length, max(48, _HISTORY_NUMBERS // particle.dim))
        self._history = np.zeros((length, 2, particle.dim))
        particle.output.history, particle.output.history_length = self._history.ctypes.data, length

    def __len__(self) -> int:
        return min(self._adaptation.window_count, len(self._history))

    @property
    def newer_count(self) -> int:
        """How many draws belong to the later of the window's two stages."""
        return self._adaptation.next_window_count

    def latest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return copies of the last `count` draws and of their gradients, the oldest first."""
        rows = self._history[self._rows(count)]
        return rows[:, 0], rows[:, 1]

    def variances(self, name: str = "window") -> np.ndarray:
        """Return each coordinate's variance, in a row for its draws and one for its gradients."""
        return self._vectors[_MOMENTS[name]][1::2] / getattr(self._adaptation, f"{name}_count")

    def change(self) -> tuple[float, float]:
        """Return the most by which a coordinate's mean, and its log scale, differ between stages.

        The mean is measured in standard deviations, and gives NaN if the coordinate never moved.
        """
        count, newer_count = self._adaptation.window_count, self._adaptation.next_window_count
        both, newer = (self._vectors[rows] for rows in _MOMENTS.values())
        older_count = count - newer_count
        gap = (newer[::2] - both[::2]) * (count / older_count)
        old = (both[1::2] - newer[1::2]) / older_count - gap * gap * (newer_count / count)
        old, new = np.abs(old), self.variances("next_window")  # Rounding may leave it negative.
        # Where the log density is linear, its gradient varies by rounding alone.
        is_curved = new[0] * new[1] > 1e-12
        rescaling = np.abs(np.log(new[0] / old[0] * old[1] / new[1])).max(
            initial=0, where=is_curved
        )
        return math.sqrt((gap[0] ** 2 / (old[0] + new[0]) * 2).max()), rescaling / 4

    def replace(self, draws: np.ndarray, gradients: np.ndarray) -> None:
        """Go on as if these had been the window's draws and gradients."""
        adaptation, rows = self._adaptation, np.stack([draws, gradients], axis=1)
        self._history[self._rows(len(rows))] = rows
        adaptation.window_count = len(rows)
        adaptation.next_window_count = min(adaptation.next_window_count, len(rows))
        for name, moments in _MOMENTS.items():
            part = rows[-getattr(adaptation, f"{name}_count") :]
            self._vectors[moments][::2] = part.mean(axis=0)
            self._vectors[moments][1::2] = part.var(axis=0) * len(part)

    def slide(self) -> None:
        """Forget all but the stage that has just ended."""
        adaptation, newer = self._adaptation, self._vectors[_MOMENTS["next_window"]]
        self._vectors[_MOMENTS["window"]] = newer
        newer.fill(0)
        adaptation.window_count = adaptation.next_window_count
        adaptation.next_window_count = adaptation.window_steps = adaptation.window_divergences = 0
        adaptation.window_log_density = 0.0

    def save(self) -> dict[str, Any]:
        """Return a copy of the moments and the ring."""
        saved = {name: self._vectors[rows].copy() for name, rows in _MOMENTS.items()}
        return saved | {"history": self._history[: self._adaptation.history_count].copy()}

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Undo `save`."""
        for name, rows in _MOMENTS.items():
            self._vectors[rows] = saved[name]
        self._history[: len(saved["history"])] = saved["history"]
        self._adaptation.history_count = saved.get("history_count", saved["iteration"])

    def _rows(self, count: int) -> np.ndarray:
        end = self._adaptation.history_count
        return np.arange(end - count, end) % len(self._history)
