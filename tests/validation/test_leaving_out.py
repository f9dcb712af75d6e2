"""Scores of left-out rows, against closed forms."""

from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ppl import (
    Bernoulli,
    Gamma,
    GaussianRandomWalk,
    ModelError,
    MvNormal,
    MvStudentT,
    Normal,
    Poisson,
    cross_validate,
    factor,
    levels,
    loo,
    model,
    observe,
    pointwise_loglikelihood,
    sample,
)
from ppl.validation import leaving_out, refits

pytestmark = pytest.mark.filterwarnings("ignore:.*missing value:ppl.ModelWarning")

X = np.array([-1.0, -0.5, 0.2, 0.6, 1.0, 0.1, -0.8, 9.0])
Y = np.array([-1.2, -0.1, 0.5, 0.3, 1.4, -0.6, -0.9, 3.0])


def fit(bound):
    return sample(bound, draws=1500, chains=2, seed=1, progress=False)


def pointwise(result):
    return (result.loo_i if isinstance(result, pd.Series) else result.elpd_i).values


def exact(cov, y, groups=None):
    """Score each entry of a normal vector given those of the other groups."""
    groups, scores = np.arange(len(y)) if groups is None else np.asarray(groups), []
    for i in np.flatnonzero(~np.isnan(y)):
        seen = (groups != groups[i]) & ~np.isnan(y)
        weights = np.linalg.solve(cov[seen][:, seen], cov[seen, i])
        sd = np.sqrt(cov[i, i] - weights @ cov[seen, i])
        scores.append(stats.norm.logpdf(y[i], weights @ y[seen], sd))
    return np.array(scores)


@pytest.fixture
def no_refits(monkeypatch):
    monkeypatch.delattr(refits.Refits, "map")


@model
def whole(x, y):
    b = ~Normal(0, 2)
    y = ~Normal(b * x, 1)


@model
def looped(x, y):
    b = ~Normal(0, 2)
    for i in reversed(range(len(y))):
        y[i] = ~Normal(b * x[i], 1)


@model
def observed(x, y):
    b = ~Normal(0, 2)
    for part in (slice(3), slice(3, None)):
        observe(Normal(b * x[part], 1), y[part])


@model
def factored(x, y):
    b = ~Normal(0, 2)
    for i in range(len(y)):
        factor(Normal(b * x[i], 1).logpdf(y[i]), name="y")


@model
def in_rows(x, y):
    b = ~Normal(0, 2)
    observe(MvNormal(b * x[:, None], scale=1), y[:, None])


LINE = 4 * np.outer(X, X) + np.eye(len(X))


@pytest.mark.parametrize("function", [whole, looped, observed, factored, in_rows])
def test_an_influential_row_is_refitted(function):
    m = function(X, Y)
    trace = fit(m)
    with pytest.warns(UserWarning):
        plain = az.loo(pointwise_loglikelihood(m, trace), pointwise=True)
    found = loo(m, trace)
    assert type(found) is type(plain) and not found.warning and found.pareto_k[-1] == 0
    np.testing.assert_allclose(pointwise(found)[:-1], pointwise(plain)[:-1])
    np.testing.assert_allclose(pointwise(found), exact(LINE, Y), atol=0.2)


def test_rows_far_beyond_their_refit_are_scored_by_both_fits():
    # Without the rows, mu is Normal(0, 1). With them it is Normal(4, 1 / sqrt(3)).
    y, z = np.array([5.0, 7.0]), lambda n: stats.norm.ppf((np.arange(n)[:, None] + 0.5) / n)
    fitted, refitted = stats.norm.logpdf(y, 4 + z(3000) / 3**0.5), stats.norm.logpdf(y, z(2000))
    expected = stats.norm.logpdf(y, 0, 2**0.5)
    np.testing.assert_allclose(leaving_out._pooled(fitted, refitted)[0], expected, atol=0.05)
    assert leaving_out.log_mean(refitted)[1] < expected[1] - 0.3


@model
def centred(y):
    mu = ~Normal(0, 2)
    level = ~Normal(mu, 1).expand(len(y))
    y = ~Normal(level, 0.2)


@model
def shifted(y):
    mu = ~Normal(0, 2)
    raw = ~Normal().expand(len(y))
    y = ~Normal(mu + raw[::-1], 0.2)


@pytest.mark.parametrize("function", [centred, shifted])
def test_the_latent_of_a_row_is_integrated_out(function, no_refits):
    found = loo(function(Y), fit(function(Y)))
    np.testing.assert_allclose(pointwise(found), exact(4 + 1.04 * np.eye(len(Y)), Y), atol=0.15)


def test_a_positive_latent_is_integrated_out_exactly(no_refits):
    @model
    def overdispersed(y):
        rate = ~Gamma(2, rate=0.1).expand(len(y))
        y = ~Poisson(rate)

    y = np.array([0, 3, 20, 150])
    found = loo(overdispersed(y), fit(overdispersed(y)))
    np.testing.assert_allclose(pointwise(found), stats.nbinom.logpmf(y, 2, 1 / 11), atol=1e-3)


def test_a_row_keeps_its_other_measurement(no_refits):
    @model
    def twice(first, second):
        true = ~Normal(0, 2).expand(len(first))
        first = ~Normal(true, 1)
        second = ~Normal(true, 0.1)

    m = twice(X, Y)
    with pytest.raises(ValueError, match="var_name"):
        loo(m, trace := fit(m))
    expected = stats.norm.logpdf(Y, 0.8 * X, np.sqrt(0.81))
    np.testing.assert_allclose(pointwise(loo(m, trace, var_name="second")), expected, atol=1e-3)


def test_the_label_of_a_row_is_summed_out(no_refits):
    @model
    def two_kinds(y):
        kind = ~Bernoulli(0.3).expand(len(y))
        y = ~Normal(kind * 1.0, 0.3)

    expected = np.log(0.7 * stats.norm.pdf(Y, 0, 0.3) + 0.3 * stats.norm.pdf(Y, 1, 0.3))
    np.testing.assert_allclose(pointwise(loo(two_kinds(Y), fit(two_kinds(Y)))), expected)


def test_folds_integrate_out_their_rows_latents():
    found = cross_validate(centred(Y), groups=np.arange(8) // 4, draws=1500, chains=2)
    expected = exact(4 + 1.04 * np.eye(len(Y)), Y, np.arange(8) // 4)
    np.testing.assert_allclose(pointwise(found), expected, atol=0.25)


def test_groups_are_left_out_whole_and_gaps_are_not_scored():
    @model
    def farms(df):
        mu = ~Normal(0, 2)
        level = ~Normal(mu, 0.5).expand(levels(df.farm))
        df["y"] = ~Normal(level[df.farm], 1)

    df = pd.DataFrame({"farm": list("abcabcab"), "y": np.where(X == 0.2, np.nan, Y)})
    farm = df.farm.to_numpy(str)
    expected = exact(4 + 0.25 * (farm == farm[:, None]) + np.eye(8), df.y.to_numpy(), farm)
    with ThreadPoolExecutor(1) as executor:
        found = cross_validate(farms(df), fit(farms(df)), groups="farm", executor=executor)
    np.testing.assert_allclose(pointwise(found), expected, atol=0.15)


@pytest.mark.filterwarnings("ignore:Comparing LOO")
def test_a_series_still_reads_the_rows_that_are_left_out():
    @model
    def series(y):
        rho = ~Normal(0, 2)
        for t in range(1, len(y)):
            y[t] = ~Normal(rho * y[t - 1], 1)

    m = series(Y)
    found = cross_validate(m, trace := fit(m), folds=7)
    expected = exact(4 * np.outer(Y[:-1], Y[:-1]) + np.eye(7), Y[1:])
    np.testing.assert_allclose(pointwise(found), expected, atol=0.25)
    assert "elpd" in str(found)
    assert set(az.compare({"folds": found, "loo": loo(m, trace)}).index) == {"folds", "loo"}


@pytest.mark.parametrize("y", [Y, np.where(X == 0.2, np.nan, Y)], ids=["whole", "gap"])
def test_a_lone_vector_is_left_out_by_entry(y):
    kernel = np.exp(-np.abs(X[:, None] - X)) + 0.3 * np.eye(8)

    @model
    def process(y):
        b = ~Normal(0, 2)
        y = ~MvNormal(b * X, kernel)

    m, cov, groups = process(y), 4 * np.outer(X, X) + kernel, np.arange(8) % 2
    np.testing.assert_allclose(pointwise(loo(m, trace := fit(m))), exact(cov, y), atol=0.2)
    found = cross_validate(m, trace, groups=groups)
    np.testing.assert_allclose(pointwise(found), exact(cov, y, groups), atol=0.2)


def test_each_entry_given_the_others():
    known, times = np.arange(8) % 3 > 0, np.arange(1.0, 9)
    cov = np.minimum.outer(times, times)
    for ours, theirs in [
        (GaussianRandomWalk(8), lambda c: stats.multivariate_normal(cov=c)),
        (MvStudentT(3, 0, cov), lambda c: stats.multivariate_t(shape=c, df=3)),
    ]:
        sets = [(known | one, known & ~one) for one in np.eye(8, dtype=bool)]
        logs = np.array([[theirs(cov[k][:, k]).logpdf(Y[k]) for k in pair] for pair in sets])
        np.testing.assert_allclose(ours._each_given(Y, known), logs[:, 0] - logs[:, 1])


def test_bad_requests_are_refused_before_any_refit(no_refits):
    m, trace = whole(X, Y), fit(whole(X, Y))
    with pytest.raises(ModelError, match="not the data that the trace was fitted to"):
        loo(whole(X, -Y), trace)
    for options, phrase in [
        ({"folds": 9}, "8 rows"),
        ({"groups": [1, 2]}, "a label for each row"),
        ({"groups": "farm"}, "no argument or column"),
        ({"groups": ["a", None] * 4}, "missing label"),
        ({"draws": 0}, "draws"),
    ]:
        with pytest.raises(ValueError, match=phrase):
            cross_validate(m, trace, **options)
