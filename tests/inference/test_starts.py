"""Where chains start, and what becomes of one that starts in the wrong place."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

from ppl import (
    HMC,
    MH,
    NUTS,
    Bernoulli,
    ConvergenceWarning,
    Flat,
    LogNormal,
    ModelError,
    Normal,
    Pathfinder,
    Poisson,
    Prior,
    factor,
    maximum_a_posteriori,
    model,
    sample,
)
from tests.centring.models import schools

YEARS = np.arange(1960.0, 2020)
COUNTS = np.random.default_rng(0).poisson(np.exp(3 + 0.02 * (YEARS - 1960)))
quiet = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")


@model
def trend(x, y):
    level = ~Normal(0, 100)
    slope = ~Normal(0, 1)
    y = ~Poisson(np.exp(level + slope * x))


@model
def two_modes(log_weight):
    x = ~Normal(0, 50)
    factor(np.logaddexp(Normal(-20, 1).logpdf(x), log_weight + Normal(20, 1).logpdf(x)))


def first_points(m, init=None, chains=40):
    """Return the draws after one step that is too short to matter."""
    return sample(m, HMC(1e-9, 1, warmup=0), 1, chains=chains, seed=0, init=init).posterior


@pytest.mark.parametrize("unit", [1, 1e5])
def test_a_predictor_in_raw_units(unit):
    m = trend(YEARS * unit, COUNTS)
    slope = sample(m, seed=0).posterior["slope"] * unit
    assert float(slope.mean()) == pytest.approx(0.02, abs=3 * float(slope.std()))
    assert float(slope.std()) < 0.002


@quiet
def test_the_latents_that_init_leaves_out_are_searched_for():
    points = first_points(trend(YEARS * 1e5, COUNTS), {"level": 3.5}, chains=8)
    np.testing.assert_allclose(points["level"], 3.5, atol=1e-3)


def test_optimisers_search_for_a_start_too():
    found = maximum_a_posteriori(trend(YEARS * 100, COUNTS)).values["slope"]
    assert found * 100 == pytest.approx(0.02, abs=0.003)


@quiet
def test_starts_are_dispersed_within_informative_priors_and_near_zero_under_vague_ones():
    @model
    def priors():
        tight = ~Normal(1000, 0.01)
        child = ~Normal(tight, 1)
        vague = ~Normal(0, 1e6)

    points = first_points(priors())
    for name, centre, width in [("tight", 1000, 0.01), ("child", 1000, 1), ("vague", 0, 1)]:
        z = (points[name] - centre) / width
        assert abs(z).max() < 3 and z.std() > 0.4


def test_a_wall_of_invalid_parameters_still_diverges():
    @model
    def unbounded(y):
        p = ~Normal(1, 1)
        y = ~Bernoulli(p)

    with pytest.warns(ConvergenceWarning, match="diverged"):
        sample(unbounded([1, 1, 1]), seed=0)


@quiet
def test_init_prior_draws_from_the_prior():
    @model
    def wide():
        scale = ~LogNormal(5, 3)
        improper = ~Flat()

    points = first_points(wide(), "prior", chains=200)
    assert stats.kstest(np.log(points["scale"]).values.ravel(), stats.norm(5, 3).cdf).pvalue > 0.01
    with pytest.raises(ModelError, match="Leave init out"):
        sample(trend(YEARS * 1e9, COUNTS), init="prior", seed=0, chains=1)


@quiet
def test_init_pathfinder_starts_each_chain_in_a_mode_of_its_own():
    x = first_points(two_modes(0.0), Pathfinder(), chains=8)["x"].values.ravel()
    assert np.all(abs(abs(x) - 20) < 5) and x.min() < 0 < x.max() and len(set(x)) == 8


@quiet
@pytest.mark.parametrize("init", ["prior", Pathfinder()])
def test_drawn_starts_serve_other_samplers_and_follow_the_seed(init):
    a, b = (sample(two_modes(0.0), MH(10), 5, init=init, seed=1).posterior for _ in range(2))
    assert np.array_equal(a["x"], b["x"])


@pytest.mark.parametrize("init", ["priors", Prior(), Pathfinder])
def test_other_inits_are_refused(init):
    with pytest.raises(ValueError, match=r'"prior" or Pathfinder\(\)'):
        sample(two_modes(0.0), init=init)


APART = {"init": [{"x": -20}, {"x": 20}, {"x": -20}, {"x": 20}], "seed": 0}


def test_a_mode_with_real_mass_is_kept_and_reported():
    with pytest.warns(ConvergenceWarning):
        posterior = sample(two_modes(-4.0), **APART).posterior
    assert list(posterior.attrs["restarted"]) == [0, 0, 0, 0]


@quiet
def test_slow_chains_work_harder_and_the_same_however_the_run_is_made(tmp_path):
    m, slow, options = schools(), NUTS(max_depth=1), {"seed": 0, "chains": 2}
    whole = sample(m, slow, 60, cores=1, **options).posterior
    assert whole.attrs["transitions_per_draw"] > 1
    with ThreadPoolExecutor(2) as pool:
        first = sample(m, slow, 20, executor=pool, store=tmp_path / "run.zarr", **options)
    assert np.array_equal(sample(m, draws=40, resume=first).posterior["tau"], whole["tau"])
    stated = sample(m, NUTS(300, max_depth=1), 10, **options).posterior
    assert stated.attrs["transitions_per_draw"] == 1


@quiet
def test_a_restart_is_recorded_and_is_the_same_however_the_run_is_made(tmp_path):
    m = two_modes(-40.0)
    posterior = sample(m, NUTS(), 60, cores=1, **APART).posterior
    assert list(posterior.attrs["restarted"]) == [0, 1, 0, 1] and posterior["x"].max() < 0
    with ThreadPoolExecutor(2) as pool:
        for options in ({"cores": 3}, {"executor": pool}, {"store": tmp_path / "run.zarr"}):
            first = sample(m, NUTS(), 60, keep_warmup=True, **APART, **options)
            assert np.array_equal(first.posterior["x"], posterior["x"])
    resumed = sample(m, draws=40, resume=sample(m, NUTS(), 20, **APART)).posterior
    assert np.array_equal(resumed["x"], posterior["x"])
    assert list(resumed.attrs["restarted"]) == [0, 1, 0, 1]
