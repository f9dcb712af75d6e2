"""Take a distribution apart into a template and arrays, and build others of its kind.

This is the one way to copy distributions, stack them, choose between them or repair them:
do it to the arrays, and fill the template with the result.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from distributions.arrays import Array, Shape, broadcast_shapes
from distributions.base import Distribution
from distributions.parameters import Parametrised
from distributions.supports import Support


class Slot(NamedTuple):
    """The place of an array, which broadcasts to the distribution's batch shape plus `core`."""

    support: Support
    core: Shape = ()
    #: How many of those batch axes it lacks, as one component of an `arraydist` does.
    absent: int = 0

    def align(self, array: Array, leading: Shape, rank: int) -> Array:
        """Set the `leading` axes of an array before those of a batch of `rank` axes."""
        if not leading:
            return array
        shape = array.shape[len(leading) :]
        aligned = (*leading, *[1] * (rank - self.absent + len(self.core) - len(shape)), *shape)
        if aligned != array.shape:
            array = np.reshape(array, aligned)
        if len(shape) < self.support.event_ndim:  # A scalar that stands for each entry.
            return np.broadcast_to(array, broadcast_shapes(aligned, self.core))
        return array


class Template(NamedTuple):
    """A distribution without its arrays or its batch shape. Those of one kind have equal ones."""

    kind: type
    #: Pairs of a name and a slot, a template, a tuple of templates or a setting.
    parameters: tuple[tuple[str, Any], ...]
    #: For a part, the batch axes that the whole does not have, as a mixture's components do.
    core: Shape = ()

    def slots(self) -> list[Slot]:
        """Return the places of the arrays, in order."""
        return list(_slots(self))

    def build(self, arrays: Iterable[Array]) -> Distribution:
        """Return the distribution with these arrays, whose shapes give its batch shape."""
        return _build(self, iter(arrays))


class Flattened(NamedTuple):
    """A distribution is `template.build(arrays).expand(batch_shape)`."""

    template: Template
    arrays: list[Array]
    batch_shape: Shape

    def build(self, arrays: Iterable[Array] | None = None) -> Distribution:
        """Return the distribution again, or its like with other arrays of the same shapes."""
        return self.template.build(self.arrays if arrays is None else arrays).expand(
            self.batch_shape
        )


class Setting:
    """The base of values that never change, and so may stand in a template as integers do."""


def flatten(distribution: Distribution) -> Flattened | None:
    """Return a distribution's template and arrays, or None if they would not rebuild it.

    That is so if it, or a part of it, has a constructor of the user's, or holds a function.
    """
    kind: type = type(distribution)
    if template := _simple_template(kind):
        arrays = [getattr(distribution, name) for name in distribution._fields]
    else:
        arrays = []
        template = _template(distribution, (), 0, arrays)
    return template and Flattened(template, arrays, distribution.batch_shape)


@functools.lru_cache(256)
def _simple_template(kind: type[Distribution]) -> Template | None:
    """Return the one template of a class of required scalars. Long loops ask for it every pass."""
    slots = [(name.rstrip("_"), Slot(support)) for name, support in kind._constraints.items()]
    if kind._is_opaque or kind._optional or len(slots) < len(kind._fields):
        return None
    return None if any(slot.support.event_ndim for _, slot in slots) else Template(kind, (*slots,))


def _template(
    whole: Parametrised, core: Shape, absent: int, arrays: list[Array]
) -> Template | None:
    if whole._is_opaque:
        return None
    parameters = []
    for name in whole._fields:
        value = getattr(whole, name)
        if value is None:
            continue
        if support := whole._constraints.get(name):
            arrays.append(value)
            own = _event_axes(whole, value, support.event_ndim) if support.event_ndim else ()
            value = Slot(support, core + own, absent)
        elif not _is_setting(value):
            value = _part(whole, value, core, absent, arrays)
            if value is None:
                return None
        parameters.append((name.rstrip("_"), value))
    return Template(type(whole), tuple(parameters), core)


def _is_setting(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_setting, value))
    return isinstance(value, int | np.integer | str | Setting)


def _event_axes(whole: Any, array: Array, count: int) -> Shape:
    return (array.shape if array.ndim >= count else whole.event_shape)[-count:]


def _part(
    whole: Parametrised, part: object, core: Shape, absent: int, arrays: list[Array]
) -> Template | tuple[Template | None, ...] | None:
    if isinstance(part, Parametrised):
        inner = whole._inner_axes(part)
        return None if inner is None else _template(part, core + inner, absent, arrays)
    if not (isinstance(part, list | tuple) and whole._is_built_in):
        return None
    # The components of a mixture, or else of an `arraydist`, whose axis they lack.
    if (depth := getattr(whole, "depth", None)) is not None:
        if (axis := len(core) - depth - 1) >= 0:
            core = core[:axis] + core[axis + 1 :]
        else:
            absent += 1
    templates = tuple(_template(item, core, absent, arrays) for item in part)
    return templates if all(templates) else None


def _slots(part: object) -> Iterator[Slot]:
    if isinstance(part, Slot):
        yield part
    elif isinstance(part, Template):
        for _, value in part.parameters:
            yield from _slots(value)
    elif isinstance(part, tuple):
        for item in part:
            yield from _slots(item)


def _build(part: object, arrays: Iterator[Array]) -> Any:
    if isinstance(part, Slot):
        return next(arrays)
    if isinstance(part, Template):
        built = part.kind(**{name: _build(value, arrays) for name, value in part.parameters})
        if part.core and isinstance(built, Distribution):
            return built.expand(broadcast_shapes(built.batch_shape, part.core))
        return built
    return tuple(_build(item, arrays) for item in part) if isinstance(part, tuple) else part
