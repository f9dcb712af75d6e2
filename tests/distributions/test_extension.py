"""Users' own distributions and bijectors."""

from __future__ import annotations

import numpy as np
import pytest
from scipy import special, stats

from ppl import (
    Bijector,
    Dirichlet,
    Distribution,
    Gamma,
    LogDensity,
    Mixture,
    ModelError,
    Multinomial,
    Normal,
    Prior,
    Univariate,
    censored,
    check_distribution,
    model,
    sample,
    supports,
    transformed,
    truncated,
)

RNG = np.random.default_rng(0)


class Maxwell(Univariate):
    scale: supports.Positive
    support = supports.positive

    def _logpdf(self, x):
        return (
            2 * np.log(x) - 0.5 * (x / self.scale) ** 2 - np.log(self.scale**3 * np.sqrt(np.pi / 2))
        )


class Yule(Univariate):
    shape: float
    support = supports.Integers(1)

    def _logpdf(self, x):
        return np.log(self.shape) + special.betaln(x, self.shape + 1)

    def _logsf(self, x):
        return np.log(x) + special.betaln(x, self.shape + 1)


class Spherical(Distribution):
    loc: supports.RealVector
    support = supports.real_vectors

    def _logpdf(self, x):
        offsets = np.array([x[..., i] - self.loc[..., i] for i in range(2)])
        return special.logsumexp(-0.5 * np.sum(offsets**2, axis=0)[None], axis=0) - np.log(
            2 * np.pi
        )

    def _sample(self, rng, shape):
        return self.loc + rng.standard_normal(shape + self.event_shape)


class Power(Bijector):
    power: supports.Real

    def _forward(self, u):
        return u**self.power, np.log(np.abs(self.power)) + (self.power - 1) * np.log(u)

    def _inverse(self, x):
        return x ** (1 / self.power)


def variant(base, **members):
    return type(base.__name__, (base,), members)


@pytest.mark.parametrize(
    "dist",
    [
        Maxwell(300.0),
        Yule(4.0),
        Spherical([1.0, -2.0]),
        transformed(Gamma(3, 2), Power(-0.5)),
        censored(Normal(0, 1), -1, 1),
        Dirichlet([2.0, 3.0, 1.0]),
        Multinomial(5, [0.2, 0.3, 0.5]),
    ],
    ids=repr,
)
def test_right_distributions_conform(dist, capsys):
    check_distribution(dist)
    assert capsys.readouterr().out.count("passed") >= 3


@pytest.mark.parametrize(
    ("dist", "words"),
    [
        (variant(Maxwell, _logpdf=lambda self, x: -x / 1.01)(1), "total mass +FAILED.*1.01"),
        (variant(Maxwell, _logsf=lambda self, x: -x)(1), "CDF +FAILED"),
        (variant(Maxwell, _sample=lambda self, rng, s: rng.rayleigh(1, s))(1), "draws +FAILED"),
        (variant(Maxwell, _logpdf=lambda self, x: -np.sum(x))(1), "one at a time"),
        (variant(Yule, _sample=lambda self, rng, s: 1.5 + np.zeros(s))(4), "not whole"),
        (variant(Spherical, _sample=lambda self, rng, s: rng.random((*s, 2)))([0, 0]), "draws +F"),
        (
            transformed(Gamma(3), variant(Power, _forward=lambda self, u: (u**2, 0.0))(2)),
            "Jacobian +F",
        ),
        (variant(Univariate, _logpdf=Maxwell._logpdf)(), "has no support: give its class one"),
        (variant(Univariate, support=supports.real)(), r"has no log density: define _logpdf"),
    ],
)
def test_faults_are_found(dist, words):
    with pytest.raises(ModelError, match=words):
        check_distribution(dist)


def test_a_support_and_a_density_are_enough_to_fit():
    @model
    def speeds(y):
        scale = ~Maxwell(2.0)
        for i in range(len(y)):
            y[i] = ~Maxwell(scale)

    y = [1.0, 2.5, 1.7]
    value, _ = LogDensity(speeds(y), "compiled").value_and_grad(np.zeros(1))
    assert value == pytest.approx(stats.maxwell.logpdf(1, 0, 2) + stats.maxwell.logpdf(y).sum())
    with pytest.raises(ModelError, match="Maxwell has no way to draw: define _sample"):
        sample(speeds(y), Prior(), 5, progress=False)
    with pytest.raises(ValueError, match="needs a CDF.*_logcdf or _logsf"):
        truncated(Maxwell(1.0), 1)


def test_a_cdf_gives_truncation_and_draws():
    tail = truncated(Yule([2.0, 3.0]), lower=3)
    expected = stats.yulesimon.pmf(4, [2, 3]) / stats.yulesimon.sf(2, [2, 3])
    assert np.exp(tail.logpdf(4)) == pytest.approx(expected)
    assert np.mean(tail.sample(RNG, 1000) == 4, axis=0) == pytest.approx(expected, abs=0.05)


def test_noise_that_ignores_the_shape_is_refused_even_if_the_parameters_supply_it():
    lazy = variant(Maxwell, _sample=lambda self, rng, shape: self.scale * rng.random())
    for dist in lazy(np.ones(3)), Mixture([0.5, 0.5], lazy(np.ones(2))):
        with pytest.raises(ValueError, match="Pass shape on to the generator"):
            dist.sample(RNG)


def test_a_density_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match="one number for each event"):
        variant(Spherical, _logpdf=lambda self, x: -(x**2))([0.0, 0.0]).logpdf([1.0, 2.0])


def test_a_bijector_finds_its_own_direction_and_image():
    falling = transformed(Gamma(3, 2), Power(-1.0))
    assert falling.logcdf(0.2) == pytest.approx(stats.invgamma(3, 0, 0.5).logcdf(0.2))
    assert (falling.support.lower, falling.support.upper) == (0, np.inf)
    assert transformed(Gamma(3, 2), Power(0.5)).logpdf(-2.0) == -np.inf
