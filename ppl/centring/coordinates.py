"""The coordinates that each chain tunes in warm-up."""

import threading
from collections.abc import Callable
from time import perf_counter

import numpy as np

from ppl.centring.density import FormedDensity
from ppl.centring.edges import within_edges
from ppl.centring.forms import Form, fitted
from ppl.centring.hierarchy import HierarchicalDensity
from samplers.coordinates import TunableDensity
from samplers.density import Density

# A model that is not centred gets forms once a window of this many draws shows that the data have
# halved the width of some standard element. The prior alone gives its gradient a mean size of 0.8.
_FEWEST_DRAWS, _STEEP = 30, 1.6


def tunable(
    density: HierarchicalDensity, note_compiling: Callable[[float], None]
) -> Density | TunableDensity:
    """Return what a chain samples: the density, with forms to tune if any element may have one.

    `note_compiling` hears of the seconds that a running chain spends on compiling the forms.
    """
    if bounded := within_edges(density):
        return bounded
    original = density._prepared.native or density._prepared
    if not (density.is_centred.any() or density.is_standard.any()):
        return original
    lock = threading.Lock()
    # A centred model always needs forms. Any other compiles them when a chain first asks.
    compiled = [FormedDensity(density)] if density.is_centred.any() else []

    def formed() -> FormedDensity:
        with lock:
            if not compiled:
                began = perf_counter()
                compiled.append(FormedDensity(density))
                note_compiling(perf_counter() - began)
        return compiled[0]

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
        return self._formed().in_forms(self.tuning)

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
        if not (self.tuning.any() or self._needs_forms(gradients)):
            return None
        if not (formed := self._formed()).elements.size:
            return None
        old = self.tuning if self.tuning.any() else formed.as_written
        points, _, _, evidence = formed.read(positions, old, gradients)
        new, form = old.copy(), np.array(fitted(evidence))
        is_found = np.isfinite(form).all(axis=0)
        new[:, formed.elements[is_found]] = form[:, is_found]
        positions = formed.read(positions, old, other=new).scores
        # Rounding can swamp the way back, as in a series that is explosive where the chain stands.
        if not np.allclose(formed.read(positions[-1:], new).points, points[-1:], 1e-6, 1e-6):
            return None
        self.tuning[...] = new
        return positions, formed.gradients(positions, new)

    def _needs_forms(self, gradients: np.ndarray) -> bool:
        if self._density.is_centred.any():
            return True
        sizes = np.abs(gradients).mean(axis=0)[self._density.is_standard]
        return len(gradients) >= _FEWEST_DRAWS and sizes.max() > _STEEP
