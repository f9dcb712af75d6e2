"""A survey that takes the later passes of a long loop together, and checks them as arrays.

It has no error messages of its own. If it finds anything wrong, the passes are run one by one, and
the ordinary survey reports the fault.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.errors import Location
from ppl.language.checking.survey import Survey
from ppl.language.data.arrays import as_numbers
from ppl.language.data.table import Table
from ppl.language.running.alike import Kinds
from ppl.language.running.conditional import (
    MOST_KINDS,
    cannot_follow,
    in_passes,
    representatives,
    tabled,
)
from ppl.language.running.holders import pick
from ppl.language.running.layout import LATENT, RECORDED, Statement, Variable
from ppl.language.running.run import Recorded
from ppl.tracing import Traced
from ppl.tracing.array import is_live, plain_of
from ppl.tracing.control.effects import stop_skimming_if, traced_mask
from ppl.tracing.control.loops.passes import is_table
from ppl.tracing.control.loops.skimming import follow_integers


class SkimmedSurvey(Survey):
    def evaluate(self, statement: Statement, operand: Any, data: Any) -> Any:
        if statement.role == LATENT and not statement.size:
            follow_integers()
        return super().evaluate(statement, operand, data)

    def locate_kinds(
        self, name: str, line: int, operand: Any, holder: Any, keys: tuple[Any, ...], is_data: bool
    ) -> Kinds:
        variable, location = self._continued(name), self._location(line)
        is_random = not isinstance(operand, Recorded)
        if not (keys and name in self._parts and is_random == bool(variable.distribution)):
            cannot_follow(f"{name} is declared")
        cells = self._parts[name].claim_rows(holder, keys, location.line)
        whole = Statement(variable, location, len(self.values), cells.shape, cells)
        whole.reads_data = is_data and is_random
        self._count(location, is_part=True, times=len(cells))
        self._required += len(cells)
        if not is_random:
            first = Statement(variable, location, whole.order, cells.shape[1:], cells[0], RECORDED)
            alike = variable.statements.add_alike(first, len(cells), cells, None)
            return [(alike, np.ones(len(cells), bool))]
        current = as_numbers(pick(holder.values if isinstance(holder, Table) else holder, keys))
        if is_data:
            return list(self._kinds(whole, operand, self._data(whole, current)))
        array = holder.cells()[2] if type(holder) is Traced else holder
        if not self.checker.is_unwritten(array, (np.unravel_index(cells, variable.shape),)):
            cannot_follow(f"{name} is written")
        stop_skimming_if((current != 0) & (current == current))
        return list(self._kinds(whole, operand, None))

    def _continued(self, name: str) -> Variable:
        """Return a variable that the first passes have begun."""
        variable = self.layout.variables.get(name)
        is_changed = name in self.layout.overrides or name in self._complete_names
        if variable is None or is_changed or traced_mask() is not None:
            cannot_follow(f"{name} is declared")
        return variable

    def _data(self, whole: Statement, current: Any) -> np.ndarray:
        if is_table(current) or not is_live(current):
            return in_passes(current)
        # The loop fills its gaps, so what a pass finds there is known only afterwards.
        data = self.arrays[whole.variable.name][0].ravel()[whole.cells]
        stop_skimming_if(np.isnan(current) != tabled(np.isnan(data)))
        return data

    def _kinds(self, whole: Statement, distribution: Distribution, data: Any) -> Iterator[Any]:
        """Sort the passes by their gaps and given values, and settle one statement of each sort."""
        variable, count = whole.variable, whole.shape[0]
        fixed = self._givens.attach(whole, distribution)
        marks = [data != data] if whole.reads_data else []
        if whole.given is not None:
            marks += [np.isnan(whole.given), whole.covered, fixed]
        patterns = np.hstack([np.zeros((count, 0), bool), *(x.reshape(count, -1) for x in marks)])
        left = np.ones(count, bool)
        for _ in range(MOST_KINDS):
            row = left.argmax()
            own = (patterns == patterns[row]).all(axis=1)
            left &= ~own
            first = Statement(variable, whole.location, whole.order, whole.shape[1:])
            first.cells, first.reads_data = whole.cells[row], whole.reads_data
            missing = self._settle(first, distribution, data[row] if first.reads_data else None)
            if missing:
                self.missing[variable.name] += missing * (int(own.sum()) - 1)
            given = None if first.given is None else whole.given[own]
            yield variable.statements.add_alike(first, own.sum(), whole.cells[own], given), own
            if not left.any():
                return
        cannot_follow("many kinds of statement are declared")

    def observe_conditional(self, name: str, location: Location, operand: Any, value: Any) -> None:
        variable, count = self._continued(name), self.count_calls(name, "observe is called")
        if variable.location != location:
            cannot_follow(f"{name} is declared again")
        self._count(location, times=count)
        self._calls[name] += count
        data = plain_of(as_numbers(value))
        stop_skimming_if(data != data)
        first = Statement(variable, location, len(self.values), np.shape(data), reads_data=True)
        self._settle(first, operand, np.zeros(first.shape))
        alike = variable.statements.add_alike(first, count, None, None)
        for statement in representatives([(alike, np.ones(count, bool))]):
            self.evaluate(statement, operand, value)
