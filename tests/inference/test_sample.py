"""What each argument of `sample` does, and what it says about bad input."""

import warnings

import numpy as np
import pytest
import xarray as xr

from ppl import (
    NUTS,
    Bernoulli,
    ConvergenceWarning,
    Flat,
    HalfCauchy,
    ModelError,
    ModelWarning,
    Normal,
    Poisson,
    Prior,
    Uniform,
    deterministic,
    factor,
    model,
    sample,
)
from ppl.inference import mcmc
from tests.inference.models import EFFECTS, SIGMA, location, schools

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
SCHOOLS = schools(SIGMA, EFFECTS)


def test_one_seed_gives_the_same_draws_on_one_core_and_on_two():
    one, two, other = (
        sample(SCHOOLS, draws=200, seed=seed, cores=cores).posterior
        for seed, cores in [(3, 1), (3, 2), (4, 2)]
    )
    xr.testing.assert_equal(one, two)
    assert len(set(one["mu"].sum("draw").to_numpy())) == 4
    assert not one.equals(other)


@pytest.mark.parametrize(("sampler", "group"), [(NUTS(), "posterior"), (Prior(), "prior")])
def test_the_recorded_seed_repeats_an_unseeded_run(sampler, group):
    first = getattr(sample(SCHOOLS, sampler, 10), group)
    again = getattr(sample(SCHOOLS, sampler, 10, seed=first.attrs["seed"]), group)
    xr.testing.assert_equal(first, again)


def test_thinning_keeps_every_nth_draw():
    every = sample(SCHOOLS, draws=30, seed=1).posterior["mu"]
    thinned = sample(SCHOOLS, draws=10, thin=3, seed=1).posterior["mu"]
    np.testing.assert_array_equal(thinned, every[:, 2::3])


def test_keep_stores_only_those_variables_whatever_the_block_size(monkeypatch):
    whole = sample(SCHOOLS, draws=10, seed=1).posterior
    monkeypatch.setattr(mcmc, "BLOCK_SIZE", 60)
    kept = sample(SCHOOLS, draws=10, seed=1, keep=["theta", "mu"]).posterior
    assert list(kept.data_vars) == ["mu", "theta"]
    xr.testing.assert_equal(kept["theta"], whole["theta"])


def test_warm_up_is_kept_on_request():
    trace = sample(SCHOOLS, NUTS(50), 10, chains=2, seed=1, keep_warmup=True)
    assert trace.warmup_posterior["theta"].shape == (2, 50, 8)
    assert trace.warmup_sample_stats["n_steps"].shape == (2, 50)
    assert trace.posterior["theta"].shape == (2, 10, 8)


@model
def two_modes():
    x = ~Normal(0, 10)
    other = ~Normal()
    factor(-((x**2 - 9) ** 2))


def test_each_chain_starts_where_it_is_told_and_disagreement_is_reported():
    with pytest.warns(ConvergenceWarning, match=r"R-hat is above 1.01 for x \(") as caught:
        trace = sample(two_modes(), chains=2, seed=1, init=[{"x": -3}, {"x": 3}], keep="other")
    assert [warning.filename for warning in caught] == [__file__]
    trace = sample(two_modes(), chains=2, seed=1, init=[{"x": -3}, {"x": 3}])
    assert trace.posterior["x"].mean("draw").to_numpy() == pytest.approx([-3, 3], abs=0.1)


def test_a_healthy_run_is_silent(capsys):
    sample(location([0.0]), draws=10)  # The first run after installing says that it compiles.
    capsys.readouterr()
    with warnings.catch_warnings(action="error"):
        sample(location([0.3, 1.2]), seed=1)
    assert capsys.readouterr() == ("", "")


def test_a_funnel_is_reported():
    @model
    def centred(sigma, y):
        mu = ~Normal(0, 5)
        tau = ~HalfCauchy(5)
        theta = ~Normal(mu, tau).expand(len(sigma))
        y = ~Normal(theta, sigma)

    with pytest.warns(ConvergenceWarning, match=r"\btau\b"):
        sample(centred(SIGMA, EFFECTS), NUTS(reparameterize=False), 2000, seed=1)


def test_saturated_trees_are_reported():
    with pytest.warns(ConvergenceWarning, match=r"maximum tree depth of 1\b"):
        sample(SCHOOLS, NUTS(max_depth=1), 100, seed=1)


def test_missing_data_is_completed_in_the_posterior():
    with pytest.warns(ModelWarning, match="missing"):
        trace = sample(location([1.0, np.nan, 2.0]), seed=1, dims={"y": "row"})
    y = trace.posterior["y"]
    assert (y.sel(row=[0, 2]) == [1, 2]).all()
    assert float(y.sel(row=1).mean()) == pytest.approx(1, abs=0.15)
    np.testing.assert_array_equal(trace.observed_data["y"], [1, np.nan, 2])


def test_prior_redraws_observations_for_later_statements():
    @model
    def chain(y):
        heads = ~Bernoulli(0.25)
        y = ~Normal(10 * heads, 0.1)
        doubled = deterministic(2 * y)

    trace = sample(chain(99.0), Prior(), 500, chains=2, seed=1)
    heads, y = trace.prior["heads"], trace.prior_predictive["y"]
    assert heads.shape == (2, 500)
    assert float(heads.mean()) == pytest.approx(0.25, abs=0.07)
    assert abs(y - 10 * heads).max() < 0.6
    assert (trace.prior["doubled"] == 2 * y).all()
    assert trace.observed_data["y"] == 99
    assert not hasattr(trace, "posterior")


def test_prior_warns_of_a_factor_and_refuses_flat():
    @model
    def improper():
        level = ~Flat()

    with pytest.warns(ModelWarning, match=r"(?s)ignores factor.*factor\(-"):
        sample(two_modes(), Prior(), 2)
    with pytest.raises(ModelError, match="level cannot be drawn from Flat"):
        sample(improper(), Prior(), 2)


@pytest.mark.parametrize("ad", ["compiled", "reverse"])
def test_no_start_with_a_finite_density(ad):
    @model
    def far(y):
        width = ~Uniform(0, 2000)
        y = ~Uniform(0, width)

    with pytest.raises(ModelError, match=r"(?s)the density is not finite.*y = ~Uniform\(0, width"):
        sample(far(1e6), ad=ad)
    trace = sample(far(1e3), NUTS(10), 5, chains=1, ad=ad, init={"width": 1001})
    assert (trace.posterior["width"] > 1e3).all()


@pytest.mark.parametrize("ad", ["compiled", "reverse"])
def test_no_start_with_a_finite_gradient(ad):
    @model
    def steep():
        fine = ~Normal()
        x = ~Normal()
        factor(np.sqrt(np.exp(x) - np.exp(x + 1e-300)))

    with pytest.raises(ModelError, match=r"(?s)the gradient is not finite.*with respect to x"):
        sample(steep(), ad=ad)


def test_an_exception_in_mid_run_reaches_the_user():
    @model
    def fragile():
        x = ~Normal(10, 1)
        if x > 9:
            raise KeyError("the user's own")

    with pytest.raises(KeyError, match="the user's own"):
        sample(fragile(), seed=1, ad="reverse", init={"x": 0})


@model
def grouped(group, x, y):
    effect = ~Normal().expand(2)
    y = ~Poisson(np.exp(effect[group] * x))


@model
def fully_observed(y):
    y = ~Normal()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: schools(np.ones((8, 1)), EFFECTS), r"(?s)\(8,\).*\(8, 8\)|\(8, 8\).*\(8,\)"),
        (lambda: grouped([0, 1], [1.0, 2.0], [1, 2, 3]), r"(?s)\(3,\).*\(2,\)|\(2,\).*\(3,\)"),
        (lambda: grouped([0, 1], [1.0, 2.0], [1, -2]), r"y\[1\].*-2"),
        (lambda: grouped([0, 1], [1.0, np.nan], [1, 2]), r"(?s)is nan.*x\[1\]"),
        (lambda: grouped([0, 2], [1.0, 2.0], [1, 2]), r"group\[1\] is 2, which is out of range"),
        (lambda: schools, "schools is a model function that has not been called"),
        (lambda: fully_observed(1.0), "nothing to sample"),
        (lambda: "schools", "Expected a model"),
    ],
)
def test_bad_models(make, message):
    with pytest.raises(ModelError, match=message):
        sample(make())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ad": "zygote"}, "'zygote'.*'compiled'.*'forward'.*'reverse'.*'finite'"),
        ({"sampler": NUTS}, r"write NUTS\(\)"),
        ({"sampler": 2000}, "write draws=2000"),
        ({"draws": 0}, "draws must be an integer"),
        ({"draws": 1e3}, "draws must be an integer"),
        ({"chains": -1}, "chains must be an integer"),
        ({"cores": 0}, "cores must be an integer"),
        ({"thin": True}, "thin must be an integer"),
        ({"seed": -1}, "seed must be an integer"),
        ({"seed": 2**63}, "seed must be below"),
        ({"init": np.zeros(10)}, "init must be a dict"),
        ({"init": [{}, {}]}, "2 dicts, but there are 4 chains"),
        ({"init": {"sigma_y": 1}}, "sigma_y"),
        ({"init": {"tau": -1}}, "tau"),
        ({"keep": ["thetas"]}, r"\(mu, tau, z, theta\).*thetas"),
        ({"keep": []}, "keep must name"),
    ],
    ids=str,
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        sample(SCHOOLS, **arguments)


def test_an_acceptance_rate_in_place_of_the_warm_up():
    with pytest.raises(ValueError, match=r"NUTS\(target_accept=0.8\)"):
        sample(SCHOOLS, NUTS(0.8))
