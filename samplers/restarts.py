"""Moving a chain out of a mode that holds next to none of the mass.

A mode's log mass is its mean log density plus its entropy. No distribution has more entropy than
the normal with its covariance, nor less than the normal whose gradients have the same covariance
as its own. So a window of draws brackets the mass, and a low mode that is wide counts in full.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# A mode is negligible with e ** -12 of another's mass, less the noise in a mean log density.
_NEGLIGIBLE = 12.0
_DRAWS_PER_DIMENSION = 4
_BOUNDS = ("least_log_mass", "most_log_mass")
# What a restarted chain does not take over from the one that it joins.
_OWN = ("random_0", "random_1", "random_2", "random_3", "gradient_evaluations", "extra_iterations")


def log_mass_bounds(
    draws: np.ndarray, gradients: np.ndarray, mean_log_density: float
) -> tuple[float, float]:
    """Return bounds on the log mass around some draws, up to a constant. They may be NaN."""
    bounds = mean_log_density - _log_volume(gradients), mean_log_density + _log_volume(draws)
    return bounds if np.isfinite(bounds).all() else (math.nan, math.nan)


def _log_volume(rows: np.ndarray) -> float:
    """Return half the log determinant of the covariance, or from few rows that of its diagonal."""
    count, dim = rows.shape
    spreads = rows.std(axis=0)
    volume = np.log(spreads).sum()
    if count >= _DRAWS_PER_DIMENSION * dim:
        standard = (rows - rows.mean(axis=0)) / spreads
        volume += np.linalg.slogdet(standard.T @ standard / count)[1] / 2
    return float(volume)


def restarts(states: Sequence[Mapping[str, Any]]) -> dict[int, dict[str, Any]]:
    """Return a new state, beside a better chain, for each chain whose mode is negligible."""
    masses = np.array([[state[bound] for bound in _BOUNDS] for state in states])
    margin = _NEGLIGIBLE + math.sqrt(len(states[0]["position"]))
    is_lost = (masses[:, None] + margin < masses).all(axis=2).any(axis=1)
    hosts = np.flatnonzero(~is_lost & np.isfinite(masses[:, 0]))
    new = {}
    for turn, lost in enumerate(np.flatnonzero(is_lost).tolist()):
        own = {name: states[lost][name] for name in _OWN}
        new[lost] = {**states[hosts[turn % len(hosts)]], **own, "was_restarted": 1}
    return new
