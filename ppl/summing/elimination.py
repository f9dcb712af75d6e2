"""Summing integers out of tables, a layer at a time, and drawing them again in reverse."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl.primitives.core import Array, add_all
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
    broadcasted,
    concatenate,
    cumsum,
    gather,
    positions,
    reduce_max,
    reduce_sum,
    reshaped,
    scatter,
    total,
)
from ppl.summing.order import layers_of
from ppl.summing.pooling import Pooling, whole
from ppl.summing.tables import Tables, equal_rows


class Draw(NamedTuple):
    """How many `steps` above its lower end each integer lies, and the log probability of that.

    `edges` has a row for each integer: the conditional probabilities of its last two values.
    """

    steps: Array
    log_probability: Array
    edges: Array


class Elimination:
    """`value` is the log of the sum, over all the integers, of the exponential of all the tables.

    With `maximises`, each sum is a maximum instead, and a draw is the most probable one.
    """

    def __init__(
        self, pooling: Pooling, tables: Sequence[Tables], sizes: np.ndarray, maximises: bool = False
    ) -> None:
        self._sizes, self._maximises = sizes, maximises
        layers = layers_of([scopes for _, scopes in tables], sizes)
        self._layer_of, self._column_of = np.zeros((2, len(sizes)), int)
        for number, steps in enumerate(layers):
            self._layer_of[steps[:, 0]], self._column_of[steps[:, 0]] = number, range(len(steps))
        self._waiting: dict[int, list[Tables]] = defaultdict(list)
        self._finished: list[Array] = [np.float64(0)]
        self._joints: list[Tables] = []
        for table in tables:
            self._pass_on(table)
        for number, steps in enumerate(layers):
            joint = self._joint(self._waiting.pop(number, []), steps)
            joint = broadcasted(pooling.lift(joint), (*sizes[steps[0]].tolist(), len(steps)))
            self._joints.append(Tables(joint, steps))
            summed = _maximum(joint) if maximises else log_sum(joint)
            self._pass_on(Tables(pooling.lift(summed), steps[:, 1:]))
        self.value = add_all(self._finished)

    def _pass_on(self, tables: Tables) -> None:
        """Leave each table for the first layer that sums out one of its integers."""
        values, scopes = tables
        if not scopes.shape[1]:
            self._finished.append(whole(total(values)))
            return
        for (number,), members in equal_rows(self._layer_of[scopes].min(axis=1, keepdims=True)):
            self._waiting[number].append(
                Tables(values.at(values.index[..., members]), scopes[members])
            )

    def _joint(self, waiting: list[Tables], steps: np.ndarray) -> Array:
        """Add up the tables of each step."""
        parts: list[Array] = [np.float64(0)] if not waiting else []
        sparse = defaultdict(list)
        for values, columns in (x for tables in waiting for x in self._aligned(tables, steps)):
            if 2 * len(columns) >= len(steps):
                parts.append(_added_up(values, columns, len(steps)))
            else:
                sparse[values.shape[:-1]].append((values, columns))
        for pieces in sparse.values():
            arrays, columns = zip(*pieces, strict=True)
            parts.append(_added_up(_side_by_side(arrays), np.concatenate(columns), len(steps)))
        return add_all(sorted(parts, key=lambda x: math.prod(x.shape)))

    def _aligned(self, tables: Tables, steps: np.ndarray) -> Iterator[tuple[Array, np.ndarray]]:
        """Yield tables with the axes that their steps have, and the numbers of those steps."""
        values, scopes = tables
        first = self._layer_of[scopes].argmin(axis=1)
        columns = self._column_of[scopes[np.arange(len(scopes)), first]]
        axes = (scopes[:, :, None] == steps[columns][:, None, :]).argmax(axis=2)
        for own, members in equal_rows(axes):
            index = values.index[..., members].transpose(*np.argsort(own), -1)
            lacking = tuple(np.setdiff1d(range(steps.shape[1]), own))
            yield values.at(np.expand_dims(index, lacking)), columns[members]

    def draw(self, noise: Array) -> Draw:
        """Draw all the integers together, given a number in (0, 1) for each."""
        steps: list[Array] = [np.zeros(1)]
        edges: list[Array] = [np.zeros(2)]
        chances: list[Array] = [np.float64(0)]
        place = np.zeros(len(self._sizes), np.intp)  # Where in `steps` each integer's is.
        for joint, scopes in reversed(self._joints):
            (size, *others, count), own = joint.shape, scopes[:, 0]
            index = np.arange(count)[:, None] + np.arange(size) * math.prod(joint.shape[1:])
            for axis, parents in enumerate(scopes.T[1:]):
                drawn = gather(concatenate(*steps), place[parents, None])
                index = index + drawn * float(math.prod(others[axis + 1 :]) * count)
            logs = gather(whole(joint), index)
            top = reduce_max(logs, axes=(-1,))
            weights = equal(logs, top) if self._maximises else exp(logs - top)
            running = cumsum(weights, reverse=False)
            whole_weight = gather(running, positions((count, size))[:, -1:])
            level = gather(noise, own[:, None]) * whole_weight
            chosen = reduce_sum(less(running, level), axes=(-1,))
            place[own] = sum(math.prod(x.shape) for x in steps) + np.arange(count)
            steps.append(chosen)
            edges.append(gather(weights, positions((count, size))[:, -2:]) / whole_weight)
            found = gather(weights, chosen + positions((count, size))[:, :1].astype(float))
            chances.append(total(log(found / whole_weight)))
        return Draw(
            gather(concatenate(*steps), place),
            add_all(chances),
            gather(concatenate(*edges), 2 * place[:, None] + np.arange(2)),
        )


def log_sum(x: Array) -> Array:
    """Return the log of the sum of the exponentials, along the first axis."""
    if x.shape[0] == 2:
        return logaddexp(*(gather(x, row) for row in positions(x.shape)))
    top = _maximum(x)
    top = stop_gradient(where(isfinite(top), top, 0.0))
    return log(_along_first(reduce_sum, exp(x - top))) + top


def _maximum(x: Array) -> Array:
    return _along_first(reduce_max, x)


def _along_first(reduction: Callable[..., Array], x: Array) -> Array:
    return reshaped(reduction(x, axes=(-len(x.shape),)), x.shape[1:])


def _side_by_side(arrays: Sequence[Array]) -> Array:
    """Join arrays along their last axis."""
    start, places = 0, []
    for x in arrays:
        places.append(start + positions(x.shape))
        start += places[-1].size
    return gather(concatenate(*arrays), np.concatenate(places, axis=-1))


def _added_up(values: Array, columns: np.ndarray, count: int) -> Array:
    """Add each slice along the last axis to the one of `count` that `columns` gives it."""
    shape, counts = values.shape[:-1], np.bincount(columns, minlength=count)
    if counts.max() * count > 2 * len(columns):
        index = positions(shape)[..., None] * count + columns
        return reshaped(scatter(values, index, size=math.prod(shape) * count), (*shape, count))
    # Gathering is quicker than scattering, and keeps the pool. A zero fills the gaps.
    order = np.argsort(columns, kind="stable")
    turns = np.arange(len(columns)) - (np.cumsum(counts) - counts)[columns[order]]
    index = np.full((counts.max(), *shape, count), math.prod(values.shape))
    index[turns, ..., columns[order]] = np.moveaxis(positions(values.shape)[..., order], -1, 0)
    padded = gather(values if counts.min() == counts.max() else concatenate(values, 0.0), index)
    return _along_first(reduce_sum, padded) if len(index) > 1 else reshaped(padded, index.shape[1:])
