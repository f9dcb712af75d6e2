"""A statement's distribution is as it was then, whatever the model writes into its arrays later."""

import numpy as np
import pytest
from scipy import stats

from ppl import Categorical, Normal, model, pointwise_loglikelihood, predict
from tests.workflow.fits import constant_trace

STEPS = np.array([[1.0, 1.0], [2.0, 2.0], [3.0, 3.0]])


@model
def climbing(y):
    step = ~Normal(0, 1)
    level = np.zeros(2)
    for t in range(len(y)):
        level += step
        y[t] = ~Normal(level, 0.01)


def test_replicates_follow_a_reused_buffer():
    trace = predict(climbing(STEPS), constant_trace({"step": 1.0}, count=4), seed=1)
    assert np.abs(trace.posterior_predictive["y"].values - STEPS).max() < 0.06


def test_terms_follow_a_reused_buffer():
    trace = pointwise_loglikelihood(climbing(STEPS), constant_trace({"step": 1.0}, count=4))
    assert trace.log_likelihood["y"].values == pytest.approx(stats.norm.logpdf(0, scale=0.01))


def test_merged_categories_follow_a_reused_buffer():
    @model
    def shrinking(y):
        share = ~Normal(0.5, 0.1)
        p = np.zeros(2)
        for i in range(len(y)):
            p[0] = share / (i + 1)
            p[1] = 1 - p[0]
            y[i] = ~Categorical(p)

    trace = pointwise_loglikelihood(shrinking([0, 1, 0]), constant_trace({"share": 0.6}, count=4))
    assert trace.log_likelihood["y"].values[0, 0] == pytest.approx(np.log([0.6, 0.7, 0.2]))
