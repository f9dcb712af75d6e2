"""Whole runs, against posteriors that are known by enumeration or in closed form."""

import itertools
import math

import numpy as np
import pytest
from scipy import special, stats

from ppl import (
    HMC,
    MH,
    NUTS,
    Bernoulli,
    Binomial,
    Categorical,
    DiscreteGibbs,
    DiscreteUniform,
    Exponential,
    Gibbs,
    ModelWarning,
    Normal,
    Poisson,
    Uniform,
    deterministic,
    model,
    sample,
)
from samplers import run_chains

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")

COUNTS = np.array([4, 5, 2, 3, 4, 2, 3, 1, 0, 2, 1, 0], float)


def run(m, sampler=None, draws=2000, **options):
    return sample(m, sampler, draws, chains=1, seed=1, **options).posterior


def assert_mean(draws, expected):
    """Allow 4.5 standard errors, estimated from the means of 25 batches."""
    draws = np.asarray(draws, float)[0]
    means = draws.reshape(25, -1, *draws.shape[1:]).mean(axis=1)
    error = means.std(axis=0, ddof=1) / 5 + 2 / len(draws)
    assert np.all(error < 0.15 * (1 + draws.std(axis=0))), "the chain barely mixes"
    assert np.all(np.abs(means.mean(axis=0) - expected) < 4.5 * error)


def assert_distribution(draws, values, log_weights):
    assert_mean(np.asarray(draws)[..., None] <= values, np.cumsum(special.softmax(log_weights)))


@model
def change_point(y):
    switch = ~DiscreteUniform(1, len(y) - 1)
    early = ~Exponential(1)
    late = ~Exponential(1)
    rate = deterministic(np.where(np.arange(len(y)) < switch, early, late))
    y = ~Poisson(rate)


@model
def sliced_change_point(y):
    switch = ~DiscreteUniform(1, len(y) - 1)
    early = ~Exponential(1)
    late = ~Exponential(1)
    rate = np.full(len(y), late)
    rate[:switch] = early
    y = ~Poisson(rate)


def check_change_point(posterior, y):
    def gamma(part):  # The shape and rate of the posterior of one Poisson rate.
        return 1 + np.nansum(part), 1 + np.sum(~np.isnan(part))

    values = np.arange(1, len(y))
    shape, rate = np.array([[gamma(y[:k]), gamma(y[k:])] for k in values]).T
    log_weights = np.sum(special.gammaln(shape) - shape * np.log(rate), axis=0)
    assert posterior["switch"].dtype == np.int64
    assert_distribution(posterior["switch"], values, log_weights)
    early, late = (shape / rate) @ special.softmax(log_weights)
    assert_mean(posterior["early"], early)
    assert_mean(posterior["late"], late)


@pytest.mark.parametrize(
    "sampler",
    [None, MH(500), Gibbs({"switch": DiscreteGibbs(), "late": MH(300), "early": HMC(n_steps=3)})],
    ids=["default", "MH", "three blocks"],
)
def test_change_point(sampler):
    posterior = run(change_point(COUNTS), sampler, 3000)
    check_change_point(posterior, COUNTS)
    assert posterior.attrs["ad"] == "compiled"
    rate = posterior["early"].where(posterior["switch"] > 6, posterior["late"])
    np.testing.assert_allclose(posterior["rate"][..., 6], rate)


def test_change_point_with_missing_counts():
    y = np.where(np.isin(np.arange(12), [4, 7]), np.nan, COUNTS)
    with pytest.warns(ModelWarning, match="2 missing values") as caught:
        check_change_point(run(change_point(y)), y)
    assert sum(warning.category is ModelWarning for warning in caught) == 1


def test_slicing_by_a_latent_is_compiled():
    blocks = Gibbs({"switch": DiscreteGibbs(), ("early", "late"): NUTS(50)})
    posterior = run(sliced_change_point(COUNTS[3:9]), blocks, 250)
    assert posterior.attrs["ad"] == "compiled"
    check_change_point(posterior, COUNTS[3:9])


def test_branching_on_latents_whose_supports_depend_on_each_other():
    @model
    def branching(y):
        n = ~DiscreteUniform(0, 2)
        k = ~DiscreteUniform(0, n)
        y = ~Normal([[0], [1, 2], [0, 1, 3]][n][k] if n else -1, 1)

    with pytest.warns(ModelWarning, match="plain Python"):
        posterior = run(branching(1.0), draws=500)
    weights = stats.norm.logpdf(1, [-1, 1, 2, 0, 1, 3]) - np.log([1, 2, 2, 3, 3, 3])
    assert_distribution(3 * posterior["n"] + posterior["k"], np.array([0, 3, 4, 6, 7, 8]), weights)


def test_mixture():
    @model
    def mixture(y):
        mu = ~Normal(np.array([-1, 1]), 1)
        z = ~Categorical([0.4, 0.6]).expand(len(y))
        y = ~Normal(mu[z], 1)

    y = np.array([-1.5, -0.4, 0.1, 0.9, 2.0])
    states = np.array(list(itertools.product([0, 1], repeat=len(y))))
    log_weights = [
        stats.bernoulli.logpmf(z, 0.6).sum()
        + stats.multivariate_normal.logpdf(y, 2 * z - 1, np.eye(len(y)) + (z[:, None] == z))
        for z in states
    ]
    weights, posterior = (
        special.softmax(log_weights),
        run(mixture(y), Gibbs({"mu": NUTS(), "z": DiscreteGibbs()})),
    )
    assert_mean(posterior["z"], weights @ states)
    assert_mean(posterior["mu"][..., 1], weights @ ((1 + states @ y) / (1 + states.sum(1))))


def test_hidden_markov_chain():
    moves = np.array([[0.7, 0.2, 0.1], [0.3, 0.6, 0.1], [0.0, 0.4, 0.6]])

    @model
    def hidden(y):
        z = np.zeros(len(y), int)
        z[0] = ~Categorical([0.2, 0.3, 0.5])
        for t in range(1, len(y)):
            z[t] = ~Categorical(moves[z[t - 1]])
        y = ~Normal(z, 0.8)

    y = np.array([0.1, 1.9, 1.2, -0.3, 0.8, 2.2])
    states = np.array(list(itertools.product(range(3), repeat=len(y))))
    weights = np.array([0.2, 0.3, 0.5])[states[:, 0]] * moves[states[:, :-1], states[:, 1:]].prod(1)
    weights *= stats.norm.pdf(y, states, 0.8).prod(1)
    z = run(hidden(y), DiscreteGibbs(), ad="compiled")["z"].values
    assert_mean(z, weights @ states / weights.sum())
    stays = states[:, 1:] == states[:, :-1]
    assert_mean(z[..., 1:] == z[..., :-1], weights @ stays / weights.sum())


def test_unbounded_counts():
    @model
    def thinned(rate, seen):
        n = ~Poisson(rate)
        seen = ~Binomial(n, 0.25)

    rate, seen = np.array([2, 40, 1e6]), np.array([0, 7, 200_000])
    unseen = (
        run(thinned(rate, seen), DiscreteGibbs())["n"].values - seen
    )  # These are Poisson(0.75 * rate).
    standard = (unseen - 0.75 * rate) / np.sqrt(0.75 * rate)
    assert_mean(standard, 0)
    assert_mean(standard**2, 1)


def test_a_group_with_both_small_and_large_supports():
    @model
    def counts():
        k = ~Binomial(np.array([3, 1000]), 0.3)

    k = run(counts(), DiscreteGibbs())["k"]
    assert_mean(k, [0.9, 300])
    assert_mean((k - np.array([0.9, 300])) ** 2 / np.array([0.63, 210]), 1)


@pytest.mark.parametrize(
    "sampler", [None, Gibbs({"x": NUTS(), ("k", "flag"): DiscreteGibbs()})], ids=["summed", "Gibbs"]
)
def test_a_continuous_support_that_depends_on_an_integer(sampler):
    @model
    def bounded():
        k = ~DiscreteUniform(1, 3)
        x = ~Uniform(0, k)
        flag = ~Bernoulli(x / 3)

    posterior = run(bounded(), sampler)
    assert_distribution(posterior["k"], np.arange(1, 4), np.zeros(3))
    assert_mean(posterior["x"], 1)
    assert_mean(posterior["flag"], 1 / 3)


def test_metropolis_needs_no_gradient():
    @model
    def opaque(y):
        rate = ~Exponential(1)
        y = ~Poisson(math.fsum(stats.norm.ppf([0.5], float(rate))))

    rate = run(opaque(COUNTS), MH(300), 1500)["rate"]
    exact = stats.gamma(1 + COUNTS.sum(), scale=1 / (1 + len(COUNTS)))
    assert_mean(rate.values[..., None] < exact.ppf([0.1, 0.5, 0.9]), [0.1, 0.5, 0.9])


def test_metropolis_alone_learns_scales_and_correlations():
    factor = np.array([[100, 0, 0], [0.0095, 0.003, 0], [0, 0, 1]])
    whiten = np.linalg.inv(factor)
    result = run_chains(lambda x: -np.sum((whiten @ x) ** 2) / 2, 3, MH(), 8000, chains=1, seed=0)
    white = result.positions @ whiten.T
    assert_mean(white, 0)
    assert_mean(white**2, 1)
    assert set(result.stats) == {"lp", "acceptance_rate"}
    assert 0.2 < result.stats["acceptance_rate"].mean() < 0.45
