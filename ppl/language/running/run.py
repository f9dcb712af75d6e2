"""One run of a model: call its function, and match each `~` with its statement in the layout."""

import inspect
import math
from collections import Counter
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import Location, ModelError
from ppl.language.checking.exceptions import is_numerical
from ppl.language.context import current_run
from ppl.language.data.arrays import as_numbers, snapshot
from ppl.language.data.axes import Axes
from ppl.language.data.binding import lent, member
from ppl.language.data.factors import Factor
from ppl.language.data.table import BoundFrame, Table
from ppl.language.messages import subscript
from ppl.language.model import Model
from ppl.language.running.alike import Alike, Kinds, Statements
from ppl.language.running.arms import Arms
from ppl.language.running.conditional import (
    cannot_follow,
    in_passes,
    passes_here,
    representatives,
)
from ppl.language.running.evaluator import Evaluator, changed
from ppl.language.running.holders import is_indexer, pick, put, selects_member
from ppl.language.running.layout import (
    OBSERVED,
    RECORDED,
    Layout,
    Statement,
    Variable,
    statement_key,
)
from ppl.language.running.sources import Source
from ppl.language.running.terms import Terms
from ppl.language.syntax.rewrite import beneath_decorators
from ppl.tracing import Traced, writable
from ppl.tracing.array import is_live
from ppl.tracing.control.branches.flow import current_paths
from ppl.tracing.control.branches.masked_densities import selected_logpdf
from ppl.tracing.control.branches.selections import Masked
from ppl.tracing.control.effects import is_conditional, raise_where, take_raised, traced_mask
from ppl.tracing.control.loops.passes import Passes
from ppl.tracing.runs import state


class Rejected(OverflowError):
    """The model has returned early, at a point to which it gave no density."""


class Recorded(NamedTuple):
    """The right-hand side of `t = deterministic(value)`."""

    value: Any


class Scope(NamedTuple):
    """The model or submodel whose function is running."""

    model: Model
    prefix: str
    file: str
    #: The arguments that are not None.
    data: frozenset[str]
    has_source: bool


class ModelRun(Evaluator):
    """Executes a model whose layout is known. `Survey` is the run that finds it, with checks."""

    scope: Scope
    #: Whether a call of `observe` under a traced test is assumed to be made. The points at which
    #: it is not are then passed to `miscount`.
    expects_all = False
    is_survey = False

    def __init__(self, layout: Layout, source: Source, terms: Terms | None = None) -> None:
        super().__init__(layout, source, terms)
        self._arms = Arms()
        self._calls: Counter[str] = Counter()
        self._entries: Counter[str] = Counter()
        self._observing: dict[str, object] = {}
        #: How many of the statements that every run must execute this one has, unconditionally.
        self._required = 0

    def execute(self, model: Model) -> Any:
        """Run the model, and return what its function returns."""
        token = current_run.set(self)
        try:
            with np.errstate(all="ignore"):
                result = self.enter(model, "")
                for mask in take_raised(self.rejects):
                    self.reject(mask)
                self.prior, self.likelihood = self.terms.totals()
        finally:
            current_run.reset(token)
        self.finish()
        return result

    def rejects(self, error: Exception) -> bool:
        """Tell whether an exception under a traced test goes to `reject`, or is raised."""
        return is_numerical(error)

    def reject(self, mask: Any) -> None:
        """Give no density to the points at which a plain run would fail numerically."""
        self.terms.add_factor(np.where(mask, -np.inf, 0.0), "", Location("", 0), 0)

    def miscount(self, mask: Any, error: ModelError) -> None:
        """Refuse the points at which a statement is not executed just once."""
        raise_where(mask & (self.likelihood > -np.inf), error)

    def enter(self, model: Model, prefix: str) -> Any:
        """Run the function of a model or submodel."""
        from ppl.language.syntax.statements import rewritten  # That imports this module.

        definition = model._definition
        function = beneath_decorators(definition._function, rewritten)
        data = frozenset(name for name, value in model._arguments.items() if value is not None)
        file = inspect.unwrap(definition._function).__code__.co_filename

        def lend(value: Any, label: str) -> Any:
            return self.argument(value, label, model._axes.get(label.removeprefix(prefix), ()))

        arguments: Any = {k: lent(v, prefix + k, lend) for k, v in model._arguments.items()}
        call = inspect.BoundArguments(definition._signature, arguments)
        outer = vars(self).get("scope")
        self.scope = Scope(model, prefix, file, data, function is not None)
        try:
            return (function or definition._function)(*call.args, **call.kwargs)
        finally:
            self.scope = outer or self.scope

    def argument(self, value: object, label: str, axes: Axes) -> Any:
        """Return what the function gets in place of a frame, a factor or an array."""
        recoder = self.layout.recoder
        if isinstance(value, BoundFrame):
            return Table(value, label, recoder.columns(label, value.names), self.argument)
        if isinstance(value, Factor) and value.levels.source:  # An outer model passed it on.
            return Factor(self.lend(value.raw, label), value.levels)
        value, axes = recoder(value, label, axes) if label else (value, axes)
        return self.labelled(value, label, axes)

    def labelled(self, value: object, label: str, axes: Axes) -> Any:
        """Lend a factor or an array that is in the terms of the fit."""
        if isinstance(value, Factor):
            return Factor(self.lend(value.raw, label), copy(value.levels))
        return self.lend(value, label) if label else value

    def lend(self, array: Any, label: str) -> Any:
        """Return what the function gets in place of an array of its data."""
        if (override := self.layout.overrides.get(label)) and override.values is not None:
            array = array.astype(np.result_type(array, override.values))
        if label in self.layout.written and array.dtype.kind == "f" and type(array) is not Traced:
            return writable(array)
        return array.copy() if self.layout.copies else snapshot(array)

    def assign(self, name: str, line: int, operand: Any, current: Any) -> Any:
        """Execute `name = ~operand`, and return the new value of `name`."""
        scope = self.scope
        return self.declare(scope.prefix + name, line, operand, current, (), name in scope.data)

    def assign_part(
        self, name: str, line: int, operand: Any, holder: Any, keys: tuple[Any, ...]
    ) -> None:
        """Execute `name[keys[0]][keys[1]]... = ~operand`."""
        is_data = name in self.scope.data
        name = self.scope.prefix + name
        if isinstance(holder, Table) and len(keys) == 2 and is_indexer(holder, keys[0]):
            keys = getattr(holder, keys[0]).resolve(keys[1])[::-1]
        while selects_member(holder, keys[0], is_data):
            name = member(name, keys[0])
            if len(keys) == 1:
                is_new = isinstance(holder, dict) and not is_data and keys[0] not in holder
                current = None if is_new else holder[keys[0]]
                value = self.declare(name, line, operand, current, (), is_data)
                if value is not current:
                    holder[keys[0]] = value
                return
            holder, keys = holder[keys[0]], keys[1:]
        if isinstance(holder, Table):
            holder = holder._matrix_for(keys[0])
        self.declare(name, line, operand, holder, keys, is_data)

    def declare(
        self,
        name: str,
        line: int,
        operand: object,
        holder: Any,
        keys: tuple[Any, ...],
        is_data: bool,
    ) -> Any:
        """Return the value of a whole variable, or write that of a part into its holder."""
        if isinstance(operand, Model):
            return put(self.submodel(name, line, operand, holder, keys, is_data), holder, keys)
        if not isinstance(state.run, Passes):
            statement = self.locate(name, line, operand, holder, keys, is_data)
            if not is_conditional():
                self._required += 1
            return self._declare(statement, operand, holder, keys)
        kinds = self.locate_kinds(name, line, operand, holder, keys, is_data)
        for statement in representatives(kinds):
            value = self._declare(statement, operand, holder, keys)
        return value

    def _declare(
        self, statement: Statement, operand: Any, holder: object, keys: tuple[Any, ...]
    ) -> Any:
        name = statement.variable.name
        reads_data = statement.reads_data and not self.source.redraws
        current = pick(holder, keys) if reads_data else None
        if keys:
            self.holders[name] = holder
        value = self.evaluate(statement, operand, current)
        is_observed = statement.role == OBSERVED or statement.is_held_out
        if is_observed and statement.given is None and not self.source.redraws:
            return current if keys or isinstance(current, Table | Factor) else value
        if statement.shape:  # The model may write into what it gets.
            value = value.copy()
        if not keys and (levels := self.layout.recoder.levels.get(name)):
            value = Factor(value, levels)
        elif not keys and isinstance(holder, Factor):
            value = Factor(value, holder.levels)
        if keys and type(value) is type(holder) is Traced and traced_mask() is not None:
            with self._arms.joined(statement, value, holder):
                return put(value, holder, keys)
        return put(value, holder, keys)

    def submodel(
        self, name: str, line: int, model: Model, holder: Any, keys: tuple[Any, ...], is_data: bool
    ) -> Any:
        return self.enter(model, name + "".join(f"[{subscript(key)}]" for key in keys) + ".")

    def locate(
        self,
        name: str,
        line: int,
        operand: object,
        holder: Any,
        keys: tuple[Any, ...],
        is_data: bool,
    ) -> Statement:
        """Return the layout's record of the statement that is being executed."""
        try:
            statements = self.layout.variables[name].statements
            statement = statements.singles.get(statement_key(keys)) or _skimmed(statements, keys)
        except LookupError:
            name += "".join(f"[{subscript(key)}]" for key in keys)
            raise changed(Location(self.scope.file, line), f"{name} is declared") from None
        if isinstance(operand, Recorded) != (statement.role == RECORDED):
            raise changed(Location(self.scope.file, line), f"{name} is random")
        return statement

    def locate_kinds(
        self,
        name: str,
        line: int,
        operand: object,
        holder: Any,
        keys: tuple[Any, ...],
        is_data: bool,
    ) -> Kinds:
        """Like `locate`, for all the statements that a line makes in a loop traced once."""
        try:
            statements = self.layout.variables[name].statements
            numbers = in_passes(pick(statements.owners, keys))
            kinds = statements.kinds(numbers.reshape(len(numbers), -1)[:, 0])
        except LookupError:
            raise changed(Location(self.scope.file, line), f"{name} is declared") from None
        if any(isinstance(operand, Recorded) != (x.first.role == RECORDED) for x, _ in kinds):
            raise changed(Location(self.scope.file, line), f"{name} is random")
        return kinds

    def observe(self, name: str | None, location: Location, operand: Any, value: object) -> None:
        prefix = self.scope.prefix
        name = prefix + name if name else self.unnamed(prefix, location)
        if type(value) is Masked and self._only_adds(name):
            self.factor(None, location, selected_logpdf(operand.logpdf, value).sum())
        elif is_conditional():
            self.observe_conditional(name, location, operand, value)
        else:
            self._calls[name] += 1
            statement = self.locate_call(name, location, operand, value, self._calls[name])
            if statement.size > 0:
                self._required += 1
            self.evaluate(statement, operand, value)

    def _only_adds(self, name: str) -> bool:
        """Tell whether all that matters of the calls of `observe` with this name is their sum."""
        variable = self.layout.variables.get(name)
        is_data = not variable or (variable.roles == {OBSERVED} and not self.source.redraws)
        return self.terms.only_adds and is_data

    def observe_conditional(self, name: str, location: Location, operand: Any, value: Any) -> None:
        """Execute `observe` under a traced test, or in a loop that is traced once."""
        variable, count = self.layout.variables.get(name), passes_here()
        if self._only_adds(name):
            shape, rows = np.shape(as_numbers(value)), Variable(name, location, operand)
            statement = Statement(rows, location, 0, shape, None, OBSERVED, None, True)
            statement.members = Alike(statement, *np.zeros((2, count), int)) if count else None
            return self._add(statement, operand, as_numbers(value))
        count, first = self.count_calls(name, "observe is called"), self._calls[name]
        self._calls[name] += count
        if not variable or self._calls[name] > len(variable.statements):
            cannot_follow("observe is called")
        for statement in representatives(variable.statements.kinds(first + np.arange(count))):
            self.evaluate(statement, operand, value)
        return None

    def count_calls(self, name: str, what: str) -> int:
        """Count the calls that a conditional line stands for.

        Calls are matched with statements by their order, so this refuses where that order is not
        known: under a test on a parameter, or where two lines of one loop share a name.
        """
        count = passes_here()
        is_in_doubt = traced_mask() is not None and not self.expects_all
        if is_in_doubt or count == 0 or (count and self._observing.get(name) is state.run):
            cannot_follow(what)
        self._observing[name] = state.run
        if count is None:
            return 1
        current_paths().numbered += 1
        return count

    def unnamed(self, prefix: str, location: Location) -> str:
        return self.layout.unnamed.get((prefix, location), "")

    def locate_call(
        self, name: str, location: Location, operand: Any, value: Any, number: int
    ) -> Statement:
        """Like `locate`, but an observation that adds no variable may come and go."""
        variable = self.layout.variables.get(name)
        statement = variable and variable.statements.get(number)
        shape = np.shape(as_numbers(value))
        if statement and statement.shape == shape:
            return statement
        variable = Variable(name or "obs", location, operand)
        return Statement(variable, location, len(self.values), shape, None, OBSERVED, None, True)

    def factor(self, name: str | None, location: Location, terms: Any) -> None:
        label = self.scope.prefix + (name or "factor")
        if (override := self.layout.overrides.get(label)) and override.held_out is not None:
            if is_conditional():
                cannot_follow("a factor that is held out is added")
            terms = np.where(override.held_out[self.next_cells(label, np.shape(terms))], 0.0, terms)
        self.terms.add_factor(terms, label, location, len(self.values))
        is_rejection = isinstance(terms, float) and terms == -math.inf
        if state.run and is_rejection and self.terms.only_adds and not self.source.redraws:
            state.run.paths.rejected = state.run.paths.mask

    def next_cells(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """Return the places of one call's entries among those of all the calls with its name."""
        start = self._entries[name]
        self._entries[name] += math.prod(shape)
        return np.arange(start, self._entries[name]).reshape(shape)

    def finish(self) -> None:
        """Make sure that no variable was left out."""
        count = 0
        if first := self._conditional.first:
            error = changed(first.location, f"{first.variable.name} or another is declared")
            is_miscounted, count = self._conditional.tally(self.values)
            if is_live(is_miscounted) or is_miscounted.any():
                self.miscount(is_miscounted, error)
        if self._required + count != self.layout.required:
            if not is_live(self.likelihood) and self.likelihood == -np.inf:
                raise Rejected
            others = self._conditional.statements()
            for variable in self.layout.variables.values():
                for statement in variable.statements.values():
                    is_required = statement.size or not variable.is_call
                    if is_required and statement not in self.values and statement not in others:
                        raise changed(statement.location, f"{statement.label()} is declared")
            line = self.scope.model._definition._function.__code__.co_firstlineno
            raise changed(Location(self.scope.file, line), "A variable is declared twice")

    def note_binding(self, model: Model, location: Location) -> None:
        """Hear that the running function has called a model function."""

    def note_use(self, model: Model) -> None:
        """Hear that such a model was run."""


def _skimmed(statements: Statements, keys: tuple[Any, ...]) -> Statement:
    """Find a statement that the survey did not meet by itself."""
    if not statements.skimmed:
        raise KeyError
    numbers = pick(statements.owners, keys)
    statement = statements[int(numbers.flat[0]) + 1]
    if statement.shape != numbers.shape:
        raise KeyError
    return statement
