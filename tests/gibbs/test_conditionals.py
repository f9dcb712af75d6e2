"""Conditionals found from the recording, against plain runs that change one integer at a time."""

import numpy as np
import pytest

from ppl import (
    Bernoulli,
    Binomial,
    Categorical,
    DiscreteUniform,
    Exponential,
    HalfNormal,
    MvNormal,
    Normal,
    Poisson,
    Uniform,
    VarInfo,
    factor,
    model,
)
from ppl.density.joint import JointDensity
from ppl.gibbs.conditionals import Conditionals
from ppl.gibbs.discrete import IntegerSweep

N = 40
Y = np.random.default_rng(0).normal(size=N)
MOVES = np.array([[0.8, 0.2], [0.3, 0.7]])


@model
def mixture(y):
    mu = ~Normal(0, 3).expand(3)
    sigma = ~HalfNormal(1)
    z = ~Categorical([0.2, 0.3, 0.5]).expand(len(y))
    y = ~Normal(mu[z], sigma)


@model
def mixture_loop(y):
    mu = ~Normal(0, 3).expand(2)
    z = np.zeros(len(y), int)
    for i in range(len(y)):
        z[i] = ~Bernoulli(0.4)
        y[i] = ~Normal(mu[z[i]], 1)


@model
def markov(y):
    z = [None] * len(y)
    z[0] = ~Bernoulli(0.5)
    for t in range(1, len(y)):
        z[t] = ~Categorical(MOVES[z[t - 1]])
        y[t] = ~Normal(z[t], 1)


@model
def lattice(y):
    coupling = ~Exponential(1)
    z = ~Bernoulli(0.5).expand(5, 8)
    spin = 2 * z - 1
    factor(coupling * (np.sum(spin[1:] * spin[:-1]) - np.sum(spin[:, 1:] * spin[:, :-1]) / 2))
    y = ~Normal(spin.ravel(), 1)


@model
def features(y):
    z = ~Bernoulli(0.3).expand(len(y), 3)
    weights = ~Normal(0, 1).expand(3)
    y = ~Normal(z @ weights, 1)


@model
def vectors(y):
    mu = ~Normal(0, 1).expand(2, 2)
    scale = ~HalfNormal(1)
    z = ~Bernoulli(0.5).expand(len(y))
    y = ~MvNormal(mu[z], scale * np.array([[1, 0.5], [0.5, 1]]))


@model
def shared_scale(y):
    wide = ~Bernoulli(0.5)
    z = ~Bernoulli(0.5).expand(len(y))
    y = ~Normal(z, 1 + wide)


@model
def jacobians(y):
    k = np.zeros(len(y), int)
    x = np.zeros(len(y))
    for i in range(len(y)):
        k[i] = ~DiscreteUniform(1, 3)
        x[i] = ~Uniform(0, k[i])
    y = ~Normal(x, 1)


@model
def running_total(y):
    z = ~Bernoulli(0.5).expand(len(y))
    total = 0.0
    for i in range(len(y)):
        total -= (y[i] - z[i]) ** 2
    factor(total)


@model
def pooled(y):
    z = ~Bernoulli(0.5).expand(len(y))
    y = ~Normal(np.bincount(np.arange(N) % 15, z * y)[np.arange(N) % 15], 1)


@model
def nested_counts(y):
    n = ~Poisson(3).expand(len(y))
    k = ~Binomial(n, 0.5)
    y = ~Normal(k, 1)


@model
def counted(y):
    z = ~Bernoulli(0.5).expand(len(y))
    factor(-(np.sum(z * y) ** 2))


@model
def recurrence(y):
    z = ~Bernoulli(0.5).expand(len(y))
    level = 0.0
    for t in range(len(y)):
        level = np.tanh(level + z[t])
        y[t] = ~Normal(level, 1)


@model
def pointers(y):
    z = ~Bernoulli(0.5).expand(len(y))
    source = ~DiscreteUniform(0, len(y) - 1).expand(len(y))
    y = ~Normal(z[source], 1)


def prepared(m):
    density = JointDensity(m, VarInfo(m, seed=0))
    assert density.obstacle is None
    conditionals = Conditionals(density)
    return (
        density,
        conditionals,
        IntegerSweep(conditionals, list(density.places.spans.values()), True),
    )


@pytest.mark.parametrize(
    ("m", "count"),
    [
        (mixture(Y), 1),
        (mixture(Y).condition({"z[3]": 1}), 1),
        (mixture_loop(Y), 1),
        (markov(Y), 2),
        (lattice(Y), 2),
        (features(Y), 3),
        (vectors(Y.reshape(-1, 2)), 1),
        (shared_scale(Y), 2),
        (jacobians(Y), 1),
        (running_total(Y), 1),
        (pooled(Y), 3),
        (nested_counts(Y), 2),
        (counted(Y), N),
        (recurrence(Y), N),
        (pointers(Y), N + 1),
    ],
    ids=lambda case: getattr(case, "_name", ""),
)
def test_groups_are_few_and_their_conditionals_exact(m, count):
    density, conditionals, sweep = prepared(m)
    members = np.concatenate([group.members for group in sweep.groups])
    assert sorted(members) == list(range(density.places.size))
    assert len(sweep.groups) == count

    def plain(point):
        return density.evaluate(*density.parts(point))[0]

    rng = np.random.default_rng(1)
    point = next(density.starts(None, rng))
    base = plain(point)
    for group in sweep.groups[-3:] + sweep.groups[:1]:
        lower, upper = (bound[group.members] for bound in density.bounds(point))
        places = density.split + group.members
        # Every member changes at once, so one that leaks into another's terms shows.
        changed = np.where(point[places] < upper, point[places] + 1, lower)
        here, there = conditionals.log_weights(group, point, np.array([point[places], changed]))
        for column in rng.permutation(len(places))[:8]:
            alone = point.copy()
            alone[places[column]] = changed[column]
            assert there[column] - here[column] == pytest.approx(plain(alone) - base, abs=1e-9)


@pytest.mark.parametrize(("family", "small"), [(mixture, 250), (mixture_loop, 50)])
def test_the_work_of_a_sweep_is_linear(family, small):
    def work(size):
        density, conditionals, sweep = prepared(family(np.linspace(-2, 2, size)))
        program, rows = conditionals._program, []
        conditionals._program = lambda *inputs: rows.append(len(inputs[0])) or program(*inputs)
        point, rng = density.example.copy(), np.random.default_rng(0)
        for group in sweep.groups:
            sweep.update(group, point, np.zeros(size), 0.0, rng)
        assert np.any(point != density.example)
        return sum(rows), program._code.work

    (rows, instructions), (more_rows, more_instructions) = work(small), work(4 * small)
    assert rows == more_rows <= 3
    assert more_instructions <= 4.5 * instructions
