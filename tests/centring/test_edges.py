"""Bounds that the data force on a latent."""

import numpy as np
import pytest
from scipy import stats

from ppl import NUTS, Exponential, Flat, LogNormal, Uniform, model, observe, sample
from ppl.traces.diagnostics import mixing
from tests.samplers.targets import batch_errors

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
SERIALS = np.array([1200.0, 4100, 3300, 950, 2000, 700])


@model
def highest(y):
    top = ~Flat(lower=0)
    y = ~Uniform(0, top)


def assert_follows(trace, draws, truth):
    shares = truth.cdf(draws)
    moments = np.stack([shares, shares**2], axis=-1)
    assert np.abs(batch_errors(moments, [1 / 2, 1 / 3])).max() < 4
    assert not trace.sample_stats["diverging"].any()


@pytest.mark.parametrize("sampler", [NUTS(), NUTS(reparameterize=False)])
def test_a_far_bound_is_found_and_does_not_diverge(sampler):
    trace = sample(highest(SERIALS), sampler, 4000, seed=0)
    assert_follows(trace, trace.posterior["top"], stats.pareto(5, scale=4100))
    assert (mixing(trace.posterior["top"].values[..., None]).ess > 2500) == sampler.reparameterize


def test_edges_on_both_sides_of_one_latent():
    @model
    def window(y):
        middle = ~Flat()
        y = ~Uniform(middle - 1, middle + 1)

    trace = sample(window([0.3, 1.1, 0.9]), NUTS(100), 200, chains=2, seed=0, ad="reverse")
    assert_follows(trace, trace.posterior["middle"], stats.uniform(0.1, 1.2))


def test_data_that_a_latent_shifts_out_of_their_support():
    @model
    def delays(y):
        onset = ~Flat()
        observe(Exponential(rate=0.01), y - onset)

    trace = sample(delays(SERIALS), seed=0)
    assert_follows(trace, 700 - trace.posterior["onset"], stats.expon(scale=1 / 0.06))


def test_an_edge_that_gives_way_to_another_latent_is_not_imposed():
    @model
    def either(y):
        a = ~LogNormal(1, 1)
        b = ~LogNormal(0, 1)
        y = ~Uniform(0, np.maximum(a, b))

    a, b = np.random.default_rng(0).lognormal([1, 0], 1, (10**6, 2)).T
    weights = (np.maximum(a, b) > 4) / np.maximum(a, b)
    draws = sample(either(4.0), draws=10_000, seed=0).posterior["a"].values
    assert abs(batch_errors(draws < 4, np.average(a < 4, weights=weights))) < 4


def test_resuming_within_edges_is_exact():
    m = highest(SERIALS)
    whole, first = (sample(m, draws=draws, seed=0) for draws in (50, 20))
    assert np.array_equal(
        sample(m, draws=30, resume=first).posterior["top"], whole.posterior["top"]
    )
