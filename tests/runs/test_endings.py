"""Runs that end early, cannot start, or share a process."""

import itertools
import signal
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ppl import (
    LKJ,
    NUTS,
    ConvergenceWarning,
    Normal,
    Prior,
    deterministic,
    model,
    primitive,
    sample,
)
from ppl.fitting.chains import Chains
from ppl.inference import mcmc
from ppl.inference.hamiltonian import HamiltonianProcess
from tests.runs.models import assert_same_draws, line

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")


@pytest.fixture
def ctrl_c(monkeypatch):
    """Return a function that has a real SIGINT arrive once all chains are at this iteration."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    advance = Chains.advance

    def arrange(iteration):
        def interrupted(chains, stretch, poll):
            advance(chains, stretch._replace(until=min(iteration, stretch.until)), poll)
            if stretch.until > iteration:
                monkeypatch.setattr(Chains, "advance", advance)
                signal.raise_signal(signal.SIGINT)

        monkeypatch.setattr(Chains, "advance", interrupted)

    yield arrange
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("ad", ["compiled", "reverse", "forward", "finite"])
def test_ctrl_c_gives_the_draws_so_far_and_they_resume(ad, ctrl_c):
    arguments = {"sampler": NUTS(6, max_depth=2), "chains": 2, "seed": 1, "ad": ad}
    whole = sample(line(), draws=20, **arguments)
    ctrl_c(6 + 7)
    with pytest.warns(ConvergenceWarning, match="after 7 draws.*resume=trace"):
        part = sample(line(), draws=20, **arguments)
    assert_same_draws(part, whole.isel(draw=slice(7)))
    assert_same_draws(sample(line(), draws=13, resume=part, ad=ad), whole)


def test_ctrl_c_leaves_a_store_that_resumes(ctrl_c, tmp_path):
    pytest.importorskip("zarr")
    arguments = {"sampler": NUTS(20), "draws": 100, "chains": 2, "seed": 1}
    whole = sample(line(), **arguments)
    ctrl_c(20 + 70)
    with pytest.warns(ConvergenceWarning, match="after 70 draws.*repeat the call"):
        part = sample(line(), store=tmp_path / "run.zarr", **arguments)
    assert_same_draws(part, whole.isel(draw=slice(70)))
    assert_same_draws(sample(line(), store=tmp_path / "run.zarr", **arguments), whole)


def test_a_second_ctrl_c_takes_back_no_draw(ctrl_c):
    arguments = {"sampler": NUTS(20), "draws": 100, "chains": 2, "seed": 1}
    whole = sample(line(), **arguments)
    ctrl_c(20 + 70)
    first = sample(line(), **arguments)
    ctrl_c(20 + 30)
    second = sample(line(), draws=30, resume=first)
    assert_same_draws(second, first)
    assert_same_draws(sample(line(), draws=30, resume=second), whole)


def test_ctrl_c_need_not_wait_for_earlier_draws_to_be_named(ctrl_c, monkeypatch):
    sizes, variables = [], HamiltonianProcess.variables
    monkeypatch.setattr(
        HamiltonianProcess,
        "variables",
        lambda self, rows: sizes.append(len(rows)) or variables(self, rows),
    )
    ctrl_c(30)
    sample(line(), NUTS(0, max_depth=1), 100, chains=1, seed=1, ad="reverse")
    assert sum(sizes) >= 30 > max(sizes)


@pytest.mark.parametrize("ad", ["compiled", "reverse"])
def test_an_exception_carries_the_draws_so_far(ad, monkeypatch):
    calls, limit = itertools.count(), np.inf

    @primitive(derivative=lambda x: np.ones_like(x))
    def fragile(x):
        if next(calls) > limit:
            raise KeyError("the user's own")
        return x

    @model
    def wrapped():
        x = ~Normal()
        y = deterministic(fragile(x))
        z = ~Normal(y, 1)

    monkeypatch.setattr(mcmc, "BLOCK_SIZE", 130)
    arguments = {"sampler": NUTS(10, max_depth=3), "chains": 1, "seed": 1, "ad": ad}
    whole = sample(wrapped(), draws=60, **arguments)
    calls, limit = itertools.count(), 0.8 * next(calls)
    with pytest.raises(KeyError, match="the user's own") as caught:
        sample(wrapped(), draws=60, **arguments)
    shown = "".join(traceback.format_exception(caught.value))
    assert 'raise KeyError("the user\'s own")' in shown
    assert "partial_trace" in shown

    part, limit = caught.value.partial_trace, np.inf
    reached = part.posterior.sizes["draw"]
    assert 10 < reached < 60
    assert_same_draws(part, whole.isel(draw=slice(reached)))
    assert_same_draws(sample(wrapped(), draws=60 - reached, resume=part, ad=ad), whole)


@model
def wide():
    level = ~Normal()
    copies = deterministic(level * np.ones(10**5))


@pytest.mark.parametrize(
    ("sampler", "advice"), [(NUTS(), "store=.*thin=.*keep="), (Prior(), "fewer draws")]
)
def test_a_trace_beyond_memory_is_refused(sampler, advice):
    with pytest.raises(MemoryError, match=rf"(?s)take 320,0\d\d\.\d GB.*{advice}"):
        sample(wide(), sampler, 10**8)


def test_keep_brings_a_trace_within_memory(monkeypatch):
    monkeypatch.setattr("ppl.traces.memory._limits", lambda: [10**8])
    with pytest.raises(MemoryError):
        sample(wide(), draws=50)
    assert sample(wide(), draws=50, keep=["level"]).posterior["level"].shape == (4, 50)


def test_two_threads_sample_different_models_at_once():
    @model
    def shifted(centre):
        x = ~Normal(centre, 1).expand(3)

    def fit(m):
        return [sample(m, seed=seed, chains=2) for seed in range(3)]

    models = [shifted(-5.0), line()]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(fit, models))
    for m, traces in zip(models, together, strict=True):
        for found, alone in zip(traces, fit(m), strict=True):
            assert_same_draws(found, alone)
    assert float(together[0][0].posterior["x"].mean()) == pytest.approx(-5, abs=0.07)


def test_a_large_lkj_prior_finishes():
    @model
    def correlations():
        matrix = ~LKJ(15, 1.0)

    matrix = sample(correlations(), NUTS(100), 100, chains=1, seed=1).posterior["matrix"]
    entries = matrix.to_numpy()[..., *np.triu_indices(15, 1)]
    # Each entry is 2 Beta(7.5, 7.5) - 1, of variance 1/16.
    assert entries.var() == pytest.approx(1 / 16, rel=0.1)


def test_a_million_observations_store_no_log_likelihood():
    @model
    def location(y):
        mu = ~Normal(0, 10)
        y = ~Normal(mu, 1)

    y = np.random.default_rng(0).normal(3, 1, 10**6)
    trace = sample(location(y), NUTS(100), 100, chains=1, seed=1)
    assert not hasattr(trace, "log_likelihood")
    assert float(trace.posterior["mu"].mean()) == pytest.approx(y.mean(), abs=1e-3)


def test_a_loop_of_ten_thousand_steps_is_compiled():
    @model
    def autoregression(y):
        slope = ~Normal()
        for t in range(1, len(y)):
            y[t] = ~Normal(slope * y[t - 1], 1)

    y = np.random.default_rng(0).normal(size=10_001)
    trace = sample(autoregression(y), NUTS(100), 100, chains=1, seed=1, ad="compiled")
    exact = y[1:] @ y[:-1] / (1 + y[:-1] @ y[:-1])
    assert float(trace.posterior["slope"].mean()) == pytest.approx(exact, abs=0.008)
