"""Native code in array notation, with variables, branches and loops.

An expression is a formula, and is computed anew by each statement that uses it, from what its
variables then hold. A statement compiles as any graph does, into fused vector loops.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ppl.compiler.emission.arithmetic import truth
from ppl.compiler.emission.memory import Memory
from ppl.compiler.emission.regions import call, computed, inline
from ppl.compiler.ir import Lanes
from ppl.primitives import elementwise
from ppl.primitives.core import Array, Primitive, Shape, Trace, shape_of, size_of
from ppl.primitives.graph import Graph, Node, ancestors
from ppl.primitives.linalg import matmul
from ppl.primitives.region import Region
from ppl.primitives.structure import broadcasted, picked, positions


def _operator(primitive: Primitive, swap: bool = False) -> Callable[..., Expression]:
    if swap:
        return lambda self, other: primitive(other, self)
    return lambda self, *other: primitive(self, *other)


class Expression(Node):
    """A formula, with NumPy's operators. Counts and truth values are doubles."""

    __slots__ = ()
    __lt__, __gt__ = _operator(elementwise.less), _operator(elementwise.less, True)
    __le__, __ge__ = _operator(elementwise.less_equal), _operator(elementwise.less_equal, True)
    __and__, __or__ = _operator(elementwise.logical_and), _operator(elementwise.logical_or)
    __abs__, __pow__ = _operator(elementwise.absolute), _operator(elementwise.power)
    __matmul__, __rmatmul__ = _operator(matmul), _operator(matmul, True)

    def __invert__(self) -> Expression:
        return elementwise.equal(self, 0.0)

    def __getitem__(self, key: Any) -> Expression:
        return part(self, key)

    def __bool__(self) -> bool:
        raise TypeError("An expression has no value yet. Use Procedure.when.")


class MutableArray(Expression):
    """An array in memory, in C order."""

    __slots__ = ("pointer",)
    trace: Procedure

    def __init__(self, procedure: Procedure, pointer: Lanes, shape: Shape) -> None:
        super().__init__(procedure, None, (), {}, shape)
        self.pointer = pointer

    def set(self, value: Array) -> None:
        self.trace.assign((self, value))

    def row(self, index: Array, shape: Shape = ()) -> MutableArray:
        """Take the memory from here on as a table with rows of `shape`, and return one of them."""
        size = math.prod(shape)
        if isinstance(index, Node):
            start = self.trace.scalar(index).cast("fptosi", "i64") * size
        else:
            start = index * size
        return MutableArray(self.trace, self.pointer.offset(start), shape)


class Procedure(Trace):
    """Writes statements at the current place in a native function."""

    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.memory, self.code = memory, memory.code

    def apply(self, primitive: Primitive, args: Sequence[Array], params: dict[str, Any]) -> Array:
        args = [np.float64(x) if type(x) in (float, int) else x for x in args]
        return Expression(self, primitive, args, params, primitive.shape(*args, **params))

    def empty(self, shape: Shape = ()) -> Any:
        if not shape:
            return self.holding(self.code.constant(0.0))
        return MutableArray(self, self.memory.allocate(math.prod(shape)), shape)

    def holding(self, register: Lanes) -> Any:
        return MutableArray(self, self.code.variable(register), ())

    def let(self, value: Array) -> Any:
        """Return a new variable that holds a value."""
        variable = self.empty(shape_of(value))
        variable.set(value)
        return variable

    def assign(self, *pairs: tuple[MutableArray, Array]) -> None:
        """Compute the values together, and then store each in its variable, in order."""
        values = [
            broadcasted(x if shape_of(x) or isinstance(x, Node) else np.float64(x), v.shape)
            for v, x in pairs
        ]
        region, pointers = _formulas(values)
        targets = [variable.pointer for variable, _ in pairs]
        inline(self.memory, region, pointers, targets, apart=set(targets).isdisjoint(pointers))

    def scalar(self, value: Array) -> Lanes:
        """Compute one number or truth value, into a register."""
        assert size_of(value) == 1
        frame, [result] = computed(self.memory, *_formulas([value]))
        return frame.scalar(result)

    def call(self, region: Region, args: Sequence[Array], results: Sequence[MutableArray]) -> None:
        """Run a region as a function of its own, so that its code is not repeated."""
        inputs = [x if isinstance(x, MutableArray) else self.let(x) for x in args]
        call(self.memory, region, [x.pointer for x in inputs], [y.pointer for y in results])

    @contextmanager
    def when(self, condition: Array) -> Iterator[None]:
        with self.code.when(truth(self.scalar(condition))):
            yield

    @contextmanager
    def repeat(self, trips: float) -> Iterator[Callable[[Array], None]]:
        """Loop about `trips` times. The block gets a function that leaves if a condition holds."""
        with self.code.forever(trips) as leave_if:
            yield lambda condition: leave_if(truth(self.scalar(condition)))

    @contextmanager
    def each(self, count: Array) -> Iterator[MutableArray]:
        """Loop over `range(count)`."""
        index = self.let(0.0)
        with self.repeat(10) as leave_if:
            leave_if(index >= count)
            yield index
            index.set(index + 1.0)


def _formulas(values: Sequence[Array]) -> tuple[Region, list[Lanes]]:
    """Return expressions as a function of their variables, and where those lie."""
    variables = [x for x in ancestors(values) if isinstance(x, MutableArray)]
    return Region(Graph(variables, values)), [x.pointer for x in variables]


def part(x: Array, key: Any) -> Array:
    """Index any array or value by a constant."""
    return picked(x, positions(shape_of(x))[key])
