"""Discrete latents as textbooks declare them, each beside a twin that sums them out by hand."""

import numpy as np
from scipy.special import expit, logsumexp

from ppl import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    DiscreteUniform,
    Exponential,
    HalfNormal,
    LogNormal,
    Mixture,
    Normal,
    Poisson,
    factor,
    model,
    ordered,
)


@model
def clusters(y):
    mu = ~ordered(Normal(0, 3).expand(2))
    w = ~Dirichlet(np.ones(2))
    components = [Normal(mu[0], 1), Normal(mu[1], 1)]
    k = np.zeros(len(y), int)
    for i in range(len(y)):
        k[i] = ~Categorical(w)
        y[i] = ~components[k[i]]


@model
def clusters_twin(y):
    mu = ~ordered(Normal(0, 3).expand(2))
    w = ~Dirichlet(np.ones(2))
    y = ~Mixture(w, [Normal(mu[0], 1), Normal(mu[1], 1)])


@model
def regimes(y):
    move = ~Dirichlet(np.array([[8.0, 1], [1, 8]]))
    mu = ~ordered(Normal([0, 1], 1))
    s = np.zeros(len(y), int)
    for t in range(len(y)):
        s[t] = ~Categorical(move[s[t - 1]] if t else [0.5, 0.5])
        y[t] = ~Normal(mu[s[t]], 1)


@model
def regimes_twin(y):
    move = ~Dirichlet(np.array([[8.0, 1], [1, 8]]))
    mu = ~ordered(Normal([0, 1], 1))
    emit = Normal(mu, 1).logpdf(y[:, None])
    forward = np.log(0.5) + emit[0]
    for row in emit[1:]:
        forward = logsumexp(forward[:, None] + np.log(move), axis=0) + row
    factor(logsumexp(forward))


@model
def switching(count):
    stay = ~Beta(8, 1)
    start = ~Beta(1, 8)
    rate = ~ordered(LogNormal(1, 1).expand(2))
    busy = np.zeros(len(count), int)
    for t in range(len(count)):
        if t > 0 and busy[t - 1] == 1:
            busy[t] = ~Bernoulli(stay)
        else:
            busy[t] = ~Bernoulli(start)
        count[t] = ~Poisson(rate[1] if busy[t] else rate[0])


@model
def switching_twin(count):
    stay = ~Beta(8, 1)
    start = ~Beta(1, 8)
    rate = ~ordered(LogNormal(1, 1).expand(2))
    busy = 0.0
    for if_quiet, if_busy in np.exp(Poisson(rate).logpdf(count[:, None])):
        ahead = busy * stay + (1 - busy) * start
        chance = ahead * if_busy + (1 - ahead) * if_quiet
        factor(np.log(chance))
        busy = ahead * if_busy / chance


@model
def abundance(counts):
    rate = ~LogNormal(2.5, 0.5)
    p = ~Beta(1, 1)
    present = ~Poisson(rate).expand(len(counts))
    counts = ~Binomial(present[:, None], p)


@model
def abundance_twin(counts):
    rate = ~LogNormal(2.5, 0.5)
    p = ~Beta(1, 1)
    n = np.arange(150)
    seen = Binomial(n[:, None], p).logpdf(counts[:, None, :]).sum(-1)
    factor(logsumexp(Poisson(rate).logpdf(n) + seen, axis=1))


@model
def recapture(seen):
    survive = ~Beta(1, 1)
    p = ~Beta(1, 1)
    alive = np.zeros(seen.shape, int)
    for i in range(len(seen)):
        for t in range(seen.shape[1]):
            alive[i, t] = ~Bernoulli(survive * alive[i, t - 1] if t else survive)
            seen[i, t] = ~Bernoulli(p * alive[i, t])


@model
def recapture_twin(seen):
    survive = ~Beta(1, 1)
    p = ~Beta(1, 1)
    alive, dead = np.ones(len(seen)), np.zeros(len(seen))
    for column in seen.T:
        dead = (dead + alive * (1 - survive)) * (1 - column)
        alive = alive * survive * np.where(column, p, 1 - p)
    factor(np.log(alive + dead))


@model
def histories(seen, weight):
    survive = ~Normal(0, 1).expand(2)
    p = ~Beta(1, 1)
    phi = expit(survive[0] + survive[1] * weight)
    alive = np.zeros(seen.shape, int)
    for t in range(seen.shape[1]):
        alive[:, t] = ~Bernoulli(phi * alive[:, t - 1] if t else phi)
    seen = ~Bernoulli(p * alive)


@model
def histories_twin(seen, weight):
    survive = ~Normal(0, 1).expand(2)
    p = ~Beta(1, 1)
    phi = expit(survive[0] + survive[1] * weight)
    alive, dead = np.ones(len(seen)), np.zeros(len(seen))
    for column in seen.T:
        dead = (dead + alive * (1 - phi)) * (1 - column)
        alive = alive * phi * np.where(column, p, 1 - p)
    factor(np.log(alive + dead))


@model
def states(y, count):
    move = ~Dirichlet(1 + 20 * np.eye(count))
    mu = ~Normal(3 * np.arange(count), 0.5)
    s = np.zeros(len(y), int)
    for t in range(len(y)):
        s[t] = ~Categorical(move[s[t - 1]] if t else np.ones(count) / count)
    y = ~Normal(mu[s], 1)


@model
def states_twin(y, count):
    move = ~Dirichlet(1 + 20 * np.eye(count))
    mu = ~Normal(3 * np.arange(count), 0.5)
    emit = np.exp(Normal(mu, 1).logpdf(y[:, None]))
    ahead = np.ones(count) / count
    for row in emit:
        joint = ahead * row
        factor(np.log(joint.sum()))
        ahead = joint / joint.sum() @ move


@model
def panel(y):
    move = ~Dirichlet(1 + 20 * np.eye(3))
    mu = ~Normal([0, 3, 6], 0.5)
    s = np.zeros(y.shape, int)
    for t in range(y.shape[1]):
        s[:, t] = ~Categorical(move[s[:, t - 1]] if t else np.ones(3) / 3)
    y = ~Normal(mu[s], 1)


@model
def panel_twin(y):
    move = ~Dirichlet(1 + 20 * np.eye(3))
    mu = ~Normal([0, 3, 6], 0.5)
    emit = Normal(mu, 1).logpdf(y.T[:, :, None])
    forward = emit[0] - np.log(3)
    for column in emit[1:]:
        forward = logsumexp(forward[:, :, None] + np.log(move), axis=1) + column
    factor(logsumexp(forward, axis=1))


@model
def occupancy(seen, forest, effort):
    a = ~Normal(0, 1).expand(2)
    b = ~Normal(0, 1).expand(2)
    present = ~Bernoulli(expit(a[0] + a[1] * forest))
    seen = ~Bernoulli(present[:, None] * expit(b[0] + b[1] * effort))


@model
def occupancy_twin(seen, forest, effort):
    a = ~Normal(0, 1).expand(2)
    b = ~Normal(0, 1).expand(2)
    psi = expit(a[0] + a[1] * forest)
    there = np.log(psi) + Bernoulli(expit(b[0] + b[1] * effort)).logpdf(seen).sum(1)
    factor(np.where(seen.any(1), there, np.logaddexp(there, np.log1p(-psi))))


@model
def regions(seen, region):
    mean = ~Normal(0, 1.5)
    spread = ~HalfNormal(1)
    level = ~Normal(mean, spread).expand(region.max() + 1)
    p = ~Beta(1, 1)
    present = np.zeros(len(seen), int)
    for i in range(len(seen)):
        present[i] = ~Bernoulli(expit(level[region[i]]))
        if present[i] == 1:
            seen[i] = ~Binomial(4, p)
        else:
            seen[i] = ~Binomial(4, 0)


@model
def regions_twin(seen, region):
    mean = ~Normal(0, 1.5)
    spread = ~HalfNormal(1)
    level = ~Normal(mean, spread).expand(region.max() + 1)
    p = ~Beta(1, 1)
    psi = expit(level[region])
    factor(np.log(psi * np.exp(Binomial(4, p).logpdf(seen)) + (1 - psi) * (seen == 0)))


@model
def raters(rating):
    share = ~Dirichlet(np.ones(3))
    skill = ~Dirichlet(1 + 4 * np.eye(3)).expand((rating.shape[1], 3))
    truth = ~Categorical(share).expand(len(rating))
    rating = ~Categorical(skill[np.arange(rating.shape[1]), truth[:, None]])


@model
def raters_twin(rating):
    share = ~Dirichlet(np.ones(3))
    skill = ~Dirichlet(1 + 4 * np.eye(3)).expand((rating.shape[1], 3))
    given = np.log(skill)[np.arange(rating.shape[1]), :, rating].sum(1)
    factor(logsumexp(np.log(share) + given, axis=1))


@model
def tree(y):
    keep = ~Beta(4, 1)
    mu = ~ordered(Normal([0, 2], 1))
    z = np.zeros(len(y), int)
    z[0] = ~Bernoulli(0.5)
    for i in range(1, len(y)):
        z[i] = ~Bernoulli(np.where(z[(i - 1) // 2], keep, 1 - keep))
    y = ~Normal(mu[z], 1)


@model
def tree_twin(y):
    keep = ~Beta(4, 1)
    mu = ~ordered(Normal([0, 2], 1))
    below = list(Normal(mu, 1).logpdf(y[:, None]))
    for i in range(len(y) - 1, 0, -1):
        up = np.logaddexp(below[i] + np.log(keep), below[i][::-1] + np.log1p(-keep))
        below[(i - 1) // 2] = below[(i - 1) // 2] + up
    factor(logsumexp(below[0]) - np.log(2))


@model
def change(count):
    rate = ~Exponential(1).expand(2)
    switch = ~DiscreteUniform(0, len(count))
    count = ~Poisson(np.where(np.arange(len(count)) < switch, rate[0], rate[1]))


@model
def change_twin(count):
    rate = ~Exponential(1).expand(2)
    early, late = (np.cumsum(np.r_[0, Poisson(r).logpdf(count)]) for r in rate)
    factor(logsumexp(early + late[-1] - late) - np.log(len(count) + 1))


def pairs(scale=1):
    """Return each declared model, its twin and their arguments, with `scale` times the data."""
    rng = np.random.default_rng(0)

    def sticky(shape, count, rate):
        return np.cumsum(rng.random(shape) < rate, axis=-1) % count

    n = 200 * scale
    alive = np.cumprod(rng.random((n, 7)) < 0.8, axis=1)
    present = rng.random((n, 1)) < 0.6
    truth = rng.integers(0, 3, (n, 1))
    lineage = [0]
    for i in range(1, n):
        lineage.append(lineage[(i - 1) // 2] ^ (rng.random() < 0.2))
    arguments = {
        clusters: [rng.normal(2.0 * rng.integers(0, 2, n), 1)],
        regimes: [rng.normal(sticky(500 * scale, 2, 0.03), 1)],
        abundance: [rng.binomial(rng.poisson(20, (n // 2, 1)), 0.4, (n // 2, 3))],
        recapture: [rng.binomial(1, 0.5 * alive)],
        histories: [rng.binomial(1, 0.5 * alive), rng.normal(size=n)],
        states: [rng.normal(3 * sticky(2 * n, 8, 0.1), 1), 8],
        panel: [rng.normal(3 * sticky((n // 5, 20), 3, 0.2), 1)],
        occupancy: [
            rng.binomial(1, 0.4 * present, (n, 4)),
            rng.normal(size=n),
            rng.normal(size=(n, 4)),
        ],
        raters: [np.where(rng.random((n, 5)) < 0.7, truth, rng.integers(0, 3, (n, 5)))],
        tree: [rng.normal(2 * np.array(lineage), 1)],
        change: [rng.poisson(np.where(np.arange(n) < n / 3, 3, 1))],
        regions: [rng.binomial(4, 0.4 * present[:, 0]), np.arange(n) % 20],
        switching: [rng.poisson(1 + 4 * sticky(2 * n, 2, 0.05))],
    }
    return {f.__name__: (f, globals()[f"{f.__name__}_twin"], args) for f, args in arguments.items()}
