"""The distribution of a function of a random value."""

from functools import cached_property
from typing import cast

import numpy as np

from distributions.arrays import Array, Shape, all_last, always, choose, is_plain, sum_last
from distributions.base import Distribution, InvalidParameter
from distributions.bijectors.base import Bijector
from distributions.bijectors.elementwise import WholeEvents
from distributions.combinators.wrapper import Wrapper
from distributions.parameters import Parametrised
from distributions.supports import Interval, Support
from distributions.univariate import Univariate


def transformed(base: Distribution, bijector: Bijector) -> Distribution:
    """Return the distribution of `bijector.forward(x)` for `x` drawn from the continuous `base`.

    A bijector that mixes the entries of a vector makes `base`'s last batch axis an event axis.
    """
    return Transformed(cast(Univariate, base), bijector)


class _Image(Support):
    """The image of a support under a bijector."""

    def __init__(self, source: Support, function: Bijector, event_ndim: int) -> None:
        self.source = source
        self.function = function
        self.event_ndim = event_ndim

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        if self.event_ndim:
            return Support.lower, Support.upper
        return self.function.image(self.source.lower, self.source.upper)

    lower = property(lambda self: self._bounds[0])
    upper = property(lambda self: self._bounds[1])

    def screen(self, x: Array) -> Array:
        inside = self.source._contains(self.function.inverse(x))
        return all_last(inside, self._source_ndim() - self.source.event_ndim)

    def _source_ndim(self) -> int:
        return self.event_ndim - self.function.output_ndim + self.function.input_ndim

    @property
    def bijector(self) -> Bijector:
        # Sampling the value before the function spares the sampler the function's curvature.
        return self.function @ WholeEvents(self._source_ndim()) @ self.source.bijector

    def shared_bijector(self) -> Bijector:
        raise TypeError("a mixture of transformed vectors can be observed, but not be a latent")

    def __str__(self) -> str:
        if self.event_ndim:
            return f"the image of {self.source} under {self.function!r}"
        closed = always(self.contains(self.lower)) or always(self.contains(self.upper))
        return str(Interval(self.lower, self.upper, open=not closed))


class Transformed(Wrapper):
    """What `transformed` returns."""

    bijector: Bijector

    _name = "transformed"

    def __post_init__(self) -> None:
        super().__post_init__()
        base, bijector = self.base, self.bijector
        if not isinstance(bijector, Bijector):
            raise TypeError(f"transformed needs a bijector such as Exp(), not {bijector!r}")
        if base.support.has_atoms:
            raise ValueError(f"transformed needs a distribution with a density, not {base!r}")
        self._source_ndim = max(len(base.event_shape), bijector.input_ndim)
        shape = bijector.forward_shape(base.batch_shape + base.event_shape)
        split = len(shape) - (self._source_ndim - bijector.input_ndim + bijector.output_ndim)
        self.batch_shape, self.event_shape = shape[:split], shape[split:]
        source_event = bijector.inverse_shape(shape)[split:]
        self._joined_shape = source_event[: len(source_event) - len(base.event_shape)]
        if self._joined_shape + base.event_shape != source_event:
            raise ValueError(f"{bijector!r} does not fit events of shape {base.event_shape}")

    @property
    def support(self) -> Support:
        return _Image(self.base.support, self.bijector, len(self.event_shape))

    def _inner_axes(self, part: Parametrised) -> Shape | None:
        if part is self.base:
            return self._joined_shape
        return None if self.bijector.input_ndim else self.event_shape

    def _increasing(self) -> Array:
        support = self.base.support
        return self.bijector.increasing(support.lower, support.upper)

    def invalid_parameters(self) -> list[InvalidParameter]:
        return super().invalid_parameters() + [
            InvalidParameter(name, np.asarray(value), np.asarray(~valid), words)
            for name, value, valid, words in self.bijector.conditions()
            if is_plain(valid) and not always(valid)
        ]

    def _where_inside(self, x: Array, result: Array) -> Array:
        # `_logpdf` masks, to spare a second pass through the bijector.
        return result

    def _logpdf(self, x: Array) -> Array:
        u, log_jacobian = self.bijector.inverse_with_jacobian(x)
        log_density = sum_last(self.base.logpdf(u), len(self._joined_shape))
        log_jacobian = sum_last(log_jacobian, self._source_ndim - self.bijector.input_ndim)
        inside = all_last(np.isfinite(u), self._source_ndim)
        result = self._masked(x, inside, log_density - log_jacobian)
        conditions = (valid for _, _, valid, _ in self.bijector.conditions() if is_plain(valid))
        return result if all(map(always, conditions)) else result * np.nan

    def _logcdf(self, x: Array) -> Array:
        base, u = self.base, self.bijector.inverse(x)
        return choose(self._increasing(), lambda: base.logcdf(u), lambda: base.logsf(u))

    def _logsf(self, x: Array) -> Array:
        base, u = self.base, self.bijector.inverse(x)
        return choose(self._increasing(), lambda: base.logsf(u), lambda: base.logcdf(u))

    def _quantile(self, p: Array) -> Array:
        if always(self._increasing()):
            return self.bijector.forward(self.base.quantile(p))
        return super()._quantile(p)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.bijector.forward(self.base._draw(rng, shape + self._joined_shape))
