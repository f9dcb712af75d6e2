"""Draw from a model's prior, statement after statement."""

from typing import Any

import numpy as np

from ppl.language.discovery import discover
from ppl.language.layout import LATENT, RECORDED
from ppl.language.model import Model
from ppl.language.run import Run
from ppl.language.sources import Draws
from ppl.language.varinfo import VarInfo


def simulate(
    model: Model, rng: np.random.Generator, varinfo: VarInfo | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return one draw of the latents and deterministics, and one of the observations.

    Later statements read the redrawn observations, and factors are ignored. Passing the model's
    `varinfo` saves checking the model, and repeating its warnings, at every draw.
    """
    layout = discover(model) if varinfo is None else varinfo._layout
    run = Run(layout, Draws(rng))
    run.execute(model)
    latents, observations = {}, {}
    for name, variable in layout.variables.items():
        if variable.has_data:
            observations[name] = variable.typed(run.value_of(variable))
        elif variable.roles & {LATENT, RECORDED}:
            latents[name] = variable.typed(run.value_of(variable))
    return latents, observations
