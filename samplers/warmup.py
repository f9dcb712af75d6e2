"""The warm-up schedule, as data."""

from functools import cache
from typing import NamedTuple

from samplers.settings import DEEPEST_TREE

_FIRST_WINDOW = 10
_WINDOW_GROWTH = 1.5
_FIRST_DEPTH = 4
# A warm-up of no stated length repeats its last window at this length, within this limit.
EXTRA_WINDOW, MOST_EXTRA = 100, 1200


class Stage(NamedTuple):
    """A stretch of iterations that adapt in one way.

    Attributes:
        end: the first iteration after the stage.
        gain: after each draw, the log step size moves by this times the excess acceptance rate.
        max_depth: a limit on trees besides the sampler's own.
        learns_metric: whether the stage is a window whose draws shape the metric.
        averages_step_size: whether the stage ends by settling on its mean log step size.
        refines: whether NUTS cuts a step that is too long into smaller ones.
    """

    end: int
    gain: float = 0.0
    max_depth: int = DEEPEST_TREE
    learns_metric: bool = False
    averages_step_size: bool = False
    refines: bool = True


def meeting(warmup: int) -> int:
    """Return the iteration at which chains compare themselves: just after their last window."""
    return max((stage.end for stage in schedule(warmup) if stage.learns_metric), default=0) + 1


@cache
def schedule(warmup: int) -> tuple[Stage, ...]:
    """Return the stages of a warm-up: growing windows, then the step size alone."""
    last_window_end = warmup - max(warmup // 6, min(warmup // 2, 30))
    if last_window_end < _FIRST_WINDOW:
        last_window_end = 0

    stages: list[Stage] = []
    end, length = 0, _FIRST_WINDOW
    while end < last_window_end:
        end += length
        length = max(_FIRST_WINDOW, int(end * (_WINDOW_GROWTH - 1)))
        if end + length > last_window_end:
            end = last_window_end
        # Long trajectories under a poor metric would cost more than the rest of the run.
        is_early = end <= warmup // 3
        depth = _FIRST_DEPTH + len(stages) // 2 if is_early else DEEPEST_TREE
        gain, is_last = (1.5 if is_early else 0.8), end == last_window_end
        stages.append(Stage(end, gain, depth, True, is_last, refines=not is_early))

    settled = end + (warmup - end) // 5
    if settled > end:
        stages.append(Stage(settled, gain=1.0))
    if warmup > settled:
        stages.append(Stage(warmup, gain=0.8, averages_step_size=True))
    return tuple(stages)
