"""Coordinates in which a fit can take a latent angle across the seam at ±π.

`LogDensity` maps the real line onto the open interval, which leaves a wall at the seam. A fit uses
other coordinates for its angles, and turns them into those of `LogDensity` before each run.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from distributions import Distribution
from distributions.combinators.transformation import Transformed
from distributions.special import softplus
from ppl.language.model import Model
from ppl.language.running.layout import LATENT, Layout, Statement
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import Source, Unconstrained

TURN = 2 * np.pi
# The window is this many turns wide. A narrower one tilts each turn more, and a wider one
# lengthens the trajectories of an angle that the data leave free.
_TURNS = 2
# The turns beyond these weigh less than rounding does.
_OFFSETS = TURN * np.arange(-8, 9)[:, None]
# The seam itself has no finite coordinate in `LogDensity`.
_LAST = np.pi - 1e-12

AnySource = TypeVar("AnySource", bound=Unconstrained)


class Winding:
    """The coordinates at `positions` are angles themselves, and may go round and round.

    The density repeats with each turn. A window makes it proper, and leaves the angle's
    distribution as it is, because over all turns its weights at any one angle sum to one.
    """

    def __init__(self, positions: np.ndarray) -> None:
        self.positions = positions

    def read(self, kind: Callable[[Any], AnySource], x: Any) -> AnySource:
        """Return the source for a run at `x`, given the `kind` that reads `LogDensity`'s vector."""
        if not self.positions.size:
            return kind(x)
        angles, log_weights = self._angles(x[self.positions])
        angles = np.clip(wrapped(angles), -_LAST, _LAST)
        above, below = np.log(np.pi + angles), np.log(np.pi - angles)
        x = x.copy()
        x[self.positions] = above - below
        source = kind(x)
        # The run adds the Jacobian of the map onto the interval, which has just been undone.
        source._jacobians.append(np.sum(log_weights - (above + below - np.log(TURN))))
        return source

    def place(self, x: np.ndarray) -> np.ndarray:
        """Return the point that has the same values as `x` has in `LogDensity`."""
        x = x.copy()
        x[self.positions] = self.coordinates(np.pi * np.tanh(x[self.positions] / 2))
        return x

    def turned(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a point with the same values, whose turns are drawn by their weights.

        On any one turn the window tilts the density, and a sharp peak keeps a chain on its turn.
        """
        choices = wrapped(x[self.positions]) + _OFFSETS
        scores = self._angles(choices)[1] + rng.gumbel(size=choices.shape)
        x = x.copy()
        x[self.positions] = choices[scores.argmax(axis=0), np.arange(len(self.positions))]
        return x

    def coordinates(self, angles: np.ndarray) -> np.ndarray:
        return angles

    def _angles(self, coordinates: Any) -> tuple[Any, Any]:
        """Return the angles, and the logarithm of what multiplies their density."""
        half = _TURNS * np.pi
        height = np.log(-np.expm1(-2 * half) / _TURNS)
        return coordinates, height - softplus(coordinates - half) - softplus(-coordinates - half)


class Cut(Winding):
    """One turn, whose seam lies in the widest gap between some rows of `angles`.

    An approximation needs each angle just once, or it would spread over the turns.
    """

    def __init__(self, positions: np.ndarray, angles: np.ndarray) -> None:
        super().__init__(positions)
        angles = np.sort(wrapped(angles), axis=0)
        gaps = np.diff(angles, axis=0, append=angles[:1] + TURN)
        self._centres = (angles + gaps / 2 + np.pi)[gaps.argmax(axis=0), np.arange(len(positions))]

    def coordinates(self, angles: np.ndarray) -> np.ndarray:
        return 2 * np.arctanh(np.clip(wrapped(angles - self._centres), -_LAST, _LAST) / np.pi)

    def _angles(self, coordinates: Any) -> tuple[Any, Any]:
        log_jacobian = np.log(TURN) + coordinates - 2 * softplus(coordinates)
        return self._centres + np.pi * np.tanh(coordinates / 2), log_jacobian


def wrapped(angles: Any) -> Any:
    return angles - TURN * np.round(angles / TURN)


def angle_positions(model: Model, layout: Layout, source: Source) -> np.ndarray:
    """Return where the flat vector holds angles. `source` has values at which the model runs."""
    latents = [variable for variable in layout.having(LATENT) if variable.span]
    is_angle = np.zeros(len(layout.point), bool)

    def note(statement: Statement, distribution: Any) -> None:
        if statement.size and (found := _is_angle(distribution)).any():
            found = np.broadcast_to(found, statement.unconstrained_shape)
            own = found.ravel() if statement.free is None else found[statement.free]
            is_angle[statement.start : statement.start + statement.size] = own

    class Noting(Source):
        def take(self, statement: Statement, distribution: Distribution) -> Any:
            note(statement, distribution)
            return source.take(statement, distribution)

    # The layout knows only the distribution of each variable's first statement.
    if any(len(variable.statements) > 1 for variable in latents):
        ModelRun(layout, Noting()).execute(model)
    else:
        for variable in latents:
            [statement] = variable.statements.values()
            note(statement, variable.distribution)
    return np.flatnonzero(is_angle)


def _is_angle(distribution: Distribution) -> np.ndarray:
    """Tell which entries range over one turn, with a density that joins up at its ends."""
    while isinstance(distribution, Transformed):  # Its coordinates are those of its base.
        distribution = distribution.base
    support = distribution.support
    if (
        distribution.event_shape
        or not (is_turn := abs(support.upper - support.lower - TURN) < 0.01).any()
    ):
        return np.array(False)
    first, last = distribution.logpdf(support.lower), distribution.logpdf(support.upper)
    return is_turn & np.isfinite(first) & np.isclose(first, last, rtol=1e-6, atol=0.01)
