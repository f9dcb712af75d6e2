"""A model's density with its elements in any forms, which are an input at run time.

A table of forms has a row for each field of `Form`, and a column for each element of the vector.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from distributions import Distribution
from distributions.arrays import diagonal, spread
from ppl.backends import prepare
from ppl.centring.effects import Effect, Effects
from ppl.centring.families import Correlated, Independent, Series, placement
from ppl.centring.forms import (
    CENTRED,
    NON_CENTRED,
    Diagonal,
    Evidence,
    Form,
    TriangularScale,
    times,
)
from ppl.centring.hierarchy import HierarchicalDensity, is_at
from ppl.errors import warn
from ppl.language.running.layout import Statement
from ppl.language.running.sources import Unconstrained
from ppl.primitives.graph import replay
from ppl.tracing import indexed, writable
from ppl.tracing.array import lift, wrap
from ppl.tracing.control.effects import collect
from ppl.tracing.limits import LimitError
from ppl.tracing.runs import CannotCompile
from samplers.density import Density, NativeDensity, NativeTarget

# Rows are read in batches of about this many elements, each of which takes sixteen numbers.
_BATCH = 2**14


class Reading(NamedTuple):
    """Rows of points as written, and in other forms, and what their gradients say."""

    points: np.ndarray
    log_jacobians: np.ndarray
    scores: np.ndarray
    evidence: Evidence


class FormedDensity:
    """The density whose `elements` are in the forms of any table. `as_written` is one."""

    def __init__(self, density: HierarchicalDensity) -> None:
        self._density, original = density, density._prepared
        self._products: list[Effect] = []
        self._offsets: list[Effect] = []
        if density.graph:
            effects = Effects(density.graph, density.is_standard, density.is_centred)
            self._products, self._offsets = effects.products, effects.offsets
        has_form = density.is_centred.copy()
        for product in self._products:
            has_form[product.elements] = True
        self.elements = np.flatnonzero(has_form)
        table = np.array([CENTRED if x else NON_CENTRED for x in density.is_centred]).T.copy()
        self.as_written = table
        if self.elements.size:
            ad = original.name if isinstance(density._ad, str) else density._ad
            example = density._angles.place(density._layout.point)
            try:
                self._prepared = prepare(ad, self._evaluate, example, table, example, table)
                self.read(example[None], table)  # so that no chain stops to compile that
            except (CannotCompile, LimitError) as error:
                self.elements = self.elements[:0]
                warn(
                    f"The model is sampled as it is written, as no other form compiles: {error}\n"
                    "Pass NUTS(reparameterize=False) to accept this."
                )

    def in_forms(self, table: np.ndarray) -> Density:
        """Return the density of positions in these forms, Jacobian included."""
        prepared, table = self._prepared, table.copy()
        if (native := prepared.native) is None:
            return lambda u: prepared(u, table, u, table)

        def workspace() -> np.ndarray:
            memory = native.workspace()
            memory[: table.size] = table.ravel()
            return memory

        return replace(native, workspace=workspace)

    def gradients(self, positions: np.ndarray, table: np.ndarray) -> np.ndarray:
        """Return that density's gradient at each row."""
        density = self.in_forms(table)
        if isinstance(density, NativeDensity):
            return NativeTarget(density).gradients(positions)
        return np.array([density(u)[1] for u in positions])

    def read(
        self,
        positions: np.ndarray,
        table: np.ndarray,
        gradients: np.ndarray | None = None,
        other: np.ndarray | None = None,
    ) -> Reading:
        """Read rows of positions in the forms of `table`, and score them in those of `other`.

        The scores are empty without `other`, and the evidence without `gradients`.
        """
        shape = (len(positions), *table.shape)
        tables = [np.broadcast_to(x, shape) for x in (table, table if other is None else other)]
        inputs = positions, tables[0], positions if gradients is None else gradients, tables[1]
        step = 1 + _BATCH // self._density.dim
        wanted = [True, True, other is not None, *[gradients is not None] * len(Evidence._fields)]
        batches = []
        for start in range(0, len(positions), step):
            found = self._prepared.outputs(*(x[start : start + step] for x in inputs))
            batches.append([x.copy() if w else () for x, w in zip(found, wanted, strict=True)])
        points, log_jacobians, scores, *evidence = map(np.concatenate, zip(*batches, strict=True))
        return Reading(points, log_jacobians, scores, Evidence(*evidence))

    def _evaluate(self, u: Any, table: Any, gradient: Any, other: Any) -> tuple[Any, list[Any]]:
        density, placing = self._density, _Placing(u, table)
        for product in self._products:
            placing.place_product(product.elements, *placing.evaluate(product))
        for effect in self._offsets:
            placing.offset[effect.elements] = placing.evaluate(effect)[0]
        source = density._angles.read(partial(_Source, density, placing), placing.point.copy())
        value = density.value_after(source, placing.point)
        log_jacobian = np.sum(np.log(placing.width[self.elements]))

        scores = placing.point.copy()
        evidence = [writable(np.zeros(density.dim)) for _ in Evidence._fields]
        for kind, where, scale, z, level in placing.groups(self.elements):
            scores[where] = kind(scale, Form(*other[:, where])).score(z, level)
            found = kind(scale, Form(*table[:, where])).evidence(z, level, gradient[where])
            for column, part in zip(evidence, found, strict=True):
                column[where] = part
        outputs = [placing.point, log_jacobian, scores, *(x[self.elements] for x in evidence)]
        return value + log_jacobian, outputs


class _Placing:
    """Turns a position into the `point` as written, part by part, and notes how.

    `width` is the diagonal of that map's Jacobian, which is triangular in blocks.
    """

    def __init__(self, u: Any, table: Any) -> None:
        self._rows, self.point = list(table), writable(u)
        self.offset, self.width, self._scale, self._z, self._level = (
            writable(np.zeros(len(u))) for _ in range(5)
        )
        self._vectors: list[tuple[Any, ...]] = []

    def evaluate(self, effect: Effect) -> list[Any]:
        """Return an effect's offset and scale."""
        return [wrap(x) for x in replay(effect.graph, lift(self.point))]

    def place_product(self, where: np.ndarray, level: Any, scale: Any) -> None:
        formed = (Diagonal if where.ndim == 1 else TriangularScale)(scale, self._form(where))
        self.point[where] = z = formed.standard(self.point[where], level)
        self._note(where, formed, z, level, formed.ratio)

    def place_centred(self, where: Any, u: Any, distribution: Distribution) -> Any:
        found, form = placement(distribution) or Independent(0.0, 1.0), self._form(where)
        offset = self.offset[where]
        if isinstance(found, Correlated):
            vectors, loc = TriangularScale(found.scale, form), found.loc
            z = vectors.standard(u, loc + offset)
            z = np.where(form.prior == 0, vectors.whitened(u - loc), z)
            self._note(where, vectors, z, loc + offset, vectors.ratio * diagonal(found.scale))
            x = loc + times(found.scale, z)
        else:
            formed, scale = Diagonal(found.scale, form), found.scale
            slope, intercept = formed.line(u, form.prior * offset)
            step = 1 + scale * slope, scale * intercept
            loc = found.locs(*step) if isinstance(found, Series) else found.loc
            self._note(where, formed, slope * loc + intercept, loc + offset, formed.ratio * scale)
            x = step[0] * loc + step[1]
        collect(self.point.__setitem__, where, x)
        return x

    def groups(self, elements: np.ndarray) -> Iterator[tuple[Any, ...]]:
        """Yield the kind, place, scale, `z` and level of all single elements, and of vectors."""
        taken = np.concatenate([[], *(group[1] for group in self._vectors)], axis=None)
        if (where := np.setdiff1d(elements, taken)).size:
            yield Diagonal, where, self._scale[where], self._z[where], self._level[where]
        yield from self._vectors

    def _form(self, where: Any) -> Form:
        return Form(*(indexed(row, where) for row in self._rows))

    def _note(
        self, where: Any, formed: Diagonal | TriangularScale, z: Any, level: Any, width: Any
    ) -> None:
        def keep(where: Any, width: Any, *parts: Any) -> None:
            self.width[where] = width
            if isinstance(formed, TriangularScale):
                self._vectors.append((TriangularScale, where, *parts))
            else:
                self._scale[where], self._z[where], self._level[where] = parts

        shape = np.shape(where)
        own = shape + shape[-1:] * isinstance(formed, TriangularScale)
        parts = [spread(x, shape) for x in (z, level)]
        collect(keep, where, spread(width, shape), spread(formed.scale, own), *parts)


class _Source(Unconstrained):
    def __init__(self, density: HierarchicalDensity, placing: _Placing, point: Any) -> None:
        super().__init__(point)
        self._sites, self._placing = density.sites, placing

    def coordinates(self, statement: Statement, distribution: Distribution) -> Any:
        u = super().coordinates(statement, distribution)
        if not is_at(statement, self._sites):
            return u
        shape, start = statement.unconstrained_shape, statement.start
        where = start + np.arange(statement.size).reshape(shape) if shape else start
        return self._placing.place_centred(where, u, distribution)
