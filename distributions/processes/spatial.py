"""Conditional autoregressions: effects of areas that resemble those of their neighbours."""

import math
from dataclasses import KW_ONLY
from typing import Annotated

import numpy as np

from distributions.arrays import Array, Shape, pad
from distributions.base import Distribution
from distributions.bijectors.base import Bijector
from distributions.formulas import HALF_LOG_2PI
from distributions.processes.graph import Adjacency, as_graph
from distributions.supports import TOLERANCE, Interval, Positive, RealEntries, Support, real_vectors

# A triangle with a tail, an island, and a pair.
_PAIRS = [[0, 2], [2, 3], [0, 3], [3, 5], [4, 6]]


def _run_sums(x: Array, ends: np.ndarray) -> Array:
    """Return the sums of consecutive runs of entries, given the index after each run."""
    if len(ends) == 1:
        return np.sum(x, axis=-1, keepdims=True)
    totals = pad(np.cumsum(x, axis=-1), before=0.0)
    return totals[..., ends] - totals[..., np.r_[0, ends[:-1]]]


class _ToZeroSums(Bijector):
    """The reflection of `ToZeroSum` in each component of a graph, and the identity on islands."""

    input_ndim = output_ndim = 1

    def __init__(self, graph: Adjacency) -> None:
        self._components = components = graph.components
        order = np.argsort(components, kind="stable")
        self._last = order[np.cumsum(np.bincount(components)) - 1]
        is_free = graph.is_island.copy()
        is_free[np.setdiff1d(order, self._last)] = True
        self._free = order[is_free[order]]
        self._ends = np.cumsum(np.bincount(components[self._free]))
        self._sources = np.full(graph.size, len(self._free))
        self._sources[self._free] = np.arange(len(self._free))
        root = np.sqrt(graph.component_sizes)
        self._of_last = np.where(is_free, 1 / (root + 1), 1.0) * ~graph.is_island
        self._of_sum = -self._of_last / root

    def inverse_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], len(self._free))

    def forward_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], len(self._sources))

    def _forward(self, u: Array) -> tuple[Array, Array]:
        sums = _run_sums(u, self._ends)[..., self._components]
        return pad(u, after=0.0)[..., self._sources] + self._of_sum * sums, 0.0

    def _inverse(self, x: Array) -> Array:
        return (x - self._of_last * x[..., self._last[self._components]])[..., self._free]


class _ZeroSums(Support):
    event_ndim = 1

    def __init__(self, graph: Adjacency) -> None:
        self.graph = graph

    def screen(self, x: Array) -> Array:
        components = self.graph.components
        order = np.argsort(components, kind="stable")
        linked = (x * ~self.graph.is_island)[..., order]
        sums = _run_sums(linked, np.cumsum(np.bincount(components)))
        return np.max(np.abs(sums), axis=-1) <= TOLERANCE * np.sum(np.abs(x), axis=-1)

    @property
    def bijector(self) -> Bijector:
        return _ToZeroSums(self.graph)

    def __str__(self) -> str:
        return "vectors that sum to 0 over each group of connected areas"


class _OnGraph(Distribution):
    neighbours: Array
    _: KW_ONLY
    size: int | None = None

    def __post_init__(self) -> None:
        self.neighbours = as_graph(self.neighbours, self.size)
        super().__post_init__()
        self._set_event_size(neighbours=self.neighbours.size)


class ICAR(_OnGraph):
    """The intrinsic autoregression: neighbours differ by Normal(0, scale), as far as they can.

    Each connected group sums to zero, and an island is Normal(0, scale). If `scaled`, the variances
    in each group have the geometric mean `scale**2`, as BYM2 needs. The density is per unit area.
    """

    scale: Positive = 1.0
    _: KW_ONLY
    scaled: bool = False

    examples = (
        {"neighbours": _PAIRS, "size": 7, "scale": 1.5},
        {"neighbours": [[0, 2, 0], [2, 0, 0.5], [0, 0.5, 0]], "scaled": True},
    )
    extremes = ({"neighbours": _PAIRS, "size": 7, "scale": 1e-100, "scaled": True},)

    @property
    def support(self) -> Support:
        return _ZeroSums(self.neighbours)

    def _divisors(self) -> np.ndarray:
        """Return what each area's variance is divided by."""
        graph = self.neighbours
        return graph.typical_variances if self.scaled else np.ones(graph.size)

    def _logpdf(self, x: Array) -> Array:
        graph, divisors = self.neighbours, self._divisors()
        steps = x[..., graph.first] - x[..., graph.second]
        squares = np.sum(graph.weights * divisors[graph.first] * np.square(steps), axis=-1)
        if graph.is_island.any():
            squares = squares + np.sum(np.square(x[..., np.flatnonzero(graph.is_island)]), axis=-1)
        freedom = 1 - ~graph.is_island / graph.component_sizes
        log_det = graph.intrinsic_log_det + freedom @ np.log(divisors)
        normaliser = round(freedom.sum()) * (np.log(self.scale) + HALF_LOG_2PI) - 0.5 * log_det
        return -0.5 * squares / np.square(self.scale) - normaliser

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        draws = self.neighbours.intrinsic_draws(rng, math.prod(shape)) / np.sqrt(self._divisors())
        return self.scale[..., None] * draws.reshape(shape + self.event_shape)

    def _mean(self) -> Array:
        return 0.0

    def _variance(self) -> Array:
        variances = self.neighbours.intrinsic_variances / self._divisors()
        return np.square(self.scale)[..., None] * variances


class CAR(_OnGraph):
    """The normal vector with precision `(D - rho W) / scale**2`, for weights W with row sums D.

    Given the others, an area's mean is `rho` times that of its neighbours, measured from `loc`.
    An island is Normal(loc, scale).
    """

    rho: Annotated[Array, Interval(-1, 1, open=True)]
    scale: Positive = 1.0
    loc: RealEntries = 0.0

    support = real_vectors
    examples = ({"neighbours": _PAIRS, "size": 7, "rho": 0.8, "scale": 1.5, "loc": 0.5},)
    extremes = tuple({"neighbours": _PAIRS, "size": 7, "rho": rho} for rho in (-0.9999, 0, 0.9999))

    def _logpdf(self, x: Array) -> Array:
        graph, z = self.neighbours, x - self.loc
        products = np.sum(graph.weights * z[..., graph.first] * z[..., graph.second], axis=-1)
        squares = np.sum(graph.degrees * np.square(z), axis=-1) - 2 * self.rho * products
        normaliser = graph.size * (np.log(self.scale) + HALF_LOG_2PI) - 0.5 * graph.log_det(
            self.rho
        )
        return -0.5 * squares / np.square(self.scale) - normaliser

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        rhos, draws = np.broadcast_to(self.rho, shape), np.empty(shape + self.event_shape)
        for rho, count in zip(*np.unique(rhos, return_counts=True), strict=True):
            draws[rhos == rho] = self.neighbours.proper_draws(rng, rho, count)
        return self.loc + self.scale[..., None] * draws

    def _mean(self) -> Array:
        return self.loc
