"""Pareto-smoothed importance weights (Vehtari, Simpson, Gelman, Yao and Gabry, 2024)."""

import math

import numpy as np

# Log weights that differ by less than this are equal but for rounding.
ROUNDING = 1e-6


def pareto_smooth(log_weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Return normalised weights with a smoothed tail, and the tail's Pareto shape k.

    The weights have about 1 / k finite moments. Equal weights have no tail, and are given k = 0.
    """
    count = len(log_weights)
    weights = np.exp(log_weights - log_weights.max())
    size = math.ceil(min(count / 5, 3 * math.sqrt(count)))
    order = np.argsort(weights)
    tail, cutoff = order[-size:], weights[order[-size - 1]]
    shape = 0.0
    if cutoff < 1 - ROUNDING:
        shape, scale = _fit_tail(weights[tail] - cutoff)
        if math.isfinite(shape):
            log_survival = np.log1p(-(np.arange(size) + 0.5) / size)
            quantiles = scale * np.expm1(-shape * log_survival) / shape
            weights[tail] = np.minimum(cutoff + quantiles, 1)
    return weights / weights.sum(), shape


def _fit_tail(excess: np.ndarray) -> tuple[float, float]:
    """Fit a generalised Pareto shape and scale to sorted values, as Zhang and Stephens do."""
    count = len(excess)
    quartile = excess[int(count / 4 + 0.5) - 1]
    if quartile < 1e-300:  # A few weights dwarf the rest beyond the range of a float.
        return math.inf, math.nan
    size = 30 + math.isqrt(count)
    rates = 1 / excess[-1] + (1 - np.sqrt(size / (np.arange(size) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    rate = np.average(rates, weights=np.exp(profile - profile.max()))
    shape = np.log1p(-rate * excess).mean()
    # A weak prior, worth ten values, pulls the shape towards a half.
    return float((count * shape + 5) / (count + 10)), float(-shape / rate)


def elbo(log_weights: np.ndarray) -> float:
    """Return the evidence lower bound of a proposal cut back to where the target has density."""
    possible = log_weights[np.isfinite(log_weights)]
    if not possible.size:
        return -math.inf
    return float(possible.mean() + math.log(possible.size / log_weights.size))
