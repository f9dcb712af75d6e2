"""Each form of statement means what the manual says."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl import (
    Bernoulli,
    Categorical,
    Dirichlet,
    Exponential,
    Gamma,
    HalfNormal,
    LogDensity,
    MvNormal,
    Normal,
    Poisson,
    Uniform,
    VarInfo,
    deterministic,
    factor,
    logdensity,
    loglikelihood,
    logprior,
    model,
    observe,
)
from tests.language.checks import BACKENDS, assert_density

normal = stats.norm.logpdf
Y = np.array([0.3, -1.2, 2.0])


@model
def location_scale(y=None):
    mu = ~Normal(0, 5)
    sigma = ~Exponential(2)
    y = ~Normal(mu, sigma)


def test_prior_and_likelihood_have_every_constant_and_no_jacobian():
    values = {"mu": 0.5, "sigma": 1.5}
    prior = normal(0.5, 0, 5) + stats.expon.logpdf(1.5, scale=2)
    likelihood = normal(Y, 0.5, 1.5).sum()
    assert logprior(location_scale(Y), values) == pytest.approx(prior)
    assert loglikelihood(location_scale(Y), values) == pytest.approx(likelihood)
    assert logdensity(location_scale(Y), values) == pytest.approx(prior + likelihood)
    assert type(logdensity(location_scale(Y), values)) is float


def test_the_flat_density_has_the_jacobian():
    def expected(x):
        sigma = np.exp(x[1])
        prior = normal(x[0], 0, 5) + stats.expon.logpdf(sigma, scale=2)
        return prior + x[1] + normal(Y, x[0], sigma).sum()

    assert_density(location_scale(Y), expected, 2)


def test_an_argument_of_none_is_latent():
    assert [record.observed for record in VarInfo(location_scale()).values()] == [False] * 3


def test_an_argument_is_observed_at_its_current_value():
    @model
    def logged(y):
        mu = ~Normal()
        y = np.log(y)
        y = ~Normal(mu, 1)

    assert loglikelihood(logged([1.0, 4.0]), {"mu": 0}) == pytest.approx(
        normal(np.log([1, 4])).sum()
    )


def test_loops_over_elements_equal_whole_arrays():
    @model
    def looped(y):
        a, b = np.zeros(3), np.empty(3)
        for i in (2, 0, 1):
            a[i] = ~Normal(i, 2)
            b[i] = ~Gamma(2, rate=3) if i else ~Gamma(2, 1 / 3)
        for i in range(3):
            y[i] = ~Normal(a[i], b[i])

    def expected(x):
        a, b = x[:3], np.exp(x[3:])
        terms = normal(a, [0, 1, 2], 2) + stats.gamma.logpdf(b, 2, scale=1 / 3) + x[3:]
        return np.sum(terms + normal(Y, a, b))

    assert_density(looped(Y), expected, 6)


@pytest.mark.parametrize("ad", BACKENDS)
def test_parts_form_one_array(ad):
    @model
    def parts():
        grid = np.zeros((2, 3))
        grid[1, 1:] = ~Normal()
        grid[0] = ~Normal().expand(3)
        grid[1][0] = ~Normal()
        rows = [None] * 2
        for i in range(2):
            rows[i] = ~MvNormal(np.zeros(2), scale=1.0)
        nested = [[None, None], [None, None]]
        for i, j in np.ndindex(2, 2):
            nested[i][j] = ~Normal()
        picked = np.empty(3)
        picked[[2, 0]] = ~Normal()
        picked[np.array([False, True, False])] = ~Normal()

    density = LogDensity(parts(), ad)
    x = np.arange(17.0)
    values = density.constrain(x)
    assert values["grid"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert values["rows"].tolist() == [[6, 7], [8, 9]]
    assert values["nested"].tolist() == [[10, 11], [12, 13]]
    assert sorted(values["picked"]) == [14, 15, 16]
    assert density.unconstrain(values) == pytest.approx(x)
    assert logdensity(parts(), values) == pytest.approx(normal(x).sum())


@pytest.mark.parametrize("ad", BACKENDS)
def test_undeclared_cells_keep_what_the_model_put_there(ad):
    @model
    def walk():
        x = np.empty(4)
        x[0] = 7.0
        for t in (1, 2):
            x[t] = ~Normal(x[t - 1], 1)

    x = LogDensity(walk(), ad).constrain([1.0, 2.0])["x"]
    np.testing.assert_array_equal(x, [7, 1, 2, np.nan])


def blank(n):
    return np.zeros(n)


@pytest.mark.parametrize(
    "make",
    [
        blank,
        lambda n: np.full(n, np.nan),
        lambda n: np.empty_like(Y[:n]),
        lambda n: np.empty((n, 2))[:, 0],
        lambda n: np.empty(n, dtype=object),
        lambda n: [None for _ in range(n)],
    ],
)
def test_ways_to_make_a_fresh_array(make):
    @model
    def filled(y=None):
        if y is None:
            y = make(2)
        index = np.zeros(1, dtype=int)
        y[index[0]] = ~Normal()
        y[1] = ~Normal(y[0], 1)

    assert_density(filled(), lambda x: normal(x[0]) + normal(x[1], x[0]), 2)


def test_rows_with_a_constrained_support():
    @model
    def transitions():
        p = np.zeros((2, 3))
        for k in range(2):
            p[k] = ~Dirichlet(np.ones(3))

    density = LogDensity(transitions(), "reverse")
    p = density.constrain([0.1, -0.4, 2.0, 0.3])["p"]
    assert p.sum(axis=1) == pytest.approx(1)
    assert density.unconstrain({"p": p}) == pytest.approx([0.1, -0.4, 2.0, 0.3])


@model
def shifted(loc, y=None):
    scale = ~HalfNormal(1)
    y = ~Normal(loc, scale)
    return loc + scale


def test_submodels_prefix_their_names_and_return_values():
    @model
    def outer(y):
        mu = ~Normal()
        a = ~shifted(mu, y)
        b = [None, None]
        for i in range(2):
            b[i] = ~shifted(a, y[i])
        total = deterministic(b[0] + b[1])

    def expected(x):
        scales = np.exp(x[1:])
        prior = normal(x[0]) + np.sum(stats.halfnorm.logpdf(scales) + x[1:])
        inner = normal(Y[:2], x[0] + scales[0], scales[1:])
        return prior + normal(Y, x[0], scales[0]).sum() + inner.sum()

    names = ["mu", "a.scale", "a.y", "b[0].scale", "b[0].y", "b[1].scale", "b[1].y"]
    assert list(VarInfo(outer(Y))) == names
    assert_density(outer(Y), expected, 4)
    assert LogDensity(outer(Y))._draws(np.zeros((1, 4)))["total"] == [4.0]


def test_observe_and_factor():
    @model
    def extras(y):
        mu = ~Normal()
        observe(Normal(mu, 1), np.diff(y))
        for value in y:
            observe(Normal(mu, 2), value)
        observe(Normal(), y - mu, name="residual")
        factor(-(mu**2) * np.ones(2))

    def expected(x):
        terms = [normal(x), normal(np.diff(Y), x), normal(Y, x, 2), normal(Y - x), -2 * x**2]
        return np.concatenate(terms).sum()

    assert_density(extras(Y), expected, 1)
    assert list(VarInfo(extras(Y))) == ["mu", "obs", "obs_2", "residual"]
    observed = LogDensity(extras(Y))._observed()
    assert list(observed) == ["obs", "obs_2"]
    assert observed["obs_2"].tolist() == Y.tolist()
    assert logprior(extras(Y), {"mu": 1.0}) == pytest.approx(normal(1))


@pytest.mark.parametrize("ad", BACKENDS)
def test_deterministics_record_the_value_at_their_line(ad):
    record = deterministic

    @model
    def recording():
        x = ~Normal().expand(2)
        twice = ppl.deterministic(2 * x)
        twice += 1
        x *= 10
        aliased = record([x[0], twice[1]])
        is_positive = deterministic(x[0] > 0)
        each = np.zeros(2)
        for i in range(2):
            each[i] = deterministic(x[i] + i)

    draws = LogDensity(recording(), ad)._draws(np.array([[1.0, 2.0]]))
    assert {name: value[0].tolist() for name, value in draws.items()} == {
        "x": [1, 2],
        "twice": [2, 4],
        "aliased": [10, 5],
        "is_positive": True,
        "each": [10, 21],
    }
    assert draws["is_positive"].dtype == bool


def test_tilde_on_anything_else_is_pythons():
    @model
    def masked(mask, y):
        mu = ~Normal()
        mask = ~mask
        numbers = [0]
        numbers[0] = ~5
        observe(Normal(mu + numbers[0], 1), y[mask])

    bound = masked([True, False, True], Y)
    assert loglikelihood(bound, {"mu": 0}) == pytest.approx(normal(Y[1], -6))


def test_a_support_may_depend_on_a_parameter():
    @model
    def nested():
        a = ~Uniform(0, 2)
        b = ~Uniform(0, a)

    assert_density(nested(), lambda x: stats.logistic.logpdf(x).sum(), 2)
    assert logdensity(nested(), {"a": 0.5, "b": 0.6}) == -np.inf


def test_a_branch_may_choose_the_distribution_and_the_factors():
    @model
    def branching(y):
        mu = ~Normal()
        if mu > 0:
            y = ~Normal(mu, 1)
            factor(-1.0)
        else:
            y = ~Normal(mu, 2)
            observe(Normal(), 0.0)

    density = LogDensity(branching(Y), "reverse")
    assert density([1.0]) == pytest.approx(normal(1) + normal(Y, 1).sum() - 1)
    assert density([-1.0]) == pytest.approx(normal(1) + normal(Y, -1, 2).sum() + normal(0))


def test_closures_defaults_keywords_and_unicode():
    width = 3.0

    @model
    def varied(first=0.5, /, *more, scale=2.0, **named):
        ϕ: float = ~Normal(0, width)
        first = ~Normal(ϕ, scale)
        observe(Normal(ϕ, 1), more[0])
        named["z"] = ~Normal(ϕ, 1)

    expected = normal(1, 0, 3) + normal(0.25, 1, 2) + normal(Y, 1).sum() + normal(4, 1)
    assert logdensity(varied(0.25, Y, z=4), {"ϕ": 1.0}) == pytest.approx(expected)
    width = 4.0
    assert logprior(varied(0.25, Y, z=4), {"φ": 1.0}) == pytest.approx(normal(1, 0, 4))


def test_methods_and_wrapped_functions():
    def passing(function):
        return functools.wraps(function)(lambda *args: function(*args))

    class Family:
        width = 2.0

        @model
        def prior(self):
            x = ~Normal(0, self.width)

    @model
    @passing
    def wrapped(y):
        mu = ~Normal()
        y[0] = ~Normal(mu, 2)

    assert logdensity(Family().prior(), {"x": 1.0}) == pytest.approx(normal(1, 0, 2))
    assert_density(wrapped([1.0]), lambda x: normal(x[0]) + normal(1, x[0], 2), 1)


def test_discrete_latents_have_a_density():
    @model
    def labels(y):
        rate = ~Poisson(3)
        z = np.zeros(3, dtype=int)
        for i in range(3):
            z[i] = ~Categorical([0.25, 0.75])
        y = ~Normal(np.array([-1.0, 1.0])[z], 1)

    info = VarInfo(labels(Y))
    assert (info["z"].dtype, info["z"].slice, info["rate"].dtype) == (np.int64, None, np.int64)
    expected = stats.poisson.logpmf(2, 3) + np.log(0.25 * 0.75**2) + normal(Y, [1, -1, 1]).sum()
    assert logdensity(labels(Y), {"rate": 2, "z": [1.0, 0.0, 1.0]}) == pytest.approx(expected)


def test_varinfo_describes_each_variable():
    @model
    def described(y):
        p = ~Dirichlet(np.ones(3))
        scale = ~HalfNormal(1).expand(2)
        y = ~Bernoulli(p[0])

    info = VarInfo(described([1, 0]), seed=1)
    assert [(r.shape, r.observed, r.slice) for r in info.values()] == [
        ((3,), False, slice(0, 2)),
        ((2,), False, slice(2, 4)),
        ((2,), True, None),
    ]
    assert isinstance(info["p"].distribution, Dirichlet)
    assert info["y"].value.tolist() == [1, 0]
    assert info["p"].value.tolist() == VarInfo(described([1, 0]), seed=1)["p"].value.tolist()
    assert info["p"].value.tolist() != VarInfo(described([1, 0]), seed=2)["p"].value.tolist()
    assert repr(info).splitlines()[3].split()[:4] == ["y", "observed", "(2,)", "int64"]
    assert "HalfNormal" in described([1, 0])._repr_html_()
    assert repr(described([1, 0]).fix(p=[1, 0, 0])).startswith("<Model described(y=[1, 0]).fix(")
    assert "is observed as 3" in described([3])._repr_html_()


@pytest.mark.parametrize("ad", BACKENDS)
def test_grad_of_logdensity_by_name(ad):
    gradient = ppl.grad(lambda values: logdensity(location_scale(Y), values), ad=ad)
    slopes = gradient({"mu": 0.5, "sigma": 2.0})
    assert slopes["mu"] == pytest.approx(-0.5 / 25 + np.sum(Y - 0.5) / 4)
    assert slopes["sigma"] == pytest.approx(-0.5 - 3 / 2 + np.sum((Y - 0.5) ** 2) / 8)


def test_grad_with_respect_to_an_argument():
    slope = ppl.grad(lambda y: loglikelihood(location_scale(y), {"mu": 0, "sigma": 1}), "reverse")
    assert slope(Y) == pytest.approx(-Y)


def test_threads_run_different_models_at_once():
    def evaluate(y):
        return [loglikelihood(location_scale(y), {"mu": 0, "sigma": 1}) for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        for y, results in enumerate(pool.map(evaluate, range(4))):
            assert results == pytest.approx([normal(y)] * 20)
