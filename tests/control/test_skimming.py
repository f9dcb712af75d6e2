"""A survey that skims a long loop finds what one that runs every pass would find."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from ppl import (
    Bernoulli,
    Dirichlet,
    HalfNormal,
    LogDensity,
    ModelError,
    ModelWarning,
    Normal,
    Poisson,
    Prior,
    Uniform,
    VarInfo,
    deterministic,
    factor,
    levels,
    logdensity,
    model,
    observe,
    returned,
    sample,
)
from ppl.language.running.run import ModelRun
from ppl.tracing.control.loops import skimming

N = 120
RNG = np.random.default_rng(0)
X, Y, G = RNG.normal(size=N), RNG.normal(size=N), RNG.integers(0, 3, N)
COUNTS = RNG.poisson(3, N)
FRAME = pd.DataFrame({"site": np.array(list("abc"))[G], "y": Y})


@pytest.fixture(autouse=True)
def short_is_long(monkeypatch):
    monkeypatch.setattr(skimming, "_FIRST", 4)
    monkeypatch.setattr(skimming, "_LONG", 40)


def with_entry(array, position, value):
    array = np.array(array, np.result_type(array, value))
    array[position] = value
    return array


@model
def rows(x, g, y):
    a = ~Normal(0, 1).expand(3)
    for i in range(len(x)):
        y[i] = ~Normal(a[g[i]] + x[i] if x[i] > 0 else a[0], 1)


@model
def states(y):
    rho = ~Uniform(-1, 1)
    x, mean = np.empty(len(y)), np.empty(len(y))
    x[0] = ~Normal(0, 1)
    for t in range(1, len(y)):
        x[t] = ~Normal(rho * x[t - 1], 1)
        mean[t] = deterministic(x[t] + rho * y[t - 1])
        y[t] = ~Normal(mean[t], 1)


@model
def smoothing(y):
    rate = ~Uniform(0, 1)
    level, seen = np.zeros(2), []
    for value in y:
        observe(Normal(level.sum(), 1), value)
        level = level + rate * (value - level) / 2
        seen.append(level)
    last = deterministic(np.array(seen)[-3:] + level)  # noqa: F841


@model
def shares(y):
    p = np.empty((len(y), 3))
    for i in reversed(range(len(y))):
        p[i] = ~Dirichlet(np.ones(3))
        row = p[i]
        for j in range(2):
            factor(-((row[j] - y[i]) ** 2))


@model
def framed(df):
    a = ~Normal(0, 1).expand(levels(df.site))
    for i in range(len(df)):
        df.y[i] = ~Normal(a[df.site[i]], 1)


@model
def by_row(df):
    a = ~Normal(0, 1).expand(levels(df.site))
    for row in df.itertuples():
        observe(Normal(a[row.site], 1), row.y)
    for i, row in df.iterrows():
        observe(Normal(a[0] * df.loc[i, "y"], 1), row["y"])
    for site, y in zip(df.site, df.y, strict=True):
        observe(Normal(a[site] if site == "a" else 0, 1), y)


@model
def counting(k):
    rate = ~HalfNormal(1)
    for i in range(len(k)):
        k[i] = ~Poisson(rate)


@model
def segments(sizes, y):
    mu = ~Normal(0, 1).expand(len(sizes))
    start = 0
    for k in range(len(sizes)):
        y[start : start + sizes[k]] = ~Normal(mu[k], 1)
        start += sizes[k]


@model
def bounded(y):
    top = ~HalfNormal(1)
    for value in y:
        if value > 2 + top:
            factor(-np.inf)
            return
        observe(Normal(0, top), value)


MODELS = {
    "segments": segments(G + 1, RNG.normal(size=np.sum(G + 1))),
    "bounded": bounded(np.clip(Y, -2, 2)),
    "rows": rows(X, G, Y),
    "gaps": rows(X, G, with_entry(Y, [1, 50, 51], np.nan)),
    "states": states(Y),
    "states with gaps": states(with_entry(Y, [2, 90], np.nan)),
    "conditioned": states(Y).condition({"x[60:70]": X[:10]}),
    "fixed": states(Y).fix({"x[100]": 0.5}),
    "smoothing": smoothing(Y),
    "shares": shares(Y),
    "framed": framed(FRAME),
    "by row": by_row(FRAME),
    "left out": counting(with_entry(COUNTS, 77, np.nan)),
}


def surveyed(m):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return VarInfo(m, seed=0)._layout, [str(warning.message) for warning in caught]


@pytest.mark.filterwarnings("ignore::ppl.ModelWarning")
@pytest.mark.parametrize("name", MODELS)
def test_the_layout_and_the_density_are_those_of_a_plain_run(name, monkeypatch):
    m = MODELS[name]
    (skimmed, warned), density = surveyed(m), LogDensity(m, "compiled")
    assert all(len(variable.statements.singles) < 10 for variable in skimmed.variables.values())
    monkeypatch.setattr(skimming, "_LONG", 10**6)
    plain, expected = surveyed(m)
    assert warned == expected and skimmed.required == plain.required
    assert list(skimmed.variables) == list(plain.variables)
    for ours, theirs in zip(skimmed.variables.values(), plain.variables.values(), strict=True):
        for field in ("shape", "dtype", "span", "roles", "has_data", "is_computed"):
            assert getattr(ours, field) == getattr(theirs, field)
        np.testing.assert_array_equal(ours.entry_roles(), theirs.entry_roles())
        if ours.has_data:
            np.testing.assert_array_equal(ours.data, theirs.data)
    x = skimmed.point
    reference = LogDensity(m, "finite")
    assert density(x) == pytest.approx(reference(x)) == density._evaluate(x)[0]
    for variable, value in zip(density._outputs, density._evaluate(x)[1], strict=True):
        np.testing.assert_allclose(skimmed.variables[variable.name].value, value)


@model
def switching(y):
    stay = ~Uniform(0, 1)
    z = np.zeros(len(y), int)
    z[0] = ~Bernoulli(0.5)
    for t in range(1, len(y)):
        z[t] = ~Bernoulli(stay if z[t - 1] else 1 - stay)
        y[t] = ~Normal(z[t], 1)


def test_a_skimmed_chain_is_summed_out():
    density = LogDensity(switching(Y))
    assert density._layout.variables["z"].statements.skimmed
    stay, forward = expit(1), np.full(2, 0.5)
    for value in Y[1:]:
        forward = forward @ [[stay, 1 - stay], [1 - stay, stay]] * stats.norm.pdf(value, [0, 1])
    assert density([1.0]) == pytest.approx(np.log(forward.sum() * stay * (1 - stay)))


def test_a_late_pass_may_reject_the_point():
    y = with_entry(np.clip(Y, -2, 2), 100, 3.0)
    density = LogDensity(bounded(y), "compiled")
    expected = stats.halfnorm.logpdf(np.e) + 1 + stats.norm.logpdf(y, 0, np.e).sum()
    assert [density([-1.0]), density([1.0])] == [-np.inf, pytest.approx(expected)]


@model
def latest_peak(x):
    a = ~Normal(0, 1)
    for i in range(len(x)):
        if x[i] > 5:
            peak = i
    factor(a * peak)


def test_a_variable_may_first_be_set_in_a_late_pass():
    m, expected = latest_peak(with_entry(X, [60, 100], 9.0)), stats.norm.logpdf(1) + 100
    assert [LogDensity(m)([1.0]), logdensity(m, {"a": 1.0})] == pytest.approx([expected] * 2)


@model
def clipped(x, start):
    a = ~Normal(0, 1)
    z = a * x
    for i, value in enumerate(z[start:] if start else z, start):
        z[i] = max(value, 0)
    return z


@pytest.mark.parametrize("start", [0, 1])
def test_a_loop_may_write_to_the_array_that_it_goes_through(start):
    m = clipped(X, start)
    trace = sample(m, Prior(), 3, chains=1, seed=0, progress=False)
    expected = np.maximum(trace.prior.a.values[..., None] * X, 0)
    np.testing.assert_allclose(returned(m, trace)[..., start:], expected[..., start:])


@model
def padded(x):
    a = ~Normal(0, 1)
    for i in range(len(x)):
        try:
            ahead = x[i + 5]
        except IndexError:
            ahead = 1.0
        factor(a * ahead)


def test_a_model_may_catch_an_index_that_is_out_of_range():
    expected = stats.norm.logpdf(1) + X[5:].sum() + 5
    assert LogDensity(padded(X), "compiled").value_and_grad([1.0])[0] == pytest.approx(expected)


def test_python_runs_only_the_first_passes(monkeypatch):
    calls, declare = [], ModelRun.declare
    monkeypatch.setattr(ModelRun, "declare", lambda *args: calls.append(0) or declare(*args))
    density = LogDensity(counting(COUNTS), "compiled")
    assert len(calls) < N / 4
    expected = stats.halfnorm.logpdf(1) + stats.poisson.logpmf(COUNTS, 1).sum()
    assert density([0.0]) == pytest.approx(expected)


@model
def twice(y):
    a = ~Normal(0, 1)
    for i in range(len(y) + 1):
        y[min(i, len(y) - 1)] = ~Normal(a, 1)


@model
def overwriting(x):
    z = np.zeros(len(x))
    for i in range(len(x)):
        if i == 100:
            z[i] = x[i]
        z[i] = ~Normal(0, 1)


@model
def hinge(x, y):
    a = ~Normal(0, 1)
    for i in range(len(y)):
        y[i] = ~Normal(a * max(0, x[i]), 1)


@model
def noisy(y):
    a = ~Normal(0, 1)
    for i in range(len(y)):
        y[i] = ~Normal(a + (np.random.normal() if i > 100 else 0), 1)  # noqa: NPY002


@pytest.mark.parametrize(
    "m, message",
    [
        (counting(with_entry(COUNTS, 100, -1)), r"k\[100\] is observed as -1"),
        (counting(with_entry(COUNTS, 100, 2.5)), r"k\[100\] is observed as 2.5"),
        (rows(with_entry(X, 100, np.nan), G, Y), r"x\[100\] is missing"),
        (hinge(with_entry(X, 100, np.nan), Y), r"x\[100\] is missing"),
        (rows(abs(X), with_entry(G, 100, 3), Y), "out of range"),
        (twice(Y), r"y\[119\] is declared twice"),
        (overwriting(X), r"z\[100\] already holds"),
        (noisy(Y), "not deterministic"),
    ],
)
def test_a_fault_in_a_late_pass_is_found(m, message):
    with pytest.raises(ModelError, match=message):
        VarInfo(m)


def test_a_negative_code_in_a_late_pass_is_warned_of():
    with pytest.warns(ModelWarning, match="counts from the end"):
        VarInfo(rows(abs(X), with_entry(G, 100, -1), Y))


def test_a_skimmed_model_is_sampled_and_audited():
    m = rows(X, G, Y)
    trace = sample(m, draws=200, chains=1, seed=0, progress=False)
    np.testing.assert_array_equal(trace.observed_data.y, Y)
    assert "agree with plain runs" in trace.posterior.attrs["audit"]
    a = trace.posterior.a.values[0, -1]
    assert logdensity(m, {"a": a}) == pytest.approx(float(trace.sample_stats.lp[0, -1]))
