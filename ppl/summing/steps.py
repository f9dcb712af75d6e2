"""The arithmetic of one step, on tables whose first axis is the integer's and last the step's."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.primitives.core import Array
from ppl.primitives.elementwise import (
    equal,
    exp,
    isfinite,
    less,
    log,
    logaddexp,
    stop_gradient,
    where,
)
from ppl.primitives.structure import (
    concatenate,
    cumsum,
    gather,
    positions,
    reduce_max,
    reduce_sum,
    reshaped,
    scatter,
)


def along_first(reduction: Callable[..., Array], x: Array) -> Array:
    return reshaped(reduction(x, axes=(-len(x.shape),)), x.shape[1:])


def summed(logs: Array, maximises: bool) -> Array:
    """Return the log of the sum of the exponentials along the first axis, or the maximum."""
    if maximises:
        return along_first(reduce_max, logs)
    if logs.shape[0] == 2:
        return logaddexp(*(gather(logs, row) for row in positions(logs.shape)))
    top = shift(along_first(reduce_max, logs))
    return log(along_first(reduce_sum, exp(logs - top))) + top


def shift(top: Array) -> Array:
    """Return what to subtract before taking exponentials. It cancels, so it needs no slope."""
    return stop_gradient(where(isfinite(top), top, 0.0))


def placed(index: np.ndarray, axes: Sequence[int], count: int) -> np.ndarray:
    """Move all but the last axis of an array to `axes` among `count`. The rest have length 1."""
    lacking = tuple(axis for axis in range(count) if axis not in axes)
    return np.expand_dims(index.transpose(*np.argsort(axes), -1), lacking)


class StepChoice(NamedTuple):
    """Which value each step has `chosen`, and the `probabilities` that all of its values had."""

    chosen: Array
    probabilities: Array


def choose(logs: Array, others: Sequence[Array], noise: Array, maximises: bool) -> StepChoice:
    """Draw each step's integer, given the `others` of its table and a number in (0, 1)."""
    size, *sizes, count = logs.shape
    index = np.arange(count)[:, None] + np.arange(size) * math.prod(logs.shape[1:])
    for axis, drawn in enumerate(others):
        index = index + reshaped(drawn, (count, 1)) * float(math.prod(sizes[axis + 1 :]) * count)
    logs = gather(logs, index)
    top = reduce_max(logs, axes=(-1,))
    weights = equal(logs, top) if maximises else exp(logs - top)
    running = cumsum(weights, reverse=False)
    whole = gather(running, positions((count, size))[:, -1:])
    chosen = reduce_sum(less(running, reshaped(noise, (count, 1)) * whole), axes=(-1,))
    return StepChoice(reshaped(chosen, (count,)), weights / whole)


def added_up(values: Array, columns: np.ndarray, count: int) -> Array:
    """Add each slice along the last axis to the one of `count` that `columns` gives it."""
    shape, counts = values.shape[:-1], np.bincount(columns, minlength=count)
    if counts.max() > 2 and counts.max() * count > 4 * len(columns):
        index = positions(shape)[..., None] * count + columns
        return reshaped(scatter(values, index, size=math.prod(shape) * count), (*shape, count))
    # Gathering is quicker than scattering, and keeps the pool. A zero fills the gaps.
    order = np.argsort(columns, kind="stable")
    turns = np.arange(len(columns)) - (np.cumsum(counts) - counts)[columns[order]]
    index = np.full((counts.max(), *shape, count), math.prod(values.shape))
    index[turns, ..., columns[order]] = np.moveaxis(positions(values.shape)[..., order], -1, 0)
    padded = gather(values if counts.min() == counts.max() else concatenate(values, 0.0), index)
    return along_first(reduce_sum, padded) if len(index) > 1 else reshaped(padded, index.shape[1:])
