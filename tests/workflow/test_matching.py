"""New data is matched to a fit by label, and no row gets the draws of another."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from ppl import (
    BernoulliLogit,
    GaussianRandomWalk,
    ModelError,
    ModelWarning,
    Normal,
    levels,
    model,
    observe,
    pointwise_loglikelihood,
    predict,
    returned,
    sample,
)
from tests.workflow.fits import constant_trace

pytestmark = [
    pytest.mark.filterwarnings("error::ppl.ModelWarning"),
    pytest.mark.filterwarnings("ignore:.*missing value:ppl.ModelWarning"),
    pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning"),
]

FARMS = pd.DataFrame({"site": ["west", "east", "north"] * 2, "y": [10.0, -10, 0] * 2})


def fit(bound, **options):
    return sample(bound, draws=200, chains=2, seed=1, progress=False, **options)


def mean(trace, name):
    return trace.predictions[name].mean(("chain", "draw")).values


@model
def farms(df):
    level = ~Normal(5, 20).expand(levels(df.site))
    df["y"] = ~Normal(level[df.site], 0.01)
    return level[df.site]


@pytest.fixture(scope="module")
def trace():
    return fit(farms(FARMS))


@pytest.mark.parametrize(
    "site",
    [
        ["west", "north"],
        pd.Categorical(["west", "north"]),
        pd.Categorical(["west", "north"], ["south", "west", "north", "east"]),
        [2, 1],
    ],
)
def test_new_rows_get_their_own_groups(trace, site):
    new = pd.DataFrame({"site": site})
    assert mean(predict(farms(new), trace, seed=1), "df.y") == pytest.approx([10, 0], abs=0.01)
    assert returned(farms(new), trace).mean((0, 1)) == pytest.approx([10, 0], abs=0.01)
    scores = pointwise_loglikelihood(farms(new.assign(y=[10.0, 0])), trace).log_likelihood
    assert scores["df.y"].mean() > 2


def test_levels_survive_a_file_a_store_and_sorting(trace, tmp_path):
    trace.to_netcdf(tmp_path / "fit.nc")
    fit(farms(FARMS), store=tmp_path / "fit.zarr")
    stored = fit(farms(FARMS), store=tmp_path / "fit.zarr")
    resumed = fit(farms(FARMS), resume=az.from_netcdf(tmp_path / "fit.nc"))
    for other in stored, resumed, trace.sel(site=["west", "east", "north"]):
        assert other.posterior["level"].sel(site="east").mean() == pytest.approx(-10, abs=0.01)
        new = predict(farms(pd.DataFrame({"site": ["west"]})), other, seed=1)
        assert mean(new, "df.y") == pytest.approx([10], abs=0.01)


def test_a_new_level_is_named_or_drawn(trace):
    new = farms(pd.DataFrame({"site": ["central", "west"], "y": [0.0, 10]}))
    for call in predict, returned, pointwise_loglikelihood:
        with pytest.raises(
            ModelError, match="df.site has the level 'central', which the fit never"
        ):
            call(new, trace)
    new = farms(pd.DataFrame({"site": ["central", "west"]}))
    result = predict(new, trace, extend=["level"], seed=1)
    assert result.predictions["site"].values.tolist() == ["east", "north", "west", "central"]
    assert result.predictions["df.y"].std(("chain", "draw")).values == pytest.approx([20, 0], abs=3)
    assert mean(result, "df.y")[1] == pytest.approx(10, abs=0.01)


def test_a_fixed_value_is_matched_to_the_fitted_levels(trace):
    new = farms(pd.DataFrame({"site": ["west", "north"]})).fix(level=pd.Series({"west": 3.0}))
    assert mean(predict(new, trace, seed=1), "df.y") == pytest.approx([3, 0], abs=0.01)


@model
def counted(site, y=None):
    level = ~Normal(0, 50).expand(3)
    y = ~Normal(level[site], 0.01)


def test_numbers_as_levels_and_a_size_that_is_written_out():
    trace = fit(counted(pd.Categorical([8, 4, 6]), [80.0, 40, 60]))
    for site in [8], pd.Categorical([8.0]), [2]:
        assert mean(predict(counted(site), trace, seed=1), "y") == pytest.approx([80], abs=0.01)
    with pytest.raises(ModelError, match="site has the level 5"):
        predict(counted([5]), trace)


def test_a_trace_that_records_no_levels_warns():
    trace = constant_trace({"level": [1.0, 2, 3]}, {"y": [1.0, 2, 3]}, count=4)
    with pytest.warns(ModelWarning, match="does not record the levels of site"):
        predict(counted(pd.Categorical(["west"])), trace)


def test_a_text_response_and_a_computed_one_may_be_left_out():
    @model
    def survival(df):
        b = ~Normal(0, 20)
        df["fate"] = ~BernoulliLogit(b * df.x)
        observe(Normal(b * df.x, 0.01), np.log(df.mass), name="log_mass")

    old = pd.DataFrame({"x": [1.0, -1], "fate": ["lived", "died"], "mass": np.exp([9.0, -9])})
    trace = fit(survival(old))
    new = predict(survival(pd.DataFrame({"x": [2.0, -2]})), trace, seed=1)
    assert mean(new, "df.fate").tolist() == [1, 0]
    assert mean(new, "log_mass") == pytest.approx([18, -18], abs=0.01)
    with pytest.raises(ModelError, match="df has no column 'x', which the model was fitted with"):
        predict(survival(old.drop(columns="x")), trace)


@model
def plane(X, y=None):
    b = ~Normal(0, 20).expand(X.shape[1])
    y = ~Normal(X @ b, 0.01)


X = pd.DataFrame({"mass": [1.0, 2, 0, 3], "power": [0.0, 5, 1, 1]})
HEIGHTS = (2 * X.mass - X.power).to_numpy()


@pytest.mark.parametrize(
    "hold",
    [
        pd.DataFrame,
        xr.DataArray,
        lambda X: pytest.importorskip("polars").DataFrame(X.to_dict("list")),
    ],
)
def test_columns_are_matched_by_name(hold):
    trace = fit(plane(hold(X), HEIGHTS))
    new = predict(plane(hold(X[["power", "mass"]])), trace, seed=1)
    assert mean(new, "y") == pytest.approx(HEIGHTS, abs=0.01)
    with pytest.raises(ModelError, match="'power'"):
        predict(plane(hold(X.rename(columns={"power": "age"}))), trace)


def test_dimensions_are_matched_by_name():
    cube = xr.DataArray(X.values[:2], dims=("row", "feature"))
    trace = fit(plane(cube, HEIGHTS[:2]))
    assert mean(predict(plane(cube.T), trace, seed=1), "y") == pytest.approx(HEIGHTS[:2], abs=0.01)


@model
def imputed(df):
    df["x"] = ~Normal(df.w, 0.1)
    df["y"] = ~Normal(df.x, 0.001)


GAPS = pd.DataFrame({"w": [1.0, -5, 2], "x": [1.0, np.nan, 2], "y": [1.0, -4.8, 2]})


@pytest.mark.parametrize("index", [None, list("abc")])
def test_an_imputation_stays_with_its_row(index):
    old = GAPS if index is None else GAPS.set_axis(index)
    trace = fit(imputed(old))

    def x(new):
        return mean(predict(imputed(new.drop(columns="y")), trace, extend=["df.x"], seed=1), "df.x")

    other = pd.DataFrame({"w": 9.0, "x": [np.nan, np.nan, 9], "y": np.nan})
    assert x(old) == pytest.approx([1, -4.8, 2], abs=0.03)
    assert x(old.iloc[[1, 0]]) == pytest.approx([-4.8, 1], abs=0.03)
    assert x(pd.concat([old, other], ignore_index=True)) == pytest.approx(
        [1, -4.8, 2, 9, 9, 9], abs=0.03
    )
    for new in other, other.set_axis([70, 71, 72]), other[:2], other.assign(x=np.nan):
        assert x(new) == pytest.approx(9, abs=0.03)


@model
def overdispersed(x, y=None):
    noise = ~Normal().expand(len(x))
    y = ~Normal(x + noise, 0.1)


def test_a_latent_for_each_row_is_not_handed_to_other_rows():
    x = pd.Series([1.0, 2, 3], list("abc"))
    trace = fit(overdispersed(x, x + 1))
    longer = pd.Series([1.0, 2, 3, 4], list("abcd"))
    result = predict(overdispersed(longer), trace, extend=["noise"], seed=1)
    assert mean(result, "y") == pytest.approx([2, 3, 4, 4], abs=0.25)
    with pytest.raises(ModelError, match="not the fitted rows"):
        predict(overdispersed(longer[::-1]), trace, extend=["noise"])
    with pytest.warns(ModelWarning, match="not the fitted ones"):
        predict(overdispersed(longer.values[::-1]), trace, extend=["noise"])
    with pytest.warns(ModelWarning, match="not the fitted ones"):
        pointwise_loglikelihood(overdispersed(x[::-1], x[::-1] + 1), trace)


def test_extend_never_shortens():
    @model
    def walk(n):
        level = ~GaussianRandomWalk(n, 1.0)

    with pytest.raises(ModelError, match="give the whole length"):
        predict(walk(2), constant_trace({"level": np.arange(5.0)}, count=4), extend=["level"])


def test_data_that_bears_on_a_redrawn_latent():
    @model
    def noisy(seen, y=None):
        x = ~Normal().expand(len(seen))
        seen = ~Normal(x, 0.5)
        y = ~Normal(x, 0.3)

    trace = constant_trace({"x": [0.0]}, {"seen": [0.0], "y": [0.0]}, count=40)
    with pytest.warns(ModelWarning, match="x is drawn from its distribution alone"):
        predict(noisy([-2.0, 2.0]), trace, redraw=["x"], extend=["seen"])
    predict(noisy([0.0], [0.0]), trace, redraw=["x"])


@model
def soils(site, soil, y=None):
    b = ~Normal(0, 20)
    y = ~Normal(b * soil[site], 0.01)


@pytest.mark.parametrize("order", [["west", "north", "east"], ["west"], ["far", "west"]])
def test_a_covariate_of_the_groups_follows_their_labels(order):
    soil = pd.Series({"east": -1.0, "north": 0.0, "west": 1.0, "far": 7.0})
    trace = fit(soils(FARMS.site, soil[:3], FARMS.y))
    found = predict(soils(["west"], soil[order]), trace, seed=1)
    assert mean(found, "y") == pytest.approx([10], abs=0.02)


def test_a_table_of_groups_must_be_in_the_order_of_the_levels():
    @model
    def two_tables(plots, sites):
        b = ~Normal(0, 20)
        plots["y"] = ~Normal(b * sites.soil[plots.site], 0.01)

    sites = pd.DataFrame({"site": ["west", "east", "north"], "soil": [1.0, -1, 0]})
    with pytest.raises(ModelError, match="sites.site"):
        fit(two_tables(FARMS, sites))
    trace = fit(two_tables(FARMS, sites.sort_values("site", ignore_index=True)))
    assert trace.posterior["b"].mean() == pytest.approx(10, abs=0.01)


def test_a_factor_whose_name_has_a_dot_and_whose_frame_is_renamed():
    @model
    def dotted(df):
        level = ~Normal(5, 20).expand(levels(df["site.id"]))
        df["y"] = ~Normal(level[df["site.id"]], 0.01)

    @model
    def renamed(new, y=None):
        level = ~Normal(5, 20).expand(levels(new["site.id"]))
        y = ~Normal(level[new["site.id"]], 0.01)

    trace = fit(dotted(FARMS.rename(columns={"site": "site.id"})))
    assert trace.posterior["level"].dims[-1] == "site.id"
    found = predict(renamed(pd.DataFrame({"site.id": ["west"]})), trace, seed=1)
    assert mean(found, "y") == pytest.approx([10], abs=0.01)


def test_numerals_that_were_fitted_as_text_may_come_back_as_numbers():
    trace = fit(farms(FARMS.assign(site=["10", "2", "1"] * 2)))
    found = predict(farms(pd.DataFrame({"site": [2, 1, 10]})), trace, seed=1)
    assert mean(found, "df.y") == pytest.approx([-10, 0, 10], abs=0.01)


def test_a_new_level_of_one_factor_is_not_excused_by_extending_another():
    @model
    def crossed(df):
        level = ~Normal(5, 20).expand(levels(df.site))
        shift = ~Normal(0, 1).expand(3)
        df["y"] = ~Normal(level[df.site] + shift[df.crop], 1)

    trace = fit(crossed(FARMS.assign(crop=["oat", "rye"] * 3)))
    new = pd.DataFrame({"site": ["south"], "crop": ["maize"]})
    with pytest.raises(ModelError, match="df.crop has the level 'maize'"):
        predict(crossed(new), trace, extend=["level"], seed=1)
