"""Cutting a recurrence into steps, and finding the few patterns that they follow."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.compiler.rolling.loop import Body, Plan, loop
from ppl.compiler.rolling.places import NodePlaces, are_equal_constants
from ppl.compiler.rolling.sums import add_many
from ppl.primitives.core import Array, add_all, shape_of
from ppl.primitives.graph import Graph, Node

# With more operations than this in its patterns, a loop takes one operation a step instead.
_LARGEST_CODE = 1_500


class _Step(NamedTuple):
    """Consecutive nodes, and the arguments that they take from elsewhere."""

    nodes: list[Node]
    reads: list[Array]
    # For each node, its group and its arguments: i for the step's node i, ~i for its read i.
    pattern: tuple[Any, ...]


def roll_recurrence(
    nodes: Sequence[Node], group_of: dict[Node, int], exported: set[Node], places: NodePlaces
) -> None:
    """Compute the nodes of a deep cycle by one `loop`, and place those that others need."""
    inside = set(nodes)
    steps = [_step(run, group_of, inside) for run in _runs(nodes, group_of)]
    if sum(len(pattern[0]) for pattern in {step.pattern for step in steps}) > _LARGEST_CODE:
        steps = [_step([node], group_of, inside) for node in nodes]
    carried = {x for step in steps for x in step.reads if isinstance(x, Node) and x in inside}
    kept = {group_of[node] for node in nodes if node in carried or node in exported}
    by_pattern = defaultdict(list)
    for step in steps:
        by_pattern[step.pattern].append(step)

    # Memory holds the results, each group's in a row, and then all that the steps read.
    results = sorted((node for node in nodes if group_of[node] in kept), key=group_of.__getitem__)
    sizes = np.array([node.size for node in results])
    address = dict(zip(results, (np.cumsum(sizes) - sizes).tolist(), strict=True))
    outside: list[Array] = []
    drafts = []
    for alike in by_pattern.values():
        columns = list(zip(*(step.reads for step in alike), strict=True))
        varying = [slot for slot, column in enumerate(columns) if not are_equal_constants(column)]
        written = [slot for slot, node in enumerate(alike[0].nodes) if group_of[node] in kept]
        reads = np.empty((len(alike), len(varying)), np.intp)
        for position, slot in enumerate(varying):
            for row, x in enumerate(columns[slot]):
                if isinstance(x, Node) and x in inside:
                    reads[row, position] = address[x]
                else:
                    reads[row, position] = ~len(outside)
                    outside.append(x)
        writes = np.array(
            [[address[step.nodes[slot]] for slot in written] for step in alike], np.intp
        )
        active = [any(isinstance(x, Node) for x in columns[slot]) for slot in varying]
        drafts.append(Body(_graph(alike[0], varying, written), reads, writes, active))
    pool, starts = places.pool(outside)
    for body in drafts:
        body.reads[body.reads < 0] = sizes.sum() + starts[~body.reads[body.reads < 0]]

    numbers = {pattern: number for number, pattern in enumerate(by_pattern)}
    plan = Plan(drafts, np.array([numbers[step.pattern] for step in steps]), accumulate=False)
    memory = loop(np.zeros(sizes.sum()), pool, plan=plan)
    for node in results:
        places.put(node, memory, address[node])


def _runs(nodes: Sequence[Node], group_of: dict[Node, int]) -> list[list[Node]]:
    """Start a new step wherever a group comes round again."""
    runs: list[list[Node]] = [[]]
    seen: set[int] = set()
    for node in nodes:
        if group_of[node] in seen:
            runs.append([])
            seen.clear()
        seen.add(group_of[node])
        runs[-1].append(node)
    return runs


def _step(nodes: list[Node], group_of: dict[Node, int], inside: set[Node]) -> _Step:
    slots: dict[Node, int] = {}
    reads: list[Array] = []
    wiring = []
    for position, node in enumerate(nodes):
        wires = [group_of[node]]
        for arg in node.args:
            if isinstance(arg, Node) and arg in slots:
                wires.append(slots[arg])
                continue
            wires.append(~len(reads))
            reads.append(arg)
            # Outside arguments that happen to coincide in one step must not make it a new pattern.
            if isinstance(arg, Node) and arg in inside:
                slots[arg] = wires[-1]
        slots[node] = position
        wiring.append(tuple(wires))
    return _Step(nodes, reads, (tuple(wiring), tuple(map(shape_of, reads))))


def _graph(step: _Step, varying: list[int], written: list[int]) -> Graph:
    """Return a step as a function of the reads that vary; the others are constants in it."""
    builder = Builder(SIMPLIFY)
    reads = [
        builder.input(shape_of(x)) if slot in varying else x for slot, x in enumerate(step.reads)
    ]
    values: list[Array] = []
    for node, (_, *wires) in zip(step.nodes, step.pattern[0], strict=True):
        args = [values[wire] if wire >= 0 else reads[~wire] for wire in wires]
        values.append(
            add_all(args) if node.primitive is add_many else node.primitive(*args, **node.params)
        )
    return Graph([reads[slot] for slot in varying], [values[slot] for slot in written])
