"""Models as their authors first write them, each beside a twin that was bent to suit the compiler.

The two sides of a pair have the same parameters and, to 1e-6, the same density.
"""

import math

import numpy as np
from scipy.special import expit, softmax

from ppl import (
    BernoulliLogit,
    Beta,
    Categorical,
    HalfNormal,
    LogNormal,
    MvNormal,
    Normal,
    Uniform,
    factor,
    model,
    observe,
)

rng = np.random.default_rng(0)


# Branches and loops that depend on parameters


@model
def change_point(t, y):
    when = ~Uniform(0, 1)
    slope = ~Normal(0, 1).expand(2)
    for i in range(len(t)):
        if t[i] < when:
            y[i] = ~Normal(slope[0] * t[i], 0.3)
        else:
            y[i] = ~Normal(slope[0] * when + slope[1] * (t[i] - when), 0.3)


@model
def change_point_twin(t, y):
    when = ~Uniform(0, 1)
    slope = ~Normal(0, 1).expand(2)
    y = ~Normal(np.where(t < when, slope[0] * t, slope[0] * when + slope[1] * (t - when)), 0.3)


def kepler(mean, e):
    if not 0 <= e < 1:
        raise ValueError("not an ellipse")
    anomaly = mean + e * np.sin(mean)
    while True:
        step = (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
        anomaly = anomaly - step
        if np.max(np.abs(step)) < 1e-10:
            return anomaly


def kepler_twin(mean, e):
    anomaly = mean + e * np.sin(mean)
    for _ in range(6):
        anomaly = anomaly - (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
    return anomaly


@model
def orbit(solve, t, y):
    period = ~LogNormal(np.log(40), 0.02)
    e = ~Beta(1, 3)
    y = ~Normal(np.cos(solve(2 * np.pi * t / (40 + period) % (2 * np.pi), e)) - e, 0.1)


def first_passage(t, drift, gap, start, error=1e-9):
    """The drift-diffusion density, by whichever series needs fewer terms."""
    if t <= 0:
        return -np.inf
    u = t / gap**2
    late = math.sqrt(-2 * math.log(math.pi * u * error) / (math.pi**2 * u))
    early = 2 + math.sqrt(-2 * u * math.log(2 * math.sqrt(2 * math.pi * u) * error))
    total = 0.0
    if early < late:
        terms = math.ceil(early)
        for k in range(-((terms - 1) // 2), terms // 2 + 1):
            total += (start + 2 * k) * math.exp(-((start + 2 * k) ** 2) / (2 * u))
        total /= math.sqrt(2 * math.pi * u**3)
    else:
        for k in range(1, math.ceil(late) + 1):
            total += (
                math.pi * k * math.exp(-(k**2) * math.pi**2 * u / 2) * math.sin(k * math.pi * start)
            )
    return math.log(total) - drift * gap * start - drift**2 * t / 2 - 2 * math.log(gap)


@model
def decisions(times):
    drift = ~Normal(0, 2)
    gap = ~LogNormal(0, 0.5)
    start = ~Beta(5, 5)
    delay = ~Uniform(0, times.min())
    for t in times:
        factor(first_passage(t - delay, drift, gap, start))


@model
def decisions_twin(times):
    drift = ~Normal(0, 2)
    gap = ~LogNormal(0, 0.5)
    start = ~Beta(5, 5)
    delay = ~Uniform(0, times.min())
    t = times - delay
    u, images, k = (t / gap**2)[:, None], start + 2 * np.arange(-3, 4), np.arange(1, 6)
    early = (images * np.exp(-(images**2) / (2 * u)) / np.sqrt(2 * np.pi * u**3)).sum(1)
    late = np.pi * (k * np.exp(-(k**2) * np.pi**2 * u / 2) * np.sin(k * np.pi * start)).sum(1)
    total = np.where(u[:, 0] < 0.5, early, late)
    factor(np.log(total) - drift * gap * start - drift**2 * t / 2 - 2 * np.log(gap))


@model
def damped(x, y):
    b = ~Normal(0, 1).expand(2)
    level = b[0] + b[1] * x
    assert b[1] > -50
    level[level < 0] *= 0.1
    y = ~Normal(level, 1)


@model
def damped_twin(x, y):
    b = ~Normal(0, 1).expand(2)
    level = b[0] + b[1] * x
    y = ~Normal(np.where(level < 0, 0.1 * level, level), 1)


# Long loops


@model
def learners(reward, choice):
    z = ~Normal(0, 1).expand(len(choice), 2)
    for s in range(choice.shape[0]):
        rate, greed, value = expit(z[s, 0]), np.exp(z[s, 1]), np.zeros(2)
        for t in range(choice.shape[1]):
            choice[s, t] = ~Categorical(softmax(greed * value))
            value[choice[s, t]] += rate * (reward[s, t] - value[choice[s, t]])


@model
def learners_twin(reward, choice):
    z = ~Normal(0, 1).expand(len(choice), 2)
    rate, greed = expit(z[:, 0]), np.exp(z[:, 1])
    left = right = np.zeros(len(choice))
    for t in range(choice.shape[1]):
        choice[:, t] = ~BernoulliLogit(greed * (right - left))
        left = left + rate * (1 - choice[:, t]) * (reward[:, t] - left)
        right = right + rate * choice[:, t] * (reward[:, t] - right)


@model
def kalman(y):
    s = ~HalfNormal(1).expand(3)
    move, see = np.array([[1.0, 1], [0, 1]]), np.array([[1.0, 0]])
    state, cov = np.zeros(2), 10 * np.eye(2)
    for t in range(len(y)):
        if not np.isnan(y[t]):
            spread = see @ cov @ see.T + s[2] ** 2
            observe(MvNormal(see @ state, spread), y[t : t + 1])
            gain = cov @ see.T @ np.linalg.inv(spread)
            state, cov = state + gain @ (y[t : t + 1] - see @ state), cov - gain @ see @ cov
        state, cov = move @ state, move @ cov @ move.T + np.diag(s[:2] ** 2)


@model
def kalman_twin(y):
    s = ~HalfNormal(1).expand(3)
    level, trend, a, b, c, total = 0.0, 0.0, 10.0, 0.0, 10.0, 0.0
    for value in y:
        if not np.isnan(value):
            spread, miss = a + s[2] ** 2, value - level
            total = total - 0.5 * (np.log(2 * np.pi * spread) + miss**2 / spread)
            level, trend = level + a / spread * miss, trend + b / spread * miss
            a, b, c = a - a * a / spread, b - a * b / spread, c - b * b / spread
        level, a, b, c = level + trend, a + 2 * b + c + s[0] ** 2, b + c, c + s[1] ** 2
    factor(total)


@model
def renewal(weights, y):
    r = ~LogNormal(0, 0.1)
    cases = np.ones(len(y))
    for t in range(1, len(y)):
        cases[t] = r * (cases[:t] @ weights[:t][::-1])
    y = ~Normal(np.log(cases), 1)


@model
def renewal_twin(weights, y):
    r = ~LogNormal(0, 0.1)
    lag = np.arange(len(y))[:, None] - np.arange(len(y)) - 1
    matrix, cases = np.where(lag >= 0, weights[lag], 0), np.ones(len(y))
    for t in range(1, len(y)):
        cases[t] = r * (matrix[t] @ cases)
    y = ~Normal(np.log(cases), 1)


def runge_kutta(slope, state, step):
    a = slope(state)
    b = slope(state + step / 2 * a)
    c = slope(state + step / 2 * b)
    return state + step / 6 * (a + 2 * b + 2 * c + slope(state + step * c))


def concentrations(absorb, clear, visits):
    def slope(amount):
        return np.array(
            [-absorb * amount[0], absorb * amount[0] - clear * amount[1] / (5 + amount[1])]
        )

    amount, seen = np.array([10 + 0 * absorb, 0 * absorb]), []
    for _ in range(visits):
        for _ in range(40):
            amount = runge_kutta(slope, amount, 0.025)
        seen.append(amount[1])
    return np.array(seen)


@model
def patients(y):
    eta = ~Normal(0, 0.3).expand(len(y), 2)
    for i in range(len(y)):
        y[i] = ~Normal(concentrations(np.exp(eta[i, 0]), np.exp(eta[i, 1]), y.shape[1]), 0.5)


@model
def patients_twin(y):
    eta = ~Normal(0, 0.3).expand(len(y), 2)
    y = ~Normal(concentrations(np.exp(eta[:, 0]), np.exp(eta[:, 1]), y.shape[1]).T, 0.5)


def _pair(natural, twin, *data):
    return lambda: (natural(*data), twin(*data))


_days = np.sort(rng.uniform(0, 300, 60))
_series = np.where(np.arange(2000) // 20 == 5, np.nan, rng.normal(size=2000).cumsum())
PAIRS = {
    "change_point": _pair(
        change_point, change_point_twin, np.linspace(0, 1, 200), rng.normal(size=200)
    ),
    "orbit": lambda: (
        orbit(kepler, _days, np.cos(_days)),
        orbit(kepler_twin, _days, np.cos(_days)),
    ),
    "decisions": _pair(decisions, decisions_twin, 0.3 + rng.gamma(2, 0.25, 300)),
    "damped": _pair(damped, damped_twin, rng.normal(size=500), rng.normal(size=500)),
    "learners": _pair(
        learners, learners_twin, rng.random((50, 200)), rng.integers(0, 2, (50, 200))
    ),
    "kalman": _pair(kalman, kalman_twin, _series),
    "renewal": _pair(renewal, renewal_twin, 0.5 ** np.arange(1, 366), rng.normal(size=365)),
    "patients": _pair(patients, patients_twin, rng.normal(5, 1, (30, 10))),
}
