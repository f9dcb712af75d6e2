"""The way into the compiler: from a Python function to a graph, and from that to machine code."""

import gc
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Self

import numpy as np

from ppl.compiler.emission.arithmetic import is_native
from ppl.compiler.program import GradientProgram, MapProgram
from ppl.compiler.recording import Recording, Traceable, record
from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.compiler.rolling import rolled
from ppl.primitives.core import Array, Primitive, shape_of
from ppl.primitives.elementwise import Elementwise
from ppl.primitives.graph import Graph, Node, ancestors, batch, every_node, is_a, replay
from ppl.primitives.structure import LinearPrimitive, concatenate, reduce_max

#: From arrays with a row for each point to arrays with a row for each point.
RowMap = Callable[..., list[np.ndarray]]

# NumPy takes a few thousand rows through a graph of this size sooner than LLVM compiles it.
_FEW_ROWS, _NUMPY_NODES, _NUMPY_ELEMENTS = 4000, 48, 600


@contextmanager
def compiling() -> Iterator[None]:
    """Silence NumPy, and pause the search for garbage, which doubles the time as a graph grows."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        if was_enabled:
            gc.enable()


class Computation:
    """A function as a `graph` whose loops are rolled. `dtypes` are those of its outputs."""

    def __init__(self, graph: Graph, dtypes: Sequence[np.dtype] | None = None) -> None:
        self.graph = graph
        self.dtypes = [np.dtype(float)] * len(graph.outputs) if dtypes is None else dtypes

    @classmethod
    @compiling()
    def of(cls, f: Traceable, examples: Sequence[np.ndarray]) -> Self:
        """Record a function that returns a list of arrays, on inputs like `examples`."""
        return cls.of_recording(record(f, examples))

    @classmethod
    @compiling()
    def of_recording(cls, recording: Recording) -> Self:
        return cls(rolled(recording), recording.dtypes)

    def __getitem__(self, outputs: slice) -> Self:
        """Return the computation of some of the outputs."""
        return type(self)(
            self.graph._replace(outputs=self.graph.outputs[outputs]), self.dtypes[outputs]
        )

    @compiling()
    def after(
        self, arrange: Callable[..., Sequence[Array]], examples: Sequence[np.ndarray]
    ) -> Self:
        """Return it as a function of other inputs, from which `arrange` makes its own."""
        builder = Builder(SIMPLIFY)
        inputs = [builder.input(example.shape) for example in examples]
        return type(self)(Graph(inputs, replay(self.graph, *arrange(*inputs))), self.dtypes)

    def uses(self, primitive: Primitive) -> bool:
        return any(node.primitive is primitive for node in every_node(self.graph))

    @compiling()
    def gradient(self, examples: Sequence[np.ndarray]) -> GradientProgram:
        """Compile the first output and its gradient, `past_poles` if the examples need that."""
        graph = self[:1].graph
        program = GradientProgram(graph)
        value, gradient = program(*examples)
        has_poles = np.isfinite(value) and np.isnan(gradient).any()
        return GradientProgram(graph, past_poles=True) if has_poles else program

    @compiling()
    def map(self, few_rows: bool = False) -> RowMap:
        """Compile the outputs, for many rows of the inputs at once.

        For `few_rows`, a few thousand in all, the time to compile counts as well.
        """
        nodes = ancestors(self.graph.outputs)
        if not nodes or (few_rows and _is_quicker_in_numpy(nodes)):
            program: RowMap = partial(_in_numpy, self.graph)
        else:
            program = MapProgram(self.graph, _FEW_ROWS if few_rows else math.inf)
        return lambda *rows: list(map(_as, self.dtypes, program(*rows)))


def _is_quicker_in_numpy(nodes: Sequence[Node]) -> bool:
    def is_plain(node: Node) -> bool:
        if isinstance(node.primitive, LinearPrimitive):  # A computed index may be out of range.
            return not any(isinstance(x, Node) for x in node.args[1:])
        if isinstance(node.primitive, Elementwise):
            return is_native(node.primitive) or node.primitive.expansion is not None
        return is_a(node, None, concatenate, reduce_max)

    is_small = len(nodes) <= _NUMPY_NODES and sum(node.size for node in nodes) <= _NUMPY_ELEMENTS
    return is_small and all(map(is_plain, nodes))


@np.errstate(all="ignore")
def _in_numpy(graph: Graph, *rows: np.ndarray) -> list[np.ndarray]:
    values = {
        x: (np.asarray(x_rows, float), True) for x, x_rows in zip(graph.inputs, rows, strict=True)
    }

    def column(x: Array) -> tuple[Array, bool]:
        return values[x] if isinstance(x, Node) else (x, False)

    for node in ancestors(graph.outputs, graph.inputs):
        values[node] = batch(node, list(map(column, node.args)))
    results = [np.empty((len(rows[0]), *shape_of(y))) for y in graph.outputs]
    for result, y in zip(results, graph.outputs, strict=True):
        result[...] = column(y)[0]
    return results


def _as(dtype: np.dtype, array: np.ndarray) -> np.ndarray:
    if array.dtype == dtype:
        return array
    with np.errstate(invalid="ignore"):  # An index out of range has left NaN in a rejected row.
        return array.astype(dtype)
