"""Data that a model never mentions is probably a mistyped observation."""

import warnings

import pytest

from ppl import ModelWarning, Normal, VarInfo, model


def test_a_mistyped_observation_warns():
    @model
    def mistyped(y):
        mu = ~Normal(0, 1)
        yy = ~Normal(mu, 1)

    with pytest.warns(ModelWarning, match="mistyped never uses its data y"):
        VarInfo(mistyped([1.0, 2.0]))


def test_data_that_is_observed_read_or_marked_does_not():
    @model
    def careful(x, weights, _spare, y):
        mu = ~Normal(0, 1)
        y = ~Normal(mu * x, (lambda: weights)())

    with warnings.catch_warnings(action="error"):
        assert VarInfo(careful([1.0], [2.0], [3.0], [4.0]))["y"].observed
