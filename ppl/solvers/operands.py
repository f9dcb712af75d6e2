"""Choosing where a region ends, so that a solver has the fewest derivatives to carry.

`beta * contacts` needs no input, so it is computed outside the region, and a whole matrix would
depend on parameters where one number does. The best border is a minimum cut in the graph behind it.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise

from ppl.primitives import structure
from ppl.primitives.core import Value, size_of
from ppl.primitives.elementwise import Elementwise
from ppl.primitives.graph import Node, is_a
from ppl.primitives.linalg import matmul
from ppl.tracing.control.loops.passes import is_table

_CHEAP = (
    *(matmul, structure.reshape, structure.broadcast, structure.gather, structure.scatter),
    *(structure.concatenate, structure.reduce_sum),
)
_DEEPEST, _MOST_VALUES = 10, 200
_REGION, _BEYOND = (0, False), (0, True)
_Side = tuple[int, bool]  # a value's identity, and whether this is its side away from the region


def worth_repeating(border: Collection[Value]) -> set[Node]:
    """Return the outer nodes that a region should compute itself, given those that it reads."""
    values, room = _network(border)
    while True:
        # Search for a path that has room. Once there is none, the search has found the cut.
        came_from, stack = {_REGION: _REGION}, [_REGION]
        while stack and _BEYOND not in came_from:
            here = stack.pop()
            for there, capacity in room[here].items():
                if capacity and there not in came_from:
                    came_from[there] = here
                    stack.append(there)
        if _BEYOND not in came_from:
            return {x for x in values if (id(x), True) in came_from and isinstance(x, Node)}
        path = [_BEYOND]
        while path[-1] != _REGION:
            path.append(came_from[path[-1]])
        flow = min(room[near][far] for far, near in pairwise(path))
        for far, near in pairwise(path):
            room[near][far] -= flow
            room[far][near] = room[far].get(near, 0) + flow


def _network(border: Collection[Value]) -> tuple[list[Value], dict[_Side, dict[_Side, float]]]:
    """Join the region to what lies beyond by way of the values, each as wide as its size."""
    room: dict[_Side, dict[_Side, float]] = defaultdict(dict)
    room[_REGION] = {(id(x), False): math.inf for x in border}
    values, depths = list(border), {id(x): 0 for x in border}
    for x in values:  # It grows as we go.
        is_step = isinstance(x, Node) and x.primitive and not x.primitive.differentiable
        is_flat = is_step or is_table(x)
        room[id(x), False][id(x), True] = 0 if is_flat else size_of(x)
        if is_flat or not _is_cheap(x) or depths[id(x)] == _DEEPEST or len(values) > _MOST_VALUES:
            room[id(x), True][_BEYOND] = math.inf
            continue
        assert isinstance(x, Node)
        for arg in x.args:
            if isinstance(arg, Value):
                room[id(x), True][id(arg), False] = math.inf
                if id(arg) not in depths:
                    depths[id(arg)] = depths[id(x)] + 1
                    values.append(arg)
    return values, room


def _is_cheap(x: Value) -> bool:
    return is_a(x, *_CHEAP) or (isinstance(x, Node) and isinstance(x.primitive, Elementwise))
