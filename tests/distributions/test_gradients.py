"""Every backend differentiates every density, tail and bijector."""

import numpy as np
import pytest

from distributions import (
    BernoulliLogit,
    Binomial,
    Coupling,
    Distribution,
    Flat,
    Gamma,
    GeneralizedExtremeValue,
    GeneralizedPareto,
    Mixture,
    MvNormal,
    NegativeBinomial,
    Normal,
    Poisson,
    RationalQuadraticSpline,
    Scale,
    Shift,
    SkewNormal,
    StudentT,
    censored,
    transformed,
    truncated,
    zero_inflated,
)
from ppl import ModelError, grad, value_and_grad
from tests.distributions.examples import (
    CLASSES,
    PROPER,
    UNNORMALISED,
    draws,
    has_density,
    has_tails,
    label,
)

BACKENDS = ["forward", "reverse", "finite", "compiled"]


class Steps:
    """Hands out consecutive pieces of a flat vector; with none, counts what is asked for."""

    def __init__(self, vector=None):
        self.vector, self.used = vector, 0

    def take(self, shape):
        start, self.used = self.used, self.used + int(np.prod(shape))
        if self.vector is None:
            return np.zeros(shape)
        return np.reshape(self.vector[start : self.used], shape) if shape else self.vector[start]


def move(value, support, steps):
    """Return `value` moved inside `support`."""
    try:
        bijector = support.bijector
    except TypeError:
        return value + steps.take(value.shape) * (np.isfinite(value) & (value != 0))
    if value.ndim < support.event_ndim:
        bijector = support.entries.bijector
    start = bijector.inverse(value)
    return bijector.forward(start + steps.take(start.shape))


def perturb(dist, steps):
    """Return `dist` with every continuous parameter moved, in wrapped distributions too."""
    if isinstance(dist, list):
        return [perturb(part, steps) for part in dist]
    constraints = {field.rstrip("_"): constraint for field, constraint in dist._constraints.items()}
    # Data sits on the bounds of a distribution with atoms, so those have to stay.
    pinned = () if has_density(dist) else ("lower", "upper")
    parameters = dist.parameters
    for name, value in parameters.items():
        if isinstance(value, Distribution | list):
            parameters[name] = perturb(value, steps)
        elif name in constraints and not constraints[name].discrete and name not in pinned:
            parameters[name] = move(value, constraints[name], steps)
    return type(dist)(**parameters).expand(dist.batch_shape)


def everything(dist):
    """Return a function of a flat vector that uses all of `dist`, and the vector's size."""
    data = draws(dist, 3)
    if has_tails(dist):
        cuts = np.stack([dist.quantile(0.02), dist.quantile(0.9) - dist.support.has_atoms])

    def function(steps):
        moved = perturb(dist, steps)
        total = np.sum(moved.logpdf(data))
        if has_density(dist):
            start = dist.support.bijector.inverse(data[0])
            bijector = moved.support.bijector
            x, log_jacobian = bijector.forward_with_jacobian(start + steps.take(start.shape))
            total = total + np.sum(log_jacobian)
        elif dist.support.discrete:
            x = np.floor(data[0] + 0.5 + steps.take(()))
        else:
            x = data[0]
        total = total + 0.7 * np.sum(moved.logpdf(x))
        if has_tails(dist):
            total = total + 0.3 * np.sum(moved.logcdf(x if has_density(dist) else cuts))
        if has_tails(dist) and type(dist) in CLASSES:
            total = total + 0.2 * np.sum(moved.logsf(cuts))
        return total

    counter = Steps()
    function(counter)
    return lambda vector: function(Steps(vector)), counter.used


def check(function, points, backends=BACKENDS):
    """Compare the backends with central differences of the plain function."""
    truths = [
        (function(x), [(function(x + h) - function(x - h)) / 2e-6 for h in 1e-6 * np.eye(len(x))])
        for x in points
    ]
    for backend in backends:
        differentiate = value_and_grad(function, ad=backend)
        for x, (value, gradient) in zip(points, truths, strict=True):
            assert np.isfinite(value)
            found = differentiate(x)
            assert found[0] == pytest.approx(value, rel=1e-10, abs=1e-10), backend
            assert found[1] == pytest.approx(gradient, rel=2e-5, abs=2e-6), backend


@pytest.mark.parametrize("dist", PROPER + UNNORMALISED, ids=label)
def test_gradients_for_the_value_and_every_parameter(dist):
    # Leave round parameters, at which a support may change its kind, to the test of branches.
    generic = perturb(dist, Steps(np.random.default_rng(0).uniform(0.02, 0.05, 50)))
    function, size = everything(generic)
    check(function, [np.zeros(size)])


def test_flow_parameters():
    data = np.random.default_rng(0).standard_normal((6, 2)) * 2

    def loss(w):
        affine = Coupling(lambda t: Shift(w[0] * t) @ Scale(w[1] + t * t), [True, False])
        spline = Coupling(
            lambda t: RationalQuadraticSpline(t[..., None] * w[2:5], w[5:8], w[8:10]), [False, True]
        )
        flow = transformed(MvNormal(np.zeros(2), np.eye(2)), spline @ affine)
        return np.sum(flow.logpdf(data)) + np.sum(flow.bijector.log_abs_det_jacobian(data))

    check(loss, np.random.default_rng(1).uniform(0.2, 1, (2, 10)))


def test_bounds_that_are_traced_and_partly_infinite():
    def function(w):
        lower = np.where([True, False, True, False], w[0], -np.inf)
        upper = np.where([True, True, False, False], w[0] + np.exp(w[1]), np.inf)
        x, log_jacobian = Flat(lower, upper).support.bijector.forward_with_jacobian(w[2:6])
        return np.sum(truncated(Normal(w[6], np.exp(w[7])), lower, upper).logpdf(x) + log_jacobian)

    check(function, np.random.default_rng(0).standard_normal((2, 8)))


def test_points_where_a_formula_changes_branch():
    def function(w):
        return (
            StudentT(3 + w[0], w[1], 1).logcdf(0.0)
            + SkewNormal(w[2], 1, w[3]).logcdf(0.0)
            + np.sum(SkewNormal(w[2], 1, [5, 0.01, -2] + w[3]).logcdf([-3, -40, -40])) / 100
            + GeneralizedPareto(0, 1, w[4]).logpdf(2.0)
            + GeneralizedExtremeValue(0, 1, w[4]).logpdf(2.0)
            + truncated(Normal(w[5], 1e7), 0, 1 + w[5]).logpdf(0.5)
            + truncated(Normal(w[5], 1), 40, 42).logpdf(40.5)
        )

    check(function, [np.zeros(6)])


@pytest.mark.parametrize("backend", ["forward", "reverse", "compiled"])
def test_known_derivatives(backend):
    def function(w):
        mixture = Mixture([w[2], 1 - w[2]], Normal([1.0, 0.0], 1))
        return (
            truncated(Normal(w[0], 1), lower=0).logpdf(1)
            + BernoulliLogit(w[1]).logpdf(1)
            + mixture.logpdf(1.0)
            + zero_inflated(Poisson(1.0), w[3]).logpdf(0)
        )

    _, gradient = value_and_grad(function, ad=backend)(np.array([0.5, 30, 0, 0]))
    expected = [-0.009160433837, 9.357622968839e-14, np.exp(0.5) - 1, np.e - 1]
    assert gradient == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("backend", ["forward", "reverse", "compiled"])
def test_derivatives_at_huge_counts_and_dispersions(backend):
    def function(w):
        return (
            np.sum(Poisson(w[0]).logpdf([1e12 + 1e6]))
            + np.sum(Binomial(1e10, w[1]).logpdf([0, 6e9]))
            + NegativeBinomial(mean=w[2], dispersion=w[3]).logpdf(7)
        )

    _, gradient = value_and_grad(function, ad=backend)(np.array([1e12, 0.5, 5, 1e14]))
    assert gradient == pytest.approx([1e-6, -1.6e10, 0.4, 0], rel=1e-8, abs=1e-20)


def test_a_quantile_found_by_search_keeps_its_derivatives():
    check(
        lambda x: np.sum(Gamma(x[0], x[1]).quantile([0.1, x[2]])), [np.r_[2, 3, 0.8]], ["reverse"]
    )
    check(lambda x: truncated(Normal(x[0]), x[1]).mean(), [np.r_[0.3, -0.2]], ["forward"])
    slope = grad(lambda s: SkewNormal(0, s**2, 0).quantile(0.75), "reverse")
    assert grad(slope, "forward")(1.5) == pytest.approx(2 * 0.6744897502)
    with pytest.raises(ModelError, match="lose its derivative"):
        grad(lambda loc: censored(Normal(loc), 0).mean(), "reverse")(0.3)


def test_a_mixture_of_point_masses_and_densities():
    def function(x):
        parts = [censored(Normal(x[0]), 0), Normal(x[1])]
        return np.sum(Mixture([x[2], 1 - x[2]], parts).logpdf([-1, 0, 1]))

    check(function, [np.r_[0.3, -0.2, 0.4]])
