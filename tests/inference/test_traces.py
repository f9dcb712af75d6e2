"""Traces follow ArviZ's schema, carry the user's labels, and survive netCDF."""

from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

from ppl import NUTS, LKJCholesky, Normal, Prior, deterministic, model, sample, summarize
from tests.inference.models import EFFECTS, SIGMA, schools

LABELS = {"coords": {"school": list("ABCDEFGH")}, "dims": {"theta": ["school"], "y": "school"}}


@pytest.fixture(scope="module")
def trace():
    return sample(schools(SIGMA, EFFECTS), NUTS(target_accept=0.99), chains=2, seed=1, **LABELS)


def test_container_is_the_one_that_this_arviz_reads(trace):
    assert isinstance(trace, az.InferenceData if az.__version__ < "1" else xr.DataTree)


def test_groups_and_their_variables(trace):
    posterior, stats = trace.posterior, trace.sample_stats
    assert list(posterior.data_vars) == ["mu", "tau", "z", "theta"]
    assert posterior["z"].sizes == {"chain": 2, "draw": 1000, "z_dim_0": 8}
    np.testing.assert_allclose(
        posterior["theta"], posterior["mu"] + posterior["tau"] * posterior["z"], atol=1e-12
    )
    assert trace.observed_data["y"].sel(school="C") == -3
    kinds = {name: values.dtype.kind for name, values in stats.data_vars.items()}
    assert kinds == {
        **dict.fromkeys(["lp", "acceptance_rate", "step_size", "energy"], "f"),
        **dict.fromkeys(["tree_depth", "n_steps"], "i"),
        **dict.fromkeys(["diverging", "reached_max_treedepth"], "b"),
    }
    assert not hasattr(trace, "log_likelihood")


def test_attributes_describe_the_run(trace):
    attrs = trace.posterior.attrs
    assert (attrs["ad"], attrs["seed"], attrs["trace_format_version"]) == ("compiled", 1, 1)
    assert attrs["compile_time"] > 0
    assert attrs["sampling_time"] > 0
    assert attrs["gradient_evaluations"] > trace.sample_stats["n_steps"].sum()


@pytest.mark.parametrize("metric", ["diag", "dense"])
def test_the_metric_is_recorded(metric):
    trace = sample(schools(SIGMA, EFFECTS), NUTS(None, 0.99, metric=metric), chains=2, seed=1)
    assert trace.posterior.attrs["metric"] == metric


def test_summary_has_a_row_for_each_element(trace):
    table = summarize(trace)
    assert isinstance(table, pd.DataFrame)
    assert len(table) == 18
    mean = float(trace.posterior["theta"].sel(school="A").mean())
    assert float(table.loc["theta[A]", "mean"]) == pytest.approx(mean, abs=0.3)
    assert list(table.index) == list(az.summary(trace).index)


@pytest.mark.parametrize("memory", [-0.5, 0.3, 0.95])
def test_summary_has_the_figures_of_arviz(trace, memory):
    noise = np.random.default_rng(0).standard_t(5, trace.posterior["theta"].shape)
    trace = trace.copy()
    trace.posterior["theta"].values = lfilter([1], [1, -memory], noise, axis=1)
    trace.posterior["z"].values = np.round(trace.posterior["theta"].values)
    expected = az.summary(trace, round_to="none")
    pd.testing.assert_frame_equal(pd.DataFrame(summarize(trace)), expected, rtol=5e-3)


def test_summary_prints_every_column_to_the_digits_that_count():
    @model
    def scales():
        year = ~Normal(1891, 3)
        tiny = ~Normal(5e-9, 1e-10)
        huge = ~Normal(2e12, 1e10)

    table = summarize(sample(scales(), seed=1))
    header, *rows = map(str.split, str(table).splitlines())
    assert header == list(table.columns)
    for name, mean, *_ in rows:
        digits = mean.partition("e")[0].replace(".", "")
        assert len(digits) == {"year": 6, "tiny": 4, "huge": 5}[name]
        assert 0 < abs(float(mean) - table.loc[name, "mean"]) < table.loc[name, "mcse_mean"]
    assert f"<td>{rows[0][1]}</td>" in table._repr_html_()
    assert "ess_tail" in str(table.sort_values("sd").head(2))
    assert str(table.round(5).loc["year", "sd"]) in str(table.round(5)[["mean", "sd"]])


def test_summary_of_some_variables(trace):
    assert list(summarize(trace, ["tau", "mu"]).index) == ["tau", "mu"]
    assert len(summarize(trace, var_names="theta")) == 8
    assert list(summarize(trace, ["~z", "~theta"]).index) == ["mu", "tau"]
    with pytest.raises(ValueError, match="'sigma', but the variables are mu, tau"):
        summarize(trace, "sigma")


def test_summary_leaves_out_what_a_matrix_repeats():
    @model
    def matrices():
        L = ~LKJCholesky(2, 2)
        R = deterministic(L @ L.T)
        A = ~Normal().expand((2, 2))
        S = deterministic(A @ A.T)

    labels = " ".join(summarize(sample(matrices(), Prior(), 50)).index).replace(", ", "")
    assert labels == "L[10] L[11] R[01] A[00] A[01] A[10] A[11] S[00] S[01] S[11]"


def test_summary_of_a_prior():
    assert list(summarize(sample(schools(SIGMA), Prior(), 50)).index[:2]) == ["mu", "tau"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_summary_of_booleans_constants_and_empty_arrays():
    @model
    def odd():
        x = ~Normal()
        none = ~Normal().expand(0)
        positive = deterministic(x > 0)
        one = deterministic(1.0)

    table = summarize(sample(odd(), seed=1))
    assert dict(table["mean"]) == pytest.approx({"x": 0, "positive": 0.5, "one": 1}, abs=0.12)


def test_arviz_summarises_a_boolean_deterministic():
    @model
    def sign():
        x = ~Normal().expand(2)
        positive = deterministic(x > 0)

    trace, prior = sample(sign(), seed=1), sample(sign(), Prior(), seed=1)
    np.testing.assert_array_equal(trace.posterior["positive"], trace.posterior["x"] > 0)
    for table in (az.summary(trace), az.summary(prior, group="prior")):
        assert float(table.loc["positive[1]", "mean"]) == pytest.approx(0.5, abs=0.04)


def test_labels_that_netcdf_refuses_become_strings(tmp_path):
    pairs = pd.MultiIndex.from_product([range(4), ["a", "b"]])
    trace = sample(schools(SIGMA), Prior(), 2, coords={"school": pairs}, dims={"z": "school"})
    trace.to_netcdf(tmp_path / "trace.nc")
    assert trace.prior["school"][1] == "(0, 'b')"


def test_summary_of_something_else():
    with pytest.raises(ValueError, match="the trace that sample returns"):
        summarize(schools(SIGMA))


@pytest.mark.parametrize(
    "plot", [lambda trace: az.plot_trace(trace, var_names=["mu", "tau"]), az.plot_energy]
)
def test_arviz_draws_it(trace, plot):
    plt.close("all")
    plot(trace)
    assert any(axes.lines or axes.collections for axes in plt.gcf().axes)
    plt.close("all")


def test_netcdf_round_trip(trace, tmp_path):
    trace.to_netcdf(tmp_path / "trace.nc")
    loaded = az.from_netcdf(tmp_path / "trace.nc")
    for group in ("posterior", "sample_stats", "observed_data"):
        xr.testing.assert_identical(getattr(loaded, group), getattr(trace, group))


def test_a_trace_of_format_version_1_still_opens():
    trace = az.from_netcdf(Path(__file__).with_name("trace_format_1.nc"))
    assert trace.posterior.attrs["trace_format_version"] == 1
    assert trace.sample_stats["diverging"].dtype == bool
    assert "theta[H]" in summarize(trace).index


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(list("ABCDEFGH")),
        pd.Series(list("ABCDEFGH"), index=range(10, 18), dtype="category"),
        pd.date_range("2020-01-01", periods=8),
        range(1, 9),
        dict.fromkeys("ABCDEFGH").keys(),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_labels_as_people_hold_them(labels, tmp_path):
    trace = sample(schools(SIGMA), Prior(), 2, coords={"school": labels}, dims={"z": "school"})
    trace.to_netcdf(tmp_path / "trace.nc")
    assert list(trace.prior["z"].indexes["school"]) == list(labels)


@pytest.mark.parametrize(
    ("coords", "dims", "message"),
    [
        (None, {"thetas": "school"}, "dims names 'thetas', but the variables are .*theta"),
        (None, {"theta": ["a", "b"]}, r"theta has shape \(8,\)"),
        (None, {"theta": [0]}, "must hold names"),
        (None, {"theta": "mu"}, "'mu' names both a variable and a dimension"),
        (None, {"theta": "draw"}, "keeps the name 'draw'"),
        (None, ["school"], "dims must be a dict"),
        ({"school": range(7)}, {"theta": "school"}, r"8 entries .* coords\['school'\] has 7"),
        ({"school": range(8)}, None, "no variable has that dimension"),
        ({"school": [1] * 8}, {"theta": "school"}, "holds 1 twice"),
        ({"school": set(range(8))}, {"theta": "school"}, "flat sequence of labels"),
    ],
)
def test_bad_labels(coords, dims, message):
    with pytest.raises(ValueError, match=message):
        sample(schools(SIGMA, EFFECTS), draws=10**9, coords=coords, dims=dims)


def test_a_variable_may_not_take_the_name_of_a_sample_dimension():
    @model
    def match():
        draw = ~Normal()

    with pytest.raises(ValueError, match="keeps the name 'draw'"):
        sample(match())
