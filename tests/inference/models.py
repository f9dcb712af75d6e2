"""Small models that several test modules share."""

import numpy as np

from ppl import HalfCauchy, Normal, deterministic, model

SIGMA = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])


@model
def schools(sigma, y=None):
    mu = ~Normal(0, 5)
    tau = ~HalfCauchy(5)
    z = ~Normal(0, 1).expand(len(sigma))
    theta = deterministic(mu + tau * z)
    y = ~Normal(theta, sigma)


@model
def location(y=None):
    mu = ~Normal(0, 1)
    y = ~Normal(mu, 1)
