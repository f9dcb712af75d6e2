"""Loops over the subjects of a frame are traced once for each size of subject."""

import numpy as np
import pandas as pd
import pytest

from ppl import LogDensity, Normal, factor, model
from ppl.compiler import record


def visits(subjects):
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(subjects), 2 + np.arange(subjects) % 2))
    return pd.DataFrame({"id": ids, "name": [f"s{i}" for i in ids], "t": rng.random(len(ids))})


def by_groups(df, x):
    total = 0.0
    for i, rows in df.groupby("id"):
        for row in rows.itertuples():
            total += np.sin(x * i + row.t * row.Index) * rows.t.iloc[0]
    return total


def by_names(df, x):
    total = 0.0
    for _, t in df.groupby("name", sort=False).t:
        total += np.sin(x * t.values[-1]) * len(t)
    return total


def by_masks(df, x):
    fitted = np.zeros(len(df))
    for i in range(df.id.max() + 1):
        fitted[df.id == i] = np.cumsum(np.sin(x * df[df.id == i].t)) + df.t[df.id == i].max()
    return fitted @ np.arange(len(df))


def spreads(df, x):
    total = 0.0
    for _, rows in df.groupby("id"):
        total += np.sin(x * rows.t.std())
    return total


@model
def summed(df, f):
    x = ~Normal(0, 1)
    factor(f(df, x))


@pytest.mark.parametrize("f", [by_groups, by_names, by_masks, spreads])
def test_a_loop_over_subjects_gives_what_pandas_gives(f):
    def operations(subjects):
        density, x = LogDensity(summed(df := visits(subjects), f), ad="compiled"), np.array([0.3])
        assert density.value_and_grad(x)[0] == pytest.approx(f(df, 0.3) + Normal(0, 1).logpdf(0.3))
        return len(record(lambda x: [density._evaluate(x)[0]], [x]).nodes)

    assert (operations(20) == operations(40)) == (f is not spreads)
