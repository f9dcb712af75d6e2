"""Every sampler and metric must reproduce distributions that we know."""

import numpy as np
import pytest
from scipy import stats

from samplers import HMC, NUTS, run_chains
from samplers.settings import METRICS
from tests.samplers import targets
from tests.samplers.targets import batch_errors

every_sampler = pytest.mark.parametrize(
    "sampler", [*(NUTS(metric=metric) for metric in METRICS), HMC()], ids=[*METRICS, "hmc"]
)


def draw(density, sampler, draws=2000, **options):
    return run_chains(density, density.dim, sampler, draws, seed=1, **options)


def assert_standard_normal(z):
    assert np.abs(batch_errors(z, 0)).max() < 5
    assert np.abs(batch_errors(z**2, 1)).max() < 5
    # Pooled over coordinates, this sees a bias too small for any one of them.
    assert abs(batch_errors(np.mean(z**2, axis=-1), 1)) < 4
    assert targets.effective_size(z).min() > z[..., 0].size / 20


@every_sampler
def test_a_hundred_normals_of_very_different_scales(sampler):
    scale = np.geomspace(1e-4, 1e4, 100)
    loc = np.linspace(-50, 50, 100)
    run = draw(targets.independent(loc, scale), sampler)
    assert_standard_normal((run.positions - loc) / scale)
    assert not run.stats["diverging"].any()


@every_sampler
def test_a_strongly_correlated_normal(sampler):
    density, whiten = targets.correlated(10, 1e3)
    assert_standard_normal(draw(density, sampler).positions @ whiten)


@every_sampler
def test_heavy_tails(sampler):
    levels = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
    x = draw(targets.student(5, 3), sampler, 10_000).positions
    below = (x[..., None] < stats.t(3).ppf(levels)).mean(axis=2)
    assert np.abs(batch_errors(below, levels)).max() < 4


@pytest.mark.parametrize("dim", [1, 2, 9])
def test_coarse_steps_leave_no_bias(dim):
    """With large energy errors, any fault in the weights of a trajectory's points shows."""
    z = draw(targets.standard(dim), NUTS(target_accept=0.5), 50_000).positions
    assert_standard_normal(z)
    assert abs(batch_errors(np.mean(z**4, axis=-1), 3)) < 4


@every_sampler
def test_energy_and_density_belong_to_the_draw(sampler):
    run = draw(targets.standard(5), sampler)
    assert run.stats["lp"] == pytest.approx(-np.sum(run.positions**2, axis=-1) / 2)
    kinetic = run.stats["energy"] + run.stats["lp"]
    assert kinetic.min() > 0
    assert abs(batch_errors(kinetic, 5 / 2)) < 4


@pytest.mark.parametrize("turns", [0.5, 1.0])
def test_hmc_does_not_resonate(turns):
    """Sixteen of these steps would take every point to itself, or to its mirror image."""
    step_size = 2 * np.sin(np.pi * turns / 16)
    run = draw(targets.standard(3), HMC(step_size, 16))
    assert_standard_normal(run.positions)
    assert targets.effective_size(run.positions**2).min() > 1000
    assert np.all(run.stats["step_size"] == step_size)
    assert abs(batch_errors(run.stats["n_steps"], 16)) < 4


def test_momenta_are_independent_standard_normals():
    """On a flat density, one unit step moves by the momentum."""
    flat = targets.independent(0.0, np.full(1000, np.inf))
    momenta = np.diff(draw(flat, HMC(1.0, 1, warmup=0), 4001, chains=1).positions[0], axis=0)
    edges = np.concatenate([[-np.inf], np.linspace(-4.2, 4.2, 169), [np.inf]])
    counts = np.histogram(momenta, edges)[0]
    assert stats.chisquare(counts, np.diff(stats.norm.cdf(edges)) * momenta.size).pvalue > 1e-3
    neighbours = momenta[:, 1:] * momenta[:, :-1]
    assert abs(neighbours.mean()) < 4 / np.sqrt(neighbours.size)


@pytest.mark.parametrize("sampler", [NUTS(), HMC()], ids=["nuts", "hmc"])
def test_simulation_based_calibration(sampler):
    """A truth drawn from the prior has a uniform rank among the draws from its posterior."""
    rng = np.random.default_rng(0)
    covariate = np.linspace(2, 4, 12)
    ranks = []
    for seed in range(300):
        truth = rng.standard_normal(3)
        y = rng.normal(truth[0] + truth[1] * covariate, np.exp(truth[2]))
        density = targets.regression(covariate, y)
        run = run_chains(density, 3, sampler, 9, chains=1, thin=10, seed=seed)
        ranks.append(np.sum(run.positions[0] < truth, axis=0))
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column, minlength=10)).pvalue > 1e-3
