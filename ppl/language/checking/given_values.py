"""What `condition` and `fix` give to the variables that one survey meets."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from distributions import Distribution
from ppl.language.data.given import Given, Overlay
from ppl.language.messages import fault
from ppl.language.running.layout import Shape, Statement, Variable


class Givens:
    def __init__(self) -> None:
        #: For each variable that has any, its values from the earliest to the latest.
        self.by_name: dict[str, list[Given]] = defaultdict(list)
        self._overlays: dict[str, Overlay] = {}

    def add(self, givens: tuple[Given, ...], prefix: str) -> None:
        for given in reversed(givens):  # Those of outer models come later, and so win.
            name = prefix + given.name
            self.by_name[name].insert(0, given._replace(key=prefix + given.key, name=name))

    def shape_of(self, name: str, default: Shape) -> Shape:
        """Return the shape of the value on which a whole variable is conditioned, if it is."""
        wholes = [g for g in self.by_name.get(name, ()) if not g.part and not g.fixed]
        return np.shape(wholes[-1].value) if wholes else default

    def attach(self, statement: Statement, distribution: Distribution) -> np.ndarray | None:
        """Give a statement its values, if it has any; return the mask of the fixed entries."""
        variable, cells = statement.variable, statement.cells
        if variable.name not in self.by_name:
            return None
        if variable.name not in self._overlays:
            self._overlays[variable.name] = Overlay.of(self.by_name[variable.name], variable.shape)
        values, covered, fixed = (
            array[()] if cells is None else array.reshape(-1)[cells]
            for array in self._overlays[variable.name]
        )
        if np.any(covered):
            whole = distribution.support.discrete and np.all(values == np.floor(values))
            statement.given = values.astype(np.int64 if whole else np.float64)
            statement.covered = covered
        return fixed

    def require_none(self, name: str) -> None:
        for given in self.by_name.get(name, ()):
            problem = f"{name} comes of observe, so it cannot be given another value."
            raise fault(given.location, problem, "Call the model with other data.")

    def require_variables(self, variables: Iterable[Variable]) -> None:
        for name in self.by_name.keys() - self._overlays.keys():
            given = self.by_name[name][0]
            names = ", ".join(v.name for v in variables if v.distribution)
            problem = f"{given.key!r} names no random variable of the model."
            raise fault(given.location, problem, f"Its variables are: {names}.")

    def require_entries(self, name: str, roles: np.ndarray) -> None:
        for given in self.by_name.get(name, ()):
            if np.all(roles[given.part] < 0):
                problem = f"{given.key} matches nothing: no statement declares it."
                raise fault(given.location, problem, "Name an entry that a ~ statement declares.")
