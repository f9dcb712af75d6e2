"""Probability distributions, their supports and bijectors, in plain NumPy."""

from distributions import supports
from distributions.base import Distribution
from distributions.bijectors.affine import Scale, Shift
from distributions.bijectors.base import Bijector
from distributions.bijectors.elementwise import Exp
from distributions.bijectors.flows import Coupling, Permute, RationalQuadraticSpline
from distributions.combinators.mixture import Mixture
from distributions.combinators.ordering import ordered
from distributions.combinators.stack import arraydist
from distributions.combinators.transformation import transformed
from distributions.combinators.truncation import censored, right_censored, truncated
from distributions.combinators.zeros import hurdle, zero_inflated
from distributions.continuous.bounded import Beta, Kumaraswamy, LogitNormal, Triangular
from distributions.continuous.circular import VonMises
from distributions.continuous.extreme import GeneralizedExtremeValue, GeneralizedPareto, Gumbel
from distributions.continuous.flat import Flat, LogUniform, Uniform
from distributions.continuous.gamma import ChiSquared, Exponential, Gamma, InverseGamma
from distributions.continuous.laplace import AsymmetricLaplace, Laplace, Logistic
from distributions.continuous.lifetime import Pareto, Rayleigh, Weibull
from distributions.continuous.normal import HalfNormal, LogNormal, Normal
from distributions.continuous.skewed import ExGaussian, InverseGaussian, SkewNormal
from distributions.continuous.student import Cauchy, HalfCauchy, HalfStudentT, StudentT
from distributions.discrete.binomial import Bernoulli, BernoulliLogit, Binomial, BinomialLogit
from distributions.discrete.categorical import (
    Categorical,
    CategoricalLogit,
    OrderedLogistic,
    OrderedProbit,
)
from distributions.discrete.counts import Geometric, NegativeBinomial, Poisson, PoissonLog
from distributions.discrete.finite import BetaBinomial, DiscreteUniform, Hypergeometric
from distributions.multivariate.covariance import LKJ, InverseWishart, LKJCholesky, Wishart
from distributions.multivariate.normal import (
    GaussianRandomWalk,
    MatrixNormal,
    MvNormal,
    MvStudentT,
    ZeroSumNormal,
)
from distributions.multivariate.simplex import Dirichlet, DirichletMultinomial, Multinomial
from distributions.univariate import Univariate

__all__ = [
    "AsymmetricLaplace",
    "Bernoulli",
    "BernoulliLogit",
    "Beta",
    "BetaBinomial",
    "Bijector",
    "Binomial",
    "BinomialLogit",
    "Categorical",
    "CategoricalLogit",
    "Cauchy",
    "ChiSquared",
    "Coupling",
    "Dirichlet",
    "DirichletMultinomial",
    "DiscreteUniform",
    "Distribution",
    "ExGaussian",
    "Exp",
    "Exponential",
    "Flat",
    "Gamma",
    "GaussianRandomWalk",
    "GeneralizedExtremeValue",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Hypergeometric",
    "InverseGamma",
    "InverseGaussian",
    "InverseWishart",
    "Kumaraswamy",
    "LKJ",
    "LKJCholesky",
    "Laplace",
    "LogNormal",
    "LogUniform",
    "Logistic",
    "LogitNormal",
    "MatrixNormal",
    "Mixture",
    "Multinomial",
    "MvNormal",
    "MvStudentT",
    "NegativeBinomial",
    "Normal",
    "OrderedLogistic",
    "OrderedProbit",
    "Pareto",
    "Permute",
    "Poisson",
    "PoissonLog",
    "RationalQuadraticSpline",
    "Rayleigh",
    "Scale",
    "Shift",
    "SkewNormal",
    "StudentT",
    "Triangular",
    "Uniform",
    "Univariate",
    "VonMises",
    "Weibull",
    "Wishart",
    "ZeroSumNormal",
    "arraydist",
    "censored",
    "hurdle",
    "ordered",
    "right_censored",
    "supports",
    "transformed",
    "truncated",
    "zero_inflated",
]
