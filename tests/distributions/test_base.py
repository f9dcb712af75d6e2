"""Construction, conversion, messages, and values that other libraries get wrong."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import distributions as d
from distributions import base

pytestmark = pytest.mark.filterwarnings("error:::distributions")


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (lambda: d.truncated(d.Normal(0, 1), 40, 42).logpdf(40.5), -16.43549651945),
        (lambda: d.truncated(d.Normal(0, 1), 40, 42).mean(), 40.02496884721),
        (lambda: d.truncated(d.Normal(0.5, 1), lower=0).logpdf(1), -0.674992117916),
        (lambda: d.truncated(d.Normal(0, 1e20), -1, 1).logpdf(0.3), -np.log(2)),
        (lambda: d.Normal(0, 1).logsf(10), -53.23128515051),
        (lambda: d.Normal(0, 1).logcdf(-45), -1017.226094242),
        (lambda: d.Beta(1, 5).logpdf(0), 1.609437912434),
        (lambda: d.Beta(5, 1).logpdf(1), 1.609437912434),
        (lambda: d.Beta(2, 5).logpdf(0), -np.inf),
        (lambda: d.Gamma(1, 2).logpdf(0), -np.log(2)),
        (lambda: d.Gamma(0.5).logpdf(0), np.inf),
        (lambda: d.Weibull(1, 2).logpdf(0), -np.log(2)),
        (lambda: d.Kumaraswamy(3, 1).logpdf(1), np.log(3)),
        (lambda: d.GeneralizedPareto(0, 2, -1).logpdf(2), -np.log(2)),
        (lambda: d.Dirichlet([1, 1, 2]).logpdf([0, 0.5, 0.5]), np.log(3)),
        (lambda: d.LogNormal().logpdf(0), -np.inf),
        (lambda: d.Uniform(0, 1).logpdf(3), -np.inf),
        (lambda: d.Poisson(0).logpdf(0), 0),
        (lambda: d.Poisson(2).logpdf(2.7), -np.inf),
        (lambda: d.Bernoulli(0.2).logpdf(True), -1.6094379124341003),
        (lambda: d.BernoulliLogit(np.inf).logpdf(1), 0),
        (lambda: d.Flat().logpdf(-1e300), 0),
        (lambda: d.Flat(lower=0).logpdf(-1), -np.inf),
    ],
)
def test_known_values(found, expected):
    assert found() == pytest.approx(expected, rel=1e-11, abs=1e-15)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        np.array,
        np.float32,
        np.uint8,
        np.ma.masked_array,
        xr.DataArray,
        lambda values: np.array(values, dtype=object),
        lambda values: pd.Series(values, index=[7, 2, 5]),
        lambda values: pd.Series(values, dtype="Int64"),
    ],
)
def test_every_container_means_the_same_floats(convert):
    found = d.Poisson(convert([1, 2, 3])).logpdf(convert([0, 4, 1]))
    assert type(found) is np.ndarray
    assert np.array_equal(found, d.Poisson(np.array([1.0, 2, 3])).logpdf(np.array([0.0, 4, 1])))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: d.Normal(np.zeros(3), np.ones(2)), "scale has shape (2,)"),
        (lambda: d.Normal(np.zeros(3)).logpdf(np.zeros(2)), "batch shape (3,)"),
        (lambda: d.Normal(np.zeros(3)).expand(4), "whole new batch shape"),
        (lambda: d.Normal().expand(2.5), "non-negative integers"),
        (lambda: d.Gamma(2, 1, rate=1), "not both"),
        (lambda: d.NegativeBinomial(n=2, mean=1), "either n= and p="),
        (lambda: d.Categorical(0.5), "must be a vector"),
        (lambda: d.MvNormal([0, 0], [1, 1]), "give standard deviations as scale="),
        (lambda: d.MvNormal([0, 0], np.eye(3)), "loc has 2 and cov has 3"),
        (lambda: d.MvNormal([0, 0], np.ones((3, 2))), "a square matrix"),
        (lambda: d.MvNormal([0, 0]), "exactly one of"),
        (lambda: d.MvNormal(0, scale=1), "its dimension"),
        (lambda: d.MvNormal([0, 0], scale=1).logpdf([1.0]), "events of shape (2,)"),
        (lambda: d.LKJ(2.5), "whole dimension"),
        (lambda: d.Flat().sample(np.random.default_rng(0)), "improper"),
        (lambda: d.Mixture([0.5, 0.5], d.Normal(np.zeros(3))), "2 weights"),
        (lambda: d.Mixture([0.5, 0.5], [d.Normal(), d.Poisson(1)]), "all discrete or all"),
        (lambda: d.arraydist([]), "at least one"),
        (lambda: d.arraydist([d.Normal(), d.Normal([0, 1])]), "differ in batch shape"),
        (lambda: d.truncated(d.Dirichlet([1, 1]), 0), "distribution of scalars"),
        (lambda: d.truncated(d.VonMises(0, 1), 0), "needs a CDF"),
        (lambda: d.ordered(d.Normal()), "needs a vector"),
        (lambda: d.transformed(d.Poisson(1), d.Exp()), "with a density"),
        (lambda: d.Permute([0, 0]), "once"),
        (lambda: d.RationalQuadraticSpline([0, 0], [0, 0], [0, 0]), "K - 1 slopes"),
    ],
)
def test_misuse_is_explained(build, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        build()


@pytest.mark.parametrize(
    ("dist", "x", "name"),
    [
        (d.Uniform(2, 1), 1.5, "upper"),
        (d.Triangular(0, 1, 2), 0.5, "mode"),
        (d.Binomial(2.5, 0.5), 1, "n"),
        (d.Geometric(0), 1, "p"),
        (d.Hypergeometric(1, 1, 3), 1, "n"),
        (d.Categorical([0.5, 0.6]), 1, "p"),
        (d.OrderedLogistic(0, [1, 0]), 0, "cutpoints"),
        (d.MvNormal(0, [[1, 2], [2, 1]]), [0, 0], "cov"),
        (d.MvNormal(0, [[1, 0.5], [0, 1]]), [0, 0], "cov"),
        (d.MvNormal(0, chol=[[1, 0.5], [0, 1]]), [0, 0], "chol"),
        (d.Wishart(0.5, np.eye(2)), np.eye(2), "df"),
        (d.truncated(d.Normal(0, -1), 0), 1, "scale"),
        (d.truncated(d.Beta(2, 2), lower=3), 0.5, "lower"),
        (d.censored(d.Poisson(2), upper=2.5), 1, "upper"),
        (d.Mixture([0.5, 0.6], d.Normal([0, 1])), 0, "weights"),
        (d.Mixture([1, 0], [d.Normal(), d.Gamma(2, rate=-1)]), 1, "rate"),
        (d.transformed(d.Normal(), d.Scale(0)), 1, "scale"),
    ],
)
def test_invalid_parameters(dist, x, name):
    assert np.isnan(dist.logpdf(x))
    assert [fault.name for fault in dist.invalid_parameters()] == [name]


def test_only_the_invalid_entries_are_marked():
    dist = d.Normal(0, [1, -2, 3])
    ((name, value, bad, requirement),) = dist.invalid_parameters()
    assert (name, value[bad].tolist()) == ("scale", [-2])
    assert "positive" in requirement
    assert np.array_equal(np.isnan(dist.logpdf(0)), bad)


def test_repr_tells_scale_from_rate():
    assert repr(d.Gamma(3, 2)) == "Gamma(shape=3.0, scale=2.0)"
    assert repr(d.Gamma(3, rate=2).expand(4)) == "Gamma(shape=3.0, rate=2.0).expand(4)"
    assert repr(d.Exponential()) == "Exponential(scale=1.0)"


def test_tilde_calls_the_installed_handler(monkeypatch):
    monkeypatch.setattr(base, "_tilde_handler", None)
    with pytest.raises(TypeError, match="@model"):
        _ = ~d.Normal()
    base.on_tilde(lambda dist: dist.scale)
    assert ~d.Normal(0, 3) == 3


@pytest.mark.parametrize("use", [d.Normal, np.exp, lambda a: 2 * a, lambda a: np.ones(2) + a])
def test_a_distribution_used_as_a_number_points_to_the_tilde(use):
    with pytest.raises(TypeError, match=re.escape("write x = ~HalfNormal(scale=1.0)")):
        use(d.HalfNormal())
