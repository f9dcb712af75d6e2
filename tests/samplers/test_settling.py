"""Warm-up that goes on until a chain has settled, and restarts one in a negligible mode."""

import ctypes

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from samplers import NUTS, run_chains
from samplers.chain import Chain
from samplers.restarts import log_mass_bounds
from tests.samplers import targets


def warmed_up(density, dim, sampler, init=None):
    chain = Chain(density, dim, sampler, np.random.default_rng(0), init)
    chain.advance(300)
    return chain.save()


def test_an_easy_target_gets_no_extra_warmup():
    for dim in (1, 10, 1000):
        assert warmed_up(targets.standard(dim), dim, NUTS())["extra_iterations"] == 0


# Trees of one step need hundreds of iterations to come down this far.
SLOW, FAR = {"max_depth": 1, "metric": "diag"}, [1e10, 0.0]
DISTANT = targets.student(2, 30)


def test_a_drifting_chain_goes_on_unless_its_warmup_has_a_stated_length():
    fixed, free = (warmed_up(DISTANT, 2, NUTS(warmup, **SLOW), FAR) for warmup in (300, None))
    assert fixed["extra_iterations"] == 0 and abs(fixed["position"][0]) > 100
    assert free["extra_iterations"] > 0 and abs(free["position"][0]) < 5


def test_a_chain_that_never_settles_stops_at_the_cap():
    def point_mass(x):
        return (0.0 if x[0] == 1 else -np.inf), np.ones(1)

    assert warmed_up(point_mass, 1, NUTS(max_depth=1), [1.0])["extra_iterations"] == 1200


@pytest.mark.parametrize("last_call", [300, 700, 1000, 1300])
def test_a_chain_that_is_stopped_and_restored_in_its_extra_warmup_ends_the_same(last_call):
    stop, calls = ctypes.c_int64(0), iter(range(10**6))

    def density(x):
        stop.value |= next(calls) == last_call
        return -15.5 * np.log1p(x * x / 30).sum(), -31 * x / (30 + x * x)

    chain = Chain(density, 2, NUTS(**SLOW), np.random.default_rng(0), FAR, stop)
    chain.advance(300)
    resumed = Chain(density, 2, NUTS(**SLOW), chain.save())
    resumed.advance(300 - resumed.iteration)
    whole = warmed_up(density, 2, NUTS(**SLOW), FAR)
    assert whole["extra_iterations"] > 0
    assert np.array_equal(resumed.save()["position"], whole["position"])


@pytest.mark.parametrize("dim, count", [(3, 4000), (30, 100)])
def test_the_bounds_enclose_the_mass_of_a_correlated_normal(dim, count):
    _, whiten = targets.correlated(dim, 100)
    noise = np.random.default_rng(0).standard_normal((count, dim))
    draws, mean = noise @ np.linalg.inv(whiten), -np.mean(noise**2) * dim / 2
    least, most = np.add(log_mass_bounds(draws, -noise @ whiten.T, mean), dim / 2)
    truth = -np.linalg.slogdet(whiten)[1]
    assert least - 0.1 < truth < most + 0.1
    assert most - least < (0.1 if dim == 3 else dim)


def two_modes(log_weight, scale):
    """A standard normal at the origin, and one of this weight and scale far away."""
    centres, scales = np.array([[0.0], [1e6]]), np.array([[1.0], [scale]])

    def density(x):
        z = (x - centres) / scales
        terms = np.array([0, log_weight - len(x) * np.log(scale)]) - (z * z).sum(axis=1) / 2
        return logsumexp(terms), -softmax(terms) @ (z / scales)

    return density


@pytest.mark.parametrize(
    "log_weight, scale, stays",
    [(-30, 1, False), (-30, 1e-4, False), (-3, 1e4, True), (0, 1e-4, True)],
)
def test_a_mode_is_left_for_its_mass_and_not_for_its_height(log_weight, scale, stays):
    starts = [np.zeros(4), np.full(4, 1e6)]
    run = run_chains(two_modes(log_weight, scale), 4, NUTS(150), 10, chains=2, init=starts, seed=0)
    assert (run.positions[:, -1, 0] > 5e5).tolist() == [False, stays]
    assert not np.array_equal(*run.positions)
