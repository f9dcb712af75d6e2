"""The likelihood of a row, without the discrete latents that belong to it."""

import numpy as np
import pytest
from scipy import special, stats

from ppl import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    ModelError,
    Normal,
    Poisson,
    Prior,
    loo,
    model,
    pointwise_loglikelihood,
    sample,
)
from ppl.validation import leaving_out

Y = np.array([-0.4, 0.3, 2.9, 3.4, 1.2, -1.0, 2.2, 0.1])


def scored(m, other=None):
    """Return the one continuous latent as a column, the other draws, and the terms of `y`."""
    trace = sample(m, Prior(), 20, chains=1, seed=1)
    terms = pointwise_loglikelihood(other or m, trace).log_likelihood["y"].values[0]
    return trace.prior["x"].values[0, :, None], trace.prior, terms


@model
def nested(y):
    x = ~Normal(2, 1)
    kind = ~Bernoulli(0.4).expand(len(y))
    size = ~Categorical(np.array([[0.5, 0.5, 0], [0.1, 0.2, 0.7]])[kind])
    y = ~Normal(x * size, 1)


@pytest.mark.parametrize("y", [Y, Y[:3] + 1], ids=["fitted", "new rows"])
def test_several_integers_in_a_row(y):
    x, _, terms = scored(nested(Y), nested(y))
    shares = np.array([0.34, 0.38, 0.28])
    expected = stats.norm.pdf(y[:, None], x[..., None] * np.arange(3)) @ shares
    assert terms == pytest.approx(np.log(expected))


def test_rows_that_are_declared_in_the_arms_of_a_branch():
    @model
    def arms(y):
        x = ~Normal(2, 1)
        z = ~Bernoulli(0.4).expand(len(y))
        for i in range(len(y)):
            if z[i] == 0:
                y[i] = ~Normal(0, 1)
            elif z[i] == 1:
                y[i] = ~Normal(x, 2)

    y = np.tile(Y, 5)
    x, _, terms = scored(arms(y))
    assert terms == pytest.approx(np.log(0.6 * stats.norm.pdf(y) + 0.4 * stats.norm.pdf(y, x, 2)))


def test_a_count():
    @model
    def thinned(y):
        x = ~Beta(9, 9)
        n = ~Poisson(6).expand(len(y))
        y = ~Binomial(n, x)

    x, _, terms = scored(thinned([0, 3, 7]))
    assert terms == pytest.approx(stats.poisson.logpmf([0, 3, 7], 6 * x), abs=1e-4)


def test_each_visit_to_a_site_is_scored_given_the_others():
    @model
    def occupancy(y):
        x = ~Beta(2, 2)
        present = ~Bernoulli(0.6).expand(len(y))
        y = ~Bernoulli(x * present[:, None])

    def likelihood(y, x):
        return 0.6 * stats.bernoulli.pmf(y, x[..., None]).prod(-1) + 0.4 * ~y.any(-1)

    y = np.array([[0, 0, 0], [0, 1, 0], [1, 1, 0]])
    x, _, terms = scored(occupancy(y))
    expected = [likelihood(y, x) / likelihood(np.delete(y, j, 1), x) for j in range(3)]
    assert terms == pytest.approx(np.log(np.stack(expected, -1)))


@model
def chain(y):
    x = ~Normal(2, 1)
    z = np.zeros(len(y), int)
    for t in range(len(y)):
        z[t] = ~Bernoulli(special.expit(z[t - 1]) if t else 0.5)
    y = ~Normal(x * z, 1)


def test_a_chain_is_scored_at_its_draws():
    x, draws, terms = scored(chain(Y))
    assert terms == pytest.approx(stats.norm.logpdf(Y, x * draws["z"].values[0]))
    with pytest.raises(ModelError, match=r"(?s)z has shape \(7,\) here.*no single row"):
        scored(chain(Y), chain(Y[1:]))


@model
def survival(y):
    x = ~Beta(20, 20)
    z = np.zeros(len(y), int)
    for t in range(len(y)):
        z[t] = ~Bernoulli(0.8 * z[t - 1] if t else 0.8)
    y = ~Bernoulli(x * z)


@pytest.mark.parametrize("declared", [chain, survival], ids=lambda f: f.__name__)
def test_loo_sums_a_whole_chain_out(declared, monkeypatch):
    monkeypatch.setattr(leaving_out.Refits, "map", None)  # It needs no refit.
    z = np.indices([2] * len(Y)).reshape(len(Y), -1).T
    if declared is chain:
        y, x = Y, np.linspace(-3, 7, 100)[:, None, None]
        prior, terms = stats.norm.pdf(x[:, 0], 2), stats.norm.pdf(y, x * z)
        chances = np.c_[np.full(len(z), 0.5), special.expit(z[:, :-1])]
    else:  # No draw has the animal dead at a sighting, as it may be if that is left out.
        y, x = [1, 0, 1, 0, 0, 0, 0, 0], np.linspace(0, 1, 100)[:, None, None]
        prior, terms = stats.beta.pdf(x[:, 0], 20, 20), stats.bernoulli.pmf(y, x * z)
        chances = 0.8 * np.c_[np.ones(len(z)), z[:, :-1]]
    prior = prior * stats.bernoulli.pmf(z, chances).prod(-1)
    without = [np.sum(prior * np.delete(terms, t, -1).prod(-1)) for t in range(len(y))]
    result = loo(declared(y), sample(declared(y), chains=2, seed=1))
    found = result["loo_i" if "loo_i" in getattr(result, "index", ()) else "elpd_i"]
    assert found.values == pytest.approx(np.log(np.sum(prior * terms.prod(-1)) / without), abs=0.08)
