"""Where a model's priors suggest that a fit should start."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.density.integers import example_of
from ppl.language.checking.exceptions import is_numerical
from ppl.language.model import Model
from ppl.language.running.layout import OBSERVED, Layout, Statement
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import CANNOT_DRAW, Source, embed
from ppl.language.running.terms import Terms
from samplers.start import RADIUS, Box

# The third and the third last of this many draws enclose about four fifths of a prior.
_DRAWS, _TAIL = 31, 2
# A prior wider than this on the unconstrained scale says little, unless it is far from the origin.
_VAGUE = 10.0
# Python would take long over the statements of a long loop, or the draws of a huge array.
_MOST_STATEMENTS, _MOST_ENTRIES = 300, 20_000
_REACHES, _MOST_RUNS = np.geomspace(1, 1e9, 40), 12


class _Enough(BaseException):
    """Ends a run early. The model's own `except Exception` must not catch it."""


class _Unscored(Terms):
    """Shows each term to a function, and computes no density."""

    def __init__(self, note: Callable[[Statement, Distribution, Any], None]) -> None:
        super().__init__()
        self._note = note

    def add(self, statement: Statement, distribution: Distribution, value: Any) -> None:
        self._note(statement, distribution, value)


class PriorBulk(Source):
    """One plain run that finds a `box` of unconstrained points in the bulk of every prior.

    Each latent takes the value of its bulk that is nearest the origin, and later priors are
    conditional on that. The run also tells whether the density `has_edges`: places where it drops
    to zero because data leave their support as the latents move, as in `y = ~Uniform(0, top)`.
    """

    def __init__(self, model: Model, layout: Layout) -> None:
        self.box, self.has_edges = Box.near_origin(len(layout.point)), False
        self._rng, self._statements = np.random.default_rng(0), 0
        self._entries_left = len(layout.point)
        self._bounded = {v for v in layout.having(OBSERVED) if _is_bounded(v.distribution)}
        try:
            ModelRun(layout, self, _Unscored(self._note)).execute(model)
        except _Enough:
            pass
        except Exception as error:
            if not is_numerical(error):
                raise

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        if not statement.size:
            return example_of(statement)
        span = slice(statement.start, statement.start + statement.size)
        if statement.size <= _MOST_ENTRIES:
            with suppress(*CANNOT_DRAW):
                self._narrow(span, self._draws(statement, distribution))
        self._entries_left -= statement.size
        part = self.box.anchor[span if statement.unconstrained_shape else statement.start]
        return distribution.support.bijector.forward(embed(statement, part))

    def _note(self, statement: Statement, distribution: Distribution, value: Any) -> None:
        """Look for edges, and end the run once it has no more to tell."""
        if (variable := statement.variable) in self._bounded and statement.role == OBSERVED:
            self._bounded.remove(variable)
            # The layout holds what another run gave, at other latents.
            data = (
                variable.data
                if statement.cells is None
                else np.ravel(variable.data)[statement.cells]
            )
            self.has_edges |= _bounds(distribution) != _bounds(variable.distribution)
            self.has_edges |= variable.is_computed and not np.array_equal(value, data)
        self._statements += 1
        if self._statements >= _MOST_STATEMENTS or not (self._entries_left or self._bounded):
            raise _Enough

    def _draws(self, statement: Statement, distribution: Distribution) -> np.ndarray:
        """Return rows of unconstrained draws."""
        draws = distribution.support.bijector.inverse(distribution.sample(self._rng, _DRAWS))
        rows = np.reshape(draws, (_DRAWS, -1))
        return rows if statement.free is None else rows[:, statement.free.ravel()]

    def _narrow(self, span: slice, draws: np.ndarray) -> None:
        lower, upper = np.sort(draws, axis=0)[[_TAIL, -1 - _TAIL]]
        anchor, width = np.clip(0, lower, upper), upper - lower
        is_telling = (width > 0) & ((width < _VAGUE) | (width < np.abs(anchor)))
        np.copyto(self.box.anchor[span], anchor, where=is_telling)
        np.copyto(self.box.lower[span], np.maximum(lower, anchor - RADIUS), where=is_telling)
        np.copyto(self.box.upper[span], np.minimum(upper, anchor + RADIUS), where=is_telling)


def far_off(
    boxes: Sequence[Box],
    draw: Callable[[np.random.Generator], np.ndarray],
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Yield a few draws, and points ever further beyond the boxes, as a forced bound may need."""
    for turn, (reach, box) in enumerate(zip(_REACHES, cycle(boxes))):
        yield box.draw(rng) + (-1) ** turn * RADIUS * reach * (box.lower != box.upper)
        yield from (box.draw(rng, reach) for _ in range(6))
        if turn < _MOST_RUNS:
            yield draw(rng)


def _is_bounded(distribution: Distribution | None) -> bool:
    if distribution is None or distribution.support.discrete:
        return False
    return any(np.isfinite(bound).any() for bound in _bounds(distribution))


def _bounds(distribution: Any) -> tuple[Any, Any]:
    support = distribution.support
    return np.asarray(support.lower).tolist(), np.asarray(support.upper).tolist()
