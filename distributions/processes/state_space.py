"""Linear Gaussian state spaces, by the Kalman filter."""

import math
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np

from distributions.arrays import (
    Array,
    Shape,
    always,
    as_array,
    as_shape,
    broadcasts_to,
    quiet,
    spread,
    transpose,
)
from distributions.base import Distribution
from distributions.formulas import HALF_LOG_2PI
from distributions.supports import (
    Arrays,
    NonNegative,
    Real,
    SingularCovariance,
    real,
    real_matrices,
)

_MATRICES = ("transition", "state_cov", "start_cov")


class States(NamedTuple):
    """The mean and the covariance matrix of the state at each time."""

    mean: Array
    cov: Array


class _Update(NamedTuple):
    """What the filter knows just before one observation. The state is a column."""

    series: int
    mean: Array
    cov: Array
    design: Array
    #: The covariance of the state with the observation.
    cross: Array
    error: Array
    #: One over the variance of the error, or 0 for a gap.
    weight: Array


class StateSpace(Distribution):
    """Noisy observations of a hidden vector that moves linearly, with that state integrated out.

        state[0] ~ MvNormal(start, start_cov)
        state[t] ~ MvNormal(transition @ state[t - 1], state_cov)
        x[t] ~ Normal(loc + design @ state[t], scale)

    `shape` is the number of steps, or `(steps, series)`. `scale` and `loc` broadcast to it, as does
    `design` before its last axis, so each may vary over time. A number in place of a matrix
    stands for that multiple of the identity. The covariances may be singular.
    """

    shape: int | Shape
    transition: Annotated[Array, real_matrices]
    design: Real
    state_cov: SingularCovariance
    scale: NonNegative
    start_cov: SingularCovariance
    start: Real = 0.0
    loc: Real = 0.0

    examples = (
        {
            "shape": 4,
            "transition": 0.9,
            "design": 1.0,
            "state_cov": 0.3,
            "scale": 0.5,
            "start_cov": 2.0,
        },
        {
            "shape": (3, 2),
            "transition": [[1.0, 1.0], [0.0, 0.8]],
            "design": [[1.0, 0.0], [0.5, 2.0]],
            "state_cov": [[0.3, 0.1], [0.1, 0.2]],
            "scale": [0.5, 1.0],
            "start_cov": 2.0,
            "start": [1.0, -1.0],
            "loc": 0.5,
        },
    )

    def __post_init__(self) -> None:
        self.event_shape = shape = as_shape(self.shape)
        if len(shape) not in (1, 2) or 0 in shape:
            raise ValueError(f"StateSpace's shape is steps or (steps, series), not {self.shape}")
        self.shape, self._series = shape, math.prod(shape[1:])
        size = self._state_size = (as_array(self.design).shape or (1,))[-1]
        cores: dict[str, Shape] = dict.fromkeys(_MATRICES, (size, size))
        cores |= {"design": (*shape, size), "start": (size,), "scale": shape, "loc": shape}
        for name, core in cores.items():
            value, is_matrix = as_array(getattr(self, name)), name in _MATRICES
            if is_matrix and not value.shape:
                value = value * np.eye(size)
            tail = value.shape[-len(core) :]
            if tail != core if is_matrix else not broadcasts_to(tail, core):
                raise ValueError(
                    f"StateSpace's {name} has shape {value.shape}, but needs {core}, "
                    f"as the last axis of design gives the state {size} entries"
                )
            setattr(
                self, name, value[(None,) * (len(core) - value.ndim)] if tail != core else value
            )
        # How many axes a parameter has of its own depends on whether there are several series.
        self._constraints = self._constraints | {  # type: ignore[misc]
            name: Arrays(self._constraints[name], len(cores[name]))
            for name in ("design", "scale", "start", "loc")
        }
        for name, core in cores.items():
            self._include(name, getattr(self, name).shape, len(core))

    @property
    def support(self) -> Arrays:
        return Arrays(real, len(self.event_shape))

    def smooth(self, x: Array) -> States:
        """Return the distribution of each state given all of `x`, in which NaN marks a gap."""
        x = as_array(x)
        shape = self._result_shape(x) + self.event_shape[:1] + (self._state_size,)
        known = ~np.isnan(x)
        with quiet():
            updates = list(self._filter(np.where(known, x - self.loc, 0.0), known, self.start))
            means, covs, curvature = [], [], np.zeros((shape[-1], shape[-1]))
            for update, score in self._scores(updates):
                row = transpose(update.design)
                passed = np.eye(shape[-1]) - update.cross * update.weight * row
                curvature = (
                    update.design * update.weight * row + transpose(passed) @ curvature @ passed
                )
                if update.series == 0:
                    mean = update.mean + update.cov @ score
                    means.append(spread(mean[..., 0], shape[:-2] + shape[-1:]))
                    cov = update.cov - update.cov @ curvature @ update.cov
                    covs.append(spread(cov, shape[:-2] + shape[-1:] * 2))
                    curvature = transpose(self.transition) @ curvature @ self.transition
        return States(np.stack(means[::-1], axis=-2), np.stack(covs[::-1], axis=-3))

    def _entries(self, array: Array, after: int = 0) -> Iterator[Array]:
        """Yield the part of an array for each observation in turn, as a column."""
        ndim, parts = len(self.event_shape) + after, {}
        sizes = array.shape[-ndim:]
        for position in np.ndindex(self.event_shape):
            index = tuple(min(i, size - 1) for i, size in zip(position, sizes, strict=False))
            if index not in parts:
                parts[index] = array[(..., *index, slice(None) if after else None, None)]
            yield parts[index]

    def _filter(self, residuals: Array, known: Array, start: Array) -> Iterator[_Update]:
        """Take in the observations one by one, which needs no matrix to be inverted."""
        transition, back = self.transition, transpose(self.transition)
        mean, cov = start[..., None] * np.ones((self._state_size, 1)), self.start_cov
        columns = map(self._entries, (residuals, known, np.square(self.scale)))
        rows = zip(self._entries(self.design, 1), *columns, strict=True)
        has_gaps = not always(known)
        for index, (design, residual, is_known, noise) in enumerate(rows):
            time, series = divmod(index, self._series)
            if time and not series:
                mean, cov = transition @ mean, transition @ cov @ back + self.state_cov
            cross = cov @ design
            weight = 1 / (np.sum(design * cross, axis=-2, keepdims=True) + noise)
            if has_gaps:
                weight = np.where(is_known, weight, 0.0)
            error = residual - np.sum(design * mean, axis=-2, keepdims=True)
            yield _Update(series, mean, cov, design, cross, error, weight)
            mean, cov = mean + cross * (error * weight), cov - cross * transpose(cross) * weight

    def _scores(self, updates: list[_Update]) -> Iterator[tuple[_Update, Array]]:
        """Go backwards, with the gradient of the later observations' log density in the mean."""
        score, back = np.zeros((self._state_size, 1)), transpose(self.transition)
        for update in reversed(updates):
            explained = np.sum(update.cross * score, axis=-2, keepdims=True)
            score = score + update.design * ((update.error - explained) * update.weight)
            yield update, score
            if update.series == 0:
                score = back @ score

    def _logpdf(self, x: Array) -> Array:
        return self._marginal(x, np.ones(self.event_shape, bool))

    def _marginal(self, x: Array, known: np.ndarray) -> Array:
        residuals = x - self.loc
        batch = self._result_shape(residuals)
        errors, weights = (
            np.stack([spread(entry, (*batch, 1, 1)) for entry in column], axis=-1)[..., 0, 0, :]
            for column in zip(
                *((u.error, u.weight) for u in self._filter(residuals, known, self.start)),
                strict=True,
            )
        )
        is_known = known.reshape(*known.shape[: -len(self.event_shape)], -1)
        terms = 0.5 * (np.log(weights) - weights * np.square(errors)) - HALF_LOG_2PI
        return np.sum(terms if always(known) else np.where(is_known, terms, 0.0), axis=-1)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        def noise(root: np.ndarray) -> np.ndarray:
            return root @ rng.standard_normal((*shape, self._state_size, 1))

        state, root = self.start[..., None] + noise(_root(self.start_cov)), _root(self.state_cov)
        count = self._series
        signal = np.empty((*shape, self.event_shape[0] * count))
        for index, design in enumerate(self._entries(self.design, 1)):
            if index and not index % count:
                state = self.transition @ state + noise(root)
            signal[..., index] = np.sum(design * state, axis=(-2, -1))
        full = shape + self.event_shape
        return self.loc + signal.reshape(full) + self.scale * rng.standard_normal(full)

    def _sample_given(self, rng: np.random.Generator, x: Array, known: np.ndarray) -> Array:
        # A free draw, plus the smoothed difference between the data and that draw.
        free = self._sample(rng, x.shape[: -len(self.event_shape)])
        misses = np.where(known, x - free, 0.0)
        updates = [u._replace(cov=None) for u in self._filter(misses, known, np.zeros(1))]
        shifts = [
            np.sum(update.design * update.mean + update.cross * score, axis=(-2, -1))
            for update, score in self._scores(updates)
        ]
        return free + np.stack(shifts[::-1], axis=-1).reshape(x.shape)


def _root(cov: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(cov)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
