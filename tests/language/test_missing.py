"""Missing observations are sampled or left out, and never used unawares."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ppl import (
    Bernoulli,
    Categorical,
    Dirichlet,
    Exponential,
    LogDensity,
    ModelWarning,
    MvNormal,
    Normal,
    Poisson,
    PoissonLog,
    VarInfo,
    censored,
    factor,
    logdensity,
    loglikelihood,
    model,
    observe,
    value_and_grad,
)
from tests.language.checks import BACKENDS, assert_density, refused

pytestmark = pytest.mark.filterwarnings("ignore:.*missing value:ppl.ModelWarning")
normal = stats.norm.logpdf


@model
def whole(y):
    mu = ~Normal()
    y = ~Normal(mu, 1)


@model
def by_element(y):
    mu = ~Normal()
    for i in range(len(y)):
        y[i] = ~Normal(mu, 1)


@model
def by_observe(y):
    mu = ~Normal()
    for value in y:
        observe(Normal(mu, 1), value, name="y")


@pytest.mark.parametrize(
    "y",
    [
        [1, np.nan, 3],
        [1, None, 3],
        [1, pd.NA, 3],
        [1, np.ma.masked, 3],
        np.ma.array([1, 99, 3], mask=[0, 1, 0]),
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series([1, None, 3], dtype="Float32"),
        np.array([1, None, 3]),
    ],
)
def test_every_marker_is_missing_with_one_warning(y):
    with pytest.warns(ModelWarning, match=r"y has 1 missing value of 3.*y\[1\]") as caught:
        density = LogDensity(whole(y), "finite")
    assert len(caught) == 1 and caught[0].filename == __file__
    assert density.constrain([0.0, 2.0])["y"].tolist() == [1, 2, 3]
    np.testing.assert_array_equal(density._observed()["y"], [1, np.nan, 3])


@pytest.mark.parametrize("ad", BACKENDS)
def test_the_likelihood_is_of_the_observed_cells_alone(ad):
    bound = whole(np.ma.array([1, 2, 3], mask=[0, 1, 0]))
    for extra in ({}, {"y": [1, 0.7, 3]}):
        likelihood = value_and_grad(lambda mu, y=extra: loglikelihood(bound, {"mu": mu, **y}), ad)
        assert likelihood(0.0) == pytest.approx((-6.837877066409, 4))


@pytest.mark.parametrize("spelling", [whole, by_element, by_observe])
def test_a_continuous_one_is_sampled(spelling):
    y = np.array([1, np.nan, 3])
    assert_density(spelling(y), lambda x: normal(x[0]) + normal([1, x[1], 3], x[0]).sum(), 2)
    assert LogDensity(spelling(y)).constrain([0, 2])["y"].tolist() == [1, 2, 3]
    assert np.isnan(y[1])


def test_it_has_its_support_and_later_statements_read_it():
    @model
    def imputed(x, y):
        x = ~Exponential(1)
        y = ~Normal(x, 1)

    def expected(u):
        x = np.array([2, np.exp(u[0])])
        return -x.sum() + u[0] + normal([1, 3], x).sum()

    bound = imputed([2, None], [1, 3])
    assert_density(bound, expected, 1)
    assert LogDensity(bound).unconstrain({"x": [2, np.e]}) == pytest.approx([1])
    with refused("x[1] is missing", "completed"):
        logdensity(bound, {})


def test_a_recurrence_reads_its_own_missing_values():
    @model
    def autoregression(y):
        for t in range(1, len(y)):
            y[t] = ~Normal(y[t - 1], 1)

    assert_density(autoregression([1, None, 3]), lambda x: normal(x[0], 1) + normal(3, x[0]), 1)
    with refused("y[0]", "NaN"):
        VarInfo(autoregression([None, 2, 3]))


def test_a_discrete_one_is_left_out():
    @model
    def counts(k):
        log_rate = ~Normal()
        k = ~PoissonLog(log_rate)

    def expected(x):
        return normal(x[0]) + stats.poisson.logpmf([2, 5], np.exp(x[0])).sum()

    with pytest.warns(ModelWarning, match="2 missing values of 4.*left out"):
        assert_density(counts([2, None, 5, None]), expected, 1)


def test_one_with_point_masses_is_left_out():
    @model
    def capped(y):
        y = ~censored(Normal(), upper=2)

    assert logdensity(capped([1, None, 2]), {}) == pytest.approx(normal(1) + stats.norm.logsf(2))
    assert logdensity(capped(None), {"y": 2}) == pytest.approx(stats.norm.logsf(2))
    with refused("point masses", at=(capped, "y = ~")):
        LogDensity(capped(None))


def test_a_categorical_without_a_value_is_missing():
    @model
    def choices(y):
        y = ~Categorical([0.2, 0.8])

    y = pd.Series(["b", None, "a", "b"], dtype="category")
    assert logdensity(choices(y), {}) == pytest.approx(np.log(0.8 * 0.2 * 0.8))


def test_a_discrete_one_that_is_read_is_latent():
    @model
    def arithmetic(k, y):
        k = ~Poisson(3)
        y = ~Normal(k, 1)

    @model
    def comparison(k, y):
        k = ~Bernoulli(0.5)
        y = ~Normal(np.where(k == 1, 1.0, -1.0), 1)

    for spelling in (arithmetic, comparison):
        with pytest.warns(ModelWarning, match=r"k\[1\], which will be sampled"):
            assert VarInfo(spelling([1, None], [0.0, 0.0]))["k"].value[1] >= 0


def test_a_comparison_does_not_hide_a_missing_covariate():
    @model
    def unaware(x, y):
        y = ~Normal(1.0 * (x > 0), 1)

    @model
    def aware(x, y):
        y = ~Normal(np.where(np.isnan(x), 0.5, x > 0), 1)

    with refused("x[1] is missing", at=(unaware, "y = ~")):
        VarInfo(unaware([1, None], [0, 0]))
    assert logdensity(aware([1, None], [0, 0]), {}) == pytest.approx(normal([1, 0.5]).sum())


def test_asking_whether_data_is_there_does_not_use_it():
    @model
    def optional(k):
        if k is None:
            k = np.empty(2)
        for i in range(2):
            if k[i] == k[i]:
                factor(1.0)
            k[i] = ~Poisson(1)

    assert logdensity(optional([0, None]), {}) == pytest.approx(0)


def test_part_of_a_multivariate_normal():
    covariance = np.array([[1, 0.8], [0.8, 1]])

    @model
    def pair(y):
        y = ~MvNormal(np.zeros(2), covariance)

    def expected(x):
        rows = [[1, x[0]], [0.5, 0.2], [x[1], x[2]]]
        return stats.multivariate_normal.logpdf(rows, cov=covariance).sum()

    assert_density(pair([[1, None], [0.5, 0.2], [None, None]]), expected, 3)
    assert logdensity(pair([1, None]), {}) == pytest.approx(stats.norm.logpdf(1))


def test_a_whole_row_of_a_constrained_distribution():
    @model
    def shares(p):
        p = ~Dirichlet([1.0, 2.0, 3.0])

    density = LogDensity(shares([[0.2, 0.3, 0.5], None]))
    alone = LogDensity(shares(None))
    known = stats.dirichlet.logpdf([0.2, 0.3, 0.5], [1, 2, 3])
    assert density([0.3, -1]) == pytest.approx(alone([0.3, -1]) + known)
    assert density.unconstrain(density.constrain([0.3, -1])) == pytest.approx([0.3, -1])


def test_nan_from_a_parameter_is_not_missing_data():
    @model
    def logged():
        b = ~Normal().expand(5)
        observe(Normal(), np.log(b))

    for seed in range(5):
        assert VarInfo(logged(), seed)["obs"].slice is None
