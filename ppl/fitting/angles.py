"""Chains whose angles change from one turn to another, which no trajectory may be able to do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.density.angles import Winding
from samplers.threads import MarkovChain, State

_PERIOD = 20
# Warm-up can climb this far in log density, wherever it starts.
_STEEP = 1e4


class AngleChain:
    """A chain that, after warm-up, draws the turn of each angle afresh every few iterations.

    In warm-up, turns would spoil the metric.
    """

    def __init__(
        self,
        chain: MarkovChain,
        angles: Winding,
        warmup: int,
        log_density: Callable[[np.ndarray], float],
    ) -> None:
        self._chain, self._angles, self._warmup = chain, angles, warmup
        self._log_density = log_density

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chain, name)

    def advance(self, iterations: int) -> None:
        chain = self._chain
        goal = chain.iteration + iterations
        if not chain.iteration:
            self._face_peaks()
        while (done := chain.iteration) < goal:
            if done >= self._warmup and not done % _PERIOD:
                # The chain's own generator is not ours to draw from, but its state can seed one.
                state = chain.save()
                words = [
                    state[name] % 2**64 for name in sorted(state) if name.startswith("random_")
                ]
                chain.move_to(self._angles.turned(state["position"], np.random.default_rng(words)))
            earliest = max(done + 1, self._warmup)
            until = min(goal, earliest + -earliest % _PERIOD)
            chain.advance(until - done)
            if chain.iteration < until:  # The run has been stopped.
                return

    def save(self) -> State:
        state = self._chain.save()
        if "batch_means" in state:  # Chains that lie a turn apart are not slow.
            state["batch_means"][:, self._angles.positions] = 0.0
        return state

    def _face_peaks(self) -> None:
        """Reverse each angle that starts opposite a very sharp peak, where steps would be tiny."""
        position = self._chain.save()["position"]
        value = self._log_density(position)
        for index in self._angles.positions if value < -_STEEP else ():
            opposite = position.copy()
            opposite[index] -= np.copysign(np.pi, opposite[index])
            if value + _STEEP < (found := self._log_density(opposite)) < np.inf:
                position, value = opposite, found
        self._chain.move_to(position)
