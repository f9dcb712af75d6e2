"""One chain, whose iteration updates each block in turn."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.density.joint import JointDensity
from ppl.gibbs.continuous import Conditional, Mover
from ppl.gibbs.discrete import Sweep
from samplers.kernel.layout import STATISTICS
from samplers.metropolis import adaptation_gain
from samplers.stepping import SteppingChain

_LP, _DIVERGING, _SATURATED = map(
    list(STATISTICS).index, ("lp", "diverging", "reached_max_treedepth")
)
# For this share of warm-up the integers wait, while the continuous latents find the data. From a
# random start, one component of a mixture would otherwise take every point and keep it.
_HEAD_START = 0.05


class GibbsChain(SteppingChain):
    """A chain that starts at `point` with a generator, or goes on from what `save` returned.

    Its statistics are those of block number `leader`, but for trouble, which any block may report.
    """

    def __init__(
        self,
        density: JointDensity,
        blocks: Sequence[Conditional | Sweep],
        leader: int | None,
        warmup: int,
        origin: np.random.Generator | Mapping[str, Any],
        point: np.ndarray,
        stop: ctypes.c_int64,
    ) -> None:
        super().__init__(origin, stop)
        self._density, self._blocks, self._leader, self._warmup = density, blocks, leader, warmup
        self.position = np.array(point, float)
        saved = origin if isinstance(origin, Mapping) else {}
        self._log_scales = np.array(saved.get("log_scales", np.zeros(density.places.size)))
        self._has_diverged = bool(saved.get("unrecorded_divergence", False))
        self.divergences = saved.get("divergences", 0)
        self._movers = {
            number: Mover(block, block_state(saved, number) or self.rng, self.position, stop)
            for number, block in enumerate(blocks)
            if isinstance(block, Conditional)
        }

    def step(self) -> None:
        gain = adaptation_gain(self.iteration, self._warmup)
        is_waiting = self._movers and self.iteration < int(_HEAD_START * self._warmup)
        for number, block in enumerate(self._blocks):
            if isinstance(block, Sweep):
                for group in () if is_waiting else block.groups:
                    if self.stop.value:
                        return
                    block.update(group, self.position, self._log_scales, gain, self.rng)
            elif not self.stop.value:
                self._movers[number].update(self.position)
        diverged = any(mover.stats[0, _DIVERGING] for mover in self._movers.values())
        is_warm = self.iteration >= self._warmup
        self.divergences += diverged and is_warm
        # Thinning must hide no divergence, and warm-up must pass none on.
        self._has_diverged = diverged or (self._has_diverged and self.iteration > self._warmup)

    def move_to(self, position: np.ndarray) -> None:
        """Continue from `position`."""
        self.position = position
        for mover in self._movers.values():
            mover.move_to(position)

    def statistics(self) -> np.ndarray:
        row = np.zeros(len(STATISTICS))
        if self._leader is not None:
            row[:] = self._movers[self._leader].stats[0]
        if self._leader != len(self._blocks) - 1:
            row[_LP] = self._density.at(self.position[None])[0]
        row[_SATURATED] = any(mover.stats[0, _SATURATED] for mover in self._movers.values())
        row[_DIVERGING], self._has_diverged = self._has_diverged, False
        return row

    def save(self) -> dict[str, Any]:
        state = super().save()
        state |= {"log_scales": self._log_scales.copy()}
        state |= {"unrecorded_divergence": self._has_diverged}
        for number, mover in self._movers.items():
            state |= {f"block{number}.{k}": v for k, v in mover.chain.save().items()}
            state["gradient_evaluations"] += mover.chain.gradient_evaluations
        return state


def block_state(state: Mapping[str, Any], number: int) -> dict[str, Any]:
    """Return the part of a saved state that is one block's."""
    prefix = f"block{number}."
    return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
