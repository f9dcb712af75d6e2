"""What the chains that take their steps in Python have in common."""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

from samplers.threads import Origin, State


def tuning_at(iteration: int, warmup: int) -> float:
    """Return the share of warm-up that is still to come."""
    return 1 - iteration / warmup if iteration < warmup else 0.0


class SteppingChain:
    """A `MarkovChain` made of `step`, which moves `position`, and `statistics`, which describes it.

    It draws from a generator, or goes on from what `save` returned.
    """

    position: np.ndarray
    divergences = 0
    gradient_evaluations = 0
    step_cost = 100_000.0

    def __init__(self, origin: Origin, stop: ctypes.c_int64) -> None:
        self.stop = stop
        self._recordings: list[tuple[int, int, np.ndarray, np.ndarray]] = []
        if isinstance(origin, Mapping):
            self.iteration = origin["iteration"]
            self.position = np.array(origin["position"], float)
            words = {word: origin[f"random_{word}"] for word in ("state", "inc")}
            rest = {name: origin[f"random_{name}"] for name in ("has_uint32", "uinteger")}
            self.rng = np.random.Generator(np.random.PCG64(0))
            self.rng.bit_generator.state = {"bit_generator": "PCG64", "state": words, **rest}
        else:
            self.iteration = 0
            self.rng = np.random.Generator(np.random.PCG64(origin.bit_generator.random_raw(4)))

    def step(self) -> None:
        """Make one iteration, or give up if `stop` is set."""
        raise NotImplementedError

    def statistics(self) -> Any:
        """Return a row of statistics for a draw that is being recorded."""
        raise NotImplementedError

    def record(self, positions: np.ndarray, stats: np.ndarray, first: int, thin: int = 1) -> None:
        """Fill row `k` of both arrays after iteration number `first + (k + 1) * thin`."""
        unfinished = [r for r in self._recordings if r[0] + r[1] * len(r[2]) > self.iteration]
        self._recordings = [*unfinished, (first, thin, positions, stats)]

    def advance(self, iterations: int) -> None:
        """Run this many more iterations, or fewer if `stop` is set."""
        with np.errstate(all="ignore"):
            for _ in range(iterations):
                self.step()
                if self.stop.value:
                    return
                for first, thin, positions, stats in self._recordings:
                    row, phase = divmod(self.iteration - first, thin)
                    if phase == thin - 1 and 0 <= row < len(positions):
                        positions[row], stats[row] = self.position, self.statistics()
                self.iteration += 1

    def save(self) -> State:
        """Return a copy of all that changes, as numbers and arrays by name."""
        random: Any = self.rng.bit_generator.state
        words = random["state"] | {name: random[name] for name in ("has_uint32", "uinteger")}
        return {
            "iteration": self.iteration,
            "position": self.position.copy(),
            "divergences": self.divergences,
            "gradient_evaluations": self.gradient_evaluations,
            **{f"random_{name}": int(word) for name, word in words.items()},
        }
