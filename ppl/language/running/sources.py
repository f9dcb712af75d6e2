"""Where a run gets the values of its latent variables."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.errors import user_location
from ppl.language.data.arrays import NotNumeric, as_numbers
from ppl.language.data.axes import axes_of
from ppl.language.data.given import Given, canonical
from ppl.language.messages import brief, fault
from ppl.language.running.conditional import cannot_follow, tabled
from ppl.language.running.layout import FIXED, LATENT, OBSERVED, Layout, Statement, Variable
from ppl.language.running.terms import total
from ppl.tracing import Traced, indexed
from ppl.tracing.array import is_live
from ppl.tracing.control.effects import add_up

Bounds = tuple[float, float]
NEAR_ORIGIN = (-2.0, 2.0)

# What a distribution raises if it is improper or its parameters are invalid.
CANNOT_DRAW = (ValueError, TypeError, NotImplementedError)


class Source:
    """Supplies latent values."""

    #: Whether it supplies the observed values too.
    redraws = False
    #: Whether it can serve a statement under a traced test, or one that stands for many passes.
    takes_conditional = False

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        """Return a value of the statement's shape, of which only the latent entries matter.

        `distribution` has that shape too. None means that missing data is to be left out.
        """
        raise NotImplementedError


class Unconstrained(Source):
    """Maps stretches of a flat vector onto the supports, and keeps the log Jacobian."""

    takes_conditional = True

    def __init__(self, point: Any) -> None:
        self.point = point
        self._jacobians: list[Any] = []

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        value, jacobian = distribution.support.bijector.forward_with_jacobian(
            self.coordinates(statement, distribution)
        )
        if statement.free is not None:
            latent = statement.event_roles(len(distribution.event_shape)) == LATENT
            jacobian = np.where(latent, jacobian, 0.0)
        add_up(
            np.sum(jacobian) if statement.unconstrained_shape else jacobian, self._jacobians.append
        )
        return value

    def coordinates(self, statement: Statement, distribution: Distribution) -> Any:
        """Return a statement's unconstrained array."""
        start, shape = statement.start, statement.unconstrained_shape
        part = indexed(self.point, slice(start, start + statement.size) if shape else start)
        return embed(statement, part)

    def log_jacobian(self) -> Any:
        return total(self._jacobians)


class Values(Source):
    """Reads constrained values, plain or traced, from a dict.

    With `partial`, latent variables may be absent, and `take` gives None for them.
    """

    takes_conditional = True

    def __init__(self, layout: Layout, values: Mapping[str, Any], partial: bool = False) -> None:
        if not isinstance(values, Mapping):
            problem = f"Expected a dict of values by name, but got {brief(values)}."
            raise fault(user_location(), problem, _latents_advice(layout))
        self.values: dict[str, Any] = {}
        self._flat: dict[str, Any] = {}
        for name, value in values.items():
            variable = layout.variables.get(canonical(str(name)))
            if variable is None:
                problem = f"The model has no variable named {name!r}."
                raise fault(user_location(), problem, _latents_advice(layout))
            self.values[variable.name] = _checked(variable, value)
        for variable in () if partial else layout.having(LATENT):
            if variable.name not in self.values and not variable.has_data:
                problem = f"No value is given for the latent variable {variable.name}."
                raise fault(variable.location, problem, _latents_advice(layout))

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        name = statement.variable.name
        value = self.values.get(name)
        if value is None or statement.cells is None:
            return value
        if name not in self._flat:
            self._flat[name] = np.reshape(value, -1)
        return indexed(self._flat[name], statement.cells)


class Choice(Source):
    """Chooses a point, and keeps its unconstrained `coordinates`.

    It takes what `values` has. The rest is uniform between `bounds` in unconstrained space, or
    with no bounds drawn from the prior.
    """

    takes_conditional = True

    def __init__(
        self, rng: np.random.Generator, bounds: Bounds | None, values: Values | None = None
    ) -> None:
        self.rng, self.bounds, self.values = rng, bounds, values
        self.coordinates: dict[Statement, Any] = {}

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        if statement.members:
            return self._take_rows(statement, distribution, len(statement.members))
        value = self.values and self.values.take(statement, distribution)
        if value is not None:
            self.coordinates[statement] = _inverse(statement, distribution, value, strict=True)
            return value
        if self.bounds is None or not statement.size:
            with suppress(*CANNOT_DRAW):
                value = distribution.sample(self.rng)
            if not statement.size:
                return np.zeros(statement.shape, int)[()] if value is None else value
        if value is None:
            part = self.rng.uniform(*(self.bounds or NEAR_ORIGIN), statement.size)
        else:
            part = _inverse(statement, distribution, value, strict=False)
        self.coordinates[statement] = part
        part = embed(statement, part if statement.unconstrained_shape else part[0])
        return distribution.support.bijector.forward(part)

    def _take_rows(self, statement: Statement, distribution: Distribution, count: int) -> Any:
        support: Any = distribution.support
        bounds: list[Any] = [support.lower, support.upper] if support.discrete else [np.inf]
        is_finite = not (support.event_ndim or is_live(bounds)) and np.isfinite(np.ptp(bounds))
        if self.values or not (statement.size or is_finite):
            cannot_follow(f"{statement.variable.name} is drawn")
        if is_finite:  # A draw from the prior may have to wait for that of the pass before.
            return tabled(self.rng.integers(bounds[0], bounds[1] + 1, (count, *statement.shape)))
        rows = self.rng.uniform(*(self.bounds or NEAR_ORIGIN), (count, statement.size))
        self.coordinates[statement] = rows
        part = tabled(rows if statement.unconstrained_shape else rows[:, 0])
        return distribution.support.bijector.forward(embed(statement, part))


class Replay(Source):
    """Repeats the values of the survey. Those that it skimmed are in the layout."""

    takes_conditional = True

    def __init__(self, values: dict[Statement, Any]) -> None:
        self.values = values

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        if statement in self.values:
            return self.values[statement]
        return indexed(np.ravel(statement.variable.value), statement.cells)


def draw(statement: Statement, distribution: Distribution, rng: np.random.Generator) -> Any:
    """Draw a statement's value, or say at its line why that cannot be done."""
    try:
        return distribution.sample(rng)
    except CANNOT_DRAW as error:
        raise fault(
            statement.location,
            f"{statement.label()} cannot be drawn from {brief(distribution)}: {error}",
            "Drawing needs proper priors, and values before it that give valid parameters.",
        ) from error


def embed(statement: Statement, part: Any) -> Any:
    """Return a statement's unconstrained array, with zeros where it has no freedom."""
    shape = statement.unconstrained_shape
    if statement.free is None:
        return np.reshape(part, shape) if len(shape) > 1 else part
    order = np.maximum(np.cumsum(statement.free).reshape(shape) - 1, 0)
    return np.where(statement.free, part[order], 0.0)


def _inverse(statement: Statement, distribution: Distribution, value: Any, strict: bool) -> Any:
    """Return the free unconstrained coordinates of a value, as a vector."""
    support = distribution.support
    latent = np.True_ if statement.roles is None else statement.roles == LATENT
    if statement.free is not None:  # The other entries may be anything, NaN included.
        value = np.where(latent, value, support.bijector.forward(np.zeros(statement.free.shape)))
    unconstrained = np.asarray(support.bijector.inverse(value))
    if strict:
        event_axes = tuple(range(len(distribution.batch_shape), unconstrained.ndim))
        bad = ~(support.contains(value) & np.isfinite(unconstrained).all(axis=event_axes))
        for position in map(tuple, np.argwhere(bad)):
            raise fault(
                statement.location,
                f"{statement.label(position)} is given as {brief(np.asarray(value)[position])}, "
                f"but {brief(distribution)} only produces {support}.",
                "Give a value inside that set, and not on its edge.",
            )
    return unconstrained.ravel() if statement.free is None else unconstrained[statement.free]


def _checked(variable: Variable, value: object) -> Any:
    """Return a user's value for a variable in the form in which the model reads it."""
    name, location = variable.name, variable.location
    if isinstance(value, Mapping) or axes_of(value, name):
        value = Given.parse(name, value, fixed=True).by_label(variable.axes).value
    try:
        value = as_numbers(value)
    except NotNumeric as error:
        raise fault(location, error.describe(name), "Give a number or an array.") from None
    if np.shape(value) != variable.shape:
        problem = f"{name} has shape {variable.shape}, but its value has shape {np.shape(value)}."
        raise fault(location, problem, "Give one value for each of its entries.")
    if isinstance(value, Traced):
        return value
    is_known = variable.roles <= {OBSERVED, FIXED}
    if is_known and not np.array_equal(value, variable.data, equal_nan=True):
        state = "observed" if variable.has_data else "fixed"
        problem = f"{name} is {state}, so it cannot take the value {brief(value)} here."
        raise fault(location, problem, "Leave it out, or change it with condition or fix.")
    return variable.typed(value)[()]


def _latents_advice(layout: Layout) -> str:
    names = ", ".join(variable.name for variable in layout.having(LATENT))
    return f"Its latent variables are: {names or 'none'}."
