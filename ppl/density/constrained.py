"""The log density at a dict of constrained values."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppl.language.checking.discovery import discover
from ppl.language.checking.exceptions import is_numerical
from ppl.language.messages import fault
from ppl.language.model import Model
from ppl.language.running.layout import LATENT
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import Values
from ppl.tracing import Traced
from ppl.tracing.array import Numbers


def logdensity(m: Model, values: Mapping[str, Any]) -> Numbers:
    """Return the log joint density, with every normalising constant and no Jacobian.

    `values` has each latent variable. For missing data it has the completed array; without that,
    the missing entries are left out. Where a parameter is invalid the result is -inf.
    """
    return _evaluate(m, values, lambda run: run.prior + run.likelihood)


def logprior(m: Model, values: Mapping[str, Any]) -> Numbers:
    """Return the part of `logdensity` that is due to latent variables and missing data."""
    return _evaluate(m, values, lambda run: run.prior)


def loglikelihood(m: Model, values: Mapping[str, Any]) -> Numbers:
    """Return the part of `logdensity` that is due to observations and factors."""
    return _evaluate(m, values, lambda run: run.likelihood)


def rejecting_nan(density: Numbers) -> Numbers:
    """Return a log density with -inf in place of NaN."""
    if isinstance(density, Traced):
        return np.where(np.isnan(density), -np.inf, density)
    return -np.inf if np.isnan(density) else float(density)


def _evaluate(
    model: Model, values: Mapping[str, Any], part: Callable[[ModelRun], Numbers]
) -> Numbers:
    layout = discover(model)
    source = Values(layout, values)
    omitted = [v for v in layout.having(LATENT) if v.name not in source.values]
    if omitted:
        # Leaving entries out is right only if nothing else depends on them. If something does,
        # their NaN spoils a density that is otherwise finite.
        elsewhere = {v.name: v.value for v in layout.having(LATENT) if v not in omitted}
        trial = ModelRun(layout, Values(layout, elsewhere))
        trial.execute(model)
        if np.isnan(part(trial)):
            raise fault(
                omitted[0].location,
                f"{omitted[0].first(LATENT)} is missing, and the density depends on its value.",
                f"Give the completed array among the values, under {omitted[0].name!r}.",
            )
    run = ModelRun(layout, source)
    try:
        run.execute(model)
    except Exception as error:
        if not is_numerical(error):
            raise
        return -np.inf
    return rejecting_nan(part(run))
