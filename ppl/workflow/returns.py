"""`returned`: what a model's function returns, at each draw."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.errors import user_location
from ppl.language.data.arrays import NotNumeric, as_numbers, snapshot
from ppl.language.messages import fault
from ppl.language.model import Model, require_model
from ppl.language.running.layout import LATENT
from ppl.language.running.sources import Values
from ppl.language.running.terms import Terms
from ppl.traces import Trace
from ppl.workflow.evaluation import DrawRun, evaluator
from ppl.workflow.fit import Fit
from ppl.workflow.matching import Match

_UNSEEN = "A group that the fit did not see has no draws: use predict, with extend=."


def returned(m: Model, trace: Trace) -> Any:
    """Return what the model's function returns, as arrays that lead with (chain, draw).

    A tuple or dict of values gives a tuple or dict of such arrays.
    """
    m, fit = require_model(m), Fit(trace)
    match = Match(m, fit, _UNSEEN)
    layout, rows = match.layout, match.latents()
    outlines: list[Any] = []

    def leaves(values: dict[str, Any]) -> list[Any]:
        found: list[Any] = []

        def note(leaf: Any) -> str:
            found.append(_as_array(leaf))
            return str(np.shape(found[-1]))

        outline = _mapped(note, DrawRun(layout, Values(layout, values), _NoTerms()).execute(m))
        outlines.extend([] if outlines else [outline])
        if outline != outlines[0]:
            problem = f"{m._name} returns shapes {outlines[0]} at one draw, {outline} at another."
            raise fault(user_location(), problem, "Return arrays of the same shapes at every draw.")
        return found

    results = evaluator(leaves, rows, fit.count)()
    if outlines[0] is None:
        problem = f"The model {m._name} returns nothing."
        raise fault(user_location(), problem, "End its function with a return statement.")
    for variable in layout.having(LATENT):
        if variable.name not in rows and any(np.any(x[0] != x[0]) for x in results):
            problem = f"{variable.first(LATENT)} is missing, and the trace has no draws of it."
            advice = f"Pass the data that was fitted, and include {variable.name!r} in keep=."
            raise fault(variable.location, problem, advice)
    arrays = (result.reshape(*fit.shape, *result.shape[1:]) for result in results)
    return _mapped(lambda _: next(arrays), outlines[0])


class _NoTerms(Terms):
    only_adds = heeds_masks = True

    def add(self, *entry: Any) -> None:  # type: ignore[override]
        """The density is not needed."""


def _mapped(function: Callable[[Any], Any], value: object) -> Any:
    """Apply a function to all that nested tuples and dicts hold, apart from None."""
    if isinstance(value, dict):
        return {key: _mapped(function, item) for key, item in value.items()}
    if isinstance(value, tuple):
        items = [_mapped(function, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return None if value is None else function(value)


def _as_array(leaf: Any) -> Any:
    try:
        return snapshot(as_numbers(leaf))
    except NotNumeric:
        boxed = np.empty((), object)
        boxed[()] = leaf
        return boxed
