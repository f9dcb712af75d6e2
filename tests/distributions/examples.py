"""Finds every exported distribution and its examples, for any test that wants them all."""

import numpy as np

import distributions
from distributions import (
    Beta,
    Binomial,
    Cauchy,
    Coupling,
    Dirichlet,
    Distribution,
    Exp,
    Exponential,
    Flat,
    Gamma,
    Geometric,
    HalfNormal,
    LogNormal,
    Mixture,
    MvNormal,
    MvStudentT,
    NegativeBinomial,
    Normal,
    Permute,
    Poisson,
    RationalQuadraticSpline,
    Scale,
    Shift,
    StudentT,
    Uniform,
    Weibull,
    arraydist,
    censored,
    hurdle,
    ordered,
    right_censored,
    transformed,
    truncated,
    zero_inflated,
)
from distributions.univariate import Univariate

EXPORTS = [getattr(distributions, name) for name in distributions.__all__]
#: The proper distributions that are not built from others.
CLASSES = [
    cls
    for cls in EXPORTS
    if isinstance(cls, type)
    and issubclass(cls, Distribution)
    and cls not in (Distribution, Univariate, Flat, Mixture)
]
TYPICAL = [cls(**arguments) for cls in CLASSES for arguments in cls.examples]
EXTREME = [cls(**arguments) for cls in CLASSES for arguments in cls.extremes]

SPLINE = RationalQuadraticSpline([0.3, -0.5, 0.1], [-0.4, 0.2, 0.6], [0.5, -0.3], bound=2.0)
COUPLING = Coupling(lambda t: Shift(t) @ Scale(np.exp(0.3 * np.tanh(t))), [False, True])
COV = [[1.0, 0.5], [0.5, 2.0]]

#: Normalised distributions built from others.
COMBINED = [
    truncated(Normal(0.5, 1.5), lower=0),
    truncated(Normal(0.5, 1.5), -1, 2),
    truncated(StudentT(9, 0.5, 2), upper=1),
    truncated(Gamma(3, 2), 1, 9),
    truncated(Beta(2, 3), 0.2, 0.7),
    truncated(Weibull(1.5, 2), lower=1),
    truncated(Cauchy(0, 2), -3, 8),
    truncated(Poisson(3), lower=1),
    truncated(Binomial(12, 0.4), 2, 7),
    truncated(Normal([0.0, 1.0, 2.0], 1.5), [-np.inf, 0, 1], [1, np.inf, 4]),
    censored(Normal(0.5, 1.5), -0.5, 1.5),
    censored(Gamma(3, 2), upper=7),
    censored(Poisson(3), 1, 5),
    zero_inflated(Poisson(3), 0.3),
    zero_inflated(Gamma(2, 1.5), 0.3),
    hurdle(NegativeBinomial(mean=3, dispersion=2), 0.4),
    hurdle(LogNormal(0, 0.5), 0.4),
    Mixture([0.3, 0.7], Normal([-1.0, 2.0], [0.8, 1.5])),
    Mixture([0.2, 0.5, 0.3], [Normal(-1, 1), StudentT(9, 1, 2), Normal(3, 0.8)]),
    Mixture([0.4, 0.6], [Poisson(6), Geometric(0.4)]),
    Mixture([0.4, 0.6], MvNormal([[-1.0, 0.0], [1.0, 1.0]], COV)),
    Mixture([0.4, 0.6], [Dirichlet([2, 3, 4]), Dirichlet([5, 2, 2])]),
    arraydist([Gamma(3, 2), Gamma(2, 0.5)]),
    arraydist([Normal(1, 2), Beta(2, 3), HalfNormal(2), Normal(0, 1), Uniform(-1, 4)]),
    arraydist([Poisson(2), Binomial(5, 0.3)]),
    arraydist([truncated(Normal(0, 1), lower=0.5), truncated(Normal(1, 2), lower=-1)]),
    arraydist([MvNormal([0.0, 1.0], COV), MvStudentT(9, [1.0, 0.0], scale=2)]),
    transformed(Normal(0.2, 0.4), Exp()),
    transformed(Exponential(2), Shift(1.0) @ Scale(-0.5)),
    transformed(Normal(0, 1), SPLINE),
    transformed(MvNormal([0.0, 0.5], COV), Exp() @ Scale([0.3, 0.2])),
    transformed(Normal([0.0, 1.0], 1), Permute([1, 0]) @ COUPLING),
]
#: Distributions whose `logpdf` is by design not the normalised density of their draws.
UNNORMALISED = [
    ordered(Normal(0, 1).expand(3)),
    ordered(truncated(Normal([3.0, 2.0], 1), lower=0)),
    ordered(truncated(Normal(0, 1), upper=1).expand(3)),
    ordered(Beta(2, 3).expand(3)),
    ordered(Uniform([0.0, 1.0, 0.5], [2.5, 2.0, 3.0])),
    ordered(Dirichlet([4.0, 2.0, 3.0])),
    ordered(MvNormal([0.5, 0.0], COV)),
    right_censored(Weibull(1.5, 2), [True, False, True]),
]
PROPER = TYPICAL + COMBINED


def has_tails(dist):
    return isinstance(dist, Univariate) and not dist.event_shape


def has_density(dist):
    return not dist.support.has_atoms


def is_discrete(dist):
    return dist.support.discrete


def label(dist):
    """Return a short test id that is the same in every process."""
    return repr(dist).split(" at 0x")[0].replace(" ", "")[:90]


def draws(dist, count):
    return dist.sample(np.random.default_rng(0), count)
