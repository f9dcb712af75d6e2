"""Labelled data is paired by label or refused, whichever way it gets in."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from ppl import Normal, Prior, VarInfo, levels, loglikelihood, model, sample
from tests.language.checks import refused

pytestmark = pytest.mark.filterwarnings("error::ppl.ModelWarning")

ROWS = pd.Series([1.0, 2, 3], index=list("abc"))
SQUARE = np.arange(9.0).reshape(3, 3)
FRAME = pd.DataFrame(SQUARE, columns=list("uvw"))
GRID = xr.DataArray(SQUARE, dims=("i", "j"))
HOMES = pd.DataFrame({"county": list("cabca"), "y": [3.0, 1, 2, 3, 1]})
PERFECT = Normal(0, 1).logpdf(0)


@model
def slope(x, y=None):
    b = ~Normal()
    y = ~Normal(b * x, 1)


@model
def table_slope(d):
    b = ~Normal()
    d["y"] = ~Normal(b * d["x"], 1)


@model
def homes(df):
    level = ~Normal().expand(levels(df.county))
    df["y"] = ~Normal(level[df.county], 1)


@model
def soil(df, uranium):
    b = ~Normal()
    df["y"] = ~Normal(b * (uranium + 0)[df.county], 1)


@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        (lambda: table_slope(xr.Dataset({"x": GRID, "y": GRID.T})), "order of their dimensions"),
        (lambda: slope(GRID[:, 0], GRID), "pairs the dimension"),
        (lambda: slope(FRAME, FRAME[list("wvu")]), "different indexes"),
        (lambda: slope([ROWS, ROWS[::-1]], SQUARE[:2]), "x[0] and x[1]"),
        (lambda: slope(ROWS, [ROWS[::-1]] * 2), "x and y[0]"),
        (lambda: slope(ROWS, xr.DataArray(ROWS[::-1])), "different indexes"),
        (lambda: slope(ROWS) | {"y": ROWS.set_axis(list("abd"))}, "value given for y"),
        (lambda: slope(FRAME.u[::-1]) | {"y": FRAME.u}, "value given for y"),
        (lambda: slope(GRID) | {"y": GRID.T.rename(i="k")}, "pairs the dimension"),
        (lambda: soil(HOMES, ROWS[::-1]), "levels of df.county in another order"),
        (lambda: soil(HOMES[HOMES.county != "a"], ROWS), "are not those of uranium"),
        (lambda: homes(HOMES).fix(level={"d": 0.0}), "'d', which df.county lacks"),
    ],
)
def test_data_out_of_step_is_refused(make, phrase):
    with refused(phrase):
        VarInfo(make())


@pytest.mark.parametrize(
    ("bound", "count"),
    [
        (slope(ROWS) | {"y": ROWS[::-1]}, 3),
        (slope(ROWS, 0 * ROWS).condition(y=ROWS[::-1]), 3),
        (slope(xr.DataArray(ROWS)) | {"y": xr.DataArray(ROWS[::-1])}, 3),
        (slope(GRID) | {"y": GRID.T}, 9),
        (slope(FRAME) | {"y": FRAME[list("wvu")]}, 9),
        (slope([ROWS[:2], ROWS[1:]], [ROWS[:2], ROWS[1:]]), 4),
        (soil(HOMES, ROWS), 5),
        (homes(HOMES).fix(level=ROWS[::-1]), 5),
        (homes(HOMES).fix(level={"c": 3.0}).fix(level={"b": 2.0, "a": 1.0}), 5),
        (homes(HOMES[:3].set_index("county", drop=False)).fix(level=ROWS), 3),
    ],
)
def test_data_is_matched_by_label(bound, count):
    values = {"b": 1.0} if "b" in VarInfo(bound) else {}
    assert loglikelihood(bound, values) == pytest.approx(count * PERFECT)


def test_an_axis_that_the_model_adds_is_in_step():
    @model
    def columns(x, y):
        y = ~Normal(x[:, None] + np.arange(3), 1)

    assert loglikelihood(columns(GRID[:, 0], GRID), {}) == pytest.approx(9 * PERFECT)


def test_levels_are_not_rows():
    @model
    def unindexed(df):
        level = ~Normal().expand(levels(df.county))
        df["y"] = ~Normal(level, 1)

    with refused("pairs the levels of df.county with the rows", "effect[df.county]"):
        VarInfo(unindexed(HOMES[:3]))
    assert "level" in VarInfo(unindexed(HOMES[:3].sort_values("county")))


def test_coefficients_follow_the_columns():
    @model
    def plane(X, y):
        b = ~Normal().expand(3)
        y = ~Normal(X @ b, 1)

    with refused("different indexes"):
        VarInfo(plane(FRAME, ROWS.values).fix(b=pd.Series(1.0, list("wvu"))))


def test_coords_in_another_order_than_the_levels():
    def prior(labels):
        return sample(homes(HOMES), Prior(), 2, coords={"county": labels}).prior

    with refused("coords['county'] has the levels of df.county in another order"):
        prior(list("cab"))
    assert prior(list("ABC"))["level"].county.values.tolist() == list("ABC")
