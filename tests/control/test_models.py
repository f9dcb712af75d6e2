"""Models with branches and loops compile, and have the density of their plain runs."""

import numpy as np
import pandas as pd
import pytest

from ppl import (
    Bernoulli,
    Categorical,
    Exponential,
    HalfNormal,
    LogDensity,
    ModelError,
    MvNormal,
    Normal,
    Poisson,
    StudentT,
    Uniform,
    deterministic,
    factor,
    levels,
    model,
    observe,
    pointwise_loglikelihood,
    predict,
    sample,
)
from ppl.compiler.recording import record
from tests.backends.harness import assert_right

RNG = np.random.default_rng(0)
T, Y = np.linspace(0, 1, 30), RNG.normal(size=30)
GAPS = np.where(np.arange(30) % 7 == 3, np.nan, Y)
ROWS = RNG.normal(size=(12, 10))
FRAME = pd.DataFrame({"site": RNG.choice(list("abc"), 30), "t": T, "y": Y})


@model
def change_point(t, y):
    when = ~Uniform(0, 1)
    slope = ~Normal(0, 1)
    for i in range(len(t)):
        if t[i] < when:
            y[i] = ~Normal(slope * t[i], 0.3)
        else:
            y[i] = ~StudentT(4, slope * when, 1)


@model
def two_regimes(t, y):
    when = ~Uniform(0, 1)
    means = ~Normal(0, 1).expand(2)
    observe(Normal(means[0], 1), y[t < when])
    late = t >= when
    observe(Normal(means[1] * t[late], scale=np.sqrt(t[late] - when + 0.1)), y[late])
    factor(StudentT(3, means[0], 1).logpdf(y[late]))


@model
def optional_trend(t, y):
    slope = ~Normal(0, 1)
    mean = slope * t if slope > 0 else 0
    y = ~Normal(mean, 1)
    factor(Normal(mean, 2).logpdf(0.5) * t)


@model
def latent_in_both_arms(y):
    a = ~Normal(0, 1)
    if a > 0:
        b = ~Normal(a, 1)
        c = deterministic(2 * b)
    else:
        b = ~Exponential(1 + a**2)
        c = deterministic(-b)
    noise = Normal(c, 1) if b > 1 else StudentT(3, c, 2)
    y = ~noise


@model
def states(y):
    scale = ~HalfNormal(1)
    x, shown = np.zeros(len(y)), np.zeros(len(y))
    for t in range(len(y)):
        if t == 0:
            x[t] = ~Normal(0, 1)
        else:
            x[t] = ~Normal(0.8 * x[t - 1], scale)
        shown[t] = deterministic(np.exp(x[t]))
        y[t] = ~Normal(x[t], 1)


@model
def autoregression(y):
    slope = ~Normal(0, 1)
    y[0] = ~Normal(0, 1)
    for t in range(1, len(y)):
        y[t] = ~Normal(slope * y[t - 1], 1)


@model
def vectors(y):
    scale = ~HalfNormal(1)
    effects = np.empty((len(y), 2))
    for i in range(len(y)):
        effects[i] = ~MvNormal(np.zeros(2), scale * np.eye(2))
        for j in range(y.shape[1]):
            y[i][j] = ~Normal(effects[i, 0] + effects[i, 1] * j / 10, 1)


@model
def by_label(df):
    level = ~Normal(0, 1).expand(levels(df.site))
    for i in range(len(df)):
        shift = df.t[i] if df.site[i] == "a" else 0.0
        df.y[i] = ~Normal(level[df.site[i]] + shift, 1)


@model
def filtered(y):
    noise = ~HalfNormal(1)
    level, spread = 0.0, 1.0
    for value in y:
        spread += 0.1
        if not np.isnan(value):
            observe(Normal(level, np.sqrt(spread + noise)), value)
            gain = spread / (spread + noise)
            level, spread = level + gain * (value - level), (1 - gain) * spread


@model
def terms_of_a_while(y):
    rate = ~Uniform(0.1, 0.9)
    weight = 1.0
    while weight > 0.05:
        weight *= rate
        observe(Normal(weight, 1), y[0])
        factor(-weight)


ONCE = [
    change_point(T, Y),
    states(Y),
    states(GAPS),
    states(Y).fix({"x[3]": 0.5, "x[4]": 0.1}),
    autoregression(Y),
    autoregression(GAPS),
    vectors(ROWS),
    by_label(FRAME),
    filtered(GAPS),
]
OTHERS = [optional_trend(T, Y), two_regimes(T, Y), latent_in_both_arms(Y), terms_of_a_while(Y)]


def each(models):
    return pytest.mark.parametrize("m", models, ids=lambda m: m._name)


@each(ONCE + OTHERS)
@pytest.mark.filterwarnings("ignore:.*missing")
def test_the_compiled_density_is_that_of_plain_runs(m):
    compiled, plain = LogDensity(m, ad="compiled"), LogDensity(m, ad="finite")
    points = np.random.default_rng(2).normal(0, 0.7, (2 if compiled.dim > 4 else 6, compiled.dim))
    assert_right(compiled.value_and_grad, plain, points, "compiled")
    found, expected = compiled._draws(points), plain._draws(points)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-10)


@each(ONCE)
@pytest.mark.filterwarnings("ignore:.*missing")
def test_its_loops_are_traced_once(m):
    density = LogDensity(m, ad="finite")
    with np.errstate(all="ignore"):
        recording = record(lambda x: [density._evaluate(x)[0]], [np.zeros(density.dim)])
    sites = [node.site for node in recording.nodes]
    assert max(map(sites.count, sites)) < 10


def test_a_return_after_an_impossible_factor_rejects_the_point():
    @model
    def ordered_means(y):
        means = ~Normal(0, 1).expand(2)
        if means[0] > means[1]:
            factor(-np.inf)
            return
        scale = ~HalfNormal(1)
        y = ~Normal(means[1] - means[0], scale)

    for ad in ("compiled", "reverse"):
        density = LogDensity(ordered_means(Y), ad=ad)
        assert density.value_and_grad(np.array([1.0, 0, 0]))[0] == -np.inf
        assert np.isfinite(density.value_and_grad(np.array([0.0, 1, 0]))[0])
    means = sample(ordered_means(Y + 3), draws=500, chains=2, seed=0).posterior["means"].values
    assert (means[..., 0] <= means[..., 1]).all()


def test_a_latent_in_one_arm_is_refused():
    @model
    def sometimes():
        a = ~Normal(0, 1)
        if a > 0:
            b = ~Normal(0, 1)

    with pytest.raises(ModelError, match="in some runs of the model but not in others"):
        density = LogDensity(sometimes(), ad="compiled")
        density(np.full(density.dim, 1.0))
        density(np.full(density.dim, -1.0))


def test_a_numerical_error_under_a_test_rejects_the_point():
    @model
    def bounded():
        a = ~Normal(0, 1)
        if a > 3:
            raise OverflowError("too large")

    density = LogDensity(bounded(), ad="compiled")
    assert density(np.array([4.0])) == -np.inf
    assert density(np.array([0.0])) == pytest.approx(Normal(0, 1).logpdf(0))


def test_an_integer_chooses_by_a_branch_or_from_a_list():
    @model
    def by_branch(y):
        mean = ~Normal(0, 1)
        z = np.zeros(len(y), int)
        for i in range(len(y)):
            z[i] = ~Bernoulli(0.3)
            if z[i] == 1:
                y[i] = ~Normal(mean, 1)
            else:
                y[i] = ~StudentT(3, 0, 2)

    @model
    def from_list(y):
        mean = ~Normal(0, 1)
        parts = [StudentT(3, 0, 2), Normal(mean, 1)]
        z = np.zeros(len(y), int)
        for i in range(len(y)):
            z[i] = ~Categorical([0.7, 0.3])
            y[i] = ~parts[z[i]]

    weighted = np.log(0.7) + StudentT(3, 0, 2).logpdf(Y), np.log(0.3) + Normal(0.4, 1).logpdf(Y)
    expected = Normal(0, 1).logpdf(0.4) + np.logaddexp(*weighted).sum()
    for m in (by_branch(Y), from_list(Y)):
        assert LogDensity(m, ad="compiled")(np.array([0.4])) == pytest.approx(expected)


def test_a_fit_of_a_loop_is_scored_and_predicted_row_by_row():
    @model
    def counts(t, y):
        slope = ~Normal(0, 1)
        for i in range(len(y)):
            rate = np.exp(slope * t[i]) if slope > 0 else 1.0
            y[i] = ~Poisson(rate)

    y = RNG.poisson(np.exp(T))
    trace = sample(counts(T, y), draws=500, chains=2, seed=0)
    slope = trace.posterior["slope"].values[..., None]
    rates = np.exp(np.maximum(slope, 0) * T)
    scores = pointwise_loglikelihood(counts(T, y), trace).log_likelihood["y"]
    np.testing.assert_allclose(scores, Poisson(rates).logpdf(y), rtol=1e-9)
    draws = predict(counts(T, y), trace, seed=0).posterior_predictive["y"].values
    errors = (draws - rates).mean((0, 1)) / np.sqrt(rates.mean((0, 1)) / 1000)
    assert np.abs(errors).max() < 4
