"""Probability distributions, their supports and bijectors, in plain NumPy."""

from distributions import supports
from distributions.base import Distribution
from distributions.bijectors.affine import Scale, Shift
from distributions.bijectors.base import Bijector
from distributions.bijectors.elementwise import Exp
from distributions.bijectors.flows import Coupling, Permute, RationalQuadraticSpline
from distributions.combinators.mixture import Mixture
from distributions.combinators.observations import interval_censored, right_censored, weighted
from distributions.combinators.ordering import ordered
from distributions.combinators.stack import arraydist
from distributions.combinators.transformation import transformed
from distributions.combinators.truncation import censored, truncated
from distributions.combinators.zeros import hurdle, zero_inflated
from distributions.continuous.bounded import Beta, Kumaraswamy, LogitNormal, Triangular
from distributions.continuous.circular import VonMises
from distributions.continuous.diffusion import Wiener
from distributions.continuous.extreme import GeneralizedExtremeValue, GeneralizedPareto, Gumbel
from distributions.continuous.flat import Flat, LogUniform, Uniform
from distributions.continuous.gamma import ChiSquared, Exponential, Gamma, InverseGamma
from distributions.continuous.laplace import AsymmetricLaplace, Laplace, Logistic
from distributions.continuous.lifetime import (
    Frechet,
    Gompertz,
    LogLogistic,
    Pareto,
    Rayleigh,
    Rice,
    Weibull,
)
from distributions.continuous.normal import HalfNormal, LogNormal, Normal
from distributions.continuous.skewed import ExGaussian, InverseGaussian, SkewNormal
from distributions.continuous.student import (
    Cauchy,
    HalfCauchy,
    HalfStudentT,
    SkewStudentT,
    StudentT,
)
from distributions.discrete.binomial import Bernoulli, BernoulliLogit, Binomial, BinomialLogit
from distributions.discrete.categorical import (
    Categorical,
    CategoricalLogit,
    OrderedLogistic,
    OrderedProbit,
)
from distributions.discrete.counts import (
    BetaNegativeBinomial,
    Geometric,
    NegativeBinomial,
    Poisson,
    PoissonLog,
    Skellam,
)
from distributions.discrete.finite import BetaBinomial, DiscreteUniform, Hypergeometric
from distributions.multivariate.covariance import (
    LKJ,
    InverseWishart,
    InverseWishartCholesky,
    LKJCholesky,
    Wishart,
    WishartCholesky,
)
from distributions.multivariate.normal import (
    GaussianRandomWalk,
    MatrixNormal,
    MvNormal,
    MvStudentT,
    ZeroSumNormal,
)
from distributions.multivariate.simplex import (
    Dirichlet,
    DirichletMultinomial,
    Multinomial,
    MultinomialLogit,
)
from distributions.processes.autoregression import AR
from distributions.processes.bases import HilbertBasis, PeriodicBasis, SplineBasis
from distributions.processes.kernels import (
    GaussianProcess,
    Linear,
    Matern,
    Periodic,
    SquaredExponential,
)
from distributions.processes.spatial import CAR, ICAR
from distributions.processes.state_space import StateSpace
from distributions.univariate import Univariate

__all__ = [
    "AR",
    "AsymmetricLaplace",
    "Bernoulli",
    "BernoulliLogit",
    "Beta",
    "BetaBinomial",
    "BetaNegativeBinomial",
    "Bijector",
    "Binomial",
    "BinomialLogit",
    "CAR",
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
    "Frechet",
    "Gamma",
    "GaussianProcess",
    "GaussianRandomWalk",
    "GeneralizedExtremeValue",
    "GeneralizedPareto",
    "Geometric",
    "Gompertz",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "HilbertBasis",
    "Hypergeometric",
    "ICAR",
    "InverseGamma",
    "InverseGaussian",
    "InverseWishart",
    "InverseWishartCholesky",
    "Kumaraswamy",
    "LKJ",
    "LKJCholesky",
    "Laplace",
    "Linear",
    "LogLogistic",
    "LogNormal",
    "LogUniform",
    "Logistic",
    "LogitNormal",
    "Matern",
    "MatrixNormal",
    "Mixture",
    "Multinomial",
    "MultinomialLogit",
    "MvNormal",
    "MvStudentT",
    "NegativeBinomial",
    "Normal",
    "OrderedLogistic",
    "OrderedProbit",
    "Pareto",
    "Periodic",
    "PeriodicBasis",
    "Permute",
    "Poisson",
    "PoissonLog",
    "RationalQuadraticSpline",
    "Rayleigh",
    "Rice",
    "Scale",
    "Shift",
    "Skellam",
    "SkewNormal",
    "SkewStudentT",
    "SplineBasis",
    "SquaredExponential",
    "StateSpace",
    "StudentT",
    "Triangular",
    "Uniform",
    "Univariate",
    "VonMises",
    "Weibull",
    "Wiener",
    "Wishart",
    "WishartCholesky",
    "ZeroSumNormal",
    "arraydist",
    "censored",
    "hurdle",
    "interval_censored",
    "ordered",
    "right_censored",
    "supports",
    "transformed",
    "truncated",
    "weighted",
    "zero_inflated",
]
