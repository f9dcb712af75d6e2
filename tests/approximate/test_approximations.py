"""The approximate samplers against closed forms, and what they say when they fail."""

import warnings

import numpy as np
import pytest
from scipy import stats

from ppl import (
    Cauchy,
    ConvergenceWarning,
    Flat,
    Gamma,
    ModelError,
    Normal,
    Poisson,
    factor,
    model,
    sample,
    summarize,
)
from ppl.approximate import ADVI, LaplaceApproximation, Pathfinder
from ppl.approximate.gaussian import Gaussian, log_density
from tests.approximate.models import COVARIANCE, LOG_EVIDENCE, MEAN, PRECISION, conjugate

pytestmark = pytest.mark.filterwarnings("error::ppl.ConvergenceWarning")
QUICK = [LaplaceApproximation(), Pathfinder(), ADVI("fullrank", steps=50)]


def draws_of(trace, name):
    [chain] = trace.posterior[name].values
    return chain


def assert_standard_normal(z):
    """Allow four standard errors in each mean and covariance."""
    assert z.mean(axis=0) == pytest.approx(0, abs=4 / np.sqrt(len(z)))
    assert np.cov(z.T) == pytest.approx(np.eye(z.shape[1]), abs=4 * np.sqrt(2 / len(z)))


@model
def skewed():
    x = ~Gamma(20, 1)


@model
def banana():
    x = ~Normal(0, 1)
    y = ~Normal(x**2, 0.5)


def test_a_low_rank_gaussian_has_scipys_density():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(4, 2)))[0]
    gaussian = Gaussian(rng.normal(size=4), rng.uniform(1, 5, 4), axes, np.array([0.1, 3]))
    factor = (gaussian.forward(np.eye(4)) - gaussian.mean).T
    covariance, points = factor @ factor.T, rng.normal(size=(5, 4))
    expected = stats.multivariate_normal(gaussian.mean, covariance).logpdf(points)
    assert log_density(gaussian, points) == pytest.approx(expected)
    assert gaussian.conditional_scale() == pytest.approx(np.diag(np.linalg.inv(covariance)) ** -0.5)


@pytest.mark.parametrize(
    "sampler", [*QUICK[:2], ADVI("fullrank", steps=500), ADVI("flow", steps=500)], ids=repr
)
def test_a_badly_scaled_gaussian_posterior_is_recovered(sampler):
    trace = sample(conjugate(), sampler, 4000, seed=0)
    assert_standard_normal((draws_of(trace, "beta") - MEAN) @ np.linalg.cholesky(PRECISION))
    assert trace.posterior.attrs["pareto_k"] < 0.7
    assert trace.posterior.attrs["elbo"] == pytest.approx(LOG_EVIDENCE, abs=0.05)


def test_mean_field_finds_the_conditional_scales_and_says_they_are_wrong():
    with pytest.warns(ConvergenceWarning, match=r"(?s)Gaussian with correlations.*fullrank"):
        trace = sample(conjugate(), ADVI(), 4000, seed=0)
    assert_standard_normal((draws_of(trace, "beta") - MEAN) * np.sqrt(np.diag(PRECISION)))
    divergence = (np.log(np.diag(PRECISION)).sum() + np.linalg.slogdet(COVARIANCE)[1]) / 2
    assert trace.posterior.attrs["elbo"] == pytest.approx(LOG_EVIDENCE - divergence, abs=0.1)


def test_laplace_is_centred_on_the_mode_with_the_jacobian():
    logs = np.log(draws_of(sample(skewed(), LaplaceApproximation(), 4000, seed=0), "x"))
    assert stats.kstest(logs, stats.norm(np.log(20), 20**-0.5).cdf).pvalue > 0.001


def test_resampling_corrects_pathfinders_gaussians():
    draws = draws_of(sample(skewed(), Pathfinder(), 4000, seed=0), "x")
    assert stats.kstest(draws, stats.gamma(20).cdf).pvalue > 0.001
    assert len(set(draws)) > 3900


def test_pathfinders_paths_find_separate_modes_and_weigh_them():
    @model
    def two_modes():
        x = ~Flat()
        factor(np.logaddexp(Normal(-1, 0.1).logpdf(x), Normal(1, 0.1).logpdf(x) + np.log(3)))

    trace = sample(two_modes(), Pathfinder(), seed=0, chains=2, init=[{"x": -0.9}, {"x": 0.9}])
    assert np.mean(draws_of(trace, "x") > 0) == pytest.approx(0.75, abs=0.02)


def test_a_flow_beats_mean_field_on_a_curved_posterior():
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        flow, flat = (sample(banana(), ADVI(f), 4000, seed=0) for f in ("flow", "meanfield"))
    # The density is normalised, so the ELBO is minus the divergence from it.
    assert flat.posterior.attrs["elbo"] < -0.4
    assert flow.posterior.attrs["elbo"] == pytest.approx(0, abs=0.07)  # Seeds range to -0.045.
    x, y = draws_of(flow, "x"), draws_of(flow, "y")
    assert (x.std(), (y - x**2).std()) == pytest.approx((1, 0.5), rel=0.08)


def test_a_flow_in_one_dimension_learns_the_skew():
    @model
    def exponential():
        x = ~Gamma(1, 1)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        trace = sample(exponential(), ADVI("flow", steps=500), seed=0)
    # The best Gaussian has a divergence of 1 - log(2 pi) / 2 = 0.081.
    assert trace.posterior.attrs["elbo"] == pytest.approx(0, abs=0.02)


def test_pareto_k_exposes_tails_that_are_too_light():
    @model
    def heavy():
        x = ~Cauchy(0, 1).expand(3)

    with pytest.warns(ConvergenceWarning, match=r"(?s)Pareto k is.*NUTS"):
        trace = sample(heavy(), LaplaceApproximation(), seed=0)
    assert trace.posterior.attrs["pareto_k"] > 0.7


def test_draws_off_a_curved_posterior_are_noticed_whatever_k_is():
    with pytest.warns(ConvergenceWarning, match="where the posterior has little mass"):
        sample(banana(), LaplaceApproximation(), seed=0)


def test_laplace_warns_if_there_is_no_mode():
    @model
    def ridge():
        a = ~Flat()
        b = ~Normal(a, 1)

    with pytest.warns(ConvergenceWarning, match="no smooth, isolated peak at a = "):
        sample(ridge(), LaplaceApproximation(), seed=0)


def test_draws_that_the_model_forbids_are_left_out():
    @model
    def walled():
        x = ~Normal(0, 1)
        factor(np.where(x > -1, 0.0, -np.inf))

    with pytest.warns(ConvergenceWarning, match=r"no density at 1\d% of the draws"):
        trace = sample(walled(), LaplaceApproximation(), seed=0)
    assert draws_of(trace, "x").min() > -1


@pytest.mark.parametrize("ad", ["reverse", "forward", "finite"])
def test_every_backend_gives_the_same_fit(ad):
    fits = [sample(skewed(), ADVI(steps=20), 50, chains=1, seed=0, ad=x) for x in (ad, "compiled")]
    assert fits[0].posterior.attrs["ad"] == ad
    assert draws_of(fits[0], "x") == pytest.approx(draws_of(fits[1], "x"), rel=0.01)


@pytest.mark.parametrize("sampler", QUICK, ids=repr)
def test_the_trace_follows_the_options(sampler):
    labels = {"coords": {"term": list("abc")}, "dims": {"beta": ["term"]}}
    trace = sample(conjugate(), sampler, 30, seed=1, **labels)
    again = sample(conjugate(), sampler, 30, seed=1, keep=["total"])
    assert dict(trace.posterior.sizes) == {"chain": 1, "draw": 30, "term": 3}
    assert list(again.posterior.data_vars) == ["total"]
    assert draws_of(again, "total") == pytest.approx(draws_of(trace, "beta").sum(axis=1))
    table = summarize(trace)
    assert "beta[b]" in table.index
    assert not [column for column in table if column.startswith(("r_hat", "ess", "mcse"))]


@pytest.mark.parametrize("sampler", QUICK, ids=repr)
def test_discrete_latents_alone_are_refused(sampler):
    @model
    def counted():
        n = ~Poisson(3)

    with pytest.raises(ModelError, match=r"(?s)n is a discrete latent.*no continuous"):
        sample(counted(), sampler)


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="'meanfield', 'fullrank', 'flow', not 'full'"):
        ADVI("full")
    with pytest.raises(ValueError, match="steps"):
        ADVI(steps=0)
