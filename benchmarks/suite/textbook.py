"""Eight posteriors as a textbook writes them, which samplers find hard at default settings.

Each has one `watched` quantity. Its true mean and standard deviation come from quadrature, from
posteriordb, or from long Stan runs of a kinder form.
"""

import numpy as np

from benchmarks.suite.posteriors import read
from ppl import (
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    LogNormal,
    NegativeBinomial,
    Normal,
    Uniform,
    deterministic,
    model,
    truncated,
)

TRUTHS = {
    "funnel": (0.0, 3.0),
    "schools": (0.8021, 1.171),
    "uneven_groups": (-0.2594, 0.2581),
    "volatility": (0.1609, 0.0358),
    "raw_predictors": (9.973, 0.1714),
    "raw_counts": (-2.281, 0.497),
    "lynx_and_hare": (0.5469, 0.0631),
    "far_bound": (500.8, 97.25),
}


@model
def funnel():
    watched = ~Normal(0, 3)
    x = ~Normal(0, np.exp(watched / 2)).expand(9)


@model
def schools(sigma, y):
    mu = ~Normal(0, 5)
    tau = ~HalfCauchy(5)
    theta = ~Normal(mu, tau).expand(8)
    y = ~Normal(theta, sigma)
    watched = deterministic(np.log(tau))


@model
def uneven_groups(group, y):
    """Non-centred, though a few groups hold most of the data."""
    mu = ~Normal(0, 5)
    tau = ~HalfNormal(2)
    z = ~Normal(0, 1).expand(group.max() + 1)
    y = ~Normal(mu + tau * z[group], 1)
    watched = deterministic(np.log(tau))


@model
def volatility(y):
    watched = ~Exponential(rate=10)
    h = np.zeros(len(y))
    h[0] = ~Normal(0, 1)
    for t in range(1, len(y)):
        h[t] = ~Normal(0.95 * h[t - 1], watched)
    y = ~Normal(0, np.exp(h / 2))


@model
def raw_predictors(X, y):
    b = ~Normal(0, 1000).expand(X.shape[1])
    watched = ~HalfNormal(20)
    y = ~Normal(X @ b, watched)


@model
def raw_counts(X, y):
    b = ~Normal(0, 10).expand(X.shape[1])
    dispersion = ~Gamma(2, rate=0.1)
    y = ~NegativeBinomial(mean=np.exp(X @ b), dispersion=dispersion)
    watched = deterministic(1e5 * b[1])


@model
def lynx_and_hare(y):
    rate = ~truncated(Normal([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]), lower=0)
    sigma = ~LogNormal(-1, 1).expand(2)
    z = ~LogNormal(np.log(10), 1).expand(2)

    def slope(z):
        return np.array([(rate[0] - rate[1] * z[1]) * z[0], (rate[3] * z[0] - rate[2]) * z[1]])

    path, state = [z], z
    for _ in range(len(y) - 1):
        for _ in range(5):
            a = slope(state)
            b = slope(state + 0.1 * a)
            c = slope(state + 0.1 * b)
            state = state + (a + 2 * b + 2 * c + slope(state + 0.2 * c)) / 30
        path.append(state)
    y = ~LogNormal(np.log(np.array(path)), sigma)
    watched = deterministic(rate[0])


@model
def far_bound(y):
    watched = ~LogNormal(6, 0.5)
    y = ~Uniform(0, watched)


def data(name):
    """Return a model's arguments by name."""
    if name == "schools":
        return {key: read("eight_schools")[key] for key in ("sigma", "y")}
    if name == "lynx_and_hare":
        pelts = read("hudson_lynx_hare")
        return {"y": np.vstack([pelts["y_init"], pelts["y"]])}
    return {"funnel": {}, "far_bound": {"y": np.array([120.0, 410, 333, 95])}, **_simulated()}[name]


def _simulated():
    """The truths hold for these very numbers, so the order of the draws must stay."""
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(30), [3000] * 3 + [2] * 27)
    levels = rng.normal(0, 1, 30)[group] + rng.normal(size=len(group))
    h = np.zeros(400)
    for t in range(1, 400):
        h[t] = 0.95 * h[t - 1] + rng.normal(0, 0.15)
    returns = rng.normal(0, np.exp(h / 2))
    population, income = rng.lognormal(16, 1.6, 1700), rng.lognormal(8, 1.2, 1700)
    countries = np.column_stack([population, income, rng.integers(1950, 2010, 1700), np.ones(1700)])
    life = countries @ [6e-9, 6e-4, 0.24, -410] + rng.normal(0, 10, 1700)
    distance, price = rng.uniform(8e3, 2e4, 190), rng.uniform(0.08, 0.13, 190)
    months = np.column_stack([np.ones(190), distance, price])
    deaths = rng.negative_binomial(30, 30 / (30 + np.exp(months @ [5.5, -2e-5, -4])))
    return {
        "uneven_groups": {"group": group, "y": levels},
        "volatility": {"y": returns},
        "raw_predictors": {"X": countries, "y": life},
        "raw_counts": {"X": months, "y": deaths},
    }
