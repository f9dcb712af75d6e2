"""A slip that leaves data out of the likelihood warns, and a sound model does not."""

import warnings

import numpy as np
import pandas as pd
import pytest

from ppl import ModelWarning, Normal, VarInfo, factor, model

COLUMNS = {"x": [0.0, 1.0], "y": [1.0, 2.0]}
ages, heights = np.array([3.0, 9.0]), np.array([1.0, 2.0])


def mistyped(y):
    mu = ~Normal(0, 1)
    yy = ~Normal(mu, 1)


def named_after_a_column(data):
    slope = ~Normal(0, 1)
    y = ~Normal(slope * data["x"], 1)


def named_after_a_global(_):
    slope = ~Normal(0, 1)
    heights = ~Normal(slope * ages, 1)


def stans_target(y):
    mu = ~Normal(0, 1)
    target = Normal(mu, 1).logpdf(y).sum()


@pytest.mark.parametrize(
    ("function", "data", "message"),
    [
        (mistyped, heights, "mistyped never uses its data y"),
        (mistyped, pd.DataFrame(COLUMNS), "mistyped never uses its data y"),
        (named_after_a_column, COLUMNS, r"write data\['y'\] = ~D"),
        (named_after_a_column, pd.DataFrame(COLUMNS), r"write data\['y'\] = ~D"),
        (named_after_a_global, heights, "make heights an argument"),
        (stans_target, heights, "pass it to factor"),
    ],
)
def test_a_slip_warns_once(function, data, message):
    with pytest.warns(ModelWarning, match=message) as caught:
        VarInfo(model(function)(data))
    assert len(caught) == 1


def careful(y, _spare=heights):
    mu = ~Normal(0, (lambda: y)())


def only_a_count(y, unused_number=3):
    z = ~Normal(0, 1).expand(len(y))


def only_in_a_submodel(y):
    inner = ~model(only_a_count)(y)


def only_in_a_branch(y, prior_only=True):
    mu = ~Normal(0, 1)
    if not prior_only:
        y = ~Normal(mu, 1)


def a_factor_in_a_branch(y, prior_only=True):
    mu = ~Normal(0, 1)
    terms = Normal(mu, 1).logpdf(y)
    if not prior_only:
        factor(terms)


def left_open(x, heights=None):
    heights = ~Normal(x, 1)


def waiting_for_condition(x):
    heights = ~Normal(x, 1)


def a_coefficient_named_after_its_column(_, data=COLUMNS):
    x = ~Normal(0, 1)
    outcome = ~Normal(x * data["x"], 1)


@pytest.mark.parametrize(
    "function",
    [
        careful,
        only_a_count,
        only_in_a_submodel,
        only_in_a_branch,
        a_factor_in_a_branch,
        left_open,
        waiting_for_condition,
        a_coefficient_named_after_its_column,
    ],
)
def test_a_sound_model_does_not(function):
    with warnings.catch_warnings(action="error", category=ModelWarning):
        VarInfo(model(function)(heights))
