"""Draws from the prior, made by running the model forwards."""

from dataclasses import dataclass
from math import prod
from time import perf_counter
from typing import Any

import numpy as np

from ppl.errors import ConvergenceWarning, ModelError, warn
from ppl.inference.limits import require_memory
from ppl.inference.options import Options
from ppl.inference.progress import ProgressBar
from ppl.language import Model, VarInfo, simulate
from ppl.language.messages import quote
from ppl.traces import Trace, build_trace, preload_container

# One draw of the latents and deterministics, and of the observations.
Draw = tuple[dict[str, Any], dict[str, Any]]


@dataclass(frozen=True)
class Prior:
    """A sampler that draws each variable in turn from its distribution, observed ones included.

    The trace has the groups `prior` and `prior_predictive`. Later statements read the redrawn
    observations. `Flat` is refused, because it has no draws, and `factor` is ignored.
    """

    def _sample(self, model: Model, options: Options) -> Trace:
        return _sample_prior(model, options)


def _sample_prior(model: Model, options: Options) -> Trace:
    varinfo = VarInfo(model, seed=0)
    layout = varinfo._layout
    if not varinfo:
        raise ModelError(f"{model!r} has nothing to sample. Declare a variable with x = ~D.")
    labels, kept = options.labels(layout), options.kept(layout)
    stored = [v for v in layout.variables.values() if v.name in kept or v.has_data]
    numbers = options.chains * options.draws * sum(prod(v.shape) for v in stored)
    require_memory(numbers, "Ask for fewer draws or chains, or keep fewer variables with keep=.")
    if layout.factors:
        lines = "\n".join(map(quote, layout.factors))
        warn(f"Prior() ignores factor, so these terms do not shape the draws:\n{lines}")

    preload_container().join()
    start = perf_counter()
    rounds = _draw_rounds(model, varinfo, kept, options)
    attrs = {"seed": options.seed, "sampling_time": perf_counter() - start}
    groups = {
        "prior": _stack(rounds, 0),
        "prior_predictive": _stack(rounds, 1),
        "observed_data": {v.name: v.data for v in layout.variables.values() if v.has_data},
    }
    if len(rounds) < options.draws:
        warn(
            f"Sampling was interrupted after {len(rounds)} of {options.draws} draws in each chain.",
            ConvergenceWarning,
        )
    return build_trace(groups, labels, attrs)


def _draw_rounds(
    model: Model, varinfo: VarInfo, kept: list[str], options: Options
) -> list[list[Draw]]:
    """Return rounds of one draw for each chain: all of them or, after Ctrl-C, those completed."""

    def draw(rng: np.random.Generator) -> Draw:
        latents, observations = simulate(model, rng, varinfo)
        return {name: latents[name] for name in kept if name in latents}, observations

    generators = np.random.default_rng(options.seed).spawn(options.chains)
    rounds: list[list[Draw]] = []
    try:
        with ProgressBar(options.progress) as bar:
            while len(rounds) < options.draws:
                rounds.append([draw(rng) for rng in generators])
                bar.show(len(rounds), options.draws, "Sampling the prior")
    except KeyboardInterrupt:
        if not rounds:
            raise
    return rounds


def _stack(rounds: list[list[Draw]], part: int) -> dict[str, np.ndarray]:
    chains = list(zip(*rounds, strict=True))
    return {
        name: np.array([[draw[part][name] for draw in chain] for chain in chains])
        for name in rounds[0][0][part]
    }
