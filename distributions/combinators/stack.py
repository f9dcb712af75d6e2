"""Several distributions laid side by side along a new batch axis."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from distributions.arrays import Array, Shape, as_array, broadcast_shapes, spread
from distributions.base import Distribution
from distributions.bijectors.base import Bijector
from distributions.bijectors.elementwise import ToInterval
from distributions.combinators.wrapper import require_distribution
from distributions.flattening import Template, flatten
from distributions.supports import Support
from distributions.univariate import Univariate


def arraydist(components: Iterable[Distribution | list[Any] | tuple[Any, ...]]) -> Distribution:
    """Return the distribution of an array whose `i`th element follows `components[i]`.

    The components may differ in class and support, but not in shape. Lists may be nested.
    """
    parts = [arraydist(part) if isinstance(part, list | tuple) else part for part in components]
    for part in parts:
        require_distribution(part, "arraydist")
    shapes = {part.batch_shape for part in parts}
    if len(shapes) > 1:
        raise ValueError(f"arraydist's components differ in batch shape: {sorted(shapes)}")
    return stack(parts, len(parts[0].batch_shape) if parts else 0, "arraydist")


def stack(parts: Sequence[Distribution], depth: int, user: str) -> Distribution:
    """Stack distributions along a new batch axis that has `depth` batch axes after it."""
    if not parts:
        raise ValueError(f"{user} needs at least one distribution")
    if len(shapes := {part.event_shape for part in parts}) > 1:
        raise ValueError(f"{user}'s components differ in event shape: {sorted(shapes)}")
    kinds = {kind_of(part) for part in parts}
    if len(parts) == 1 and depth == len(parts[0].batch_shape):
        return parts[0].expand(1, *parts[0].batch_shape)
    if len(kinds) == 1 and None not in kinds:
        return _merge(parts, depth)
    if len({part.support.discrete for part in parts}) > 1:
        raise ValueError(
            f"{user}'s components must be all discrete or all continuous; "
            "for extra zeros use zero_inflated or hurdle"
        )
    return Stack(list(parts), depth)


def kind_of(part: Distribution) -> Template | None:
    """Return the template of a distribution whose parameters are all scalars, or else None."""
    flat = None if part.event_shape else flatten(part)
    if flat is None or any(slot.core or slot.absent for slot in flat.template.slots()):
        return None
    return flat.template


def _merge(parts: Sequence[Distribution], depth: int) -> Distribution:
    """Return one distribution of the parts' common kind, with their parameters stacked."""
    flats = [flat for flat in map(flatten, parts) if flat]
    columns = zip(*(flat.arrays for flat in flats), strict=True)
    merged = flats[0].template.build(_stack_arrays(column, depth) for column in columns)
    shape = _stacked_shape(parts, depth)
    return merged if merged.batch_shape == shape else merged.expand(shape)


def _stack_arrays(arrays: Sequence[Array], depth: int) -> Array:
    shape = broadcast_shapes((1,) * depth, *(array.shape for array in arrays))
    stacked = as_array([spread(array, shape) for array in arrays])
    return np.moveaxis(stacked, 0, -depth - 1) if len(shape) > depth else stacked


def _stacked_shape(parts: Sequence[Distribution], depth: int) -> Shape:
    shape = broadcast_shapes((1,) * depth, *(part.batch_shape for part in parts))
    return (*shape[: len(shape) - depth], len(parts), *shape[len(shape) - depth :])


class _Layout:
    """Splits arrays along the stacked axis into groups of positions, and joins them again."""

    def __init__(self, groups: list[list[int] | int], depth: int) -> None:
        #: A list of positions keeps the stacked axis, and a single position drops it.
        self.groups = groups
        self.depth = depth
        self.order = np.argsort(np.hstack(groups))

    def split(self, array: Array, event_ndim: int) -> list[Array]:
        after = self.depth + event_ndim
        shape = broadcast_shapes(array.shape, (len(self.order), *[1] * after))
        array = spread(array, shape)
        return [array[(..., group, *[slice(None)] * after)] for group in self.groups]

    def join(self, pieces: Iterable[Array], event_ndim: int = 0) -> Array:
        after = self.depth + event_ndim
        blocks = []
        for group, piece in zip(self.groups, pieces, strict=True):
            shape = broadcast_shapes(np.shape(piece), (1,) * after)
            if isinstance(group, int):
                blocks.append(np.expand_dims(spread(piece, shape), -after - 1))
            else:
                blocks.append(spread(piece, broadcast_shapes(shape, (len(group), *[1] * after))))
        rest = broadcast_shapes(*(_resize(block.shape, after, 1) for block in blocks))
        blocks = [spread(block, _resize(rest, after, block.shape[-after - 1])) for block in blocks]
        joined: Array = np.concatenate(blocks, axis=-after - 1)
        return joined[(..., self.order, *[slice(None)] * after)]


def _resize(shape: Shape, after: int, *size: int) -> Shape:
    """Replace, or with no `size` remove, the axis that has `after` axes after it."""
    axis = len(shape) - after - 1
    return (*shape[:axis], *size, *shape[axis + 1 :])


class _StackedBijector(Bijector):
    """A different multivariate bijector at each position."""

    def __init__(self, parts: list[Bijector], layout: _Layout) -> None:
        self.parts = parts
        self._layout = layout
        self.input_ndim, self.output_ndim = parts[0].input_ndim, parts[0].output_ndim

    def inverse_shape(self, shape: Shape) -> Shape:
        shapes = {part.inverse_shape(shape) for part in self.parts}
        if len(shapes) > 1:
            raise ValueError(
                "the components have different numbers of free entries, so they cannot be "
                "sampled as one array; give each a statement of its own"
            )
        return shapes.pop()

    def _forward(self, u: Array) -> tuple[Array, Array]:
        pieces = zip(self.parts, self._layout.split(u, self.input_ndim), strict=True)
        images, jacobians = zip(*(part.forward_with_jacobian(u) for part, u in pieces), strict=True)
        return self._layout.join(images, self.output_ndim), self._layout.join(jacobians)

    def _inverse(self, x: Array) -> Array:
        pieces = zip(self.parts, self._layout.split(x, self.output_ndim), strict=True)
        return self._layout.join((part.inverse(x) for part, x in pieces), self.input_ndim)


class _StackedSupport(Support):
    """A different support at each position."""

    def __init__(self, parts: list[Support], layout: _Layout) -> None:
        self.parts = parts
        self.layout = layout
        self.discrete, self.event_ndim = parts[0].discrete, parts[0].event_ndim
        self.has_atoms = any(part.has_atoms for part in parts)
        if not self.event_ndim:
            self.lower = layout.join(part.lower for part in parts)
            self.upper = layout.join(part.upper for part in parts)

    def screen(self, x: Array) -> Array:
        pieces = zip(self.parts, self.layout.split(x, self.event_ndim), strict=True)
        return self.layout.join(part._contains(piece) for part, piece in pieces)

    def is_atom(self, x: Array) -> Array:
        pieces = zip(self.parts, self.layout.split(x, 0), strict=True)
        return self.layout.join(part.is_atom(piece) for part, piece in pieces)

    @property
    def bijector(self) -> Bijector:
        parts = [part.bijector for part in self.parts]
        if self.event_ndim:
            return _StackedBijector(parts, self.layout)
        return ToInterval(self.lower, self.upper)

    def shared_bijector(self) -> Bijector:
        bijectors = [part.shared_bijector() for part in self.parts]
        if len(set(map(str, self.parts))) > 1:
            raise TypeError("a latent mixture of vectors needs components with the same support")
        return bijectors[0]

    def __str__(self) -> str:
        return ", or by position ".join(dict.fromkeys(map(str, self.parts)))


class Stack(Univariate):
    """Distributions of different kinds side by side. Those of one kind are evaluated together."""

    components: list[Distribution]
    depth: int

    def __post_init__(self) -> None:
        self.batch_shape = _stacked_shape(self.components, self.depth)
        self.event_shape = self.components[0].event_shape
        kinds: dict[Hashable, list[int]] = {}
        for index, part in enumerate(self.components):
            kinds.setdefault(kind_of(part) or index, []).append(index)
        groups = [group if len(group) > 1 else group[0] for group in kinds.values()]
        self._layout = _Layout(groups, self.depth)
        self._members: list[Any] = [
            self.components[group]
            if isinstance(group, int)
            else _merge([self.components[index] for index in group], self.depth)
            for group in groups
        ]

    def __repr__(self) -> str:
        shown = [*map(repr, self.components[:3]), *["..."] * (len(self.components) > 3)]
        return f"arraydist([{', '.join(shown)}])" + self._expansion()

    @property
    def support(self) -> Support:
        parts = [member.support for member in self._members]
        if all(part is parts[0] for part in parts):
            return parts[0]
        return _StackedSupport(parts, self._layout)

    def _parts(self) -> Iterable[Distribution]:
        return self.components

    def _map(self, function: Callable[[Any, Array], Array], x: Array) -> Array:
        pieces = self._layout.split(x, len(self.event_shape))
        return self._layout.join(map(function, self._members, pieces))

    def _where_inside(self, x: Array, result: Array) -> Array:
        return result

    def _logpdf(self, x: Array) -> Array:
        return self._map(lambda member, piece: member.logpdf(piece), x)

    def _marginal(self, x: Array, known: np.ndarray) -> Array:
        pieces = (self._layout.split(array, len(self.event_shape)) for array in (x, known))
        logs = [part._marginal(*own) for part, *own in zip(self._members, *pieces, strict=True)]
        return None if any(log is None for log in logs) else self._layout.join(iter(logs))

    def _logcdf(self, x: Array) -> Array:
        return self._map(lambda member, piece: member.logcdf(piece), x)

    def _logsf(self, x: Array) -> Array:
        return self._map(lambda member, piece: member.logsf(piece), x)

    def _quantile(self, p: Array) -> Array:
        return self._map(lambda member, piece: member.quantile(piece), p)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        draws = []
        for group, member in zip(self._layout.groups, self._members, strict=True):
            size = () if isinstance(group, int) else (len(group),)
            draws.append(member._draw(rng, _resize(shape, self.depth, *size)))
        return self._layout.join(draws, len(self.event_shape))

    def _mean(self) -> Array:
        return self._layout.join((m.mean() for m in self._members), len(self.event_shape))

    def _variance(self) -> Array:
        return self._layout.join((m.variance() for m in self._members), len(self.event_shape))
