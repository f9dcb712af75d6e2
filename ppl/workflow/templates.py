"""Take a distribution apart into arrays, and put it together again with more batch axes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from distributions import Distribution, Exp, Mixture, Scale, Shift
from distributions.bijectors.base import Bijector, Composition
from distributions.combinators.stack import Stack
from distributions.combinators.transformation import Transformed
from ppl.workflow.stages import OneAtATime

Shape = tuple[int, ...]
_MAPS = {Composition: ("outer", "inner"), Shift: ("shift",), Scale: ("scale",), Exp: ()}


class Slot(NamedTuple):
    """The place of an array. New axes go before `shape`, which has every batch axis."""

    shape: Shape


class Template(NamedTuple):
    """A distribution without its arrays. Those with equal templates can be drawn from as one."""

    kind: type
    batch_shape: Shape
    #: Pairs of a name and a slot, a template, a tuple of templates or a setting.
    parameters: tuple[tuple[str, Any], ...]


def split(distribution: Distribution, rank: int, arrays: list[Any]) -> Template:
    """Return the template of a distribution of `rank` batch axes, and append its arrays."""
    if not distribution.rebuildable:
        raise OneAtATime
    event_ndims = {name.rstrip("_"): c.event_ndim for name, c in distribution._constraints}
    parameters = []
    for name, value in distribution.parameters.items():
        if name in event_ndims:
            event_ndim = event_ndims[name]
            if len(value.shape) < event_ndim:  # A scalar that stands for each entry of a vector.
                value = np.broadcast_to(value, distribution.event_shape[-event_ndim:])
            arrays.append(value)
            value = Slot((1,) * (rank + event_ndim - len(value.shape)) + value.shape)
        elif isinstance(value, Distribution):
            value = split(value, rank + _extra_axes(distribution, value), arrays)
        elif isinstance(value, Bijector) and not value.input_ndim:
            value = _split_map(value, rank + len(distribution.event_shape), arrays)
        elif isinstance(value, list | tuple) and all(isinstance(v, Distribution) for v in value):
            inner = rank - isinstance(distribution, Stack)
            value = tuple(split(part, inner, arrays) for part in value)
        parameters.append((name, value))
    return Template(type(distribution), distribution.batch_shape, tuple(parameters))


def _split_map(part: Any, rank: int, arrays: list[Any]) -> Any:
    """Like `split`, for an elementwise bijector or one of its parameters."""
    if not isinstance(part, Bijector):
        arrays.append(part)
        return Slot((1,) * (rank - len(part.shape)) + part.shape)
    if type(part) not in _MAPS:
        return part
    parameters = [
        (name, _split_map(getattr(part, name), rank, arrays)) for name in _MAPS[type(part)]
    ]
    return Template(type(part), (), tuple(parameters))


def _extra_axes(outer: Distribution, inner: Distribution) -> int:
    """Count the last batch axes of `inner` that are not batch axes of `outer`."""
    if isinstance(outer, Transformed):
        return len(outer._joined_shape)
    return len(outer.event_shape) - len(inner.event_shape) + isinstance(outer, Mixture)


def build(template: Any, arrays: Iterator[tuple[np.ndarray, Shape]]) -> Any:
    """Fill a template with arrays, each of which comes with the shape of its new leading axes."""
    if isinstance(template, Slot):
        array, leading = next(arrays)
        return np.reshape(array, leading + template.shape) if leading else array
    if isinstance(template, Template):
        built = template.kind(**{name: build(part, arrays) for name, part in template.parameters})
        if not template.batch_shape:
            return built
        return built.expand(np.broadcast_shapes(built.batch_shape, template.batch_shape))
    if isinstance(template, tuple):
        return tuple(build(part, arrays) for part in template)
    return template
