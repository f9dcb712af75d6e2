"""Runs that the first release made, in `runs_format_1.zip`. Never remake that fixture.

Each is there as a trace and as a store, with 2 chains of 5 draws from seed 1.
"""

import numpy as np

from ppl import (
    HMC,
    MH,
    NUTS,
    Bernoulli,
    Gibbs,
    HalfNormal,
    LogNormal,
    Normal,
    Uniform,
    model,
    truncated,
)

Y = np.array([-1.2, 0.3, 2.1, np.nan, 1.7])


@model
def centred(y):
    tau = ~HalfNormal(1)
    theta = ~Normal(0, tau).expand(len(y))
    y = ~Normal(theta, 1)


@model
def bounded(y):
    top = ~LogNormal(1, 1)
    low = ~truncated(Normal(0, 1), upper=0)
    y = ~Uniform(low, top)


@model
def switched(y):
    size = ~Normal(1, 1)
    on = ~Bernoulli(0.5).expand(len(y))
    y = ~Normal(size * on, 1)


RUNS = {
    "centred": (centred(Y), None),
    "bounded": (bounded([0.5, 2.0]), HMC()),
    "discrete": (switched(Y), None),
    "walk": (switched(Y), MH(50)),
    "blocks": (centred(Y[:3]), Gibbs({"theta": NUTS(50), "tau": MH(50)})),
}
