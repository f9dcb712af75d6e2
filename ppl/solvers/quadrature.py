"""Adaptive quadrature over the unit interval, of a function and of its derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.compiler.emission.procedure import MutableArray, Procedure
from ppl.primitives.core import Array, Shape
from ppl.primitives.elementwise import absolute, chain, maximum, minimum, where
from ppl.primitives.failures import Failure
from ppl.primitives.region import Region
from ppl.primitives.structure import broadcasted, concatenate, reduce_sum, reshaped, total
from ppl.solvers.problem import WithSensitivities
from ppl.solvers.switches import Switches

# Gauss's rule of 16 points gives a panel's value, and that of 8 a generous bound on its error.
_FINE, _COARSE = (np.array(np.polynomial.legendre.leggauss(n)) / 2 for n in (16, 8))
_NODES = 0.5 + np.r_[_FINE[0], _COARSE[0]]
_VALUE, _ERROR = np.r_[_FINE[1], 0 * _COARSE[1]], np.r_[_FINE[1], -_COARSE[1]]
# In parts of the integral of the function's size: the aim, and what will do if rounding bars that.
_AIM, _ENOUGH = 1e-9, 1e-6
_MOST_PANELS, _MOST_SPLITS = 8_000, 1_000
# Switches are looked for between this many points, and just inside the ends.
_PROBES, _MARGIN = 32, 1e-7


@dataclass(frozen=True)
class Integral(WithSensitivities):
    """Integrate `region(u, *arguments)` from 0 to 1. It is never asked for its value at an end."""

    def shape(self, *shapes: Shape) -> Shape:
        return (self.width(shapes),)

    def write(
        self, p: Procedure, out: MutableArray, size: Array, *args: Any
    ) -> dict[Failure, Array]:
        shapes = [x.shape for x in args]
        panels = _Panels(p, self.region, args, self.seeds(shapes), self.width(shapes))
        jumps = panels.cut_at_switches()
        sums, error = panels.refine()
        out.row(0, jumps.shape).set(sums + jumps)
        advice = "The integral diverges, or the function is not finite or oscillates without end."
        return {self.failure("did not converge", advice): ~(error <= _ENOUGH)}


class _Panels:
    """A table with a row for each panel: its ends, then the value, size and error of columns."""

    def __init__(
        self,
        p: Procedure,
        region: Region,
        operands: Sequence[MutableArray],
        seeds: Sequence[Array],
        width: int,
    ) -> None:
        self.p, self.region, self.operands, self.seeds, self.width = (
            p,
            region,
            operands,
            seeds,
            width,
        )
        self.count, self._length = p.let(0.0), 2 + 3 * width
        self._table = p.empty((_MOST_PANELS + _MOST_SPLITS + 1, self._length))
        self._rule = Region.of(self._measured, [(), (), *region.input_shapes[1:]])

    def _measured(self, start: Array, stop: Array, *operands: Array) -> list[Array]:
        def at_nodes(*inputs: Array) -> list[Array]:
            [(values, _)] = self.region.batch(inputs, [True, *[False] * len(operands)])
            return [broadcasted(values, _NODES.shape)]

        batch = Region.of(at_nodes, [_NODES.shape, *self.region.input_shapes[1:]])
        nodes = start + (stop - start) * _NODES
        [values], [changes] = batch.jvp([nodes, *operands], [None, *self.seeds])
        columns = where(np.eye(self.width, 1), values, 0.0 if changes is None else changes)
        terms = (columns * _VALUE, absolute(columns) * _VALUE, columns * _ERROR)
        value, size, error = (reduce_sum(x, axes=(-1,)) * (stop - start) for x in terms)
        return [concatenate(start, stop, value, size, absolute(error))]

    def _row(self, index: Array) -> MutableArray:
        return self._table.row(index, (self._length,))

    def _measure(self, index: Array, start: Array, stop: Array) -> None:
        self.p.call(self._rule, [start, stop, *self.operands], [self._row(index)])

    def _add(self, start: Array, stop: Array) -> None:
        self._measure(self.count, start, stop)
        self.count.set(self.count + 1.0)

    def cut_at_switches(self) -> MutableArray:
        """Make the first panels. Return what the derivatives gain from the jumps between them."""
        p, switches = self.p, Switches(self.region, lambda reads: 0 in reads, kinks=True)
        jumps, start = p.let(np.zeros(self.width)), p.let(0.0)
        if not switches:
            self._add(start, 0.5)
            self._add(0.5, 1.0)
            return jumps
        probe = p.let(_MARGIN)
        with p.repeat(_PROBES) as leave_if:
            leave_if((probe >= 1 - _MARGIN) | (self.count >= _MOST_PANELS))
            end = p.let(minimum(probe + 1 / _PROBES, 1 - _MARGIN))
            after = p.let(end)
            switches.locate(p, lambda u: [u, *self.operands], probe, end, after)
            with p.when(after > end):
                self._add(start, end)
                start.set(after)
                if self.width > 1:
                    sides = [end, *self.operands], [after, *self.operands]
                    motion = [np.ones(1), *[None] * len(self.seeds)]
                    delays = switches.delays(p, *sides, motion, [None, *self.seeds])
                    [old], [new] = (self.region(*side) for side in sides)
                    jumps.set(jumps + chain(reshaped(delays, delays.shape[:1]), old - new))
            probe.set(after)
        self._add(where(self.count >= _MOST_PANELS, np.nan, start), 1.0)
        return jumps

    def refine(self) -> tuple[Array, Array]:
        """Halve the worst panel until all is well. Return the integrals and their error."""
        p, width = self.p, self.width
        sums, splits = p.empty((self._length,)), p.let(0.0)
        best, least_error = p.empty((width,)), p.let(np.inf)
        values, sizes, errors = (slice(2 + i * width, 2 + (i + 1) * width) for i in range(3))
        with p.repeat(3) as leave_if:
            sums.set(0.0)
            with p.each(self.count) as i:
                sums.set(sums + self._row(i))
            # A derivative that is truly zero is all rounding, so the value sets a floor.
            weights = p.let(1.0 / maximum(sums[sizes], 1e-5 * sums[sizes][0] + 1e-300))
            error = p.let(total(sums[errors] * weights))
            # Close to a pole, rounding makes smaller panels worse, and in the end not finite.
            with p.when(error < least_error):
                p.assign((best, sums[values]), (least_error, error))
            leave_if(~(error > _AIM) | (splits >= _MOST_SPLITS))
            worst, most = p.let(0.0), p.let(0.0)
            with p.each(self.count) as i:
                own = total(self._row(i)[errors] * weights)
                p.assign((worst, where(own > most, i, worst)), (most, maximum(own, most)))
            start, stop = p.let(self._row(worst)[0]), p.let(self._row(worst)[1])
            middle = 0.5 * (start + stop)
            self._measure(worst, start, middle)
            self._add(middle, stop)
            splits.set(splits + 1.0)
        return best, least_error
