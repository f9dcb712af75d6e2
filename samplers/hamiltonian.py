"""NUTS and HMC as samplers like any other, whose chains take many steps in one native call."""

from __future__ import annotations

import ctypes
from dataclasses import replace
from typing import Any

import numpy as np

from samplers.density import Density
from samplers.kernel.layout import STATISTICS
from samplers.sampler import Sampler
from samplers.target import Names, Target
from samplers.threads import MarkovChain, Origin, State


class Hamiltonian(Sampler):
    """A sampler of the compiled kernel. Its state holds its own generator and count of steps."""

    statistics = STATISTICS
    needs_gradient = True

    def init(self, position: np.ndarray, density: Target, rng: np.random.Generator) -> State:
        return self._native_chain(density.value_and_grad, len(position), rng, position).save()

    def step(
        self, state: State, density: Target, rng: np.random.Generator, tuning: float
    ) -> tuple[State, dict[str, Any]]:
        position = state["position"]
        chain = self._native_chain(density.value_and_grad, len(position), state)
        chain.move_to(position)
        row = np.zeros((1, len(STATISTICS)))
        chain.record(np.zeros((1, len(position))), row, chain.iteration)
        chain.advance(1)
        values = dict(zip(STATISTICS, row[0], strict=True))
        return chain.save(), {name: values[name] for name in STATISTICS if name in self.statistics}

    @property
    def _is_native(self) -> bool:
        return type(self).step is Hamiltonian.step

    @property
    def _columns(self) -> dict[str, Any]:
        return dict.fromkeys(STATISTICS if self._is_native else ()) | super()._columns

    def _chain(
        self,
        density: Density,
        dim: int,
        warmup: int,
        origin: Origin,
        init: Any,
        stop: ctypes.c_int64,
        names: Names | None = None,
    ) -> MarkovChain:
        tuned = replace(self, warmup=warmup)  # type: ignore[type-var]
        if self._is_native:
            return tuned._native_chain(density, dim, origin, init, stop)
        return Sampler._chain(tuned, density, dim, warmup, origin, init, stop, names)

    def _native_chain(self: Any, density: Density, dim: int, *start: Any) -> MarkovChain:
        from samplers.chain import Chain  # It reads the settings of this class's subclasses.

        return Chain(density, dim, self, *start)
