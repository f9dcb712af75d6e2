"""Rows with gaps count by their observed part, and an overflow spoils no more than its own draw."""

import math

import numpy as np
import pytest
from scipy import stats

from distributions import Distribution
from ppl import (
    GaussianRandomWalk,
    HalfNormal,
    MatrixNormal,
    Mixture,
    ModelWarning,
    MvNormal,
    MvStudentT,
    NegativeBinomial,
    Normal,
    Poisson,
    Prior,
    Uniform,
    logdensity,
    maximum_likelihood,
    model,
    pointwise_loglikelihood,
    predict,
    sample,
    zero_inflated,
)
from tests.workflow.fits import constant_trace

pytestmark = pytest.mark.filterwarnings("ignore:.*missing value")

COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
ROWS = np.array([[0.3, np.nan, 1.0], [np.nan, np.nan, -0.4], [0.1, 0.2, 0.3], [1.0, np.nan, 0.0]])
STEPS = np.arange(1, 4)


def normal(mean, cov):
    return lambda x, k: stats.multivariate_normal((mean + np.zeros(3))[k], cov[k][:, k]).logpdf(x)


@pytest.mark.parametrize(
    ("family", "exact"),
    [
        (lambda m: MvNormal(m + np.zeros(3), COV), normal(0.5, COV)),
        (lambda m: MvNormal(m, np.array([COV] * 4)), normal(0.5, COV)),
        (lambda m: MvNormal(m, chol=np.linalg.cholesky(COV)), normal(0.5, COV)),
        (lambda m: MvNormal(m, precision=np.linalg.inv(COV)), normal(0.5, COV)),
        (lambda m: MvNormal(m + np.zeros(3), scale=2.0), normal(0.5, 4 * np.eye(3))),
        (
            lambda m: GaussianRandomWalk(3, 2.0, m, 1.0),
            normal(1 + STEPS / 2, 4 * np.minimum.outer(STEPS, STEPS)),
        ),
        (
            lambda m: MvStudentT(4, m, COV),
            lambda x, k: stats.multivariate_t(0.5 + 0 * x, COV[k][:, k], 4).logpdf(x),
        ),
        (
            lambda m: Mixture([0.5, 0.5], [MvNormal(m, COV), MvNormal(-m, COV)]),
            lambda x, k: np.logaddexp(normal(0.5, COV)(x, k), normal(-0.5, COV)(x, k)) - np.log(2),
        ),
    ],
)
def test_a_row_with_a_gap_counts_by_its_observed_part(family, exact):
    @model
    def rows(y):
        m = ~Normal()
        y = ~family(m)

    expected = [exact(row[row == row], row == row) for row in ROWS]
    trace = constant_trace({"m": 0.5, "y": np.nan_to_num(ROWS, nan=9)}, {"y": ROWS}, count=2)
    scores = pointwise_loglikelihood(rows(ROWS), trace).log_likelihood["y"]
    assert scores.values[0, 0] == pytest.approx(expected)
    assert logdensity(rows(ROWS), {"m": 0.5}) == pytest.approx(
        sum(expected) + stats.norm.logpdf(0.5)
    )


def test_a_matrix_with_gaps():
    @model
    def grid(y):
        y = ~MatrixNormal(0.0, COV[:2, :2], COV)

    known = ~np.isnan(ROWS[:2].ravel())
    exact = stats.multivariate_normal(cov=np.kron(COV[:2, :2], COV)[known][:, known])
    assert logdensity(grid(ROWS[:2]), {}) == pytest.approx(exact.logpdf(ROWS[:2].ravel()[known]))


def test_a_mode_does_not_maximise_over_gaps():
    @model
    def pairs(y):
        s = ~HalfNormal(5).expand(2)
        r = ~Uniform(-1, 1)
        y = ~MvNormal(np.zeros(2), np.outer(s, s) * np.array([[1, r], [r, 1]]))

    y = np.random.default_rng(2).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 80)
    y[:30, 1] = np.nan
    a, b = y[30:].T
    first, slope = np.mean(y[:, 0] ** 2), a @ b / (a @ a)
    second = np.mean((b - slope * a) ** 2) + slope**2 * first
    assert maximum_likelihood(pairs(y)).values["s"] == pytest.approx(np.sqrt([first, second]), 1e-3)


def test_gaps_with_no_formula_are_warned_of():
    class Unfamiliar(MvNormal):
        _marginal = Distribution._marginal

    @model
    def rows(y):
        m = ~Normal()
        y = ~Unfamiliar(m, COV)

    trace = constant_trace({"m": 0.5, "y": np.nan_to_num(ROWS)}, {"y": ROWS}, count=2)
    with pytest.warns(ModelWarning, match="no formula for part of a row"):
        pointwise_loglikelihood(rows(ROWS), trace)
    with pytest.warns(ModelWarning, match="no formula for part of a row"):
        maximum_likelihood(rows(ROWS))


@pytest.mark.parametrize(
    "family",
    [
        Poisson,
        lambda mean: NegativeBinomial(mean=mean, dispersion=2),
        lambda mean: zero_inflated(NegativeBinomial(mean=mean, dispersion=2), 1e-9),
    ],
)
def test_a_prior_check_survives_overflow(family):
    @model
    def counts(x, y):
        b = ~Normal(0, 10)
        y = ~family(np.exp(b * x))

    with pytest.warns(ModelWarning, match=r"y has a parameter held at the limit in \d+ of 1000"):
        trace = sample(counts([1.0, 80.0], [1, 9]), Prior(), 250, seed=1)
    b, y = trace.prior["b"].values, trace.prior_predictive["y"].values[..., 1]
    assert (y[b < -0.5] == 0).all() and (y[b > 0.5] > 1e12).all()


@pytest.mark.parametrize(
    "mean", [lambda b: np.exp(80 * b) - np.exp(80 * b), lambda b: 0 * math.exp(80 * b)]
)
def test_a_draw_that_an_overflow_spoils_is_nan(mean):
    @model
    def spoiled(y):
        b = ~Normal(0, 10)
        y = ~Normal(mean(b), 1)

    with pytest.warns(ModelWarning, match=r"y is NaN in \d+ of 200"):
        trace = sample(spoiled(0.0), Prior(), 50, seed=1)
    assert np.array_equal(np.isnan(trace.prior_predictive["y"]), 80 * trace.prior["b"] > 709.78)


def test_code_that_fails_on_a_traced_value_is_named():
    def strict(x):
        if x.__class__.__name__ != "float64":
            raise TypeError("a float is required")
        return x

    @model
    def wrapped(y=None):
        b = ~Normal()
        y = ~Normal(strict(b), 1e-9)

    with pytest.warns(ModelWarning, match="(?s)fails on a traced value.*a float is required"):
        result = predict(wrapped(), constant_trace({"b": 2.0}, count=4))
    assert result.predictions["y"].values == pytest.approx(2)
