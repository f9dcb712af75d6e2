"""Moving a chain out of a mode that holds next to none of the mass.

A mode's log mass is its mean log density plus its entropy. No distribution has more entropy than
the normal with its covariance, nor less than the normal whose gradients vary as much as its
own. So a window of draws brackets the mass, and a low mode that is wide counts in full. A chain is
restarted if both of its bounds lie far below another's.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from samplers.window import Window

# A mode is negligible with e ** -12 of another's mass, less the noise in a mean log density.
_NEGLIGIBLE = 12.0
_LOOSE, _DRAWS_PER_DIMENSION = 6.0, 4
_BOUNDS = ("least_log_mass", "most_log_mass")
# What a restarted chain does not take over from the one that it joins.
_OWN = ("random_0", "random_1", "random_2", "random_3", "gradient_evaluations", "extra_iterations")


def log_mass_bounds(window: Window, mean_log_density: float) -> tuple[float, float]:
    """Bound the log mass around a window's last stage, up to a constant.

    A chain that has frozen in some coordinate covers no volume, and so no mass.
    """
    variances = window.variances("next_window")
    volumes, count = np.log(variances).sum(axis=1) / 2, min(window.newer_count, len(window))
    # Strong correlations leave the bounds far apart, unless enough draws can measure them.
    if volumes.sum() > _LOOSE and count >= _DRAWS_PER_DIMENSION * variances.shape[1]:
        rows = np.stack(window.latest(count))
        rows -= rows.mean(axis=1, keepdims=True)
        volumes = np.linalg.slogdet(rows.swapaxes(1, 2) @ rows / count)[1] / 2
    most = mean_log_density + volumes[0]
    return min(most, mean_log_density - volumes[1]), most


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
