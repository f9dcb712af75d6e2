"""The log density on a flat vector of unconstrained numbers, which is what samplers see."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ppl.backends import prepare
from ppl.density.angles import Cut
from ppl.density.audit import Audit
from ppl.density.constrained import rejecting_nan
from ppl.density.flat import FlatDensity
from ppl.density.integers import integer_statements, require_movable
from ppl.density.starts import PriorBulk
from ppl.errors import ModelError, user_location
from ppl.language.checking.exceptions import is_numerical
from ppl.language.messages import brief, fault, quote
from ppl.language.model import Model
from ppl.language.running.layout import LATENT
from ppl.language.running.run import Run
from ppl.language.running.sources import NEAR_ORIGIN, Bounds, Choice, Unconstrained, Values
from ppl.language.varinfo import VarInfo
from samplers.start import Box, Search, StartError

_START_ATTEMPTS = 50


class LogDensity(FlatDensity):
    """A snapshot of a model's log density on unconstrained space, Jacobian included.

    It is -inf wherever the model has no density. `ad` chooses how it is differentiated.
    """

    def __init__(self, m: Model, ad: Any = "auto") -> None:
        self._build(m, ad, VarInfo(m, seed=0), winds=False)

    def _build(self, m: Model, ad: Any, varinfo: VarInfo, winds: bool) -> None:
        super().__init__(m, varinfo)
        _require_continuous(self._varinfo)
        self.dim = len(self._layout.point)
        if winds:
            self._wind(self._layout.point)
        self._prepared = prepare(ad, self._evaluate, self._angles.place(self._layout.point))
        self._ad = ad

    def __call__(self, x: Any) -> float:
        """Return the log density at the flat vector `x`."""
        x = self._vector(x)
        if self._prepared.native is None:
            return self._evaluate(x)[0]
        return self._prepared(x)[0]

    def value_and_grad(self, x: Any) -> tuple[float, np.ndarray]:
        """Return the log density at `x`, and its gradient."""
        return self._prepared(self._vector(x))

    def constrain(self, x: Any) -> dict[str, Any]:
        """Return the latent variables at `x` by name, with missing data completed."""
        draws = self._draws(self._vector(x)[None])
        return {v.name: draws[v.name][0] for v in self._layout.having(LATENT)}

    def unconstrain(self, values: Mapping[str, Any]) -> np.ndarray:
        """Return the flat vector at which the latent variables have these values."""
        source = Values(self._layout, values)
        for variable in self._layout.having(LATENT):
            if variable.name not in source.values:
                problem = f"No value is given for {variable.first(LATENT)}, which is not observed."
                raise fault(variable.location, problem, f"Give all of {variable.name}, completed.")
        return self._start(values, np.random.default_rng(0))

    def __repr__(self) -> str:
        return f"<LogDensity of {self._model._name}: dim={self.dim}, ad={self._prepared.name!r}>"

    def _evaluate(self, x: Any) -> tuple[Any, list[Any]]:
        """Return the log density at a plain or traced point, and the variables for the trace."""
        return self._score(self._read(x))

    def _score(self, source: Unconstrained) -> tuple[Any, list[Any]]:
        run = Run(self._layout, source)
        try:
            run.execute(self._model)
        except Exception as error:
            if not is_numerical(error):
                raise
            return -np.inf, [np.full(variable.shape, np.nan) for variable in self._outputs]
        with np.errstate(all="ignore"):
            density = rejecting_nan(self._total(run, source))
        return density, [run.value_of(variable) for variable in self._outputs]

    def _source(self, x: Any) -> Unconstrained:
        return Unconstrained(x)

    def _map(self, xs: np.ndarray) -> list[np.ndarray]:
        return self._prepared.outputs(xs)

    def _audit(self) -> Audit:
        return Audit(self, self._prepared, self._ad, self._prepared.name, np.ones(self.dim, bool))

    def _explain(self, x: np.ndarray) -> str:
        return self._diagnose(x, lambda x: self._prepared(x)[1])

    def _no_start(self, error: StartError, what: str) -> ModelError:
        """Return the error that names the statement at which every start failed."""
        return ModelError(
            f"{what} cannot start: the {error.failed} is not finite at any of the "
            f"{error.attempts} points tried. At the last:\n{self._explain(error.point)}\n"
            "If it is finite somewhere, start there with init={name: value}."
        )

    def _other_points(self) -> list[np.ndarray]:
        return [self._layout.point + np.random.default_rng(0).normal(0, 0.01, self.dim)]

    @cached_property
    def _bulk(self) -> PriorBulk:
        return PriorBulk(self._model, self._layout)

    def _init(self, values: Mapping[str, Any] | None) -> Search | Callable:
        """Tell `find_start` to keep these values, or with none to search the priors."""
        if values:
            return partial(self._start, values)
        box = self._bulk.box
        placed = Box(*map(self._angles.place, (box.lower, box.upper, box.anchor)))
        return Search([placed, Box.near_origin(self.dim)], self._draw_prior)

    def _draw_prior(self, rng: np.random.Generator) -> np.ndarray:
        return self._choose(None, rng, None)

    def _start(self, values: Mapping[str, Any] | None, rng: np.random.Generator) -> np.ndarray:
        """Return a flat point with these constrained values, and random ones for the rest."""
        if not values:
            return rng.uniform(*NEAR_ORIGIN, self.dim)
        given = Values(self._layout, values, partial=True)
        is_partial = any(v.name not in given.values for v in self._layout.having(LATENT))
        # A given value may lie outside a support that depends on the random ones.
        for _ in range(_START_ATTEMPTS if is_partial else 0):
            with suppress(ModelError):
                return self._choose(given, rng)
        return self._choose(given, rng)

    def _choose(
        self, given: Values | None, rng: np.random.Generator, bounds: Bounds | None = NEAR_ORIGIN
    ) -> np.ndarray:
        source = Choice(rng, bounds, given)
        try:
            Run(self._layout, source).execute(self._model)
        except Exception as error:
            if not is_numerical(error):
                raise
            return np.full(self.dim, np.nan)  # The model has no density at these values.
        return self._angles.place(self._layout.flatten(source.coordinates))

    def _vector(self, x: Any) -> np.ndarray:
        if isinstance(x, Mapping) or np.shape(x) != (self.dim,):
            problem = f"Expected a flat vector of shape ({self.dim},), but got {brief(x)}."
            raise fault(user_location(), problem, "unconstrain(values) makes one from a dict.")
        return np.array(x, dtype=float)


class WindingDensity(LogDensity):
    """The density that fits use, in which angles can cross their seam."""

    def __init__(
        self, m: Model, ad: Any, varinfo: VarInfo | None = None, winds: bool = True
    ) -> None:
        self._build(m, ad, VarInfo(m, seed=0) if varinfo is None else varinfo, winds)

    def cut(self, points: np.ndarray) -> Self:
        """Return the density on one turn of each angle, with its seam away from these points."""
        other, positions = copy(self), self._angles.positions
        other._angles = Cut(positions, points[:, positions])
        example = other._angles.place(self._layout.point)
        other._prepared = prepare(self._ad, other._evaluate, example, previous=self._prepared)
        return other


def _require_continuous(varinfo: VarInfo) -> None:
    for statement in integer_statements(varinfo._layout):
        name = statement.variable.name
        require_movable(statement, statement.variable.distribution)
        raise ModelError(
            f"{statement.label()} is a discrete latent variable, so it has no gradient.\n"
            f"{quote(statement.location)}\n"
            f"Call sample with no sampler, which updates {name} with DiscreteGibbs() and the rest "
            "with NUTS(), or choose the blocks with Gibbs({...}). Sum it out with Mixture or "
            "factor(logsumexp(...)) to keep NUTS, or give it a value: as an argument, or with "
            f"condition({name}=...) or fix({name}=...)."
        )
