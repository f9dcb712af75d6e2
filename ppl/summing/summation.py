"""A graph with some of its integers summed out, and the graph that draws them again."""

import math

import numpy as np

from ppl.compiler import Computation, compiling
from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.primitives.core import add_all
from ppl.primitives.elementwise import equal, less, where
from ppl.primitives.graph import Graph, is_a, replay
from ppl.primitives.raising import raising
from ppl.primitives.structure import total
from ppl.summing.elimination import Elimination
from ppl.summing.tables import Ranges, Tables, Tabulator, may_hold, possible_values
from ppl.summing.terms import summands
from ppl.summing.thresholds import grid_by_thresholds


class Summation:
    """Sums the integers that have `ranges` out of a log density, whose last input they are.

    The results have the same inputs, and read only the other integers from the last.
    Raises `TooLarge` if the tables would be.
    """

    @compiling()
    def __init__(self, density: Graph, ranges: Ranges) -> None:
        self.ranges = ranges
        self._builder = builder = Builder(SIMPLIFY)
        self._inputs = inputs = [builder.input(x.shape) for x in density.inputs]
        [value] = replay(density, *inputs)
        tabulator = Tabulator(inputs[-1], ranges)
        self._pooling = tabulator.pooling
        terms = summands(value, inputs[-1])
        terms = [
            x for x in terms if not is_a(x, raising) or may_hold(x.args[0], inputs[-1], ranges)
        ]
        changes = [tabulator.changes(x) for x in terms]
        grids = [
            grid_by_thresholds(tabulator, x) or tabulator.grid(x)
            for x, change in zip(terms, changes, strict=True)
            if change
        ]
        rest = [total(x) for x, change in zip(terms, changes, strict=True) if not change]
        #: Values of a few integers, by position, with which some index is out of range.
        self.suspects = tabulator.suspects

        sizes = ranges.sizes
        whole = [tables for grid in grids for tables in grid.tables(sizes, np.zeros_like(sizes))]
        #: How many values at the start of each range are impossible, whatever the parameters.
        self.impossible, counts = possible_values(whole, sizes)
        # An integer with one possible value needs no sum. In a capture-recapture model, for
        # example, an animal that is seen later must be alive now.
        is_settled = (counts == 1) & ~ranges.is_cut
        self._sizes = np.where(is_settled, 1, sizes)
        self._skipped = np.where(is_settled, self.impossible, 0)
        self._tables = [
            Tables(self._pooling.lift(where(less(values, math.inf), values, -math.inf)), scopes)
            for grid in grids
            for values, scopes in grid.tables(self._sizes, self._skipped)
        ]
        self._sums = Elimination(self._pooling, self._tables, self._sizes)
        value = add_all([*rest, self._sums.value])
        #: The log of the summed density, which is -inf where there is none.
        self.density = Computation(Graph(inputs, [where(equal(value, value), value, -math.inf)]))

    @compiling()
    def draws(self, most_probable: bool = False) -> Computation:
        """Return what draws the integers, given one more input: a number in (0, 1) for each.

        Its outputs are all the integers, and the `log_probability` and `edges` of a `Draw`.
        """
        sums = self._sums
        if most_probable:
            sums = Elimination(self._pooling, self._tables, self._sizes, maximises=True)
        noise = self._builder.input(self._sizes.shape)
        steps, *others = sums.draw(noise)
        drawn = steps + (self.ranges.lower + self._skipped)
        integers = where(less(0, self._sizes), drawn, self._inputs[-1])
        return Computation(Graph([*self._inputs, noise], [integers, *others]))
