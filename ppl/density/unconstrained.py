"""The log density on a flat vector of unconstrained numbers, which is what samplers see."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from ppl.backends import Differentiator, Prepared, prepare
from ppl.density.angles import Cut, Winding
from ppl.density.audit import Audit
from ppl.density.constrained import rejecting_nan
from ppl.density.flat import FlatDensity
from ppl.density.integers import Joint, integer_statements
from ppl.density.joint import JointDensity
from ppl.density.lines import untrue_line
from ppl.density.marginal import Marginal, SummedOut, summed_out
from ppl.density.marginal_audit import MarginalAudit
from ppl.density.starts import PriorBulk, far_off
from ppl.errors import ModelError, user_location
from ppl.language.checking.exceptions import is_numerical
from ppl.language.messages import brief, fault, quote
from ppl.language.model import Model
from ppl.language.running.layout import LATENT
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import NEAR_ORIGIN, Bounds, Choice, Unconstrained, Values
from ppl.language.varinfo import VarInfo
from ppl.tracing.array import Numbers
from samplers.start import Box, Search, StartError

_START_ATTEMPTS = 50


class LogDensity(FlatDensity):
    """A snapshot of a model's log density on unconstrained space, Jacobian included.

    It is -inf wherever the model has no density. `ad` chooses how it is differentiated.
    Discrete latents are summed out.
    """

    _joins: ClassVar[type[Joint]] = Joint

    def __init__(self, m: Model, ad: Differentiator = "auto") -> None:
        self._build(m, ad, VarInfo(m, seed=0), winds=False)

    def _build(
        self,
        m: Model,
        ad: Differentiator,
        varinfo: VarInfo,
        winds: bool,
        marginal: Marginal | None = None,
    ) -> None:
        super().__init__(m, varinfo)
        self.dim, self._ad = len(self._layout.point), ad
        #: Set if the model has discrete latents.
        self._marginal = marginal
        if any(integer_statements(self._layout)):
            self._marginal = marginal or self._sum_out(winds)
            self._angles = self._marginal.joint._angles
        elif winds:
            self._wind(self._layout.point)
        self._prepared = self._prepare()

    def __call__(self, x: Any) -> float:
        """Return the log density at the flat vector `x`."""
        x = self._vector(x)
        if self._prepared.native is None and self._marginal is None:
            return float(self._evaluate(x)[0])
        return self._prepared(x)[0]

    def value_and_grad(self, x: Any) -> tuple[float, np.ndarray]:
        """Return the log density at `x`, and its gradient."""
        return self._prepared(self._vector(x))

    def constrain(self, x: Any) -> dict[str, Any]:
        """Return the latent variables at `x` by name, with missing data completed.

        Discrete ones are a draw from their distribution given `x`.
        """
        draws = self._draws(self._vector(x)[None])
        return {v.name: draws[v.name][0] for v in self._layout.having(LATENT)}

    def unconstrain(self, values: Mapping[str, Any]) -> np.ndarray:
        """Return the flat vector at which the latent variables have these values."""
        source = Values(self._layout, values)
        for variable in self._layout.having(LATENT):
            if variable.span and variable.name not in source.values:
                problem = f"No value is given for {variable.first(LATENT)}, which is not observed."
                raise fault(variable.location, problem, f"Give all of {variable.name}, completed.")
        return self._start(values, np.random.default_rng(0))

    def __repr__(self) -> str:
        return f"<LogDensity of {self._model._name}: dim={self.dim}, ad={self._prepared.name!r}>"

    def _prepare(self, previous: Prepared | None = None) -> Prepared:
        if self._marginal:
            return SummedOut(self._marginal, self._ad)
        example = self._angles.place(self._layout.point)
        prepared = prepare(self._ad, self._evaluate, example, previous=previous)
        prepared.locate = partial(untrue_line, self)
        return prepared

    def _sum_out(self, winds: bool) -> Marginal:
        joint = JointDensity(self._model, self._varinfo, winds=winds)
        if (marginal := summed_out(joint)) and marginal.is_smooth:
            return marginal
        raise ModelError(_why_not_summed(joint, marginal))

    def _evaluate(self, x: Any) -> tuple[Numbers, list[Numbers]]:
        """Return the log density at a plain or traced point, and the variables for the trace."""
        return self._score(self._read(x))

    def _value(self, x: Any) -> Numbers:
        """Return the log density at a plain or traced point, with any integers summed out."""
        if marginal := self._marginal:
            return marginal.evaluate(x, np.zeros(marginal.joint.places.size))[0]
        return self._evaluate(x)[0]

    def _score(self, source: Unconstrained) -> tuple[Numbers, list[Numbers]]:
        run = ModelRun(self._layout, source)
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
        if self._marginal:
            return MarginalAudit(self._marginal, self._prepared)
        return Audit(self, self._prepared, self._ad, self._prepared.name, np.ones(self.dim, bool))

    def _explain(self, x: np.ndarray) -> str:
        if not (marginal := self._marginal):
            return self._diagnose(x, lambda x: self._prepared(x)[1])
        [point] = marginal.draw(marginal.points(x[None]))[0]
        return marginal.joint._diagnose(point, lambda _: self._prepared(x)[1])

    def _observed(self) -> dict[str, np.ndarray]:
        return self._marginal.joint._observed() if self._marginal else super()._observed()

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
        """Tell `find_start` to keep these values, and to search the priors for the rest."""
        box = self._bulk.box
        placed = Box(*map(self._angles.place, (box.lower, box.upper, box.anchor)))
        boxes, draw = [placed, Box.near_origin(self.dim)], partial(self._choose, None, bounds=None)
        if values:
            draw, rng = partial(self._start, values), np.random.default_rng(0)
            point, is_given = draw(rng), np.zeros(self.dim, bool)
            for name in Values(self._layout, values, partial=True).values:
                is_given[self._layout.variables[name].span or slice(0)] = True
            # A value's coordinates move with the other latents if its support depends on them.
            if is_given.all() or (draw(rng) != point)[is_given].any():
                return draw
            boxes = [box.pinned(point, is_given) for box in boxes]
        return Search(boxes, partial(far_off, boxes, draw))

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
        if self._marginal:
            return self._marginal.joint._choose(given, rng, bounds)[: self.dim]
        source = Choice(rng, bounds, given)
        try:
            ModelRun(self._layout, source).execute(self._model)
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
        self,
        m: Model,
        ad: Differentiator,
        varinfo: VarInfo | None = None,
        winds: bool = True,
        marginal: Marginal | None = None,
    ) -> None:
        self._build(m, ad, VarInfo(m, seed=0) if varinfo is None else varinfo, winds, marginal)

    def cut(self, points: np.ndarray) -> Self:
        """Return the density on one turn of each angle, with its seam away from these points."""
        other, positions = copy(self), self._angles.positions
        other._angles = Cut(positions, points[:, positions])
        if self._marginal:
            other._marginal = Marginal(WithIntegers(other, other._angles), self._marginal.ranges)
        other._prepared = other._prepare(previous=self._prepared)
        return other


class WithIntegers(JointDensity):
    """The joint density that reads its continuous latents, and adds its terms, as another does."""

    def __init__(self, other: LogDensity, angles: Winding) -> None:
        self._other = other
        super().__init__(other._model, other._varinfo, winds=angles)

    def _joined(self, x: Any, integers: Any, strict: bool) -> Joint:
        return self._other._joins(self._other._source(x), integers, self.places, strict)

    def _total(self, run: ModelRun, source: Unconstrained) -> Any:
        return self._other._total(run, source)


def _why_not_summed(joint: JointDensity, marginal: Marginal | None) -> str:
    left = [name for name in joint.places.spans if not marginal or name not in marginal.names]
    name = next(iter(left or joint.places.spans))
    if joint.obstacle:
        why = f"the model cannot be recorded to sum it out:\n{joint.obstacle}"
    elif left:
        why = "too many of its values would have to be tried together to sum it out."
    else:
        why = "the model has no continuous one."
    return (
        f"{name} is a discrete latent variable, and {why}\n"
        f"{quote(joint._layout.variables[name].location)}\n"
        f"Call sample with no sampler, or give {name} a value: as an argument, or with "
        f"condition({name}=...) or fix({name}=...)."
    )
