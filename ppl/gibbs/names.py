"""A block's position as variables by name, for a sampler that knows the model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.density.joint import JointDensity
from ppl.errors import user_location
from ppl.language.messages import fault
from ppl.language.running.layout import LATENT
from ppl.language.running.sources import NEAR_ORIGIN, Values


class BlockNames:
    """Translates the `coordinates` of the latents `names`, with the others as in `point`."""

    def __init__(
        self,
        density: JointDensity,
        names: Sequence[str],
        coordinates: np.ndarray,
        point: np.ndarray,
    ) -> None:
        self._density, self._names, self._coordinates = density, names, coordinates
        self._others = [v for v in density._layout.having(LATENT) if v.name not in names]
        self._rng = np.random.default_rng(0)  # Every latent is given, so nothing is drawn.
        self.point = point

    def constrain(self, position: np.ndarray) -> dict[str, Any]:
        point = self.point.copy()
        point[self._coordinates] = position
        return {name: rows[0] for name, rows in self._density._draws(point[None]).items()}

    def unconstrain(self, values: Mapping[str, Any]) -> np.ndarray:
        if set(values) != set(self._names):
            raise fault(
                user_location(),
                f"This sampler updates {', '.join(self._names)}, not {', '.join(values)}.",
                "Give unconstrain a value for each latent of the block, and for no other.",
            )
        before = self.constrain(self.point[self._coordinates])
        given = Values(
            self._density._layout, {v.name: before[v.name] for v in self._others} | dict(values)
        )
        position = self._density._choose(given, self._rng, NEAR_ORIGIN)[self._coordinates]
        after = self.constrain(position)
        for variable in self._others:
            if not np.array_equal(before[variable.name], after[variable.name], equal_nan=True):
                raise fault(
                    variable.location,
                    f"The support of {variable.name} depends on {', '.join(self._names)}, so "
                    "setting that would move it too.",
                    "Put them in one block, and give each its value.",
                )
        return position
