"""Series whose every value is a linear function of the last few, plus noise."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from distributions.arrays import Array, Shape, as_array, broadcast_shapes, spread
from distributions.base import Distribution, Requirement
from distributions.formulas import HALF_LOG_2PI
from distributions.processes.state_space import StateSpace
from distributions.supports import Positive, RealEntries, RealVector, real_vectors


class AR(Distribution):
    """`loc` plus a series z with z[t] ~ Normal(sum(coefficients[k] * z[t - 1 - k]), scale).

    The series is stationary from its first step, unless `start` gives the values of z before
    that, oldest first. Then the coefficients may be any.
    """

    steps: int
    coefficients: RealVector
    scale: Positive = 1.0
    loc: RealEntries = 0.0
    start: RealVector = None

    support = real_vectors
    examples = (
        {"steps": 5, "coefficients": [0.5, -0.3, 0.2], "scale": 0.7, "loc": 1.0},
        {"steps": 4, "coefficients": [1.1, 0.2], "start": [0.5, -1.0]},
    )
    extremes = ({"steps": 1, "coefficients": [0.5, 0.4]}, {"steps": 9, "coefficients": 0.999999})

    def __post_init__(self) -> None:
        self.coefficients = np.atleast_1d(as_array(self.coefficients))
        self._order = self.coefficients.shape[-1]
        if self.start is not None:
            self.start = as_array(self.start)
            if not self.start.shape:
                self.start = spread(self.start, (self._order,))
            if self.start.shape[-1] != self._order:
                raise ValueError(
                    f"AR's start needs one value for each of {self._order} coefficients"
                )
        super().__post_init__()
        self._set_event_size(steps=self.steps)
        if self.loc.shape:
            self._set_event_size(steps=self.steps, loc=self.loc.shape[-1])

    @cached_property
    def _predictors(self) -> list[tuple[list[Array], Array]]:
        """The best coefficients given 0, 1, ... earlier values, with their variance over scale**2.

        This is Durbin and Levinson's recursion, run from the highest order down.
        """
        found = [([self.coefficients[..., k] for k in range(self._order)], as_array(1))]
        while found[-1][0]:
            (*rest, partial), variance = found[-1]
            kept = 1 - np.square(partial)
            lower = [(a + partial * b) / kept for a, b in zip(rest, rest[::-1], strict=True)]
            found.append((lower, variance / kept))
        return found[::-1]

    def _requirements(self) -> Iterable[Requirement]:
        if self.start is None:
            partials = np.stack([terms[-1] for terms, _ in self._predictors[1:]], axis=-1)
            yield (
                "coefficients",
                np.all(np.abs(partials) < 1, axis=-1),
                "be stationary, or come with start=",
            )

    def _terms(self, x: Array) -> Array:
        """Return the log density of each entry, given those before it."""
        z, order, parts = x - self.loc, self._order, []
        if self.start is None:
            for time, (terms, variance) in enumerate(self._predictors[: min(order, self.steps)]):
                error = z[..., time] - sum(a * z[..., time - 1 - k] for k, a in enumerate(terms))
                parts.append(_normal(error, self.scale * np.sqrt(variance))[..., None])
        else:
            z = _joined([self.start, z])
        if (end := z.shape[-1]) > order:
            errors = z[..., order:]
            for lag in range(1, order + 1):
                errors = (
                    errors - self.coefficients[..., lag - 1, None] * z[..., order - lag : end - lag]
                )
            parts.append(_normal(errors, self.scale[..., None]))
        return _joined(parts)

    def _logpdf(self, x: Array) -> Array:
        return np.sum(self._terms(x), axis=-1)

    def _marginal(self, x: Array, known: np.ndarray) -> Array:
        if np.all(known[..., 1:] <= known[..., :-1]):  # Gaps at the end need no filter.
            return np.sum(np.where(known, self._terms(x), 0.0), axis=-1)
        return self._state_space()._marginal(x, known)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self._state_space()._sample(rng, shape)

    def _sample_given(self, rng: np.random.Generator, x: Array, known: np.ndarray) -> Array:
        return self._state_space()._sample_given(rng, x, known)

    def _state_space(self) -> StateSpace:
        """Return the same distribution, with the latest values as its state."""
        lags, variance = np.arange(self._order), np.square(self.scale)[..., None, None]
        first = (lags == 0).astype(float)
        transition = first[:, None] * self.coefficients[..., None, :] + np.eye(len(lags), k=-1)
        start_cov = state_cov = variance * np.diag(first)
        if self.start is None:
            covariances, start = [self._predictors[0][1]], as_array(0)
            for terms, _ in self._predictors[1:-1]:
                covariances.append(
                    sum(a * c for a, c in zip(terms, covariances[::-1], strict=True))
                )
            start_cov = variance * np.stack(covariances, axis=-1)[..., np.abs(lags[:, None] - lags)]
        else:
            start = np.sum(transition * self.start[..., None, ::-1], axis=-1)
        return StateSpace(self.steps, transition, first, state_cov, 0.0, start_cov, start, self.loc)


def _normal(errors: Array, scale: Array) -> Array:
    return -0.5 * np.square(errors / scale) - np.log(scale) - HALF_LOG_2PI


def _joined(vectors: list[Array]) -> Array:
    batch = broadcast_shapes(*(vector.shape[:-1] for vector in vectors))
    return np.concatenate([spread(v, batch + v.shape[-1:]) for v in vectors], axis=-1)
