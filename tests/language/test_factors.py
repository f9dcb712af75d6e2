"""Text and Categoricals index, compare with their labels, and never pass for numbers unseen."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from ppl import (
    Bernoulli,
    Categorical,
    Dirichlet,
    LogDensity,
    ModelWarning,
    Normal,
    OrderedLogistic,
    Poisson,
    Prior,
    VarInfo,
    ZeroSumNormal,
    deterministic,
    levels,
    logdensity,
    loglikelihood,
    model,
    observe,
    sample,
)
from tests.language.checks import assert_density, refused

pytestmark = pytest.mark.filterwarnings("error::ppl.ModelWarning")

SITES = ["west", "east", "north", "east"]
CODES = [2, 0, 1, 0]
Y = np.array([1.0, -0.5, 0.3, 0.2])
normal = stats.norm.logpdf


def polars():
    return pytest.importorskip("polars")


HOLDERS = {
    "list": list,
    "array": np.array,
    "Series": pd.Series,
    "object": lambda v: pd.Series(v, dtype=object),
    "string": lambda v: pd.Series(v, dtype="string"),
    "Categorical": pd.Categorical,
    "category": lambda v: pd.Series(v, dtype="category"),
    "polars": lambda v: polars().Series(v),
    "polars Categorical": lambda v: polars().Series(v, dtype=polars().Categorical),
    "xarray": xr.DataArray,
}


@model
def by_site(site, y):
    level = ~Normal().expand(levels(site))
    y = ~Normal(level[site] + (site == "west"), 1)


@model
def by_site_in_a_loop(site, y):
    level = np.zeros(levels(site))
    for j in range(levels(site)):
        level[j] = ~Normal()
    for i, own in enumerate(site):
        y[i] = ~Normal(level[own] + (1 if own in ("west",) else 0), 1)


def expected(x):
    return normal(x).sum() + normal(Y, x[CODES] + [1, 0, 0, 0]).sum()


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_text_is_a_factor_however_it_is_held(hold):
    x = np.array([0.1, -0.7, 0.4])
    assert logdensity(by_site(hold(SITES), Y), {"level": x}) == pytest.approx(expected(x))


@pytest.mark.parametrize("function", [by_site, by_site_in_a_loop])
def test_every_backend_follows_a_factor(function):
    assert_density(function(SITES, Y), expected, 3)


def seen(look, **columns):
    found = []

    @model
    def looking(df):
        found.append(look(df))

    VarInfo(looking(pd.DataFrame(columns)))
    return np.asarray(found[0]).tolist()


GRADES = pd.Categorical(["low", "high", "mid", "low"], ["low", "mid", "high"], ordered=True)


@pytest.mark.parametrize("hold", [list, pd.Categorical])
@pytest.mark.parametrize(
    ("look", "result"),
    [
        (lambda df: df.site != "east", [True, False, True, False]),
        (lambda df: df.site.isin(["west", "north"]), [True, False, True, False]),
        (lambda df: np.isin(df.site, ["east"]), [False, True, False, True]),
        (lambda df: df.site == df.other, [True, False, False, False]),
        (lambda df: df.site[1:] == "north", [False, True, False]),
        (lambda df: df.grade >= "mid", [False, True, True, False]),
        (lambda df: df.site[:, None] == np.arange(3), np.eye(3, dtype=bool)[CODES].tolist()),
        (lambda df: np.eye(3)[df.site], np.eye(3)[CODES].tolist()),
        (lambda df: np.bincount(df.site, df.y), [-0.3, 0.3, 1.0]),
        (lambda df: np.take([5, 6, 7], df.site), [7, 5, 6, 5]),
        (lambda df: np.repeat(df.site, 2)[:3] == "west", [True, True, False]),
        (lambda df: [df.site.max() + 1, df.site.nunique(), len(np.unique(df.site))], [3, 3, 3]),
        (lambda df: [[5, 6, 7][site] for site in df.site.unique()], [7, 5, 6]),
        (lambda df: 2 * df.site.cat.codes, [4, 0, 2, 0]),
        (lambda df: df.y[df.site.values == "east"], [-0.5, 0.2]),
        (lambda df: levels(df.site) * 2, 6),
    ],
)
def test_what_a_factor_does(hold, look, result):
    other = ["west", "west", "south", "west"]
    assert seen(look, site=hold(SITES), other=other, grade=GRADES, y=Y) == result


def test_text_is_a_key_and_part_of_a_name():
    sizes = {"east": 1, "north": 2, "west": 3}
    assert seen(lambda df: [sizes[site] for site in df.site], site=SITES) == [3, 1, 2, 1]
    assert seen(lambda df: f"at {df.site[0]}", site=SITES) == "at west"


USES = [
    lambda df: 2.0 * df.x,
    lambda df: np.log(df.x),
    lambda df: df.x.mean(),
    lambda df: df.x.astype(float),
    lambda df: np.asarray(df.x, float),
    lambda df: np.column_stack([df.y, df.x]),
    lambda df: np.dot(df.y, df.x),
    lambda df: df[["y", "x"]] @ np.ones(2),
    lambda df: df @ np.ones(2),
    lambda df: df.x > 1,
    lambda df: Normal(df.x, 1),
    lambda df: Normal(df.x[0], 1),
    lambda df: [0.5 * x for x in df.x],
    lambda df: observe(Poisson(3), df.x),
]


@pytest.mark.parametrize("use", USES)
def test_arithmetic_on_text_names_the_first_cell_that_is_no_number(use):
    with refused("df.x must hold numbers", "'1,5', which is no number", "pd.to_numeric"):
        seen(use, x=["2.5", "1,5", "3", "n.a."], y=Y)
    with refused("df.x must hold numbers", "as an index"):
        seen(use, x=SITES, y=Y)


@pytest.mark.parametrize(
    "use",
    [lambda df: np.array(df.x), lambda df: df.x.max(), lambda df: Y[df.x], lambda df: df.x == 2],
)
def test_numbers_read_as_text_never_become_codes(use):
    with refused("df['x'][1] is '1,5'", "levels(df.x)"):
        seen(use, x=["2", "1,5", "3", "2"])


def test_a_branch_that_the_first_run_does_not_take_is_checked_too():
    @model
    def narrow(dose, y):
        effect = ~Normal()
        y = ~Normal(effect * dose if 7 < effect < 7.1 else effect * np.ones(4), 1)

    with refused("dose must hold numbers", "'west'"):
        LogDensity(narrow(SITES, Y))
    with pytest.warns(ModelWarning, match="dose is a Categorical") as caught:
        LogDensity(narrow(pd.Categorical([10, 20, 30, 10]), Y))
    assert len(caught) == 1


def test_numbers_as_text_may_name_groups():
    assert seen(lambda df: np.arange(levels(df.x))[df.x], x=["007", "12", "007"]) == [0, 1, 0]


@pytest.mark.parametrize("use", USES)
def test_arithmetic_on_a_categorical_warns(use):
    with pytest.warns(ModelWarning, match="df.x is a Categorical.*0 for 10, 1 for 20"):
        seen(lambda df: [use(df), 0][1], x=pd.Categorical([10, 20, 40, 10]), y=Y)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, "", " "])
def test_a_missing_level_is_named(gap):
    with refused("site[1] is a missing level", "dropna"):
        VarInfo(by_site(pd.Series(["west", gap, "east", "east"]), Y))
    with refused("df.site[1] is missing"):
        seen(lambda df: df.site == "west", site=["west", gap])
    assert seen(lambda df: Y[df.site[df.site.notna()]], site=["b", gap, "a"]) == [-0.5, 1.0]


@pytest.mark.parametrize("twin", ["West", "west ", "w est", "west.", "ｗest", "west\u00a0"])
def test_levels_that_are_spelled_almost_alike(twin):
    with pytest.warns(ModelWarning, match="differ only in case, spaces"):
        VarInfo(by_site(["west", twin, "east", "east"], Y))


def test_a_label_that_is_no_level_and_numbers_that_are_no_factor():
    with pytest.warns(ModelWarning, match="'west' is no level of site"):
        VarInfo(by_site(list("abab"), Y))
    with refused("levels needs text or a Categorical", '.astype("category")'):
        VarInfo(by_site(CODES, Y))
    with refused("have no order"):
        seen(lambda df: df.site < "north", site=SITES)


def test_a_factor_as_a_response():
    @model
    def choice(df):
        p = ~Dirichlet(np.ones(levels(df.site)))
        df["site"] = ~Categorical(p)
        df["y"] = ~Normal(1.0 * (df.site == "west"), 1e-3)

    bound = choice(pd.DataFrame({"site": SITES, "y": [1.0, 0, 0, 0]}))
    p = np.array([0.2, 0.3, 0.5])
    wanted = np.log(p[CODES]).sum() + 4 * normal(0, 0, 1e-3)
    assert loglikelihood(bound, {"p": p}) == pytest.approx(wanted)
    prior = sample(bound, Prior(), 20, seed=1)
    drawn = prior.prior_predictive
    assert np.array_equal(drawn["df.y"].round(), drawn["df.site"].values == 2)
    assert prior.prior["p"].dims[-1] == "site"


def test_doubtful_responses():
    @model
    def responding(distribution, y):
        y = ~distribution

    rating = OrderedLogistic(0.0, [-1.0, 1.0])
    VarInfo(responding(rating, GRADES))
    with pytest.warns(ModelWarning, match="no order.*'high' < 'low' < 'mid'"):
        VarInfo(responding(rating, list(GRADES)))
    with pytest.warns(ModelWarning, match="y has 1 level"):
        VarInfo(responding(Bernoulli(0.5), ["yes", "yes"]))


def test_levels_name_the_axes_that_they_size_and_those_computed_from_them():
    @model
    def effects(site):
        raw = ~ZeroSumNormal(levels(site))
        return 2 * raw

    @model
    def crossed(df):
        z = ~Normal(np.zeros(3), 1).expand(levels(df.site))
        pairs = ~Normal().expand(levels(df.site), levels(df.site))
        site = ~Normal(z, 1)
        df["y"] = ~Normal(site[df.site], 1)
        own = ~effects(df.grade)
        scaled = deterministic(np.exp(1 - 2 * z))
        row = deterministic((np.ones((2, 3)) @ pairs).T[:, 0])
        ranked = deterministic(np.sort(z))
        backwards = deterministic(z[::-1])

    prior = sample(
        crossed(pd.DataFrame({"site": SITES, "grade": GRADES, "y": Y})), Prior(), 2
    ).prior
    assert {name: draws.dims[2:] for name, draws in prior.data_vars.items()} == {
        "z": ("site_level",),
        "pairs": ("site_level", "site_level_2"),
        "site": ("site_level",),
        "own.raw": ("grade",),
        "scaled": ("site_level",),
        "row": ("site_level",),
        "ranked": ("ranked_dim_0",),
        "backwards": ("backwards_dim_0",),
    }
    assert prior["site_level"].values.tolist() == ["east", "north", "west"]
    assert prior["grade"].values.tolist() == ["low", "mid", "high"]


GAMES = pd.DataFrame({"home": list("bcd"), "away": list("abc"), "gap": [1.0, 0.0, -1.0]})


def test_factors_that_index_one_axis_share_their_levels():
    @model
    def league(df):
        raw = ~Normal().expand(levels(df.home))
        skill = 2 * raw
        df["gap"] = ~Normal(skill[df.home] - skill[df.away], 1)

    raw = pd.Series({"a": 0.1, "b": 0.4, "c": -0.3, "d": 0.9})
    gaps = 2 * (raw[GAMES.home].values - raw[GAMES.away].values)
    assert loglikelihood(league(GAMES), {"raw": raw}) == pytest.approx(
        normal(GAMES.gap, gaps).sum()
    )
    assert LogDensity(league(GAMES), "compiled").dim == 4
    with refused("df.away indexes skill", "not those of df.home"):
        VarInfo(league(GAMES.assign(away=list("xyz"))))


def test_factors_that_index_one_unlabelled_axis_warn():
    @model
    def league(df):
        skill = ~Normal().expand(4)
        df["gap"] = ~Normal(skill[df.home] - skill[df.away], 1)

    with pytest.warns(ModelWarning, match="df.home and df.away both index skill"):
        VarInfo(league(GAMES))
