"""The way into the compiler: from a Python function to a graph, and from that to machine code."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np

from ppl.compiler.program import GradientProgram, MapProgram
from ppl.compiler.recording import Recording, Traceable, record
from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.compiler.rolling import rolled
from ppl.primitives.core import Array, Primitive
from ppl.primitives.graph import Graph, Node, every_node, replay

#: From arrays with a row for each point to arrays with a row for each point.
RowMap = Callable[..., list[np.ndarray]]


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
    def map(self) -> RowMap:
        """Compile the outputs, for many rows of the inputs at once."""
        outputs = self.graph.outputs
        is_constant = not any(isinstance(output, Node) for output in outputs)
        program = None if is_constant else MapProgram(self.graph)

        def run(*rows: np.ndarray) -> list[np.ndarray]:
            if program:
                arrays = program(*rows)
            else:
                arrays = [np.asarray(x)[None].repeat(len(rows[0]), 0) for x in outputs]
            return [_as(dtype, x) for dtype, x in zip(self.dtypes, arrays, strict=True)]

        return run


def _as(dtype: np.dtype, array: np.ndarray) -> np.ndarray:
    if array.dtype == dtype:
        return array
    with np.errstate(invalid="ignore"):  # An index out of range has left NaN in a rejected row.
        return array.astype(dtype)
