"""Models of many kinds, each small, for comparing the backends."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

import ppl
from ppl import Beta, Dirichlet, Exponential, Gamma, HalfNormal, MvNormal, Normal, factor, model

rng = np.random.default_rng(2)
X, Y = rng.normal(size=(10, 2)), rng.normal(size=10)
COUNTS, LABELS = rng.poisson(3, 10), rng.integers(0, 3, 10)


@model
def robust_regression(X, y):
    beta = ~Normal(0, 2).expand(2)
    sigma = ~HalfNormal(1)
    df = ~Gamma(2, 10)
    y = ~ppl.StudentT(df, X @ beta, sigma)


@model
def grouped_counts(group, y):
    tau = ~ppl.HalfCauchy(1)
    effect = ~Normal(0, tau).expand(3)
    dispersion = ~Exponential(1)
    y = ~ppl.NegativeBinomial(mean=np.exp(effect[group]), dispersion=dispersion)


@model
def neural_network(X, y):
    first = ~Normal(0, 1).expand(2, 3)
    bias = ~Normal(0, 1).expand(3)
    second = ~Normal(0, 1).expand(3, 3)
    y = ~ppl.Categorical(softmax(np.tanh(X @ first + bias) @ second, axis=1))


@model
def gaussian_process(t, y):
    length = ~ppl.LogNormal(0, 1)
    amplitude = ~HalfNormal(1)
    noise = ~HalfNormal(1)
    kernel = amplitude**2 * np.exp(-0.5 * (np.subtract.outer(t, t) / length) ** 2)
    y = ~MvNormal(np.zeros(len(t)), kernel + noise**2 * np.eye(len(t)))


@model
def state_space(y):
    persistence = ~ppl.Uniform(-1, 1)
    shock = ~HalfNormal(1)
    state = np.zeros(len(y))
    state[0] = ~Normal(0, 1)
    for t in range(1, len(y)):
        state[t] = ~Normal(persistence * state[t - 1], shock)
    y = ~Normal(0, np.exp(state / 2))


@model
def hidden_markov(y):
    transition = ~Dirichlet(np.ones(2)).expand(2)
    means = ~ppl.ordered(Normal(0, 2).expand(2))
    forward = np.log([0.5, 0.5])
    for value in y:
        forward = logsumexp(forward[:, None] + np.log(transition), axis=0)
        forward += Normal(means, 1).logpdf(value)
    factor(logsumexp(forward))


@model
def mixture(y):
    weight = ~Beta(2, 2)
    means = ~Normal(0, 2).expand(2)
    y = ~ppl.Mixture([weight, 1 - weight], Normal(means, 1))


@model
def correlated(y):
    factor = ~ppl.LKJCholesky(2, 2)
    scale = ~Exponential(1).expand(2)
    y = ~MvNormal(np.zeros(2), chol=scale[:, None] * factor)


@model
def moving_bounds(y):
    top = ~ppl.Uniform(0, 2)
    mu = ~ppl.Uniform(0, top)
    y = ~ppl.truncated(Normal(mu, 1), lower=-top - 5)


@model
def change_point(t, y):
    switch = ~Normal(0, 1)
    rates = ~Gamma(2, 2).expand(2)
    y = ~ppl.Poisson(rates[0] + (rates[1] - rates[0]) * expit(t - switch) * max(switch, 0.1) / 9)


@model
def with_submodel(X, y):
    inner = ~robust_regression(X, y)
    shift = ~ppl.Laplace(0, 1)
    ppl.observe(Normal(shift, 1), np.median(y))


MODELS = {
    "robust_regression": robust_regression(X, Y),
    "grouped_counts": grouped_counts(LABELS, COUNTS),
    "neural_network": neural_network(X, LABELS),
    "gaussian_process": gaussian_process(X[:, 0], Y),
    "state_space": state_space(Y),
    "hidden_markov": hidden_markov(Y),
    "mixture": mixture(Y),
    "correlated": correlated(X),
    "moving_bounds": moving_bounds(Y),
    "change_point": change_point(X[:, 0], COUNTS),
    "with_submodel": with_submodel(X, Y),
}
