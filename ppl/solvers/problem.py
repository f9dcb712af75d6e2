"""The primitive that solves a problem, and what a problem must say of itself."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from ppl.compiler import Computation, RowMap
from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.memory import Memory
from ppl.compiler.emission.procedure import MutableArray, Procedure, part
from ppl.compiler.emission.regions import count_failure
from ppl.compiler.emission.routines import routine
from ppl.compiler.ir import Lanes
from ppl.errors import Location, ModelError
from ppl.primitives.core import Array, Primitive, Shape, add_all, align, shape_of, size_of
from ppl.primitives.elementwise import chain, equal, not_equal
from ppl.primitives.failures import Failure
from ppl.primitives.graph import Graph, Node
from ppl.primitives.region import Region
from ppl.primitives.structure import (
    broadcasted,
    picked,
    positions,
    reduce_sum,
    reshaped,
    total,
)


@dataclass(frozen=True)
class Problem:
    """All that is fixed about one call of a solver. `name` is the function that the user called.

    Its methods deal with one solution. `Solve` repeats them for a batch.
    """

    name: str
    location: Location
    region: Region

    def shape(self, *shapes: Shape) -> Shape:
        """Return the solution's shape, from those of the arguments."""
        raise NotImplementedError

    def declared(self, shapes: Sequence[Shape]) -> Sequence[Shape]:
        """Return the shapes that `write` is given. Calls that agree on them share their code."""
        return shapes

    def write(
        self, p: Procedure, out: MutableArray, size: Array, *args: Any
    ) -> dict[Failure, Array]:
        """Write code that puts the solution's `size` numbers at `out`.

        Return the condition under which each kind of failure has happened.
        """
        raise NotImplementedError

    def jvp(self, tangents: Sequence[Array], solution: Array, *args: Array) -> Array:
        raise NotImplementedError

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], solution: Array, *args: Array
    ) -> Sequence[Array]:
        raise NotImplementedError

    def evaluate(self, *rows: np.ndarray) -> np.ndarray:
        """Solve for each row of some plain arguments."""
        return _compiled(self, tuple(x.shape[1:] for x in rows))(*rows)[0]

    def failure(self, reason: str, advice: str) -> Failure:
        return Failure(self.location, f"{self.name} {reason}", advice)

    def solved(self, *args: Array) -> Array:
        return solve(*args, problem=self, rows=(False,) * len(args))


@dataclass(frozen=True)
class WithSensitivities(Problem):
    """A problem whose derivatives are solved for beside its values, under the same error control.

    The solution's last axis holds the value, the derivative for each element of the `wanted`
    arguments, and zeros that fill a vector register.
    """

    wanted: tuple[bool, ...]

    def width(self, shapes: Sequence[Shape]) -> int:
        count = 1 + sum(map(math.prod, compress(shapes, self.wanted)))
        return count if count <= 2 else 4 * math.ceil(count / 4)

    def seeds(self, shapes: Sequence[Shape]) -> list[np.ndarray | None]:
        """Return each argument's tangents, with a direction for each column of the solution."""
        seeds, width, start = [], self.width(shapes), 1
        for shape, is_wanted in zip(shapes, self.wanted or [False] * len(shapes), strict=True):
            size = math.prod(shape) if is_wanted else 0
            seeds.append(np.eye(width, size, -start).reshape(width, *shape) if size else None)
            start += size
        return seeds

    def _sensitivities(self, wanted: Sequence[bool], args: Sequence[Array]) -> tuple[Self, Array]:
        if self.wanted:
            raise ModelError(
                f"{self.location}: a second derivative is needed, but {self.name} has none.\n"
                "Take differences of the gradient."
            )
        problem = replace(self, wanted=tuple(wanted))
        return problem, problem.solved(*args)

    def jvp(self, tangents: Sequence[Array], solution: Array, *args: Array) -> Array:
        problem, columns = self._sensitivities([t is not None for t in tangents], args)
        terms = []
        for tangent, seed in zip(tangents, problem.seeds([*map(shape_of, args)]), strict=True):
            if seed is not None:
                slopes = part(columns, (..., _columns_of(seed).ravel()))
                flat = align(reshaped(tangent, (tangent.shape[0], seed[0].size)), len(slopes.shape))
                terms.append(reduce_sum(chain(flat, slopes), axes=(-1,)))
        return add_all(terms)

    def vjp(
        self, cotangent: Array, wanted: Sequence[bool], solution: Array, *args: Array
    ) -> Sequence[Array]:
        problem, columns = self._sensitivities(wanted, args)
        flat = (size_of(solution), columns.shape[-1])
        products = chain(reshaped(cotangent, (flat[0], 1)), reshaped(columns, flat))
        sums = reduce_sum(products, axes=(-2,))
        seeds = problem.seeds([*map(shape_of, args)])
        return [None if seed is None else picked(sums, _columns_of(seed)) for seed in seeds]


def _columns_of(seed: np.ndarray) -> np.ndarray:
    return np.asarray(seed.argmax(axis=0))


class Solve(Primitive):
    """Solve a problem, or one for each row of the arguments that `rows` marks."""

    def evaluate(self, *args: Array, problem: Problem, rows: tuple[bool, ...]) -> Array:
        count, shapes = _count(args, rows), _row_shapes(args, rows)
        results = problem.evaluate(
            *(np.broadcast_to(x, (*(count or (1,)), *s)) for x, s in zip(args, shapes, strict=True))
        )
        return results if count else results[0]

    def shape(self, *args: Array, problem: Problem, rows: tuple[bool, ...]) -> Shape:
        return (*_count(args, rows), *problem.shape(*_row_shapes(args, rows)))

    def graphs(self, problem: Problem, rows: tuple[bool, ...]) -> Sequence[Graph]:
        return [problem.region.graph]

    def batch(
        self, batched: Sequence[bool], *args: Array, problem: Problem, rows: tuple[bool, ...]
    ) -> Array:
        if not any(rows):
            return solve(*args, problem=problem, rows=tuple(batched))
        # A batch of batches is one long batch.
        outer = _count(args, batched)
        inner = next(
            x.shape[int(new) :][:1] for x, new, old in zip(args, batched, rows, strict=True) if old
        )
        flat = []
        for x, new, old in zip(args, batched, rows, strict=True):
            shape = shape_of(x)[new + old :]
            if new or old:
                x = reshaped(x, (*(outer if new else (1,)), *(inner if old else (1,)), *shape))
                x = reshaped(broadcasted(x, outer + inner + shape), (outer[0] * inner[0], *shape))
            flat.append(x)
        result = solve(*flat, problem=problem, rows=tuple(map(max, batched, rows)))
        return reshaped(result, outer + inner + result.shape[1:])

    def jvp(
        self,
        tangents: Sequence[Array],
        output: Array,
        *args: Array,
        problem: Problem,
        rows: tuple[bool, ...],
    ) -> Array:
        if not any(rows):
            return problem.jvp(tangents, output, *args)
        slots = [slot for slot, tangent in enumerate(tangents) if tangent is not None]

        def one(*inputs: Array) -> list[Array]:
            given = dict(zip(slots, inputs, strict=False))
            return [problem.jvp([*map(given.get, range(len(args)))], *inputs[len(slots) :])]

        given = [_swapped(tangents[slot]) if rows[slot] else tangents[slot] for slot in slots]
        flags = [*(rows[slot] for slot in slots), True, *rows]
        [change] = _for_each_row(one, [*given, output, *args], flags)
        return None if change is None else _swapped(change)

    def vjp(
        self,
        cotangent: Array,
        wanted: Sequence[bool],
        output: Array,
        *args: Array,
        problem: Problem,
        rows: tuple[bool, ...],
    ) -> Sequence[Array]:
        if not any(rows):
            return problem.vjp(cotangent, wanted, output, *args)
        return _for_each_row(
            lambda cotangent, *rest: problem.vjp(cotangent, wanted, *rest),
            [cotangent, output, *args],
            [True, True, *rows],
        )

    def by_product(
        self, output: Array, *args: Array, problem: Problem, rows: tuple[bool, ...]
    ) -> tuple[Array, np.ndarray] | None:
        if not (isinstance(problem, WithSensitivities) and problem.wanted):
            return None
        values = solve(*args, problem=replace(problem, wanted=()), rows=rows)
        return values, positions(output.shape)[..., :1]


solve = Solve("solve_problem", listed=False)


def _count(args: Sequence[Array], rows: Sequence[bool]) -> Shape:
    return next((x.shape[:1] for x in compress(args, rows)), ())


def _row_shapes(args: Sequence[Array], rows: Sequence[bool]) -> list[Shape]:
    return [shape_of(x)[int(has_rows) :] for x, has_rows in zip(args, rows, strict=True)]


def _swapped(x: Array) -> Array:
    return picked(x, positions(x.shape).swapaxes(0, 1))


def _for_each_row(function: Any, args: Sequence[Array], rows: Sequence[bool]) -> list[Array]:
    """Apply a function of primitives to each row. A result of None stays None."""
    results: list[Array] = []

    def present(*inputs: Array) -> list[Array]:
        results.extend(function(*inputs))
        return [x for x in results if x is not None]

    batch = iter(Region.of(present, _row_shapes(args, rows)).batch(args, rows))
    count = _count(args, rows)
    return [x if x is None else broadcasted(next(batch)[0], count + shape_of(x)) for x in results]


@functools.lru_cache(maxsize=128)
def _compiled(problem: Problem, shapes: tuple[Shape, ...]) -> RowMap:
    region = Region.of(lambda *args: [problem.solved(*args)], shapes)
    return Computation(region.graph).map()


@routine(solve)
def _solve(
    frame: Frame, node: Node, *args: Array, problem: Problem, rows: tuple[bool, ...]
) -> None:
    code, shapes = frame.code, _row_shapes(args, rows)
    count = math.prod(_count(args, rows))
    declared, size = tuple(problem.declared(shapes)), node.size // count
    result, pointers = frame.allocate(node), [frame.packed(x) for x in args]
    with code.loop(0, count) as row:
        pointers = [
            pointer.offset(row * math.prod(shape)) if has_rows else pointer
            for pointer, shape, has_rows in zip(pointers, shapes, rows, strict=True)
        ]
        code.subroutine(
            (problem, declared),
            [result.offset(row * size), code.constant(size), *pointers],
            functools.partial(_write, frame.memory, problem, declared),
        )
    frame.put_packed(node, result)


def _write(
    memory: Memory,
    problem: Problem,
    shapes: Sequence[Shape],
    out: Lanes,
    size: Lanes,
    *pointers: Lanes,
) -> None:
    """Write the function that solves one problem. Any failure makes the whole solution NaN."""
    p = Procedure(memory)
    args = [
        MutableArray(p, pointer, shape) for pointer, shape in zip(pointers, shapes, strict=True)
    ]
    failures = problem.write(p, MutableArray(p, out, ()), p.holding(size), *args)
    for failure, condition in failures.items():
        with p.when(condition):
            with p.code.loop(0, size.cast("fptosi", "i64")) as i:
                out.offset(i).store(p.code.constant(math.nan))
            # NaN that came in is the failure of an earlier line.
            with p.when(equal(add_all([total(not_equal(x, x)) for x in args]), 0.0)):
                count_failure(memory, failure)
