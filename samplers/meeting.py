"""What chains learn from each other after their last window: who is lost, and how slow they are.

Where no form or metric helps, only more work does. Slow chains then make several transitions for
each draw, a number that is fixed before the first draw is kept.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from samplers.restarts import restarts

# Each transition for a draw stands for this much of the autocorrelation time.
_TIME_PER_TRANSITION = 6
# Chains that seem as slow as this lie in separate modes, which more work would not join.
_SEPARATE = 1500
_MOST_TRANSITIONS = 8
# The nanoseconds, by estimate, to which repeating may stretch one draw.
_LONGEST_DRAW = 2e7


def meet(states: Sequence[Mapping[str, Any]]) -> dict[int, dict[str, Any]]:
    """Return a new state for each chain that is to change."""
    new = restarts(states)
    if repeats := _repeats([state for i, state in enumerate(states) if i not in new]):
        return {i: {**new.get(i, state), "repeats": repeats} for i, state in enumerate(states)}
    return new


def affordable_transitions(nanoseconds: float) -> int:
    """Return how many transitions of this cost one draw may take."""
    return min(int(_LONGEST_DRAW / nanoseconds), _MOST_TRANSITIONS)


def batch_moments(draws: np.ndarray) -> dict[str, np.ndarray]:
    """Return, by their saved names, the means of two halves of a window and their variance.

    That variance is the one which independent draws would give a half's mean.
    """
    halves = draws[len(draws) % 2 :].reshape(2, -1, draws.shape[1])
    variances = halves.var(axis=1, ddof=1).mean(axis=0) / halves.shape[1]
    return {"batch_means": halves.mean(axis=1), "batch_variances": variances}


@np.errstate(all="ignore")
def _repeats(states: Sequence[Mapping[str, Any]]) -> int:
    """Return how many transitions to add to each draw."""
    if not all("batch_means" in state and not state["has_run_away"] for state in states):
        return 0
    found = np.concatenate([state["batch_means"] for state in states]).var(axis=0, ddof=1)
    times = found / np.mean([state["batch_variances"] for state in states], axis=0)
    slowest = np.nanmax(times, initial=0)
    if slowest > _SEPARATE:
        return 0
    most = np.median([state["most_transitions"] for state in states])
    return max(int(min(slowest / _TIME_PER_TRANSITION, most)) - 1, 0)
