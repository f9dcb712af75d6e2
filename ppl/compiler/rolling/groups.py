"""Grouping the nodes that one piece of code made, and doing each group at once.

A group outside any cycle of groups becomes one array operation. A shallow cycle is split by
depth into groups that are. A deep one is a recurrence, and becomes a native loop.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from ppl.compiler.recording import RecordedNode, Recording
from ppl.compiler.rewriting import roots, small  # noqa: F401 (their rules)
from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.compiler.rolling.places import NodePlaces
from ppl.compiler.rolling.steps import roll_recurrence
from ppl.compiler.rolling.sums import add_many, with_sums
from ppl.compiler.verifier import verified
from ppl.primitives.core import Array, shape_of
from ppl.primitives.graph import Graph, Node, batch
from ppl.primitives.structure import concatenate, gather, positions, reduce_sum, reshaped, scatter

# Fewer nodes than this are not worth the copies that stacking them may take.
_SMALLEST_BATCH = 4


def rolled(recording: Recording) -> Graph:
    """Return a simplified graph whose size does not grow with the length of Python loops."""
    graph, nodes = with_sums(recording)
    builder, places = Builder(SIMPLIFY), NodePlaces()
    inputs = [builder.input(node.shape) for node in graph.inputs]
    for old, new in zip(graph.inputs, inputs, strict=True):
        places.put(old, new)
    numbers: dict[Hashable, int] = {}
    group_of: dict[Node, int] = {
        node: numbers.setdefault(_kind(node), len(numbers)) for node in nodes[len(inputs) :]
    }
    needs: list[dict[int, None]] = [{} for _ in numbers]
    for node, group in group_of.items():
        for arg in node.args:
            if isinstance(arg, Node) and arg in group_of:
                needs[group][group_of[arg]] = None
    cycle_of = {group: rank for rank, cycle in enumerate(cycles(needs)) for group in cycle}
    members = defaultdict(list)
    for node, group in group_of.items():
        members[cycle_of[group]].append(node)
    exported = {x for x in graph.outputs if isinstance(x, Node)}
    for node, group in group_of.items():
        exported.update(
            x
            for x in node.args
            if isinstance(x, Node) and cycle_of.get(group_of.get(x, -1)) != cycle_of[group]
        )
    for _, cycle in sorted(members.items()):
        layers = _by_depth(cycle, group_of)
        if _is_shallow(len(layers), len(cycle), len({group_of[node] for node in cycle})):
            for layer in layers:
                for part in (
                    [layer] if len(layer) >= _SMALLEST_BATCH else [[node] for node in layer]
                ):
                    _do_at_once(part, places)
        else:
            roll_recurrence(cycle, group_of, exported, places)
    return verified(Graph(inputs, [places.value(x) for x in graph.outputs]), recording.graph)


def _kind(node: RecordedNode) -> Hashable:
    """Return what the members of a group have in common."""
    shapes = () if node.primitive in (add_many, concatenate) else map(shape_of, node.args)
    return node.site, node.primitive, node.shape, *node.params.values(), *shapes


def _is_shallow(layers: int, nodes: int, groups: int) -> bool:
    """Tell whether to write a cycle out: if that takes little code, or makes long vectors."""
    return layers <= max(48, 2 * groups) or (layers <= 400 and nodes >= 32 * layers)


def _by_depth(nodes: Sequence[Node], group_of: dict[Node, int]) -> list[list[Node]]:
    """Split a cycle's groups into ones whose members do not need each other, in running order."""
    depths: dict[Node, int] = {}
    layers = defaultdict(list)
    for node in nodes:
        depth = 0
        for arg in node.args:
            if isinstance(arg, Node) and arg in depths:
                depth = max(depth, depths[arg] + 1)
        depths[node] = depth
        layers[depth, group_of[node]].append(node)
    return [layer for _, layer in sorted(layers.items())]


def _do_at_once(nodes: Sequence[Node], places: NodePlaces) -> None:
    first = nodes[0]
    batched = True
    if first.primitive is add_many:
        result = _sums(nodes, places)
    elif first.primitive is concatenate:
        result = places.joined([piece for node in nodes for piece in node.args])
    elif (
        first.primitive is gather
        and len(nodes) > 1
        and not any(isinstance(node.args[1], Node) for node in nodes)
    ):
        # Straight from the sources: stacking them would copy a whole array for each read.
        pool, starts = places.pool([node.args[0] for node in nodes])
        index = np.array([node.args[1] for node in nodes], np.intp)
        index += starts.reshape(-1, *[1] * len(first.shape))
        batched = bool((index != index[0]).any())
        result = gather(pool, index if batched else index[0])
    else:
        columns = [
            places.stacked(column) for column in zip(*(node.args for node in nodes), strict=True)
        ]
        result, batched = batch(first, columns)
    for row, node in enumerate(nodes):
        places.put(node, result, row * node.size if batched else 0)


def _sums(nodes: Sequence[Node], places: NodePlaces) -> Array:
    terms = places.joined([term for node in nodes for term in node.args])
    counts, size = [len(node.args) for node in nodes], nodes[0].size
    if len(set(counts)) == 1:
        return reduce_sum(reshaped(terms, (len(nodes), counts[0], size)), axes=(-2,))
    index = np.repeat(positions((len(nodes), size)), counts, axis=0).ravel()
    return scatter(terms, index, size=len(nodes) * size)


def cycles(needs: Sequence[dict[int, None]]) -> Iterator[list[int]]:
    """Yield the strongly connected components, each after those it needs (Tarjan's method)."""
    lowest: dict[int, int] = {}  # a position on `path`, or past its end once finished
    path: list[int] = []
    stack: list[tuple[int, int, Iterator[int]]] = [(-1, -1, iter(range(len(needs))))]
    while True:
        group, position, rest = stack[-1]
        unseen = next((other for other in rest if other not in lowest), None)
        if unseen is not None:
            lowest[unseen] = len(path)
            stack.append((unseen, len(path), iter(needs[unseen])))
            path.append(unseen)
            continue
        stack.pop()
        if not stack:
            return
        lowest[group] = min([position, *(lowest[other] for other in needs[group])])
        if lowest[group] == position:
            cycle, path[position:] = path[position:], []
            lowest.update(dict.fromkeys(cycle, len(needs)))
            yield cycle
