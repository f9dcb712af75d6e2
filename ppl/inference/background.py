"""What the convergence check needs to know of a model and its sampler."""

from functools import partial
from math import prod

import numpy as np

from distributions import Distribution, Flat
from ppl.fitting.chains import Process
from ppl.language.running.layout import LATENT, Layout
from ppl.traces.causes import Background


def background_of(process: Process, positions: np.ndarray) -> Background:
    """Describe a run that has visited these (chain, draw, dim) positions."""
    latents = {variable.name: variable for variable in process.layout.having(LATENT)}
    is_tuned = process.settings.get("reparameterize")
    return Background(
        derived=process.layout.variables.keys() - latents.keys(),
        flat=flat_latents(process.layout),
        tied=[
            name
            for name, variable in latents.items()
            if variable.span and variable.span.stop - variable.span.start < prod(variable.shape)
        ],
        forms="unavailable" if is_tuned is None else "chosen" if is_tuned else "declined",
        find_fault=partial(process.audit.fault_near, positions),
    )


def flat_latents(layout: Layout) -> list[str]:
    """Name the latents whose prior is improper."""
    return [v.name for v in layout.having(LATENT) if _is_improper(v.distribution)]


def _is_improper(distribution: Distribution | None) -> bool:
    if isinstance(distribution, Flat):
        return not np.all(np.isfinite(distribution.upper - distribution.lower))
    return distribution is not None and any(map(_is_improper, distribution._parts()))
