"""`condition`, `|` and `fix`, on whole variables and on elements."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ppl import (
    Bernoulli,
    Dirichlet,
    LogDensity,
    Normal,
    Uniform,
    VarInfo,
    deterministic,
    logdensity,
    loglikelihood,
    logprior,
    model,
    value_and_grad,
)
from tests.language.checks import BACKENDS, assert_density, refused

normal = stats.norm.logpdf


@model
def whole():
    mu = ~Normal()
    x = ~Normal(mu, 1).expand(2)
    seen = deterministic(x)


@model
def by_element():
    mu = ~Normal()
    x = np.zeros(2)
    for i in range(2):
        x[i] = ~Normal(mu, 1)
    seen = deterministic(x)


either_spelling = pytest.mark.parametrize("pair", [whole, by_element])


@pytest.mark.parametrize("ad", BACKENDS)
def test_conditioning_on_a_boolean_keeps_its_gradient(ad):
    @model
    def coin():
        p = ~Uniform()
        x = ~Bernoulli(p)

    conditioned = coin() | {"x": True}
    value, slope = value_and_grad(lambda p: logdensity(conditioned, {"p": p}), ad=ad)(0.2)
    assert value == pytest.approx(-1.6094379124341003, rel=1e-14)
    assert slope == pytest.approx(5.0, rel=1e-7)


@either_spelling
def test_conditioning_makes_a_new_model(pair):
    original = pair()
    conditioned = original.condition(x=[4, 5])
    assert loglikelihood(conditioned, {"mu": 1}) == pytest.approx(normal([4, 5], 1).sum())
    assert VarInfo(conditioned)["x"].observed and not VarInfo(original)["x"].observed


@either_spelling
def test_conditioning_one_element(pair):
    conditioned = pair() | {"x[0]": 4}
    assert_density(conditioned, lambda v: normal(v[0]) + normal([4, v[1]], v[0]).sum(), 2)
    values = {"mu": 1, "x": [4, 2]}
    assert loglikelihood(conditioned, values) == pytest.approx(normal(4, 1))
    assert logprior(conditioned, values) == pytest.approx(normal(1) + normal(2, 1))
    assert LogDensity(conditioned).constrain([1, 2])["x"].tolist() == [4, 2]


@either_spelling
def test_fixing_every_element(pair):
    fixed = pair().fix(**{"x[0]": 4}).fix({"x[1]": 5})
    assert list(VarInfo(fixed)) == ["mu"]
    assert logdensity(fixed, {"mu": 1}) == pytest.approx(normal(1))
    assert LogDensity(fixed)._draws(np.zeros((1, 1)))["seen"].tolist() == [[4, 5]]


@either_spelling
def test_fixing_one_element(pair):
    assert_density(pair().fix({"x[-1]": 5}), lambda v: normal(v[0]) + normal(v[1], v[0]), 2)


@either_spelling
def test_the_later_value_wins(pair):
    bound = pair().condition(x=[4, 5]).fix({"x[:1]": 0})
    assert loglikelihood(bound, {"mu": 1}) == pytest.approx(normal(5, 1))


@either_spelling
@pytest.mark.parametrize("key", ["z", "x[2]", "mu[0]", "x[0, 0]", "seen"])
def test_a_key_that_matches_nothing_is_an_error(pair, key):
    for bound in (pair() | {key: 1.0}, pair().fix({key: 1.0})):
        with refused(key):
            VarInfo(bound)


@either_spelling
def test_a_value_is_not_broadcast_up(pair):
    with refused("(2,)", "()"):
        VarInfo(pair() | {"x": 1.0})


def test_conditioning_replaces_or_supplies_an_argument():
    @model
    def mean(y=None):
        mu = ~Normal()
        y = ~Normal(mu, 1)

    for bound in (mean(), mean([7.0, 8.0, 9.0]), mean([7.0])):
        assert loglikelihood(bound | {"y": [1, 2, 3]}, {"mu": 0}) == normal([1, 2, 3]).sum()


def test_conditioning_reaches_into_submodels():
    @model
    def outer():
        a = ~whole().condition(mu=1.0, x=[0, 0])

    assert logdensity(outer() | {"a.mu": 2.0}, {}) == pytest.approx(3 * normal(2))


def test_part_of_one_constrained_draw_is_refused():
    @model
    def shares():
        p = ~Dirichlet(np.ones(3))

    with refused("part of it cannot be fixed", at=(shares, "~Dirichlet")):
        VarInfo(shares().fix({"p[0]": 0.5}))
    with refused("known only in part", at=(shares, "~Dirichlet")):
        VarInfo(shares() | {"p[0]": 0.5})


def test_values_may_be_a_pandas_row_or_frame_but_the_model_must_be_called():
    @model
    def one():
        x = ~Normal(0, 1)

    assert logdensity(one().fix(pd.Series({"x": 1.0})), {}) == 0
    assert VarInfo(one() | pd.DataFrame({"x": [1.0, 2.0]}))["x"].value.tolist() == [1, 2]
    with refused("has not been called"):
        one.condition(x=1.0)
