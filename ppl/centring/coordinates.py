"""The coordinates that each chain tunes in warm-up."""

import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ppl.centring.density import FormedDensity
from ppl.centring.edges import within_edges
from ppl.centring.forms import Form, fitted
from ppl.centring.hierarchy import HierarchicalDensity
from samplers.coordinates import TunableDensity
from samplers.density import Density

# In a series or a nest of levels, what an element's gradient says depends on the forms below it.
_PASSES = 2


def tunable(density: HierarchicalDensity) -> Density | TunableDensity:
    """Return what a chain samples: the density, with forms to tune if any element may have one."""
    if bounded := within_edges(density):
        return bounded
    original = density._prepared.native or density._prepared
    if not (density.is_centred.any() or density.is_standard.any()):
        return original
    lock = threading.Lock()
    compiled: list[FormedDensity] = []

    def formed() -> FormedDensity:
        with lock:
            if not compiled:
                compiled.append(FormedDensity(density))
        return compiled[0]

    # A centred model is sure to need it. Any other waits until a chain finds its data strong.
    if density.is_centred.any():
        formed()
    return TunableDensity(original, lambda: _Coordinates(density, formed))


class _Coordinates:
    """One chain's table of forms. While that is all zero, it samples the model as written."""

    def __init__(self, density: HierarchicalDensity, formed: Callable[[], FormedDensity]) -> None:
        self._density, self._formed = density, formed
        self.tuning = np.zeros((len(Form._fields), density.dim))

    @property
    def density(self) -> Density:
        if not self.tuning.any():
            return self._density._prepared.native or self._density._prepared
        prepared, table = self._formed().prepared, self.tuning.copy()
        if (native := prepared.native) is None:
            return lambda u: prepared(u, table, u, table)

        def workspace() -> np.ndarray:
            memory = native.workspace()
            memory[: table.size] = table.ravel()
            return memory

        return replace(native, workspace=workspace)

    def from_original(self, position: np.ndarray) -> np.ndarray:
        if not self.tuning.any():
            return position
        formed = self._formed()
        return formed.read(position[None], formed.as_written, other=self.tuning).scores[0]

    def to_original(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.tuning.any():
            return positions, np.zeros(len(positions))
        return self._formed().read(positions, self.tuning)[:2]

    def tune(
        self, positions: np.ndarray, gradients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        density, is_tuned = self._density, self.tuning.any()
        if not (
            is_tuned or density.is_centred.any() or _is_informed(gradients[:, density.is_standard])
        ):
            return None
        formed = self._formed()
        if not formed.elements.size:
            return None
        table = self.tuning if is_tuned else formed.as_written
        reading = formed.read(positions, table, gradients)
        points = reading.points
        for _ in range(_PASSES):
            new, form = table.copy(), np.array(fitted(reading.evidence))
            is_found = np.isfinite(form).all(axis=0)
            new[:, formed.elements[is_found]] = form[:, is_found]
            positions, table = formed.read(positions, table, other=new).scores, new
            gradients = np.array([formed.prepared(u, table, u, table)[1] for u in positions])
            reading = formed.read(positions, table, gradients)
        # Rounding can swamp the way back, as in a series that is explosive at some of the draws.
        if not np.allclose(reading.points, points, rtol=1e-6, atol=1e-6):
            return None
        self.tuning[...] = table
        return positions, gradients


def _is_informed(gradients: np.ndarray) -> bool:
    """Tell whether data have made some standard normal several times as precise."""
    if len(gradients) < 30:
        return False
    lower, upper = np.quantile(gradients, [0.25, 0.75], axis=0)
    return bool(np.any(upper - lower > 2 * 1.35))
