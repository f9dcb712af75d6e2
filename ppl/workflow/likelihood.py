"""`pointwise_loglikelihood`: the terms of the likelihood, kept apart."""

import numpy as np

from ppl.errors import user_location, warn
from ppl.language.checking.model_warnings import warn_of_gaps_without_formula
from ppl.language.messages import fault, quote
from ppl.language.model import Model, require_model
from ppl.language.running.layout import LATENT, OBSERVED, Variable
from ppl.language.running.terms import marginal
from ppl.traces import Trace
from ppl.workflow.constants import constant_data
from ppl.workflow.fit import Axes, Fit, Group
from ppl.workflow.matching import Match
from ppl.workflow.naming import axes_of, event_axes
from ppl.workflow.row_integers import RowIntegers
from ppl.workflow.scoring import Key, Scorer, Split

_UNSEEN = "A group that the fit did not see has no draws, and so no likelihood."


def pointwise_loglikelihood(m: Model, trace: Trace) -> Trace:
    """Return a copy of the trace with `log_likelihood`, `log_prior` and `constant_data`.

    The first has an entry for each observed batch element, with loops assembled and missing entries
    dropped, and the terms of each named factor. `m` may hold other data than was fitted.
    Discrete latents that belong to a row are summed out.
    """
    scores = Scores(require_model(m), Fit(trace), (OBSERVED, LATENT))
    groups = {"log_likelihood": scores.group(OBSERVED), "log_prior": scores.group(LATENT)}
    constants = constant_data(m, scores.layout, scores.axes)
    return scores.fit.with_groups(groups | {"constant_data": scores.fit.constants() | constants})


class Scores:
    """The terms of a model at the draws of a fit, for the entries that have these `roles`.

    With `held_out`, a lone vector is scored by entry, given the entries that it does not mark.
    """

    def __init__(
        self,
        model: Model,
        fit: Fit,
        roles: tuple[int, ...] = (OBSERVED,),
        held_out: Split | None = None,
    ) -> None:
        match = Match(model, fit, _UNSEEN)
        self.model, self.fit, self.layout = model, fit, match.layout
        # New rows have integers of their own, which need no draws if they are summed out.
        new = [v for v in self.layout.having(LATENT) if _is_resized_integer(v, fit)]
        stand_ins = {
            v.name: v.typed(np.resize(fit.draws(v.name), (fit.count, *v.shape))) for v in new
        }
        self.rows = match.latents(stand_ins)
        self.integers = RowIntegers(model, self.layout, self.rows)
        for variable in new:
            if variable.name in self.integers.relied_on:
                match.latent(variable, "Its draws are needed, as it belongs to no single row.")
        vectors = [] if held_out is None else filter(_can_split, self.layout.having(OBSERVED))
        self.split = {
            v.name: (held_out or {}).get(v.name, np.zeros(v.shape, bool)) for v in vectors
        }
        scorer = Scorer(model, self.layout, self.rows, fit.count, roles, self.split)
        self.terms = {key: x for key, x in scorer().items() if key[1] not in stand_ins}
        self.run = scorer.run
        self.observed = {name: x for (role, name), x in self.terms.items() if role == OBSERVED}
        self._check()
        self.axes = axes_of(model, self.layout, fit)

    def group(self, role: int) -> Group:
        """Return the terms of one role with their axes. Imputed data is no part of the prior."""
        return {
            name: (
                self.summed(name).reshape(terms.shape) if role == OBSERVED else terms,
                self.axes_of((role, name)),
            )
            for (own, name), terms in self.terms.items()
            if own == role and (role == OBSERVED or not self.layout.variables[name].has_data)
        }

    def summed(self, name: str, apart: np.ndarray | None = None) -> np.ndarray:
        """Return the flat terms of an observation, with the integers of each row summed out."""
        terms = self.observed[name].reshape(self.fit.count, -1)
        return terms if name in self.split else self.integers.summed(name, terms, apart)

    def axes_of(self, key: Key) -> Axes:
        name, run = key[1], self.run
        if name in run.factors:
            sizes = enumerate(self.terms[key].shape[1:])
            return {f"{name}_dim_{axis}": np.arange(size) for axis, size in sizes}
        variable = self.layout.variables[name]
        axes = event_axes(variable, run.cells[key], run.terms.events[key], self.axes[name])
        return self.fit.named_as_in("observed_data", name, axes)

    def _check(self) -> None:
        model, layout = self.model, self.layout
        if self.run.unnamed_factors:
            lines = "\n".join(map(quote, self.run.unnamed_factors))
            warn(
                f"The pointwise log likelihood leaves out a factor that has no name:\n{lines}\n"
                'If it is the likelihood of data, write factor(terms, name="...").'
            )
        warn_of_gaps_without_formula(
            layout, "Each such row is scored with its imputed values in it"
        )
        if not self.observed:
            raise fault(
                user_location(),
                f"The model {model._name} observes nothing, so it has no pointwise log likelihood.",
                "Call it with its data, or give its factor a name.",
            )
        unknown = [v for v in layout.having(LATENT) if v.name not in self.rows]
        if unknown and any(np.isnan(terms[0]).any() for terms in self.observed.values()):
            raise fault(
                unknown[0].location,
                f"{unknown[0].first(LATENT)} is missing and the likelihood depends on it, but the "
                "trace has no draws of it.",
                f"Pass the data that was fitted, and include {unknown[0].name!r} in keep=.",
            )


def _can_split(variable: Variable) -> bool:
    """Tell whether a variable is one vector, with a formula for the density of some entries."""
    if variable.distribution is None or not variable.is_one_vector:
        return False
    everything = np.ones(variable.shape, bool)
    return marginal(variable.distribution, variable.value, everything) is not None


def _is_resized_integer(variable: Variable, fit: Fit) -> bool:
    is_discrete = variable.dtype.kind == "i" and not variable.has_data
    return is_discrete and variable.name in fit and fit.shape_of(variable.name) != variable.shape
