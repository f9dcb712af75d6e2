"""Models that solve ODEs: four from posteriordb, a stiff one, and one of many subjects.

`tolerances` goes to the solver. Latents come in the order of the Stan programs.
"""

import numpy as np
from scipy.integrate import odeint, solve_ivp

from ppl import Beta, HalfCauchy, HalfNormal, LogNormal, Normal, Poisson, model, truncated


def predation(t, z, alpha, beta, gamma, delta):
    prey, hunters = z
    return [(alpha - beta * hunters) * prey, (delta * prey - gamma) * hunters]


@model
def lotka_volterra(ts, y_init, y, tolerances):
    theta = ~truncated(Normal([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]), lower=0)
    z_init = ~LogNormal(np.log(10), 1).expand(2)
    sigma = ~LogNormal(-1, 1).expand(2)
    found = solve_ivp(predation, (0, ts[-1]), z_init, t_eval=ts, args=tuple(theta), **tolerances)
    y_init = ~LogNormal(np.log(z_init), sigma)
    y = ~LogNormal(np.log(found.y.T), sigma)


@model
def sir(t, y0, stoi_hat, B_hat, tolerances):
    beta = ~HalfCauchy(2.5)
    gamma = ~HalfCauchy(1)
    xi = ~HalfCauchy(25)
    delta = ~HalfCauchy(1)

    def cholera(_, y):
        susceptible, infected, _, bacteria = y
        cases = beta * bacteria / (bacteria + 1e6) * susceptible
        return [
            -cases,
            cases - gamma * infected,
            gamma * infected,
            xi * infected - delta * bacteria,
        ]

    y = solve_ivp(cholera, (0, t[-1]), y0, t_eval=t, **tolerances).y
    stoi_hat = ~Poisson(-np.diff(y[0], prepend=y0[0]))
    B_hat = ~LogNormal(np.log(y[3]), 0.15)


@model
def soil_incubation(totalC_t0, ts, eCO2mean, tolerances):
    k1 = ~HalfNormal(1)
    k2 = ~HalfNormal(1)
    alpha21 = ~HalfNormal(1)
    alpha12 = ~HalfNormal(1)
    gamma = ~Beta(10, 1)
    sigma = ~HalfCauchy(1)

    def pools(t, c):
        return [alpha12 * k2 * c[1] - k1 * c[0], alpha21 * k1 * c[0] - k2 * c[1]]

    start = [gamma * totalC_t0, (1 - gamma) * totalC_t0]
    carbon = solve_ivp(pools, (0, ts[-1]), start, t_eval=ts, **tolerances).y
    eCO2mean = ~Normal(totalC_t0 - carbon.sum(axis=0), sigma)


@model
def one_comp_mm_elim_abs(D, V, times, C_hat, tolerances):
    k_a = ~HalfCauchy(1)
    K_m = ~HalfCauchy(1)
    V_m = ~HalfCauchy(1)
    sigma = ~HalfCauchy(1)

    def drug(t, c):
        return np.exp(-k_a * t) * D * k_a / V - V_m / V * c / (K_m + c)

    found = solve_ivp(drug, (0, times[-1]), [0.0], "BDF", times, **tolerances)
    C_hat = ~LogNormal(np.log(found.y[0]), sigma)


def reactions(t, y, k1, k2, k3):
    slow, fast = k1 * y[0] - k3 * y[1] * y[2], k2 * y[1] ** 2
    return [-slow, slow - fast, fast]


@model
def robertson(times, y):
    rates = ~LogNormal(np.log([0.04, 3e7, 1e4]), 0.5)
    found = solve_ivp(reactions, (0, 1e5), [1, 0, 0], "BDF", times, args=tuple(rates), atol=1e-12)
    y = ~LogNormal(np.log(found.y), 0.1)


def absorption(y, t, ka, ke):
    return [-ka * y[0], ka * y[0] - ke * y[1] / (1 + 0.02 * y[1])]


@model
def population(doses, hours, y):
    """A row of `doses` for each subject, 12 hours apart, and `y` at some `hours` after each."""
    ka = ~LogNormal(0, 0.5)
    ke = ~LogNormal(-2, 0.5)
    spread = ~HalfNormal(0.5)
    eta = ~Normal(0, 1).expand(len(doses))
    sigma = ~HalfNormal(0.5)
    for i in range(len(doses)):
        state = np.zeros(2)
        for j in range(doses.shape[1]):
            start = [state[0] + doses[i, j], state[1]]
            path = odeint(absorption, start, hours, args=(ka, ke * np.exp(spread * eta[i])))
            y[i, j] = ~LogNormal(np.log(path[1:, 1]), sigma)
            state = path[-1]


@model
def population_by_groups(df, hours, y):
    """The same, from a frame with a row for each dose."""
    ka = ~LogNormal(0, 0.5)
    ke = ~LogNormal(-2, 0.5)
    spread = ~HalfNormal(0.5)
    eta = ~Normal(0, 1).expand(len(y))
    sigma = ~HalfNormal(0.5)
    for i, rows in df.groupby("id"):
        state = np.zeros(2)
        for j, row in enumerate(rows.itertuples()):
            start = [state[0] + row.dose, state[1]]
            path = odeint(absorption, start, hours, args=(ka, ke * np.exp(spread * eta[i])))
            y[i, j] = ~LogNormal(np.log(path[1:, 1]), sigma)
            state = path[-1]
