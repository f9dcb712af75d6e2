"""Recording a function once, as a graph that stands for it at every point."""

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from ppl.compiler.verifier import verified
from ppl.errors import user_location
from ppl.primitives.core import Array, Primitive, Value
from ppl.primitives.graph import Graph, Node, replay, substitute
from ppl.tracing.array import Traced, dtype_of, lift
from ppl.tracing.control.effects import checked
from ppl.tracing.control.loops.passes import Passes
from ppl.tracing.control.paths import Hints
from ppl.tracing.limits import Budget
from ppl.tracing.runs import CannotCompile, DerivativeError, TracedRun, refuse

#: A function of plain or traced arrays, which returns a list of them.
Traceable = Callable[..., Sequence[Array]]


class RecordedNode(Node):
    """A node that knows its `site`: a number shared by all that one piece of code made."""

    __slots__ = ("site",)
    site: int


class Recorder(TracedRun):
    """Follows shapes alone, so no number of the example point can leak into the graph."""

    merges = rolls = True

    def __init__(self, root: FrameType, plain: Callable[[], object], hints: Hints) -> None:
        super().__init__(plain)
        self.paths.hints = hints
        self._is_assembling = False
        self.nodes: list[RecordedNode] = []
        self._root: FrameType | None = root
        self._budget = Budget()
        self._examples: dict[Node, Array] = {}
        self._sites: dict[tuple[Any, ...], int] = {}
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._codes: dict[int, tuple[CodeType, Sequence[object]]] = {}

    def input(self, example: np.ndarray) -> Traced:
        node = RecordedNode(self, None, (), {}, example.shape)
        node.site = -1
        self._examples[node] = example.astype(float)[()]
        self.nodes.append(node)
        self.follows_integers |= example.dtype.kind in "iu" and example.size > 0
        return Traced(node, dtype_of(example))

    def apply(self, primitive: Primitive, args: Sequence[Array], params: dict[str, Any]) -> Array:
        for arg in args:
            if self.finished or (isinstance(arg, Value) and arg.trace is not self):
                self.reject_late_use()
        node = RecordedNode(self, primitive, args, params, primitive.shape(*args, **params))
        node.site = -2 - len(self.nodes) if self._is_assembling else self._site()
        self.nodes.append(node)
        self._budget.spend(node)
        self.count(node.size)
        return node

    def concrete(self, value: Value, use: str) -> Array:
        refuse(CannotCompile(f"{use} depends on a parameter", user_location()))

    def assemble(self, passes: Passes) -> list[Array]:
        from ppl.compiler.passes.assembly import assembled  # That imports this module.

        self._is_assembling = True  # Its nodes are rolled already, so each gets a site of its own.
        results = assembled(passes)
        self._is_assembling = False
        return results

    def replay(self, graph: Graph, *inputs: Array) -> list[Array]:
        """Record a graph that has been rolled already, with its loops as they are."""
        self._is_assembling = True
        results = replay(graph, *inputs)
        self._is_assembling = False
        return results

    def example(self, node: Array) -> Array:
        """Return a node's value at the example point, from which opaque code's shape is found."""
        for pending in self.nodes[len(self._examples) :]:
            args = substitute(pending.args, self._examples)
            self._examples[pending] = pending.primitive.evaluate(*args, **pending.params)
        return substitute([node], self._examples)[0]

    def _site(self) -> int:
        """Number the chain of calls that is running."""
        calls: list[int] = []
        frame: FrameType | None = sys._getframe(3)
        while frame is not self._root and frame is not None:
            calls += (id(frame.f_code), frame.f_lasti)
            frame = frame.f_back
        key = tuple(calls)
        if key not in self._sites:
            self._sites[key] = self._new_site(sys._getframe(3))
        return self._sites[key]

    def _new_site(self, frame: FrameType | None) -> int:
        # An instruction's offset shifts as Python specialises it, but not its place in the source.
        places: list[object] = []
        while frame is not self._root and frame is not None:
            if (number := id(frame.f_code)) not in self._codes:
                self._codes[number] = frame.f_code, _positions(frame.f_code)
            places += (number, self._codes[number][1][frame.f_lasti // 2])
            frame = frame.f_back
        return self._numbers.setdefault(tuple(places), len(self._numbers))

    def __exit__(self, *error: Any) -> None:
        self._root, self._examples = None, {}
        super().__exit__(*error)


@lru_cache(maxsize=512)
def _positions(code: CodeType) -> Sequence[object]:
    return list(code.co_positions())


class Recording(NamedTuple):
    """A graph, the nodes that its outputs need in the order they ran, and each output's type."""

    graph: Graph
    nodes: list[RecordedNode]
    dtypes: list[np.dtype]

    @classmethod
    def pruned(cls, graph: Graph, nodes: list[RecordedNode], dtypes: list[np.dtype]) -> "Recording":
        """Make a recording of those `nodes` that the graph needs."""
        needed = {x for x in (*graph.inputs, *graph.outputs) if isinstance(x, Node)}
        for node in reversed(nodes):
            if node in needed:
                needed.update([x for x in node.args if isinstance(x, Node)])
        return cls(graph, [node for node in nodes if node in needed], dtypes)

    def matches(self, other: "Recording") -> bool:
        """Tell whether two recordings are of the same computation on the same constants."""
        twins: dict[Node, Node] = dict(zip(self.nodes, other.nodes, strict=False))

        def alike(ours: Sequence[Array], theirs: Sequence[Array]) -> bool:
            return len(ours) == len(theirs) and all(
                twins.get(a) is b
                if isinstance(a, Node)
                else not isinstance(b, Node) and _same(a, b)
                for a, b in zip(ours, theirs, strict=True)
            )

        return (
            len(self.nodes) == len(other.nodes)
            and alike(self.graph.outputs, other.graph.outputs)
            and all(
                (a.primitive, a.params, a.shape) == (b.primitive, b.params, b.shape)
                and alike(a.args, b.args)
                for a, b in twins.items()
            )
        )


def _same(a: Array, b: Array) -> bool:
    return a is b or (
        np.shape(a) == np.shape(b) and np.asarray(a).tobytes() == np.asarray(b).tobytes()
    )


def record(f: Traceable, examples: Sequence[np.ndarray]) -> Recording:
    """Trace a function that returns a list of arrays, on inputs shaped like `examples`."""
    hints = Hints(can_retrace=True)
    while True:
        try:
            return hints.settled(partial(_record, f, examples, hints))
        except (CannotCompile, DerivativeError):
            # A loop that was traced once leaves some values traced that would have been constants.
            if hints.unroll_all():
                continue
            # Integers are mostly indices, and quicker as plain arrays, so they are followed last.
            if hints.traces_integers or not hints.has_plain_integers:
                raise
            hints = Hints(can_retrace=True, traces_integers=True)


def _record(f: Traceable, examples: Sequence[np.ndarray], hints: Hints) -> Recording:
    with Recorder(sys._getframe(), lambda: f(*map(np.array, examples)), hints) as recorder:
        results = list(f(*[recorder.input(example) for example in examples]))
        results[:1] = [checked(result, recorder.paths) for result in results[:1]]
        outputs = [lift(result) for result in results]
    nodes, recorder.nodes = recorder.nodes, []  # They refer to the recorder: leave no cycle.
    if any(isinstance(output, Value) and output.trace is not recorder for output in outputs):
        recorder.reject_late_use()
    graph = verified(Graph(nodes[: len(examples)], outputs))
    return Recording.pruned(graph, nodes, [dtype_of(result) for result in results])
