"""Labels carry through, and ArviZ reads the results."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ppl import (
    Exponential,
    Gamma,
    ModelError,
    Normal,
    Poisson,
    censored,
    levels,
    model,
    pointwise_loglikelihood,
    predict,
    right_censored,
    sample,
)
from tests.workflow.fits import PRIOR, X, Y, constant_trace, linear, linear_trace

pytestmark = pytest.mark.filterwarnings(
    "ignore::ppl.ConvergenceWarning", "ignore:.*missing value:ppl.ModelWarning"
)

DAYS = pd.date_range("2020-01-01", periods=len(Y))


@model
def grouped(count, group, y=None):
    effect = ~Normal(0, 2).expand(count)
    y = ~Normal(effect[group], 1)


@pytest.fixture
def labelled():
    coords = {"town": ["Ayr", "Bath"], "house": ["a", "b", "c"]}
    dims = {"effect": "town", "y": "house"}
    data = {"y": [1.0, 2.0, 3.0]}
    return constant_trace({"effect": [1.0, 2.0]}, data, count=4, coords=coords, dims=dims)


def test_a_series_index_labels_every_group():
    bound = linear(X, pd.Series(Y, DAYS))
    trace = sample(bound, draws=200, seed=1, progress=False, dims={"y": "day"})
    assert DAYS.equals(trace.observed_data["y"].indexes["day"])
    trace = pointwise_loglikelihood(bound, predict(bound, trace))
    for group in trace.observed_data, trace.posterior_predictive, trace.log_likelihood:
        assert DAYS.equals(group["y"].indexes["day"])


def test_new_rows_take_the_index_of_their_predictors():
    new = pd.DataFrame(X[:2], index=["p", "q"])
    y = predict(linear(new), linear_trace(4)).predictions["y"]
    assert y["y_dim_0"].values.tolist() == ["p", "q"]


def test_the_labels_of_the_trace_apply_to_the_same_data_only(labelled):
    same = predict(grouped(2, [0, 1, 1], [1.0, 2.0, 3.0]), labelled)
    assert same.posterior_predictive["house"].values.tolist() == ["a", "b", "c"]
    other = predict(grouped(2, [0, 1, 1], [7.0, 8.0, 9.0]), labelled)
    assert other.posterior_predictive["house"].values.tolist() == [0, 1, 2]
    assert other.observed_data["y"].values.tolist() == [7, 8, 9]


def test_coords_label_new_groups_after_the_fitted_ones(labelled):
    bound, towns = grouped(3, [2]), ["Ayr", "Bath", "Cork"]
    result = predict(bound, labelled, extend=["effect"], coords={"town": towns})
    assert np.all(result.predictions["effect"].sel(town="Bath") == 2)
    with pytest.raises(ModelError, match="effect was fitted with Ayr at position 0"):
        predict(bound, labelled, extend=["effect"], coords={"town": towns[::-1]})


def test_a_saved_and_thinned_trace_serves_and_saves_again(labelled, tmp_path):
    labelled.to_netcdf(tmp_path / "fit.nc")
    loaded = az.from_netcdf(tmp_path / "fit.nc").isel(draw=[1])
    bound = grouped(2, [0, 1, 1], [1.0, 2.0, 3.0])
    pointwise_loglikelihood(bound, predict(bound, loaded)).to_netcdf(tmp_path / "all.nc")
    again = az.from_netcdf(tmp_path / "all.nc")
    for group in again.posterior_predictive, again.log_likelihood:
        assert group["y"].sel(draw=1, house="c").shape == (2,)


def test_arviz_compares_and_plots_unaided():
    trace = linear_trace(1000)
    good = pointwise_loglikelihood(linear(X, Y), predict(linear(X, Y), trace, seed=1))
    bad = pointwise_loglikelihood(linear(X * [1, 0.7], Y), trace)
    assert list(az.compare({"bad": bad, "good": good}).index) == ["good", "bad"]
    (az.plot_ppc_dist if hasattr(az, "plot_ppc_dist") else az.plot_ppc)(good)
    assert plt.gcf().axes[0].lines
    plt.close("all")


def test_a_column_of_a_frame_takes_its_index():
    @model
    def sales(table):
        level = ~Normal(0, 1)
        table["sold"] = ~Normal(level, 1)

    table = pd.DataFrame({"sold": [1.0, 2.0]}, index=["p", "q"])
    result = predict(sales(table), constant_trace({"level": 0.0}, count=4))
    for group in result.observed_data, result.posterior_predictive:
        assert group["table.sold_dim_0"].values.tolist() == ["p", "q"]


def test_counts_with_gaps_are_checked_on_the_observed_rows(tmp_path):
    @model
    def counts(y):
        rate = ~Gamma(2, rate=1)
        y = ~Poisson(rate)

    y, quick = np.array([3, np.nan, 0, 2, 5, np.nan, 1, 2]), {"draws": 30, "progress": False}
    m, fitted = counts(y), sample(counts(y), seed=1, **quick)
    one, other = predict, pointwise_loglikelihood
    for trace in one(m, other(m, fitted)), other(m, one(m, fitted)):
        seen = trace.observed_data["y"]
        assert seen.dtype.kind == "i" and seen.values.tolist() == [3, 0, 2, 5, 1, 2]
        assert seen[seen.dims[0]].values.tolist() == [0, 2, 3, 4, 6, 7]
        assert trace.log_likelihood["y"].dims == trace.posterior_predictive["y"].dims
        whole = trace.predictions["y"].values[..., ~np.isnan(y)]
        np.testing.assert_array_equal(trace.posterior_predictive["y"], whole)
    (az.plot_ppc_rootogram if hasattr(az, "plot_ppc_rootogram") else az.plot_ppc)(trace)
    assert plt.gcf().axes[0].has_data()
    plt.close("all")
    trace.to_netcdf(tmp_path / "fit.nc")
    again = sample(m, resume=az.from_netcdf(tmp_path / "fit.nc"), **quick)
    np.testing.assert_array_equal(again.observed_data["y"], y)


def test_censoring_and_predictors_are_constant_data():
    @model
    def lifetimes(df, shift):
        rate = ~Gamma(2, rate=1).expand(levels(df.ward))
        for i in range(len(df)):
            df.time[i] = ~censored(Exponential(rate=rate[df.ward[i]] + shift), upper=df.end[i])

    df = pd.DataFrame({"ward": list("bab"), "time": [1.0, 2, 3], "end": [2.0, 2, 3]}, list("pqr"))
    m = lifetimes(df.assign(unused=0), 0.5)
    trace = sample(m, draws=30, seed=1, progress=False)
    constants = pointwise_loglikelihood(m, predict(m, trace)).constant_data
    assert {name: x.values.tolist() for name, x in constants.data_vars.items()} == {
        "df.time": [1, 0, 0],
        "df.ward": ["b", "a", "b"],
        "df.end": [2, 2, 3],
        "shift": 0.5,
    }
    assert constants["df.ward"].sel({"df.time_dim_0": "q"}) == "a"


def test_flags_of_censoring_are_the_status_of_the_data():
    @model
    def lifetimes(time, is_alive):
        rate = ~Gamma(2, rate=1)
        time = ~right_censored(Exponential(rate=rate), is_alive)

    m = lifetimes([1.0, 2, 3], [False, True, False])
    trace = predict(m, sample(m, draws=30, seed=1, progress=False))
    assert trace.constant_data["time"].values.tolist() == [1, 0, 1]


def test_the_prior_is_scored_for_its_sensitivity():
    trace = pointwise_loglikelihood(linear(X, Y), linear_trace(400))
    expected = stats.norm.logpdf(trace.posterior["beta"], 0, PRIOR)
    np.testing.assert_allclose(trace.log_prior["beta"], expected)
    sensitivity = az.psense if hasattr(az, "psense") else az.psens
    assert sensitivity(trace)["beta"].max() < 0.05
