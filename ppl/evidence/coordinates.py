"""From many draws on the model's own scale to the unconstrained vectors of `LogDensity`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.compiler import Computation
from ppl.density import LogDensity
from ppl.language.checking.exceptions import is_numerical
from ppl.language.running.layout import LATENT, Layout, Statement
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import Values
from ppl.primitives.structure import positions
from ppl.tracing import writable
from ppl.tracing.control.effects import collect


class _Inverting(Values):
    """Reads plain or traced values, and writes their unconstrained coordinates into `point`."""

    def __init__(self, layout: Layout, values: Mapping[str, Any]) -> None:
        super().__init__(layout, values)
        self.point = writable(np.zeros(len(layout.point)))

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        value = super().take(statement, distribution)
        if statement.size:
            part = np.ravel(distribution.support.bijector.inverse(value))
            part = part if statement.free is None else part[np.flatnonzero(statement.free)]
            collect(self.point.__setitem__, statement.start + np.arange(statement.size), part)
        return value


def unconstrained(density: LogDensity, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return a point for each row of the latents.

    It is not finite on the edge of a support, nor if a count lies beyond those that are summed.
    """
    layout = density._layout
    latents = layout.having(LATENT)

    def point(*values: Any) -> list[Any]:
        source = _Inverting(layout, {v.name: x for v, x in zip(latents, values, strict=True)})
        try:
            ModelRun(layout, source).execute(density._model)
        except Exception as error:
            if not is_numerical(error):
                raise
            return [np.full(density.dim, np.nan)]
        return [source.point]

    columns = [draws[variable.name] for variable in latents]
    if density._prepared.native is None:
        points = np.concatenate(list(map(point, *columns)))
    else:
        examples = [np.asarray(variable.value) for variable in latents]
        [points] = Computation.of(point, examples).map()(*columns)
    if marginal := density._marginal:
        places, (lower, sizes, _) = marginal.joint.places, marginal.ranges
        cells = {s: positions(s.shape) if s.cells is None else s.cells for s in places.of}
        order = places.flatten(cells).astype(np.intp)
        for name, span in places.spans.items():
            integers = draws[name].reshape(len(points), -1)[:, order[span]]
            points[(integers >= (lower + sizes)[span]).any(axis=1)] = np.nan
    return points
