"""From many draws on the model's own scale to the unconstrained vectors of `LogDensity`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.compiler import Computation
from ppl.density import LogDensity
from ppl.density.integers import Places
from ppl.language.checking.exceptions import is_numerical
from ppl.language.running.layout import LATENT, Layout, Statement
from ppl.language.running.run import Run
from ppl.language.running.sources import Values


class _Inverting(Values):
    """Reads plain or traced values, and keeps their unconstrained coordinates by first position."""

    def __init__(self, layout: Layout, values: Mapping[str, Any]) -> None:
        super().__init__(layout, values)
        self.parts: dict[int, Any] = {}

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        value = super().take(statement, distribution)
        if statement.size:
            part = np.ravel(distribution.support.bijector.inverse(value))
            is_whole = statement.free is None
            self.parts[statement.start] = part if is_whole else part[np.flatnonzero(statement.free)]
        return value


def unconstrained(density: LogDensity, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return a point for each row of the latents.

    It is not finite on the edge of a support, nor if a count lies beyond those that are summed.
    """
    layout, places = density._layout, Places(density._layout)
    latents = layout.having(LATENT)

    def point(*values: Any) -> list[Any]:
        source = _Inverting(layout, {v.name: x for v, x in zip(latents, values, strict=True)})
        run = Run(layout, source)
        try:
            run.execute(density._model)
        except Exception as error:
            if not is_numerical(error):
                raise
            return [np.full(density.dim, np.nan), np.zeros(places.size)]
        parts = [source.parts[start] for start in sorted(source.parts)]
        return [np.concatenate(parts), places.flatten(run.values)]

    columns = [draws[variable.name] for variable in latents]
    if density._prepared.native is None:
        points, integers = map(np.array, zip(*map(point, *columns), strict=True))
    else:
        examples = [np.asarray(variable.value) for variable in latents]
        points, integers = Computation.of(point, examples).map()(*columns)
    if marginal := density._marginal:
        points[(integers >= marginal.ranges.lower + marginal.ranges.sizes).any(axis=1)] = np.nan
    return points
