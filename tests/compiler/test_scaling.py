"""Recurrences of log-sum-exps run on scaled numbers, whatever the size of the logarithms."""

import numpy as np
import pytest
from scipy.special import logsumexp

from ppl.compiler.rewriting import scaling
from ppl.tracing import resolve
from tests.compiler.checks import prepared

STEPS = 60
NOISE = np.random.default_rng(0).normal(size=(STEPS, 3))


def by_vectors(x, scores):
    count = scores.shape[1]
    forward, moves = x[:count], x[3 : 3 + count**2].reshape(count, count)
    for row in scores:
        forward = logsumexp(forward[:, None] + moves, axis=0) + row
    return logsumexp(forward)


def by_scalars(x, scores):
    count = scores.shape[1]
    forward, paths = np.zeros((STEPS + 1, count)), np.zeros(count)
    for t in range(STEPS):
        for j in range(count):
            for i in range(count):
                paths[i] = forward[t, i] + x[3 + count * i + j] + scores[t, j]
            forward[t + 1, j] = logsumexp(paths)
    return logsumexp(forward[-1]) + forward[STEPS // 2, 1]


def impossible(scores):
    scores = scores.copy()
    scores[::3, 0] = -np.inf
    return scores


@pytest.mark.parametrize("f", [by_vectors, by_scalars])
@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "scores", [NOISE, 1e4 * NOISE, impossible(NOISE)], ids=["", "vast", "-inf"]
)
def test_the_forward_algorithm(f, count, scores, monkeypatch):
    def density(x):
        return resolve(f)(x, scores[:, :count])

    sums, original = [], scaling._sum
    monkeypatch.setattr(scaling, "_sum", lambda *terms: sums.append(1) or original(*terms))
    x = np.random.default_rng(1).normal(size=12)
    compiled = prepared(density, 12)
    value, gradient = compiled(x)
    assert sums
    assert value == pytest.approx(density(x), rel=1e-12)
    assert gradient == pytest.approx(prepared(density, 12, "reverse")(x)[1], rel=1e-8, abs=1e-9)
    assert np.isnan(compiled(np.where(np.arange(12) == 4, np.nan, x))[0])
