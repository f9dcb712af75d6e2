"""Choosing the order of a graph's nodes, and which of them share a loop."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence

from ppl.compiler.emission import (  # noqa: F401 (their routines)
    matrices,
    matrix_exponential,
    products,
    recurrences,
    repetitions,
    systems,
)
from ppl.compiler.emission.arithmetic import compute, compute_in_series, is_native
from ppl.compiler.emission.callback import call_python
from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.kernel import Kernel, checked_load, is_reduction, loop_space
from ppl.compiler.emission.memory import Memory, Stored
from ppl.compiler.emission.rounding import plain_nodes
from ppl.compiler.emission.routines import ROUTINES
from ppl.compiler.emission.views import Scattered, is_movement, view
from ppl.compiler.ir import Lanes
from ppl.primitives.core import Array, Shape, size_of
from ppl.primitives.graph import Graph, Node, ancestors, is_a
from ppl.primitives.structure import gather, reshape

# A longer loop would spill registers, and LLVM's time grows faster than its length.
_LARGEST_KERNEL = 300


def emit(
    graph: Graph,
    memory: Memory,
    inputs: Sequence[Lanes],
    values: Sequence[Array],
    in_series: bool = False,
    homes: Mapping[Node, Lanes] | None = None,
) -> Frame:
    """Write the code for a lowered graph whose inputs lie at pointers, in C order.

    `values` are those of its outputs that are not derivatives. `homes` has room for some vectors.
    """
    frame = Frame(memory, plain_nodes(values), homes or {})
    for node, pointer in zip(graph.inputs, inputs, strict=True):
        frame.put(node, Stored.packed(pointer, node.shape))
    _Schedule(graph, frame, in_series).run()
    return frame


class _Schedule:
    """Does all that needs no loop, and then the smallest loop, so that large ones grow longest."""

    def __init__(self, graph: Graph, frame: Frame, in_series: bool) -> None:
        self.frame = frame
        self.compute = compute_in_series if in_series else compute
        self.outputs = {x for x in graph.outputs if isinstance(x, Node)}
        self.users: dict[Node, list[Node]] = defaultdict(list)
        self.waiting: Counter[Node] = Counter()  # arguments not yet computed
        for node in ancestors(graph.outputs, graph.inputs):
            for arg in dict.fromkeys(x for x in node.args if isinstance(x, Node)):
                self.users[arg].append(node)
                self.waiting[node] += 1
        self.ready: deque[Node] = deque()
        self.loops: dict[Shape, list[Node]] = defaultdict(list)
        self.scattered: dict[Node, Scattered] = {}
        self._finish(graph.inputs)

    def run(self) -> None:
        while self.ready or self.loops:
            if self.ready:
                self._start(self.ready.popleft())
                continue
            space = min(self.loops, key=math.prod)
            members = self._fused(self.loops.pop(space))
            inside = set(members)
            needed = {
                n for n in members if n in self.outputs or not inside.issuperset(self.users[n])
            }
            Kernel(self.frame, members, needed, self.scattered).emit()
            self._finish(members)

    def _start(self, node: Node) -> None:
        """Compute a node whose arguments are ready, or leave it for a loop."""
        frame = self.frame
        if is_movement(node):
            place = view(frame, node)
            if isinstance(place, Scattered):
                self.scattered[node] = place
                self.loops[loop_space(node)].append(node)
                return
            frame.put(node, place)
        elif not _is_loop_work(node):
            ROUTINES.get(node.primitive, call_python)(frame, node, *node.args, **node.params)
        elif space := loop_space(node):
            self.loops[space].append(node)
            return
        elif is_a(node, gather):
            source, index = node.args
            frame.put(
                node, checked_load(frame.packed(source), size_of(source), frame.scalar(index))
            )
        else:
            args = [frame.scalar(x) for x in node.args]
            frame.put(node, self.compute(node.primitive, args, node in frame.plain))
        self._finish([node])

    def _fused(self, members: list[Node]) -> list[Node]:
        """Add every node that can be computed in the same loop from what it computes."""
        space = loop_space(members[0])
        if len(members) > _LARGEST_KERNEL:
            members, self.loops[space] = members[:_LARGEST_KERNEL], members[_LARGEST_KERNEL:]
        supplied: Counter[Node] = Counter()
        for member in members:  # It grows as we go.
            for user in [] if is_reduction(member) else self.users[member]:
                if loop_space(user) == space and _reads_in_step(user, member):
                    supplied[user] += 1
                    if supplied[user] == self.waiting[user] and len(members) < _LARGEST_KERNEL:
                        members.append(user)
        return members

    def _finish(self, nodes: Sequence[Node]) -> None:
        done = set(nodes)
        for node in nodes:
            for user in self.users[node]:
                self.waiting[user] -= 1
                if not self.waiting[user] and user not in done:
                    self.ready.append(user)


def _is_loop_work(node: Node) -> bool:
    return is_native(node.primitive) or is_reduction(node) or is_a(node, gather)


def _reads_in_step(user: Node, x: Node) -> bool:
    """Tell whether a node of the same space needs only the matching element of `x`."""
    if is_a(user, gather):
        return user.args[0] is not x
    return is_a(user, reshape) or _is_loop_work(user)
