"""Reshapes, broadcasts and gathers at fixed positions, which mostly need no copy."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.memory import Stored
from ppl.compiler.emission.nest import copy, nesting, space_of
from ppl.compiler.ir import Lanes
from ppl.primitives.graph import Node, is_a
from ppl.primitives.structure import broadcast, gather, positions, reshape


class Scattered(NamedTuple):
    """Elements that strides cannot reach: each lies at its own offset from a pointer."""

    pointer: Lanes
    offsets: np.ndarray


def is_movement(node: Node) -> bool:
    return is_a(node, reshape, broadcast) or (
        is_a(node, gather) and not isinstance(node.args[1], Node)
    )


def view(frame: Frame, node: Node) -> Lanes | Stored | Scattered:
    """Say where the elements of a movement already lie."""
    x = node.args[0]
    if x.size == node.size == 1:
        return frame.scalar(x)
    source = frame.stored(x)
    if is_a(node, broadcast):
        padding = (0,) * (len(node.shape) - len(x.shape))
        return Stored(source.pointer, node.shape, padding + source.strides)
    if is_a(node, reshape) and source.is_packed:
        return Stored.packed(source.pointer, node.shape)
    if is_a(node, reshape) and space_of(x.shape) == space_of(node.shape):
        strides = iter(source.strides_within(x.shape))
        return Stored(
            source.pointer, node.shape, tuple(next(strides) if n > 1 else 0 for n in node.shape)
        )
    offsets = source.offsets(node.args[1] if is_a(node, gather) else positions(node.shape))
    if node.size == 1:
        return source.pointer.offset(offsets.item()).load()
    steps = [np.diff(offsets, axis=axis) for axis in range(offsets.ndim)]
    if any(step.size and (step != step.flat[0]).any() for step in steps):
        return _few_slices(frame, source.pointer, offsets) or Scattered(source.pointer, offsets)
    first = source.pointer.offset(int(offsets.flat[0]))
    return Stored(first, node.shape, tuple(int(step.flat[0]) if step.size else 0 for step in steps))


def _few_slices(frame: Frame, source: Lanes, offsets: np.ndarray) -> Stored | None:
    """Copy elements that lie in a few long runs, as when a loop's first step is unlike the rest."""
    flat = offsets.ravel()
    starts = [0, *(np.flatnonzero(np.diff(flat) != 1) + 1).tolist()]
    if len(starts) > min(4, len(flat) // 16) or nesting(offsets.shape)[-1] != offsets.ndim - 1:
        return None
    result = frame.memory.allocate(len(flat))
    for start, stop in pairwise([*starts, len(flat)]):
        copy(Stored.packed(source.offset(int(flat[start])), (stop - start,)), result.offset(start))
    return Stored.packed(result, offsets.shape)
