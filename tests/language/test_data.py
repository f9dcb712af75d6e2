"""Data as people hold it gives the result of a float64 array, and is never written to."""

import copy
import datetime
import tracemalloc
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from ppl import (
    LogDensity,
    ModelWarning,
    Normal,
    PoissonLog,
    VarInfo,
    deterministic,
    logdensity,
    loglikelihood,
    model,
)
from tests.language.checks import assert_density, refused

normal = stats.norm.logpdf
X = np.array([0.0, 1.0, 1.0, 0.0])
K = np.array([1.0, 0.0, 1.0, 1.0])
LABELS = [7, 5, 3, 1]


def polars():
    return pytest.importorskip("polars")


def read_only(values):
    return np.broadcast_to(values, values.shape)


FORMS = {
    "list": list,
    "tuple": lambda v: tuple(map(int, v)),
    "bool": lambda v: v.astype(bool),
    "uint8": lambda v: v.astype(np.uint8),
    "float32": lambda v: v.astype(np.float32),
    "big-endian": lambda v: v.astype(">f8"),
    "object": lambda v: v.astype(object),
    "strided": lambda v: np.repeat(v[::-1], 2)[::-2],
    "read-only": read_only,
    "masked": lambda v: np.ma.array(v, mask=False),
    "Series": lambda v: pd.Series(v, index=LABELS),
    "Int8": lambda v: pd.Series(v, index=list("abcd"), dtype="Int8"),
    "boolean": lambda v: pd.Series(v.astype(bool), dtype="boolean"),
    "Categorical": lambda v: pd.Categorical(np.where(v, "yes", "no")),
    "polars": lambda v: polars().Series(v),
    "xarray": lambda v: xr.DataArray(v, coords={"row": LABELS}),
}
FRAMES = {
    "dict": dict,
    "pandas": lambda columns: pd.DataFrame(columns, index=LABELS),
    "polars": lambda columns: polars().DataFrame(columns),
    "xarray": lambda columns: xr.Dataset({name: ("row", v) for name, v in columns.items()}),
}


def regression(x):
    return normal(x[0]) + stats.poisson.logpmf(K, np.exp(x[0] * (X - 3) / 7)).sum()


@model
def counts(x, k):
    slope = ~Normal()
    k[0] = ~PoissonLog(slope * (x[0] - 3) / 7)
    k[1:] = ~PoissonLog(slope * (x[1:] - 3) / 7)


@pytest.mark.parametrize("form", FORMS)
def test_vectors(form):
    density = LogDensity(counts(FORMS[form](X), FORMS[form](K)), "reverse")
    assert density.value_and_grad([0.3])[0] == pytest.approx(regression([0.3]), rel=1e-14)


@pytest.mark.parametrize("form", FRAMES)
def test_a_frame_whose_columns_the_model_picks(form):
    @model
    def picking(data):
        slope = ~Normal()
        data["k"] = ~PoissonLog(slope * (data["x"] - 3) / 7)

    bound = picking(FRAMES[form]({"x": X.astype(np.float32), "k": K}))
    assert list(VarInfo(bound)) == ["slope", "data.k"]
    assert_density(bound, regression, 1)


@pytest.mark.parametrize("form", ["pandas", "polars"])
def test_a_frame_as_a_matrix(form):
    @model
    def matrix(design, y):
        b = ~Normal().expand(design.shape[1])
        centred = design - design.mean(axis=0)
        y = ~Normal(centred @ b + design.dot(b) + design[:, 0] * b[0] + design[1] @ b, 1)

    def expected(b):
        a = np.column_stack([X, K])
        mean = (2 * a - a.mean(axis=0)) @ b + X * b[0] + a[1] @ b
        return normal(b).sum() + normal(K, mean).sum()

    assert_density(matrix(FRAMES[form]({"x": X, "k": K.astype(int)}), K), expected, 2)


def test_a_frame_keeps_its_familiar_spellings():
    @model
    def familiar(df):
        b = ~Normal().expand(2)
        df["z"] = df.x.values + df["x"].to_numpy()
        for i in range(len(df)):
            df.k[i] = ~Normal(df[["x", "z"]].values[i] @ b + b[df.group[i]], 1)

    def expected(b):
        return normal(b).sum() + normal(K, X * (b[0] + 2 * b[1]) + b[[1, 0, 0, 1]]).sum()

    group = pd.Categorical(list("baab"))
    df = pd.DataFrame({"x": X, "k": K, "group": group, "note": list("wxyz")}, index=LABELS)
    assert_density(familiar(df), expected, 2)
    assert "z" not in df


def test_what_a_frame_cannot_mean_is_refused():
    @model
    def using(df, pick):
        y = ~Normal(pick(df), 1)

    df = pd.DataFrame({"x": X, "note": list("wxyz")})
    with refused("df['note'][0] is 'w'"):
        VarInfo(using(df, lambda df: df.note))
    with refused("no column 'age'"):
        VarInfo(using(df, lambda df: df["age"]))
    with refused("df.mean(axis=0)"):
        VarInfo(using(df, lambda df: df.mean()))
    with refused("df[1] is ambiguous", "df[:, 1] or df[1, :]"):
        VarInfo(using(pd.DataFrame(np.eye(2)), lambda df: df[1]))


def test_a_list_of_records():
    @model
    def rows(data):
        for i in range(len(data)):
            data[i]["k"] = ~Normal(data[i]["x"], 1)

    bound = rows([{"x": x, "k": k} for x, k in zip(X, K, strict=True)])
    assert loglikelihood(bound, {}) == pytest.approx(normal(K, X).sum())


def test_ragged_lists_and_named_tuples():
    @model
    def groups(y, prior):
        mu = ~Normal(prior.loc, prior.scale)
        for g in range(len(y)):
            y[g] = ~Normal(mu[g], 1)

    bound = groups([[1, 2, 3], (4,)], namedtuple("Prior", "loc scale")([0, 0], 2))
    assert list(VarInfo(bound)) == ["mu", "y[0]", "y[1]"]
    assert loglikelihood(bound, {"mu": [1, 3]}) == pytest.approx(normal([0, 1, 2, 1]).sum())


@pytest.mark.parametrize(
    "x",
    [
        ["1", "2"],
        np.array(["a", "b"]),
        [1.0, "b"],
        pd.Series(["a", "b"]),
        pd.Series(pd.to_datetime(["2020-01-01", "2020-01-02"])),
        np.array(["2020-01-01"], "datetime64[ns]"),
        [datetime.date(2020, 1, 1)],
        datetime.date(2020, 1, 1),
        [1j],
    ],
)
def test_text_and_dates_name_the_argument(x):
    with refused("x must hold numbers"):
        VarInfo(counts(x, K))


def test_a_string_may_be_an_option_but_not_data():
    @model
    def linked(link, x, y):
        y = ~Normal(np.exp(x) if link == "log" else x, 1)

    assert logdensity(linked("log", 0.0, 1.0), {}) == pytest.approx(normal(0))
    with refused("y must hold numbers"):
        VarInfo(linked("log", 0.0, "1.0"))
    with refused("x is text"):
        VarInfo(linked("log", "0", 1.0))


def test_series_whose_indexes_differ_are_refused():
    x, k = pd.Series(X, index=LABELS), pd.Series(K, index=LABELS)
    with refused("x and k", "different indexes"):
        counts(x, k.sort_index())
    with refused("x and k", "different indexes"):
        counts(x.to_frame(), k.sort_index())
    assert list(counts(x, k)._rows()["k"]) == LABELS


def test_xarrays_that_would_be_aligned_are_refused():
    x, k = (xr.DataArray(v, coords={"row": LABELS}) for v in (X, K))
    counts(x, k)
    with refused("x and k differ"):
        counts(x, k.sortby("row"))
    square = xr.DataArray(np.eye(2), dims=("i", "j"))
    with refused("('i', 'j') and ('j', 'i')"):
        counts(square, square.T)


def test_binding_copies():
    x = X.copy()
    bound = counts(x, K)
    x[:] = 9
    assert logdensity(bound, {"slope": 0.3}) == pytest.approx(regression([0.3]))


def test_a_model_may_write_into_its_arguments():
    @model
    def writing(x, index, sizes, y):
        x -= x.mean()
        index -= 1
        sizes["n"] += 1
        b = ~Normal().expand(sizes["n"])
        x[0] = b[0]
        y = ~Normal(x * b[index], 1)

    def expected(b):
        return normal(b).sum() + normal(K, [b[0], 0.5, 0.5, -0.5] * b[[0, 1, 1, 0]]).sum()

    x, index, sizes = X.copy(), np.array([1, 2, 2, 1]), {"n": 1}
    assert_density(writing(x, index, sizes, K), expected, 2)
    assert (x.tolist(), index.tolist(), sizes) == (X.tolist(), [1, 2, 2, 1], {"n": 1})


def test_a_copied_model_still_starts_each_run_afresh():
    @model
    def shifting(y):
        y += 1
        y = ~Normal()

    assert logdensity(copy.deepcopy(shifting(K)), {}) == pytest.approx(normal(K + 1).sum())


def test_runs_do_not_copy_large_data():
    @model
    def wide(design, y):
        b = ~Normal().expand(100)
        y = ~Normal(design @ b, 1)

    design = np.ones((10_000, 100))
    bound = wide(design, np.zeros(10_000))
    tracemalloc.start()
    logdensity(bound, {"b": np.zeros(100)})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < design.nbytes / 2


def test_a_negative_index_into_a_latent_warns(recwarn):
    @model
    def grouped(group, y):
        raw = ~Normal().expand(2)
        effect = 2 * raw
        y = ~Normal(effect[group] + effect[-1], 1)

    @model
    def looked_up(group, table, y):
        mu = ~Normal()
        y = ~Normal(mu + table[group], 1)

    VarInfo(grouped([0, 1], [0, 0]))
    VarInfo(looked_up([0, -1], X, [0, 0]))
    assert not recwarn
    with pytest.warns(ModelWarning, match=r"group\[1\] is -1.*effect\[group\]"):
        VarInfo(grouped([0, -1], [0, 0]))


def test_unsigned_integers_too_large_to_be_signed_do_not_wrap():
    @model
    def scaled(x):
        t = deterministic(x / 2**63)

    x = np.array([0, 3 * 2**62], np.uint64)
    for held in (x, pd.Series(x), x.tolist()):
        assert VarInfo(scaled(held))._layout.variables["t"].value.tolist() == [0, 1.5]
