"""Models outside the suite, written in other styles, to see whether speed carries over.

    python -m benchmarks.idioms

It needs POSTERIORDB, and prints a table.
"""

import math
import time
import warnings

import numpy as np
from scipy.special import expit, logsumexp

import ppl
from benchmarks.suite.posteriors import read
from ppl import (
    Bernoulli,
    Dirichlet,
    Exponential,
    Flat,
    HalfCauchy,
    HalfNormal,
    LKJCholesky,
    MvNormal,
    NegativeBinomial,
    Normal,
    StudentT,
    factor,
    model,
    observe,
    ordered,
)


@model
def autoregression(lags, y):
    alpha = ~Normal(0, 10)
    beta = ~Normal(0, 10).expand(lags)
    sigma = ~HalfCauchy(2.5)
    for t in range(lags, len(y)):
        mean = alpha
        for k in range(lags):
            mean += beta[k] * y[t - k - 1]
        y[t] = ~Normal(mean, sigma)


@model
def arma(y):
    mu = ~Normal(0, 10)
    phi = ~Normal(0, 2)
    theta = ~Normal(0, 2)
    sigma = ~HalfCauchy(2.5)
    errors = [y[0] - mu - phi * mu]
    for previous, current in zip(y, y[1:], strict=False):
        errors.append(current - (mu + phi * previous + theta * errors[-1]))
    observe(Normal(0, sigma), np.array(errors))


@model
def trend(year, y):
    alpha = ~Normal(9.3, 100)
    beta = ~Normal(0, 0.03)
    sigma = ~Flat(lower=0)
    y = ~Normal(alpha + beta * year, sigma)


@model
def robust_earnings(height, male, earn):
    beta = ~Flat().expand(4)
    sigma = ~Flat(lower=0)
    nu = ~Exponential(30)
    design = np.column_stack([np.ones(len(male)), height, male, height * male])
    observe(StudentT(nu, design.dot(beta), sigma), np.log(earn))


@model
def wells_by_probability(distance, arsenic, switched):
    b = ~Flat().expand(3)
    switched = ~Bernoulli(expit(b[0] + b[1] * distance / 100 + b[2] * np.log(arsenic)))


@model
def overdispersed(iq, score):
    b = ~Normal(0, 5).expand(2)
    dispersion = ~Exponential(10)
    score = ~NegativeBinomial(mean=np.exp(b[0] + b[1] * (iq - 100) / 15), dispersion=dispersion)


@model
def correlated_slopes(county, floor, y):
    mean = ~Normal(0, 5).expand(2)
    scales = ~HalfNormal(1).expand(2)
    factor_ = ~LKJCholesky(2, 2.0)
    z = ~Normal(0, 1).expand(county.max() + 1, 2)
    effects = mean + z @ (scales[:, None] * factor_).T
    sigma = ~HalfNormal(1)
    y = ~Normal(effects[county, 0] + effects[county, 1] * floor, sigma)


@model
def county_by_county(county, y):
    mu = ~Normal(0, 5)
    tau = ~HalfNormal(1)
    sigma = ~HalfNormal(1)
    a = ~Normal(mu, tau).expand(county.max() + 1)
    for j in range(len(a)):
        observe(Normal(a[j], sigma), y[county == j])


@model
def scalar_hmm(speed):
    rows = ~Dirichlet(np.array([[4.0, 2.0], [2.0, 4.0]]))
    rate = ~ordered(HalfNormal(5).expand(2))
    forward = [0.0, 0.0]
    for value in speed:
        forward = [
            logsumexp([forward[j] + math.log(rows[j, k]) for j in range(2)])
            + Exponential(rate=rate[k]).logpdf(value)
            for k in range(2)
        ]
    factor(logsumexp(forward))


@model
def marginal_process(x, y):
    length = ~HalfNormal(30)
    size = ~HalfNormal(2)
    noise = ~HalfNormal(2)
    covariance = size**2 * np.exp(-0.5 * np.subtract.outer(x, x) ** 2 / length**2)
    y = ~MvNormal(np.full(len(x), 9.3), covariance + noise**2 * np.eye(len(x)))


def posteriors():
    climate, earnings, wells = read("kilpisjarvi_mod"), read("earnings"), read("wells_data")
    radon, kids = read("radon_all"), read("kidiq")
    county = radon["county_idx"] - 1
    return [
        autoregression(5, read("arK")["y"]),
        arma(read("arma")["y"]),
        trend(climate["x"], climate["y"]),
        robust_earnings(earnings["height"], earnings["male"], earnings["earn"]),
        wells_by_probability(wells["dist"], wells["arsenic"], wells["switched"]),
        overdispersed(kids["mom_iq"], kids["kid_score"]),
        correlated_slopes(county, radon["floor_measure"], radon["log_radon"]),
        county_by_county(county, radon["log_radon"]),
        scalar_hmm(read("bball_drive_event_0")["u"]),
        marginal_process(climate["x"], climate["y"]),
    ]


def main():
    warnings.simplefilter("ignore", ppl.ConvergenceWarning)
    ppl.summarize(ppl.sample(trend(np.arange(3), np.ones(3)), draws=10, progress=False))  # imports
    print("| Model | Compile, s | `sample`, s | µs a step | Least ESS | Worst R-hat |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for posterior in posteriors():
        start = time.perf_counter()
        trace = ppl.sample(posterior, chains=2, cores=1, seed=1, ad="compiled", progress=False)
        seconds, attrs = time.perf_counter() - start, trace.posterior.attrs
        step = 1e6 * attrs["sampling_time"] / attrs["gradient_evaluations"]
        summary = ppl.summarize(trace).astype(float)
        print(
            f"| {posterior._name} | {attrs['compile_time']:.2f} | {seconds:.2f} | {step:.2f} "
            f"| {summary['ess_bulk'].min():.0f} | {summary['r_hat'].max():.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
