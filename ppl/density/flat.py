"""What every density of a model on a flat vector has: its runs, its draws and its faults."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ppl.density.angles import Winding, angle_positions
from ppl.errors import Location
from ppl.language.checking.diagnosis import explain
from ppl.language.checking.exceptions import blame, is_numerical
from ppl.language.messages import brief, fault, quote
from ppl.language.model import Model
from ppl.language.running.layout import LATENT, RECORDED, Variable
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import Unconstrained
from ppl.language.running.terms import Suspect, Terms
from ppl.language.varinfo import VarInfo
from ppl.tracing.array import Numbers


class FlatDensity:
    """A model's log density on vectors of length `dim`, Jacobian included."""

    dim: int

    def __init__(self, model: Model, varinfo: VarInfo) -> None:
        self._model, self._varinfo, self._layout = model, varinfo, varinfo._layout
        if not self._layout.having(LATENT):
            code = model._definition._function.__code__
            raise fault(
                Location(code.co_filename, code.co_firstlineno),
                f"The model {model._name} has nothing to sample: it has no latent variable.",
                "Declare one with x = ~D, where x is not an argument or is passed as None.",
            )
        self._outputs = self._layout.having(LATENT, RECORDED)
        self._angles = Winding(np.zeros(0, int))

    def _source(self, x: Any) -> Unconstrained:
        """Return what gives a run the values at a point, whose angles are as in `LogDensity`."""
        raise NotImplementedError

    def _wind(self, example: np.ndarray) -> None:
        """Let angles cross their seam. The model must run at `example`."""
        self._angles = Winding(angle_positions(self._model, self._layout, self._source(example)))

    def _read(self, x: Any) -> Unconstrained:
        """Return what gives a run the values at one of this density's own points."""
        return self._angles.read(self._source, x)

    def _evaluate(self, x: Any) -> tuple[Numbers, list[Numbers]]:
        """Return the log density and the variables for the trace, by running the model."""
        raise NotImplementedError

    def _map(self, xs: np.ndarray) -> list[np.ndarray]:
        """Return the variables for the trace at each row."""
        raise NotImplementedError

    def _other_points(self) -> Iterable[np.ndarray]:
        """Return points besides the one at which the model was discovered."""
        raise NotImplementedError

    def _beside(self, x: np.ndarray, direction: np.ndarray) -> list[np.ndarray]:
        """Return points that a fit at `x` might try next."""
        return [x - direction, x + 2 * direction]

    def _total(self, run: ModelRun, source: Unconstrained) -> Any:
        """Return the sum of the terms that count. Point estimates leave some out."""
        return run.prior + run.likelihood + source.log_jacobian()

    def _draws(self, xs: np.ndarray) -> dict[str, np.ndarray]:
        """Map (n, dim) points to latents, completed data and deterministics, each (n, *shape)."""
        arrays = zip(self._outputs, self._map(xs), strict=True)
        return {v.name: v.typed(np.reshape(a, (len(xs), *v.shape))) for v, a in arrays}

    def _observed(self) -> dict[str, np.ndarray]:
        """Return the observations by name, with NaN where they are missing.

        One that changes with the parameters, such as a residual, is not data and is not listed.
        """
        variables = [v for v in self._layout.variables.values() if v.has_data]
        for point in self._other_points() if any(v.is_computed for v in variables) else ():
            run = ModelRun(self._layout, self._read(point))
            run.execute(self._model)
            variables = [v for v in variables if not v.is_computed or _is_unmoved(v, run)]
        return {variable.name: np.asarray(variable.data) for variable in variables}

    def _diagnose(self, x: np.ndarray, gradient_at: Callable[[np.ndarray], Any]) -> str:
        """Say why the density or its gradient is not finite at `x`."""
        suspects: list[Suspect] = []
        try:
            ModelRun(self._layout, self._read(x), Terms(suspects)).execute(self._model)
        except Exception as error:
            entry = blame(error, self._model)
            if entry is None or not is_numerical(error):
                raise
            location = Location(entry.tb_frame.f_code.co_filename, entry.tb_lineno)
            return f"The log density cannot be computed: {error}\n{quote(location)}"
        if suspects:
            return explain(suspects)
        gradient = gradient_at(x)
        for variable in self._layout.having(LATENT):
            if variable.span and not np.isfinite(gradient[variable.span]).all():
                return (
                    f"The log density is finite, but its gradient with respect to {variable.name} "
                    f"is not: {brief(gradient[variable.span])}.\n{quote(variable.location)}\n"
                    f"Look for a square root, norm or power at 0 among the uses of {variable.name}."
                )
        return "The log density and its gradient are finite at this point."


def _is_unmoved(variable: Variable, run: ModelRun) -> bool:
    if any(statement not in run.values for statement in variable.statements.values()):
        return False
    return bool(np.all((run.value_of(variable) == variable.data) | np.isnan(variable.data)))
