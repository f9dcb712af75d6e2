"""Estimate the effect of coaching in eight schools, with the data of Rubin (1981)."""

from ppl import HalfCauchy, Normal, model, sample, summarize


@model
def schools(sigma, y=None):
    mu = ~Normal(0, 5)
    tau = ~HalfCauchy(5)
    theta = ~Normal(mu, tau).expand(len(sigma))
    y = ~Normal(theta, sigma)


sigma = [15, 10, 16, 11, 9, 11, 10, 18]
y = [28, 8, -3, 7, -1, 1, 18, 12]
trace = sample(schools(sigma, y), seed=1)
print(summarize(trace))
