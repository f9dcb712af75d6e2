"""Drawing where a vague prior has sent a parameter beyond the range of a double."""

from collections import defaultdict

import numpy as np

from distributions import Distribution
from distributions.flattening import Slot, flatten
from ppl.errors import warn
from ppl.language.messages import quote
from ppl.language.running.layout import Variable

# Far enough inside the range that a draw of this size can still be scaled.
_HUGE = 1e300


class Overflows:
    """For each variable, the draws in which a parameter overflowed, and those that became NaN."""

    def __init__(self) -> None:
        self.saturated: dict[Variable, set[int]] = defaultdict(set)
        self.spoiled: dict[Variable, set[int]] = defaultdict(set)

    def mended(
        self, distribution: Distribution, variable: Variable, draws: np.ndarray
    ) -> Distribution:
        """Return a distribution that can be drawn from. A first axis may run over `draws`."""
        faults = distribution.invalid_parameters()
        if not faults or not (flat := flatten(distribution)):
            return distribution
        for fault in faults:
            affected = draws
            if len(draws) > 1 and fault.bad.shape[:1] == (len(draws),):
                affected = draws[fault.bad.reshape(len(draws), -1).any(axis=1)]
            self.saturated[variable].update(affected.tolist())
        return flat.build(map(_saturated, flat.template.slots(), flat.arrays))

    def report(self, count: int) -> None:
        lines = [
            f"- {variable.name} {fate} in {len(draws)} of {count} draws\n{quote(variable.location)}"
            for fate, found in (
                ("has a parameter held at the limit", self.saturated),
                ("is NaN", self.spoiled),
            )
            for variable, draws in found.items()
        ]
        if lines:
            warn(
                "\n".join(["Some numbers overflowed or underflowed:", *lines])
                + "\nThe priors allow absurd values. Narrow them, or scale the predictors."
            )


def _saturated(slot: Slot, value: np.ndarray) -> np.ndarray:
    """Return a parameter that stops short of infinity, and of zero if it is a scale."""
    if np.all(slot.support.contains(value)):
        return value
    is_positive = getattr(getattr(slot.support, "entries", slot.support), "open", False)
    return np.clip(np.where(is_positive & (value == 0), 1 / _HUGE, value), -_HUGE, _HUGE)
