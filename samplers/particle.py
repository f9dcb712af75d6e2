"""A point that the kernel moves, with the memory, density and metric that it moves by."""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

from samplers.density import Density, target_of
from samplers.kernel import layout
from samplers.kernel.cache import load_kernel
from samplers.metric import Metric, leapfrog_cost

# The names under which a chain saves its vectors. Stored runs rely on them.
_VECTORS = {"position": layout.POSITION, "gradient": layout.GRADIENT, "scale": layout.SCALE}


class Particle:
    """Python's side of a `layout.ChainMemory`, with room for trees of `max_depth`."""

    def __init__(self, density: Density, dim: int, max_depth: int, stop: ctypes.c_int64) -> None:
        self._kernel = load_kernel()
        self.dim, self.stop, self.metric = dim, stop, Metric()
        table = layout.aligned_zeros(layout.LEVELS + layout.LEVEL_ROWS * max_depth, dim)
        self.vectors = table[: layout.STATE_ROWS, :dim]
        self._memory = memory = layout.ChainMemory(
            dim=dim,
            blocks=layout.count_blocks(dim),
            vectors=table.ctypes.data,
            stop=ctypes.addressof(stop),
        )
        self.state, self.adaptation = memory.state, memory.adaptation
        self.orders, self.output = memory.orders, memory.output
        self.use(density)

    def use(self, density: Density) -> None:
        """Move by this density from now on."""
        self.target = target = target_of(density, self.dim, self.stop)
        self._memory.density, self._memory.workspace = target.address, target.workspace_address

    @property
    def step_cost(self) -> float:
        """An estimate of one leapfrog step in nanoseconds, gradient included."""
        return self.target.cost + leapfrog_cost(self.metric.kind, self.dim, self.metric.rank)

    def move_to(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Continue from `position`, and return the density and its gradient there."""
        position = np.ascontiguousarray(position, dtype=float)
        self.vectors[layout.POSITION] = position
        value, gradient = self.target.evaluate(position)
        self.state.gradient_evaluations += 1
        self.state.log_density, self.vectors[layout.GRADIENT] = value, gradient
        return value, gradient

    def run(self) -> None:
        """Let the kernel carry out `orders`."""
        matrices, metric = self._memory.metric, self.metric
        matrices.kind = layout.METRIC_KINDS.index(metric.kind)
        if metric.kind != "diag":
            matrices.rank_blocks = layout.count_blocks(metric.rank)
            matrices.first, matrices.second = metric.first.ctypes.data, metric.second.ctypes.data
        self._kernel(ctypes.addressof(self._memory))

    def save(self) -> dict[str, Any]:
        """Return a copy of all that lasts from one draw to the next."""
        parts = (self.state, self.adaptation)
        saved = {name: getattr(part, name) for part in parts for name, _ in part._fields_}
        saved |= {name: self.vectors[row].copy() for name, row in _VECTORS.items()}
        return saved | self.metric.save(self.dim)

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Undo `save`. A number that an earlier release did not save is 0."""
        for part in (self.state, self.adaptation):
            for name, _ in part._fields_:
                setattr(part, name, saved.get(name, 0))
        for name, row in _VECTORS.items():
            self.vectors[row] = saved[name]
        self.metric = Metric.restore(saved)
