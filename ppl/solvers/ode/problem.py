"""Marching from the start through the output times, under control of the error."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ppl.compiler.emission.procedure import MutableArray, Procedure, part
from ppl.primitives.core import Array, Shape, add_all, shape_of
from ppl.primitives.elementwise import (
    absolute,
    chain,
    isfinite,
    maximum,
    minimum,
    sqrt,
    square,
    where,
)
from ppl.primitives.failures import Failure
from ppl.primitives.region import Region
from ppl.primitives.structure import broadcasted, concatenate, reduce_sum, reshaped, total
from ppl.solvers.ode.explicit import Explicit
from ppl.solvers.ode.implicit import Implicit
from ppl.solvers.ode.system import System
from ppl.solvers.problem import WithSensitivities
from ppl.solvers.switches import Switches
from ppl.tracing import precision

#: What the tolerances are at most, in a precise run.
PRECISE_RTOL, PRECISE_ATOL = 1e-11, 1e-12
_EPSILON = sys.float_info.epsilon
# The slots of the arguments. The region's operands follow them.
_TIMES, _CONTROLS, _OPERANDS = range(3)


@dataclass(frozen=True)
class InitialValue(WithSensitivities):
    """Solve `y' = region(t, y, *operands)`, for a row of the solution at each of the times.

    The arguments are the times, which may not fall, the controls and the operands. The controls are
    the most steps, the first step or 0, the longest step, `rtol`, and each equation's `atol`.
    `initial(*operands)` gives the first `t` and `y`. The method "both" turns implicit if it must.
    """

    initial: Region
    method: Literal["explicit", "implicit", "both"]

    def shape(self, *shapes: Shape) -> Shape:
        return (*shapes[_TIMES], *self.region.input_shapes[1], self.width(shapes))

    def declared(self, shapes: Sequence[Shape]) -> Sequence[Shape]:
        return [() if slot == _TIMES else shape for slot, shape in enumerate(shapes)]

    def evaluate(self, *rows: np.ndarray) -> np.ndarray:
        """Each number of times is compiled apart, so the last is repeated up to a round one."""
        count = rows[_TIMES].shape[1]
        index = np.minimum(np.arange(max(32, 1 << (count - 1).bit_length())), count - 1)
        return super().evaluate(rows[_TIMES][:, index], *rows[_CONTROLS:])[:, :count]

    @cached_property
    def switches_in_time(self) -> Switches:
        return Switches(self.region, lambda reads: 0 in reads and 1 not in reads, kinks=True)

    def write(
        self, p: Procedure, out: MutableArray, size: Array, *args: Any
    ) -> dict[Failure, Array]:
        march = _March(self, p, out, size, args)
        if self.method != "implicit":
            march.run(Explicit(march.system), may_switch=self.method == "both")
        if self.method != "explicit":
            march.run(Implicit(march.system), may_switch=False)
        advice = "Look for parameters at which the solution is very fast"
        if self.method == "explicit":
            advice = 'If the system is stiff, pass method="LSODA". Or else look for fast solutions'
        is_short = march.done < march.count
        return {
            self.failure("took too many steps", f"{advice}, or chatters about a jump."): (
                is_short & (march.steps >= march.most_steps)
            ),
            self.failure(
                "found no step short enough",
                "The solution blows up, or the right-hand side is not finite.",
            ): is_short & (march.steps < march.most_steps) & march.is_in_order,
            self.failure(
                "got times out of order", "Sort them, and start no later than the first."
            ): (~march.is_in_order),
        }

    def jvp(self, tangents: Sequence[Array], solution: Array, *args: Array) -> Array:
        others, terms = [*tangents], []
        others[_TIMES] = others[_CONTROLS] = None
        if any(tangent is not None for tangent in others):
            terms.append(super().jvp(others, solution, *args))
        if (of_times := tangents[_TIMES]) is not None:
            terms.append(
                chain(reshaped(of_times, (*of_times.shape, 1, 1)), self._slopes(solution, args))
            )
        return add_all(terms)

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], solution: Array, *args: Array
    ) -> Sequence[Array]:
        others, results = [*wanted], [None] * len(args)
        others[_TIMES] = others[_CONTROLS] = False
        if any(others):
            results = [*super().vjp(cotangent, others, solution, *args)]
        if wanted[_TIMES]:
            sums = reduce_sum(chain(cotangent, self._slopes(solution, args)), axes=(-2, -1))
            results[_TIMES] = reshaped(sums, shape_of(args[_TIMES]))
        return results

    def _slopes(self, solution: Array, args: Sequence[Array]) -> Array:
        """The solution's derivatives for its own times, which need no sensitivities."""
        operands, shape = args[_OPERANDS:], solution.shape
        inputs = [args[_TIMES], reshaped(solution, shape[:-1]), *operands]
        [(slopes, _)] = self.region.batch(inputs, [True, True, *[False] * len(operands)])
        return reshaped(broadcasted(slopes, shape[:-1]), shape)


class _March:
    """The progress of one solution, which one method may hand on to another."""

    def __init__(
        self,
        problem: InitialValue,
        p: Procedure,
        out: MutableArray,
        size: Array,
        args: Sequence[Any],
    ) -> None:
        self.p, self.out, self.times = p, out, args[_TIMES]
        shapes = [x.shape for x in args]
        seeds, width = problem.seeds(shapes), problem.width(shapes)
        self.system = System(p, problem.region, args[_OPERANDS:], seeds[_OPERANDS:], width)
        self.count = p.let(size / float(self.system.shape[0]))
        self.last = p.let(self.times.row(self.count - 1.0))
        self.done, self.steps = p.let(0.0), p.let(0.0)
        self._in_time = problem.switches_in_time
        # Error control is enough for the values at a switch of the state, but not for derivatives.
        self._in_state = Switches(problem.region, lambda reads: 1 in reads and width > 1)
        moving = {1, *(slot for slot, seed in enumerate(self.system.seeds, 2) if seed is not None)}
        self._has_jumps = width > 1 and Switches(problem.region, lambda reads: bool(reads & moving))
        self._set_tolerances(args, seeds)
        self._start(problem.initial, args[_CONTROLS][1])
        self.is_in_order = self._check_order(self.system.t)
        self.is_stuck = p.let(~self.is_in_order)

    def _check_order(self, start: Array) -> Array:
        p = self.p
        latest, is_in_order = p.let(start), p.let(isfinite(start))
        with p.each(self.count) as i:
            t = self.times.row(i)
            p.assign((is_in_order, is_in_order & (t >= latest)), (latest, t))
        return is_in_order

    def _set_tolerances(self, args: Sequence[Any], seeds: Sequence[Array]) -> None:
        p, system, controls, code = self.p, self.system, args[_CONTROLS], self.p.code
        flag = code.call(precision.IS_PRECISE, [code.constant(precision.KEY, "ptr")], "i64")
        is_precise = p.holding(flag.differs(0).select(1.0, 0.0))
        atol = where(is_precise, minimum(controls[4:], PRECISE_ATOL), controls[4:])
        # A large parameter moves by large amounts, so its small derivatives matter.
        sizes = [absolute(x) for x, seed in zip(args, seeds, strict=True) if seed is not None]
        sizes = concatenate(1.0, *sizes, np.ones(system.width))
        atol = reshaped(atol, (system.n, 1)) / maximum(part(sizes, slice(system.width)), 1.0)
        rtol = where(is_precise, minimum(controls[3], PRECISE_RTOL), controls[3])
        self.most_steps, self.longest = p.empty(), p.empty()
        p.assign(
            (system.atol, reshaped(maximum(atol, 1e-150), system.shape)),
            (system.rtol, maximum(rtol, 100 * _EPSILON)),
            (self.most_steps, controls[0] * where(is_precise, 10.0, 1.0)),
            (self.longest, controls[2]),
        )

    def _start(self, initial: Region, first_step: Array) -> None:
        system = self.system
        (t, y), (delays, tangents) = initial.jvp(system.operands, system.seeds)
        if delays is not None:
            [slopes] = system.region(t, y, *system.operands)
            tangents = add_all([tangents, chain(-reshaped(delays, (system.width, 1)), slopes)])
        self.p.assign((system.t, t), (system.z, system.joined(y, tangents)))
        system.evaluate(system.t, system.z, system.slope)
        # A share of the time in which the values would change by their own size.
        pace = sqrt(total(square(y)) / total(square(system.values(system.slope))))
        span = self.last - t
        guess = system.rtol**0.2 * where(pace > 0.0, minimum(pace, span), 0.01 * span)
        self.h = self.p.let(where(first_step > 0.0, first_step, guess))

    def run(self, method: Explicit | Implicit, may_switch: bool) -> None:
        p, system, t = self.p, self.system, self.system.t
        with p.repeat(50) as leave_if:
            leave_if((self.done >= self.count) | (self.steps >= self.most_steps) | self.is_stuck)
            stop = self.last if method.interpolates else self.times.row(self.done)
            shortest = p.let(maximum(4 * _EPSILON * abs(t), 1e-300))
            wish = p.let(maximum(minimum(self.h, self.longest), shortest))
            # The step runs to `end`, and the next one starts at `after`, beyond any switch.
            end = p.let(maximum(t, minimum(t + wish, stop)))
            after = p.let(end)
            if self._in_time:
                y = system.values(system.z)
                self._in_time.locate(p, lambda s: [s, y, *system.operands], t, end, after)
            h = p.let(end - t)
            error = p.let(method.attempt(h, end))
            # Time has too few digits to place a jump within a very tight tolerance.
            is_good = p.let(error <= where(wish <= shortest, 1e8, 1.0))
            factor = minimum(0.9 * error ** (-0.5 / method.order), 10.0)
            proposal = h * where(factor > 0.2, factor, 0.2)
            was_cut_short = is_good & (h < 0.99 * wish)
            p.assign(
                (self.h, where(was_cut_short, maximum(wish, proposal), proposal)),
                (self.is_stuck, ~is_good & (wish <= shortest)),
                (self.steps, self.steps + 1.0),
            )
            with p.when(is_good):
                self._advance(method, h, end, after)
                if may_switch and isinstance(method, Explicit):
                    with p.when(self.last - t > 200.0 * self.h):
                        leave_if(method.is_stiff(h) | (self.steps > 0.5 * self.most_steps))

    def _advance(self, method: Explicit | Implicit, h: Array, end: Any, after: Any) -> None:
        """Take the step that was tried, as far as its first switch, and give the outputs in it."""
        p, system = self.p, self.system

        def state_at(s: Array) -> Array:
            return method.within(h, where(h > 0.0, (s - system.t) / h, 0.0))

        def inputs_at(s: Array) -> list[Array]:
            return [s, system.values(state_at(s)), *system.operands]

        if self._in_state:
            self._in_state.locate(p, inputs_at, system.t, end, after)
        with p.repeat(0.5) as leave_if:
            leave_if(self.done >= self.count)
            time = self.times.row(self.done)
            leave_if(time > end)
            self.out.row(self.done, system.shape).set(state_at(time))
            self.done.set(self.done + 1.0)
        if not (self._in_time or self._in_state):
            p.assign((system.z, method.new), (system.t, end))
            method.accept(h)
            return
        beyond = p.let(method.new)
        with p.when(after > end):
            beyond.set(state_at(after))
            if self._has_jumps:
                self._add_jump(beyond, after, p.let(state_at(end)), end)
        p.assign((system.z, beyond), (system.t, after))
        method.accept(h)
        with p.when(after > end):
            system.evaluate(system.t, system.z, system.slope)
            method.restart()

    def _add_jump(self, z: MutableArray, t: Array, z_before: Array, t_before: Array) -> None:
        """A switch that comes later leaves the old slopes in force for that much longer."""
        p, system = self.p, self.system
        sides, slopes = [], []
        for time, state in ((t_before, z_before), (t, z)):
            sides.append([time, system.values(state), *system.operands])
            system.evaluate(time, state, slope := p.empty(system.shape))
            slopes.append(system.values(slope))
        motion = [np.ones(1), reshaped(slopes[0], (1, system.n)), *[None] * len(system.seeds)]
        tangents = [None, system.tangents(z), *system.seeds]
        switches = Switches(system.region, lambda reads: bool(reads & {0, 1}))
        delays = switches.delays(p, sides[0], sides[1], motion, tangents)
        gain = broadcasted(chain(delays, slopes[0] - slopes[1]), (system.width, system.n))
        z.set(z + system.joined(np.zeros(system.n), gain))
