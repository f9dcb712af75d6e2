"""Small models, one for each way in which an element can get a form."""

import numpy as np

from ppl import (
    AR,
    Beta,
    Dirichlet,
    Gamma,
    GaussianRandomWalk,
    HalfCauchy,
    HalfNormal,
    LKJCholesky,
    LogNormal,
    Multinomial,
    MvNormal,
    Normal,
    StudentT,
    Uniform,
    ZeroSumNormal,
    model,
    truncated,
)

GROUP = np.array([0, 0, 1, 2, 2, 2, 1])
Y = np.array([0.3, -0.2, 1.4, 0.9, 2.0, 1.1, 0.7])
PANEL = np.resize(Y, (9, 10))
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


@model
def funnel():
    v = ~Normal(0, 3)
    x = ~Normal(0, np.exp(v / 2)).expand(9)


@model
def schools(sigma=ERRORS, y=EFFECTS):
    mu = ~Normal(0, 5)
    tau = ~HalfCauchy(5)
    theta = ~Normal(mu, tau).expand(len(sigma))
    y = ~Normal(theta, sigma)


@model
def nested(y=Y):
    mu = ~Normal(0, 1)
    spread = ~LogNormal(mu, 1).expand(2)
    upper = ~Normal(mu, spread[0]).expand(2)
    lower = ~StudentT(4, upper[[0, 0, 1]], spread[1])
    y = ~Normal(lower[GROUP], 1)


@model
def autoregression(y=Y):
    phi = ~Normal(0, 0.5)
    s = ~HalfNormal(1)
    x = np.zeros(len(y))
    x[0] = ~Normal(0, 1)
    for t in range(1, len(y)):
        x[t] = ~Normal(phi * x[t - 1], s)
    y = ~Normal(x, 1)


@model
def walks(y=Y):
    drift = ~Normal(0, 1)
    s = ~HalfNormal(1).expand(2)
    x = ~GaussianRandomWalk(len(y), s, drift, start=0.5)
    y = ~Normal(x[0] * x[1], 1)


@model
def lagged(y=Y):
    phi = ~Uniform(-0.3, 0.3).expand(2)
    s = ~HalfNormal(1)
    x = ~AR(len(y), phi, s, loc=phi[0] * np.arange(7))
    w = ~AR(len(y), phi, s, start=[0.5, -1.0]).expand(2)
    y = ~Normal(x + w[0] * w[1], 1)


@model
def slopes(y=Y):
    mu = ~Normal(0, 1).expand(2)
    s = ~HalfNormal(1).expand(2)
    L = ~LKJCholesky(2, 2)
    b = np.zeros((3, 2))
    for j in range(3):
        b[j] = ~MvNormal(mu, chol=s[:, None] * L)
    y = ~Normal(b[GROUP, 0] + b[GROUP, 1] * np.arange(7), 1)


@model
def precision(y=Y):
    s = ~HalfNormal(1)
    b = ~MvNormal(np.zeros(3), precision=s * (np.eye(3) + 0.3)).expand(2)
    y = ~Normal(b[0, GROUP] * b[1, GROUP], 1)


@model
def crossed(y=Y):
    mu = ~Normal(0, 1)
    s = ~HalfNormal(1).expand(2)
    a = ~Normal(0, s[0]).expand(3)
    b = ~ZeroSumNormal(3, s[1])
    y = ~Normal(mu + a[GROUP] + b[GROUP[::-1]], 1)


@model
def bounded(y=Y):
    k = ~Gamma(3, 1)
    p = ~Beta(k, 2 * k).expand(3)
    rate = ~Gamma(k, p)
    s = ~HalfNormal(rate)
    cut = ~truncated(Normal(k, s), -1, 5)
    y = ~Normal(cut[GROUP], 1)


@model
def shares(y=((3, 1, 2), (0, 4, 2))):
    k = ~LogNormal(1, 1)
    p = ~Dirichlet(k * np.arange(1, 4)).expand(2)
    y = ~Multinomial(6, p)


@model
def long_loops(y=PANEL):
    """Loops of this many passes are traced once."""
    s = ~HalfNormal(1).expand(2)
    level, x = np.zeros(9), np.zeros((9, 10))
    for i in range(9):
        level[i] = ~Normal(0, s[0])
        x[i, 0] = ~Normal(level[i], 1)
        for t in range(1, 10):
            x[i, t] = ~Normal(0.8 * x[i, t - 1], s[1])
    y = ~Normal(x, 1)


@model
def by_hand(y=Y):
    z = ~Normal(0, 1).expand(3)
    w = ~Normal(0, 1).expand(len(y))
    mu = ~Normal(0, 1)
    s = ~HalfNormal(1).expand(2)
    local = ~HalfCauchy(1).expand(3)
    level = mu + z * local * s[0]
    y = ~Normal(level[GROUP] + s[1] * w, 1)


@model
def slopes_by_hand(y=Y):
    mu = ~Normal(0, 1).expand(2)
    s = ~HalfNormal(1).expand(2)
    L = ~LKJCholesky(2, 2)
    z = ~Normal(0, 1).expand(3, 2)
    b = mu + (z @ L.T) * s
    y = ~Normal(b[GROUP, 0] + b[GROUP, 1] * np.arange(7), 1)


@model
def process_by_hand(y=Y):
    length = ~Gamma(3, 1)
    z = ~Normal(0, 1).expand(len(y))
    t = np.arange(len(y))
    y = ~Normal(np.linalg.cholesky(np.exp(-abs(t[:, None] - t) / length)) @ z, 1)


@model
def regression(y=Y):
    b = ~Normal(0, 1).expand(2)
    s = ~HalfNormal(1)
    top = ~Uniform(0, s)
    y = ~Normal(b[0] + b[1] * np.arange(7), s + top)


#: Each model, and the variables of which some elements get a form.
FORMED = [
    (schools, {"theta"}),
    (nested, {"spread", "upper", "lower"}),
    (autoregression, {"x"}),
    (walks, {"x"}),
    (lagged, {"x", "w"}),
    (slopes, {"b"}),
    (precision, {"b"}),
    (crossed, {"a", "b"}),
    (bounded, {"p", "rate", "s", "cut"}),
    (shares, {"p"}),
    (long_loops, {"level", "x"}),
    (by_hand, {"z", "w"}),
    (slopes_by_hand, {"z"}),
    (process_by_hand, {"z"}),
]
