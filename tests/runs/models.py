"""A small model, and the comparison of traces, for the tests of long runs."""

import numpy as np
import xarray as xr

from ppl import HalfNormal, Normal, deterministic, model

X = np.array([1.0, 2.0, 3.0, 4.0, 5.0])
Y = np.array([2.9, 5.2, 7.1, 8.8, 11.3])


@model
def line(x=X, y=Y, prior=10.0, at=6.0):
    beta = ~Normal(0, prior).expand(2)
    sigma = ~HalfNormal(1)
    forecast = deterministic(beta[0] + beta[1] * at)
    y = ~Normal(beta[0] + beta[1] * x, sigma)


def assert_same_draws(found, expected, groups=("posterior", "sample_stats")):
    for group in groups:
        one, other = (xr.Dataset(dict(trace[group].data_vars)) for trace in (found, expected))
        xr.testing.assert_equal(one, other)
        assert dict(one.dtypes) == dict(other.dtypes)
