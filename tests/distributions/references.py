"""Independent truth: SciPy's distributions, and textbook densities in mpmath."""

import mpmath as mp
import numpy as np
from mpmath import exp, log, loggamma, pi, sqrt
from scipy import special, stats


def _gamma_scale(scale, rate):
    return 1 / rate if scale is None else scale


def _covariance(loc, cov=None, scale=None, chol=None, precision=None):
    if scale is not None:
        return np.diag(np.ones(np.broadcast(loc, scale).shape) * scale**2)
    if chol is not None:
        return chol @ chol.T
    return cov if precision is None else np.linalg.inv(precision)


def _mv_normal(loc, **form):
    cov = _covariance(loc, **form)
    return stats.multivariate_normal(loc + np.zeros(len(cov)), cov)


def _negative_binomial(n=None, p=None, mean=None, dispersion=None, log_mean=None):
    mean = mean if log_mean is None else np.e**log_mean
    return (n, p) if mean is None else (dispersion, dispersion / (dispersion + mean))


def _beta(alpha=None, beta=None, mean=None, precision=None):
    return (alpha, beta) if mean is None else (mean * precision, (1 - mean) * precision)


def _table(p):
    return stats.rv_discrete(values=(np.arange(len(p)), p))


def _ordinal(cdf):
    return lambda eta, cutpoints: _table(np.diff([0, *cdf(cutpoints - eta), 1]))


SCIPY = {
    "AsymmetricLaplace": lambda loc, scale, asymmetry: stats.laplace_asymmetric(
        asymmetry, loc, scale
    ),
    "Bernoulli": stats.bernoulli,
    "BernoulliLogit": lambda logit: stats.bernoulli(special.expit(logit)),
    "Beta": lambda **form: stats.beta(*_beta(**form)),
    "BetaNegativeBinomial": lambda n, alpha, beta: stats.betanbinom(int(n), alpha, beta),
    "BetaBinomial": lambda n, alpha, beta: stats.betabinom(int(n), alpha, beta),
    "Binomial": stats.binom,
    "BinomialLogit": lambda n, logit: stats.binom(n, special.expit(logit)),
    "Categorical": _table,
    "CategoricalLogit": lambda logits: _table(special.softmax(logits)),
    "Cauchy": stats.cauchy,
    "ChiSquared": stats.chi2,
    "Dirichlet": stats.dirichlet,
    "DirichletMultinomial": lambda n, alpha: stats.dirichlet_multinomial(alpha, int(n)),
    "DiscreteUniform": lambda lower, upper: stats.randint(lower, upper + 1),
    "ExGaussian": lambda loc, scale, tau: stats.exponnorm(tau / scale, loc, scale),
    "Exponential": lambda scale=None, rate=None: stats.expon(0, _gamma_scale(scale, rate)),
    "Frechet": lambda shape, scale: stats.invweibull(shape, 0, scale),
    "Gamma": lambda shape, scale=None, rate=None: stats.gamma(shape, 0, _gamma_scale(scale, rate)),
    "GeneralizedExtremeValue": lambda loc, scale, shape: stats.genextreme(-shape, loc, scale),
    "GeneralizedPareto": lambda loc, scale, shape: stats.genpareto(shape, loc, scale),
    "Geometric": lambda p: stats.geom(p, loc=-1),
    "Gompertz": lambda shape, scale: stats.gompertz(shape, 0, scale),
    "Gumbel": stats.gumbel_r,
    "HalfCauchy": stats.halfcauchy,
    "HalfNormal": stats.halfnorm,
    "Hypergeometric": lambda successes, failures, n: stats.hypergeom(
        int(successes + failures), int(successes), int(n)
    ),
    "InverseGamma": lambda shape, scale: stats.invgamma(shape, 0, scale),
    "InverseGaussian": lambda mean, shape: stats.invgauss(mean / shape, 0, shape),
    "InverseWishart": lambda df, scale: stats.invwishart(float(df), scale),
    "Laplace": stats.laplace,
    "LogLogistic": lambda shape, scale: stats.fisk(shape, 0, scale),
    "LogNormal": lambda loc, scale: stats.lognorm(scale, 0, np.exp(loc)),
    "LogUniform": lambda lower, upper: stats.loguniform(lower, upper),
    "Logistic": stats.logistic,
    "LogitNormal": lambda loc, scale: stats.johnsonsb(-loc / scale, 1 / scale),
    "MatrixNormal": lambda loc, row_cov, column_cov: stats.matrix_normal(loc, row_cov, column_cov),
    "Multinomial": lambda n, p: stats.multinomial(int(n), p),
    "MultinomialLogit": lambda n, logits: stats.multinomial(int(n), special.softmax(logits)),
    "MvNormal": _mv_normal,
    "MvStudentT": lambda df, loc, **form: stats.multivariate_t(loc, _covariance(loc, **form), df),
    "NegativeBinomial": lambda **form: stats.nbinom(*_negative_binomial(**form)),
    "Normal": stats.norm,
    "OrderedLogistic": _ordinal(special.expit),
    "OrderedProbit": _ordinal(special.ndtr),
    "Pareto": lambda shape, scale: stats.pareto(shape, 0, scale),
    "Poisson": lambda rate: stats.poisson(rate),
    "PoissonLog": lambda log_rate: stats.poisson(np.exp(log_rate)),
    "Rayleigh": stats.rayleigh,
    "Rice": lambda distance, scale: stats.rice(distance / scale, 0, scale),
    "Skellam": lambda first, second: stats.skellam(first, second),
    "SkewNormal": lambda loc, scale, shape: stats.skewnorm(shape, loc, scale),
    "SkewStudentT": lambda left, right, loc, scale: stats.jf_skew_t(left, right, loc, scale),
    "StudentT": stats.t,
    "Triangular": lambda lower, upper, mode: stats.triang(
        (mode - lower) / (upper - lower), lower, upper - lower
    ),
    "Uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
    "VonMises": lambda loc, concentration: stats.vonmises(concentration, loc),
    "Weibull": lambda shape, scale: stats.weibull_min(shape, 0, scale),
    "Wishart": lambda df, scale: stats.wishart(float(df), scale),
}


def normal(x, loc, scale):
    return exp(-(((x - loc) / scale) ** 2) / 2) / (scale * sqrt(2 * pi))


def student(x, df, loc, scale):
    return (1 + ((x - loc) / scale) ** 2 / df) ** (-(df + 1) / 2) / (
        sqrt(df) * mp.beta(df / 2, 0.5) * scale
    )


def gamma(x, shape, scale=None, rate=None):
    scale = _gamma_scale(scale, rate)
    return x ** (shape - 1) * exp(-x / scale) / (mp.gamma(shape) * scale**shape)


def expit(x):
    return 1 / (1 + exp(-x))


def binomial(x, n, p, q):
    return mp.binomial(n, x) * p**x * q ** (n - x)


def poisson(x, rate):
    return rate**x * exp(-rate) / mp.factorial(x)


def negative_binomial(x, **form):
    n, p = _negative_binomial(**form)
    return mp.binomial(x + n - 1, x) * p**n * (1 - p) ** x


def pareto_tail(x, loc, scale, shape):
    z = (x - loc) / scale
    return (1 + shape * z) ** (-1 / shape) if shape else exp(-z)


def generalized_pareto(x, loc, scale, shape):
    return pareto_tail(x, loc, scale, shape) ** (1 + shape) / scale


def triangular(x, lower, upper, mode):
    end = lower if x < mode else upper
    return 2 / (upper - lower) * (1 if x == mode else (x - end) / (mode - end))


def ordinal(cdf):
    def mass(x, eta, cutpoints):
        below, above = (c - eta for c in [-mp.inf, *cutpoints, mp.inf][int(x) : int(x) + 2])
        return cdf(-below) - cdf(-above) if below > 0 else cdf(above) - cdf(below)

    return mass


def multi_beta(alpha):
    return mp.fprod(map(mp.gamma, alpha)) / mp.gamma(sum(alpha))


def multi_gamma(a, dim):
    return pi ** (dim * (dim - 1) / 4) * mp.fprod(mp.gamma(a - j / 2) for j in range(dim))


def multi_choose(n, x):
    return mp.factorial(n) / mp.fprod(map(mp.factorial, x))


def det(matrix):
    return mp.det(mp.matrix(matrix.tolist()))


def inverse(matrix):
    return np.array(mp.inverse(mp.matrix(matrix.tolist())).tolist())


def mahalanobis(x, loc, cov=None, scale=None, chol=None, precision=None):
    """Return the squared distance and the determinant of the covariance."""
    if cov is None:
        cov = _covariance(loc, None, scale, chol) if precision is None else inverse(precision)
    return (x - loc) @ inverse(cov) @ (x - loc), det(cov)


def mv_normal(x, **form):
    distance, determinant = mahalanobis(x, **form)
    return exp(-distance / 2) / sqrt((2 * pi) ** len(x) * determinant)


def mv_student(x, df, **form):
    (distance, determinant), dim = mahalanobis(x, **form), len(x)
    ratio = exp(loggamma((df + dim) / 2) - loggamma(df / 2))
    return ratio * (1 + distance / df) ** (-(df + dim) / 2) / sqrt((df * pi) ** dim * determinant)


def lkj(x, dim, eta):
    normaliser, dim = 1, int(dim)
    for k in range(1, dim):
        b = eta + (dim - k - 1) / 2
        normaliser *= 2 ** ((2 * eta - 2 + dim - k) * (dim - k)) * mp.beta(b, b) ** (dim - k)
    return det(x) ** (eta - 1) / normaliser


def wishart(x, df, scale):
    dim = len(x)
    kernel = det(x) ** ((df - dim - 1) / 2) * exp(-np.trace(inverse(scale) @ x) / 2)
    return kernel / (2 ** (df * dim / 2) * det(scale) ** (df / 2) * multi_gamma(df / 2, dim))


def inverse_wishart(x, df, scale):
    return wishart(inverse(x), df, inverse(scale)) / det(x) ** (len(x) + 1)


def of_factor(density):
    def of_cholesky(x, df, chol):
        jacobian = mp.fprod(2 * x[i, i] ** (len(x) - i) for i in range(len(x)))
        return density(x @ x.T, df, chol @ chol.T) * jacobian

    return of_cholesky


def beta_density(x, alpha, beta):
    return x ** (alpha - 1) * (1 - x) ** (beta - 1) / mp.beta(alpha, beta)


def skellam(x, first, second):
    if not second:
        return poisson(x, first)
    bessel = mp.besseli(abs(x), 2 * sqrt(first * second), maxterms=10**6)
    return exp(-first - second) * (first / second) ** (x / 2) * bessel


def skew_student(x, left, right, loc, scale):
    t = (x - loc) / scale
    root = sqrt(left + right + t**2)
    near, far = (root + abs(t)) / root, (left + right) / (root * (root + abs(t)))
    rising, falling = (near, far) if t > 0 else (far, near)
    normaliser = 2 ** (left + right - 1) * mp.beta(left, right) * sqrt(left + right) * scale
    return rising ** (left + 0.5) * falling ** (right + 0.5) / normaliser


def wiener(x, boundary, delay, bias, drift):
    time, (bias, drift) = abs(x) - delay, (1 - bias, -drift) if x > 0 else (bias, drift)
    images = (boundary * (bias + 2 * k) for k in range(-60, 61))
    total = sum(image / time * normal(image, 0, sqrt(time)) for image in images)
    return total * exp(-drift * boundary * bias - drift**2 * time / 2)


def _adjacency(graph):
    weights = np.zeros((graph.size, graph.size))
    weights[graph.first, graph.second] = graph.weights
    return weights + weights.T


def car(x, neighbours, rho, scale, loc, size=None):
    weights = _adjacency(neighbours)
    degrees = np.where(weights.any(1), weights.sum(1), 1)
    return mv_normal(x, loc=loc, precision=(np.diag(degrees) - weights * rho) / scale**2)


def icar(x, neighbours, scale, scaled, size=None):
    weights = _adjacency(neighbours)
    cov = np.linalg.pinv(np.diag(np.where(weights.any(1), weights.sum(1), 1)) - weights, 1e-10)
    if scaled:
        linked = np.abs(cov) > 1e-12
        cov /= np.exp(linked @ np.log(np.diag(cov)) / linked.sum(1))
    plane = stats.multivariate_normal(cov=cov, allow_singular=True)
    return exp(plane.logpdf((x / scale).astype(float))) / scale**plane.cov_object.rank


def autoregression(x, steps, coefficients, scale, loc, start=None):
    """Start from zeros so long ago that they are forgotten, by doubling the time elapsed."""
    z, order = x - loc, len(coefficients)
    if start is None:
        power = np.vstack([coefficients, np.eye(order)[:-1]])
        cov = np.diag(np.eye(order)[0]) * scale**2
        for _ in range(40):
            cov, power = cov + power @ cov @ power.T, power @ power
        head = mv_normal(z[:order], loc=0, cov=cov[: len(z), : len(z)])
    else:
        z, head = np.r_[start, z], 1
    means = (coefficients @ z[t - order : t][::-1] for t in range(order, len(z)))
    return head * mp.fprod(normal(*pair, scale) for pair in zip(z[order:], means, strict=True))


def joint_of_state_space(shape, transition, design, state_cov, scale, start_cov, start, loc):
    """Return the mean and covariance of all states, and the map and noise that give the data."""
    shape, size = tuple(map(int, np.atleast_1d(shape))), len(transition)
    powers = [np.linalg.matrix_power(transition, t) for t in range(shape[0])]
    times = range(shape[0])
    spread = np.block([[powers[abs(t - s)] * (t >= s) for s in times] for t in times])
    shocks = np.kron(np.diag(np.eye(shape[0])[0]), start_cov - state_cov)
    shocks = shocks + np.kron(np.eye(shape[0]), state_cov)
    rows = np.broadcast_to(design, (*shape, size)).reshape(shape[0], -1, size)
    observe = np.block([[rows[t] * (t == s) for s in times] for t in times])
    mean = spread[:, :size] @ np.broadcast_to(start, size)
    loc, scale = (np.broadcast_to(value, shape).ravel() for value in (loc, scale))
    return mean, spread @ shocks @ spread.T, observe, loc, np.diag(scale**2)


def state_space(x, **form):
    mean, cov, observe, loc, noise = joint_of_state_space(**form)
    return mv_normal(x.ravel(), loc=loc + observe @ mean, cov=observe @ cov @ observe.T + noise)


DENSITIES = {
    "AR": autoregression,
    "CAR": car,
    "ICAR": icar,
    "StateSpace": state_space,
    "AsymmetricLaplace": lambda x, loc, scale, asymmetry: (
        exp((x - loc) / scale * (1 / asymmetry if x < loc else -asymmetry))
        / (scale * (asymmetry + 1 / asymmetry))
    ),
    "Bernoulli": lambda x, p: p if x else 1 - p,
    "BernoulliLogit": lambda x, logit: expit(logit if x else -logit),
    "Beta": lambda x, **form: beta_density(x, *_beta(**form)),
    "BetaNegativeBinomial": lambda x, n, alpha, beta: (
        mp.binomial(x + n - 1, x) * mp.beta(alpha + n, beta + x) / mp.beta(alpha, beta)
    ),
    "BetaBinomial": lambda x, n, alpha, beta: (
        mp.binomial(n, x) * mp.beta(x + alpha, n - x + beta) / mp.beta(alpha, beta)
    ),
    "Binomial": lambda x, n, p: binomial(x, n, p, 1 - p),
    "BinomialLogit": lambda x, n, logit: binomial(x, n, expit(logit), expit(-logit)),
    "Categorical": lambda x, p: p[int(x)],
    "CategoricalLogit": lambda x, logits: exp(logits[int(x)]) / sum(map(exp, logits)),
    "Cauchy": lambda x, loc, scale: student(x, mp.mpf(1), loc, scale),
    "ChiSquared": lambda x, df: gamma(x, df / 2, 2),
    "Dirichlet": lambda x, alpha: mp.fprod((x / sum(x)) ** (alpha - 1)) / multi_beta(alpha),
    "DirichletMultinomial": lambda x, n, alpha: (
        multi_choose(n, x) * multi_beta(alpha + x) / multi_beta(alpha)
    ),
    "DiscreteUniform": lambda x, lower, upper: 1 / (upper - lower + 1),
    "ExGaussian": lambda x, loc, scale, tau: (
        exp((scale / tau) ** 2 / 2 - (x - loc) / tau)
        * mp.ncdf((x - loc) / scale - scale / tau)
        / tau
    ),
    "Exponential": lambda x, **form: gamma(x, 1, **form),
    "Frechet": lambda x, shape, scale: (
        shape / x * (scale / x) ** shape * exp(-((scale / x) ** shape))
    ),
    "Gamma": gamma,
    "GaussianRandomWalk": lambda x, steps, scale, drift, start: mp.fprod(
        normal(step, drift, scale) for step in np.diff([start, *x])
    ),
    "GeneralizedExtremeValue": lambda x, **form: (
        generalized_pareto(x, **form) * exp(-pareto_tail(x, **form))
    ),
    "GeneralizedPareto": generalized_pareto,
    "Geometric": lambda x, p: p * (1 - p) ** x,
    "Gompertz": lambda x, shape, scale: (
        shape / scale * exp(x / scale - shape * mp.expm1(x / scale))
    ),
    "Gumbel": lambda x, loc, scale: exp((loc - x) / scale - exp((loc - x) / scale)) / scale,
    "HalfCauchy": lambda x, scale: 2 * student(x, mp.mpf(1), 0, scale),
    "HalfNormal": lambda x, scale: 2 * normal(x, 0, scale),
    "HalfStudentT": lambda x, df, scale: 2 * student(x, df, 0, scale),
    "Hypergeometric": lambda x, successes, failures, n: (
        mp.binomial(successes, x)
        * mp.binomial(failures, n - x)
        / mp.binomial(successes + failures, n)
    ),
    "InverseGamma": lambda x, shape, scale: gamma(1 / x, shape, rate=scale) / x**2,
    "InverseGaussian": lambda x, mean, shape: (
        sqrt(shape / (2 * pi * x**3)) * exp(-shape * (x - mean) ** 2 / (2 * mean**2 * x))
    ),
    "InverseWishart": inverse_wishart,
    "InverseWishartCholesky": of_factor(inverse_wishart),
    "Kumaraswamy": lambda x, alpha, beta: (
        alpha * beta * x ** (alpha - 1) * (1 - x**alpha) ** (beta - 1)
    ),
    "LKJ": lkj,
    "LKJCholesky": lambda x, dim, eta: (
        lkj(x @ x.T, dim, eta) * mp.fprod(x[i, i] ** (dim - 1 - i) for i in range(len(x)))
    ),
    "Laplace": lambda x, loc, scale: exp(-abs(x - loc) / scale) / (2 * scale),
    "LogLogistic": lambda x, shape, scale: (
        shape / x * (x / scale) ** shape / (1 + (x / scale) ** shape) ** 2
    ),
    "LogNormal": lambda x, loc, scale: normal(log(x), loc, scale) / x,
    "LogUniform": lambda x, lower, upper: 1 / (x * log(upper / lower)),
    "Logistic": lambda x, loc, scale: expit((x - loc) / scale) * expit((loc - x) / scale) / scale,
    "LogitNormal": lambda x, loc, scale: normal(log(x / (1 - x)), loc, scale) / (x * (1 - x)),
    "MatrixNormal": lambda x, loc, row_cov, column_cov: mv_normal(
        (x - loc).ravel(), loc=0, cov=np.kron(row_cov, column_cov)
    ),
    "Multinomial": lambda x, n, p: multi_choose(n, x) * mp.fprod(p**x),
    "MultinomialLogit": lambda x, n, logits: (
        multi_choose(n, x)
        * mp.fprod(exp(a) ** k for a, k in zip(logits, x, strict=True))
        / sum(map(exp, logits)) ** n
    ),
    "MvNormal": mv_normal,
    "MvStudentT": mv_student,
    "NegativeBinomial": negative_binomial,
    "Normal": normal,
    "OrderedLogistic": ordinal(expit),
    "OrderedProbit": ordinal(mp.ncdf),
    "Pareto": lambda x, shape, scale: shape * scale**shape / x ** (shape + 1),
    "Poisson": poisson,
    "PoissonLog": lambda x, log_rate: poisson(x, exp(log_rate)),
    "Rayleigh": lambda x, scale: x / scale**2 * exp(-((x / scale) ** 2) / 2),
    "Rice": lambda x, distance, scale: (
        x
        / scale**2
        * exp(-(x**2 + distance**2) / (2 * scale**2))
        * mp.besseli(0, x * distance / scale**2)
    ),
    "Skellam": skellam,
    "SkewNormal": lambda x, loc, scale, shape: (
        2 * normal(x, loc, scale) * mp.ncdf(shape * (x - loc) / scale)
    ),
    "SkewStudentT": skew_student,
    "StudentT": student,
    "Triangular": triangular,
    "Uniform": lambda x, lower, upper: 1 / (upper - lower),
    "VonMises": lambda x, loc, concentration: (
        exp(concentration * mp.cos(x - loc)) / (2 * pi * mp.besseli(0, concentration))
    ),
    "Weibull": lambda x, shape, scale: (
        shape / scale * (x / scale) ** (shape - 1) * exp(-((x / scale) ** shape))
    ),
    "Wiener": wiener,
    "Wishart": wishart,
    "WishartCholesky": of_factor(wishart),
    "ZeroSumNormal": lambda x, dim, scale: (
        mp.fprod(normal(entry, 0, scale) for entry in x) / normal(0, 0, scale)
    ),
}


def exact_logpdf(dist, x):
    """Return the log density at one event, computed with 250 digits."""
    convert = np.frompyfunc(lambda v: mp.mpf(float(v)) if np.isscalar(v) else v, 1, 1)
    with mp.workdps(250), np.errstate(all="ignore"):
        parameters = {name: convert(value) for name, value in dist.parameters.items()}
        return float(log(DENSITIES[type(dist).__name__](convert(x), **parameters)))
