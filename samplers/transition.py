"""Running a sampler's `init` and `step` as a chain, and checking what they return."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np

from samplers.start import find_start
from samplers.stepping import SteppingChain, tuning_at
from samplers.target import Target
from samplers.threads import Origin, State

if TYPE_CHECKING:
    from samplers.sampler import Sampler


class TransitionChain(SteppingChain):
    """The chain that repeats a sampler's `step`."""

    def __init__(
        self,
        sampler: Sampler,
        target: Target,
        warmup: int,
        origin: Origin,
        init: Any,
        stop: ctypes.c_int64,
    ) -> None:
        super().__init__(origin, stop)
        self._sampler, self._target, self._warmup = sampler, target, warmup
        self._diagnostics: Mapping[str, Any] = {}
        if isinstance(origin, Mapping):
            target.gradient_evaluations = origin["gradient_evaluations"]
            self.divergences = origin["divergences"]
            # The first release had no sampler here but MH, and saved its factor at the top.
            state = origin["state"] if "state" in origin else {"factor": origin["factor"]}
            self._state = deepcopy(state)
        else:
            self.position = find_start(self._probe, target.dim, init, self.rng)
            self._take(sampler.init(self.position.copy(), target, self.rng), "init")

    def _probe(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        if self._sampler.needs_gradient:
            return self._target.value_and_grad(position)
        return self._target(position), np.zeros(0)

    def move_to(self, position: np.ndarray) -> None:
        self.position = np.array(position, float)
        self._target.forget()

    def step(self) -> None:
        sampler, tuning = self._sampler, tuning_at(self.iteration, self._warmup)
        result = sampler.step(
            self._state | {"position": self.position}, self._target, self.rng, tuning
        )
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], Mapping):
            raise TypeError(
                f"{type(sampler).__name__}.step must return a state and a dict of statistics, as "
                f'in `return {{"position": x}}, {{}}`, not {result!r}.'
            )
        self._take(result[0], "step")
        self._diagnostics = result[1]
        if self._diagnostics.keys() != sampler.statistics.keys():
            raise TypeError(
                f"{type(sampler).__name__}.step returned the statistics {list(result[1])}, but "
                f"the class declares {list(sampler.statistics)}. Declare each, as in "
                'statistics = {"acceptance_rate": float}.'
            )
        self.divergences += not tuning and bool(self._diagnostics.get("diverging"))

    def _take(self, state: State, method: str) -> None:
        position = state.get("position", ()) if isinstance(state, dict) else ()
        if np.shape(position) != (self._target.dim,):
            raise TypeError(
                f"The state from {type(self._sampler).__name__}.{method} must be a dict whose "
                f'"position" has shape ({self._target.dim},), not {state!r}.'
            )
        self._state, self.position = state, np.array(position, float)
        self.gradient_evaluations = self._target.gradient_evaluations

    def statistics(self) -> list[Any]:
        if (value := self._target(self.position)) == -np.inf:
            raise ValueError(
                f"{type(self._sampler).__name__}.step moved to a position that has no density: "
                f"{self.position}."
            )
        row = {"lp": value, **self._diagnostics}
        return [row[name] for name in self._sampler._columns]

    def save(self) -> State:
        state = {name: value for name, value in self._state.items() if name != "position"}
        _require_storable(state, type(self._sampler).__name__)
        return super().save() | {"state": deepcopy(state)}


def _require_storable(state: State, sampler: str) -> None:
    for name, value in state.items():
        if isinstance(value, dict):
            _require_storable(value, sampler)
        elif not isinstance(value, str | int | float | np.generic | np.ndarray | None) or (
            isinstance(value, np.ndarray) and value.dtype == object
        ):
            raise TypeError(
                f"A checkpoint could not hold {name!r} in the state of {sampler}, which is a "
                f"{type(value).__name__}. Keep numbers, text, NumPy arrays and dicts of those."
            )
