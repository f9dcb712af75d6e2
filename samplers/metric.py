"""Metrics in the form that the kernel applies them, and what they cost."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from samplers.kernel.layout import LANES, aligned_zeros, count_blocks


class Metric(NamedTuple):
    """The part of a metric that mixes coordinates.

    The inverse mass matrix is `D B B D`, where `D` is the chain's diagonal of scales and `B` is
    symmetric: the identity for "diag", `first` for "dense", and `I + second @ first` for
    "lowrank". Matrices are stored as `_pack` lays them out. `draws` counts those it was fitted to.
    """

    kind: str = "diag"
    rank: int = 0
    first: np.ndarray = np.empty(0)
    second: np.ndarray = np.empty(0)
    draws: int = 0

    def save(self, dim: int) -> dict[str, Any]:
        """Return the fields as a chain's state names them, with the matrices in plain form."""
        state = {"metric": self.kind, "metric_rank": self.rank, "metric_draws": self.draws}
        if self.kind != "diag":
            rows = dim if self.kind == "dense" else self.rank
            state["metric_first"] = _unpack(self.first, rows, dim)
        if self.kind == "lowrank":
            state["metric_second"] = _unpack(self.second, dim, self.rank)
        return state

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Metric":
        """Undo `save`."""
        names = ("metric_first", "metric_second")
        first, second = (_pack(state[name]) if name in state else np.empty(0) for name in names)
        return cls(state["metric"], state["metric_rank"], first, second, state["metric_draws"])


def stretch(kind: str, directions: np.ndarray, variances: np.ndarray) -> Metric:
    """Return the metric with these variances along orthonormal columns, and 1 across them."""
    dim, rank = directions.shape
    weighted = directions * (np.sqrt(variances) - 1)
    if kind == "dense":
        return Metric(kind, rank, _pack(np.eye(dim) + weighted @ directions.T))
    return Metric(kind, rank, _pack(directions.T), _pack(weighted))


def _pack(matrix: np.ndarray) -> np.ndarray:
    """Cut a matrix into bands of LANES rows, each stored column by column, in reading order."""
    rows, columns = (count_blocks(length) * LANES for length in matrix.shape)
    padded = np.zeros((rows, columns))
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    packed = aligned_zeros(rows // LANES * columns, LANES).reshape(-1, columns, LANES)
    packed[:] = padded.reshape(-1, LANES, columns).swapaxes(1, 2)
    return packed


def _unpack(packed: np.ndarray, rows: int, columns: int) -> np.ndarray:
    bands, width, _ = packed.shape
    return packed.swapaxes(1, 2).reshape(bands * LANES, width)[:rows, :columns].copy()


def leapfrog_cost(kind: str, dim: int, rank: int = 0) -> float:
    """Estimate the nanoseconds that a leapfrog step takes, apart from the gradient."""
    width = count_blocks(dim) * LANES
    diagonal = 55 + 1.3 * width
    if kind == "diag":
        return diagonal
    entries = width * width if kind == "dense" else 2 * width * count_blocks(rank) * LANES
    per_entry = 0.1 if entries < 2**20 else 0.3  # Beyond that, they come from main memory.
    return diagonal + 30 + 2 * entries * per_entry
