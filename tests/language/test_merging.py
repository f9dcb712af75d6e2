"""Loops of statements with vector parameters are evaluated together, with the same result."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax, softmax

from ppl import Categorical, CategoricalLogit, LogDensity, Normal, arraydist, loglikelihood, model

Y = np.array([0, 2, 1, 1, 0])


@pytest.mark.parametrize("ad", ["compiled", "reverse", "forward"])
def test_each_statement_reads_a_buffer_as_it_was_then(ad):
    @model
    def drifting(y):
        step = ~Normal(0, 1).expand(3)
        logits = np.zeros(3)
        for i in range(len(y)):
            logits += step
            y[i] = ~CategoricalLogit(logits)

    step, times = np.array([0.3, -0.2, 0.5]), np.arange(1, 6)[:, None]
    likelihood = log_softmax(times * step, axis=1)[range(5), Y].sum()
    slope = np.sum(times * (np.eye(3)[Y] - softmax(times * step, axis=1)), axis=0)
    assert loglikelihood(drifting(Y), {"step": step}) == pytest.approx(likelihood)
    assert LogDensity(drifting(Y), ad=ad).value_and_grad(step)[1] == pytest.approx(slope - step)


def test_the_number_of_categories_may_change_along_a_loop():
    @model
    def widening(y):
        for i in range(len(y)):
            size = 3 + i // 2
            y[i] = ~Categorical(np.ones(size) / size)

    assert loglikelihood(widening(Y), {}) == pytest.approx(-np.log([3, 3, 4, 4, 5]).sum())


class Shifted(Normal):
    def __init__(self, loc, scale):
        super().__init__(loc + 10, scale)


class Shifting:
    def __post_init__(self):
        self.loc = self.loc + 10
        super().__post_init__()


class MixedIn(Shifting, Normal):
    pass


class Inherited(Shifted):
    pass


@pytest.mark.parametrize("kind", [Shifted, MixedIn, Inherited])
def test_a_users_own_constructor_is_applied_once(kind):
    @model
    def looped(y):
        for i in range(3):
            y[i] = ~kind(0.0, 1)

    y = [10.0, 11.0, 12.0]
    expected = pytest.approx(stats.norm.logpdf(y, 10).sum())
    assert loglikelihood(looped(y), {}) == expected
    assert arraydist([kind(0.0, 1) for _ in y]).logpdf(y).sum() == expected
