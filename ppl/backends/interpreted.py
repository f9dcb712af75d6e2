"""The backends that need no compiler: dual numbers, the tape and finite differences."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ppl.backends import finite, forward, reverse
from ppl.backends.prepared import Function, Prepared, Scalar, scalar
from ppl.backends.replay import Replay, replay_of
from ppl.backends.verification import disagreement
from ppl.errors import ModelError, user_location
from ppl.primitives.core import Array
from ppl.tracing.array import Numbers
from ppl.tracing.limits import LimitError

METHODS = {"forward": forward, "reverse": reverse, "finite": finite}

# A replay costs about this many runs to make. One that does not repay that doubles the next wait.
_RUNS_PER_REPLAY = 4


class _Taped(NamedTuple):
    replay: Replay
    inputs: Sequence[np.ndarray]


class Interpreted(Prepared):
    """Differentiates by running `f`, or a replay of it. The first finite value is checked."""

    def __init__(self, name: str, f: Function, is_checked: bool) -> None:
        super().__init__(name, f, self._differentiate)
        self._is_checked = is_checked or name == "finite"
        self._taped: _Taped | None = None
        self._hits = self._misses = 0
        self._wait = math.inf if name == "finite" else _RUNS_PER_REPLAY

    def _differentiate(self, x: np.ndarray, *inputs: np.ndarray) -> tuple[Array, Array]:
        if found := self._replayed(x, inputs):
            self._hits, self._misses = self._hits + 1, 0
            return found

        def f(point: Numbers) -> Numbers:
            return scalar(self._f(point, *inputs)[0])

        run = partial(METHODS[self.name].value_and_gradient, f)
        value, gradient = run(x)
        if math.isfinite(value):
            if not self._is_checked:
                self._check(float(value), x, inputs, lambda point: run(point)[0])
            self._misses += 1
            if self._misses >= self._wait and np.isfinite(gradient).all():
                self._tape(f, x, inputs, np.append(gradient, value))
        return value, gradient

    def _replayed(self, x: np.ndarray, inputs: Sequence[np.ndarray]) -> tuple[Array, Array] | None:
        if (taped := self._taped) is None or not all(map(np.array_equal, inputs, taped.inputs)):
            return None
        found = taped.replay(x)
        # A run may raise where a replay gives NaN, and it knows the way past a pole.
        return found if found and math.isfinite(found[0] + found[1].sum()) else None

    def _tape(
        self,
        f: Scalar,
        x: np.ndarray,
        inputs: Sequence[np.ndarray],
        expected: np.ndarray,
    ) -> None:
        """Make a replay. It must give what the run gave, as it will not if `f` is random."""
        self._wait = _RUNS_PER_REPLAY if self._hits > _RUNS_PER_REPLAY else 2 * self._wait
        self._hits = self._misses = 0
        try:
            replay = replay_of(f, x.copy(), is_forward=self.name == "forward")
        except LimitError:  # Dual numbers keep no tape, so they may go beyond its bounds.
            replay = None
        found = replay(x) if replay else None
        if replay and found and np.array_equal(np.append(found[1], found[0]), expected):
            self._taped = _Taped(replay, [np.array(part) for part in inputs])
        else:
            self._wait = math.inf

    def _check(
        self,
        value: float,
        x: np.ndarray,
        inputs: Sequence[np.ndarray],
        traced: Callable[[np.ndarray], Array],
    ) -> None:
        found = disagreement(self._f, value, x, inputs, traced)
        if found and found.is_repeatable:
            location = (self.locate and self.locate(x)) or user_location()
            raise ModelError(
                f"{location}: {found.description}, so its gradient would be wrong.\n"
                "A traced value acts as a bare NumPy array: convert pandas and other objects "
                'with np.asarray before they meet a parameter, or pass ad="finite".'
            )
        self._is_checked = True
