"""Point estimates against closed forms, and the cases that have no mode to find."""

import numpy as np
import pytest

from ppl import (
    BernoulliLogit,
    Beta,
    Binomial,
    ConvergenceWarning,
    Dirichlet,
    Flat,
    HalfCauchy,
    Laplace,
    ModelError,
    ModelWarning,
    Multinomial,
    Normal,
    Poisson,
    Uniform,
    factor,
    logdensity,
    loglikelihood,
    model,
)
from ppl.approximate import maximum_a_posteriori, maximum_likelihood
from tests.approximate.models import COVARIANCE, MEAN, NOISE, X, Y, conjugate, regression

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("ad", ["compiled", "reverse", "forward", "finite"])
def test_the_conjugate_mode_and_its_errors(ad):
    fit = maximum_a_posteriori(conjugate(), ad=ad, init={"beta": np.zeros(3)})
    errors = np.sqrt(np.diag(COVARIANCE))
    assert fit.converged is True
    assert (fit.values["beta"] - MEAN) / errors == pytest.approx(0, abs=1e-4)
    assert fit.standard_errors["beta"] == pytest.approx(errors, rel=1e-3)
    assert fit.logdensity == pytest.approx(logdensity(conjugate(), fit.values))


def test_maximum_likelihood_ignores_the_prior():
    fit = maximum_likelihood(conjugate())
    assert fit.values["beta"] == pytest.approx(np.linalg.lstsq(X, Y)[0], rel=1e-5)
    errors = NOISE * np.sqrt(np.diag(np.linalg.inv(X.T @ X)))
    assert fit.standard_errors["beta"] == pytest.approx(errors, rel=1e-4)
    assert fit.logdensity == pytest.approx(loglikelihood(conjugate(), fit.values))


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_least_squares_in_any_units(unit):
    fit = maximum_likelihood(regression(X, unit * Y))
    beta, [squares], *_ = np.linalg.lstsq(X, unit * Y)
    sigma = np.sqrt(squares / len(Y))
    assert fit.values["beta"] == pytest.approx(beta, rel=1e-4)
    assert fit.values["sigma"] == pytest.approx(sigma, rel=1e-5)
    assert fit.standard_errors["sigma"] == pytest.approx(sigma / np.sqrt(2 * len(Y)), rel=1e-3)


@model
def coin(k, prior):
    p = ~prior
    k = ~Binomial(10, p)


@model
def die(counts):
    p = ~Dirichlet(np.ones(3))
    counts = ~Multinomial(counts.sum(), p)


def test_there_is_no_jacobian():
    fit = maximum_a_posteriori(coin(3, Beta(2, 2)))
    assert fit.values["p"] == pytest.approx(4 / 12)
    assert fit.standard_errors["p"] == pytest.approx(np.sqrt(1 / 3 * 2 / 3 / 12), rel=1e-4)


def test_errors_on_a_simplex():
    shares = np.array([3, 1, 4]) / 8
    errors = maximum_likelihood(die(np.array([3, 1, 4]))).standard_errors["p"]
    assert errors == pytest.approx(np.sqrt(shares * (1 - shares) / 8), rel=1e-4)


@model
def looped(X, y):
    beta = ~Flat().expand(X.shape[1])
    sigma = ~Flat(lower=0)
    for i in range(len(y)):
        y[i] = ~Normal(X[i] @ beta, sigma)


@pytest.mark.parametrize("spelling", [regression, looped])
@pytest.mark.parametrize("estimator", [maximum_a_posteriori, maximum_likelihood])
def test_missing_responses_are_left_out(spelling, estimator):
    with pytest.warns(ModelWarning, match="missing"):
        fit = estimator(spelling(X, np.r_[np.full(20, np.nan), Y[20:]]))
    [squares] = np.linalg.lstsq(X[20:], Y[20:])[1]
    assert list(fit.values) == ["beta", "sigma"]
    assert fit.values["sigma"] == pytest.approx(np.sqrt(squares / 30), rel=1e-5)


def test_missing_data_that_is_read_is_estimated():
    @model
    def chain(x, y):
        x = ~Normal(0, 1)
        y = ~Normal(x, 1)

    with pytest.warns(ModelWarning, match="missing"):
        fit = maximum_a_posteriori(chain(np.array([1.0, np.nan]), np.array([0.0, 3.0])))
    assert fit.values["x"] == pytest.approx([1, 1.5])
    assert fit.standard_errors["x"] == pytest.approx([0, np.sqrt(0.5)])


@model
def funnel(y):
    tau = ~HalfCauchy(5)
    theta = ~Normal(0, tau).expand(len(y))
    y = ~Normal(theta, 10)


@model
def logistic(x, y):
    slope = ~Flat()
    y = ~BernoulliLogit(slope * x)


@model
def redundant(combine, y):
    a = ~Flat()
    b = ~Flat()
    sigma = ~HalfCauchy(1)
    y = ~Normal(combine(a, b), sigma)


@model
def lasso(y):
    a = ~Laplace(0, 1e-4)
    y = ~Normal(a, 100)


@model
def unbounded():
    a = ~Flat()
    factor(a)


PEAKLESS = {
    "funnel": (funnel(np.array([28.0, 8, -3, 7])), "edge of the support, with tau = "),
    "boundary": (coin(0, Uniform(0, 1)), "edge of the support, with p = "),
    "empty category": (die(np.array([3, 0, 4])), "edge of the support, with p = "),
    "separation": (logistic(np.array([-2.0, -1, 1, 3]), np.array([0, 0, 1, 1])), "at slope = "),
    "straight ridge": (redundant(np.add, Y), r"at a = \S+ b = \S+\n"),
    "curved ridge": (redundant(np.multiply, Y), r"at a = \S+ b = \S+\n"),
    "kink": (lasso(Y), "at a = "),
    "unbounded": (unbounded(), "at a = "),
}


@pytest.mark.parametrize("case", PEAKLESS)
def test_without_a_peak_it_does_not_claim_to_converge(case):
    m, message = PEAKLESS[case]
    with pytest.warns(ConvergenceWarning, match=message):
        fit = maximum_a_posteriori(m)
    assert fit.converged is False
    assert all(np.isnan(errors).all() for errors in fit.standard_errors.values())


def test_init_chooses_among_modes():
    @model
    def two_modes():
        x = ~Flat()
        factor(-((x**2 - 1) ** 2) * 10)

    for side in (-1, 1):
        fit = maximum_a_posteriori(two_modes(), init={"x": 0.9 * side})
        assert fit.values["x"] == pytest.approx(side)


def test_a_model_with_no_density_names_its_line():
    @model
    def impossible(y):
        upper = ~Uniform(0, 1)
        y = ~Uniform(0, upper)

    with pytest.raises(ModelError, match=r"y = ~Uniform\(0, upper\)"):
        maximum_a_posteriori(impossible(2.0))


def test_discrete_latents_alone_are_refused():
    @model
    def counted():
        n = ~Poisson(3)

    with pytest.raises(ModelError, match=r"(?s)n is a discrete latent.*no continuous"):
        maximum_a_posteriori(counted())
