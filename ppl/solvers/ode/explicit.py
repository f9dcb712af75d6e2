"""Dormand and Prince's method of order 5, with an interpolant of order 4."""

from ppl.primitives.core import Array, add_all
from ppl.primitives.elementwise import maximum, where
from ppl.solvers.ode.system import System

_TIMES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0)
_STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
# What the interpolant adds to Hermite's cubic.
_BULGE = (
    *(-12715105075 / 11282082432, 0, 87487479700 / 32700410799, -10690763975 / 1880347072),
    *(701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423),
)
# The system is stiff once this many steps have been near the edge of stability, which is at 3.3.
_STIFF_STEPS, _NEAR_THE_EDGE = 15, 1.5


class Explicit:
    """After `attempt`, `new` is the state at the step's end."""

    order = 5  # of the error's estimate
    interpolates = True

    def __init__(self, system: System) -> None:
        self.system, p = system, system.p
        self.new, self._inner = p.empty(system.shape), p.empty(system.shape)
        self._slopes = [system.slope, *(p.empty(system.shape) for _ in _STAGES)]
        self._stiff_steps = p.let(0.0)

    def _mixed(self, weights: tuple[float, ...]) -> Array:
        return add_all([k * w for w, k in zip(weights, self._slopes, strict=False) if w])

    def attempt(self, h: Array, end: Array) -> Array:
        """Try a step of size `h`, up to `end`. Return its squared error, of which 1 is allowed."""
        system = self.system
        for fraction, weights, slope in zip(_TIMES, _STAGES, self._slopes[1:], strict=True):
            z = self.new if slope is self._slopes[-1] else self._inner
            z.set(system.z + h * self._mixed(weights))
            system.evaluate(end if fraction == 1 else system.t + fraction * h, z, slope)
        return system.squared_error(h * self._mixed(_ERROR), self.new)

    def within(self, h: Array, fraction: Array) -> Array:
        """The state at a fraction of the step."""
        rise, rest = self.new - self.system.z, 1.0 - fraction
        early = h * self._slopes[0] - rise
        late = rise - h * self._slopes[-1] - early
        curve = early + fraction * (late + (rest * h) * self._mixed(_BULGE))
        return self.system.z + fraction * (rise + rest * curve)

    def accept(self, h: Array) -> None:
        self.system.slope.set(self._slopes[-1])

    def restart(self) -> None:
        pass

    def is_stiff(self, h: Array) -> Array:
        """Take note of the last step. Its last two stages show how fast the slopes respond.

        They are measured as errors are, since what limits the step may be tiny beside the rest.
        """
        response = self.system.squared_error(h * (self._slopes[-1] - self._slopes[-2]), self.new)
        change = self.system.squared_error(self.new - self._inner, self.new)
        is_near = response > _NEAR_THE_EDGE**2 * change
        self._stiff_steps.set(maximum(self._stiff_steps + where(is_near, 1.0, -0.25), 0.0))
        return self._stiff_steps >= _STIFF_STEPS
