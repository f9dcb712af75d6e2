"""The conditional densities of the integers, for many that are independent at a time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.compiler.program import MapProgram
from ppl.density.joint import JointDensity
from ppl.primitives.graph import Graph, Node
from ppl.summing.dependence import NOTHING, colours_of, dependence
from ppl.summing.terms import summands

# How often a NaN is followed up with a plain run, which is slow.
_INQUIRIES = 8


class IndependentSet(NamedTuple):
    """Integers no two of which share a term, so that given the rest they are independent.

    `terms` lists the terms of each of the `members` in turn, and `starts` where each one's begin.
    """

    members: np.ndarray
    terms: Any
    starts: np.ndarray


class Conditionals:
    """Evaluates the terms of a density that depend on its integers."""

    def __init__(self, density: JointDensity) -> None:
        self.density = density
        self._program: MapProgram | None = None
        self._terms_of: dict[int, list[int]] = defaultdict(list)
        self._touched = np.full((1, 1), NOTHING)
        self._inquiries = 0
        if (graph := density.graph) is None or not density.places.size:
            return
        with np.errstate(all="ignore"):
            parts = summands(graph.outputs[0], graph.inputs[1])
            terms, touched, entangled = dependence(parts, graph.inputs[1])
            if not isinstance(terms, Node):
                return
            self._program = MapProgram(Graph(graph.inputs, [terms]))
        self._touched = touched
        rows, columns = np.nonzero((touched != NOTHING) & ~entangled[touched])
        for term, integer in zip(rows.tolist(), touched[rows, columns].tolist(), strict=True):
            self._terms_of[integer].append(term)

    def groups(self, integers: Sequence[int]) -> list[IndependentSet]:
        """Divide integers into groups by greedy colouring. One whose terms are unknown is alone."""
        known = [integer for integer in integers if integer in self._terms_of]
        colours, coloured = (
            colours_of(self._touched, known, self.density.places.size),
            defaultdict(list),
        )
        for integer in known:
            coloured[colours[integer]].append(integer)
        alone = [
            IndependentSet(np.array([integer]), slice(None), np.zeros(1, int))
            for integer in integers
            if integer not in self._terms_of
        ]
        return [*map(self._group, coloured.values()), *alone]

    def _group(self, members: list[int]) -> IndependentSet:
        terms = [self._terms_of[integer] for integer in members]
        starts = np.cumsum([0, *map(len, terms[:-1])])
        return IndependentSet(np.array(members), np.concatenate(terms), starts)

    def log_weights(
        self, group: IndependentSet, point: np.ndarray, candidates: np.ndarray
    ) -> np.ndarray:
        """Return the conditional log density of each candidate, up to a constant for each column.

        `candidates` has a column for each member, and lies within its bounds.
        """
        split = self.density.split
        points = point[None].repeat(len(candidates), 0)
        points[:, split + group.members] = candidates
        if self._program is None:
            terms = self.density.at(points)[:, None]
        else:
            [terms] = self._program(points[:, :split], points[:, split:])
        weights = np.add.reduceat(terms[:, group.terms], group.starts, axis=1)
        if not (weights < np.inf).all():
            self._inquire(group, point, candidates, np.isnan(weights))
            weights[~(weights < np.inf)] = -np.inf
        return weights

    def _inquire(
        self, group: IndependentSet, point: np.ndarray, candidates: np.ndarray, is_nan: np.ndarray
    ) -> None:
        """Raise what a plain run would: machine code gives NaN for an index out of range."""
        if self._inquiries < _INQUIRIES and is_nan.any():
            self._inquiries += 1
            row, column = np.argwhere(is_nan)[-1]
            x, integers = self.density.parts(point.copy())
            integers[group.members[column]] = candidates[row, column]
            self.density.evaluate(x, integers)
