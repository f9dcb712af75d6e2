"""A `while` that does not end at some points never hangs what is done with its model."""

import signal

import numpy as np
import pytest

from ppl import LogDensity, ModelError, Normal, Prior, Uniform, factor, model, returned, sample
from tests.workflow.fits import constant_trace


def halved(value):
    while not abs(value) < 0.1:
        value = value / 2
    return value


@model
def lost_below_zero(y):
    r = ~Normal(1, 1)
    y = ~Normal(1e-3 * halved(np.log(r)), 1)


@model
def endless_near_one(count):
    r = ~Uniform(0, 1)
    rests = np.zeros(count)
    for i in range(count):
        rest = 5.0 + i
        while rest > 1:
            rest = rest * min(r + 0.01, 1.0)
        rests[i] = rest
    return rests


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
def test_a_fit_rejects_the_points_at_which_a_loop_is_lost_and_says_so():
    with pytest.warns(UserWarning, match=r"line \d+: this loop ran on with NaN"):
        trace = sample(lost_below_zero(0.0), draws=100, chains=1, seed=1)
    assert trace.posterior["r"].min() > 0


def test_a_draw_of_the_prior_at_which_it_is_lost_is_an_error_with_its_line():
    with pytest.raises(OverflowError, match=r"line \d+: this loop ran on with NaN"):
        sample(lost_below_zero(0.0), Prior(), 50, seed=1)


def test_a_plain_run_has_the_limit_of_machine_code(monkeypatch):
    monkeypatch.setattr("ppl.tracing.limits.MAX_PASSES", 1000)
    with pytest.raises(ModelError, match=r"line \d+: this loop has not ended after 1,000 passes"):
        returned(endless_near_one(1), constant_trace({"r": 0.995}, count=2))


def test_ctrl_c_is_heard_in_machine_code():
    @model
    def slow(count):
        r = ~Uniform(0, 1)
        value = 1.0
        for _ in range(count):
            passes = 0
            while passes < (2 if r < 0.99 else 100_000):
                value, passes = np.sin(value + r), passes + 1
        factor(value)

    density = LogDensity(slow(500), ad="compiled")
    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            density.value_and_grad(np.array([9.0]))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)
    assert np.isfinite(density(np.zeros(1)))
