"""Parts of a batch of scalar distributions, so that dear work is done only where it is needed."""

from typing import TypeVar, cast

import numpy as np

from distributions.arrays import Array, Shape, always, is_plain, never, spread
from distributions.base import Distribution
from distributions.combinators.stack import kind_of
from distributions.flattening import flatten

_D = TypeVar("_D", bound=Distribution)


def entries_of(array: Array, shape: Shape, index: np.ndarray) -> Array:
    """Return the entries at flat positions of an array that broadcasts to `shape`."""
    if not array.shape:
        return array
    return np.reshape(spread(array, shape), (-1,))[index]


def rows_of(distribution: _D, shape: Shape, index: np.ndarray) -> _D:
    """Return a distribution's members at flat positions of `shape`. It must have a `kind_of`."""
    flat = flatten(distribution)
    assert flat is not None
    return cast(_D, flat.template.build(entries_of(a, shape, index) for a in flat.arrays))


def is_split(distribution: Distribution, flags: Array) -> bool:
    """Tell whether constant flags mark some rows but not all, and the rows can be parted."""
    return is_plain(flags) and not (always(flags) or never(flags)) and bool(kind_of(distribution))


def split_logpdf(distribution: Distribution, x: Array, flags: Array) -> Array:
    """Return `_logpdf`, of the flagged rows and then of the others."""
    shape = distribution._result_shape(x)
    flags = np.broadcast_to(flags, shape)
    groups = np.flatnonzero(flags), np.flatnonzero(~flags)
    parts = [
        np.broadcast_to(
            rows_of(distribution, shape, rows)._logpdf(entries_of(x, shape, rows)), rows.shape
        )
        for rows in groups
    ]
    return np.concatenate(parts)[np.argsort(np.concatenate(groups)).reshape(shape)]
