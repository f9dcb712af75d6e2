"""Checksums of stored draws, and finding the draws that no longer match them."""

import zlib
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ppl.runs.checkpoint import Checkpoint
from ppl.runs.plan import TracePlan

# A block has about this many numbers, and at most this many draws of each chain. It is one chunk
# of a store and has one checksum, so both are part of the format.
BLOCK_NUMBERS, _BLOCK_DRAWS = 2**18, 2**13

#: Arrays by group and name, which lead with (chain, draw) and may lie on a disk.
Groups = Mapping[str, Mapping[str, Any]]


class Damage(NamedTuple):
    """A part of a run, what is wrong with it, and how many of its first draws are sound."""

    path: str
    problem: str
    sound: int = 0


def block_length(shape: Sequence[int]) -> int:
    """Return how many draws make a block of a (chain, draw, ...) array."""
    chains, _, *own = (max(1, size) for size in shape)
    return max(1, min(_BLOCK_DRAWS, BLOCK_NUMBERS // (chains * prod(own))))


def checksums(
    groups: Groups, plan: TracePlan, earlier: Checkpoint, now: Checkpoint
) -> dict[str, list[int]]:
    """Extend the earlier checkpoint's checksums to the draws that have since been settled."""
    found = {}
    for group, arrays in groups.items():
        for name, array in arrays.items():
            sums, length = (
                list(earlier.checksums.get(f"{group}/{name}", ())),
                block_length(array.shape),
            )
            start, end = plan.settled(earlier, group), plan.settled(now, group)
            if not sums or end < start:  # An interrupt may take the chains back a stretch.
                sums, start = [], 0
            while start < end:
                stop = min(end, start - start % length + length)
                sums.append(_checksum(array[:, start:stop], sums.pop() if start % length else 0))
                start = stop
            found[f"{group}/{name}"] = sums
    return found


def damaged_draws(groups: Groups, plan: TracePlan, checkpoint: Checkpoint) -> list[Damage]:
    """Return the first fault of each array whose settled draws are not as they were written."""
    found = []
    for group, arrays in groups.items():
        end = plan.settled(checkpoint, group)
        for name, array in arrays.items():
            sums, length = checkpoint.checksums.get(f"{group}/{name}"), block_length(array.shape)
            # Only a deterministic has a probe, which is zero if it has no finite entry.
            may_be_blank = not all(checkpoint.probes.get(name, ()))
            for block, start in enumerate(range(0, end, length)):
                stop, problem = min(end, start + length), None
                try:
                    values = array[:, start:stop]
                except Exception as error:  # Each codec has errors of its own.
                    problem = f"cannot be read ({error})"
                else:
                    if sums and _checksum(values) != sums[block]:
                        problem = "are missing or altered"
                    elif not sums and not may_be_blank and values.size and np.isnan(values).all():
                        problem = "are missing"
                if problem:
                    where = f"draws {start} to {stop - 1} {problem}"
                    found.append(Damage(f"{group}/{name}", where, start))
                    break
    return found


def _checksum(values: np.ndarray, running: int = 0) -> int:
    """Add draws to a CRC, in a form that does not depend on their type or on the bits of a NaN."""
    numbers = np.where(np.isnan(values), np.nan, values + 0.0).swapaxes(0, 1)
    return zlib.crc32(numbers.astype("<f8").tobytes(), running)
