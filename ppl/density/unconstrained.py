"""The log density on a flat vector of unconstrained numbers, which is what samplers see."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ppl.backends import prepare
from ppl.density.constrained import rejecting_nan
from ppl.errors import Location, ModelError, user_location
from ppl.language.diagnosis import explain
from ppl.language.failures import blame, is_numerical
from ppl.language.layout import LATENT, RECORDED, Variable
from ppl.language.messages import brief, fault, quote
from ppl.language.model import Model
from ppl.language.run import Run
from ppl.language.sources import NEAR_ORIGIN, Choice, Unconstrained, Values
from ppl.language.terms import Suspect, Terms
from ppl.language.varinfo import VarInfo

_START_ATTEMPTS = 50


class LogDensity:
    """A snapshot of a model's log density on unconstrained space, Jacobian included.

    It is -inf wherever the model has no density. `ad` chooses how it is differentiated.
    """

    def __init__(self, model: Model, ad: Any = "auto") -> None:
        self._model = model
        self._varinfo = VarInfo(model, seed=0)
        self._layout = layout = self._varinfo._layout
        for variable in layout.having(LATENT):
            _require_continuous(variable)
        self.dim = len(layout.point)
        if not self.dim:
            code = model._definition._function.__code__
            raise fault(
                Location(code.co_filename, code.co_firstlineno),
                f"The model {model._name} has nothing to sample: it has no latent variable.",
                "Declare one with x = ~D, where x is not an argument or is passed as None.",
            )
        self._outputs = layout.having(LATENT, RECORDED)
        self._prepared = prepare(ad, self._evaluate, layout.point)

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
        source = Unconstrained(x)
        run = Run(self._layout, source)
        try:
            run.execute(self._model)
        except Exception as error:
            if not is_numerical(error):
                raise
            return -np.inf, [np.full(variable.shape, np.nan) for variable in self._outputs]
        with np.errstate(all="ignore"):
            density = rejecting_nan(run.prior + run.likelihood + source.log_jacobian())
        return density, [run.value_of(variable) for variable in self._outputs]

    def _draws(self, xs: np.ndarray) -> dict[str, np.ndarray]:
        """Map (n, dim) points to latents, completed data and deterministics, each (n, *shape)."""
        arrays = zip(self._outputs, self._prepared.outputs(xs), strict=True)
        return {v.name: v.typed(np.reshape(a, (len(xs), *v.shape))) for v, a in arrays}

    def _observed(self) -> dict[str, np.ndarray]:
        """Return the observations by name, with NaN where they are missing.

        One that changes with the parameters, such as a residual, is not data and is not listed.
        """
        variables = [v for v in self._layout.variables.values() if v.has_data]
        if any(variable.is_computed for variable in variables):
            nearby = self._layout.point + np.random.default_rng(0).normal(0, 0.01, self.dim)
            run = Run(self._layout, Unconstrained(nearby))
            run.execute(self._model)
            variables = [v for v in variables if not v.is_computed or _is_unmoved(v, run)]
        return {variable.name: np.asarray(variable.data) for variable in variables}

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

    def _choose(self, given: Values, rng: np.random.Generator) -> np.ndarray:
        source = Choice(rng, NEAR_ORIGIN, given)
        try:
            Run(self._layout, source).execute(self._model)
        except Exception as error:
            if not is_numerical(error):
                raise
            return np.full(self.dim, np.nan)  # The model has no density at these values.
        return self._layout.flatten(source.coordinates)

    def _explain(self, x: np.ndarray) -> str:
        """Say why the density or its gradient is not finite at `x`."""
        suspects: list[Suspect] = []
        try:
            Run(self._layout, Unconstrained(x), Terms(suspects)).execute(self._model)
        except Exception as error:
            entry = blame(error, self._model)
            if entry is None or not is_numerical(error):
                raise
            location = Location(entry.tb_frame.f_code.co_filename, entry.tb_lineno)
            return f"The log density cannot be computed: {error}\n{quote(location)}"
        if suspects:
            return explain(suspects)
        gradient = self._prepared(x)[1]
        for variable in self._layout.having(LATENT):
            if not np.isfinite(gradient[variable.span]).all():
                return (
                    f"The log density is finite, but its gradient with respect to {variable.name} "
                    f"is not: {brief(gradient[variable.span])}.\n{quote(variable.location)}\n"
                    f"Look for a square root, norm or power at 0 among the uses of {variable.name}."
                )
        return "The log density and its gradient are finite at this point."

    def _vector(self, x: Any) -> np.ndarray:
        if isinstance(x, Mapping) or np.shape(x) != (self.dim,):
            problem = f"Expected a flat vector of shape ({self.dim},), but got {brief(x)}."
            raise fault(user_location(), problem, "unconstrain(values) makes one from a dict.")
        return np.array(x, dtype=float)


def _is_unmoved(variable: Variable, run: Run) -> bool:
    if any(statement not in run.values for statement in variable.statements.values()):
        return False
    return bool(np.all((run.value_of(variable) == variable.data) | np.isnan(variable.data)))


def _require_continuous(variable: Variable) -> None:
    for statement in variable.statements.values():
        is_latent = statement.role == LATENT or np.any(statement.roles == LATENT)
        if is_latent and not statement.size and not statement.unconstrained_shape:
            raise fault(
                statement.location,
                f"{statement.label()} is a discrete latent variable, or has point masses, "
                "so it has no gradient.",
                "Sum it out with Mixture or factor(logsumexp(...)), or give it a value: as an "
                f"argument, or with condition({variable.name}=...) or fix({variable.name}=...).",
            )
