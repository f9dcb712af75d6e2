"""Calibration passes a right fit and catches a wrong one."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from ppl import (
    ADVI,
    Gamma,
    ModelError,
    Normal,
    Poisson,
    calibrate,
    factor,
    levels,
    model,
    observe,
)
from ppl.validation.ranks import Calibration

pytestmark = pytest.mark.filterwarnings(
    "ignore::ppl.ConvergenceWarning", "ignore:.*missing value:ppl.ModelWarning"
)


@model
def wards(df):
    rate = ~Gamma(3, rate=0.5).expand(levels(df.ward))
    df["falls"] = ~Poisson(rate[df.ward])


def test_a_right_fit_passes_and_is_plotted():
    df = pd.DataFrame({"ward": ["east", "$west$"] * 3, "falls": [1, 2, np.nan, 0, 0, 0]})
    found = calibrate(wards(df), simulations=20, draws=200, seed=1)
    assert list(found.ranks) == ["rate[$west$]", "rate[east]"] and len(found.ranks) == 20
    assert found.passed and "no sign" in repr(found)
    assert [axes.get_title()[:10] for axes in plt.gcf().axes] == ["rate[$west", "rate[east]"]
    plt.close("all")


def test_data_may_be_left_none_or_observed_by_a_call():
    @model
    def either(y=None):
        b = ~Normal()
        if y is None:
            y = ~Normal(b, 0.01)
        else:
            y[0] = ~Normal(b, 0.01)
            for value in y[1:]:
                observe(Normal(b, 0.01), value)

    for y in (None, [0, 0, 0]):
        assert calibrate(either(y), simulations=10, seed=1, plot=False, draws=100).passed


def test_an_approximation_that_is_too_narrow_fails():
    @model
    def collinear(y=None):
        b = ~Normal().expand(2)
        y = ~Normal(b[0] + b[1], 0.1)

    assert not calibrate(collinear(), ADVI(steps=300), 15, seed=1, plot=False, draws=100).passed


def test_p_values_are_uniform_for_uniform_ranks():
    ranks = np.random.default_rng(1).random((100, 2000))
    p = Calibration(pd.DataFrame(ranks)).p_values
    assert np.mean(p <= 0.05) == pytest.approx(0.05, abs=0.02)
    assert np.mean(p <= 0.5) == pytest.approx(0.5, abs=0.07)


def test_what_cannot_be_simulated_is_refused():
    @model
    def tilted(y):
        x = ~Normal()
        factor(x * y)

    with pytest.raises(ModelError, match="factor"):
        calibrate(tilted(1.0))
