"""Evaluate a function of one draw for thousands of draws, from one recording of it."""

import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from ppl.compiler import Computation, Recording, compiling, record
from ppl.errors import Location, ModelError, is_ours, warn
from ppl.primitives.core import Array, shape_of, size_of
from ppl.primitives.graph import Graph, Node, ancestors, batch
from ppl.primitives.structure import gather
from ppl.traces.memory import require_memory
from ppl.tracing.array import FLOAT
from samplers.threads import available_cores

#: Arrays by name, each with a row for every draw.
Rows = dict[str, np.ndarray]
Function = Callable[[dict[str, Any]], Sequence[Any]]

# Compiling a stage takes about as long as NumPy does over this many numbers, and one call of
# NumPy as long as it does over that many.
_NUMBERS_PER_COMPILATION = 5_000_000
_NUMBERS_PER_CALL = 5_000
# Each program starts from the inputs, so a long chain of stages would cost its length squared.
_MOST_PROGRAMS = 6
# The arrays of a block of draws should stay in the cache, and all of a stage's must fit in memory.
_CACHED_NUMBERS = 2**16
_STORED_NUMBERS = 2**24


class OneAtATime(Exception):
    """The draws cannot be made or evaluated together."""


def require_room(count: int, numbers: int) -> None:
    """Refuse results that would have the process killed, and the trace in it lost."""
    require_memory(
        count * numbers, "Use fewer draws, as with trace.isel(draw=slice(None, None, 10))."
    )


def recorded(f: Function, inputs: Rows) -> Recording:
    """Record `f` on a dict of traced values, each like one row of the inputs."""
    examples = [np.asarray(rows[0]) for rows in inputs.values()]
    try:
        with np.errstate(all="ignore"):
            return record(lambda *values: f(dict(zip(inputs, values, strict=True))), examples)
    except ModelError:  # Plain runs can do what a trace refuses, and report a fault at its line.
        raise OneAtATime from None
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if is_ours(frame):
            raise
        warn(
            f"{Location.of(frame)} fails on a traced value, so the model runs in Python for each "
            f"draw, which is slower.\n{type(error).__name__}: {error}"
        )
        raise OneAtATime from None


class Stages:
    """A recording whose outputs come in turns, between which the caller fills in more inputs.

    `outputs` lists those of each stage. `depths` gives the first stage that can compute a node,
    if that is not stage 0. Heavy work becomes machine code. Light work, and a chain of many short
    stages such as a forecast, is left to NumPy, which takes one operation for all draws at once.
    """

    def __init__(
        self,
        recording: Recording,
        outputs: list[list[Array]],
        depths: Mapping[Node, int],
        inputs: Rows,
    ) -> None:
        self._outputs, self._count = outputs, len(next(iter(inputs.values())))
        self._inputs = dict(zip(recording.graph.inputs, inputs.values(), strict=True))
        self._nodes: list[list[Node]] = [[] for _ in outputs]
        for node in recording.nodes[len(inputs) :]:
            self._nodes[depths.get(node, 0)].append(node)
        sizes = [sum(node.size for node in nodes) for nodes in self._nodes]
        work = self._count * sum(sizes) + _NUMBERS_PER_CALL * len(recording.nodes)
        self._programs = None
        self._is_long = len(outputs) > _MOST_PROGRAMS
        if not self._is_long and work > _NUMBERS_PER_COMPILATION * len(outputs):
            self._programs = [_compiled(recording, stage) for stage in outputs]
            size = sum(size_of(output) for stage in outputs for output in stage)
            size = max([size, *(rows[0].size for rows in inputs.values())])
            self._block = 1 + 2 * _CACHED_NUMBERS // (1 + size)
        else:
            typical = 1 + sum(node.size for node in recording.nodes) // len(recording.nodes)
            self._block = 1 + min(_CACHED_NUMBERS // typical, _STORED_NUMBERS // (1 + max(sizes)))
            self._spent = self._last_uses()

    def blocks(self) -> list[slice]:
        """Divide the draws. The division depends on nothing but the model, and so nor do draws."""
        starts = range(0, self._count, self._block)
        return [slice(start, min(start + self._block, self._count)) for start in starts]

    def for_each(self, task: Callable[..., None], *columns: Sequence[Any]) -> None:
        """Call `task(block, *items)` for every block, on all cores unless Python's lock rules."""

        def quietly(*items: Any) -> None:
            with np.errstate(all="ignore"):
                task(*items)

        pool = ThreadPoolExecutor(1 if self._is_long else available_cores())
        try:
            list(pool.map(quietly, self.blocks(), *columns))
        finally:
            pool.shutdown(cancel_futures=True)

    def run(self, block: slice) -> Iterator[list[np.ndarray]]:
        """Yield each stage's outputs for some draws, reading the inputs as they are by then."""
        count = block.stop - block.start
        for program, inputs in self._programs or ():
            rows = [self._inputs[node][block] for node in inputs]
            yield program(*rows, count=count)
        if self._programs:
            return
        values: dict[Node, Array] = {}

        def column(x: Array) -> tuple[Array, bool]:
            if not isinstance(x, Node):
                return x, False
            return (values[x] if x.args else self._inputs[x][block]), True

        for stage, nodes in enumerate(self._nodes):
            for node in nodes:
                result = batch(node, [_as_floats(node, *column(x)) for x in node.args])[0]
                values[node] = np.asarray(result, float)
            yield [_spread(column(x)[0], count, x) for x in self._outputs[stage]]
            for node in self._spent[stage]:
                del values[node]

    def _last_uses(self) -> dict[int, list[Node]]:
        """List, for each stage, the nodes that no later one reads."""
        last = {}
        for stage, nodes in enumerate(self._nodes):
            for x in [*(arg for node in nodes for arg in node.args), *self._outputs[stage]]:
                if isinstance(x, Node) and x.args:
                    last[x] = stage
        spent = defaultdict(list)
        for node, stage in last.items():
            spent[stage].append(node)
        return spent


def _as_floats(node: Node, value: Array, has_rows: bool) -> tuple[Array, bool]:
    """Primitives compute in doubles. A gather only picks, so it is spared converting them all."""
    converts = has_rows and node.primitive is not gather
    return (np.asarray(value, float) if converts else value), has_rows


def _spread(value: Array, count: int, output: Array) -> np.ndarray:
    return np.broadcast_to(value, (count, *shape_of(output)))


def _compiled(recording: Recording, outputs: list[Array]) -> tuple[Callable[..., Any], list[Node]]:
    """Return a function that maps rows to the outputs, and the inputs that it takes."""
    needed = set(ancestors(outputs))
    inputs = [node for node in recording.graph.inputs if node in needed]
    if not inputs:
        return lambda count: [_spread(output, count, output) for output in outputs], []
    part = Recording.pruned(Graph(inputs, outputs), recording.nodes, [FLOAT] * len(outputs))
    program = Computation.of_recording(part).map()
    return lambda *rows, count: program(*rows), inputs


def row(inputs: Rows, index: int) -> dict[str, Any]:
    """Return one draw."""
    return {name: rows[index] for name, rows in inputs.items()}


def evaluator(f: Function, inputs: Rows, count: int) -> Callable[[], list[np.ndarray]]:
    """Return a function that gives `f`'s arrays for every draw, from the inputs as they are then.

    An `f` that cannot be recorded, or whose recording is not true to it, is called for each draw.
    """

    @np.errstate(all="ignore")
    def at(index: int) -> list[np.ndarray]:
        return [np.asarray(result) for result in f(row(inputs, index))]

    first = at(0)
    require_room(count, sum(result.size for result in first))
    if not inputs or not first:
        return lambda: [np.repeat(result[None], count, axis=0) for result in first]
    if all(result.dtype.kind in "fiub" for result in first):
        with suppress(OneAtATime):
            return _recorded_evaluator(f, inputs, count, first)
    return lambda: [np.array(column) for column in zip(*map(at, range(count)), strict=True)]


@compiling()
@np.errstate(all="ignore")
def _recorded_evaluator(
    f: Function, inputs: Rows, count: int, first: list[np.ndarray]
) -> Callable[[], list[np.ndarray]]:
    recording = recorded(f, inputs)
    outputs = list(recording.graph.outputs)
    stages = Stages(recording, [outputs], {}, inputs)
    pairs = zip(next(stages.run(slice(0, 1))), first, strict=True)
    if not all(np.allclose(a[0], b, rtol=1e-6, equal_nan=True) for a, b in pairs):
        warn(
            "The recorded model differs from a plain run at the first draw, so it runs in Python "
            "for each draw, which is slower."
        )
        raise OneAtATime

    def evaluate() -> list[np.ndarray]:
        results = [
            np.empty((count, *shape_of(output)), dtype)
            for output, dtype in zip(outputs, recording.dtypes, strict=True)
        ]

        def fill(block: slice) -> None:
            for result, values in zip(results, next(stages.run(block)), strict=True):
                result[block] = values

        stages.for_each(fill)
        return results

    return evaluate
