"""Giving a statement its value and adding its density, as its role requires."""

from typing import Any

import numpy as np

from distributions import Distribution
from ppl.errors import Location, ModelError
from ppl.language.data.arrays import as_numbers, snapshot
from ppl.language.messages import fault
from ppl.language.running.conditional import (
    Conditional,
    add_as_one,
    cannot_follow,
)
from ppl.language.running.layout import (
    FIXED,
    LATENT,
    LEFT_OUT,
    OBSERVED,
    RECORDED,
    Layout,
    Statement,
    Variable,
)
from ppl.language.running.sources import Source
from ppl.language.running.terms import Terms
from ppl.tracing.control.effects import is_conditional


class Evaluator:
    """The values and the density terms of one run.

    It knows nothing of the model's function. `ModelRun` runs that, and hands it each statement.
    """

    def __init__(self, layout: Layout, source: Source, terms: Terms | None = None) -> None:
        self.layout = layout
        self.source = source
        self.terms = terms or Terms()
        self.values: dict[Statement, Any] = {}
        #: The array or list that holds each variable declared by parts.
        self.holders: dict[str, Any] = {}
        self._conditional = Conditional()

    def value_of(self, variable: Variable) -> Any:
        """Return the whole of a variable, after the run."""
        holder = self.holders.get(variable.name)
        if self._conditional.has(variable):
            return self._conditional.value_of(variable, self.values, holder)
        try:
            return variable.assemble(self.values, holder)
        except KeyError:
            raise changed(variable.location, f"{variable.name} is observed") from None

    def evaluate(self, statement: Statement, operand: Any, data: Any) -> Any:
        """Return a statement's value, record it, and add its density."""
        role = statement.role
        if (is_traced := is_conditional()) and not self.source.takes_conditional:
            cannot_follow(f"{statement.variable.name} is declared")
        if role == RECORDED:
            value = as_numbers(operand.value)
            if np.shape(value) != statement.shape:
                raise changed(statement.location, f"{statement.label()} has this shape")
        elif self.source.redraws:
            value = self._redraw(statement, operand, data)
        elif role == OBSERVED:
            value = statement.known(data)
            self._add(statement, operand, value)
        else:
            operand = fitted(operand, statement)
            has_latent = role == LATENT or np.any(statement.roles == LATENT)
            value = self.source.take(statement, operand) if has_latent else None
            if role == LATENT and value is not None:
                self._add(statement, operand, value)
            else:
                value = self._complete(statement, operand, data, value)
        if is_traced:
            self._conditional.add(statement, value)
        else:
            self.values[statement] = snapshot(value) if statement.shape else value
        return value

    def _add(self, statement: Statement, distribution: Distribution, value: Any) -> None:
        if not (statement.members and add_as_one(statement, distribution, value, self.terms.add)):
            self._require_sums()
            self.terms.add(statement, distribution, value)

    def _require_sums(self) -> None:
        if is_conditional() and not self.terms.heeds_masks:
            cannot_follow("terms are added")

    def _complete(
        self, statement: Statement, distribution: Distribution, data: Any, latent: Any
    ) -> Any:
        """Evaluate a statement whose entries are fixed, left out, or of several roles."""
        roles, value = statement.roles, statement.known(data)
        event_ndim = len(distribution.event_shape)
        events = statement.event_roles(event_ndim)
        known = None
        if latent is not None:
            value = np.where(roles == LATENT, latent, value)
            if statement.variable.is_one_vector and np.any(roles == LEFT_OUT):
                known = roles != LEFT_OUT
        else:
            events = np.where(events == LATENT, LEFT_OUT, events)
            known = statement.known_parts(event_ndim)
        absent = (events == LEFT_OUT)[(..., *[None] * event_ndim)]
        filled = np.where(absent, 0, value) if absent.any() else value
        self._require_sums()
        self.terms.add_some(statement, distribution, filled, events, known)
        if latent is not None and distribution.support.discrete:
            # Gaps made the data floats, but the model may index with what fills them.
            return value.astype(int)[()]
        return value

    def _redraw(self, statement: Statement, distribution: Distribution, data: Any) -> Any:
        if statement.role == FIXED:
            return statement.given
        value = self.source.take(statement, fitted(distribution, statement))
        if statement.roles is not None and np.any(statement.roles == FIXED):
            return np.where(statement.roles == FIXED, statement.given, value)
        return value


def fitted(distribution: Distribution, statement: Statement) -> Distribution:
    """Return the distribution broadcast up to the shape of its statement."""
    shape, event = statement.shape, distribution.event_shape
    if distribution.batch_shape + event == shape:
        return distribution
    if statement.cells is None and not statement.variable.has_data:
        raise changed(statement.location, f"{statement.label()} has shape {shape}")
    return distribution.expand(shape[: len(shape) - len(event)])


def changed(location: Location, event: str) -> ModelError:
    """Return the error for a model whose variables differ from run to run."""
    return fault(
        location,
        f"{event} in some runs of the model but not in others.",
        "The set of variables and their shapes may not depend on parameters or on chance. "
        "Declare each variable always, and let only its distribution depend on parameters.",
    )
