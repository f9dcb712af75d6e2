"""What a run gives back, and the buffers that chains write it into."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Draws:
    """Draws of several chains.

    Attributes:
        positions: shaped (chain, draw, dim).
        stats: arrays shaped (chain, draw), under ArviZ's names: `lp`, `acceptance_rate`,
            `step_size`, `n_steps`, `diverging`, `energy`, and for NUTS alone `tree_depth` and
            `reached_max_treedepth`. With thinning, `diverging` also covers the iterations
            dropped since the draw before, so that thinning hides no divergence. MH has only
            the first two.
    """

    positions: np.ndarray
    stats: dict[str, np.ndarray]


@dataclass(frozen=True)
class Run(Draws):
    """The draws after warm-up, and how they were made.

    Attributes:
        warmup: the warm-up draws, unthinned, if `keep_warmup` asked for them.
        metrics: for each chain, the metric it ended with: "diag", "dense" or "lowrank".
        gradient_evaluations: over all chains, warm-up included.
        sampling_time: wall seconds for warm-up and draws.
        compile_time: wall seconds spent loading the sampler's machine code, or building it.
    """

    warmup: Draws | None
    metrics: tuple[str, ...]
    gradient_evaluations: int
    sampling_time: float
    compile_time: float


@dataclass(frozen=True)
class Progress:
    """How far a run has come, summed over its chains.

    Attributes:
        done: iterations finished, counting warm-up and those that thinning drops.
        total: what `done` will be at the end.
        divergences: divergent iterations after warm-up.
        warming_up: whether any chain is still in warm-up.
    """

    done: int
    total: int
    divergences: int
    warming_up: bool


class Buffers:
    """Room for the draws of all chains, which write a row of each array for a draw."""

    def __init__(self, chains: int, draws: int, dim: int, columns: Mapping[str, Any]) -> None:
        self.positions = np.empty((chains, draws, dim))
        self.stats = np.empty((chains, draws, len(columns)))
        self._columns = columns

    def first(self, draws: int) -> Draws:
        """Return the first draws of every chain."""
        stats = named_statistics(self.stats[:, :draws], self._columns)
        return Draws(self.positions[:, :draws], stats)


def named_statistics(rows: np.ndarray, dtypes: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Split rows of statistics into an array for each column that has a dtype."""
    columns = enumerate(dtypes.items())
    return {name: rows[..., i].astype(dtype) for i, (name, dtype) in columns if dtype is not None}
