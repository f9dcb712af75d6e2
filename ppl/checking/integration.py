"""Where a density has its mass, found from `logpdf` alone."""

from typing import NamedTuple

import numpy as np

from distributions import Distribution, MvStudentT

_POINTS = 40_000
_MOST_INTEGERS = 1_000_000


class Masses(NamedTuple):
    """Points with the mass that each stands for, and the relative error of a sum of those."""

    points: np.ndarray
    weights: np.ndarray
    error: float

    def cut(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Return a quantile of each entry, and the share of the mass that is not above it."""
        weights = self.weights / self.weights.sum()
        cut = np.quantile(self.points, level, axis=0, weights=weights, method="inverted_cdf")
        return cut, np.tensordot(weights, self.points <= cut, 1)


def grid_masses(dist: Distribution) -> Masses:
    """Cover the support of a scalar with a grid that is finest at the mode."""
    support = dist.support
    if support.discrete:
        far = np.round(np.sinh(np.linspace(-35, 35, _POINTS)))
        wide = np.clip(far, support.lower, support.upper)
        mode = wide[np.nanargmax(dist.logpdf(wide))]
        for reach in (1000, _MOST_INTEGERS):
            x = mode + np.arange(-reach, reach + 1)
            weights = np.exp(dist.logpdf(x))
            if reach * (weights[0] + weights[-1]) < 1e-6:
                return Masses(x, weights, 1e-5)
        raise NotImplementedError("its mass is spread over too many integers to add up")
    mode, steps = 0.0, np.linspace(-50, 50, 5 * _POINTS)
    for _ in range(3):
        u = mode + 1e-8 * np.sinh(steps)
        x, log_density = _unconstrained(dist, u)
        mode = u[np.argmax(log_density)]
    return Masses(x, np.exp(log_density) * np.gradient(u), 1e-4)


def importance_masses(
    dist: Distribution, draws: np.ndarray | None, rng: np.random.Generator
) -> Masses:
    """Sample from a t distribution that is fitted to the draws, and then to its own weights."""
    bijector = dist.support.bijector
    shape = bijector.inverse_shape(dist.batch_shape + dist.event_shape)
    u = 3 * rng.standard_normal((_POINTS, *shape)) if draws is None else bijector.inverse(draws)
    u = u.reshape(len(u), -1)
    u = u[np.isfinite(u).all(axis=1)]
    weights = np.ones(len(u))
    for _ in range(8 if draws is None else 2):
        cov = np.atleast_2d(np.cov(u.T, aweights=weights, bias=True))
        proposal = MvStudentT(4, np.average(u, 0, weights), cov + 1e-12 * np.eye(len(cov)))
        u = proposal.sample(rng, _POINTS)
        x, log_density = _unconstrained(dist, u.reshape(-1, *shape))
        log_weights = log_density - proposal.logpdf(u)
        # Capping the largest keeps a few points from deciding the next proposal.
        weights = np.exp(np.minimum(log_weights - np.sort(log_weights)[-200], 0.0))
    weights = np.exp(log_weights) / _POINTS
    error = np.linalg.norm(weights) / weights.sum()
    if not error < 0.05:
        raise NotImplementedError("it is too hard to integrate; try it in fewer dimensions")
    return Masses(x, weights, error)


def _unconstrained(dist: Distribution, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the image of each row of `u`, and the row's log density."""
    x, log_jacobian = dist.support.bijector.forward_with_jacobian(u)
    logs = [terms.reshape(len(u), -1).sum(axis=1) for terms in (dist.logpdf(x), log_jacobian)]
    total = logs[0] + logs[1]
    return x, np.where(np.isfinite(total), total, -np.inf)
