"""Gaussian processes, areas and time series, against closed forms and statsmodels."""

import pickle

import numpy as np
import pytest
from scipy import interpolate, sparse, special, stats

from ppl import (
    AR,
    CAR,
    ICAR,
    GaussianProcess,
    HalfNormal,
    HilbertBasis,
    Linear,
    LogDensity,
    LogNormal,
    Matern,
    Normal,
    Periodic,
    PeriodicBasis,
    SplineBasis,
    SquaredExponential,
    StateSpace,
    loglikelihood,
    model,
    predict,
)
from tests.distributions.references import joint_of_state_space
from tests.distributions.test_gradients import check
from tests.workflow.fits import constant_trace

RNG = np.random.default_rng(0)
X = np.linspace(0, 4, 9)
PLANE = RNG.uniform(0, 4, (8, 2))
SERIES = np.where(np.isin(np.arange(12), [0, 4, 5, 11]), np.nan, RNG.standard_normal(12))


def covariance(basis, kernel, x):
    features = basis(x) * basis.scales(kernel)
    return features @ features.T


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_matern_is_the_bessel_form(nu):
    r = np.sqrt(2 * nu) * np.linalg.norm((PLANE - [5, 1]) / [1.5, 3.0], axis=1)
    expected = 4 * 2 ** (1 - nu) / special.gamma(nu) * r**nu * special.kv(nu, r)
    assert Matern(nu, [1.5, 3.0], 2)(PLANE, [[5, 1]])[:, 0] == pytest.approx(expected)


def test_kernels_add_multiply_and_pick_columns():
    (t, s), d = PLANE.T, PLANE[:, 0, None] - PLANE[:, 0]
    kernel = SquaredExponential(2, 3, columns=0) * Periodic(1.5, 0.7, columns=0)
    kernel = kernel + np.float64(0.5) * Linear(2, origin=1, columns=[1]) + 0.1
    wave = 9 * np.exp(-(d**2) / 8 - 2 * np.sin(np.pi * d / 1.5) ** 2 / 0.49)
    cov = wave + 2 * np.outer(s - 1, s - 1) + 0.1
    expected = stats.multivariate_normal(np.ones(8), cov + 0.09 * np.eye(8)).logpdf(t)
    assert GaussianProcess(kernel, PLANE, 1.0, noise=0.3).logpdf(t) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("basis", "kernel", "x", "error"),
    [
        (HilbertBasis(0, 4, 60, 3), SquaredExponential(0.8, 2), X, 1e-9),
        (HilbertBasis(0, 4, 400, 4), 2 * Matern(1.5, 1.2) + Matern(2.5, 0.5), X, 1e-4),
        (HilbertBasis(0, 4, [30, 20], 3), SquaredExponential([1.0, 1.4]), PLANE, 1e-6),
        (HilbertBasis(0, [4, 4], 60, 3), Matern(2.5, 1.2), PLANE, 1e-3),
        (PeriodicBasis(1.7, 40), Periodic(1.7, 0.2, 2), X, 1e-9),
        (PeriodicBasis(1.7, 9), Periodic(1.7, 1.5), X, 1e-9),
    ],
)
def test_a_basis_converges_to_its_kernel(basis, kernel, x, error):
    assert covariance(basis, kernel, x) == pytest.approx(kernel(x), abs=error)
    assert np.array_equal(basis(x[:2]), basis(x)[:2])


def test_the_spline_has_the_penalty_of_second_differences():
    basis, x = SplineBasis(2, 7, 7), np.linspace(2, 7, 4001)
    splines = interpolate.BSpline.design_matrix(x, np.arange(-1.0, 11), 3).toarray()
    coefficients = np.linalg.lstsq(splines, basis(x))[0]
    assert splines @ coefficients == pytest.approx(basis(x), abs=1e-10)
    bends = np.diff(coefficients, 2, axis=0)
    assert bends.T @ bends / np.sum(bends[:, 1] ** 2) == pytest.approx(np.diag([0] + [1] * 6))
    features = basis(x) * basis.scales(wiggle=2, trend=3)
    assert np.mean(np.sum(features**2, axis=1)) == pytest.approx(4 + 9, rel=0.01)
    assert features.mean(axis=0) == pytest.approx(0, abs=0.01)
    assert np.diff(basis([6.999, 7, 7.001]), 2, axis=0) == pytest.approx(0, abs=1e-5)
    assert np.diff(basis([7, 9, 11]), 2, axis=0) == pytest.approx(0, abs=1e-10)


def test_kernels_and_bases_are_differentiable():
    def function(w):
        a, b, c = np.exp(w)
        kernel = Matern(1.5, [a, b]) * Periodic(c, a) + b * Linear(c) + Matern(0.5, a)
        scales = HilbertBasis(0, 4, 5).scales(SquaredExponential(a, b) + Matern(2.5, c))
        waves = PeriodicBasis(c, 2)
        seasons = waves(X) @ waves.scales(Periodic(c, a))
        smooth = SplineBasis(0, 4, 4)(X * a) @ SplineBasis(0, 4, 4).scales(a, b)
        process = GaussianProcess(kernel, PLANE).logpdf(X[:8])
        return process + np.sum(scales) + np.sum(seasons + smooth)

    check(function, [np.array([0.1, -0.3, 0.4])], ["reverse", "compiled"])


def test_every_way_to_give_neighbours_means_the_same():
    pairs = np.array([[0, 1], [1, 2], [2, 1], [4, 3]])
    matrix = np.zeros((6, 6), bool)
    matrix[*pairs.T] = matrix[*pairs.T[::-1]] = True
    forms = [
        ICAR(pairs, size=6),
        ICAR(pairs.T, size=6),
        ICAR(matrix),
        ICAR(sparse.csr_array(matrix)),
    ]
    x = forms[0].sample(RNG)
    assert [x[:3].sum(), x[3:5].sum()] == pytest.approx([0, 0], abs=1e-12)
    assert {form.logpdf(x) for form in pickle.loads(pickle.dumps(forms))} == {forms[0].logpdf(x)}
    variances = ICAR(matrix, 2, scaled=True).variance()
    assert [stats.gmean(part) for part in np.split(variances, [3, 5])] == pytest.approx([4] * 3)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: ICAR([[1, 2], [2, 3], [1, 3]], size=3), "count from 0 to 2"),
        (lambda: ICAR([[0, 1], [1, 2], [0, 2]]), "give size="),
        (lambda: CAR([[0, 1, 0], [0, 0, 1], [0, 1, 0]], 0.5), "symmetric"),
        (lambda: ICAR(np.ones((3, 3))), "its own neighbour"),
        (lambda: HilbertBasis(0, 1, 5)([0.5, 1.2]), "outside this HilbertBasis"),
        (lambda: HilbertBasis(0, 1, 5).scales(Periodic(1, 1)), "and their sums"),
        (lambda: PeriodicBasis(2, 5).scales(Periodic(1, 1)), "this basis's period"),
        (lambda: Matern(2.0, 1.5), "0.5, 1.5 or 2.5"),
        (lambda: SquaredExponential([1, 2])(X), "for points of 1 columns"),
        (lambda: AR(5, [0.7, 0.6]).sample(RNG), "stationary"),
        (lambda: StateSpace(5, np.eye(3), [1, 0], 1, 1, 1), "transition has shape"),
    ],
)
def test_misuse_is_explained(build, words):
    with pytest.raises(ValueError, match=words):
        build()


@model
def autoregressive(y):
    phi = ~Normal(0, 0.3).expand(2)
    sigma = ~HalfNormal(1)
    y = ~AR(len(y), phi, sigma, loc=0.2)


@model
def trend(y):
    scales = ~LogNormal(0, 1).expand(3)
    steps = np.diag(scales[:2] ** 2)
    y = ~StateSpace(len(y), [[1, 1], [0, 1]], [1, 0], steps, scales[2], start_cov=4)


def fitted_by_statsmodels(name, y):
    api = pytest.importorskip("statsmodels.tsa.api")
    if name == "autoregressive":
        values = {"phi": np.array([0.6, -0.3]), "sigma": 0.8}
        return values, api.ARIMA(y, order=(2, 0, 0)).smooth([0.2, 0.6, -0.3, 0.64])
    reference = api.UnobservedComponents(y, "lltrend", loglikelihood_burn=0)
    reference.ssm.initialize_known(np.zeros(2), 4 * np.eye(2))
    return {"scales": np.array([0.5, 0.2, 0.7])}, reference.smooth([0.49, 0.25, 0.04])


@pytest.mark.filterwarnings("ignore:y has 4 missing values")
@pytest.mark.parametrize("series", [autoregressive, trend])
def test_gaps_and_forecasts_agree_with_statsmodels(series):
    values, reference = fitted_by_statsmodels(series.__name__, SERIES)
    assert loglikelihood(series(SERIES), values) == pytest.approx(reference.llf)
    density = LogDensity(series(SERIES), "compiled")
    x = np.linspace(-0.3, 0.4, density.dim)
    expected = LogDensity(series(SERIES), "finite").value_and_grad(x)[1]
    assert density.value_and_grad(x)[1] == pytest.approx(expected, rel=1e-5)
    padded = series(np.r_[SERIES, [np.nan] * 3])
    result = predict(padded, constant_trace(values, count=2000), extend=["y"], seed=0)
    draws, forecast = result.predictions["y"].values.reshape(-1, 15), reference.get_forecast(3)
    z = (draws[:, -3:] - forecast.predicted_mean) / forecast.se_mean
    assert z.mean(axis=0) == pytest.approx(0, abs=0.1)
    assert z.std(axis=0) == pytest.approx(1, abs=0.07)


def test_smoothed_states_and_drawn_gaps_are_the_normal_conditionals():
    dist = StateSpace(**StateSpace.examples[1])
    y = np.array([[0.3, np.nan], [np.nan, np.nan], [1.0, -2.0]])
    mean, cov, observe, loc, noise = joint_of_state_space(**dist.parameters)
    known, of_data = ~np.isnan(y.ravel()), observe @ cov @ observe.T + noise
    residual = (y.ravel() - loc - observe @ mean)[known]
    gain = cov @ observe[known].T @ np.linalg.inv(of_data[known][:, known])
    mean, cov = mean + gain @ residual, cov - gain @ observe[known] @ cov
    states = dist.smooth(y)
    assert states.mean.ravel() == pytest.approx(mean)
    assert states.cov == pytest.approx(np.einsum("titj->tij", cov.reshape(3, 2, 3, 2)))
    rows = np.broadcast_to(y, (4000, 3, 2))
    gaps = dist._sample_given(RNG, np.nan_to_num(rows), ~np.isnan(rows)).reshape(-1, 6)[:, ~known]
    z = (gaps - (loc + observe @ mean)[~known]) / np.diag(observe @ cov @ observe.T + noise)[
        ~known
    ] ** 0.5
    assert z.mean(axis=0) == pytest.approx(0, abs=0.07)
    assert z.std(axis=0) == pytest.approx(1, abs=0.05)
