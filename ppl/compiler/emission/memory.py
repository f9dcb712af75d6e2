"""Where values live in native code: scalars in registers, arrays in a workspace or as constants."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.compiler.ir import Code, Lanes
from ppl.compiler.rewriting.builder import constant_key
from ppl.primitives.core import Shape

# Doubles in a cache line. Arrays start on one, so that vector loads do not straddle two.
_LINE = 8


class Stored(NamedTuple):
    """An array in memory. Strides count elements."""

    pointer: Lanes
    shape: Shape
    strides: Shape

    @classmethod
    def packed(cls, pointer: Lanes, shape: Shape, order: Sequence[int] | None = None) -> "Stored":
        """Lay an array out without gaps, with its axes nested in `order`, by default C's."""
        strides, step = [0] * len(shape), 1
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis], step = step * (shape[axis] > 1), step * shape[axis]
        return cls(pointer, shape, tuple(strides))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_packed(self) -> bool:
        return self.strides == Stored.packed(self.pointer, self.shape).strides

    def offsets(self, index: np.ndarray) -> np.ndarray:
        """Return how far from the pointer the elements at these flat positions lie."""
        index = np.asarray(index, np.intp)
        if self.is_packed:
            return index
        along = np.unravel_index(index.ravel(), self.shape)
        return np.dot(self.strides, along).reshape(index.shape)

    def strides_within(self, shape: Shape) -> Shape:
        """Return the strides along the axes of `shape` that are longer than 1, broadcasting."""
        padded = (0,) * (len(shape) - len(self.shape)) + self.strides
        return tuple(stride for stride, length in zip(padded, shape, strict=True) if length > 1)


def padded(size: int) -> int:
    """Round a number of doubles up to whole cache lines."""
    return -(-size // _LINE) * _LINE


def aligned(size: int, dtype: type = float) -> np.ndarray:
    """Return a vector of zeros that starts on a cache line."""
    raw: np.ndarray = np.zeros(size + 8 * _LINE // np.dtype(dtype).itemsize, dtype)
    start = -raw.ctypes.data % (8 * _LINE) // raw.itemsize
    return raw[start : start + size]


class Memory:
    """The storage of one native function.

    Each caller brings a workspace of `size` doubles, so threads can share the code.
    `kept` is whatever the code points to, and must live as long as it does.
    """

    def __init__(self, code: Code, workspace: Lanes) -> None:
        self.code, self.workspace = code, workspace
        self.size = 0
        self.is_shared = False  # whether its long loops may be shared among threads
        self.kept: list[object] = []
        self.errors: list[BaseException] = []  # from Python code that the function calls
        self._constants: dict[Hashable, Lanes] = {}

    def allocate(self, size: int) -> Lanes:
        start = self.size
        self.size += padded(size)
        return self.workspace.offset(start)

    def constant(
        self, array: np.ndarray, order: Sequence[int] | None = None, dtype: type = float
    ) -> Stored:
        """Keep a constant in memory, with its axes nested in `order`."""
        arranged = array if order is None else array.transpose(order)
        key = constant_key(arranged.squeeze()), dtype
        if key not in self._constants:
            data = arranged
            # A large array that is already right is used where it lies, even off a cache line.
            if not (data.flags.c_contiguous and data.dtype == dtype and data.size > 100_000):
                data = aligned(array.size, dtype).reshape(arranged.shape)
                data[...] = arranged
            self.kept += [array, data]
            self._constants[key] = self.code.constant(data.ctypes.data, "ptr")
        return Stored.packed(self._constants[key], array.shape, order)

    def table(self, integers: np.ndarray) -> Lanes:
        """Keep offsets in memory, as 32-bit integers in C order."""
        if np.abs(integers).max(initial=0) >= 2**31:
            raise MemoryError("An indexed array has more than 2**31 elements.")
        return self.constant(np.asarray(integers), dtype=np.int32).pointer

    def spill(self, scalar: Lanes, shape: Shape) -> Stored:
        """Put a scalar in memory, as every element of an array."""
        pointer = self.allocate(1)
        pointer.store(scalar)
        return Stored(pointer, shape, (0,) * len(shape))


def look_up(table: Lanes, position: Lanes | int) -> Lanes:
    """Read an entry of a `Memory.table` as a 64-bit integer."""
    return table.offset(position, "i32").load(1, "i32").cast("sext", "i64")
