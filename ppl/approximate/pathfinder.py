"""Gaussians along an optimiser's path (Zhang, Carpenter, Gelman and Vehtari, 2022)."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ppl.approximate.approximation import Approximation, Proposal, tracked
from ppl.approximate.gaussian import Gaussian
from ppl.approximate.importance import elbo
from ppl.approximate.modes import Iterate, ascend
from ppl.approximate.target import CountedDensity
from ppl.fitting.progress import ProgressBar

HISTORY = 30
MOST_CANDIDATES = 30
SCORING_DRAWS = 20


@dataclass(frozen=True)
class Pathfinder(Approximation):
    """Follows one L-BFGS path for each of `chains`, and takes the best Gaussian along each.

    Draws from their mixture are resampled by Pareto-smoothed importance weights, so some repeat.
    """

    _resamples = True

    def _advice(self) -> str:
        return 'Try more paths, as with chains=16, or ADVI(family="flow"), or sample with NUTS().'

    def _fit(
        self,
        target: CountedDensity,
        starts: list[np.ndarray],
        rng: np.random.Generator,
        bar: ProgressBar,
    ) -> Proposal:
        paths = (ascend(target, start) for start in tracked(starts, bar, "Following paths"))
        return Proposal([closest(gaussians_along(path), target, rng) for path in paths])


def closest(
    candidates: Iterable[Gaussian], target: CountedDensity, rng: np.random.Generator
) -> Gaussian:
    """Return the candidate with the highest evidence lower bound, all judged on the same noise."""
    noise = rng.standard_normal((SCORING_DRAWS // 2, target.dim))
    noise = np.concatenate([noise, -noise])
    return max(candidates, key=lambda candidate: elbo(target.log_weights(candidate, noise)))


def gaussians_along(path: list[Iterate]) -> Iterator[Gaussian]:
    """Yield the local quadratic models of a path, more sparsely as it goes on."""
    dim = len(path[0].point)
    # A path may end where it starts, with nothing learnt of the curvature.
    yield Gaussian.diagonal(path[-1].point, np.ones(dim))
    wanted = set(np.geomspace(1, len(path), MOST_CANDIDATES).round() - 1)
    diagonal = np.ones(dim)
    steps: list[np.ndarray] = []
    changes: list[np.ndarray] = []
    for index, (before, after) in enumerate(zip(path, path[1:], strict=False), start=1):
        step, change = after.point - before.point, before.gradient - after.gradient
        if step @ change > 1e-12 * np.linalg.norm(step) * np.linalg.norm(change):
            diagonal = _updated_diagonal(diagonal, step, change)
            steps, changes = [*steps, step][-HISTORY:], [*changes, change][-HISTORY:]
        if steps and index in wanted:
            with suppress(np.linalg.LinAlgError):
                yield _local_gaussian(after, np.sqrt(diagonal), np.array(steps), np.array(changes))


def _updated_diagonal(diagonal: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Return Gilbert and Lemaréchal's update of a diagonal inverse Hessian."""
    curvature = step @ change
    kept = (change**2 @ diagonal) / diagonal * (1 - step**2 / diagonal / (step**2 @ (1 / diagonal)))
    return curvature / (kept + change**2)


def _local_gaussian(
    at: Iterate, scale: np.ndarray, steps: np.ndarray, changes: np.ndarray
) -> Gaussian:
    """Apply the BFGS updates to a diagonal covariance, in the subspace that they span."""
    steps, changes = steps / scale, changes * scale
    basis = np.linalg.qr(np.concatenate([steps, changes]).T)[0]
    covariance = identity = np.eye(basis.shape[1])
    for step, change in zip(steps @ basis, changes @ basis, strict=True):
        projection = identity - np.outer(step, change) / (step @ change)
        covariance = projection @ covariance @ projection.T + np.outer(step, step) / (step @ change)
    variances, rotation = np.linalg.eigh(covariance)
    if not variances.min() > 0:
        raise np.linalg.LinAlgError("Rounding has made the covariance singular.")
    axes, slope = basis @ rotation, scale * at.gradient
    newton_step = scale * (slope + axes @ ((variances - 1) * (slope @ axes)))
    return Gaussian(at.point + newton_step, scale, axes, np.sqrt(variances))
