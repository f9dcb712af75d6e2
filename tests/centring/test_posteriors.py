"""Models in their textbook form get the right posterior at default settings."""

import numpy as np
import pytest
from scipy import stats

from ppl import NUTS, ConvergenceWarning, HalfNormal, LogDensity, Normal, Prior, model, sample
from ppl.traces.diagnostics import mixing
from tests.centring import models

QUIET = {"progress": False, "cores": 1}


def assert_mean(values, truth):
    """Hold the mean of (chain, draw) values to four Monte Carlo errors."""
    values = np.asarray(values, float)
    batches = values.reshape(40, -1).mean(axis=1)
    assert abs(values.mean() - truth) < 4 * batches.std(ddof=1) / np.sqrt(len(batches))


def assert_clean(trace, name, ess):
    assert trace.sample_stats["diverging"].sum() <= 4
    assert mixing(trace.posterior[name].values[..., None])[1] > ess


def test_the_funnel_has_the_mass_of_both_tails():
    trace = sample(models.funnel(), draws=10_000, seed=1, **QUIET)
    assert_clean(trace, "v", 20_000)
    v = trace.posterior["v"].values
    for tail in (v < -7, v > 7):
        assert_mean(tail, stats.norm.cdf(-7 / 3))
    assert_mean(trace.posterior["x"].values[..., 0] ** 2 / np.exp(v), 1)


def test_centred_schools_agree_with_quadrature():
    tau = np.exp(np.linspace(-12, 8, 2000))
    likelihood = [
        stats.multivariate_normal(cov=25 + np.diag(t**2 + models.ERRORS**2)).pdf(models.EFFECTS)
        for t in tau
    ]
    weights = likelihood * stats.halfcauchy(scale=5).pdf(tau) * tau
    trace = sample(models.schools(), draws=5000, seed=1, **QUIET)
    assert_clean(trace, "tau", 8000)
    for statistic in (np.log, lambda t: t < 0.2, lambda t: t > 12):
        truth = np.average(statistic(tau), weights=weights)
        assert_mean(statistic(trace.posterior["tau"].values), truth)


def test_strong_data_in_a_non_centred_model():
    @model
    def uneven(group, y):
        mu = ~Normal(0, 5)
        tau = ~HalfNormal(2)
        z = ~Normal(0, 1).expand(12)
        y = ~Normal(mu + tau * z[group], 1)

    rng, counts = np.random.default_rng(0), np.array([2000] * 2 + [2] * 10)
    group = np.repeat(np.arange(12), counts)
    y = np.linspace(-2, 2, 12)[rng.permutation(12)][group] + rng.normal(size=len(group))
    tau, means = np.linspace(0.01, 6, 600), np.bincount(group, y) / counts
    likelihood = [
        stats.multivariate_normal(cov=25 + np.diag(t**2 + 1 / counts)).pdf(means) for t in tau
    ]
    trace = sample(uneven(group, y), seed=1, **QUIET)
    assert_clean(trace, "tau", 1500)
    truth = np.average(tau, weights=likelihood * stats.halfnorm(scale=2).pdf(tau))
    assert_mean(trace.posterior["tau"].values, truth)


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
def test_nested_hierarchies_are_calibrated():
    """Simulation-based calibration, with all the data sets side by side in one fit."""

    @model
    def studies(y=None):
        mu = ~Normal(0, 1).expand(150, 1, 1)
        between = ~HalfNormal(1).expand(150, 1, 1)
        within = ~HalfNormal(1).expand(150, 1, 1)
        region = ~Normal(mu, between * np.ones((3, 1)))
        site = ~Normal(region, within * np.ones(2))
        y = ~Normal(site, [0.3, 2])

    truth = sample(studies(), Prior(), 1, chains=1, seed=1).prior.isel(chain=0, draw=0)
    fit = sample(studies(truth["y"].values), NUTS(300), 500, chains=1, seed=1, **QUIET).posterior
    for name in ("mu", "between", "within", "region", "site"):
        ranks = (fit[name].values[0] < truth[name].values).mean(axis=0).reshape(150, -1)[:, 0]
        assert stats.kstest(ranks, "uniform").pvalue > 0.002, name


def test_the_model_can_be_sampled_as_written():
    with pytest.warns(ConvergenceWarning):
        sample(models.funnel(), NUTS(reparameterize=False), seed=1, **QUIET)


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
def test_starts_densities_and_resumed_draws_are_in_the_models_own_terms():
    m, options = models.schools(), {"seed": 3, "chains": 2, "progress": False}
    whole = sample(m, draws=60, cores=2, **options)
    joined = sample(m, draws=40, resume=sample(m, draws=20, cores=1, **options), progress=False)
    np.testing.assert_array_equal(joined.posterior["theta"], whole.posterior["theta"])

    density = LogDensity(m)
    last = {name: whole.posterior[name].values[0, -1] for name in ("mu", "tau", "theta")}
    assert whole.sample_stats["lp"][0, -1] == pytest.approx(density(density.unconstrain(last)))
