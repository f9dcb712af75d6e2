"""Updating a block of latents with a `Sampler`, while the other latents stay fixed."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ppl.backends import Differentiator, Prepared, prepare
from ppl.backends.compiled import Compiled
from ppl.density.joint import JointDensity
from ppl.density.marginal import Marginal
from ppl.gibbs.names import BlockNames
from ppl.primitives.core import Array
from ppl.primitives.structure import concatenate, picked
from samplers import Sampler
from samplers.threads import Origin


class BlockDensity:
    """The density as a function of some `coordinates`, with a gradient if `sampler` needs one.

    A `marginal` takes its place for a block of all the continuous coordinates.
    """

    def __init__(
        self,
        density: JointDensity,
        names: Sequence[str],
        coordinates: np.ndarray,
        sampler: Sampler,
        ad: Differentiator,
        previous: Prepared | None,
        marginal: Marginal | None = None,
    ) -> None:
        self.density, self.coordinates, self.sampler = density, coordinates, sampler
        self.names = names
        self._marginal = marginal
        self.others = np.setdiff1d(np.arange(density.dim), coordinates)
        self._count = density.split - len(coordinates)  # How many of the others are continuous.
        self._order = np.argsort(np.concatenate([coordinates, self.others[: self._count]]))
        self.prepared: Prepared | None = None
        if not sampler.needs_gradient:
            return
        x, inputs = density.example[coordinates], self._inputs(density.example[self.others])
        if marginal:
            self.prepared = marginal.prepared(ad)
        elif density.computation is not None and ad in ("auto", "compiled"):
            block = density.computation[:1].after(self._arrange, [x, *inputs])
            self.prepared = Compiled(self._evaluate, block, [x, *inputs])
        else:
            self.prepared = prepare(ad, self._evaluate, x, *inputs, previous=previous)

    def target(self) -> tuple[Any, np.ndarray]:
        """Return a density for one chain, and the array from which it reads the other latents."""
        prepared, size = self.prepared, len(self.others)
        if prepared is not None and prepared.native is not None:
            workspace = prepared.native.workspace()
            return replace(prepared.native, workspace=lambda: workspace), workspace[:size]
        others = np.zeros(size)
        if prepared is not None:
            return lambda x: prepared(x, *self._inputs(others)), others
        return self._without_gradient(others), others

    def value_and_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the density at a whole point, and its gradient for this block's coordinates."""
        assert self.prepared is not None
        return self.prepared(point[self.coordinates], *self._inputs(point[self.others]))

    def _arrange(self, x: Array, rest: Array, integers: Array) -> tuple[Array, Array]:
        """Return the inputs of the model's computation, from this block and the others."""
        return picked(concatenate(x, rest), self._order) if self._count else x, integers

    def _without_gradient(self, others: np.ndarray) -> Callable[[np.ndarray], float]:
        point = np.zeros(self.density.dim)

        def log_density(x: np.ndarray) -> float:
            point[self.coordinates], point[self.others] = x, others
            return self.density.at(point[None])[0]

        return log_density

    def _inputs(self, others: np.ndarray) -> list[np.ndarray]:
        integers = others[self._count :].astype(np.int64)
        return [integers] if self._marginal else [others[: self._count], integers]

    def _evaluate(self, x: Any, rest: Any, integers: Any) -> tuple[Any, list[Any]]:
        whole = np.concatenate([x, rest])[self._order] if self._count else x
        return self.density.evaluate(whole, integers)


class Mover:
    """One chain's sampler for a conditional: new at `point`, or as `origin` saved it."""

    def __init__(
        self,
        conditional: BlockDensity,
        warmup: int,
        origin: Origin,
        point: np.ndarray,
        stop: ctypes.c_int64,
    ) -> None:
        self._own, self._others = conditional.coordinates, conditional.others
        target, self._inputs = conditional.target()
        self._inputs[:] = point[self._others]
        self._names = names = BlockNames(conditional.density, conditional.names, self._own, point)
        sampler, start = conditional.sampler, point[self._own]
        self.chain = sampler._chain(target, len(start), warmup, origin, start, stop, names)
        self._columns = list(sampler._columns)
        self._draw = np.zeros((1, len(self._own)))
        self._row = np.zeros((1, len(self._columns)))
        #: The statistics of the last update.
        self.stats: dict[str, float] = {}

    def move_to(self, point: np.ndarray) -> None:
        self._inputs[:], self._names.point = point[self._others], point
        self.chain.move_to(point[self._own])

    def update(self, point: np.ndarray) -> None:
        """Make one iteration from `point`, and write the result into it."""
        if self._others.size:
            self.move_to(point)
        self.chain.record(self._draw, self._row, self.chain.iteration)
        self.chain.advance(1)
        point[self._own] = self._draw[0]
        self.stats = dict(zip(self._columns, self._row[0].tolist(), strict=True))
