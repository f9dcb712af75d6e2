"""`resume=trace` gives the draws of an unbroken run, and refuses the trace of another."""

import json

import arviz as az
import numpy as np
import pytest

from ppl import HMC, NUTS, Bernoulli, Normal, Prior, model, sample
from ppl.inference import mcmc
from samplers import MH
from tests.runs.models import X, Y, assert_same_draws, line

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")


@pytest.fixture(scope="module")
def first():
    return sample(line(), NUTS(100), 30, chains=2, seed=1)


@pytest.mark.parametrize(
    ("sampler", "arguments"),
    [
        (NUTS(100, metric="dense"), {}),
        (NUTS(100, metric="lowrank"), {"thin": 3, "keep": ["sigma"]}),
        (HMC(warmup=50), {"coords": {"term": ["level", "slope"]}, "dims": {"beta": "term"}}),
        (MH(), {}),
    ],
    ids=["dense", "lowrank", "HMC", "MH"],
)
def test_a_saved_trace_goes_on_as_if_never_stopped(sampler, arguments, tmp_path):
    whole = sample(line(), sampler, 50, chains=3, seed=2, **arguments)
    sample(line(), sampler, 20, chains=3, seed=2, **arguments).to_netcdf(str(tmp_path / "part.nc"))
    resumed = sample(line(), draws=30, resume=az.from_netcdf(str(tmp_path / "part.nc")))
    assert_same_draws(resumed, whole)
    # Nothing was computed twice, so there was no new warm-up.
    for name in ("gradient_evaluations", "seed"):
        assert resumed.posterior.attrs[name] == whole.posterior.attrs[name]


def test_discrete_latents_go_on_too():
    @model
    def switch(y):
        on = ~Bernoulli(0.5)
        level = ~Normal()
        y = ~Normal(level + on, 1)

    part = sample(switch(0.7), draws=20, chains=2, seed=1)
    whole = sample(switch(0.7), draws=50, chains=2, seed=1)
    assert_same_draws(sample(switch(0.7), draws=30, resume=part), whole)


@pytest.mark.parametrize("thin", [1, 3])
def test_stretches_do_not_change_the_draws(thin, monkeypatch):
    arguments = {"chains": 2, "seed": 1, "thin": thin}
    plain = sample(line(), NUTS(50), 40, **arguments)
    whole = sample(line(), NUTS(50), 40, keep_warmup=True, **arguments)
    monkeypatch.setattr(mcmc, "BLOCK_SIZE", 220)
    part = sample(line(), NUTS(50), 25, keep_warmup=True, **arguments)
    resumed = sample(line(), draws=15, resume=part)
    assert_same_draws(resumed, plain)
    assert_same_draws(resumed, whole, ["warmup_posterior", "warmup_sample_stats"])


def test_another_backend_or_type_of_data_is_the_same_model(first):
    resumed = sample(line(X.astype(int), list(Y)), draws=2, resume=first, ad="reverse")
    np.testing.assert_array_equal(resumed.posterior["beta"][:, :30], first.posterior["beta"])
    assert resumed.posterior["beta"].shape == (2, 32, 2)
    assert first.posterior["beta"].shape == (2, 30, 2)


@pytest.mark.parametrize(
    ("other", "arguments", "message"),
    [
        (line(y=Y[::-1]), {}, "other data: y differs"),
        (line(x=X + [0, 0, 1e-5, 0, 0]), {}, "the log density has changed"),
        (line(prior=10.01), {}, "the log density has changed"),
        (line(at=7.0), {}, "forecast has changed"),
        (line().fix(sigma=1), {}, r"another model: its variables are beta\[2\], sigma, forecast"),
        (line(), {"sampler": NUTS(100, 0.9)}, "another sampler.*target_accept=0.8.*accept=0.9"),
        (line(), {"sampler": HMC()}, "another sampler: NUTS.*not HMC"),
        (line(), {"seed": 2}, "seed=1, not seed=2"),
        (line(), {"chains": 3}, "chains=2, not chains=3"),
        (line(), {"thin": 2}, "thin=1, not thin=2"),
        (line(), {"keep": ["beta"]}, "keep="),
        (line(), {"sampler": Prior()}, "resume= is for Markov chains"),
        (line(), {"store": "run.zarr"}, "not both"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_run_is_refused(first, other, arguments, message):
    with pytest.raises(ValueError, match=message):
        sample(other, resume=first, **arguments)


@pytest.mark.parametrize("selection", [{"draw": slice(10, None)}, {"chain": [0]}])
def test_a_part_of_a_trace_is_refused(first, selection):
    with pytest.raises(ValueError, match="Resume the whole trace"):
        sample(line(), resume=first.sel(**selection))


def test_what_has_no_usable_state_is_refused(first):
    for other in ("run.nc", sample(line(), Prior(), 2)):
        with pytest.raises(ValueError, match="resume takes a trace"):
            sample(line(), resume=other)
    text = first.sample_stats.attrs["sampler_state"]
    newer = json.dumps(json.loads(text) | {"format_version": 2})
    for changed, message in [(text[:-9], "damaged"), (newer, "Upgrade")]:
        copy = first.copy()
        copy["sample_stats"].attrs["sampler_state"] = changed
        with pytest.raises(ValueError, match=message):
            sample(line(), resume=copy)
