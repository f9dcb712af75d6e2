"""Long loops are cut into chunks, and helpers never change a result."""

import numpy as np
import pytest
from scipy.special import logsumexp

from ppl import NUTS, BernoulliLogit, Normal, model, sample
from ppl.compiler import threads
from ppl.compiler.emission import chunks
from tests.compiler.checks import assert_agrees

rng = np.random.default_rng(0)
ROWS = 3001
NARROW, WIDE, WEIGHTS = rng.normal(size=(ROWS, 3)), rng.normal(size=(ROWS, 40)), rng.random(ROWS)
GROUPS = rng.integers(12, size=ROWS)
FUNCTIONS = {
    "sum": lambda x: np.sum(np.sin(NARROW @ x[:3])),
    "greatest": lambda x: logsumexp(NARROW @ x[:3]),
    "shuffled groups": lambda x: np.sum(np.sin(x[GROUPS] * WEIGHTS)),
    "sorted groups": lambda x: np.sum(np.sin(x[np.sort(GROUPS)] * WEIGHTS)),
    "short rows": lambda x: np.sum(logsumexp(NARROW * x[:3], axis=1) ** 2) / ROWS,
    "long rows": lambda x: np.sum(logsumexp(WIDE * x, axis=1) ** 2) / ROWS,
    "columns": lambda x: np.sum(np.sin(np.tanh(WIDE * x).mean(axis=0))),
    "matrix by vector": lambda x: np.sum(np.sin(WIDE @ x)),
    "matrix by two columns": lambda x: np.sum(np.sin(WIDE @ np.outer(x, [1, -0.5]))),
    "matrix by matrix": lambda x: np.sum(np.sin(WIDE @ np.outer(x, x[:11]) / 9)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_chunks_give_the_right_result_with_or_without_helpers(name, monkeypatch):
    posts = []
    monkeypatch.setattr(chunks, "LEAST_SHARED_WORK", 2000)
    monkeypatch.setattr(chunks, "post_address", lambda: posts.append(1) or threads.post_address())
    compiled, x = assert_agrees(FUNCTIONS[name], 40), rng.normal(size=40)
    assert posts
    alone = compiled(x)
    with threads.helpers(2):
        for _ in range(20):
            np.testing.assert_equal(compiled(x), alone)


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
def test_draws_do_not_depend_on_spare_cores():
    @model
    def logistic(X, y):
        beta = ~Normal(0, 1).expand(3)
        y = ~BernoulliLogit(X @ beta)

    m = logistic(rng.normal(size=(30_000, 3)), rng.integers(2, size=30_000))
    one, three = (sample(m, NUTS(20), 10, chains=1, cores=n, seed=1) for n in (1, 3))
    assert one.posterior["beta"].equals(three.posterior["beta"])
