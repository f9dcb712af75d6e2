"""Sum the discrete latents that belong to a row out of its likelihood.

A row all but fixes its own integers, so their draws say nothing of a fit without that row.
Integers that share terms, directly or not, form a group. A small group is summed as a whole.
For `loo`, the large ones such as chains are summed too, by elimination.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ppl.compiler import Computation, compiling
from ppl.compiler.program import GradientProgram
from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder, Rules, rebuilt
from ppl.language.model import Model
from ppl.language.running.layout import LATENT, OBSERVED, Layout, Variable
from ppl.primitives.core import Array, Shape, add_all, shape_of, size_of
from ppl.primitives.elementwise import logaddexp
from ppl.primitives.graph import Graph, replay
from ppl.primitives.raising import raising
from ppl.primitives.structure import gather, positions, reshaped, total
from ppl.summing import Ranges, Summation, TooLarge
from ppl.summing.dependence import NOTHING, Reach
from ppl.workflow.chance import OneAtATime
from ppl.workflow.evaluation import Rows
from ppl.workflow.scoring import Key, Scorer

# The limits of a small group: its observations, the combinations of its integers' values, and
# the values of an integer that is alone in it.
MOST_OBSERVATIONS, MOST_COMBINATIONS, MOST_VALUES = 32, 64, 512
# A floor this far below a log likelihood changes no sum, and yet its slope does not underflow.
_FLOOR = 200.0
# Draws are taken in blocks of about this many terms.
_BLOCK = 2**19

# A check that every row is declared reads all the integers, but adds only zeros to the terms.
_UNCHECKED = Rules()
_UNCHECKED.on(raising)(lambda *_, **__: 0.0)

Name = TypeVar("Name")


class Groups(NamedTuple):
    """The group of each integer and of each term, or NOTHING if it is not summed."""

    of_integers: np.ndarray
    of_terms: np.ndarray


class RowIntegers:
    """The groups of a model's integers, whose values are like those in `rows`."""

    def __init__(self, model: Model, layout: Layout, rows: Rows) -> None:
        self._variables = [
            v for v in layout.having(LATENT) if v.name in rows and v.dtype.kind == "i"
        ]
        self._rows, self._count = rows, len(next(iter(rows.values()), ()))
        #: For each observed variable or named factor, which of its terms are summed.
        self.is_summed: dict[str, np.ndarray] = {}
        #: The discrete latents at whose draws some of the other terms are scored.
        self.relied_on: set[str] = set()
        self._is_shared = np.zeros(0, bool)
        if not self._variables:
            return
        size = sum(np.size(v.value) for v in layout.having(LATENT, OBSERVED))
        self._block = {
            name: np.array(x[: 1 + _BLOCK // size], order="C") for name, x in rows.items()
        }
        self._length = len(next(iter(self._block.values())))
        self._scorer = Scorer(model, layout, self._block, self._length, (LATENT, OBSERVED), {})
        self._spans = dict(_spans(self._scorer.shapes))
        self._own = dict(_spans({v.name: v.shape for v in self._variables}))
        windows = [_window(v, rows[v.name]) for v in self._variables]
        entries = [np.size(v.value) for v in self._variables]
        self._lower, self._sizes = np.repeat(windows, entries, axis=0).T
        try:
            self._find_groups(*self._touched())
        except OneAtATime:
            self.relied_on = set(self._own)

    @cached_property
    def _graph(self) -> Graph:
        """The terms as a function of all the integers, and of a row of every latent."""
        computation = Computation.of_recording(self._scorer.recording())
        examples = [np.asarray(x[0]) for x in self._block.values()]

        def arrange(integers: Array, *inputs: Array) -> list[Array]:
            return [
                gather(integers, self._own[name].start + positions(x.shape))
                if name in self._own
                else x
                for name, x in zip(self._block, inputs, strict=True)
            ]

        return rebuilt(computation.after(arrange, [self._sizes, *examples]).graph, _UNCHECKED, ())

    def _touched(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return pairs of a term and an integer that it may read, and the integers not followed."""
        graph = self._graph
        is_latent = np.concatenate([v.entry_roles() == LATENT for v in self._variables], axis=None)
        reach = Reach(graph.inputs[0], is_latent)
        reach.follow(graph.outputs)
        pairs = []
        for x, span in zip(graph.outputs, self._spans.values(), strict=True):
            sets = reach.sets(x)
            sets = sets.reshape(size_of(x), sets.shape[-1])
            terms, slots = np.nonzero(sets != NOTHING)
            pairs.append([span.start + terms, sets[terms, slots]])
        terms, integers = np.concatenate(pairs, axis=1)
        return terms, integers, reach.entangled

    def _find_groups(self, terms: np.ndarray, integers: np.ndarray, entangled: np.ndarray) -> None:
        count, length = len(self._sizes), self._marked(lambda key: True).size
        edges = np.ones(len(terms)), (integers, count + terms)
        number, labels = connected_components(sparse.coo_array(edges, (count + length,) * 2), False)
        of_integers, of_terms = labels[:count], labels[count:]
        is_observed = self._marked(lambda key: key[0] == OBSERVED)
        observations = np.bincount(of_terms[is_observed], minlength=number)
        members = np.bincount(of_integers, minlength=number)
        logs = np.bincount(of_integers, np.log(self._sizes), number)
        is_small = logs < np.log(0.5 + np.where(members == 1, MOST_VALUES, MOST_COMBINATIONS))
        is_small &= (members > 0) & (observations > 0) & (observations <= MOST_OBSERVATIONS)
        is_small[of_integers[entangled]] = False
        scalars = of_integers[[at.start for at in self._own.values() if at.stop == at.start + 1]]
        is_small[scalars] &= observations[scalars] == 1  # A shared scalar is no row's own.
        is_left = entangled | (~is_small & (observations > 0))[of_integers]
        self._is_shared = is_left & ~entangled
        self.relied_on = {name for name, span in self._own.items() if is_left[span].any()}
        numbers = np.where(is_small, np.cumsum(is_small) - 1, NOTHING)
        self._groups = Groups(numbers[of_integers], numbers[of_terms])
        if is_small.any():
            self.is_summed = {
                name: is_small[of_terms[span]]
                for (role, name), span in self._spans.items()
                if role == OBSERVED
            }

    def _marked(self, test: Callable[[Key], bool]) -> np.ndarray:
        """Return for each term whether its key passes a test."""
        return np.concatenate(
            [np.full(at.stop - at.start, test(k)) for k, at in self._spans.items()]
        )

    def summed(self, name: str, terms: np.ndarray, apart: np.ndarray | None = None) -> np.ndarray:
        """Return a variable's flat terms, each given the other observations of its group.

        Those marked `apart` are held out, and so tell nothing of the others.
        """
        if not np.any(self.is_summed.get(name, False)):
            return terms
        group_of, span = self._groups.of_terms, self._spans[OBSERVED, name]
        wanted = np.flatnonzero(self.is_summed[name])
        is_counted = group_of != NOTHING
        if apart is not None:
            is_counted[span] &= ~apart
        own, groups = span.start + wanted, group_of[span][wanted]
        counted = np.flatnonzero(is_counted)
        adder = sparse.csr_array(
            (np.ones(len(counted)), (group_of[counted], counted)),
            (group_of.max() + 1, len(group_of)),
        )
        # Without its one observation a group sums to 1, even beyond the values that are tried.
        is_evidence = self._marked(lambda key: key[0] != LATENT or key[1] not in self._own)
        is_alone = (adder @ is_evidence)[groups] == is_counted[own]

        result = terms.copy()
        for start in range(0, self._count, self._length):
            draws = np.minimum(start + np.arange(self._length), self._count - 1)
            for key, values in self._block.items():
                values[...] = self._rows[key][draws]
            including, excluding = np.full((2, len(own), self._length), -np.inf)
            for is_new in self._combinations():
                logs = np.hstack([x.reshape(self._length, -1) for x in self._scorer().values()]).T
                # An impossible term is counted apart, so that it can be taken out again.
                faults = ~np.isfinite(logs)
                logs[faults] = 0
                rest = (adder @ logs)[groups] - is_counted[own, None] * logs[own]
                is_possible = (adder @ faults)[groups] == is_counted[own, None] * faults[own]
                rest[~(is_possible & is_new[groups, None])] = -np.inf
                including = np.logaddexp(
                    including, np.where(faults[own], -np.inf, rest + logs[own])
                )
                excluding[~is_alone] = np.logaddexp(excluding[~is_alone], rest[~is_alone])
            excluding[is_alone] = 0
            result[draws[:, None], wanted] = (including - excluding).T
        return result

    @compiling()
    def without_shared(self, name: str, terms: np.ndarray) -> np.ndarray:
        """Sum the large groups out of what `summed` gives, unless their tables would be too large.

        If a row's likelihood has a floor added to it, the slope of the log of the whole sum with
        respect to that floor is 1 / p(row | other rows). So one gradient scores every row.
        """
        if not self._is_shared.any():
            return terms
        builder, (integers, *others) = Builder(SIMPLIFY), self._graph.inputs
        inputs = [builder.input(shape) for shape in (terms.shape[1:], *map(shape_of, others))]
        inputs.append(builder.input(integers.shape))
        outputs = replay(self._graph, inputs[-1], *inputs[1:-1])
        parts = dict(zip(self._spans, outputs, strict=True))
        parts[OBSERVED, name] = logaddexp(
            reshaped(parts[OBSERVED, name], terms.shape[1:]), inputs[0]
        )
        density = Graph(inputs, [add_all([total(x) for x in parts.values()])])
        sizes = np.where(self._is_shared, self._sizes, 0)
        ranges = Ranges(self._lower.astype(float), sizes, is_cut=np.zeros(len(sizes), bool))
        try:
            summation = Summation(density, ranges)
        except TooLarge:
            return terms
        program, floors = GradientProgram(summation.density.graph), terms - _FLOOR
        drawn = np.hstack([self._rows[key].reshape(self._count, -1) for key in self._own])
        rows = zip(floors, *self._rows.values(), drawn, strict=True)
        found = floors - np.log([program(*row)[1] for row in rows])
        is_small = np.ravel(self.is_summed.get(name, False))
        return np.where(is_small | ~np.isfinite(found), terms, found)

    def _combinations(self) -> Iterator[np.ndarray]:
        """Write each combination of values into the block of draws, for all groups at once.

        After each, yield a mark on the groups for which it is new. Smaller groups run out sooner.
        """
        members = np.flatnonzero(self._groups.of_integers != NOTHING)
        members = members[np.argsort(self._groups.of_integers[members], kind="stable")]
        groups, sizes = self._groups.of_integers[members], self._sizes[members]
        # A combination's number has a digit for each member of a group.
        before = np.cumsum(np.log(sizes)) - np.log(sizes)
        units = np.rint(np.exp(before - before[np.searchsorted(groups, groups)])).astype(int)
        counts = np.zeros(groups.max() + 1, int)
        np.maximum.at(counts, groups, units * sizes)
        for number in range(counts.max()):
            values = self._lower[members] + number // units % sizes
            for name, span in self._own.items():
                is_own = (members >= span.start) & (members < span.stop)
                flat = self._block[name].reshape(self._length, -1)
                flat[:, members[is_own] - span.start] = values[is_own]
            yield number < counts


def _spans(shapes: Mapping[Name, Shape]) -> Iterator[tuple[Name, slice]]:
    """Yield where each of some arrays lies when they are put end to end."""
    ends = itertools.accumulate(map(math.prod, shapes.values()), initial=0)
    return zip(shapes, itertools.starmap(slice, itertools.pairwise(ends)), strict=True)


def _window(variable: Variable, draws: np.ndarray) -> tuple[int, int]:
    """Return the first of the values to try, and how many. They reach well beyond the draws."""
    assert variable.distribution
    support, low, high = variable.distribution.support, int(draws.min()), int(draws.max())
    reach = 10 + (high - low) // 2
    first = int(np.clip(np.min(support.lower), low - reach, low))
    return first, int(np.clip(np.max(support.upper), high, high + reach)) + 1 - first
