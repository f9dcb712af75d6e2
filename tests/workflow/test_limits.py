"""Runaway models, results beyond memory, and shapes that are passed as arguments."""

import itertools

import numpy as np
import pytest

from ppl import (
    ModelError,
    Normal,
    VarInfo,
    factor,
    model,
    observe,
    pointwise_loglikelihood,
    predict,
)
from ppl.language.checking import survey
from tests.workflow.fits import linear, linear_trace


@model
def endless(form):
    x = {}
    for i in itertools.count():
        if form == "tilde":
            x[i] = ~Normal(0, 1)
        elif form == "observe":
            observe(Normal(0, 1), 0.5)
        else:
            factor(-1.0)


@pytest.mark.parametrize("form", ["tilde", "observe", "factor"])
def test_an_endless_loop_of_statements_is_refused(form, monkeypatch):
    monkeypatch.setattr(survey, "MAX_STATEMENTS", 1000)
    with pytest.raises(ModelError, match=r"(?s)over 1,000 statements.*test_limits.py, line"):
        VarInfo(endless(form))


@pytest.mark.parametrize("function", [predict, pointwise_loglikelihood])
def test_results_beyond_memory_are_refused(function, monkeypatch):
    monkeypatch.setattr("ppl.traces.memory._limits", lambda: [10**8])
    with pytest.raises(MemoryError, match="fewer draws"):
        function(linear(np.ones((10**4, 2)), np.ones(10**4)), linear_trace())


def test_expand_takes_a_tuple_argument():
    @model
    def grid(shape):
        x = ~Normal(0, 1).expand(shape)

    assert VarInfo(grid((2, 3)))["x"].shape == (2, 3)
