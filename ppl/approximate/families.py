"""The variational families: maps from standard normal noise, with weights to train.

Each starts at a Gaussian `guess` and measures its weights in that Gaussian's standard deviations,
so one learning rate suits every posterior, whatever its units.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from distributions import Coupling, RationalQuadraticSpline, Scale, Shift
from distributions.bijectors.base import Bijector
from distributions.special import softplus, solve_triangular
from ppl.approximate.gaussian import Gaussian

COUPLINGS = 4
HIDDEN_UNITS = 16
SPLINE_BINS = 6
# One coupling scales an entry by at most the exponential of this.
MOST_LOG_SCALE = 3.0

Weights = dict[str, Any]
# The first weights, and the map that any weights give.
Family = tuple[Weights, Callable[[Weights], Bijector]]


def mean_field(guess: Gaussian, rng: np.random.Generator) -> Family:
    """Independent coordinates. Their mean moves along the guess's correlations all the same."""
    scale = guess.conditional_scale()

    def build(weights: Weights) -> Bijector:
        mean = guess.forward(weights["shift"])
        return Gaussian.diagonal(mean, scale * np.exp(weights["log_scale"]))

    return _unit_weights(len(scale)), build


def full_rank(guess: Gaussian, rng: np.random.Generator) -> Family:
    """Any Gaussian."""
    dim = len(guess.mean)

    def build(weights: Weights) -> Bijector:
        return guess @ _elementwise(weights) @ _Shear(weights["shear"] / math.sqrt(dim))

    return _unit_weights(dim) | {"shear": np.zeros((dim, dim))}, build


def flow(guess: Gaussian, rng: np.random.Generator) -> Family:
    """A spline for each coordinate's skew, then affine couplings for their dependence."""
    dim = len(guess.mean)
    # Each pair of couplings splits the coordinates by another binary digit of their index.
    digits = (dim - 1).bit_length()
    masks = [
        (np.arange(dim) >> (layer // 2 % digits)) % 2 != layer % 2
        for layer in range(COUPLINGS if digits else 0)
    ]

    def build(weights: Weights) -> Bijector:
        widths, heights, slopes = weights["spline"]
        transport: Bijector = RationalQuadraticSpline(widths, heights, slopes, bound=4.0)
        for network, mask in zip(weights["networks"], masks, strict=True):
            transport = Coupling(partial(_conditioner, network), mask) @ transport
        return guess @ _elementwise(weights) @ transport

    return _unit_weights(dim) | {
        "spline": [np.zeros((dim, size)) for size in (SPLINE_BINS, SPLINE_BINS, SPLINE_BINS - 1)],
        "networks": [_network(dim - mask.sum(), mask.sum(), rng) for mask in masks],
    }, build


FAMILIES = {"meanfield": mean_field, "fullrank": full_rank, "flow": flow}


def _unit_weights(dim: int) -> Weights:
    return {"shift": np.zeros(dim), "log_scale": np.zeros(dim)}


def _elementwise(weights: Weights) -> Bijector:
    return Shift(weights["shift"]) @ Scale(np.exp(weights["log_scale"]))


def _network(inputs: int, outputs: int, rng: np.random.Generator) -> Weights:
    """Return the weights of a conditioner that starts as the identity."""
    return {
        "hidden": rng.standard_normal((inputs, HIDDEN_UNITS)),
        "bias": rng.standard_normal(HIDDEN_UNITS),
        "shift": np.zeros((HIDDEN_UNITS, outputs)),
        "log_scale": np.zeros((HIDDEN_UNITS, outputs)),
    }


def _conditioner(network: Weights, others: Any) -> Bijector:
    inputs = others @ network["hidden"] / math.sqrt(others.shape[-1]) + network["bias"]
    hidden = (softplus(inputs) - 1) / math.sqrt(HIDDEN_UNITS)
    log_scale = MOST_LOG_SCALE * np.tanh(hidden @ network["log_scale"] / MOST_LOG_SCALE)
    return Shift(hidden @ network["shift"]) @ Scale(np.exp(log_scale))


class _Shear(Bijector):
    """Multiplies rows by a lower triangular matrix with a unit diagonal."""

    input_ndim = output_ndim = 1

    def __init__(self, entries: Any) -> None:
        self.lower = np.tril(entries, -1) + np.eye(len(entries))

    def _forward(self, u: Any) -> tuple[Any, Any]:
        return u @ self.lower.T, 0.0

    def _inverse(self, x: Any) -> Any:
        return solve_triangular(self.lower, x.T).T
