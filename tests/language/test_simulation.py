"""Draws from the prior, and posteriors with known moments."""

import numpy as np
import pytest

from ppl import (
    NUTS,
    Flat,
    ModelWarning,
    MvNormal,
    Normal,
    Poisson,
    Prior,
    Uniform,
    deterministic,
    model,
    observe,
    ordered,
    sample,
)
from tests.language.checks import refused


def draws_of(bound, sampler):
    trace = sample(bound, sampler, 1000, chains=2, seed=1, progress=False)
    group = trace.prior if isinstance(sampler, Prior) else trace.posterior
    return {name: np.concatenate(group[name].values) for name in group.data_vars}


def one_draw(bound):
    trace = sample(bound, Prior(), 1, chains=1, seed=0)
    groups = trace.prior, trace.prior_predictive
    return [{name: group[name].values[0, 0] for name in group.data_vars} for group in groups]


def assert_mean(draws, expected):
    """Allow five standard errors, for draws that are a quarter as good as independent ones."""
    error = draws.std(axis=0) / np.sqrt(len(draws) / 4)
    assert np.all(np.abs(draws.mean(axis=0) - expected) < 5 * error)


def test_later_statements_read_redrawn_values():
    @model
    def chain(y, k):
        start = ~Normal(100, 1e-9)
        y[0] = ~Normal(start + 0.5, 1e-9)
        for t in range(1, len(y)):
            y[t] = ~Normal(y[t - 1] + 1, 1e-9)
        last = deterministic(y[-1])
        k = ~Poisson(1e-9)
        observe(Normal(last, 1e-9), np.zeros(2))

    latents, observations = one_draw(chain([0, 0, 0], [3, 4]))
    assert latents == pytest.approx({"start": 100, "last": 102.5})
    assert observations["y"] == pytest.approx([100.5, 101.5, 102.5])
    assert observations["obs"] == pytest.approx([102.5, 102.5])
    assert observations["k"].tolist() == [0, 0] and observations["k"].dtype == np.int64


def test_fixed_entries_stay_and_conditioned_ones_are_redrawn():
    @model
    def pair():
        x = ~Normal(0, 1e-9).expand(2)
        y = ~Normal(x, 1e-9)

    bound = pair().fix({"x[0]": 4}).condition(y=[9, 9])
    latents, observations = one_draw(bound)
    assert latents["x"] == pytest.approx([4, 0], abs=1e-6)
    assert observations["y"] == pytest.approx([4, 0], abs=1e-6)


def test_an_improper_prior_has_no_draws():
    @model
    def improper():
        x = ~Flat()

    with refused("x cannot be drawn from Flat", at=(improper, "x = ~")):
        one_draw(improper())


@pytest.mark.parametrize("sampler", [Prior(), NUTS(target_accept=0.95)], ids=["Prior", "NUTS"])
def test_constrained_supports_have_their_means(sampler):
    @model
    def constrained():
        a = ~Uniform(0, 2)
        b = ~Uniform(0, a)
        x = ~ordered(Normal(0, 1).expand(3))

    draws = draws_of(constrained(), sampler)
    assert np.all(draws["b"] < draws["a"])
    assert_mean(draws["a"], 1)
    assert_mean(draws["b"], 0.5)
    assert_mean(draws["x"], [-0.8462843753, 0, 0.8462843753])


def test_a_missing_entry_follows_its_conditional_distribution():
    @model
    def correlated(y):
        y = ~MvNormal(np.zeros(2), np.array([[1, 0.8], [0.8, 1]]))

    with pytest.warns(ModelWarning, match="1 missing value"):
        y = draws_of(correlated([1, np.nan]), NUTS())["y"]
    assert np.all(y[:, 0] == 1)
    assert_mean(y[:, 1], 0.8)
    assert_mean((y[:, 1] - 0.8) ** 2, 0.36)
