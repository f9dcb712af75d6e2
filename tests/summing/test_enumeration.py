"""Sums and draws, against plain runs at every combination of the integers."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from ppl import (
    Bernoulli,
    Binomial,
    Categorical,
    DiscreteUniform,
    LogDensity,
    MvNormal,
    Normal,
    Poisson,
    factor,
    logdensity,
    model,
)
from ppl.backends import prepare
from ppl.summing import order

Y = np.array([0.3, -1.2, 2.0, 0.9, 1.4, -0.4])


def expit(x):
    return 1 / (1 + np.exp(-x))


def enumerated(m, x, ranges):
    """Return every combination of values of `z`, and the log density of each."""
    rows = np.array(list(itertools.product(*ranges)))
    return rows, np.array([logdensity(m, {"x": x, "z": z}) for z in rows])


@pytest.fixture(params=["in rounds", "swept"])
def check(request, monkeypatch):
    if request.param == "swept":  # Otherwise only large graphs are.
        monkeypatch.setattr(order, "_LEAST_SHARE", 2)
    return compare


def compare(m, ranges):
    density = LogDensity(m)
    x = np.random.default_rng(1).normal(size=density.dim)
    rows, logs = enumerated(m, x, ranges)
    value, gradient = density.value_and_grad(x)
    assert value == pytest.approx(logsumexp(logs), rel=1e-11)
    differences = prepare("finite", lambda v: (density(v), []), x)(x)[1]
    assert gradient == pytest.approx(differences, rel=1e-5, abs=1e-6)

    # Each draw is as probable as it is said to be, and as frequent.
    marginal, count = density._marginal, 4000
    noise = np.random.default_rng(2).random((count, len(ranges)))
    points, log_probabilities, _ = marginal.draw(marginal.points(np.tile(x, (count, 1))), noise)
    number = {tuple(row): i for i, row in enumerate(rows.tolist())}
    drawn = [number[tuple(z)] for z in points[:, len(x) :].tolist()]
    assert log_probabilities == pytest.approx(logs[drawn] - value, abs=1e-9)
    expected = count * np.exp(logs - value)
    assert (abs(np.bincount(drawn, minlength=len(rows)) - expected) < 5 * expected**0.5 + 3).all()


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs(seed, check):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 2, 2, 3], 7)
    scopes = [rng.choice(7, rng.integers(1, 4), replace=False).tolist() for _ in range(7)]
    tables = [(rng.normal(size=sizes[s]), rng.random(sizes[s]) < 0.85) for s in scopes]
    for _, is_allowed in tables:
        is_allowed.flat[-1] = True

    @model
    def bound():
        x = ~Normal(0, 1).expand(2)
        z = ~DiscreteUniform(1, sizes)
        for scope, (weights, is_allowed) in zip(scopes, tables, strict=True):
            at = tuple(z[i] - 1 for i in scope)
            factor(np.where(is_allowed[at], weights[at] * x[len(scope) % 2], -np.inf))

    check(bound(), [range(1, size + 1) for size in sizes])


@model
def mixture(y):
    x = ~Normal(0, 1).expand(3)
    z = ~Categorical([0.2, 0.3, 0.5]).expand(4)
    y = ~Normal(x[z], np.exp(x[z] / 3))


@model
def chain(y):
    x = ~Normal(0, 1).expand(3)
    move = np.array([[expit(x[0]), expit(-x[0])], [0.3, 0.7]])
    z = np.zeros(len(y), int)
    for t in range(len(y)):
        z[t] = ~Categorical(move[z[t - 1]] if t else [0.5, 0.5])
        y[t] = ~Normal(x[1 + z[t]], 1)


@model
def second_order(y):
    x = ~Normal(0, 1).expand(3)
    z = np.zeros(len(y), int)
    for t in range(len(y)):
        z[t] = ~Bernoulli(expit(x[0] * z[t - 1] + x[1] * z[t - 2]) if t > 1 else 0.4)
        y[t] = ~Normal(x[2] * z[t], 1)


@model
def tree(y):
    x = ~Normal(0, 1).expand(2)
    z = np.zeros(len(y), int)
    for i, parent in enumerate([None, 0, 0, 0, 1, 4]):
        z[i] = ~Bernoulli(expit(x[0] + 2 * z[parent]) if i else 0.4)
    y = ~Normal(x[1] * z, 1)


@model
def survival(seen):
    x = ~Normal(0, 1).expand(2)
    z = np.zeros(len(seen), int)
    for t in range(len(seen)):
        z[t] = ~Bernoulli(expit(x[0]) * (z[t - 1] if t % 3 else 1))
        seen[t] = ~Bernoulli(expit(x[1]) * z[t])


@model
def change_points(count):
    x = ~Normal(0, 1).expand(3)
    z = np.zeros(2, int)
    z[0] = ~DiscreteUniform(0, 4)
    z[1] = ~DiscreteUniform(z[0] + 1, 6)
    t = np.arange(len(count))
    count = ~Poisson(np.exp(x[(t >= z[0]).astype(int) + (t >= z[1])]))


@model
def a_change_for_each(y):
    x = ~Normal(0, 1).expand(3)
    z = ~DiscreteUniform([2, -1], [12, 7])
    t = np.array([3, 0, 5.5, 5, 20, 12])
    y = ~Normal(np.where(t < z[:, None], x[0], x[1]) + x[2] * (z[:, None] + 1 <= t), 1)
    factor(x[(t > z[0]).astype(int)] + x[2] * (z[0] <= t + 1))


@model
def thinned(y):
    x = ~Normal(0, 1).expand(2)
    z = np.zeros(3, int)
    for i in range(3):
        z[i] = ~Binomial(z[i - 1] if i else 4, expit(x[0]))
    y = ~Normal(x[1] * z, 1)


@model
def ragged(y):
    x = ~Normal(0, 1).expand(2)
    z = ~Binomial(np.array([0, 1, 2, 4, 5]), expit(x[0]))
    y = ~Normal(x[1] * z[[0, 1, 1, 1, 2, 4]], 1)


@model
def selection(y):
    x = ~Normal(0, 1).expand(4)
    z = ~Bernoulli(0.3).expand(4)
    y = ~Normal(np.vander(Y / 2, 4) @ (z * x), 1)


@model
def covariances(y):
    x = ~Normal(0, 1).expand(2)
    z = ~Bernoulli(0.3).expand(3)
    y = ~MvNormal(x, np.array([[[1, 0.5], [0.5, 1]], [[2, -1], [-1, 3]]])[z])


@model
def index_of_an_index(y):
    x = ~Normal(0, 1).expand(2)
    z = ~Bernoulli(0.4).expand(6)
    options = np.stack([x[0] * z[:3], x[1] + np.zeros(3)], axis=1)
    y = ~Normal(options[np.arange(3), z[3:]], 1)


@model
def switch_in_a_recurrence(y):
    x = ~Normal(0, 1).expand(2)
    z = ~DiscreteUniform(0, 3).expand(1)
    level = 0.0
    for t in range(len(y)):
        level = np.tanh(level * x[0] + np.where(t < 20 * z[0], x[1], -x[1]))
        y[t] = ~Normal(level, 1)


CASES = {
    mixture: (Y[:4], [range(3)] * 4),
    chain: (Y, [range(2)] * 6),
    second_order: (Y, [range(2)] * 6),
    tree: (Y, [range(2)] * 6),
    survival: ([0, 1, 0, 1, 0, 0], [range(2)] * 6),
    change_points: ([3, 4, 0, 1, 7, 5], [range(5), range(1, 7)]),
    a_change_for_each: (np.array([Y, -Y]), [range(2, 13), range(-1, 8)]),
    thinned: (Y[:3], [range(5)] * 3),
    ragged: (Y, [range(n + 1) for n in (0, 1, 2, 4, 5)]),
    selection: (Y, [range(2)] * 4),
    covariances: (Y.reshape(3, 2), [range(2)] * 3),
    index_of_an_index: (Y[:3], [range(2)] * 6),
    switch_in_a_recurrence: (np.sin(np.arange(70)), [range(4)]),
}


@pytest.mark.parametrize("function", CASES, ids=lambda f: f.__name__)
def test_models(function, check):
    data, ranges = CASES[function]
    check(function(data), ranges)
