"""Where each family puts its unconstrained elements, and how widely, given the elements before.

An approximation will do, since it only chooses a change of variables. For the gamma and beta
families it is the mode, and the curvature there.
"""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

import distributions as d
from distributions.special import cholesky


class Independent(NamedTuple):
    """Elements that each have their own `loc` and `scale`."""

    loc: Any
    scale: Any


class Correlated(NamedTuple):
    """Vectors with a mean, and the Cholesky factor of a covariance."""

    loc: Any
    scale: Any


class Series(NamedTuple):
    """Series along the last axis, each loc being `constant + persistence * the value before`."""

    constant: Any
    persistence: Any
    scale: Any

    def locs(self, slope: Any, intercept: Any) -> Any:
        """Return the locs, if each value is `slope * loc + intercept`."""
        # Each pass doubles the span that is solved, so a long series takes few operations.
        locs = self.constant + self.persistence * _delayed(intercept, 1)
        carried, span = self.persistence * _delayed(slope, 1), 1
        while span < locs.shape[-1]:
            locs = locs + carried * _delayed(locs, span)
            carried, span = carried * _delayed(carried, span), 2 * span
        return locs


Placement = Independent | Correlated | Series


def _delayed(series: Any, steps: int) -> Any:
    zeros = np.zeros((*series.shape[:-1], steps))
    return np.concatenate([zeros, series[..., :-steps]], axis=-1)


@singledispatch
def placement(distribution: d.Distribution) -> Placement | None:
    """Return the placement of a distribution's elements, or None if its family has none."""
    return None


@placement.register
def _location_scale(
    distribution: d.Normal
    | d.StudentT
    | d.Cauchy
    | d.Laplace
    | d.AsymmetricLaplace
    | d.Logistic
    | d.Gumbel
    | d.SkewNormal
    | d.ExGaussian
    | d.LogNormal
    | d.LogitNormal,
) -> Placement:
    return Independent(distribution.loc, distribution.scale)


@placement.register
def _positive(
    distribution: d.HalfNormal | d.HalfStudentT | d.HalfCauchy | d.Rayleigh | d.Weibull,
) -> Placement:
    return Independent(np.log(distribution.scale), 1.0)


@placement.register
def _gamma(distribution: d.Gamma | d.Exponential) -> Placement:
    shape = distribution._form()[0]
    return Independent(np.log(shape) - distribution._log_rate(), 1 / np.sqrt(shape))


@placement.register
def _beta(distribution: d.Beta) -> Placement:
    a, b = distribution.alpha, distribution.beta
    return Independent(np.log(a / b), np.sqrt(1 / a + 1 / b))


@placement.register
def _elliptical(distribution: d.MvNormal | d.MvStudentT) -> Placement:
    if distribution.scale is not None:
        return Independent(distribution.loc, distribution.scale)
    factor = cholesky(distribution._matrix()) if distribution.chol is None else distribution.chol
    return Correlated(distribution.loc, factor)


@placement.register
def _zero_sum(distribution: d.ZeroSumNormal) -> Placement:
    return Independent(0.0, distribution.scale[..., None])


@placement.register
def _walk(walk: d.GaussianRandomWalk) -> Placement:
    start = walk.start[..., None] * (np.arange(walk.steps) == 0)
    return Series(start + walk.drift[..., None], 1.0, walk.scale[..., None])
