"""Running a recurrence of log-sum-exps, such as the forward algorithm, without exp or log.

Each step would wait for an exponential and then a logarithm. Instead a logarithm `x` is held as
`exp(x) = mantissa * 2**exponent`, which cannot underflow, since the exponent is a double of its
own. Steps then only multiply and add, and the conversions are done for all steps at once.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder
from ppl.compiler.rewriting.lowering import LOWER
from ppl.compiler.rolling.loop import Body, Plan, cells_of, loop
from ppl.primitives import elementwise as ew
from ppl.primitives.core import Array, add_all
from ppl.primitives.graph import Graph, Node, ancestors, is_a
from ppl.primitives.structure import (
    broadcast,
    concatenate,
    gather,
    picked,
    positions,
    reduce_sum,
    reshape,
    starts_of,
)

# Steps are written out in scalars, so they may have this many elements in all.
_MOST_ELEMENTS = 400
# The exponent of zero, which must lose every comparison and yet stay finite in a sum.
_LOWEST = -1e250


class _Scaled:
    """The number `mantissa * 2**exponent`."""

    def __init__(self, mantissa: Array, exponent: Array) -> None:
        self.mantissa, self.exponent = mantissa, exponent

    @classmethod
    def of_log(cls, x: Array) -> "_Scaled":
        bits = x * (1 / math.log(2))
        whole = ew.where(ew.isfinite(bits), ew.rint(bits), 0.0)
        exponent = ew.where(ew.equal(bits, -math.inf), _LOWEST, whole)
        return cls(ew.exp((bits - whole) * math.log(2)), exponent)

    def __mul__(self, other: "_Scaled") -> "_Scaled":
        return _Scaled(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def normalised(self) -> "_Scaled":
        return _Scaled(ew.mantissa(self.mantissa), self.exponent + ew.exponent(self.mantissa))


def _sum(*terms: _Scaled) -> _Scaled:
    top = reduce(lambda a, b: ew.where(ew.less(a, b), b, a), [x.exponent for x in terms])
    return _Scaled(add_all([x.mantissa * ew.power_of_two(x.exponent - top) for x in terms]), top)


class _Entries(NamedTuple):
    """An array of `_Scaled`: a node's exponentials if it `is_log`, and otherwise its own values."""

    items: np.ndarray
    is_log: bool = True


@LOWER.on(loop)
def _without_logarithms(node: Node, *pieces: Array, plan: Plan) -> Array:
    graphs = [body.graph for body in plan.bodies]
    nodes = [x for graph in graphs for x in ancestors(graph.outputs, graph.inputs)]
    if plan.accumulate or not any(is_a(x, ew.logaddexp, ew.log) for x in nodes):
        return None
    if sum(x.size for x in nodes) > _MOST_ELEMENTS:
        return None
    bodies = [new for body in plan.bodies if (new := _scaled_body(body, node.size))]
    if len(bodies) < len(plan.bodies):
        return None
    scaled = [_Scaled.of_log(piece) for piece in pieces]
    halves = [*(x.mantissa for x in scaled), *(x.exponent for x in scaled)]
    memory = loop(*halves, plan=Plan(bodies, plan.order, accumulate=False))
    written = np.arange(max(body.writes.max() for body in bodies) + 1 - node.size)
    logs = ew.log(picked(memory, written)) + picked(memory, node.size + written) * math.log(2)
    return concatenate(logs, picked(concatenate(*pieces), np.arange(len(written), node.size)))


def _scaled_body(body: Body, size: int) -> Body | None:
    """Return the step on a memory of `size` mantissas and then exponents, if it has that form."""
    builder, graph = Builder(SIMPLIFY), body.graph
    builder.exact = False
    values: dict[Node, _Entries | None] = {}
    inputs: list[_Scaled] = []
    for x in graph.inputs:
        items = [_Scaled(builder.input(()), builder.input(())) for _ in range(x.size)]
        values[x], inputs = _Entries(np.reshape(np.array(items), x.shape)), inputs + items

    def entries(x: Array) -> _Entries | None:
        if isinstance(x, Node):
            return values[x]
        return _Entries(np.asarray(np.frompyfunc(_Scaled.of_log, 1, 1)(np.asarray(x, float))))

    for node in ancestors(graph.outputs, graph.inputs):
        values[node] = _apply(node, [entries(x) for x in node.args])
    results = [found.items for y in graph.outputs if (found := entries(y)) and found.is_log]
    if len(results) < len(graph.outputs) or not results:
        return None
    outputs = [x.normalised() for items in results for x in items.flat]

    def halves(items: list[_Scaled]) -> list[Array]:
        return [*(x.mantissa for x in items), *(x.exponent for x in items)]

    def columns(table: np.ndarray, arrays: list[Array]) -> np.ndarray:
        cells = cells_of(table, arrays)
        return np.hstack([cells, cells + size])

    reads, writes = columns(body.reads, [*graph.inputs]), columns(body.writes, [*graph.outputs])
    return Body(Graph(halves(inputs), halves(outputs)), reads, writes, ())


def _apply(node: Node, args: list[_Entries | None]) -> _Entries | None:
    """Return a node's entries from its arguments', or None if it has no form in scaled numbers."""
    if _is_peak(node):  # It is taken out and put back, against an overflow that cannot happen.
        return None
    if is_a(node, ew.add, ew.subtract):
        kept = [x for x, arg in zip(args, node.args, strict=True) if not _is_peak(arg)]
        if len(kept) == 1 and kept[0] and (node.primitive is ew.add or _is_peak(node.args[1])):
            return kept[0]._replace(items=np.broadcast_to(kept[0].items, node.shape))
    if is_a(node, gather):
        args = [None] if isinstance(node.args[1], Node) else args[:1]
    arrays, kinds = [x.items for x in args if x], {x.is_log for x in args if x}
    if len(arrays) < len(args) or len(kinds) > 1:
        return None
    [is_log], x = kinds, arrays[0]
    if is_a(node, reshape, broadcast, gather, concatenate):
        numbers = [at + positions(y.shape) for at, y in zip(starts_of(arrays), arrays, strict=True)]
        index = node.primitive(*numbers, *node.args[len(arrays) :], **node.params)
        result = np.concatenate(arrays, axis=None)[np.asarray(index, np.intp)]
    elif is_a(node, ew.exp if is_log else ew.log):
        result, is_log = x, not is_log
    elif is_log and is_a(node, ew.add):
        result = x * arrays[1]
    elif is_log and is_a(node, ew.logaddexp):
        result = np.frompyfunc(_sum, 2, 1)(*arrays)
    elif not is_log and is_a(node, reduce_sum):
        axes = node.params["axes"]
        rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(node.size, -1)
        result = np.array([_sum(*row) for row in rows])
    else:
        return None
    return _Entries(np.asarray(result).reshape(node.shape), is_log)


def _is_peak(x: Array) -> bool:
    while is_a(x, reshape):
        x = x.args[0]
    return is_a(x, ew.peak)
