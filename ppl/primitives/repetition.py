"""The primitives for a `while` loop, and for its derivative.

The body is a region from the state and some operands to the next state. The loop runs while the
first number of the state is zero. Each argument leads with an axis of rows, of length 1 if they
all share it, and each row has a loop of its own. Many rows go in groups, as the lanes of vectors.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppl.errors import Location, ModelError
from ppl.primitives.core import Array, Primitive, Shape, Value, align, shape_of
from ppl.primitives.elementwise import equal, where
from ppl.primitives.failures import Failure
from ppl.primitives.graph import Graph
from ppl.primitives.region import Region
from ppl.primitives.structure import (
    broadcasted,
    concatenate,
    picked,
    positions,
    reduce_sum,
    reshaped,
    unbroadcast,
)

MAX_PASSES = 1_000_000
#: The derivative keeps the state of every pass.
MAX_KEPT_NUMBERS = 2**23
#: After each stretch of this many passes, the loop is checked and Ctrl-C is heard.
STRETCH = 4096
LOST = "this loop ran on with NaN"
# A group runs until its slowest row has ended, so it is kept small.
_LANES = 16


@dataclass(frozen=True)
class Repetition:
    """A loop's body, and its line. With `lanes`, the rest of its state is that of many rows."""

    body: Region
    location: Location
    lanes: int = 0

    @property
    def shapes(self) -> list[Shape]:
        """Those of the parts of the state."""
        return self.body.output_shapes

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    @property
    def most_passes(self) -> int:
        return min(MAX_PASSES, MAX_KEPT_NUMBERS // self.size)

    def goes_on(self, passes: float, state: np.ndarray) -> bool:
        """Tell whether a long loop may go on. One that is lost in NaN rejects its point."""
        if self.lanes:  # A row that has ended, or never began, may hold anything.
            _, endings, *parts = _parts(state, self.shapes)
            state = concatenate(*(part[endings == 0] for part in parts))
        if np.isnan(state).any():
            advice = "Look for an overflow or an invalid value before it, and guard against that."
            Failure(self.location, LOST, advice).counter[0] += 1
            return False
        if passes >= self.most_passes:
            raise ModelError(
                f"{self.location}: this loop has not ended after {self.most_passes:,} passes, "
                f"the limit for one that carries {self.size:,} numbers.\n"
                "See that it ends for every value of the parameters, or bound it with a count."
            )
        return True

    def states(self, args: Sequence[Array]) -> Iterator[Sequence[Array]]:
        """Yield the state of one row at the start, and after each pass."""
        state, operands, passes = args[: len(self.shapes)], args[len(self.shapes) :], 0
        yield state
        while state[0] == 0:
            state, passes = self.body(*state, *operands), passes + 1
            is_due = passes % STRETCH == 0 or passes == self.most_passes
            if is_due and state[0] == 0 and not self.goes_on(passes, concatenate(*state)):
                state = [np.full(shape, np.nan) for shape in self.shapes]
            yield state


@dataclass(frozen=True)
class Reversal:
    """A loop, and which of its operands need a cotangent."""

    loop: Repetition
    wanted: tuple[bool, ...]

    @cached_property
    def shapes(self) -> list[Shape]:
        """Those of the cotangents: of the state, and of the wanted operands."""
        operands = self.loop.body.input_shapes[len(self.loop.shapes) :]
        return [*self.loop.shapes, *(s for s, w in zip(operands, self.wanted, strict=True) if w)]

    @cached_property
    def step(self) -> Region:
        """From the cotangents after a pass, and the body's inputs, to the cotangents before it."""
        body, count = self.loop.body, len(self.loop.shapes)

        def back(*args: Array) -> list[Array]:
            later, inputs = args[: len(self.shapes)], args[len(self.shapes) :]
            wanted = [False, *[True] * (count - 1), *self.wanted]
            found = body.vjp(inputs, [None, *later[1:count]], wanted)
            found = [x for slot, x in enumerate(found) if slot < count or wanted[slot]]
            parts = [
                np.zeros(s) if x is None else x for x, s in zip(found, self.shapes, strict=True)
            ]
            return [
                *parts[:count],
                *(a + b for a, b in zip(parts[count:], later[count:], strict=True)),
            ]

        return Region.of(back, [*self.shapes, *body.input_shapes])


def _count(args: Sequence[Array]) -> int:
    return max(x.shape[0] for x in args)


def _rows(args: Sequence[Array]) -> Iterator[list[Array]]:
    return ([x[row % len(x)] for x in args] for row in range(_count(args)))


def _parts(rows: Array, shapes: Sequence[Shape]) -> list[Array]:
    """Split the last axis of a result."""
    index, ends = positions(rows.shape), np.cumsum(list(map(math.prod, shapes)))
    columns = np.split(index, ends[:-1], axis=-1)
    return [
        picked(rows, part.reshape((*rows.shape[:-1], *shape)))
        for part, shape in zip(columns, shapes, strict=True)
    ]


def _in_lanes(loop: Repetition, has_lanes: Sequence[bool], shapes: Sequence[Shape]) -> Repetition:
    """Return the loop for a group of rows, in which a row that has ended keeps its state."""

    def one_pass(_: Array, *inputs: Array) -> list[Array]:
        is_running, state = equal(inputs[0], 0.0), []
        for (new, _), old in zip(loop.body.batch(inputs, has_lanes), inputs, strict=False):
            state.append(where(align(is_running, len(old.shape) - 1), new, old))
        return [_have_ended(state[0]), *state]

    return Repetition(Region.of(one_pass, [(), *shapes]), loop.location, _LANES)


def _have_ended(endings: Array) -> Array:
    running = reduce_sum(equal(endings, 0.0), axes=(-1,))
    return reshaped(equal(running, 0.0), endings.shape[:-1])


class _ByRows(Primitive):
    def batch(self, batched: Sequence[bool], *args: Array, **params: Any) -> Array:
        outer = args[list(batched).index(True)].shape[0]
        inner = max(x.shape[extra] for x, extra in zip(args, batched, strict=True))
        flat = []
        for x, extra in zip(args, batched, strict=True):
            if extra or x.shape[0] > 1:
                own = x.shape[extra + 1 :]
                x = reshaped(broadcasted(x, (outer, inner, *own)), (outer * inner, *own))
            flat.append(x)
        result = self.of_many(*flat, **params)
        return reshaped(result, (outer, inner, result.shape[-1]))

    def of_many(self, *args: Array, **params: Any) -> Array:
        return self(*args, **params)


class Repeat(_ByRows):
    """Give the last state of each row, as a vector."""

    def evaluate(self, *args: Array, loop: Repetition) -> Array:
        return np.array([concatenate(*_last(loop.states(row))) for row in _rows(args)])

    def shape(self, *args: Array, loop: Repetition) -> Shape:
        return _count(args), loop.size

    def graphs(self, loop: Repetition) -> list[Graph]:
        return [loop.body.graph]

    def of_many(self, *args: Array, **params: Any) -> Array:
        loop, count = params["loop"], _count(args)
        nodes = loop.body.nodes
        if count < 2 * _LANES or any(x.shape or x.primitive.graphs(**x.params) for x in nodes):
            return self(*args, loop=loop)
        rows = np.minimum(positions((-(-count // _LANES), _LANES)), count - 1)
        has_lanes = [x.shape[0] > 1 or (isinstance(x, Value) and x.shape == (1,)) for x in args]
        has_lanes[: len(loop.shapes)] = [True] * len(loop.shapes)
        args = tuple(
            picked(x, positions(x.shape)[rows % x.shape[0]]) if is_wide else x
            for x, is_wide in zip(args, has_lanes, strict=True)
        )
        wide = _in_lanes(loop, has_lanes, [x.shape[1:] for x in args])
        result = self(_have_ended(args[0]), *args, loop=wide)
        parts = _parts(positions(result.shape), wide.shapes)[1:]
        index = np.hstack([part.reshape(rows.size, -1) for part in parts])
        return picked(result, index[:count].astype(np.intp))

    def jvp(
        self, tangents: Sequence[Array], output: Array, *args: Array, loop: Repetition
    ) -> Array:
        body, count = loop.body, len(loop.shapes)
        directions = next(x.shape[0] for x in tangents if x is not None)

        def both(*inputs: Array) -> list[Array]:
            values, changes = inputs[::2], [x if x.size else None for x in inputs[1::2]]
            results = zip(*body.jvp(values, changes), loop.shapes, strict=True)
            return [
                part
                for value, change, shape in results
                for part in (value, np.zeros((directions, *shape)) if change is None else change)
            ]

        pairs = []
        for slot, (x, tangent) in enumerate(zip(args, tangents, strict=True)):
            if tangent is None:
                tangent = np.zeros((directions if slot < count else 0, *x.shape))
            pairs += [x, picked(tangent, positions(tangent.shape).swapaxes(0, 1))]
        wider = Repetition(Region.of(both, [x.shape[1:] for x in pairs]), loop.location)
        result = self(*pairs, loop=wider)
        index = _parts(positions(result.shape), wider.shapes)[1::2]
        index = [part.reshape(len(part), directions, -1).astype(np.intp) for part in index]
        return picked(result, np.concatenate(index, -1).swapaxes(0, 1))

    def vjp(
        self,
        cotangent: Array,
        wanted: Sequence[bool],
        output: Array,
        *args: Array,
        loop: Repetition,
    ) -> list[Array]:
        count = len(loop.shapes)
        reversal = Reversal(loop, tuple(wanted[count:]))
        parts = iter(_parts(reverse(cotangent, *args, reversal=reversal), reversal.shapes))
        return [
            unbroadcast(next(parts), shape_of(x)) if slot < count or wanted[slot] else None
            for slot, x in enumerate(args)
        ]


class Reverse(_ByRows):
    """Run a loop again, keeping each state, and carry a cotangent back through the passes."""

    def evaluate(self, cotangent: Array, *args: Array, reversal: Reversal) -> Array:
        loop, results = reversal.loop, []
        for seed, *row in _rows([cotangent, *args]):
            totals = _parts(seed, loop.shapes)
            totals += map(np.zeros, reversal.shapes[len(totals) :])
            for state in list(loop.states(row))[-2::-1]:
                totals = reversal.step(*totals, *state, *row[len(state) :])
            results.append(concatenate(*totals))
        return np.array(results)

    def shape(self, *args: Array, reversal: Reversal) -> Shape:
        return _count(args), sum(map(math.prod, reversal.shapes))

    def graphs(self, reversal: Reversal) -> list[Graph]:
        return [reversal.step.graph]


def _last(states: Iterator[Sequence[Array]]) -> Sequence[Array]:
    return deque(states, maxlen=1)[0]


repeat = Repeat("while", listed=False)
reverse = Reverse("while_reversed", listed=False)


def repeated(loop: Repetition, *args: Array) -> list[Array]:
    """Return the parts of the last state, given those of the first and then the operands."""
    rows = [reshaped(x, (1, *shape_of(x))) for x in args]
    return _parts(reshaped(repeat(*rows, loop=loop), (loop.size,)), loop.shapes)
