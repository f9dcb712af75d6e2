"""Fourteen more of posteriordb's posteriors, with the loops that their Stan programs have."""

import numpy as np
from scipy.special import logit, logsumexp, softmax

from benchmarks.suite.hard import standardised
from ppl import (
    Bernoulli,
    BernoulliLogit,
    Binomial,
    BinomialLogit,
    Categorical,
    Dirichlet,
    Flat,
    Gamma,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    InverseGamma,
    LogNormal,
    Normal,
    PoissonLog,
    StudentT,
    Uniform,
    factor,
    model,
)


@model
def site_counts(years, sites, year, site, counts):
    mu_alpha = ~Normal(0, 10)
    sd_alpha = ~Uniform(0, 5)
    alpha = ~Normal(mu_alpha, sd_alpha).expand(sites)
    log_rate = np.tile(alpha, (years, 1))
    for i in range(len(counts)):
        counts[i] = ~PoissonLog(log_rate[year[i], site[i]])


@model
def capture_by_time(y):
    omega = ~Uniform(0, 1)
    p = ~Uniform(0, 1).expand(y.shape[1])
    for history in y:
        present = np.log(omega) + np.sum(Bernoulli(p).logpdf(history))
        factor(present if history.sum() > 0 else np.logaddexp(present, np.log1p(-omega)))


@model
def capture_by_animal(y):
    animals, occasions = y.shape
    omega = ~Uniform(0, 1)
    mean_p = ~Uniform(0, 1).expand(occasions)
    gamma = ~Normal(0, 10)
    sigma = ~Uniform(0, 3)
    eps_raw = ~Normal(0, 1).expand(animals)
    eps, alpha = sigma * eps_raw, logit(mean_p)
    logit_p = np.zeros(y.shape)
    logit_p[:, 0] = alpha[0] + eps
    for i in range(animals):
        for j in range(1, occasions):
            logit_p[i, j] = alpha[j] + eps[i] + gamma * y[i, j - 1]
    for i in range(animals):
        present = np.log(omega) + np.sum(BernoulliLogit(logit_p[i]).logpdf(y[i]))
        factor(present if y[i].sum() > 0 else np.logaddexp(present, np.log1p(-omega)))


@model
def survey(most, returned):
    theta = ~Uniform(0, 1)
    by_size = np.zeros(most)
    for n in range(1, most + 1):
        if n < returned.max():
            by_size[n - 1] = -np.inf
        else:
            by_size[n - 1] = np.sum(Binomial(n, theta).logpdf(returned)) - np.log(most)
    factor(logsumexp(by_size))


@model
def dugongs(age, length):
    alpha = ~Normal(0, 1000)
    beta = ~Normal(0, 1000)
    lambda_ = ~Uniform(0.5, 1)
    tau = ~Gamma(1e-4, rate=1e-4)
    mean = np.zeros(len(age))
    for i in range(len(age)):
        mean[i] = alpha - beta * lambda_ ** age[i]
    length = ~Normal(mean, 1 / np.sqrt(tau))


@model
def centered_schools(sigma, y):
    mu = ~Normal(0, 5)
    tau = ~HalfCauchy(5)
    theta = ~Normal(mu, tau).expand(len(y))
    y = ~Normal(theta, sigma)


@model
def latent_2pl(items, W, item, person, y):
    alpha = ~LogNormal(1, 1).expand(items)
    beta_free = ~Flat().expand(items - 1)
    lambda_adj = ~StudentT(3, 0, 1).expand(W.shape[1])
    theta = ~Normal(standardised(W) @ lambda_adj, 1)
    beta = np.append(beta_free, -np.sum(beta_free))
    factor(Normal(0, 3).logpdf(beta))
    y = ~BernoulliLogit(alpha[item] * theta[person] - beta[item])


def rating(score, ability, difficulty, steps):
    return Categorical(softmax(np.cumsum(np.append(0.0, ability - difficulty - steps)))).logpdf(
        score
    )


@model
def rating_scale(items, W, item, person, y):
    alpha = ~LogNormal(1, 1).expand(items)
    beta_free = ~Flat().expand(items - 1)
    kappa_free = ~Flat().expand(y.max() - 1)
    lambda_adj = ~StudentT(3, 0, 1).expand(W.shape[1])
    theta = ~Normal(standardised(W) @ lambda_adj, 1)
    beta = np.append(beta_free, -np.sum(beta_free))
    kappa = np.append(kappa_free, -np.sum(kappa_free))
    factor(Normal(0, 3).logpdf(beta))
    factor(Normal(0, 3).logpdf(kappa))
    for n in range(len(y)):
        factor(rating(y[n], theta[person[n]] * alpha[item[n]], beta[item[n]], kappa))


@model
def splines(X, Z, X_sigma, Z_sigma, y):
    Intercept = ~StudentT(3, -13, 36)
    bs = ~Flat().expand(X.shape[1])
    zs_1_1 = ~Normal(0, 1).expand(Z.shape[1])
    sds_1_1 = ~HalfStudentT(3, 36)
    Intercept_sigma = ~StudentT(3, 0, 10)
    bs_sigma = ~Flat().expand(X_sigma.shape[1])
    zs_sigma_1_1 = ~Normal(0, 1).expand(Z_sigma.shape[1])
    sds_sigma_1_1 = ~HalfStudentT(3, 36)
    mean = Intercept + X @ bs + Z @ (sds_1_1 * zs_1_1)
    sigma = Intercept_sigma + X_sigma @ bs_sigma + Z_sigma @ (sds_sigma_1_1 * zs_sigma_1_1)
    for n in range(len(y)):
        sigma[n] = np.exp(sigma[n])
    y = ~Normal(mean, sigma)


@model
def votes(income, vote):
    alpha = ~Flat()
    beta = ~Flat().expand(1)
    vote = ~BernoulliLogit(alpha + income[:, None] @ beta)


@model
def five_normals(K, y):
    theta = ~Dirichlet(np.ones(K))
    mu = ~Normal(0, 10).expand(K)
    sigma = ~Uniform(0, 10).expand(K)
    parts = np.zeros(K)
    for n in range(len(y)):
        for k in range(K):
            parts[k] = np.log(theta[k]) + Normal(mu[k], sigma[k]).logpdf(y[n])
        factor(logsumexp(parts))


@model
def radon_uranium(counties, county, log_uranium, floor, y):
    sigma_alpha = ~HalfNormal(1)
    sigma_y = ~HalfNormal(1)
    mu_alpha = ~Normal(0, 10)
    beta = ~Normal(0, 10).expand(2)
    alpha = ~Normal(mu_alpha, sigma_alpha).expand(counties)
    for n in range(len(y)):
        of_county = alpha[county[n]] + log_uranium[n] * beta[0]
        y[n] = ~Normal(of_county + floor[n] * beta[1], sigma_y)


@model
def seeds(x1, x2, sown, grown):
    alpha0 = ~Normal(0, 1)
    alpha1 = ~Normal(0, 1)
    alpha2 = ~Normal(0, 1)
    alpha12 = ~Normal(0, 1)
    sigma = ~HalfCauchy(1)
    c = ~Normal(0, sigma).expand(len(sown))
    effects = alpha0 + alpha1 * x1 + alpha2 * x2 + alpha12 * x1 * x2
    grown = ~BinomialLogit(sown, effects + c - np.mean(c))


@model
def surgical(operations, deaths):
    mu = ~Normal(0, 1000)
    sigmasq = ~InverseGamma(0.001, 0.001)
    b = ~Normal(mu, np.sqrt(sigmasq)).expand(len(deaths))
    deaths = ~BinomialLogit(operations, b)
