"""Summing integers out of tables, a layer at a time, and drawing them again in reverse."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.primitives.core import Array, add_all, size_of
from ppl.primitives.elementwise import log
from ppl.primitives.structure import (
    broadcasted,
    concatenate,
    gather,
    positions,
    total,
)
from ppl.summing.order import order_of
from ppl.summing.pooling import Pooled, Pooling, whole
from ppl.summing.steps import added_up, choose, placed, summed
from ppl.summing.sweep import Sweep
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
        self._pooling, self._sizes, self._maximises = pooling, sizes, maximises
        layers, patterns = order_of([scopes for _, scopes in tables], sizes)
        swept = [pattern.steps.reshape(-1, pattern.steps.shape[-1]) for pattern in patterns]
        self._groups = groups = [*layers, *swept]
        # For each integer: when it is summed out, and its step's group and column there.
        self._time_of, self._group_of, self._column_of = np.zeros((3, len(sizes)), int)
        for number, steps in enumerate(groups):
            own = steps[:, 0]
            self._time_of[own] = self._group_of[own] = number
            self._column_of[own] = range(len(own))
        for pattern in patterns:
            self._time_of[pattern.steps[..., 0]] = len(layers) + pattern.turns[:, None]

        self._waiting: dict[int, list[Tables]] = defaultdict(list)
        self._finished: list[Array] = [np.float64(0)]
        self._joints: list[Array] = []
        for table in tables:
            self._pass_on(table)
        for number, steps in enumerate(layers):
            joint = pooling.lift(add_all(self._collected(number)))
            joint = broadcasted(joint, (*sizes[steps[0]].tolist(), len(steps)))
            self._joints.append(joint)
            self._pass_on(Tables(pooling.lift(summed(joint, maximises)), steps[:, 1:]))
        self._sweep = None
        if patterns:
            rest = [self._collected(number) for number in range(len(layers), len(groups))]
            self._sweep = Sweep(patterns, rest, sizes, maximises)
            self._finished.append(self._sweep.value)
        self.value = add_all(self._finished)

    def _first(self, scopes: np.ndarray) -> np.ndarray:
        """Return the integer of each scope that is summed out first."""
        return scopes[np.arange(len(scopes)), self._time_of[scopes].argmin(axis=1)]

    def _pass_on(self, tables: Tables) -> None:
        """Leave each table for the step that first sums out one of its integers."""
        values, scopes = tables
        if not scopes.shape[1]:
            self._finished.append(whole(total(values)))
            return
        for (number,), members in equal_rows(self._group_of[self._first(scopes), None]):
            self._waiting[number].append(
                Tables(values.at(values.index[..., members]), scopes[members])
            )

    def _collected(self, number: int) -> list[Pooled]:
        """Add up the tables of each step of a group, keeping apart those that lack other axes."""
        steps = self._groups[number]
        by_shape = defaultdict(list)
        for values, scopes in self._waiting.pop(number, []):
            columns = self._column_of[self._first(scopes)]
            axes = (scopes[:, :, None] == steps[columns][:, None, :]).argmax(axis=2)
            for own, members in equal_rows(axes):
                index = placed(values.index[..., members], own.tolist(), steps.shape[1])
                by_shape[index.shape[:-1]].append((values.at(index), columns[members]))
        totals = [
            _added_together(by_shape[shape], len(steps))
            for shape in sorted(by_shape, key=math.prod)
        ]
        nothing = np.zeros((*[1] * steps.shape[1], len(steps)))
        return [self._pooling.lift(x) for x in totals or [nothing]]

    def draw(self, noise: Array) -> Draw:
        """Draw all the integers together, given a number in (0, 1) for each."""
        joints = [whole(joint) for joint in self._joints]
        drawn: list[Array] = [np.zeros(1)]
        place = np.zeros(len(self._sizes), np.intp)  # Where in `drawn` each integer is.
        if self._sweep:
            swept = self._sweep.joints()
            joints += swept
            drawn[0], place = self._sweep.draw(swept, noise)
            place[self._sizes < 2] = size_of(drawn[0])
            drawn.append(np.zeros(1))
        edges: list[Array] = [np.zeros(2)]
        edge_of = np.zeros_like(place)
        chances: list[Array] = [np.float64(0)]
        for number in reversed(range(len(joints))):
            own, *others = self._groups[number].T
            known = concatenate(*drawn)
            given = [gather(known, place[integers]) for integers in others]
            chosen, probabilities = choose(
                joints[number], given, gather(noise, own), self._maximises
            )
            if number < len(self._joints):
                place[own] = size_of(known) + np.arange(len(own))
                drawn.append(chosen)
            cells = positions(probabilities.shape)
            chances.append(total(log(gather(probabilities, chosen + cells[:, 0].astype(float)))))
            edge_of[own] = sum(map(size_of, edges)) + 2 * np.arange(len(own))
            edges.append(gather(probabilities, cells[:, -2:]))
        return Draw(
            gather(concatenate(*drawn), place),
            add_all(chances),
            gather(concatenate(*edges), edge_of[:, None] + np.arange(2)),
        )


def _added_together(pieces: list[tuple[Pooled, np.ndarray]], count: int) -> Array:
    """Add tables into `count` columns. Each array of them comes with the columns that it is for."""
    # An array costs a pass over all the columns, so those with fewer tables share one.
    large = [piece for piece in pieces if len(piece[1]) >= count]
    if small := [piece for piece in pieces if len(piece[1]) < count]:
        arrays, columns = zip(*small, strict=True)
        large.append((_side_by_side(arrays), np.concatenate(columns)))
    return add_all([added_up(values, columns, count) for values, columns in large])


def _side_by_side(arrays: Sequence[Array]) -> Array:
    """Join arrays along their last axis."""
    start, places = 0, []
    for x in arrays:
        places.append(start + positions(x.shape))
        start += places[-1].size
    return gather(concatenate(*arrays), np.concatenate(places, axis=-1))
