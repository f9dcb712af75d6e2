"""Regions in native code: written out in place, or as functions of their own."""

from collections.abc import Sequence

from ppl.compiler.emission.memory import Memory
from ppl.compiler.ir import Lanes
from ppl.compiler.rewriting.exactness import exact_nodes
from ppl.compiler.rewriting.lowering import lowered
from ppl.primitives.failures import Failure
from ppl.primitives.region import Region


def inline(
    memory: Memory,
    region: Region,
    inputs: Sequence[Lanes],
    outputs: Sequence[Lanes],
    exact: bool = False,
) -> None:
    """Run a region on arrays at pointers, in C order. No output may overlap an input.

    If `exact`, the outputs are rounded as NumPy rounds them, which a loop's test may rely on.
    """
    from ppl.compiler.emission.schedule import emit  # A region is a graph like any other.

    values = region.graph.outputs
    graph = lowered(region.graph, exact_nodes(values, values if exact else ()))
    frame = emit(graph, memory, inputs, graph.outputs if exact else [])
    for value, target in zip(graph.outputs, outputs, strict=True):
        frame.write(value, target)


def call(memory: Memory, region: Region, inputs: Sequence[Lanes], outputs: Sequence[Lanes]) -> None:
    """As `inline`, but all calls of equal regions share one copy of the code."""
    count = len(inputs)
    memory.code.subroutine(
        region,
        [*inputs, *outputs],
        lambda *pointers: inline(memory, region, pointers[:count], pointers[count:]),
    )


def count_failure(memory: Memory, failure: Failure) -> None:
    """Add one to a failure's count, which threads share."""
    code = memory.code
    counter = code.constant(failure.counter.ctypes.data, "ptr")
    code.assign(f"atomicrmw add {counter}, i64 1 monotonic", "i64")
