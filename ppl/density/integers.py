"""The discrete latents of a model as one vector of integers, and the runs that read it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.language.messages import brief, fault, first_position
from ppl.language.running.conditional import of_each
from ppl.language.running.layout import LATENT, Layout, Statement
from ppl.language.running.sources import Choice, Unconstrained
from ppl.language.running.terms import total
from ppl.tracing import Traced, indexed, writable
from ppl.tracing.control.effects import add_up, collect
from ppl.tracing.control.loops.skimming import follow_integers


class Impossible(Exception):
    """An integer lies outside its support, where the model's code need not make sense."""


def integer_statements(layout: Layout) -> Iterator[Statement]:
    """Yield the statements that have latent entries but no unconstrained coordinates."""
    for variable in layout.having(LATENT):
        if any(map(_has_integers, variable.statements.examples())):
            yield from filter(_has_integers, variable.statements.values())


def _has_integers(statement: Statement) -> bool:
    is_latent = statement.role == LATENT or np.any(statement.roles == LATENT)
    return bool(is_latent) and not statement.size and not statement.unconstrained_shape


def example_of(statement: Statement) -> Any:
    """Return the value that a statement had when the model was discovered."""
    value = statement.variable.value
    return value if statement.cells is None else np.ravel(value)[statement.cells]


class Places:
    """Where each statement's latent entries lie in the vector of integers."""

    def __init__(self, layout: Layout) -> None:
        self.size = 0
        #: A position for each entry. Those of entries that are not latent mean nothing.
        self.of: dict[Statement, Any] = {}
        self.spans: dict[str, slice] = {}
        for statement in integer_statements(layout):
            self.of[statement], end = self.size, self.size + 1
            if statement.shape:
                free = np.broadcast_to(_free(statement), statement.shape)
                self.of[statement] += np.maximum(np.cumsum(free).reshape(free.shape) - 1, 0)
                end = self.size + int(free.sum())
            name = statement.variable.name
            self.spans[name] = slice(self.spans.get(name, slice(self.size, 0)).start, end)
            self.size = end

    def example(self) -> np.ndarray:
        """Return the integers with which the model was discovered."""
        return self.flatten({statement: example_of(statement) for statement in self.of})

    def has(self, statement: Statement) -> bool:
        return (statement.members or [statement])[0] in self.of

    def flatten(self, values: dict[Statement, Any]) -> Any:
        """Return the vector of the latent entries of each statement's value."""
        parts = [np.zeros(0)]
        for statement in self.of:
            value = values[statement]
            if statement.shape:
                value = np.broadcast_to(value, statement.shape)
            parts.append(np.ravel(value) if statement.roles is None else value[_free(statement)])
        return np.concatenate(parts)


class Joint(Unconstrained):
    """Reads discrete values from `integers`, and the others from a `continuous` source.

    If `strict`, a plain integer outside its support raises `Impossible`.
    """

    def __init__(
        self, continuous: Unconstrained, integers: object, places: Places, strict: bool = True
    ) -> None:
        super().__init__(continuous.point)
        self._continuous, self._jacobians = continuous, continuous._jacobians
        self._integers, self._places = integers, places
        follow_integers()
        self._strict = strict and not isinstance(integers, Traced)
        self._bounds: list[tuple[Any, ...]] = []

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        if not self._places.has(statement):
            return self._continuous.take(statement, distribution)
        where, support = of_each(statement, self._places.of.get), distribution.support
        value = indexed(self._integers, where)
        if self._strict and not statement.members and np.any(_outside(statement, support, value)):
            raise Impossible
        parts = [where, support.lower, support.upper]
        if statement.shape:
            whole = (np.broadcast_to(part, statement.shape) for part in parts)
            parts = [np.ravel(x) if statement.roles is None else x[_free(statement)] for x in whole]
        collect(lambda *rows: self._bounds.append(rows), *parts, has_heeded_mask=True)
        return value

    def bounds(self) -> list[Any]:
        """Return the least and the greatest value that each integer may take, after the run.

        One that is declared in several arms of a branch gets the bounds that cover them all.
        """
        lower, upper = (writable(np.zeros(self._places.size)) for _ in range(2))
        is_seen = np.zeros(self._places.size, bool)
        for where, least, most in self._bounds:
            if np.any(seen := is_seen[where]):
                least = np.where(seen, np.fmin(least, lower[where]), least)
                most = np.where(seen, np.fmax(most, upper[where]), most)
            lower[where], upper[where], is_seen[where] = least, most, True
        return [np.ceil(lower), np.floor(upper)]


class WeighedJoint(Joint):
    """Also adds up the log probabilities of the integers, apart from the rest of the prior."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._weights: list[Any] = []

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        value = super().take(statement, distribution)
        if self._places.has(statement):
            terms = np.where(_free(statement), distribution.logpdf(value), 0)
            add_up(np.sum(terms), self._weights.append)
        return value

    def log_probability(self) -> Any:
        return total(self._weights)


class JointChoice(Choice):
    """A choice that also keeps the `integers`: as given, or else drawn from the prior."""

    def __init__(self, places: Places, *args: Any) -> None:
        super().__init__(*args)
        self._places = places
        self.integers: dict[Statement, Any] = {}
        follow_integers()

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        if not self._places.has(statement):
            return super().take(statement, distribution)
        require_movable(statement, distribution)
        value = self.values and self.values.take(statement, distribution)
        if value is None:
            value = super().take(statement, distribution)
        elif np.any(outside := _outside(statement, distribution.support, value)):
            position = first_position(outside)
            raise fault(
                statement.location,
                f"{statement.label(position)} is given as {brief(np.asarray(value)[position])}, "
                f"but {brief(distribution)} only produces {distribution.support}.",
                "Give a value inside that set.",
            )
        self.integers[statement] = value
        return value


def _free(statement: Statement) -> Any:
    return np.True_ if statement.roles is None else statement.roles == LATENT


def _outside(statement: Statement, support: Any, value: Any) -> Any:
    inside = (value >= support.lower) & (value <= support.upper) & (value == np.floor(value))
    return ~inside & _free(statement)


def require_movable(statement: Statement, distribution: Any) -> None:
    """Refuse a latent whose support cannot be explored by changing one integer at a time."""
    support, label = distribution.support, statement.label
    if not support.discrete:
        raise fault(
            statement.location,
            f"{label()} is latent, but {brief(distribution)} has both point masses and a density, "
            "which no sampler can move between.",
            "Declare a continuous latent and compute this from it, with np.clip for censoring "
            "or a Bernoulli switch for zeros.",
        )
    if hasattr(support, "total"):
        raise fault(
            statement.location,
            f"{label()} is latent, but {brief(distribution)} fixes the sum of its entries, "
            "so none of them can change alone.",
            "Declare the category of each trial with Categorical, or the counts one after "
            "another with Binomial, leaving the last to make up the total.",
        )
