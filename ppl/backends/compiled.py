"""The backend that records a function once and runs it as machine code."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from ppl.backends import reverse
from ppl.backends.forward import parts_a_tie
from ppl.backends.prepared import Function, Prepared, scalar
from ppl.backends.verification import disagreement
from ppl.compiler.program import MapProgram, gradient_program
from ppl.compiler.recording import Recording, record
from ppl.compiler.rolling import rolled
from ppl.primitives.factorisations import eigh
from ppl.primitives.graph import Graph
from ppl.tracing.runs import CannotCompile, DerivativeError
from samplers import NativeDensity


def compiled(
    f: Function, x: np.ndarray, inputs: Sequence[np.ndarray], previous: Prepared | None
) -> Prepared:
    """Record `f`, and compile it unless `previous` is the very same computation."""

    def results(*args: Any) -> list[Any]:
        value, outputs = f(*args)
        return [scalar(value), *outputs]

    with np.errstate(all="ignore"), collector_paused():
        try:
            recording = record(results, [x, *inputs])
        except DerivativeError as error:
            # A recording also follows values with no derivative, such as `np.floor(x)`. The tape
            # does not, so it raises only if a derivative really is lost.
            reverse.value_and_gradient(lambda v: results(v, *inputs)[0], x.copy())
            reason = "a value that changes between calls goes into code that cannot be recorded"
            raise CannotCompile(reason, error.location) from None
        if isinstance(previous, Compiled) and previous.recording.matches(recording):
            return previous
        prepared = Compiled(f, recording, [x, *inputs])
        # A recording never sees the numbers in `x`, so this is as good as a second point.
        value = prepared(x, *inputs)[0]
        if found := disagreement(f, value, x, inputs, lambda v: prepared(v, *inputs)[0]):
            raise CannotCompile(found.description)
    return prepared


@contextmanager
def collector_paused() -> Iterator[None]:
    """Keep Python from searching a growing graph for garbage, which would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Compiled(Prepared):
    def __init__(self, f: Function, recording: Recording, examples: Sequence[np.ndarray]) -> None:
        self.recording = recording
        self._graph = graph = rolled(recording)
        self._program = program = gradient_program(Graph(graph.inputs, graph.outputs[:1]), examples)
        self._has_eigh = any(node.primitive is eigh for node in recording.nodes)
        self.native = NativeDensity(
            graph.inputs[0].size, program.address, program.workspace, program.cost
        )
        super().__init__("compiled", f, program)

    def __call__(self, x: np.ndarray, *inputs: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._program(x, *inputs)
        if self._has_eigh:
            with np.errstate(all="ignore"):
                if parts_a_tie(lambda v: self._f(v, *inputs)[0], x):
                    gradient[:] = np.nan
        return value, gradient

    @cached_property
    def _map(self) -> MapProgram:
        with np.errstate(all="ignore"):
            return MapProgram(Graph(self._graph.inputs, self._graph.outputs[1:]))

    def outputs(self, xs: np.ndarray, *inputs: np.ndarray) -> list[np.ndarray]:
        dtypes = self.recording.dtypes[1:]
        arrays = self._map(xs, *inputs) if dtypes else []
        return [
            array.astype(dtype, copy=False) for array, dtype in zip(arrays, dtypes, strict=True)
        ]

    def raise_pending(self) -> None:
        self._program.raise_pending()
