"""The textbook posteriors in PyMC. Call each function inside a `pm.Model()` block."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def funnel():
    watched = pm.Normal("watched", 0, 3)
    pm.Normal("x", 0, pt.exp(watched / 2), shape=9)


def schools(sigma, y):
    tau = pm.HalfCauchy("tau", 5)
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), tau, shape=8)
    pm.Normal("y", theta, sigma, observed=y)
    pm.Deterministic("watched", pt.log(tau))


def uneven_groups(group, y):
    tau = pm.HalfNormal("tau", 2)
    levels = pm.Normal("mu", 0, 5) + tau * pm.Normal("z", shape=30)
    pm.Normal("y", levels[group], 1, observed=y)
    pm.Deterministic("watched", pt.log(tau))


def volatility(y):
    watched = pm.Exponential("watched", 10)
    h = pm.AR("h", [0.95], watched, init_dist=pm.Normal.dist(), shape=len(y))
    pm.Normal("y", 0, pt.exp(h / 2), observed=y)


def raw_predictors(X, y):
    b = pm.Normal("b", 0, 1000, shape=4)
    pm.Normal("y", pt.dot(X, b), pm.HalfNormal("watched", 20), observed=y)


def raw_counts(X, y):
    b, dispersion = pm.Normal("b", 0, 10, shape=3), pm.Gamma("dispersion", 2, 0.1)
    pm.NegativeBinomial("y", mu=pt.exp(pt.dot(X, b)), alpha=dispersion, observed=y)
    pm.Deterministic("watched", 1e5 * b[1])


def lynx_and_hare(y):
    rate = pm.TruncatedNormal("rate", [1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05], lower=0)
    sigma = pm.LogNormal("sigma", -1, 1, shape=2)
    z = pm.LogNormal("z", np.log(10), 1, shape=2)

    def step(hare, lynx, rate):
        def slope(scale=0.0, along=(0.0, 0.0)):
            u, v = hare + scale * along[0], lynx + scale * along[1]
            return (rate[0] - rate[1] * v) * u, (rate[3] * u - rate[2]) * v

        a = slope()
        b = slope(0.1, a)
        c = slope(0.1, b)
        d = slope(0.2, c)
        return [x + (a[i] + 2 * b[i] + 2 * c[i] + d[i]) / 30 for i, x in enumerate((hare, lynx))]

    paths, _ = pytensor.scan(
        step, outputs_info=[z[0], z[1]], non_sequences=[rate], n_steps=5 * (len(y) - 1)
    )
    path = pt.concatenate([z[None], pt.stack(paths, axis=1)[4::5]])
    pm.LogNormal("y", pt.log(path), sigma, observed=y)
    pm.Deterministic("watched", rate[0])


def far_bound(y):
    pm.Uniform("y", 0, pm.LogNormal("watched", 6, 0.5), observed=y)
