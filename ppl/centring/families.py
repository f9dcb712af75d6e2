"""Where each family puts its unconstrained elements, and how widely, given the elements before.

An approximation will do, since it only chooses a change of variables. For a family with bounds it
is mostly the mode, and the curvature there.
"""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

import distributions as d
from distributions.combinators.transformation import Transformed
from distributions.combinators.truncation import Truncated
from distributions.special import cholesky, expit
from distributions.supports import real

# Solving a series costs the cube of its order.
_HIGHEST_ORDER = 4


class Independent(NamedTuple):
    """Elements that each have their own `loc` and `scale`."""

    loc: Any
    scale: Any


class Correlated(NamedTuple):
    """Vectors with a mean, and the Cholesky factor of a covariance."""

    loc: Any
    scale: Any


class Series(NamedTuple):
    """Series along the last axis, whose loc is `constant` plus a multiple of each value before.

    `coefficients` has those multiples along its last axis but one, the latest first.
    """

    constant: Any
    coefficients: Any
    scale: Any

    def locs(self, slope: Any, intercept: Any) -> Any:
        """Return the locs, if each value is `slope * loc + intercept`."""
        # The last few values form a state: that of `span` steps before times `carried`, plus
        # `state`. Each pass doubles the span, so a long series takes few operations.
        order, span = self.coefficients.shape[-2], 1
        is_latest = np.eye(order)[:, :1]
        state = is_latest * (slope * self.constant + intercept)[..., None, :]
        first_row = (slope[..., None, :] * self.coefficients)[..., None, :, :]
        carried = is_latest[..., None] * first_row + np.eye(order, k=-1)[..., None]
        while span < state.shape[-1]:
            state = state + np.sum(carried * _delayed(state, span)[..., None, :, :], axis=-2)
            earlier = _delayed(carried, span)[..., None, :, :, :]
            carried, span = np.sum(carried[..., None, :] * earlier, axis=-3), 2 * span
        return self.constant + np.sum(self.coefficients * _delayed(state, 1), axis=-2)


Placement = Independent | Correlated | Series


def _delayed(series: Any, steps: int) -> Any:
    zeros = np.zeros((*series.shape[:-1], min(steps, series.shape[-1])))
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
    | d.SkewStudentT
    | d.ExGaussian
    | d.LogNormal
    | d.LogitNormal,
) -> Placement:
    return Independent(distribution.loc, distribution.scale)


@placement.register
def _positive(
    distribution: d.HalfNormal | d.HalfStudentT | d.HalfCauchy | d.Rayleigh,
) -> Placement:
    return Independent(np.log(distribution.scale), 1.0)


@placement.register
def _power(distribution: d.Weibull | d.Frechet | d.LogLogistic) -> Placement:
    return Independent(np.log(distribution.scale), 1 / distribution.shape)


@placement.register
def _inverse_gamma(distribution: d.InverseGamma) -> Placement:
    shape = distribution.shape
    return Independent(np.log(distribution.scale / shape), 1 / np.sqrt(shape))


@placement.register
def _gamma(distribution: d.Gamma | d.Exponential) -> Placement:
    shape = distribution._form()[0]
    return Independent(np.log(shape) - distribution._log_rate(), 1 / np.sqrt(shape))


@placement.register
def _beta(distribution: d.Beta) -> Placement:
    a, b = distribution.alpha, distribution.beta
    return Independent(np.log(a / b), np.sqrt(1 / a + 1 / b))


@placement.register
def _dirichlet(distribution: d.Dirichlet) -> Placement:
    """Each break of the stick is a beta variable, and the bijector shifts its logit."""
    own = distribution.alpha[..., :-1]
    later = np.cumsum(distribution.alpha[..., :0:-1], axis=-1)[..., ::-1]
    shift = np.arange(own.shape[-1], 0, -1.0)
    return Independent(np.log(shift * own / later), np.sqrt(1 / own + 1 / later))


@placement.register
def _truncated(distribution: Truncated) -> Placement | None:
    """Place the log distance from a bound, or the difference of two, as a normal base would."""
    base, support = placement(distribution.base), distribution.support
    if not isinstance(base, Independent) or distribution.base.support is not real:
        return None
    bounds = [(1, support.lower)] * support.has_lower + [(-1, support.upper)] * support.has_upper
    loc, variance = 0.0, 0.0
    for sign, bound in bounds:
        log_distance = np.arcsinh(sign * (base.loc - bound) / (2 * base.scale))
        loc = loc + sign * (np.log(base.scale) + log_distance)
        variance = variance + expit(-2 * log_distance)
    return Independent(loc, np.sqrt(variance)) if bounds else base


@placement.register
def _transformed(distribution: Transformed) -> Placement | None:
    return placement(distribution.base)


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
    return Series(start + walk.drift[..., None], np.ones((1, 1)), walk.scale[..., None])


@placement.register
def _autoregression(series: d.AR) -> Placement | None:
    order, times = series._order, np.arange(series.steps)
    if order > _HIGHEST_ORDER:
        return None
    coefficients, scale = series.coefficients[..., None], series.scale[..., None]
    is_lag = np.eye(order)[..., None]
    # A stationary series predicts its first values from the fewer that come before them.
    for time, (terms, variance) in enumerate(
        series._predictors[:order] if series.start is None else ()
    ):
        own = sum((term[..., None, None] * is_lag[lag] for lag, term in enumerate(terms)), 0.0)
        coefficients = np.where(times == time, own, coefficients)
        scale = scale * np.where(times == time, np.sqrt(variance)[..., None], 1.0)
    constant = loc = series.loc + np.zeros(series.steps)
    for lag in range(order):
        known = -_delayed(loc, lag + 1)
        if series.start is not None:
            known = known + (times <= lag) * series.start[..., np.minimum(times - lag - 1, -1)]
        constant = constant + coefficients[..., lag, :] * known
    return Series(constant, coefficients, scale)


@placement.register
def _spatial(field: d.ICAR | d.CAR) -> Placement:
    """Give each area about the scale that it has once its neighbours are known."""
    weights = np.maximum(field.neighbours.degrees, 1)
    if isinstance(field, d.ICAR):
        return Independent(
            0.0, field.scale[..., None] / np.sqrt(np.mean(weights * field._divisors()))
        )
    return Independent(field.loc, field.scale[..., None] / np.sqrt(weights))
