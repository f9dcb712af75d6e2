"""A user's sampler gets all that a built-in one does, from `init` and `step` alone."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import arviz as az
import numpy as np
import pytest
from scipy import stats

from ppl import (
    HMC,
    NUTS,
    Bernoulli,
    Beta,
    Gamma,
    Gibbs,
    ModelError,
    Normal,
    Poisson,
    Sampler,
    Uniform,
    model,
    sample,
)
from samplers import run_chains

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
COUNTS = np.array([3, 1, 4, 2, 6])
SHORT = {"chains": 2, "seed": 1, "cores": 1}


def name_of(sampler):
    return type(sampler).__name__


@dataclass
class Slice(Sampler):
    width: float = 4.0
    warmup: int = 20

    statistics = {"shrinks": int}

    def step(self, state, density, rng, tuning):
        x = state["position"]
        height, line = density(x) - rng.exponential(), self.width * rng.normal(size=len(x))
        low = -rng.random()
        high, shrinks = low + 1, 0
        while density(x + (t := rng.uniform(low, high)) * line) < height:
            low, high = (t, high) if t < 0 else (low, t)
            shrinks += 1
        return {"position": x + t * line}, {"shrinks": shrinks}


class Langevin(Sampler):
    needs_gradient, statistics = True, {"step_size": float}

    def init(self, position, density, rng):
        return {"position": position, "size": 0.01}

    def step(self, state, density, rng, tuning):
        x, size, noise = state["position"], state["size"], rng.normal(size=len(state["position"]))
        here, slope = density.value_and_grad(x)
        y = x + size**2 / 2 * slope + size * noise
        there, other_slope = density.value_and_grad(y)
        back = noise + size / 2 * (slope + other_slope)
        rate = np.exp(min(0, there - here + (noise @ noise - back @ back) / 2))
        tuned = size * np.exp(tuning * (rate - 0.6))
        return {"position": y if rng.random() < rate else x, "size": tuned}, {"step_size": size}


class ExactRate(Sampler):
    def step(self, state, density, rng, tuning):
        rate = rng.gamma(2 + COUNTS.sum()) / (1 + len(COUNTS))
        return {"position": density.unconstrain({"rate": rate})}, {}


class Stepped(NUTS):
    def step(self, state, density, rng, tuning):
        return super().step(state, density, rng, tuning)


@model
def counts(y):
    rate = ~Gamma(2, 1)
    y = ~Poisson(rate)


def assert_drawn_from(draws, distribution):
    error = distribution.std() / np.sqrt(az.ess(np.asarray(draws, float)))
    assert np.mean(draws) == pytest.approx(distribution.mean(), abs=4 * error)
    assert np.std(draws) == pytest.approx(distribution.std(), abs=4 * error)
    assert error < distribution.std() / 8


@pytest.mark.parametrize("sampler", [Slice(), Langevin(), ExactRate(), Stepped(60)], ids=name_of)
def test_it_draws_from_the_posterior(sampler):
    trace = sample(counts(COUNTS), sampler, 300, **SHORT)
    posterior = stats.gamma(2 + COUNTS.sum(), scale=1 / (1 + len(COUNTS)))
    rate = trace.posterior["rate"].to_numpy()
    assert_drawn_from(rate, posterior)
    assert set(trace.sample_stats) == {"lp", *sampler.statistics} - {"energy"}
    evidence = trace.sample_stats["lp"].to_numpy() - posterior.logpdf(rate) - np.log(rate)
    assert np.ptp(evidence) < 1e-9


@pytest.mark.parametrize("sampler", [Slice(), Langevin(), Stepped(30)], ids=name_of)
def test_it_resumes_and_travels(sampler, tmp_path):
    m = counts(COUNTS)
    whole = sample(m, sampler, 30, **SHORT).posterior["rate"]
    sample(m, sampler, 10, **SHORT).to_netcdf(str(tmp_path / "first.nc"))
    resumed = sample(m, sampler, 20, resume=az.from_netcdf(str(tmp_path / "first.nc")))
    np.testing.assert_array_equal(resumed.posterior["rate"], whole)
    with ThreadPoolExecutor(1) as executor:
        remote = sample(m, sampler, 30, executor=executor, **SHORT)
    np.testing.assert_array_equal(remote.posterior["rate"], whole)


def test_other_settings_are_another_sampler():
    first = sample(counts(COUNTS), Slice(), 10, **SHORT)
    with pytest.raises(ValueError, match=r"Slice\(width=4.0.*not Slice\(width=1"):
        sample(counts(COUNTS), Slice(1), 10, resume=first)


def test_it_needs_no_model():
    run = run_chains(lambda x: -x @ x / 2, 1, Slice(), 500, chains=2, seed=0)
    assert_drawn_from(run.positions[..., 0], stats.norm())
    assert run.stats["shrinks"].dtype == int


@model
def coins(y):
    p = ~Beta(2, 2)
    z = ~Bernoulli(p).expand(len(y))
    y = ~Normal(z, 0.5)


@pytest.mark.parametrize("other", [Slice(), HMC(n_steps=2, warmup=50)], ids=name_of)
def test_an_exact_conditional_of_integers_is_a_block(other):
    y = np.array([0.1, 1.2, 0.9, 0.4, 1.4, 0.8])
    ratio = stats.norm.pdf(y, 1, 0.5) / stats.norm.pdf(y, 0, 0.5)

    class Memberships(Sampler):
        takes_integers, warmup = True, 0

        def step(self, state, density, rng, tuning):
            p = density.constrain(state["position"])["p"]
            z = rng.binomial(1, p * ratio / (p * ratio + 1 - p))
            return {"position": density.unconstrain({"z": z})}, {}

    trace = sample(coins(y), Gibbs({"z": Memberships(), "p": other}), 400, **SHORT)
    grid = np.linspace(0, 1, 1001)
    weights = grid * (1 - grid) * np.prod(np.outer(grid, ratio - 1) + 1, axis=1)
    assert_drawn_from(trace.posterior["p"].to_numpy(), stats.rv_histogram((weights[1:], grid)))
    assert trace.posterior["z"].dtype == int


def test_integers_are_refused_unless_it_takes_them():
    with pytest.raises(ModelError, match="z is discrete, so Slice cannot update it"):
        sample(coins([0.5]), Gibbs({("z", "p"): Slice()}))


def test_a_conditional_may_not_move_another_block():
    @model
    def nested():
        rate = ~Gamma(2, 1)
        part = ~Uniform(0, 100 + rate)

    with pytest.raises(ModelError, match="support of part depends on rate"):
        sample(nested(), Gibbs({"rate": ExactRate(), "part": Slice()}), **SHORT)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda state, density: state, "must return a state and a dict"),
        (lambda state, density: ({"position": 1.0}, {}), r"has shape \(1,\)"),
        (lambda state, density: (state, {"tries": 1}), r"statistics \['tries'\]"),
        (lambda state, density: (state | {"seen": set()}, {}), "could not hold 'seen'"),
        (lambda state, density: density.value_and_grad(state["position"]), "needs_gradient"),
        (lambda state, density: ({"position": np.array([np.nan])}, {}), "has no density"),
        (lambda state, density: density.unconstrain({"y": 1}), "updates rate, not y"),
    ],
)
def test_a_slip_in_a_step_is_named(step, message):
    class Own(Sampler):
        def step(self, state, density, rng, tuning):
            return step(state, density)

    with pytest.raises((TypeError, ValueError), match=message):
        sample(counts(COUNTS), Own(), 5, **SHORT)
