"""Models in plain loops and branches, too long to enumerate, against sums in closed form."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

from ppl import Bernoulli, Binomial, Categorical, LogDensity, ModelError, Normal, factor, model

X = np.array([0.7, -0.4, 1.3])
Y = 2 * np.sin(np.arange(40) / 3)
PANEL = np.sin(np.arange(40 * 50)).reshape(40, 50)


def agrees(m, log_likelihood):
    return LogDensity(m)(X) == pytest.approx(log_likelihood + stats.norm.logpdf(X).sum())


def forward(move, y):
    ahead = np.eye(len(move))[0]
    for value in y:
        ahead = ahead @ move * stats.norm.pdf(value, X[2] * np.arange(len(move)))
    return np.log(ahead.sum())


@pytest.mark.parametrize("empty", [np.zeros(len(Y), int), [None] * len(Y)], ids=type)
def test_a_state_that_is_declared_in_every_arm(empty):
    @model
    def chain(y):
        x = ~Normal(0, 1).expand(3)
        z = empty.copy() if type(empty) is list else np.zeros(len(y), int)
        for t in range(len(y)):
            if t == 0 or z[t - 1] == 0:
                z[t] = ~Bernoulli(expit(x[0]))
            elif z[t - 1] == 1:
                z[t] = ~Categorical([0.2, 0.3, 0.5])
            elif type(z) is list or z[t - 1] == 2:  # No path may leave a None.
                z[t] = ~Binomial(2, expit(x[1]))
            y[t] = ~Normal(x[2] * z[t], 1)

    rows = [
        [expit(-X[0]), expit(X[0]), 0],
        [0.2, 0.3, 0.5],
        stats.binom.pmf(range(3), 2, expit(X[1])),
    ]
    assert agrees(chain(Y), forward(np.array(rows), Y))


def test_an_arm_may_change_what_it_declared():
    @model
    def shifted(y):
        x = ~Normal(0, 1).expand(3)
        first = ~Bernoulli(0.3)
        z = np.zeros(1, int)
        if first:
            z[0] = ~Bernoulli(0.2)
            z += 2
        else:
            z[0] = ~Bernoulli(0.6)
        y = ~Normal(x[0] * z[0], 1)

    shares = [0.7 * 0.4, 0.7 * 0.6, 0.3 * 0.8, 0.3 * 0.2]
    assert agrees(shifted(1.0), np.log(stats.norm.pdf(1, X[0] * np.arange(4)) @ shares))


def test_a_later_arm_may_read_the_cell_that_it_will_declare():
    @model
    def reading(y):
        x = ~Normal(0, 1).expand(3)
        first = ~Categorical([0.2, 0.3, 0.5])
        z = np.zeros(1, int)
        for k in range(3):
            if first == k:
                z[0] = ~Bernoulli(0.2 * k + 0.1 + 0.4 * z.sum())
        y = ~Normal(x[0] * z[0], 1)

    assert agrees(reading(1.0), np.log(stats.norm.pdf(1, [0, X[0]]) @ [0.64, 0.36]))


def test_a_value_for_which_no_arm_declares_a_row_is_refused():
    @model
    def gap(y):
        x = ~Normal(0, 1).expand(3)
        z = ~Categorical([0.5, 0.499, 0.001]).expand(len(y))
        for i in range(len(y)):
            if z[i] == 0:
                y[i] = ~Normal(x[0], 1)
            elif z[i] == 1:
                y[i] = ~Normal(x[1], 1)

    with pytest.raises(ModelError, match="declared in some runs"):
        LogDensity(gap(Y[:2]))(X)


def test_a_slab_in_one_arm_and_a_spike_in_the_other():
    @model
    def selection(y):
        b, z = np.zeros(len(y)), np.zeros(len(y), int)
        for j in range(len(y)):
            z[j] = ~Bernoulli(0.3)
            if z[j]:
                b[j] = ~Normal(0, 2)
            else:
                b[j] = ~Normal(0, 0.5)
        y = ~Normal(b.sum(), 1)

    prior = np.log(0.3 * stats.norm.pdf(Y, 0, 2) + 0.7 * stats.norm.pdf(Y, 0, 0.5))
    expected = prior + stats.norm.logpdf(Y, Y.sum())
    assert LogDensity(selection(Y))(Y) == pytest.approx(expected.sum())


def test_a_short_loop_of_visits_in_a_long_loop_of_sites():
    @model
    def abundance(y):
        x = ~Normal(0, 1).expand(3)
        n = np.zeros(len(y), int)
        for i in range(len(y)):
            n[i] = ~Binomial(6, expit(x[0]))
            for j in range(4):
                y[i, j] = ~Binomial(n[i], expit(x[1]))

    y, n = np.random.default_rng(0).binomial(3, 0.4, (40, 4)), np.arange(7)[:, None]
    seen = stats.binom.logpmf(y, n[..., None], expit(X[1])).sum(-1)
    assert agrees(abundance(y), logsumexp(stats.binom.logpmf(n, 6, expit(X[0])) + seen, 0).sum())


def test_a_class_for_each_recurrence():
    @model
    def learners(y):
        x = ~Normal(0, 1).expand(3)
        z = ~Bernoulli(0.3).expand(len(y))
        for i in range(len(y)):
            level = 0.0
            for t in range(y.shape[1]):
                level = x[0] * level + x[1 + z[i]]
                y[i, t] = ~Normal(level, 1)

    levels = X[1:, None, None] * np.cumsum(X[0] ** np.arange(50))
    logs = stats.norm.logpdf(PANEL, levels).sum(-1) + np.log([[0.7], [0.3]])
    assert agrees(learners(PANEL), logsumexp(logs, axis=0).sum())


def test_a_switch_over_the_sum_of_a_long_chain():
    @model
    def tied(y):
        x = ~Normal(0, 1).expand(3)
        is_tied = ~Bernoulli(0.3).expand(2)
        z = ~Bernoulli(0.5).expand((2, len(y)))
        factor(np.where(is_tied, x[0] * np.sum(z[:, 1:] == z[:, :-1], axis=1), 0.0))

    each = 0.7 + 0.3 * ((1 + np.exp(X[0])) / 2) ** (len(Y) - 1)
    assert agrees(tied(Y), 2 * np.log(each))
