"""Rows and groups of a frame mean inside a model what they mean in pandas."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ppl import LogDensity, ModelWarning, Normal, VarInfo, levels, model, observe, predict, sample
from tests.language.checks import refused

pytestmark = pytest.mark.filterwarnings("error::ppl.ModelWarning")

DOSES = pd.DataFrame(
    {
        "id": [7, 3, 7, 5, 3, 7],
        "name": ["cy", "al", "cy", "bo", "al", "cy"],
        "dose": [3.0, 1, 3, 2, 1, 3],
        "t": [2.0, 1, 1, 4, 3, 5],
        "y": [2.9, 1.1, 3.2, 2.0, 0.8, 3.1],
        "day": pd.date_range("2020", periods=6),
    },
    index=[10, 4, 2, 9, 1, 0],
)


@pytest.mark.parametrize(
    "look",
    [
        lambda df: df[df.id == 7].t,
        lambda df: df[df.name == "al"]["dose"].iloc[0],
        lambda df: df[df.id.isin([3, 5]) & (df.t > 1)][["t", "y"]].to_numpy(),
        lambda df: df[df.id == 7].sort_values("t").y.values,
        lambda df: [len(df[df.id == i]) for i in df.id.unique()],
        lambda df: df.loc[df.t > 2, "y"],
        lambda df: [df.loc[2, "t"], df.at[9, "t"], df.iloc[2].y, df.iloc[1, 3], df.loc[0]["t"]],
        lambda df: df.iloc[1:3].y,
        lambda df: df.loc[4:9, "dose":"y"].to_numpy(),
        lambda df: [row.dose * row.t for row in df.itertuples()],
        lambda df: [row["y"] + df.loc[i, "t"] for i, row in df.iterrows()],
        lambda df: [i + g.t.sum() for i, g in df.groupby("id")],
        lambda df: [g.t.std() for _, g in df[df.id != 5].groupby("name", sort=False)],
        lambda df: [i * d + len(g) for (i, d), g in df.groupby(["id", "dose"])],
        lambda df: [t.max() for _, t in df.groupby("name")["t"]],
        lambda df: df.groupby("name").t.mean(),
        lambda df: df.groupby("name").size(),
        lambda df: df.groupby("name").get_group("cy").t,
        lambda df: (2 * df.groupby("id").dose.first())[5],
        lambda df: df.groupby("id").t.last()[df.id],
        lambda df: df.t - df.groupby("id").t.transform("mean"),
        lambda df: df.groupby("id").ngroup(),
        lambda df: df.groupby("name").t.diff().fillna(0) + df.groupby("id").cumcount(),
        lambda df: df.groupby("name").apply(lambda g: (g.t * g.y).sum()),
        lambda df: [df.t.values[rows].sum() for rows in df.groupby("id").indices.values()],
        lambda df: [g.reset_index(drop=True).loc[0, "t"] for _, g in df.groupby("id")],
        lambda df: (lambda who: df.query("name == @who and t > 1").y)(df.name.iloc[0]),
        lambda df: df.sort_values(["name", "t"], ascending=[True, False]).drop_duplicates("id").t,
        lambda df: df[df.t.between(2, 4)].copy().y.shift(1).median(),
        lambda df: [t * y for t, y in df[["t", "y"]].itertuples(index=False)],
        lambda df: df[["name", "y"]].groupby("name").y.sum(),
        lambda df: df.name.map({"al": 1.0, "bo": 2.0, "cy": 3.0}),
    ],
)
def test_it_gives_what_pandas_gives(look):
    seen = []

    @model
    def looking(df):
        x = ~Normal()
        seen.append(np.array(look(df)))

    VarInfo(looking(DOSES))
    np.testing.assert_allclose(seen[0], look(DOSES))


@model
def by_groups(df):
    gain = ~Normal(0, 9).expand(levels(df.name))
    for name, group in df.groupby("name"):
        observe(Normal(gain[name] * group.dose.iloc[0], 0.1), group.y)


@model
def by_masks(df):
    gain = ~Normal(0, 9).expand(levels(df.name))
    for name in df.name.unique():
        df.loc[df.name == name, "y"] = ~Normal(gain[name] * df[df.name == name].dose, 0.1)


@model
def by_rows(df):
    gain = ~Normal(0, 9).expand(levels(df.name))
    for row in df.itertuples():
        observe(Normal(gain[row.name] * row.dose, 0.1), row.y)


@model
def by_summaries(df):
    gain = ~Normal(0, 9).expand(levels(df.name))
    df["mean"] = gain[df.name] * df.dose
    df["y"] = ~Normal(df.groupby("name")["mean"].mean()[df.name], 0.1)


@pytest.mark.parametrize("function", [by_groups, by_masks, by_rows, by_summaries])
def test_a_model_of_subjects_compiles(function):
    gain = np.array([0.9, 1.0, 1.2])
    means = gain[[2, 0, 2, 1, 0, 2]] * DOSES.dose
    expected = stats.norm.logpdf(DOSES.y, means, 0.1).sum() + stats.norm.logpdf(gain, 0, 9).sum()
    density = LogDensity(function(DOSES), "compiled")
    assert density.value_and_grad(gain)[0] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
def test_new_rows_of_one_subject_are_predicted_as_that_subject():
    trace = sample(by_masks(DOSES), draws=100, chains=1, seed=1, progress=False)
    new = pd.DataFrame({"name": ["cy"], "dose": [30.0]})
    for function in (by_masks, by_summaries):
        found = predict(function(new), trace, seed=1).predictions["df.y"].mean()
        assert found == pytest.approx(30.67, abs=0.3)


def test_what_pandas_would_get_wrong_in_silence():
    @model
    def by_position(df):
        gain = ~Normal().expand(levels(df.name))
        for number, (_, group) in enumerate(df.groupby("name", sort=False)):
            observe(Normal(gain[number]), group.y)

    @model
    def by_index(df):
        for row in df.itertuples():
            df.y[row.Index] = ~Normal(row.dose)

    with pytest.warns(ModelWarning, match="enumerate numbers these groups otherwise"):
        VarInfo(by_position(DOSES))
    with pytest.warns(ModelWarning, match="leaves out 1 row"):
        VarInfo(by_groups(DOSES.assign(name=DOSES.name.where(DOSES.t < 5))))
    with refused("does not count from 0", "reset_index"):
        VarInfo(by_index(DOSES))
    assert VarInfo(by_index(DOSES.reset_index()))["df.y"].observed
