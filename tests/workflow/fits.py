"""Models with closed forms, and traces of exact or chosen draws."""

import numpy as np

from ppl import Normal, deterministic, model
from ppl.traces import Labels, build_trace

NOISE, PRIOR = 0.5, 2.0
_rng = np.random.default_rng(0)
X = np.column_stack([np.ones(30), _rng.normal(size=30)])
Y = X @ [1.0, -2.0] + NOISE * _rng.normal(size=30)


@model
def linear(X, y=None):
    beta = ~Normal(0, PRIOR).expand(X.shape[1])
    mu = deterministic(X @ beta)
    y = ~Normal(mu, NOISE)


@model
def linear_loop(X, y):
    beta = ~Normal(0, PRIOR).expand(X.shape[1])
    for i in reversed(range(len(X))):
        y[i] = ~Normal(X[i] @ beta, NOISE)


@model
def linear_branching(X, y):
    beta = ~Normal(0, PRIOR).expand(X.shape[1])
    if beta[0] > 1:  # It cannot be recorded.
        beta = beta + 0.0
    y = ~Normal(X @ beta, NOISE)


def conjugate(X, y):
    """Return the posterior mean and covariance of beta."""
    covariance = np.linalg.inv(X.T @ X / NOISE**2 + np.eye(X.shape[1]) / PRIOR**2)
    return covariance @ X.T @ y / NOISE**2, covariance


def predictive(X, y, rows):
    """Return the mean and standard deviation of y at new rows."""
    mean, covariance = conjugate(X, y)
    return rows @ mean, np.sqrt(np.sum(rows @ covariance * rows, axis=-1) + NOISE**2)


def linear_trace(count=4000):
    beta = np.random.default_rng(1).multivariate_normal(*conjugate(X, Y), count)
    return trace_of({"beta": beta, "mu": beta @ X.T}, {"y": Y})


def trace_of(draws, observed=None, coords=None, dims=None):
    """Make a trace of two chains from arrays with a row for each draw."""
    observed = {name: np.asarray(data) for name, data in (observed or {}).items()}
    shapes = {name: np.shape(rows)[1:] for name, rows in draws.items()}
    posterior = {name: np.reshape(rows, (2, -1, *shapes[name])) for name, rows in draws.items()}
    shapes |= {name: data.shape for name, data in observed.items()}
    groups = {"posterior": posterior, "observed_data": observed}
    return build_trace(groups, Labels(shapes, coords, dims), {})


def constant_trace(values, observed=None, count=4000, **labels):
    draws = {name: np.repeat([value], count, axis=0) for name, value in values.items()}
    return trace_of(draws, observed, **labels)


def rows_of(array):
    return np.concatenate(array.values)


def assert_normal(array, mean, sd):
    """Check the moments of independent, nearly normal draws, to five standard errors."""
    rows = rows_of(array)
    error = 5 * np.asarray(sd) / np.sqrt(len(rows)) + 1e-9
    assert np.all(np.abs(rows.mean(axis=0) - mean) <= error)
    assert np.all(np.abs(rows.std(axis=0) - sd) <= error)
