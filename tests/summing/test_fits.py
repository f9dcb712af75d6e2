"""Whole fits of models whose discrete latents are summed out."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import optimize, special, stats

from ppl import (
    ADVI,
    NUTS,
    Bernoulli,
    Beta,
    Binomial,
    ConvergenceWarning,
    DiscreteGibbs,
    Gibbs,
    LaplaceApproximation,
    LogDensity,
    ModelError,
    Normal,
    Pathfinder,
    Poisson,
    deterministic,
    maximum_a_posteriori,
    maximum_likelihood,
    model,
    predict,
    sample,
)
from ppl.density import marginal

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")

Y = np.array([-0.4, 0.3, 2.9, 3.4, 1.2, -1.0, 2.2, 0.1])
GRID = np.linspace(-4, 8, 1201)[:, None]
QUICK = {"chains": 2, "seed": 1, "cores": 1}


@model
def shifted(y):
    mu = ~Normal(2, 1)
    z = ~Bernoulli(0.4).expand(len(y))
    count = deterministic(z.sum())
    y = ~Normal(mu * z, 1)


def components(mu):
    return np.log(0.6) + stats.norm.logpdf(Y), np.log(0.4) + stats.norm.logpdf(Y, mu)


def log_likelihood(mu):
    return np.logaddexp(*components(mu)).sum(-1)


WEIGHTS = special.softmax(log_likelihood(GRID) + stats.norm.logpdf(GRID[:, 0], 2))
MEAN = WEIGHTS @ GRID[:, 0]
SHARES = WEIGHTS @ special.expit(-np.subtract(*np.broadcast_arrays(*components(GRID))))


@pytest.fixture(scope="module")
def trace():
    return sample(shifted(Y), draws=1500, **QUICK)


def test_the_trace_holds_the_integers_and_what_depends_on_them(trace):
    posterior = trace.posterior
    assert posterior.attrs["summed_out"] == "z"
    assert "agree with plain runs" in posterior.attrs["audit"]
    assert "energy" in trace.sample_stats
    assert posterior["z"].dtype.kind == "i"
    assert posterior["mu"].mean() == pytest.approx(MEAN, abs=0.07)
    assert posterior["z"].mean(["chain", "draw"]).values == pytest.approx(SHARES, abs=0.04)
    np.testing.assert_array_equal(posterior["count"], posterior["z"].sum("z_dim_0"))


def test_predictions_use_the_drawn_integers(trace):
    new = predict(shifted(Y), trace, seed=1).posterior_predictive["y"].values
    residuals = new - trace.posterior["mu"].values[..., None] * trace.posterior["z"].values
    assert residuals.std() == pytest.approx(1, abs=0.02)


def test_a_run_in_pieces_draws_the_same_integers(trace, tmp_path):
    with ThreadPoolExecutor(1) as executor:
        first = sample(shifted(Y), NUTS(), 10, executor=executor, **QUICK)
    longer = sample(shifted(Y), draws=15, resume=first)
    np.testing.assert_array_equal(longer.posterior["z"], trace.posterior["z"][:, :25])


def test_a_gibbs_run_goes_on_as_gibbs():
    blocks = Gibbs({"mu": NUTS(), "z": DiscreteGibbs()})
    resumed = sample(shifted(Y), draws=5, resume=sample(shifted(Y), blocks, 5, **QUICK))
    whole = sample(shifted(Y), blocks, 10, **QUICK)
    np.testing.assert_array_equal(resumed.posterior["mu"], whole.posterior["mu"])
    assert "summed_out" not in resumed.posterior.attrs


@model
def panel(y):
    x = ~Normal(0, 1).expand(2)
    z = np.zeros(y.shape, int)
    for t in range(y.shape[1]):
        z[:, t] = ~Bernoulli(special.expit(x[0] * (2 * z[:, t - 1] - 1)) if t else 0.5)
    y = ~Normal(x[1] * z, 1)


@pytest.mark.parametrize("ad", ["compiled", "reverse", "forward", "finite"])
def test_every_backend_follows_the_forward_algorithm(ad):
    y = np.sin(np.arange(60)).reshape(3, 20)

    def exact(x):
        stay = special.expit(x[0])
        ahead, total = np.full((3, 2), 0.5), stats.norm.logpdf(x).sum()
        for column in y.T:
            joint = ahead * stats.norm.pdf(column[:, None], [0, x[1]])
            ahead = joint @ [[stay, 1 - stay], [1 - stay, stay]]
        return total + np.log(ahead.sum(axis=1)).sum()

    x = np.array([0.7, 1.3])
    value, gradient = LogDensity(panel(y), ad).value_and_grad(x)
    assert value == pytest.approx(exact(x))
    assert gradient == pytest.approx(optimize.approx_fprime(x, exact), rel=1e-4)


def test_a_state_that_seemed_hopeless_is_not_lost():
    @model
    def onset(y):
        mu = ~Normal(10, 1)
        z = np.zeros(len(y), int)
        for t in range(len(y)):
            z[t] = ~Bernoulli(0.1 + 0.9 * z[t - 1] if t else 0.1)
        y = ~Normal(mu * z, 1)

    y = np.repeat([10.0, 0, 10, 0], [30, 40, 45, 20])
    z = np.arange(len(y)) >= np.arange(len(y) + 1)[:, None]
    logs = stats.norm.logpdf(y, 10 * z).sum(1) + np.log(0.9) * (~z).sum(1) + np.log(0.1) * z[:, -1]
    assert LogDensity(onset(y))([10.0]) == pytest.approx(
        special.logsumexp(logs) + stats.norm.logpdf(0)
    )


@pytest.mark.parametrize(
    ("estimate", "weight"), [(maximum_a_posteriori, 1), (maximum_likelihood, 0)]
)
def test_modes_are_those_of_the_sum(estimate, weight):
    best = optimize.minimize_scalar(
        lambda mu: -log_likelihood(mu) - weight * stats.norm.logpdf(mu, 2), (1, 3)
    )
    found = estimate(shifted(Y))
    assert found.converged
    assert (found.values["mu"], found.logdensity) == pytest.approx((best.x, -best.fun), abs=1e-5)
    np.testing.assert_array_equal(found.values["z"], np.less(*components(best.x)))
    assert np.isnan(found.standard_errors["z"]).all()


@pytest.mark.parametrize("sampler", [LaplaceApproximation(), Pathfinder(), ADVI()], ids=repr)
def test_approximations(sampler):
    posterior = sample(shifted(Y), sampler, **QUICK).posterior
    assert posterior["mu"].mean() == pytest.approx(MEAN, abs=0.2)
    assert posterior["z"].mean(["chain", "draw"]).values == pytest.approx(SHARES, abs=0.08)


@model
def abundance(seen):
    p = ~Beta(20, 20)
    n = ~Poisson(40).expand(len(seen))
    seen = ~Binomial(n, p)


def test_a_count_is_summed_as_far_as_it_needs():
    seen = np.array([15, 22, 19])
    p = np.linspace(0.01, 0.99, 99)
    weights = stats.beta.pdf(p, 20, 20) * stats.poisson.pmf(seen, 40 * p[:, None]).prod(1)
    posterior = sample(abundance(seen), **QUICK).posterior
    unseen = 40 * (1 - np.average(p, weights=weights))
    assert (posterior["n"] - seen).mean() == pytest.approx(unseen, abs=0.5)
    assert posterior.attrs["cutoff_error"] < 1e-8


def test_a_cutoff_that_the_draws_outgrow_is_reported(monkeypatch):
    monkeypatch.setattr(marginal, "_TRIAL_ERROR", 2.0)
    with pytest.warns(ConvergenceWarning, match=r"(?s)n was summed as far as 31.*n = ~Poisson"):
        sample(abundance(np.array([10, 12])), draws=100, **QUICK)


@model
def crowded(y, total):
    mu = ~Normal(2, 1)
    z = ~Bernoulli(0.4).expand(len(y))
    y = ~Normal(mu * z, 1)
    votes = ~Bernoulli(0.5).expand(24)
    total = ~Normal(votes.sum(), 1)


def test_tables_beyond_the_cap_go_to_gibbs_and_the_rest_are_summed():
    posterior = sample(crowded(Y, 15.0), NUTS(100), 500, chains=1, seed=1).posterior
    assert posterior.attrs["summed_out"] == "z"
    assert posterior["mu"].mean() == pytest.approx(MEAN, abs=0.15)
    assert posterior["z"].mean(["chain", "draw"]).values == pytest.approx(SHARES, abs=0.09)
    counts = np.arange(25)
    weights = stats.binom.pmf(counts, 24, 0.5) * stats.norm.pdf(15, counts)
    assert 24 * posterior["votes"].mean() == pytest.approx(
        np.average(counts, weights=weights), abs=0.2
    )
    with pytest.raises(ModelError, match=r"(?s)votes is a discrete latent.*too many.*votes = ~"):
        maximum_a_posteriori(crowded(Y, 15.0))


@pytest.mark.filterwarnings("ignore:.*missing value")
def test_missing_covariates():
    @model
    def regression(x, y):
        slope = ~Normal(2, 1)
        x = ~Bernoulli(0.3)
        y = ~Normal(slope * x.sum(axis=1), 1)

    x = np.array([[1, np.nan], [np.nan, np.nan], [0, 1], [np.nan, 0]])
    logs = []
    for values in itertools.product([0, 1], repeat=4):
        filled = x.copy()
        filled[np.isnan(x)] = values
        terms = stats.bernoulli.logpmf(filled, 0.3).sum(1) + stats.norm.logpdf(Y[:4], filled.sum(1))
        logs.append(terms.sum() + stats.norm.logpdf(1, 2))
    assert LogDensity(regression(x, Y[:4]))([1.0]) == pytest.approx(special.logsumexp(logs))


def test_a_hierarchy_beside_the_integers_gets_its_forms():
    @model
    def funnel(y):
        scale = ~Normal(0, 1.5)
        effect = ~Normal(0, np.exp(scale)).expand(9)
        z = ~Bernoulli(0.4).expand(len(y))
        level = ~Normal(2 * z, 1)
        y = ~Normal(level, 1)

    trace = sample(funnel(Y[:2]), **QUICK)
    assert not trace.sample_stats["diverging"].any()
    assert trace.posterior["scale"].std() == pytest.approx(1.5, abs=0.1)
    odds = 0.4 / 0.6 * np.exp(Y[:2] - 1)
    assert trace.posterior["z"].mean(["chain", "draw"]).values == pytest.approx(
        odds / (1 + odds), abs=0.04
    )
