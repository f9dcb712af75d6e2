"""One chain, whose iteration updates each block in turn."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.density.joint import JointDensity
from ppl.density.marginal import Marginal
from ppl.gibbs.continuous import BlockDensity, Mover
from ppl.gibbs.discrete import IntegerSweep
from samplers.stepping import SteppingChain, tuning_at
from samplers.threads import Origin

# For this share of warm-up the integers wait, while the continuous latents find the data. From a
# random start, one component of a mixture would otherwise take every point and keep it.
_HEAD_START = 0.05


class GibbsChain(SteppingChain):
    """A chain that starts at `point` with a generator, or goes on from what `save` returned.

    `sources` names its statistics, each with the number of the block that supplies it. Any block
    may report trouble, and `lp` has no source unless the last block knows it.
    """

    def __init__(
        self,
        density: JointDensity,
        blocks: Sequence[BlockDensity | Marginal | IntegerSweep],
        sources: Mapping[str, int | None],
        warmup: int,
        origin: Origin,
        point: np.ndarray,
        stop: ctypes.c_int64,
    ) -> None:
        super().__init__(origin, stop)
        self._density, self._blocks, self._sources, self._warmup = density, blocks, sources, warmup
        self.position = np.array(point, float)
        saved = origin if isinstance(origin, Mapping) else {}
        self._log_scales = np.array(saved.get("log_scales", np.zeros(density.places.size)))
        self._has_diverged = bool(saved.get("unrecorded_divergence", False))
        self.divergences = saved.get("divergences", 0)
        self._movers = {
            number: Mover(
                block, warmup, block_state(saved, number) or self.rng, self.position, stop
            )
            for number, block in enumerate(blocks)
            if isinstance(block, BlockDensity)
        }

    def step(self) -> None:
        gain = tuning_at(self.iteration, self._warmup) ** 2
        is_waiting = self._movers and self.iteration < int(_HEAD_START * self._warmup)
        for number, block in enumerate(self._blocks):
            if isinstance(block, IntegerSweep):
                for group in () if is_waiting else block.groups:
                    if self.stop.value:
                        return
                    block.update(group, self.position, self._log_scales, gain, self.rng)
            elif isinstance(block, Marginal):
                noise = self.rng.random((1, self._density.places.size))
                self.position[:] = block.draw(self.position[None], noise)[0][0]
            elif not self.stop.value:
                self._movers[number].update(self.position)
        diverged = self._any("diverging")
        is_warm = self.iteration >= self._warmup
        self.divergences += diverged and is_warm
        # Thinning must hide no divergence, and warm-up must pass none on.
        self._has_diverged = diverged or (self._has_diverged and self.iteration > self._warmup)

    def move_to(self, position: np.ndarray) -> None:
        """Continue from `position`."""
        self.position = position
        for mover in self._movers.values():
            mover.move_to(position)

    def statistics(self) -> list[float]:
        row = {
            name: self._density.at(self.position[None])[0]
            if source is None
            else self._movers[source].stats[name]
            for name, source in self._sources.items()
        }
        trouble = {
            "diverging": self._has_diverged,
            "reached_max_treedepth": self._any("reached_max_treedepth"),
        }
        self._has_diverged = False
        return [trouble.get(name, value) for name, value in row.items()]

    def _any(self, statistic: str) -> bool:
        return any(mover.stats.get(statistic) for mover in self._movers.values())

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
