"""Learning correlations from a window of draws and their gradients, and judging their worth.

The inverse mass `S` that brings the target closest to a standard normal, in Fisher divergence,
solves `S cov(gradients) S = cov(draws)`. For a normal target it is exact as soon as the draws span
the space, however badly they mix. From few draws it also finds directions that are only noise, so
a part of the window is held out, and each direction counts only as far as that part confirms it.
"""

from typing import NamedTuple

import numpy as np

from samplers.kernel.layout import LANES
from samplers.metric import Metric, leapfrog_cost, stretch

FEWEST_DRAWS = 12

_RIDGE = 1e-7
_HELD_OUT = 0.25
_LARGEST_RANK = 32
_LARGEST_AUTO_DENSE = 1000
_WORTHWHILE_GAIN = 1.08
# A metric's cost is certain and its benefit is not, so predicted gains are raised to this power.
_TRUST = 0.7
# Fitted, like the trust, to the gains seen on hierarchical and nonlinear models.
_BEND_PENALTY, _LARGEST_PENALTY = 1.2, 5.0
# Metrics are weighed for a run of this length. The true one would make the draws depend on it.
_TYPICAL_DRAWS = 1000


class Spectrum(NamedTuple):
    """The shape of a target, after each coordinate is divided by its `scale`.

    Attributes:
        scale: the diagonal estimate of the standard deviations.
        directions: orthonormal columns, the one whose variance is furthest from 1 first.
        variances: the best inverse mass along each direction.
        misfit: along each direction, sd(draws) * sd(gradients). It is 1 along the axes of a
            normal target, and no metric with these directions can lower it.
        other_misfit: the same, for a typical direction across all of those.
        bend: the largest 1 / |correlation| of draws and gradients along a direction. It is 1 for
            a normal target however badly the draws mix, and grows as ridges curve.
    """

    scale: np.ndarray
    directions: np.ndarray
    variances: np.ndarray
    misfit: np.ndarray
    other_misfit: float
    bend: float


def estimate(draws: np.ndarray, gradients: np.ndarray, scale: np.ndarray) -> Spectrum | None:
    """Return the spectrum of a window, or None if the chain moved too little to tell.

    `scale` stands in for coordinates whose draws or gradients did not vary.
    """
    window = np.stack([draws, gradients])
    window -= window.mean(axis=1, keepdims=True)
    squares = np.einsum("kni,kni->ki", window, window)
    fitted = (squares[0] / squares[1]) ** 0.25
    scale = np.where((fitted > 0) & (fitted < np.inf), fitted, scale)
    window[0] /= scale
    window[1] *= scale

    count, dim = draws.shape
    split = count - int(count * _HELD_OUT)
    training = window[:, :split] - window[:, :split].mean(axis=1, keepdims=True)
    held_out = window[:, split:]
    try:
        variances, directions = _solve(training)
    except np.linalg.LinAlgError:
        return None

    projected = window @ directions
    along = np.square(projected[:, split:]).mean(axis=1)
    confirmed = np.sqrt(along[0] / along[1])
    variances = np.clip(confirmed, np.minimum(variances, 1), np.maximum(variances, 1))
    if not np.all((variances > 0) & (variances < np.inf)):
        return None

    misfit = np.maximum(np.sqrt(along[0] * along[1]), 1)
    spread = np.sqrt(np.square(projected).sum(axis=1).prod(axis=0))
    bend = float(np.max(spread / np.abs(projected.prod(axis=0).sum(axis=0))))
    other_misfit = 1.0
    if others := dim - len(variances):
        across = np.einsum("kni,kni->k", held_out, held_out) / (count - split) - along.sum(axis=1)
        other_misfit = max(1.0, float(np.sqrt(abs(across[0] * across[1]))) / others)
        bend **= 0.5  # Directions from so few draws are inexact, which also lowers correlations.
    order = np.argsort(-np.abs(np.log(variances)))
    return Spectrum(
        scale, directions[:, order], variances[order], misfit[order], other_misfit, bend
    )


def _solve(window: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return eigenvalues and eigenvectors of `S`: all of them, or those that matter most."""
    _, count, dim = window.shape
    basis = None
    if _is_wide(count, dim):
        # Draw plus gradient has variance v + 1/v - 2 along an axis of variance v. So the axes that
        # are already right add no noise to its principal components, however many they are.
        errors = window[0] + window[1]
        sizes, weights = np.linalg.eigh(errors @ errors.T)
        rank = min(_LARGEST_RANK, max(1, int(np.sum(sizes > 1e-10 * sizes[-1]))))
        basis = errors.T @ (weights[:, -rank:] / np.sqrt(sizes[-rank:]))
        window = window @ basis
    covariances = window.swapaxes(1, 2) @ window / count + _RIDGE * np.eye(window.shape[2])
    factor = np.linalg.cholesky(covariances[1])
    values, vectors = np.linalg.eigh(factor.T @ covariances[0] @ factor)
    root = np.linalg.solve(factor.T, vectors * np.maximum(values, _RIDGE**2) ** 0.25)
    variances, directions = np.linalg.eigh(root @ root.T)
    return variances, directions if basis is None else basis @ directions


def _is_wide(count: float, dim: int) -> bool:
    """Return whether this many draws and gradients cannot span the space."""
    return dim > 2 * count


def choose(spectrum: Spectrum, wanted: str, gradient_cost: float) -> Metric:
    """Return the metric of the `wanted` kind, or of any for "auto", that should sample fastest."""
    dim, found = spectrum.directions.shape
    options = []
    if wanted == "dense" or (wanted == "auto" and dim <= _LARGEST_AUTO_DENSE):
        options.append(("dense", found))
    if wanted in ("auto", "lowrank"):
        # The kernel works on whole blocks, so the ranks in between would cost as much.
        ranks = range(LANES, min(found, _LARGEST_RANK) + LANES, LANES)
        options += [("lowrank", min(rank, found)) for rank in ranks]
    steps = _relative_steps(spectrum)

    def time(option: tuple[str, int]) -> float:
        kind, rank = option
        return steps[rank] * (gradient_cost + leapfrog_cost(kind, dim, rank))

    kind, rank = best = min(options, key=time)
    # No matrix straightens a curved ridge, and trajectories under a full one turn back too soon.
    penalty = min(_LARGEST_PENALTY, spectrum.bend**_BEND_PENALTY)
    doubt = (steps[0] / steps[rank]) ** (1 - _TRUST) * penalty
    if wanted == "auto" and not time(("diag", 0)) > time(best) * doubt * _WORTHWHILE_GAIN:
        return Metric()
    return stretch(kind, spectrum.directions[:, :rank], spectrum.variances[:rank])


def _relative_steps(spectrum: Spectrum) -> np.ndarray:
    """Predict the steps for one effective draw, if the first 0, 1, 2, ... directions are mended.

    The energy error of a step grows with the sum of the squared curvatures. A trajectory turns
    back after a time that all directions vote on by their widths, and it crosses a direction
    that is wider than that by a random walk.
    """
    dim, found = spectrum.directions.shape
    misfit, other = spectrum.misfit, spectrum.other_misfit

    def combine(ufunc: np.ufunc, mended: np.ndarray, unmended: np.ndarray) -> np.ndarray:
        before, after = np.zeros((2, found + 1))
        before[1:] = ufunc.accumulate(mended)
        after[:-1] = ufunc.accumulate(unmended[::-1])[::-1]
        return ufunc(before, after)

    spread, others = misfit * spectrum.variances, dim - found
    stiffness = combine(np.add, misfit**2, (misfit / spectrum.variances) ** 2) + others * other**2
    duration = combine(np.add, misfit, spread) + others * other
    duration /= combine(np.add, misfit**0.5, spread**0.5) + others * other**0.5
    widest = np.maximum(combine(np.maximum, misfit, spread), other)
    return stiffness**0.25 * widest / duration


def budget(dim: int, steps: float, step_cost: float, misfit: float, early_at: int | None) -> float:
    """Return the nanoseconds worth spending on a metric: a share of what it could save.

    Args:
        dim: the number of coordinates.
        steps: the mean length of recent trajectories.
        step_cost: the nanoseconds that one of their steps took, by estimate.
        misfit: the largest sd(draws) * sd(gradients) of any coordinate.
        early_at: the present iteration, or None if the metric will be the final one.
    """
    # Two signs of a poor metric: more steps than a standard normal takes, and a coordinate that
    # is wider than its gradient suggests.
    excess_steps = steps / (3 * dim**0.25)
    possible_gain = max(excess_steps, misfit * misfit)
    share = min(max(0.15 * (possible_gain - 1), 0.04), 0.4)
    # An early metric serves only the next windows, whose trees will grow if they are long now.
    served = _TYPICAL_DRAWS if early_at is None else early_at * min(max(excess_steps / 2, 1), 4)
    return share * served * steps * step_cost


def affordable_draws(available: int, dim: int, nanoseconds: float) -> int:
    """Return how many of a window's draws `estimate` can use in about this time."""
    count = available
    while count >= FEWEST_DRAWS:
        training = (1 - _HELD_OUT) * count
        if _is_wide(training, dim):
            decompositions = 60 * training**2 + 0.2 * training**3 + 300 * _LARGEST_RANK**2
        else:
            decompositions = 300 * dim**2 + 0.3 * dim**3
        if 200_000 + decompositions + dim * count * (30 + 0.05 * count) <= nanoseconds:
            return count
        count = count * 3 // 4
    return 0
