"""Compiled functions: a value with its gradient, and a map over many rows."""

import ctypes
import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from ppl.compiler.emission.arithmetic import number
from ppl.compiler.emission.memory import Memory, aligned
from ppl.compiler.emission.schedule import emit
from ppl.compiler.ir import Code
from ppl.compiler.machine import MachineCode
from ppl.compiler.rewriting.data import with_data_reduced
from ppl.compiler.rewriting.exactness import exact_nodes
from ppl.compiler.rewriting.lowering import lowered
from ppl.compiler.verifier import verified
from ppl.primitives.core import Array, shape_of, size_of
from ppl.primitives.elementwise import where
from ppl.primitives.graph import Graph, Node, ancestors, gradient_of, is_a
from ppl.primitives.structure import gather, starts_of

_POINTERS = [ctypes.c_void_p] * 3
_NANOSECONDS_PER_INSTRUCTION = 0.2
# Optimising pays only if the average line runs more often than this.
_RUNS_WORTH_OPTIMISING = 16_000


class _Program:
    """Machine code that takes a pointer to its input, one for its output, and a workspace."""

    def __init__(self) -> None:
        self._code = Code()
        self._memory = Memory(self._code, self._code.argument("workspace"))

    def _compile(self, result: str, more_arguments: str = "", optimised: bool = True) -> int:
        module = self._code.module(
            f"{result} @main(ptr %x, ptr %out, ptr %workspace{more_arguments})"
        )
        self._code.lines.clear()
        self._machine_code = MachineCode(module, optimised)
        return self._machine_code.address

    def raise_pending(self) -> None:
        """Raise what Python code raised when the machine code called it."""
        if errors := self._memory.errors:
            error = errors[0]
            errors.clear()
            raise error


class _Buffers:
    """The arrays of one call. They are kept, as finding an address can cost more than the call."""

    def __init__(self, shape: tuple[int, ...], workspace: np.ndarray) -> None:
        self.x, self.gradient, self.workspace = np.empty(shape), np.empty(shape), workspace
        self.addresses = [array.ctypes.data for array in (self.x, self.gradient, workspace)]


class GradientProgram(_Program):
    """A graph's one scalar output, and its gradient for the first input.

    `address` is that of `double f(const double *x, double *gradient, void *workspace)`.
    The other inputs lie at the start of the workspace. `cost` estimates a call in nanoseconds.
    """

    def __init__(self, graph: Graph, past_poles: bool = False) -> None:
        super().__init__()
        self._memory.is_shared = True
        graph = with_data_reduced(graph)
        code, (x, *others), (value,) = self._code, graph.inputs, graph.outputs
        gradient = _gradient(value, x, past_poles)
        _reuse_by_products(gradient)
        graph = lowered(verified(Graph(graph.inputs, [value, gradient])), exact_nodes([value]))
        block = self._memory.allocate(sum(map(size_of, others)))
        pointers = [block.offset(int(start)) for start in starts_of(others)]
        frame = emit(graph, self._memory, [code.argument("x"), *pointers], graph.outputs[:1])
        frame.write(graph.outputs[1], code.argument("out"))
        code.write(f"ret {number(frame.scalar(graph.outputs[0]))}")
        self._shapes = [node.shape for node in graph.inputs]
        self.cost = code.work * _NANOSECONDS_PER_INSTRUCTION
        self.address = self._compile("double")
        self._function = ctypes.CFUNCTYPE(ctypes.c_double, *_POINTERS)(self.address)
        self._idle: list[_Buffers] = []  # those that no thread is using

    def workspace(self) -> np.ndarray:
        return aligned(self._memory.size)

    def __call__(self, x: np.ndarray, *inputs: np.ndarray) -> tuple[float, np.ndarray]:
        _require_shapes([x.shape, *map(np.shape, inputs)], self._shapes)
        try:
            buffers = self._idle.pop()
        except IndexError:
            buffers = _Buffers(x.shape, self.workspace())
        buffers.x[...] = x
        if inputs:
            flat = np.concatenate(inputs, axis=None)
            buffers.workspace[: len(flat)] = flat
        result = self._function(*buffers.addresses), buffers.gradient.copy()
        self._idle.append(buffers)
        self.raise_pending()
        return result


def _gradient(value: Array, x: Node, past_poles: bool) -> Array:
    """Leave a last choice, as of -inf for NaN, to the end, so that no loop waits for the value."""
    if is_a(value, where) and not isinstance(value.args[1], Node):
        return where(value.args[0], 0.0, _gradient(value.args[2], x, past_poles))
    return gradient_of(value, x, ancestors([value]), past_poles=past_poles)


def _reuse_by_products(gradient: Array) -> None:
    """Where a derivative comes with a value, as an ODE's sensitivities do, compute that once."""
    for node in ancestors([gradient]):
        if node.primitive and (found := node.primitive.by_product(node, *node.args, **node.params)):
            value, index = found
            value.primitive, value.args, value.params = gather, [node, index], {}


class MapProgram(_Program):
    """A graph's outputs, for each row of its inputs. `rows` guesses how many in all."""

    def __init__(self, graph: Graph, rows: float = math.inf) -> None:
        super().__init__()
        code, graph = self._code, lowered(graph, exact_nodes(graph.outputs, graph.outputs))
        self._input_shapes = [node.shape for node in graph.inputs]
        self._output_shapes = [shape_of(output) for output in graph.outputs]
        self._edges = [0, *accumulate(map(size_of, graph.outputs))]

        def row_pointers(name: str, arrays: Sequence[Array]) -> list[Array]:
            first = code.argument(name).offset(row * sum(map(size_of, arrays)))
            return [first.offset(int(start)) for start in starts_of(arrays)]

        with code.loop(0, code.argument("count", "i64")) as row:
            frame = emit(graph, self._memory, row_pointers("x", graph.inputs), graph.outputs)
            for output, target in zip(
                graph.outputs, row_pointers("out", graph.outputs), strict=True
            ):
                frame.write(output, target)
        code.write("ret void")
        optimised = rows * (1 + code.work) > _RUNS_WORTH_OPTIMISING * len(code.lines)
        self._function = ctypes.CFUNCTYPE(None, *_POINTERS, ctypes.c_int64)(
            self._compile("void", ", i64 %count", optimised)
        )

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        count = len(inputs[0])
        _require_shapes(
            [x.shape for x in inputs], [(count, *shape) for shape in self._input_shapes]
        )
        columns = [x.reshape(count, math.prod(x.shape[1:])) for x in inputs]
        rows = np.ascontiguousarray(np.concatenate(columns, axis=1, dtype=float))
        out = np.empty((count, self._edges[-1]))
        workspace = aligned(self._memory.size)
        # In slices of about a tenth of a second, so that Ctrl-C is heard.
        step = 1 + int(1e8 / (1 + self._code.work * _NANOSECONDS_PER_INSTRUCTION))
        for start in range(0, count, step):
            pointers = (array.ctypes.data for array in (rows[start:], out[start:], workspace))
            self._function(*pointers, min(step, count - start))
            self.raise_pending()
        spans = zip(pairwise(self._edges), self._output_shapes, strict=True)
        return [out[:, start:stop].reshape(count, *shape) for (start, stop), shape in spans]


def _require_shapes(given: Sequence[tuple[int, ...]], expected: Sequence[tuple[int, ...]]) -> None:
    if given != expected:
        raise ValueError(f"The function was compiled for inputs of shapes {expected}, not {given}.")
