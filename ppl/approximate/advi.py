"""Variational inference by stochastic gradient ascent on the evidence lower bound (ELBO)."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from distributions.bijectors.base import Bijector
from ppl.approximate.approximation import Approximation, Proposal, tracked
from ppl.approximate.families import FAMILIES, Family, mean_field
from ppl.approximate.gaussian import Gaussian, log_density
from ppl.approximate.importance import elbo
from ppl.approximate.modes import ascend, find_mode
from ppl.approximate.pathfinder import closest, gaussians_along
from ppl.approximate.target import CountedDensity
from ppl.backends import prepare
from ppl.backends.structures import flatten
from ppl.fitting.progress import ProgressBar
from ppl.training import Adam
from samplers.settings import require_count

DRAWS_PER_STEP = 8
OPTIMIZER = Adam(0.03, beta2=0.99)
# A gradient is cut back to this many times the recent norm.
CLIP = 3.0
# Up to this dimension, the curvature at the mode is cheap enough to try as a first guess.
DENSE_LIMIT = 200
PILOT_STEPS = 1500
COMPARISON_DRAWS = 500
MOST_LEAD = 1.0


@dataclass(frozen=True)
class ADVI(Approximation):
    """Fits a family of distributions to the unconstrained posterior, in `steps` steps of Adam.

    "meanfield" is a Gaussian with no correlations, "fullrank" is any Gaussian, and "flow" is a
    coupling flow, which can also bend and skew.
    """

    family: str = "meanfield"
    steps: int = field(default=2000, kw_only=True)

    def __post_init__(self) -> None:
        if self.family not in tuple(FAMILIES):
            known = ", ".join(map(repr, FAMILIES))
            raise ValueError(f"family must be one of {known}, not {self.family!r}.")
        require_count("steps", self.steps)

    def _advice(self) -> str:
        names = list(FAMILIES)
        richer = "".join(f'family="{name}", ' for name in names[names.index(self.family) + 1 :])
        return f"Try {richer}more steps, or sampling with NUTS()."

    def _fit(
        self,
        target: CountedDensity,
        starts: list[np.ndarray],
        rng: np.random.Generator,
        bar: ProgressBar,
    ) -> Proposal:
        guess = _first_guess(target, starts, rng, bar)
        fitted = _train(FAMILIES[self.family](guess, rng), target, self.steps, rng, bar)
        # Pareto k can miss a fit that is far too narrow, since no draw visits what it lacks.
        # But a rival's lead in ELBO is a lower bound on the fit's divergence from the posterior.
        noise = rng.standard_normal((COMPARISON_DRAWS, target.dim))
        lead = elbo(target.log_weights(guess, noise)) - elbo(target.log_weights(fitted, noise))
        problem = f"A Gaussian with correlations has an ELBO that is higher by {lead:.3g}."
        return Proposal([fitted], [problem] if lead > MOST_LEAD else [])


def _first_guess(
    target: CountedDensity, starts: list[np.ndarray], rng: np.random.Generator, bar: ProgressBar
) -> Gaussian:
    """Return the best of Pathfinder's Gaussians, and Laplace's or else a pilot fit."""
    guesses, ends = [], []
    for start in tracked(starts, bar, "Finding a start"):
        path = ascend(target, start)
        guesses.append(closest(gaussians_along(path), target, rng))
        ends.append(path[-1].point)
    if target.dim <= DENSE_LIMIT and not (mode := find_mode(target, ends)).unsettled.any():
        guesses.append(Gaussian.from_factor(mode.point, mode.factor))
    else:
        # Paths run down the neck of a funnel, and leave units too small to climb out in.
        unit = Gaussian.diagonal(np.zeros(target.dim), np.ones(target.dim))
        guesses.append(cast(Gaussian, _train(mean_field(unit, rng), target, PILOT_STEPS, rng, bar)))
    return closest(guesses, target, rng)


def _train(
    family: Family, target: CountedDensity, steps: int, rng: np.random.Generator, bar: ProgressBar
) -> Bijector:
    first, build = family
    weights, unflatten = flatten(first)

    def surrogate(weights: Any, held: Any, noise: Any, slopes: Any) -> tuple[Any, list[Any]]:
        # The model enters only through its `slopes` at the points, so any backend can give them.
        # Holding the weights in log q drops a term of mean zero, and with it all the noise at a
        # perfect fit (Roeder, Wu and Duvenaud, 2017).
        points = build(unflatten(weights)).forward(noise)
        log_proposal = log_density(build(unflatten(held)), points)
        return np.sum(log_proposal) - np.sum(slopes * points), [points]

    blank = np.zeros((DRAWS_PER_STEP, target.dim))
    prepared = prepare("auto", surrogate, weights, weights, blank, blank)
    step, usual_norm = OPTIMIZER._start(), np.inf
    for remaining in tracked(np.linspace(1, 0, steps, endpoint=False).tolist(), bar, "Fitting"):
        noise = rng.standard_normal((DRAWS_PER_STEP // 2, target.dim))
        noise = np.concatenate([noise, -noise])
        [[points]] = prepared.outputs(weights[None], weights[None], noise[None], blank[None])
        slopes = np.array([target(point)[1] for point in points])
        gradient = prepared(weights, weights, noise, slopes)[1]
        norm = float(np.linalg.norm(gradient))
        if 0 < norm < np.inf:
            clipped = min(norm, CLIP * usual_norm)
            usual_norm = 0.9 * usual_norm + 0.1 * clipped if usual_norm < np.inf else norm
            weights = weights + remaining**2 * step(gradient * (clipped / norm))
    return build(unflatten(weights))
