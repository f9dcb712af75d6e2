"""Pieces of log densities that several families share."""

import math

import numpy as np

from distributions.arrays import Array, always, diagonal, is_plain, never
from distributions.special import (
    betaln,
    gammaln,
    log1mexp,
    log_betainc_logit,
    log_rising,
    stirling_error,
    xlog1py,
    xlogy,
)

LOG_2 = math.log(2)
LOG_PI = math.log(math.pi)
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
TINY = np.finfo(float).tiny

# Above this, `k * log(mean) - gammaln(k + 1)` loses more than 1e-10 to cancellation.
_LARGE = 1e5


def times_log(factor: Array, x: Array) -> Array:
    """Return `factor * log(x)`, zero where `factor` is.

    A bare logarithm can be folded or cancelled by a compiler, so it is used wherever
    constants show that `0 * log(0)` cannot arise.
    """
    if (is_plain(x) and always(x > 0)) or (is_plain(factor) and always(factor != 0)):
        return factor * np.log(x)
    return xlogy(factor, x)


def times_log1m(factor: Array, x: Array) -> Array:
    """Return `factor * log(1 - x)`, zero where `factor` is."""
    if (is_plain(x) and always(x < 1)) or (is_plain(factor) and always(factor != 0)):
        return factor * np.log1p(-x)
    return xlog1py(factor, -x)


def is_large(*counts: Array) -> bool:
    """Return whether a count or concentration is known to need a saddle-point form."""
    return any(is_plain(count) and not never(count > _LARGE) for count in counts)


def log_poisson(count: Array, mean: Array) -> Array:
    """Return `count * log(mean) - mean - gammaln(count + 1)` without cancellation.

    This is the saddle-point form. With a real `count` it also gives the gamma, beta,
    binomial and multinomial densities at huge parameters.
    """
    excess = (mean - count) / count
    log_ratio = np.where(np.abs(excess) < 0.5, np.log1p(excess), np.log(mean) - np.log(count))
    saddle = count * (log_ratio - excess) - 0.5 * np.log(count) - stirling_error(count)
    direct = xlogy(count, mean) - mean - gammaln(count + 1)
    return np.where(count > 10, saddle - HALF_LOG_2PI, direct)


def log_binomial(successes: Array, failures: Array, p: Array, q: Array) -> Array:
    """Return the binomial log mass for real counts and `q = 1 - p`, without cancellation."""
    total = successes + failures
    joint = log_poisson(successes, total * p) + log_poisson(failures, total * q)
    return joint - log_poisson(total, total)


def half_log_det(factor: Array) -> Array:
    """Return half the log determinant of the matrices with these Cholesky factors."""
    return np.sum(np.log(diagonal(factor)), axis=-1)


def log_choose(n: Array, k: Array) -> Array:
    """Return the log of the binomial coefficient."""
    if is_large(n):
        return -betaln(n - k + 1, k + 1) - np.log1p(n)
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def log_multichoose(size: Array, count: Array) -> Array:
    """Return the log of C(size + count - 1, count), accurately if either is huge."""
    if is_large(count):
        return -betaln(size, count + 1) - np.log(size + count)
    return log_rising(size, count) - gammaln(count + 1)


def log_cdf_of_hazard(log_hazard: Array) -> Array:
    """Return log(1 - exp(-H)) from log H, even where H underflows."""
    return np.where(log_hazard < -40, log_hazard, log1mexp(-np.exp(log_hazard)))


def draw_category(rng: np.random.Generator, weights: Array, shape: tuple) -> Array:
    """Draw indices into the last axis of `weights`; never one whose weight is zero."""
    cumulative = np.cumsum(weights, axis=-1)
    level = rng.random(shape) * cumulative[..., -1]
    if cumulative.ndim == 1:
        return np.searchsorted(cumulative[:-1], level, side="right")
    return np.sum(cumulative[..., :-1] <= level[..., None], axis=-1)


def log_gamma_draws(rng: np.random.Generator, concentration: Array, shape: tuple) -> Array:
    """Draw logs of standard gamma variates, which at tiny concentrations would underflow."""
    boosted = rng.standard_gamma(concentration + 1, shape)
    return np.log(boosted) - rng.standard_exponential(shape) / concentration


def log_beta_below_logit(alpha: Array, beta: Array, logit: Array) -> Array:
    """Return log P(Beta(alpha, beta) <= expit(logit)), even where that rounds to 0 or 1."""
    leading_term = alpha * logit - np.log(alpha) - betaln(alpha, beta)
    return np.where(logit < -500, leading_term, log_betainc_logit(alpha, beta, logit))
