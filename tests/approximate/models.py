"""Models whose answers are known in closed form."""

import numpy as np
from scipy import stats

from ppl import Flat, Normal, deterministic, model

_rng = np.random.default_rng(0)
# The columns are far from centred, and differ in scale by six orders of magnitude.
X = np.column_stack([np.ones(50), _rng.normal(1e4, 1e3, 50), _rng.normal(0.01, 0.01, 50)])
NOISE, PRIOR_SCALE = 2.0, 100.0
Y = X @ [5, 0.002, 80] + NOISE * _rng.standard_normal(50)

PRECISION = X.T @ X / NOISE**2 + np.eye(3) / PRIOR_SCALE**2
COVARIANCE = np.linalg.inv(PRECISION)
MEAN = COVARIANCE @ X.T @ Y / NOISE**2
LOG_EVIDENCE = (
    stats.norm.logpdf(Y, X @ MEAN, NOISE).sum()
    + stats.norm.logpdf(MEAN, 0, PRIOR_SCALE).sum()
    + np.linalg.slogdet(2 * np.pi * COVARIANCE)[1] / 2
)


@model
def conjugate(X=X, y=Y):
    beta = ~Normal(0, PRIOR_SCALE).expand(3)
    total = deterministic(beta.sum())
    y = ~Normal(X @ beta, NOISE)


@model
def regression(X, y):
    beta = ~Flat().expand(X.shape[1])
    sigma = ~Flat(lower=0)
    y = ~Normal(X @ beta, sigma)
