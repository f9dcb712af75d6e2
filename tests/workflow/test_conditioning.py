"""`extend=` draws the rest of a vector given the part that is known."""

import numpy as np
import pytest
from scipy import stats

from ppl import (
    GaussianRandomWalk,
    MatrixNormal,
    ModelWarning,
    MvNormal,
    MvStudentT,
    Normal,
    Prior,
    model,
    predict,
    sample,
)
from tests.workflow.fits import assert_normal, constant_trace, rows_of

pytestmark = [
    pytest.mark.filterwarnings("error::ppl.ModelWarning"),
    pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning"),
]

OLD, NEW = np.array([0.0, 1.0, 2.0]), np.array([0.5, 2.3, 9.0])
BOTH, F = np.append(OLD, NEW), np.array([1.0, -0.5, 2.0])


def kernel(x, width=1.0):
    return np.exp(-0.5 * ((x[:, None] - x) / width) ** 2) + 0.01 * np.eye(len(x))


def given(mean, cov, values):
    """Return the means and sds of a normal vector whose entries are known where not NaN."""
    known, mean = ~np.isnan(values), np.broadcast_to(mean, len(values))
    weights = np.linalg.solve(cov[known][:, known], cov[known]).T
    variances = np.diag(cov - weights @ cov[known])
    return mean + weights @ (values - mean)[known], np.sqrt(np.where(known, 0, variances))


@model
def latent_process(x, y=None):
    width = ~Normal(1, 0.1)
    f = ~MvNormal(0.5, kernel(x, width))
    y = ~Normal(f, 0.1)


@model
def observed_process(x, y=None):
    width = ~Normal(1, 0.1)
    y = ~MvNormal(0.5, kernel(x, width))


def test_a_process_goes_on_from_its_fitted_values(recorded):
    mean, sd = given(0.5, kernel(BOTH), np.append(F, [np.nan] * 3))
    trace = constant_trace({"width": 1.0, "f": F}, {"y": F})
    found = predict(latent_process(BOTH), trace, extend=["f"], seed=1).predictions
    assert_normal(found["f"], mean, sd)
    assert_normal(found["y"], mean, np.hypot(sd, 0.1))
    trace = constant_trace({"width": 1.0}, {"y": F})
    for y in (np.append(F, [np.nan] * 3), None):
        found = predict(observed_process(BOTH, y), trace, extend=["y"], seed=1).predictions
        assert_normal(found["y"], mean, sd)


COV, TIMES = kernel(BOTH[:4]), np.arange(1, 5)
GAPS = np.array([[np.nan, 1.0, np.nan, 2.0], [0.3, np.nan, np.nan, np.nan], [np.nan] * 4])


@pytest.mark.parametrize("branches", [False, True])
@pytest.mark.parametrize(
    ("family", "mean", "cov"),
    [
        (lambda m: MvNormal(m, chol=np.linalg.cholesky(COV)), 1.0, COV),
        (lambda m: MvNormal(m, precision=np.linalg.inv(COV)), 1.0, COV),
        (lambda m: MvNormal(m, scale=TIMES), 1.0, np.diag(TIMES**2.0)),
        (lambda m: GaussianRandomWalk(4, 2, m, 3), 3 + TIMES, 4 * np.minimum.outer(TIMES, TIMES)),
    ],
)
def test_each_row_has_its_own_gaps(family, mean, cov, branches):
    @model
    def rows(y):
        m = ~Normal()
        y = ~family(float(m) if branches else m)

    trace = constant_trace({"m": 1.0}, count=300 if branches else 4000)
    found = predict(rows(GAPS), trace, extend=["y"], seed=1).predictions["y"]
    assert_normal(found, *np.stack([given(mean, cov, row) for row in GAPS], axis=1))


def test_a_matrix_is_completed():
    @model
    def matrix(y):
        m = ~Normal()
        y = ~MatrixNormal(m, COV[:3, :3], COV)

    found = predict(matrix(GAPS), constant_trace({"m": 1.0}), extend=["y"], seed=1).predictions
    mean, sd = given(1.0, np.kron(COV[:3, :3], COV), GAPS.ravel())
    assert_normal(found["y"], mean.reshape(3, 4), sd.reshape(3, 4))


def test_an_outlier_widens_the_rest_of_a_student_vector():
    @model
    def heavy(y):
        df = ~Normal(4, 0.1)
        y = ~MvStudentT(df, 0.0, COV)

    y = np.array([6.0, np.nan, -3.0, np.nan])
    found = predict(heavy(y), constant_trace({"df": 4.0}), extend=["y"], seed=1).predictions["y"]
    (mean, sd), squares = given(0.0, COV, y), y[::2] @ np.linalg.solve(COV[::2, ::2], y[::2])
    exact = stats.t(6, mean[3], sd[3] * np.sqrt((4 + squares) / 6))
    assert stats.kstest(rows_of(found)[:, 3], exact.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("function", "x", "options", "phrase"),
    [
        (observed_process, NEW, {}, "y .* drawn from its prior"),
        (observed_process, BOTH, {}, "y .* drawn from its prior"),
        (latent_process, NEW[:2], {"redraw": ["f"]}, "f .* drawn from its prior"),
        (latent_process, NEW, {}, "f .* by position"),
    ],
)
def test_a_process_that_ignores_the_fit_warns(function, x, options, phrase):
    trace = sample(function(OLD, F), draws=20, chains=1, seed=1, progress=False)
    predict(function(OLD, F), trace, **options)
    with pytest.warns(ModelWarning, match=phrase):
        predict(function(x), trace, **options)


@pytest.mark.parametrize("y", [None, F])
def test_a_trace_of_the_prior_predicts(y):
    @model
    def line(x, y=None):
        slope = ~Normal(1, 2)
        y = ~Normal(slope * x, 1e-6)

    prior = sample(line(OLD, y), Prior(), draws=50, seed=1)
    expected = rows_of(prior.prior["slope"])[:, None] * BOTH
    found = predict(line(BOTH), prior, seed=1).predictions["y"]
    np.testing.assert_allclose(rows_of(found), expected, atol=1e-5)
    found = predict(line(BOTH, BOTH), prior, seed=1).prior_predictive["y"]
    np.testing.assert_allclose(rows_of(found), expected, atol=1e-5)
