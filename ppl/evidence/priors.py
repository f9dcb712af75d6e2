"""What the evidence needs of a prior: that it is proper, its total mass, and draws of it."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from distributions import Distribution
from distributions.combinators.ordering import Increasing
from ppl.language import Model
from ppl.language.messages import brief, fault
from ppl.language.running.layout import LATENT, LEFT_OUT, OBSERVED, Layout, Statement
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import Values
from ppl.workflow.drawing import blank, draw_all


class _KeepingPriors(Values):
    """Reads values, and keeps the distribution of each latent statement."""

    def __init__(self, layout: Layout, values: Mapping[str, Any]) -> None:
        super().__init__(layout, values)
        self.priors: dict[Statement, Distribution] = {}

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        self.priors[statement] = distribution
        return super().take(statement, distribution)


def priors_at(
    model: Model, layout: Layout, values: Mapping[str, Any]
) -> dict[Statement, Distribution]:
    """Return the distribution of each latent statement at these values. Refuse an improper one."""
    source = _KeepingPriors(layout, values)
    ModelRun(layout, source).execute(model)
    rng = np.random.default_rng(0)
    for statement, distribution in source.priors.items():
        try:
            with suppress(NotImplementedError):  # A user's own may just lack a way to draw.
                distribution.sample(rng)
        except ValueError as error:
            raise fault(
                statement.location,
                f"The prior of {statement.label()}, {brief(distribution)}, is improper, so the "
                "model has no evidence.",
                "Give it a proper prior, with care: the evidence depends on how wide that is.",
            ) from error
    return source.priors


def log_mass(priors: Mapping[Statement, Distribution]) -> float:
    """Return the logarithm of the priors' integrals, which are 1 but for those of `ordered`."""
    return math.fsum(
        prior._log_mass(np.random.default_rng(0))
        for prior in priors.values()
        if isinstance(prior, Increasing)
    )


def require_separable(priors: Mapping[Statement, Distribution]) -> None:
    """Refuse a statement whose density does not split into a prior and a likelihood."""
    for statement, prior in priors.items():
        if statement.known_parts(len(prior.event_shape)) is not None:
            raise fault(
                statement.location,
                f"{statement.label()} has vectors that are observed in part, so their density "
                "does not split into a prior and a likelihood.",
                "Fit it with NUTS(), and pass that trace to log_evidence.",
            )


def draw_latents(
    model: Model, layout: Layout, count: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return rows of each latent from its prior, which reads the real data if it reads any."""
    latents = layout.having(LATENT)
    masks = {v.name: v.entry_roles() == LATENT for v in latents}
    rows = {
        v.name: np.broadcast_to(v.value, (count, *v.shape))
        for v in layout.having(OBSERVED, LEFT_OUT)
    }
    for variable in latents:
        rows[variable.name] = blank(variable, count)
        rows[variable.name][:] = variable.value
    drawn = draw_all(model, layout, rows, masks, rng)
    return {name: drawn[name] for name in masks}
