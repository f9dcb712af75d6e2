"""Native densities with known answers."""

import math
from functools import cache

import numpy as np
from scipy import stats

from samplers import NativeDensity


@cache
def _compiled(function):
    import numba

    return numba.cfunc("f8(CPointer(f8), CPointer(f8), CPointer(f8))", error_model="numpy")(
        function
    )


def _native(function, dim, *parameters, cost=1000.0):
    workspace = np.concatenate([[dim], *map(np.ravel, parameters)]).astype(float)
    return NativeDensity(dim, _compiled(function).address, workspace.copy, cost)


def _independent(x, gradient, workspace):
    dim, total = int(workspace[0]), 0.0
    for i in range(dim):
        scale = workspace[1 + dim + i]
        z = (x[i] - workspace[1 + i]) / scale
        gradient[i] = -z / scale
        total -= z * z / 2
    return total


def independent(loc, scale):
    """Independent normals."""
    return _native(_independent, len(scale), np.broadcast_to(loc, len(scale)), scale)


def standard(dim):
    return independent(0.0, np.ones(dim))


def _correlated(x, gradient, workspace):
    dim, total = int(workspace[0]), 0.0
    for i in range(dim):
        pull = 0.0
        for j in range(dim):
            pull -= workspace[1 + i * dim + j] * x[j]
        gradient[i] = pull
        total += pull * x[i] / 2
    return total


def correlated(dim, condition):
    """A centred normal with random axes, and the matrix that makes its draws standard."""
    axes = stats.ortho_group.rvs(dim, random_state=0)
    whiten = axes * np.geomspace(1, condition, dim) ** 0.5
    return _native(_correlated, dim, whiten @ whiten.T), whiten


def _spiked(x, gradient, workspace):
    dim, mean, total = int(workspace[0]), 0.0, 0.0
    for i in range(dim):
        mean += x[i] / dim
    for i in range(dim):
        gradient[i] = -x[i] - (1 / workspace[1] - 1) * mean
        total += gradient[i] * x[i] / 2
    return total


def spiked(dim, variance):
    """A standard normal, but for this variance along (1, 1, ...)."""
    return _native(_spiked, dim, variance)


def _student(x, gradient, workspace):
    df, total = workspace[1], 0.0
    for i in range(int(workspace[0])):
        gradient[i] = -(df + 1) * x[i] / (df + x[i] * x[i])
        total -= (df + 1) / 2 * math.log1p(x[i] * x[i] / df)
    return total


def student(dim, df):
    """Independent Student's t."""
    return _native(_student, dim, df)


def _funnel(x, gradient, workspace):
    dim, precision, squares = int(workspace[0]), math.exp(-x[0]), 0.0
    for i in range(1, dim):
        gradient[i] = -x[i] * precision
        squares += x[i] * x[i] * precision
    gradient[0] = -x[0] / workspace[1] ** 2 + (squares - dim + 1) / 2
    return -((x[0] / workspace[1]) ** 2 + squares + (dim - 1) * x[0]) / 2


def funnel(dim, width):
    """Neal's funnel: the first coordinate is the log variance of the rest, with sd `width`."""
    return _native(_funnel, dim, width)


def _regression(x, gradient, workspace):
    precision, total = math.exp(-2 * x[2]), 0.0
    for i in range(3):
        gradient[i] = -x[i]
        total -= x[i] * x[i] / 2
    for i in range(int(workspace[1])):
        covariate = workspace[2 + 2 * i]
        residual = workspace[3 + 2 * i] - x[0] - x[1] * covariate
        gradient[0] += residual * precision
        gradient[1] += residual * precision * covariate
        gradient[2] += residual * residual * precision - 1
        total -= residual * residual * precision / 2 + x[2]
    return total


def regression(covariate, y):
    """A line with standard normal priors on its intercept, slope and log noise."""
    return _native(_regression, 3, len(y), np.column_stack([covariate, y]), cost=1e5)


def python_normal(x):
    return -x @ x / 2, -x


def batch_errors(values, truth):
    """Return the error of each mean of (chain, draw, ...) values, in standard errors."""
    batches = values.reshape(len(values) * 20, -1, *values.shape[2:]).mean(axis=1)
    return (batches.mean(axis=0) - truth) / stats.sem(batches)


def effective_size(values):
    """Return the effective sample size of (chain, draw, ...) values, from batch means."""
    batches = values.reshape(len(values) * 20, -1, *values.shape[2:]).mean(axis=1)
    return values.var(axis=(0, 1)) / stats.sem(batches) ** 2
