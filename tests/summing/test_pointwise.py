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
    model,
    pointwise_loglikelihood,
    sample,
)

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


def test_a_chain_is_scored_at_its_draws():
    @model
    def chain(y):
        x = ~Normal(2, 1)
        z = np.zeros(len(y), int)
        for t in range(len(y)):
            z[t] = ~Bernoulli(special.expit(z[t - 1]) if t else 0.5)
        y = ~Normal(x * z, 1)

    x, draws, terms = scored(chain(Y))
    assert terms == pytest.approx(stats.norm.logpdf(Y, x * draws["z"].values[0]))
    with pytest.raises(ModelError, match=r"(?s)z has shape \(7,\) here.*no single row"):
        scored(chain(Y), chain(Y[1:]))
