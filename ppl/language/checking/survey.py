"""The run that finds a model's variables, and checks each statement against the rules."""

import re
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.errors import Location, calling_frame
from ppl.language.checking.expressions import ExpressionChecker
from ppl.language.checking.given_values import Givens
from ppl.language.checking.labelled_data import LabelledData, check_response
from ppl.language.checking.loop_limits import MAX_PARTS, MAX_STATEMENTS
from ppl.language.checking.roles import assign_roles, check_shape, hold_out
from ppl.language.checking.targets import Parts, check_blank, twice
from ppl.language.data.arrays import NotNumeric, as_numbers, untraced
from ppl.language.data.axes import Axes
from ppl.language.data.coding import Recoder
from ppl.language.data.columns import Column
from ppl.language.data.factors import Factor
from ppl.language.data.table import NUMBERS_ADVICE, BoundFrame, Table
from ppl.language.messages import fault, subscript
from ppl.language.model import Model
from ppl.language.running.holders import pick
from ppl.language.running.layout import (
    LATENT,
    OBSERVED,
    RECORDED,
    Layout,
    Statement,
    Variable,
    statement_key,
)
from ppl.language.running.run import ModelRun, Recorded
from ppl.language.running.sources import Choice
from ppl.language.running.terms import Suspect, Terms
from ppl.tracing import Traced
from ppl.tracing.control.loops.skimming import Skim
from ppl.tracing.runs import checked_by

#: Whether missing discrete values are latent, or in which variables they are.
Fills = bool | frozenset[str]


class Survey(ModelRun):
    """A plain run at a chosen point, which builds the layout that it follows.

    With `copies`, the function may write into its arguments. In the variables that `complete`
    names, NaN is not missing data.
    """

    source: Choice
    #: The `Skim` that ran it, whose hints serve later runs of the same model.
    skim: Skim
    is_survey = True

    def __init__(
        self, source: Choice, recoder: Recoder, copies: bool, complete: frozenset[str], fills: Fills
    ) -> None:
        self.suspects: list[Suspect] = []
        super().__init__(Layout(copies=copies, recoder=recoder), source, Terms(self.suspects))
        self.checker = ExpressionChecker()
        self._tracker = self.checker.tracker
        self.labelled_data = LabelledData(self._tracker)
        #: Each array of data by its label: the original, and what the function got.
        self.arrays: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self.missing: Counter[str] = Counter()
        self._complete_names, self._fills = complete, fills
        self._executed: Counter[bool] = Counter()
        self._claims: dict[str, Location] = {}
        self._parts: dict[str, Parts] = {}
        self._givens = Givens()
        self._unused: dict[int, tuple[Model, Location]] = {}
        self._locations: dict[tuple[str, int], Location] = {}

    def execute(self, model: Model) -> Any:
        with checked_by(self.checker):
            return super().execute(model)

    def assign(self, name: str, line: int, operand: Any, current: Any) -> Any:
        if name not in self.scope.model._arguments:  # Only a survey checks what it overwrites.
            current = calling_frame().f_locals.get(name)
        return super().assign(name, line, operand, current)

    def enter(self, model: Model, prefix: str) -> Any:
        self.note_use(model)
        if not prefix:
            self._model, self.layout.overrides = model, model._overrides
        self._givens.add(model._givens, prefix)
        return super().enter(model, prefix)

    def argument(self, value: object, label: str, axes: Axes) -> Any:
        if isinstance(value, BoundFrame):
            self.labelled_data.add_frame(value, label)
        own = self._tracker.of(value)  # Its axes in the outer model, if this is a submodel.
        result = super().argument(value, label, axes)
        return self._tracker.put(result, own) if own and not axes else result

    def labelled(self, value: object, label: str, axes: Axes) -> Any:
        result = super().labelled(value, label, axes)
        # A submodel's arrays may depend on parameters, so only its factors are data for certain.
        is_outermost = re.split(r"[.\[]", label)[0] in self._model._arguments
        if isinstance(value, Factor):
            self.labelled_data.add(Factor(value.raw, result.levels), label, axes)
        elif is_outermost and not isinstance(value, Traced):
            self.labelled_data.add(value, label, axes)
        return self._tracker.put(result, axes)

    def declare(
        self,
        name: str,
        line: int,
        operand: object,
        holder: Any,
        keys: tuple[Any, ...],
        is_data: bool,
    ) -> Any:
        value = super().declare(name, line, operand, holder, keys, is_data)
        is_whole = not keys and not isinstance(operand, Model)
        return self._tracker.put(value, self.layout.variables[name].axes) if is_whole else value

    def lend(self, array: Any, label: str) -> Any:
        array = untraced(array)
        if not array.ndim:
            return array
        self.arrays[label] = array, super().lend(array, label)
        return self.arrays[label][1]

    def note_binding(self, model: Model, location: Location) -> None:
        self._unused[id(model._arguments)] = model, location

    def note_use(self, model: Model) -> None:
        self._unused.pop(id(model._arguments), None)

    def submodel(
        self, name: str, line: int, model: Model, holder: Any, keys: tuple[Any, ...], is_data: bool
    ) -> Any:
        location = self._location(line)
        label = name + "".join(f"[{subscript(key)}]" for key in keys)
        self._claim(label, location)
        if is_data:
            problem = f"{label} holds data, which the result of {model._name} would discard."
            raise fault(location, problem, f"Pass it in instead: a = ~{model._name}({label}).")
        check_blank(label, location, holder, keys, self.checker)
        return super().submodel(name, line, model, holder, keys, is_data)

    def locate(
        self, name: str, line: int, operand: Any, holder: Any, keys: tuple[Any, ...], is_data: bool
    ) -> Statement:
        location = self._location(line)
        self._count(location, is_part=bool(keys))
        is_random = not isinstance(operand, Recorded)
        is_data = is_data and is_random
        parts = self._parts.get(name)
        if parts is None or not keys:
            self._claim(name, location)
            new = Variable(name, location, operand if is_random else None)
            arguments, own_name = self.scope.model._arguments, name.removeprefix(self.scope.prefix)
            new.is_open = own_name in arguments and arguments[own_name] is None
            self.layout.variables[name] = new
        variable = self.layout.variables[name]
        if is_random != (variable.distribution is not None):
            raise twice(name, variable.location, location)
        if is_random:
            own_shape = operand.batch_shape + operand.event_shape
        else:
            own_shape = np.shape(_numbers(operand.value, name, location))
        statement = Statement(variable, location, len(self.values), own_shape, reads_data=is_data)
        if is_data and isinstance(holder, Table):
            holder = holder.values if isinstance(holder.values, Factor) else holder
        if is_data and isinstance(response := holder, Factor):
            holder = response.raw
            if not variable.statements:
                check_response(response, operand, location)
        if keys:
            parts = parts or self._parts.setdefault(name, Parts(statement, holder, keys))
            parts.claim(statement, holder, keys)
        if is_random and not is_data:
            check_blank(statement, location, holder, keys, self.checker)
        data: Any = _numbers(pick(holder, keys), name, location) if is_data else None
        if not variable.statements:
            self._find_axes(variable, operand, holder if keys or is_data else None, bool(keys))
        if not keys:
            shape = self._givens.shape_of(name, np.shape(data) if is_data else own_shape)
            variable.shape = statement.shape = shape
        variable.statements[statement_key(keys)] = statement
        if is_random:
            self._settle(statement, operand, data)
            self._find_origin(statement, holder)
        else:
            statement.role = RECORDED
            variable.roles.add(RECORDED)
            if own_shape != statement.shape:
                problem = f"{statement.label()} has shape {statement.shape}, not {own_shape}."
                raise fault(location, problem, "Record a value of the shape of its target.")
        is_observed = statement.role == OBSERVED or statement.is_held_out
        if parts and (not is_observed or statement.given is not None):
            parts.check_holds(statement, operand, holder)
        return statement

    def unnamed(self, prefix: str, location: Location) -> str:
        unnamed = self.layout.unnamed
        if (prefix, location) not in unnamed:
            number = 1 + sum(scope == prefix for scope, _ in unnamed)
            unnamed[prefix, location] = prefix + ("obs" if number == 1 else f"obs_{number}")
        return unnamed[prefix, location]

    def locate_call(
        self, name: str, location: Location, operand: Any, value: object, number: int
    ) -> Statement:
        self._count(location)
        variable = self.layout.variables.get(name)
        if variable is None or not variable.is_call or variable.location != location:
            self._claim(name, location)
            variable = self.layout.variables[name] = Variable(name, location, operand, is_call=True)
        self._givens.require_none(name)
        if not variable.statements:
            self._find_axes(variable, operand, value, False)
            if isinstance(value, Factor):
                check_response(value, operand, location)
        data = _numbers(value, name, location)
        statement = Statement(variable, location, len(self.values), np.shape(data), reads_data=True)
        variable.statements[number] = statement
        self._settle(statement, operand, data)
        self._find_origin(statement, value)
        return statement

    def factor(self, name: str | None, location: Location, terms: Any) -> None:
        self._count(location)
        label = self.scope.prefix + (name or "factor")
        if name and self._claims.get(label) != location:
            self._claim(label, location)
        self.layout.factors[location] = label
        super().factor(name, location, terms)

    def finish(self) -> None:
        """Check what only the whole run shows, and complete the layout."""
        layout = self.layout
        for model, location in self._unused.values():
            problem = f"The model {model._name} is made here, but its statements never run."
            raise fault(location, problem, f"Use it as a submodel: a = ~{model._name}(...).")
        self._givens.require_variables(layout.variables.values())
        indexes = self._model._rows()
        for variable in layout.variables.values():
            if variable.is_call:
                variable.join_calls()
            if len(variable.axes) != len(variable.shape):
                variable.axes = ()
            self._complete_variable(variable)
            self.labelled_data.label_rows(variable, indexes)
        for label, (original, copy) in self.arrays.items():
            if copy is not original and copy.tobytes() != original.tobytes():
                layout.written.add(label)
        layout.required = self._required
        layout.coding = partial(self.labelled_data.coding, layout)
        layout.axes = self.labelled_data.alignment.axes
        layout.recoder.read |= {
            k for k, x in self.labelled_data.factors.items() if x.levels.is_read
        }
        layout.place()
        layout.point = layout.flatten(self.source.coordinates)

    def _complete_variable(self, variable: Variable) -> None:
        value = np.asarray(self.value_of(variable))
        distribution = variable.distribution
        if distribution is None:
            variable.dtype = value.dtype
        else:
            variable.dtype = np.dtype(np.int64 if distribution.support.discrete else np.float64)
        variable.value = variable.data = variable.typed(value)[()]
        if variable.name not in self._parts and variable.roles <= {OBSERVED, RECORDED}:
            return
        roles = variable.entry_roles()
        if variable.name in self._parts:
            blank = (roles < 0) & np.isnan(value)
            variable.blank = blank.ravel() if blank.any() else None
        if variable.has_data and np.any(roles == LATENT):
            variable.data = np.where(roles == LATENT, np.nan, value)[()]
        self._givens.require_entries(variable.name, roles)

    def _find_axes(self, variable: Variable, operand: Any, data: Any, by_parts: bool) -> None:
        """Find a variable's axes at its first statement, and match what is given for it to them."""
        if by_parts or isinstance(operand, Recorded):
            variable.axes = self._tracker.of(data if by_parts else operand.value)
        else:
            self.labelled_data.find_axes(variable, operand, data)

        def coded(given: Factor) -> Any:
            if (own := self.labelled_data.factors.get(variable.name)) is not None:
                self.layout.recoder.levels.setdefault(variable.name, own.levels)
            factor = self.argument(given, variable.name, ())
            check_response(factor, operand, variable.location)
            return factor.codes

        givens = self._givens.by_name.get(variable.name, []) if variable.distribution else []
        is_data = variable.is_open or data is not None
        givens[:] = [
            self.labelled_data.matched(given, variable, is_data, coded) for given in givens
        ]

    def _find_origin(self, statement: Statement, holder: object) -> None:
        """Note whether an observation was computed by the model, or is data that was passed in."""
        if statement.reads_data and len((variable := statement.variable).statements) == 1:
            array = holder.base if isinstance(holder, Column) else holder
            variable.is_computed = all(array is not lent for _, lent in self.arrays.values())

    def _settle(self, statement: Statement, distribution: Distribution, data: Any) -> int:
        """Check a random statement's shape, give its entries values and roles, and count gaps."""
        variable = statement.variable
        if distribution.batch_shape + distribution.event_shape not in ((), statement.shape):
            check_shape(statement.label(), statement.location, distribution, statement.shape)
        fixed = self._givens.attach(statement, distribution)
        missing, override = 0, self.layout.overrides.get(variable.name)
        cells = statement.cells
        if override and cells is None:
            cells = self.next_cells(variable.name, statement.shape)
        if override and override.values is not None:
            statement.given, statement.covered = override.values[cells], np.ones_like(cells, bool)
            fixed = ~statement.covered if fixed is None else fixed
        if variable.name in self._complete_names:
            statement.role = OBSERVED
        else:
            fills = self._fills if isinstance(self._fills, bool) else variable.name in self._fills
            missing = assign_roles(statement, distribution, data, fixed, fills)
        variable.has_data |= missing > 0 or statement.role == OBSERVED
        if override and override.held_out is not None and override.held_out[cells].any():
            hold_out(statement, distribution, override.held_out[cells])
        if missing:
            self.missing[variable.name] += missing
        if statement.roles is None:
            variable.roles.add(statement.role)
        else:
            variable.roles.update(np.unique(statement.roles).tolist())
        variable.has_data |= OBSERVED in variable.roles
        return missing

    def _count(self, location: Location, is_part: bool = False, times: int = 1) -> None:
        self._executed[is_part] += times
        if self._executed[is_part] > (limit := MAX_PARTS if is_part else MAX_STATEMENTS):
            raise fault(
                location,
                f"One run of the model has executed over {limit:,} statements, the limit.",
                "Look for a loop that never ends, or declare a whole array in one statement.",
            )

    def _claim(self, name: str, location: Location) -> None:
        if name in self._claims:
            raise twice(name, self._claims[name], location)
        self._claims[name] = location

    def _location(self, line: int) -> Location:
        key = self.scope.file, line
        return self._locations.get(key) or self._locations.setdefault(key, Location(*key))


def _numbers(value: Any, name: str, location: Location) -> Any:
    try:
        return as_numbers(value)
    except NotNumeric as error:
        raise fault(location, error.describe(name), NUMBERS_ADVICE) from None
