"""The backend that records a function once and runs it as machine code."""

import gc
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from ppl.backends.prepared import Function, Prepared, scalar
from ppl.compiler.program import GradientProgram, MapProgram
from ppl.compiler.recording import Recording, record
from ppl.compiler.rolling import rolled
from ppl.primitives.graph import Graph
from ppl.tracing.runs import CannotCompile
from samplers import NativeDensity


def compiled(
    f: Function, x: np.ndarray, inputs: Sequence[np.ndarray], previous: Prepared | None
) -> Prepared:
    """Record `f`, and compile it unless `previous` is the very same computation."""

    def results(*args: Any) -> list[Any]:
        value, outputs = f(*args)
        return [scalar(value), *outputs]

    with np.errstate(all="ignore"), _collector_paused():
        recording = record(results, [x, *inputs])
        if isinstance(previous, Compiled) and previous.recording.matches(recording):
            return previous
        prepared = Compiled(f, recording)
        _verify(f, prepared, x, inputs)
    return prepared


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Keep Python from searching a growing graph for garbage, which would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Compiled(Prepared):
    def __init__(self, f: Function, recording: Recording) -> None:
        self.recording = recording
        self._graph = graph = rolled(recording)
        self._program = program = GradientProgram(Graph(graph.inputs, graph.outputs[:1]))
        self.native = NativeDensity(
            graph.inputs[0].size, program.address, program.workspace, program.cost
        )
        super().__init__("compiled", f, program)

    def __call__(self, x: np.ndarray, *inputs: np.ndarray) -> tuple[float, np.ndarray]:
        return self._program(x, *inputs)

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


def _verify(f: Function, prepared: Prepared, x: np.ndarray, inputs: Sequence[np.ndarray]) -> None:
    """Refuse a recording that differs from a plain run. The recording never saw `x`'s numbers."""

    def plain(point: np.ndarray) -> float:
        try:
            return float(f(point.copy(), *(part.copy() for part in inputs))[0])
        except (ArithmeticError, ValueError):  # as from `math.log`, where NumPy gives NaN
            return math.nan

    expected, found = plain(x), prepared(x, *inputs)[0]
    error = abs(found - expected)
    if not math.isfinite(error) or error <= 1e-8 * (1 + abs(expected)):
        return
    if plain(x) != expected:
        raise CannotCompile("The function gives another value each time it is called")
    # An ill-conditioned function magnifies rounding. Moving the last digits shows by how much.
    nudges = 1 + 1e-13 * np.random.default_rng(0).standard_normal((4, len(x)))
    noise = np.max([abs(plain(x * nudge) - expected) for nudge in nudges])
    if error > 100 * noise + 1e-6 * (1 + abs(expected)):
        raise CannotCompile(
            f"The function gives {expected} in plain NumPy but {found} when recorded"
        )
