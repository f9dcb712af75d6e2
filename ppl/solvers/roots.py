"""Roots, found to full precision and differentiated by the implicit function theorem."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.compiler.emission.procedure import MutableArray, Procedure
from ppl.primitives.core import Array, Shape, shape_of
from ppl.primitives.elementwise import (
    chain,
    copysign,
    equal,
    isfinite,
    maximum,
    minimum,
    sign,
    sqrt,
    square,
    where,
)
from ppl.primitives.factorisations import solve
from ppl.primitives.failures import Failure
from ppl.primitives.linalg import if_used, transposed
from ppl.primitives.structure import reduce_sum, reshaped, total
from ppl.solvers.problem import Problem

_EPSILON = sys.float_info.epsilon
_MOST_HALVINGS, _MOST_STEPS = 2_200, 500
_BETTER_START = "There may be no root there, or it may need a better start."


@dataclass(frozen=True)
class _Root(Problem):
    """Solve `region(x, *operands) = 0`, where each element of `x` has an equation of its own.

    The first argument says where to look, and the others are the operands.
    """

    def shape(self, *shapes: Shape) -> Shape:
        return self.region.input_shapes[0]

    def _slopes(self, x: Array, operands: Sequence[Array], directions: np.ndarray) -> Array:
        [change] = self.region.jvp([x, *operands], [directions, *[None] * len(operands)])[1]
        return np.zeros(directions.shape) if change is None else change

    def _slope(self, x: Array, operands: Sequence[Array]) -> Array:
        return reshaped(self._slopes(x, operands, np.ones((1, *shape_of(x)))), shape_of(x))

    def _undone(self, changes: Array, x: Array, operands: Sequence[Array], adjoint: bool) -> Array:
        """Return the moves of `x` that cancel these changes of the residual."""
        return chain(changes, -1.0 / self._slope(x, operands))

    def jvp(self, tangents: Sequence[Array], solution: Array, *args: Array) -> Array:
        [changes] = self.region.jvp([solution, *args[1:]], [None, *tangents[1:]])[1]
        return None if changes is None else self._undone(changes, solution, args[1:], False)

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], solution: Array, *args: Array
    ) -> Sequence[Array]:
        seed = self._undone(cotangent, solution, args[1:], True)
        return self.region.vjp([solution, *args[1:]], [seed], [False, *wanted[1:]])

    def _residual(self, p: Procedure, x: Array, operands: Sequence[Array]) -> Any:
        result = p.empty(shape_of(x))
        p.call(self.region, [x, *operands], [result])
        return result


@dataclass(frozen=True)
class BracketedRoot(_Root):
    """Brent's method, or bisection, between the two ends in the first argument."""

    bisects: bool

    def write(
        self, p: Procedure, out: MutableArray, size: Array, *args: Any
    ) -> dict[Failure, Array]:
        ends, *operands = args
        # `x` is the best so far, `far` lies across the root from it, and `old` came before it.
        old, x = p.let(ends[0]), p.let(ends[1])
        f_old, f = self._residual(p, old, operands), self._residual(p, x, operands)
        far, f_far, count = p.let(old), p.let(f_old), p.let(0.0)
        step, old_step, largest = p.let(x - old), p.let(x - old), p.let(maximum(abs(f), abs(f_old)))
        is_bracket, is_found = p.let(sign(f) * sign(f_old) <= 0.0), p.let(0.0)
        floor = p.let(1e-30 * minimum(abs(step), 1.0))
        with p.repeat(10) as leave_if:
            leave_if(~is_bracket | ~equal(f, f) | (count >= _MOST_HALVINGS))
            with p.when(sign(f) * sign(f_old) < 0.0):
                p.assign((far, old), (f_far, f_old), (step, x - old), (old_step, x - old))
            with p.when(abs(f_far) < abs(f)):
                p.assign((old, x), (x, far), (far, x), (f_old, f), (f, f_far), (f_far, f))
            least, half = 2 * _EPSILON * abs(x) + floor, 0.5 * (far - x)
            is_found.set(equal(f, 0.0) | (abs(half) <= least))
            leave_if(is_found)
            # Through two points or, as a function of the residual, a parabola through three.
            to_old, to_far = (f_old - f) / (old - x), (f_far - f) / (far - x)
            curved = -f * (f_far * to_far - f_old * to_old) / (to_far * to_old * (f_far - f_old))
            guess = where(equal(old, far), -f / to_old, curved)
            is_quick = 2.0 * abs(guess) < minimum(abs(old_step), 3.0 * abs(half) - least)
            is_safe = is_quick & (abs(f) < abs(f_old)) & (abs(old_step) > least)
            is_safe = 0.0 if self.bisects else is_safe
            p.assign((step, where(is_safe, guess, half)), (old_step, where(is_safe, step, half)))
            move = where(abs(step) > least, step, copysign(least, half))
            p.assign((old, x), (f_old, f), (x, x + move), (count, count + 1.0))
            f.set(self._residual(p, x, operands))
        out.set(x)
        is_root = is_found & (abs(f) <= 1e-3 * largest)
        return {
            self.failure("found no change of sign", "Widen the bracket."): ~is_bracket,
            self.failure(
                "found no root", "The function has a jump, a pole or NaN in the bracket."
            ): (is_bracket & ~is_root),
        }


@dataclass(frozen=True)
class OpenRoot(_Root):
    """Newton's method, or the secant method, from the two starts in the first argument."""

    uses_slope: bool

    def write(
        self, p: Procedure, out: MutableArray, size: Array, *args: Any
    ) -> dict[Failure, Array]:
        starts, *operands = args
        old, x = p.let(starts[0]), p.let(starts[0 if self.uses_slope else 1])
        f_old, count = self._residual(p, old, operands), p.let(0.0)
        is_found, floor = p.let(np.zeros(x.shape)), p.let(1e-15 * minimum(abs(starts[1]), 1.0))
        with p.repeat(8) as leave_if:
            f = self._residual(p, x, operands)
            slope = self._slope(x, operands) if self.uses_slope else (f - f_old) / (x - old)
            step = p.let(where(is_found | equal(f, 0.0) | equal(slope, 0.0), 0.0, f / slope))
            is_found.set(~(abs(step) > 1e-10 * abs(x) + floor))
            old.set(x)
            p.assign((f_old, f), (x, x - step), (count, count + 1.0))
            leave_if(equal(total(~is_found), 0.0) | (count >= _MOST_STEPS))
        # A secant may stall far from a root, so the true slope has the last word.
        f, slope = self._residual(p, x, operands), p.let(self._slope(x, operands))
        step = p.let(where(equal(f, 0.0), 0.0, f / slope))
        out.row(0, x.shape).set(x - step)
        is_lost = ~(abs(step) <= 1e-8 * abs(x) + 1e3 * floor) | ~isfinite(x)
        failures = {self.failure("did not converge", _BETTER_START): total(is_lost) > 0.0}
        if x.size > 1:
            uneven = np.cos(np.arange(x.size)).reshape(1, *x.shape)
            gap = abs(self._slopes(x, operands, uneven) - uneven * slope)
            is_coupled = total(gap > 1e-8 * abs(slope)) > 0.0
            failures[self.failure("got equations that share unknowns", "Use fsolve.")] = is_coupled
        return failures


@dataclass(frozen=True)
class SystemRoot(_Root):
    """Powell's dogleg method for a vector, with the true Jacobian."""

    def _jacobian(self, x: Array, operands: Sequence[Array]) -> Array:
        return transposed(self._slopes(x, operands, np.eye(x.shape[0])))

    def _undone(self, changes: Array, x: Array, operands: Sequence[Array], adjoint: bool) -> Array:
        jacobian = self._jacobian(x, operands)
        if not adjoint:
            return -transposed(solve(jacobian, transposed(changes)))
        column = reshaped(changes, (*x.shape, 1))
        return -reshaped(if_used(column, solve(transposed(jacobian), column)), x.shape)

    def write(
        self, p: Procedure, out: MutableArray, size: Array, *args: Any
    ) -> dict[Failure, Array]:
        start, *operands = args
        x, f, count = p.let(start), self._residual(p, start, operands), p.let(0.0)
        units, radius, newton = p.let(np.zeros(x.shape)), p.let(0.0), p.empty(x.shape)
        jacobian = p.empty(x.shape * 2)
        with p.repeat(8) as leave_if:
            jacobian.set(self._jacobian(x, operands))
            newton.set(where(equal(_length(f), 0.0), 0.0, -_flat(solve(jacobian, _column(f)))))
            least = 1e-9 * abs(x) + 4 * _EPSILON * _length(x)
            leave_if(equal(total(~(abs(newton) <= least)), 0.0) | (count >= _MOST_STEPS))
            # Each unknown is measured by the most that it has moved the residuals.
            effects = _flat(sqrt(reduce_sum(square(jacobian), axes=(-2,))))
            units.set(maximum(units, where(equal(effects + units, 0.0), 1.0, effects)))
            with p.when(equal(count, 0.0)):
                radius.set(100.0 * where(_length(x) > 0.0, _length(units * x), 1.0))
            step = p.let(_dogleg(p, jacobian / units, f, newton * units, radius) / units)
            leave_if(~(_length(step) > _EPSILON * _length(x)))
            new, length = self._residual(p, x + step, operands), _length(units * step)
            hoped = square(_length(f)) - square(_length(f + _flat(jacobian @ _column(step))))
            gain = p.let((square(_length(f)) - square(_length(new))) / hoped)
            wider = where(gain > 0.5, maximum(radius, 2.0 * length), radius)
            p.assign((radius, where(gain > 0.1, wider, 0.5 * length)), (count, count + 1.0))
            with p.when(gain > 1e-4):
                p.assign((x, x + step), (f, new))
        out.row(0, x.shape).set(x + newton)
        is_found = _length(newton) <= 1e-8 * _length(x) + 1e-14 * _length(start)
        return {self.failure("did not converge", _BETTER_START): ~is_found}


def _dogleg(p: Procedure, jacobian: Array, f: Array, newton: Array, radius: Array) -> Array:
    """Go downhill and then towards Newton's point, as far as the radius allows."""
    downhill = p.let(-_flat(transposed(jacobian) @ _column(f)))
    reach = square(_length(downhill) / _length(jacobian @ _column(downhill)))
    corner = p.let(downhill * minimum(reach, radius / _length(downhill)))
    leg = newton - corner
    a, b = total(square(leg)), total(corner * leg)
    room = maximum(square(radius) - total(square(corner)), 0.0)
    share = minimum((sqrt(b * b + a * room) - b) / a, 1.0)
    return where(isfinite(share), corner + share * leg, corner)


def _length(x: Array) -> Array:
    return sqrt(total(square(x)))


def _column(x: Array) -> Array:
    return reshaped(x, (x.size, 1))


def _flat(x: Array) -> Array:
    return reshaped(x, (x.size,))
