"""Draws as functions of noise that depends on nothing.

A series can then have all its noise drawn beforehand, and run its steps as machine code.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import distributions as d
from distributions.special import expit


def from_noise(distribution: Any, draw: Callable[[d.Distribution], Any]) -> Any:
    """Return a draw, given what draws from a standard distribution; None if there is no formula."""
    kind = type(distribution)

    def noise(standard: d.Distribution) -> Any:
        return draw(standard.expand(distribution.batch_shape + distribution.event_shape))

    if kind in (d.Normal, d.Laplace, d.Logistic, d.Cauchy):
        return distribution.loc + distribution.scale * noise(kind(0, 1))
    if kind is d.StudentT:
        return distribution.loc + distribution.scale * noise(kind(distribution.df, 0, 1))
    if kind is d.LogNormal:
        return np.exp(distribution.loc + distribution.scale * noise(d.Normal(0, 1)))
    if kind is d.MvNormal:
        return distribution._colour(noise(d.Normal(0, 1)))
    if kind is d.Bernoulli:
        return 1 * (noise(d.Uniform(0, 1)) < distribution.p)
    if kind is d.BernoulliLogit:
        return 1 * (noise(d.Uniform(0, 1)) < expit(distribution.logit))
    if kind is d.Categorical:
        totals = np.cumsum(distribution.p, axis=-1)
        return np.sum(totals[..., :-1] <= noise(d.Uniform(0, 1))[..., None] * totals[..., -1:], -1)
    return None
