"""Habits from Stan, PyMC and pandas get an error with a way out, and never another model."""

import numpy as np
import pandas as pd
import pytest

from ppl import (
    Beta,
    Gamma,
    MvNormal,
    NegativeBinomial,
    Normal,
    VarInfo,
    deterministic,
    logdensity,
    model,
    truncated,
)
from tests.language.checks import refused

FRAME = pd.DataFrame(
    {"x": [1.0, np.nan, -1.0], "y": [0.5, 0.2, 0.1], "g": pd.Categorical(["a", "b", "a"])}
)


@model
def calling(df, slip):
    value = slip(df)


@pytest.mark.parametrize(
    ("slip", "phrases"),
    [
        (lambda df: Normal(mu=0, sigma=1), ["'mu'", "Normal(loc=0.0, scale=1.0)"]),
        (lambda df: MvNormal(mu=df.y, cov=np.eye(3)), ["'mu'", "MvNormal(loc, cov"]),
        (lambda df: Normal("x", 0, 1), ["text 'x'", "name from the assignment"]),
        (lambda df: Normal("x", 1), ["text 'x'", "name from the assignment"]),
        (lambda df: deterministic("t", 1.0), ["text 't'", "t = deterministic(e)"]),
        (lambda df: Normal(0, 1, shape=3), ["expand"]),
        (lambda df: Gamma(2, 1, shape=3), ["expand"]),
        (lambda df: Gamma(alpha=2, beta=1), ["write rate="]),
        (lambda df: Normal(0, 1, observed=df.y), ["argument of the model"]),
        (lambda df: NegativeBinomial(3, 0.5), ["mean=None, dispersion=None"]),
        (lambda df: Beta(1), ["'beta'"]),
        (lambda df: truncated(Normal, 0), ["needs a distribution"]),
        (lambda df: Normal(Normal(0, 1), 1), ["with the tilde"]),
        (lambda df: Normal(0, 1).expand(3)[0], ["x = ~D"]),
        (lambda df: Normal(0, 1).log_prob(df.y), ["logpdf"]),
        (lambda df: ~[Normal(0, 1)], ["arraydist"]),
        (lambda df: df.y ^ 2, ["**"]),
        (lambda df: df.g.str.upper(), ["Leave out .str"]),
        (lambda df: df.g.cat.codes == "a", ["text 'a'", "never match"]),
        (lambda df: [g in {"a", "c"} for g in df.g], ["text 'a'", "never match"]),
        (lambda df: np.isin(df.y, ["a"]), ["text 'a'", "never match"]),
        (lambda df: df.x > 0, ["df.x[1] is missing"]),
        (lambda df: df.y > df.x.mean(), ["df.x[1] is missing"]),
        (lambda df: np.digitize(df.x, [0, 1]), ["df.x[1] is missing"]),
        (lambda df: np.greater(df.x, 0), ["df.x[1] is missing"]),
        (lambda df: np.array([max(0, x) for x in df.x]), ["df.x[1] is missing"]),
        (lambda df: np.where(df.x, 1.0, 0.0), ["df.x[1] is missing"]),
        (lambda df: (2 * df.x).astype(bool), ["df.x[1] is missing"]),
    ],
)
def test_a_slip_is_explained_at_its_line(slip, phrases):
    with refused(*phrases, f"line {slip.__code__.co_firstlineno}:"):
        VarInfo(calling(FRAME, slip))


@pytest.mark.parametrize("data", [FRAME, {"y": [0.5, 0.2]}])
def test_a_forgotten_tilde_on_a_column(data):
    @model
    def forgetful(df):
        df["y"] = Normal(0, 1)

    with refused("observes nothing", "df['y'] = ~", at=(forgetful, "= Normal")):
        VarInfo(forgetful(data))


def test_options_may_be_text_or_numbers_and_priors_may_be_replaced():
    @model
    def flexible(scale, priors):
        priors["mu"] = Normal(0, 1 if scale == "auto" else scale)
        mu = ~priors["mu"]

    for scale in ("auto", 1, np.float64(1)):
        assert logdensity(flexible(scale, {}), {"mu": 0.0}) == Normal(0, 1).logpdf(0)


@pytest.mark.filterwarnings("ignore:y has 1 missing")
def test_a_parameters_nan_is_not_blamed_on_a_missing_observation():
    @model
    def rooted(y):
        z = ~Normal(0, 1)
        shift = 1.0 if np.sqrt(-1 - z**2) > 0 else 0.0
        y = ~Normal(shift, 1)

    assert VarInfo(rooted([1.0, np.nan]))["y"].observed
