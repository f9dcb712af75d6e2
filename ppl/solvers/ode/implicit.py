"""The Radau IIA method of order 5, for stiff systems (Hairer and Wanner, 1996, section IV.8).

One simplified Newton iteration serves the values and the sensitivities, which share a Jacobian.
"""

import math

import numpy as np

from ppl.primitives.core import Array, add_all
from ppl.primitives.elementwise import isfinite, maximum, minimum, where
from ppl.primitives.factorisations import blocks, inverse
from ppl.primitives.structure import concatenate, reshaped
from ppl.solvers.ode.system import System

_TIMES = np.array([0.4 - math.sqrt(6) / 10, 0.4 + math.sqrt(6) / 10, 1.0])
_POWERS = _TIMES[:, None] ** np.arange(3)
# Collocation: a stage is the integral of the parabola through the three slopes.
_STAGES = (_POWERS * _TIMES[:, None] / [1, 2, 3]) @ np.linalg.inv(_POWERS)
# The coefficients of the cubic through zero and the three rises.
_CUBIC = np.linalg.inv(_POWERS * _TIMES[:, None])


def _real_form() -> tuple[np.ndarray, float, complex]:
    """Return the basis in which the stages part into one real and one complex system."""
    values, vectors = np.linalg.eig(_STAGES)
    _, real, pair = np.argsort(values.imag)
    basis = np.column_stack([vectors[:, real].real, vectors[:, pair].real, vectors[:, pair].imag])
    return basis, float(values[real].real), complex(values[pair])


_BASIS, _REAL, _COMPLEX = _real_form()
# The difference from a method of order 3 that gives the first slope a weight of `_REAL`.
_ERROR = np.linalg.solve(_POWERS.T, [-_REAL, 0, 0]) @ np.linalg.inv(_STAGES)
_MOST_ITERATIONS = 8


def _mixed(weights: np.ndarray, arrays: list[Array]) -> Array:
    return add_all([x * float(weight) for weight, x in zip(weights, arrays, strict=True)])


class Implicit:
    """Has the methods of `Explicit`."""

    order = 4
    # A stiff component may be right at the ends of a long step and wrong between them.
    interpolates = False

    def __init__(self, system: System) -> None:
        self.system, p = system, system.p
        self.new = p.empty(system.shape)
        self._rises, self._slopes = ([p.empty(system.shape) for _ in _TIMES] for _ in range(2))
        self._last = [p.let(np.zeros(system.shape)) for _ in _TIMES]  # the last step's rises
        self._last_h = p.let(0.0)
        # The estimate is of order 3 and the step of order 5, so it may be far above the tolerance.
        self._slack = p.let(maximum(1.0, 0.03 * system.rtol ** (-1 / 3)))

    def attempt(self, h: Array, end: Array) -> Array:
        system, p, n = self.system, self.system.p, self.system.n
        jacobian = system.jacobian()
        scaled = p.let(h * where(isfinite(jacobian), jacobian, 0.0))
        real = p.let(inverse(np.eye(n) - _REAL * scaled))
        same, cross = np.eye(n) - _COMPLEX.real * scaled, _COMPLEX.imag * scaled
        pair = p.let(inverse(blocks([[same, -cross], [cross, same]])))
        self._predict(h)
        has_converged = self._iterate(h, end, real, pair)
        self.new.set(system.z + self._rises[-1])
        estimate = system.table((_REAL * h) * system.slope + _mixed(_ERROR, self._rises))
        error = system.squared_error(reshaped(real @ estimate, system.shape), self.new)
        return where(has_converged, error / (self._slack * self._slack), math.inf)

    def _predict(self, h: Array) -> None:
        """Start from the last step's cubic, unless that step was far shorter."""
        ratio = self.system.p.let(where(h < 20.0 * self._last_h, h / self._last_h, 0.0))
        guesses = [_cubic(self._last, 1.0 + ratio * float(c)) - self._last[-1] for c in _TIMES]
        self.system.p.assign(*zip(self._rises, guesses, strict=True))

    def _iterate(self, h: Array, end: Array, real: Array, pair: Array) -> Array:
        system, p, rises = self.system, self.system.p, self._rises
        count, size, last_size, has_converged = p.let(0.0), p.let(0.0), p.empty(), p.empty()
        with p.repeat(3) as leave_if:
            for fraction, rise, slope in zip(_TIMES.tolist(), rises, self._slopes, strict=True):
                t = end if fraction == 1 else system.t + fraction * h
                system.evaluate(t, system.z + rise, slope)
            misfits = [
                h * _mixed(row, self._slopes) - x for row, x in zip(_STAGES, rises, strict=True)
            ]
            first, *others = (_mixed(row, misfits) for row in np.linalg.inv(_BASIS))
            both = pair @ reshaped(concatenate(*others), (2 * system.n, system.width))
            both = reshaped(both, (2, *system.shape))
            parts = [reshaped(real @ system.table(first), system.shape), both[0], both[1]]
            changes = [_mixed(row, parts) for row in _BASIS]
            new = system.z + rises[-1] + changes[-1]
            last_size.set(size)
            p.assign(
                (size, add_all([system.squared_error(change, new) for change in changes])),
                (count, count + 1.0),
                *((rise, rise + change) for rise, change in zip(rises, changes, strict=True)),
            )
            # What remains is about the last change times the rate of convergence.
            has_converged.set(size * minimum(1.0, 4.0 * size / last_size) <= 0.01)
            has_converged.set(has_converged | (size <= 0.01))
            # The sensitivities follow the values, so their second change may exceed their first.
            is_diverging = (count > 2.0) & ~(size < last_size)
            leave_if(has_converged | is_diverging | (count >= _MOST_ITERATIONS))
        return has_converged

    def within(self, h: Array, fraction: Array) -> Array:
        return self.system.z + _cubic(self._rises, fraction)

    def accept(self, h: Array) -> None:
        system = self.system
        system.p.assign((self._last_h, h), *zip(self._last, self._rises, strict=True))
        system.evaluate(system.t, system.z, system.slope)

    def restart(self) -> None:
        self._last_h.set(0.0)


def _cubic(rises: list[Array], x: Array) -> Array:
    weights = [x * (a + x * (b + x * c)) for a, b, c in _CUBIC.T.tolist()]
    return add_all([weight * rise for weight, rise in zip(weights, rises, strict=True)])
