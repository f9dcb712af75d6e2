"""Regions in native code: written out in place, or as functions of their own."""

from collections.abc import Sequence

from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.memory import Memory
from ppl.compiler.ir import Lanes
from ppl.compiler.rewriting.exactness import exact_nodes
from ppl.compiler.rewriting.lowering import lowered
from ppl.primitives.core import Array
from ppl.primitives.failures import Failure
from ppl.primitives.graph import Graph, Node, is_a
from ppl.primitives.region import Region
from ppl.primitives.structure import concatenate, reshape, starts_of


def inline(
    memory: Memory,
    region: Region,
    inputs: Sequence[Lanes],
    outputs: Sequence[Lanes],
    exact: bool = False,
    apart: bool = False,
) -> None:
    """Run a region on arrays at pointers, in C order. Its outputs are stored last, in order.

    If `exact`, the outputs are rounded as NumPy rounds them, which a loop's test may rely on.
    If they lie `apart` from the inputs, they are computed where they belong, which saves a copy.
    """
    graph = _lowered(region, exact)
    # Pieces go straight to their places, and are not joined first.
    places = [
        (piece, target.offset(int(start)))
        for pieces, target in zip(map(_pieces, graph.outputs), outputs, strict=True)
        for piece, start in zip(pieces, starts_of(pieces), strict=True)
    ]
    homes = {x: place for x, place in places if apart and isinstance(x, Node) and len(x.shape) == 1}
    frame = _emitted(memory, Graph(graph.inputs, [x for x, _ in places]), inputs, exact, homes)
    for piece, place in places:
        frame.write(piece, place)


def computed(
    memory: Memory, region: Region, inputs: Sequence[Lanes]
) -> tuple[Frame, Sequence[Array]]:
    """Run a region, and return the frame that holds its outputs, and those."""
    graph = _lowered(region, exact=False)
    return _emitted(memory, graph, inputs, False, {}), graph.outputs


def call(memory: Memory, region: Region, inputs: Sequence[Lanes], outputs: Sequence[Lanes]) -> None:
    """As `inline` with outputs `apart`, but equal regions share one copy of the code."""
    count = len(inputs)
    memory.code.subroutine(
        region,
        [*inputs, *outputs],
        lambda *pointers: inline(memory, region, pointers[:count], pointers[count:], apart=True),
    )


def count_failure(memory: Memory, failure: Failure) -> None:
    """Add one to a failure's count, which threads share."""
    code = memory.code
    counter = code.constant(failure.counter.ctypes.data, "ptr")
    code.assign(f"atomicrmw add {counter}, i64 1 monotonic", "i64")


def _lowered(region: Region, exact: bool) -> Graph:
    values = region.graph.outputs
    return lowered(region.graph, exact_nodes(values, values if exact else ()))


def _emitted(
    memory: Memory, graph: Graph, inputs: Sequence[Lanes], exact: bool, homes: dict[Node, Lanes]
) -> Frame:
    from ppl.compiler.emission.schedule import emit  # A region is a graph like any other.

    return emit(graph, memory, inputs, graph.outputs if exact else [], homes=homes)


def _pieces(x: Array) -> list[Array]:
    x = x.args[0] if is_a(x, reshape) else x
    return list(x.args) if is_a(x, concatenate) else [x]
