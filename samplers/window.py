"""The recent draws and gradients from which warm-up learns."""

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

    def latest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return copies of the last `count` draws and of their gradients, the oldest first."""
        rows = self._history[self._rows(count)]
        return rows[:, 0], rows[:, 1]

    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance of each coordinate's draws, and of its gradients."""
        _, of_draws, _, of_gradients = self._vectors[_MOMENTS["window"]]
        count = self._adaptation.window_count
        return of_draws / count, of_gradients / count

    def unrest(self) -> tuple[float, float]:
        """Return how far the window's halves differ at most: in place, and in log scale.

        The place is measured in standard deviations, and is NaN if a coordinate never moved.
        """
        count = len(self) // 2
        draws, gradients = (rows.reshape(2, count, -1) for rows in self.latest(2 * count))
        draws -= draws[0, 0].copy()  # Or rounding would give a constant a spread.
        means, spreads = draws.mean(axis=1), draws.std(axis=1)
        log_scales = np.log(spreads / gradients.std(axis=1)) / 2
        shift = np.abs(means[1] - means[0]) / spreads.mean(axis=0)
        changes = np.abs(log_scales[1] - log_scales[0])
        # Where the log density is linear, its gradient varies by rounding alone.
        is_curved = (gradients.std(axis=1) * spreads > 1e-6).all(axis=0)
        return shift.max(), changes.max(initial=0, where=is_curved)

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
