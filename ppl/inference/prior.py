"""Draws from the prior, made by running the model forwards."""

from dataclasses import dataclass
from math import prod
from time import perf_counter

import numpy as np

from ppl.errors import ModelError, warn
from ppl.fitting.method import Method
from ppl.fitting.options import Options
from ppl.language import Model, VarInfo
from ppl.language.messages import quote
from ppl.traces import Trace, build_trace, preload_container
from ppl.traces.memory import require_memory


@dataclass(frozen=True)
class Prior(Method):
    """A sampler that draws each variable in turn from its distribution, observed ones included.

    The trace has the groups `prior` and `prior_predictive`. Later statements read the redrawn
    observations. `Flat` is refused, because it has no draws, and `factor` is ignored.
    """

    def _sample(self, model: Model, options: Options) -> Trace:
        return _sample_prior(model, options)


def _sample_prior(model: Model, options: Options) -> Trace:
    from ppl.workflow.drawing import simulate  # Most fits never load it.

    varinfo = VarInfo(model, seed=0)
    layout = varinfo._layout
    if not varinfo:
        raise ModelError(f"{model!r} has nothing to sample. Declare a variable with x = ~D.")
    labels, kept = options.labels(layout), options.kept(layout)
    numbers = options.chains * options.draws * sum(prod(v.shape) for v in layout.variables.values())
    require_memory(numbers, "Ask for fewer draws or chains.")
    if layout.factors:
        lines = "\n".join(map(quote, layout.factors))
        warn(f"Prior() ignores factor, so these terms do not shape the draws:\n{lines}")

    preload_container().join()
    start, shape = perf_counter(), (options.chains, options.draws)
    rows = simulate(model, layout, prod(shape), np.random.default_rng(options.seed))
    draws = {name: values.reshape(*shape, *values.shape[1:]) for name, values in rows.items()}
    data = {v.name: v.data for v in layout.variables.values() if v.has_data}
    groups = {
        "prior": {name: draws[name] for name in kept if name not in data},
        "prior_predictive": {name: draws[name] for name in data},
        "observed_data": data,
    }
    attrs = {"seed": options.seed, "sampling_time": perf_counter() - start}
    return build_trace(groups, labels, attrs)
