"""Finite mixtures."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from distributions.arrays import Array, Shape, always, keep
from distributions.base import Distribution
from distributions.bijectors.base import Bijector
from distributions.combinators.stack import stack
from distributions.combinators.wrapper import require_distribution
from distributions.formulas import draw_category
from distributions.parameters import Parametrised
from distributions.supports import Integers, Interval, Probabilities, Support
from distributions.univariate import Univariate


def _log_weighted_sum(weights: Array, logs: Array) -> Array:
    """Return log(sum(weights * exp(logs))) over the last axis.

    The weights stay out of the logarithm, so that the derivative is right where one is zero.
    """
    present = weights > 0
    # Flooring the shift makes it a constant to differentiation, which would only cancel it.
    shift = np.floor(np.max(keep(present, logs, -np.inf), axis=-1))
    excess = logs - np.clip(shift, -1e308, 1e308)[..., None]
    # Only a component of weight zero can overflow.
    terms = weights * np.exp(excess if always(present) else np.minimum(excess, 700.0))
    return shift + np.log(np.sum(terms, axis=-1))


class _Union(Support):
    """The union of supports over their last batch axis."""

    def __init__(self, parts: Support) -> None:
        self.parts = parts
        self.discrete, self.has_atoms = parts.discrete, parts.has_atoms
        self.event_ndim = parts.event_ndim
        if not self.event_ndim:
            self.lower = np.min(parts.lower, axis=-1) if parts.lower.shape else parts.lower
            self.upper = np.max(parts.upper, axis=-1) if parts.upper.shape else parts.upper

    def screen(self, x: Array) -> Array:
        inside = self.parts.screen(np.expand_dims(x, -self.event_ndim - 1))
        return inside if inside is True else np.any(inside, axis=-1)

    def is_atom(self, x: Array) -> Array:
        return np.any(np.atleast_1d(self.parts.is_atom(x[..., None])), axis=-1)

    def _hull(self) -> Interval:
        return (Integers if self.discrete else Interval)(self.lower, self.upper)

    @property
    def bijector(self) -> Bijector:
        if self.has_atoms or self.event_ndim:
            # With point masses this raises, giving its own reason.
            return self.parts.shared_bijector()
        return self._hull().bijector

    def __str__(self) -> str:
        return str(self.parts if self.event_ndim else self._hull())


class Mixture(Univariate):
    """Component `k` with probability `weights[..., k]`.

    `components` is a list, or one distribution whose last batch axis counts them.
    """

    weights: Probabilities
    components: Distribution | Sequence[Distribution]

    def __post_init__(self) -> None:
        parts = self.components
        for part in parts if isinstance(parts, Sequence) else [parts]:
            require_distribution(part, "Mixture")
        stacked: Any = stack(parts, 0, "Mixture") if isinstance(parts, Sequence) else parts
        self._stacked = stacked
        self.batch_shape, self.event_shape = stacked.batch_shape[:-1], stacked.event_shape
        super().__post_init__()
        if stacked.batch_shape[-1:] != self.weights.shape[-1:]:
            raise ValueError(
                f"Mixture has {self.weights.shape[-1]} weights, so the last batch axis of its "
                f"components must be that long, but their batch shape is {stacked.batch_shape}"
            )

    @property
    def support(self) -> Support:
        return _Union(self._stacked.support)

    def _parts(self) -> Iterable[Distribution]:
        return (self._stacked,)

    def _inner_axes(self, part: Parametrised) -> Shape:
        return self.weights.shape[-1:]

    def _where_inside(self, x: Array, result: Array) -> Array:
        return result

    def _logpdf(self, x: Array) -> Array:
        each = np.expand_dims(x, -len(self.event_shape) - 1)
        logs, parts = self._stacked.logpdf(each), self._stacked.support
        if parts.has_atoms and not parts.discrete:
            # Where one component has a point mass, the densities of the others add nothing to it.
            is_mass = parts.is_atom(each) & (logs != -np.inf) & (self.weights > 0)
            is_outweighed = np.any(is_mass, axis=-1, keepdims=True) & ~parts.is_atom(each)
            logs = np.where(is_outweighed, -np.inf, logs)
        return _log_weighted_sum(self.weights, logs)

    def _marginal(self, x: Array, known: np.ndarray) -> Array:
        axis = -len(self.event_shape) - 1
        shape = (*known.shape[: axis + 1], self.weights.shape[-1], *self.event_shape)
        each = (np.broadcast_to(np.expand_dims(array, axis), shape) for array in (x, known))
        logs = self._stacked._marginal(*each)
        return None if logs is None else _log_weighted_sum(self.weights, logs)

    def _logcdf(self, x: Array) -> Array:
        return np.minimum(_log_weighted_sum(self.weights, self._stacked.logcdf(x[..., None])), 0.0)

    def _logsf(self, x: Array) -> Array:
        return np.minimum(_log_weighted_sum(self.weights, self._stacked.logsf(x[..., None])), 0.0)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        draws = self._stacked._draw(rng, (*shape, self.weights.shape[-1]))
        chosen = draw_category(rng, self.weights, shape)
        index = np.reshape(chosen, (*shape, 1, *[1] * len(self.event_shape)))
        return np.take_along_axis(draws, index, len(shape)).squeeze(len(shape))

    def _average(self, values: Array) -> Array:
        weights = self.weights[(..., *[None] * len(self.event_shape))]
        return np.sum(np.where(weights > 0, weights * values, 0), axis=-len(self.event_shape) - 1)

    def _mean(self) -> Array:
        return self._average(self._stacked.mean())

    def _variance(self) -> Array:
        offsets = self._stacked.mean() - np.expand_dims(self._mean(), -len(self.event_shape) - 1)
        return self._average(self._stacked.variance() + np.square(offsets))
