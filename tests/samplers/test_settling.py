"""Warm-up that goes on until chains settle, restarts lost ones, and works slow ones harder."""

import ctypes

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import logsumexp, softmax

from samplers import NUTS, run_chains
from samplers.chain import Chain
from samplers.kernel.layout import STATISTICS
from samplers.meeting import batch_moments, meet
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
    def improper(x):
        return 1e-3 * np.arcsinh(x[0]) - x[1] ** 2 / 2, np.array([1e-3 / np.hypot(1, x[0]), -x[1]])

    assert warmed_up(improper, 2, NUTS(**SLOW))["extra_iterations"] == 1200


def test_a_frozen_chain_is_restarted_without_more_warmup():
    assert warmed_up(DISTANT, 2, NUTS(), [1e30, 0])["extra_iterations"] == 0
    run = run_chains(DISTANT, 2, NUTS(), 10, chains=2, init=[[1e30, 0], [0, 0]], seed=0)
    assert np.abs(run.positions).max() < 10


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


@pytest.mark.parametrize("dim, condition, gap", [(5, 1, 1), (10, 1e4, 1), (50, 100, 50)])
def test_the_bounds_enclose_the_mass_of_a_normal(dim, condition, gap):
    density, whiten = targets.correlated(dim, condition)
    state = warmed_up(density, dim, NUTS(metric="dense"))
    least, most = state["least_log_mass"], state["most_log_mass"]
    truth, noise = -np.linalg.slogdet(whiten)[1] - dim / 2, dim**0.5 / 2
    assert least - noise < truth < most + noise and most - least < gap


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


@pytest.mark.parametrize(
    "correlation, apart, transitions",
    [(0, 0, {1}), (0.5, 0, {1}), (0.9, 0, {2, 3, 4, 5, 6}), (0.99, 0, {8}), (0, 20, {1})],
)
def test_transitions_follow_the_autocorrelation_and_not_the_gap_between_modes(
    correlation, apart, transitions
):
    noise = np.random.default_rng(0).normal(size=(4, 600, 3))
    draws = lfilter([1], [1, -correlation], noise, axis=1)[:, -100:]
    draws[0] += apart
    state = warmed_up(targets.standard(3), 3, NUTS())
    new = meet([state | batch_moments(chain) for chain in draws])
    assert 1 + new.get(0, state)["repeats"] in transitions


def test_repeated_transitions_are_those_of_a_thinned_chain():
    density = targets.funnel(3, 3.0)
    state, runs = warmed_up(density, 3, NUTS()) | {"step_size": 30.0}, []
    for repeats, thin in [(2, 1), (0, 3)]:
        chain = Chain(density, 3, NUTS(), state | {"repeats": repeats})
        chain.record(*(rows := (np.empty((30, 3)), np.empty((30, len(STATISTICS))))), 300, thin)
        chain.advance(30 * thin)
        runs.append(np.hstack(rows))
    np.testing.assert_array_equal(*runs)


def test_a_slow_window_counts_for_nothing_once_a_full_metric_has_mended_it():
    slow = np.random.default_rng(0).normal(size=(4, 100, 3)).cumsum(axis=1)
    state = warmed_up(targets.correlated(3, 1e4)[0], 3, NUTS(metric="dense"))
    assert not meet([state | batch_moments(chain) for chain in slow])
