"""Probability distributions, their supports and bijectors, in plain NumPy."""

from distributions.base import Distribution as Distribution
from distributions.bijectors.elementwise import Exp, Scale, Shift
from distributions.continuous.bounded import Beta, Kumaraswamy, LogitNormal, Triangular
from distributions.continuous.flat import Flat, LogUniform, Uniform
from distributions.continuous.gamma import ChiSquared, Exponential, Gamma, InverseGamma
from distributions.continuous.normal import HalfNormal, LogNormal, Normal
from distributions.continuous.student import Cauchy, HalfCauchy, HalfStudentT, StudentT
from distributions.discrete.binomial import Bernoulli, BernoulliLogit, Binomial, BinomialLogit
from distributions.discrete.counts import Geometric, NegativeBinomial, Poisson, PoissonLog

__all__ = [
    "Bernoulli",
    "BernoulliLogit",
    "Beta",
    "Binomial",
    "BinomialLogit",
    "Cauchy",
    "ChiSquared",
    "Exp",
    "Exponential",
    "Flat",
    "Gamma",
    "Geometric",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "InverseGamma",
    "Kumaraswamy",
    "LogNormal",
    "LogUniform",
    "LogitNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "PoissonLog",
    "Scale",
    "Shift",
    "StudentT",
    "Triangular",
    "Uniform",
]
