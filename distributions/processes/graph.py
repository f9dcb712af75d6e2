"""Which areas are neighbours, and the sparse algebra that depends on that alone."""

import functools
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from distributions.arrays import Array
from distributions.flattening import Setting

if TYPE_CHECKING:
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import SuperLU

# A log determinant is interpolated in atanh(rho) as far as this, beyond which it is straight.
_REACH = 9.0
_DEGREE = 128
_COLUMNS_AT_ONCE = 64


class Adjacency(Setting):
    """Undirected edges with positive weights. An area with none is an island."""

    def __init__(
        self, size: int, first: np.ndarray, second: np.ndarray, weights: np.ndarray
    ) -> None:
        self.size, self.first, self.second, self.weights = size, first, second, weights
        degrees = np.bincount(np.r_[first, second], np.r_[weights, weights], size)
        self.is_island = degrees == 0
        #: The total weight of each area's edges, but 1 for an island.
        self.degrees = degrees + self.is_island

    def __reduce__(self) -> tuple[object, ...]:
        return _shared, (self.size, *(a.tobytes() for a in (self.first, self.second, self.weights)))

    def __repr__(self) -> str:
        return f"<{self.size} areas, {len(self.weights)} edges>"

    @cached_property
    def components(self) -> np.ndarray:
        """The number of each area's connected component."""
        from scipy.sparse.csgraph import connected_components

        return connected_components(self._precision(1.0))[1].astype(np.intp)

    def _precision(self, rho: float) -> "csc_array":
        """Return the degrees less `rho` times the weights."""
        from scipy.sparse import csc_array

        areas, links = np.arange(self.size), -rho * self.weights
        rows, columns = np.r_[areas, self.first, self.second], np.r_[areas, self.second, self.first]
        return csc_array((np.r_[self.degrees, links, links], (rows, columns)))

    def _edge_noise(self, rng: np.random.Generator, count: int, sign: float) -> np.ndarray:
        """Draw columns whose covariance is `_precision(sign)`."""
        from scipy.sparse import csr_array

        roots, edges = np.sqrt(self.weights), np.arange(len(self.weights))
        cells = np.r_[self.first, self.second], np.r_[edges, edges]
        incidence = csr_array((np.r_[roots, -sign * roots], cells), (self.size, len(edges)))
        noise = incidence @ rng.standard_normal((len(edges), count))
        noise[self.is_island] = rng.standard_normal((self.is_island.sum(), count))
        return noise

    def proper_draws(self, rng: np.random.Generator, rho: float, count: int) -> np.ndarray:
        """Draw rows whose precision is the degrees less `rho` times the weights."""
        own = np.sqrt((1 - abs(rho)) * self.degrees)[:, None] * rng.standard_normal(
            (self.size, count)
        )
        shared = np.sqrt(abs(rho)) * self._edge_noise(rng, count, np.sign(rho))
        return _factorised(self._precision(rho)).solve(own + shared).T

    def log_det(self, rho: Array) -> Array:
        """Return the log determinant of that precision, at a cost that no graph raises."""
        t = np.arctanh(rho) / _REACH
        near = np.clip(t, -1 + 1e-9, 1 - 1e-9)
        series = self._log_det_series
        inside = np.sum(
            series.coef * np.cos(np.arange(_DEGREE + 1) * np.arccos(near)[..., None]), -1
        )
        return inside + (t - near) * np.where(t < 0, *series.deriv()([-1, 1]))

    @cached_property
    def _log_det_series(self) -> "np.polynomial.Chebyshev":
        def exact(points: np.ndarray) -> np.ndarray:
            matrices = map(self._precision, np.tanh(_REACH * points))
            return np.array([_log_det(_factorised(matrix)) for matrix in matrices])

        return np.polynomial.Chebyshev.interpolate(exact, _DEGREE)

    @cached_property
    def _anchored(self) -> "SuperLU":
        """The Laplacian, made invertible by tying one area of each component to zero."""
        laplacian = self._precision(1.0)
        anchors = np.zeros(self.size)
        anchors[np.unique(self.components, return_index=True)[1]] = 1
        laplacian.setdiag(self.degrees + anchors * ~self.is_island)
        return _factorised(laplacian)

    @cached_property
    def component_sizes(self) -> np.ndarray:
        """The number of areas in each area's component."""
        return np.bincount(self.components)[self.components]

    @cached_property
    def intrinsic_log_det(self) -> float:
        """The log product of the Laplacian's nonzero eigenvalues, by Kirchhoff's theorem."""
        return _log_det(self._anchored) + float(np.sum(np.log(np.bincount(self.components))))

    def _component_means(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.components, values)[self.components] / self.component_sizes

    def intrinsic_draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw rows whose precision is the Laplacian, and that sum to zero in each component."""
        draws = self._anchored.solve(self._edge_noise(rng, count, 1.0)).T
        for row in draws:
            row -= self._component_means(row) * ~self.is_island
        return draws

    @cached_property
    def intrinsic_variances(self) -> np.ndarray:
        """The variance of each entry of those draws."""
        solve, diagonal = self._anchored.solve, []
        for start in range(0, self.size, _COLUMNS_AT_ONCE):
            units = np.eye(self.size, min(_COLUMNS_AT_ONCE, self.size - start), -start)
            diagonal.append(np.diagonal(solve(units), -start).copy())
        row_means = solve(1 / self.component_sizes)
        centred = np.concatenate(diagonal) - 2 * row_means + self._component_means(row_means)
        return np.where(self.is_island, 1.0, centred)

    @cached_property
    def typical_variances(self) -> np.ndarray:
        """The geometric mean of those variances in each area's component: the BYM2 scale."""
        return np.exp(self._component_means(np.log(self.intrinsic_variances)))


def _factorised(matrix: "csc_array") -> "SuperLU":
    from scipy.sparse.linalg import splu

    return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def _log_det(factors: "SuperLU") -> float:
    return float(np.sum(np.log(factors.U.diagonal())))


@functools.lru_cache(8)
def _shared(size: int, first: bytes, second: bytes, weights: bytes) -> Adjacency:
    """Return one graph for equal edges, so that every run of a model shares its factorisations."""
    ends = (np.frombuffer(end, np.int64) for end in (first, second))
    return Adjacency(size, next(ends), next(ends), np.frombuffer(weights))


def as_graph(neighbours: Array, size: int | None) -> Adjacency:
    """Read a dense or sparse adjacency matrix, or pairs of areas out of `size`."""
    if isinstance(neighbours, Adjacency):
        return neighbours
    if not hasattr(neighbours, "tocoo"):
        neighbours = np.asarray(neighbours, float)
    shape = neighbours.shape
    is_square = len(shape) == 2 and shape[0] == shape[1]
    if is_square and size in (None, shape[0]):
        size, (first, second, weights) = shape[0], _matrix_edges(neighbours)
    elif len(shape) == 2 and 2 in shape:
        if size is None:
            raise ValueError("pairs of neighbours do not tell how many areas there are; give size=")
        first, second = _pair_edges(neighbours if shape[1] == 2 else neighbours.T, size)
        weights = np.ones(len(first))
    else:
        raise ValueError(
            "neighbours must be a square matrix with a row for each area, or pairs of areas, "
            f"but has shape {shape}"
        )
    ends = (end.astype(np.int64).tobytes() for end in (first, second))
    return _shared(int(size), *ends, weights.tobytes())


def _matrix_edges(matrix: Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from scipy.sparse import csr_array, triu

    matrix = csr_array(matrix, dtype=float, copy=True)
    matrix.eliminate_zeros()
    if not np.all((matrix.data > 0) & (matrix.data < np.inf)) or (matrix != matrix.T).nnz:
        raise ValueError("a matrix of neighbours must be symmetric, finite and not negative")
    if len(own := np.flatnonzero(matrix.diagonal())):
        raise ValueError(f"area {own[0]} is given as its own neighbour")
    upper = triu(matrix).tocoo()
    return upper.row, upper.col, upper.data


def _pair_edges(pairs: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    if np.any(bad := ~((pairs >= 0) & (pairs < size) & (pairs == np.floor(pairs)))):
        raise ValueError(f"areas count from 0 to {size - 1}, but a pair holds {pairs[bad][0]:g}")
    lesser, greater = np.sort(pairs.astype(np.int64), axis=1).T
    if np.any(own := lesser == greater):
        raise ValueError(f"area {lesser[own][0]} is given as its own neighbour")
    return np.divmod(np.unique(lesser * size + greater), size)
