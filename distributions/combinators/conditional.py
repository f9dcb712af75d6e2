"""The rest of a vector or matrix, given some of its entries."""

from collections.abc import Iterable

import numpy as np

from distributions.arrays import Array, Shape
from distributions.base import Distribution
from distributions.parameters import Parametrised
from distributions.supports import RealEntries, Support


class PartlyKnown(Distribution):
    """`base`, given that it equals `value` where `known` is 1. Both have each event flattened."""

    base: Distribution
    value: RealEntries
    known: RealEntries

    def __post_init__(self) -> None:
        super().__post_init__()
        self._include("base", self.base.batch_shape)
        self.event_shape = self.base.event_shape

    @property
    def support(self) -> Support:
        return self.base.support

    def _parts(self) -> Iterable[Distribution]:
        return (self.base,)

    def _inner_axes(self, part: Parametrised) -> Shape:
        return ()

    def _given(self, shape: Shape) -> tuple[Array, np.ndarray]:
        value, known = (
            np.reshape(np.broadcast_to(x, (*shape, x.shape[-1])), shape + self.event_shape)
            for x in (self.value, self.known)
        )
        return value, known != 0

    def _logpdf(self, x: Array) -> Array:
        value, known = self._given(self._result_shape(x))
        marginal = self.base._marginal(value, known)
        return self.base.logpdf(np.where(known, value, x)) - marginal

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        value, known = self._given(shape)
        return np.where(known, value, self.base._sample_given(rng, value, known))


def conditional(base: Distribution, value: Array, known: np.ndarray) -> PartlyKnown | None:
    """Return `base` given the `known` entries of `value`, or None if it has no such draws."""
    if type(base)._sample_given is Distribution._sample_given:
        return None
    flat = (*base.batch_shape, -1)
    return PartlyKnown(
        base, np.reshape(np.where(known, value, 0.0), flat), known.reshape(flat) * 1.0
    )
