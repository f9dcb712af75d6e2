"""A nest of loops over the elements of a shape, a vector of them at a time."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from ppl.compiler.emission.chunks import Chunk
from ppl.compiler.emission.memory import Stored
from ppl.compiler.ir import Code, Lanes, type_name
from ppl.compiler.machine import vector_width
from ppl.primitives.core import Shape


def space_of(shape: Shape) -> Shape:
    """Drop the axes of length 1. Arrays with equal spaces can share a loop."""
    return tuple(length for length in shape if length > 1)


def nesting(shape: Shape) -> list[int]:
    """Order the axes for looping and storing: as they are, unless the last is too short."""
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    if axes and shape[axes[-1]] < 8:
        axes.append(axes.pop(max(range(len(axes)), key=lambda slot: (shape[axes[slot]], slot))))
    return [axis for axis, length in enumerate(shape) if length == 1] + axes


class Nest:
    """Loops over a space, with vectors along its `inner` axis.

    A last vector that would overhang steps back instead and redoes some elements, so there is
    no second copy of the body and no access out of bounds. `fresh` marks the lanes not yet seen.
    """

    def __init__(self, code: Code, space: Shape, registers_are_scarce: bool = False) -> None:
        self.code, self.space = code, space
        *self._outer, self.inner = nesting(space)
        length, native = space[self.inner], vector_width()
        # Two vectors side by side keep the pipeline full through long chains of operations.
        doubled = length >= 16 * native and not registers_are_scarce
        self.width = length if length <= 2 * native else 2 * native if doubled else native
        self.fresh: Lanes | None = None
        self._indices: dict[int, Lanes] = {}
        #: The axis that may be cut, into whole multiples of `unit`, and the part to loop over.
        self.cut = self._outer[0] if self._outer and space[self._outer[0]] >= 32 else self.inner
        self.unit = self.width if self.cut == self.inner else 1
        self.chunk: Chunk | None = None

    def _loop(self, axis: int, step: int = 1) -> AbstractContextManager[Lanes]:
        if self.chunk and axis == self.cut:
            return self.code.loop(self.chunk.start, self.chunk.stop, step, self.chunk.length / step)
        return self.code.loop(0, self.space[axis], step)

    @contextmanager
    def rows(self) -> Iterator[None]:
        with ExitStack() as stack:
            for axis in self._outer:
                self._indices[axis] = stack.enter_context(self._loop(axis))
            yield

    @contextmanager
    def vectors(self) -> Iterator[None]:
        length, width = self.space[self.inner], self.width
        with self._loop(self.inner, width) as index:
            start = index
            if length % width:
                start = index.intrinsic("umin", length - width)
                redone = (index - start).splat(width)
                self.fresh = self.code.integers(range(width)) >= redone
            self._indices[self.inner] = start
            yield
        del self._indices[self.inner]

    def address(self, pointer: Lanes, strides: Shape, element: str = "double") -> Lanes:
        """Point at the current element, or between vectors at the current row."""
        for axis, index in self._indices.items():
            if strides[axis]:
                pointer = pointer.offset(
                    index if strides[axis] == 1 else index * strides[axis], element
                )
        return pointer

    def load(self, pointer: Lanes, strides: Shape) -> Lanes:
        first, stride = self.address(pointer, strides), strides[self.inner]
        if stride == 1:
            return first.load(self.width)
        if stride == 0:
            return first.load().splat(self.width)
        if stride == -1:
            backwards = first.offset(1 - self.width).load(self.width)
            order = ", ".join(f"i32 {lane}" for lane in reversed(range(self.width)))
            mask = f"{type_name('i32', self.width)} <{order}>"
            text = f"shufflevector {backwards}, {backwards.type} poison, {mask}"
            return self.code.assign(text, "double", self.width)
        return self.code.pack([first.offset(lane * stride).load() for lane in range(self.width)])

    def store(self, pointer: Lanes, strides: Shape, value: Lanes) -> None:
        first, stride = self.address(pointer, strides), strides[self.inner]
        if stride == 1:
            first.store(value)
        else:
            for lane in range(self.width):
                first.offset(lane * stride).store(value.lane(lane))


def copy(source: Stored, target: Lanes) -> None:
    """Copy an array to a pointer, in C order."""
    code, space = target.code, space_of(source.shape)
    if not space:
        target.store(source.pointer.load())
    elif source.is_packed and source.size > 64:
        size = code.constant(8 * source.size, "i64")
        code.call(
            "llvm.memcpy.p0.p0.i64", [target, source.pointer, size, code.constant(0, "i1")], "void"
        )
        code.work += code.repeats * source.size / 4
    else:
        nest = Nest(code, space)
        with nest.rows(), nest.vectors():
            value = nest.load(source.pointer, source.strides_within(source.shape))
            nest.store(target, Stored.packed(target, space).strides, value)


def combine_rows(
    rows: Lanes, shape: tuple[int, int], stride: int, combine: Callable[[Lanes, Lanes], Lanes]
) -> None:
    """Combine rows that lie `stride` apart into the first, in order."""
    code, (count, size) = rows.code, shape
    width = min(size, vector_width())  # The rows are padded, so a last vector may overhang.
    width = 1 << (width - 1).bit_length()
    with code.loop(stride, count * stride, stride) as row, code.loop(0, size, width) as i:
        total = rows.offset(i)
        total.store(combine(total.load(width), total.offset(row).load(width)))


def fill(target: Lanes, size: int, value: float) -> None:
    """Set consecutive doubles to a number."""
    if size == 1:
        target.store(target.code.constant(value))
        return
    nest = Nest(target.code, (size,))
    with nest.vectors():
        nest.store(target, (1,), target.code.constant(value, width=nest.width))
