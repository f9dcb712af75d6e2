"""Start values that `init="prior"` and `init=Pathfinder()` ask for, whatever the sampler."""

from typing import Any

import numpy as np

from ppl.errors import ModelError
from ppl.fitting.options import Options
from ppl.language import Model, VarInfo
from ppl.language.checking.exceptions import is_numerical
from ppl.language.running.layout import LATENT, Layout
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import Choice
from samplers.start import ATTEMPTS, generator


def drawn_starts(model: Model, options: Options) -> list[dict[str, Any]]:
    """Return the values of all latents for each chain."""
    # The chains draw from streams of their own.
    seed = np.random.SeedSequence(options.seed, spawn_key=(0,))
    generators = [generator(seed, chain) for chain in range(options.chains)]
    if options.init == "prior":
        layout = VarInfo(model, seed=0)._layout
        return [_prior_draw(model, layout, rng) for rng in generators]
    from ppl.approximate.approximation import Approximation  # Most fits never load it.

    if not isinstance(options.init, Approximation):
        raise ValueError(f'init cannot be {options.init!r}. Use "prior" or Pathfinder().')
    return list(options.init._start_values(model, options.ad, generators))


def _prior_draw(model: Model, layout: Layout, rng: np.random.Generator) -> dict[str, Any]:
    """Return the first draw at which the data are possible. Improper priors give small values."""
    for _ in range(ATTEMPTS):
        source = Choice(rng, None)
        run = ModelRun(layout, source)
        try:
            run.execute(model)
        except Exception as error:
            if not is_numerical(error):
                raise
            continue
        is_inside = np.isfinite(layout.flatten(source.coordinates)).all()
        if is_inside and np.isfinite(run.prior + run.likelihood):
            return {variable.name: run.value_of(variable) for variable in layout.having(LATENT)}
    raise ModelError(
        f'init="prior" found no start: the density is not finite at any of {ATTEMPTS} draws from '
        "the prior.\nLeave init out, which also tries points near the centre of the prior."
    )
