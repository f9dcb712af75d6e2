"""NUTS and HMC on a model's unconstrained density."""

import ctypes
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ppl.centring import HierarchicalDensity, tunable
from ppl.density.marginal import Marginal
from ppl.density.unconstrained import WindingDensity
from ppl.fitting.options import Options
from ppl.inference.background import flat_latents
from ppl.language import Model, VarInfo
from ppl.traces.causes import is_out_of_range
from samplers import HMC, NUTS, StartError
from samplers.chain import Chain
from samplers.coordinates import TunableDensity
from samplers.density import Density
from samplers.kernel.cache import load_kernel
from samplers.sampler import arguments_of
from samplers.settings import warmup_draws
from samplers.threads import State
from samplers.warmup import meeting

# No value is out of range while every unconstrained coordinate is smaller than this.
_MODEST = 20


class HamiltonianProcess:
    """The `Process` of NUTS and HMC."""

    def __init__(
        self,
        model: Model,
        varinfo: VarInfo,
        sampler: NUTS | HMC,
        options: Options,
        marginal: Marginal | None = None,
    ) -> None:
        self.model, self.sampler = model, sampler
        is_tuned = isinstance(sampler, NUTS) and sampler.reparameterize
        kind = HierarchicalDensity if is_tuned else WindingDensity
        self._density = density = kind(model, options.ad, varinfo, options.winds, marginal)
        self._prepared = prepared = density._prepared
        load_kernel()
        self.layout, self.dim = density._layout, density.dim
        self.audit, self.angles = density._audit(), density._angles
        self.warmup = warmup_draws(sampler)
        self.meeting: int | None = meeting(self.warmup)
        self.statistics = sampler._columns
        name = type(sampler).__name__
        self.settings = {"name": name, **arguments_of(sampler), "warmup": self.warmup}
        self.is_native = prepared.native is not None
        written = prepared.native or prepared
        self.late_compile_time = 0.0
        target: Density | TunableDensity = written
        if isinstance(density, HierarchicalDensity):
            target = tunable(density, self._note_compiling)
        self._flat = flat_latents(self.layout)
        has_run_away = self._has_run_away if self._flat else None
        self._chain = partial(Chain, target, self.dim, sampler, has_run_away=has_run_away)

    def start(
        self, values: Mapping[str, Any], rng: np.random.Generator, stop: ctypes.c_int64
    ) -> Chain:
        density = self._density
        try:
            return self._chain(rng, density._init(values), stop, density._bulk.has_edges)
        except StartError as error:
            self.raise_pending()
            raise self._density._no_start(error, "Sampling") from None

    def restore(self, state: State, stop: ctypes.c_int64) -> Chain:
        return self._chain(state, None, stop)

    def _note_compiling(self, seconds: float) -> None:
        self.late_compile_time += seconds

    def _has_run_away(self, position: np.ndarray) -> bool:
        if np.abs(position).max() < _MODEST:
            return False
        values = self.variables(position[None])
        return any(is_out_of_range(values[name]) for name in self._flat)

    def log_density(self, position: np.ndarray) -> float:
        return self._density(position)

    def probes(self, positions: np.ndarray) -> dict[str, list[float]]:
        return {}

    def variables(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        return self._density._draws(positions)

    def observed(self) -> dict[str, np.ndarray]:
        return self._density._observed()

    def describe(self, states: Sequence[State]) -> dict[str, Any]:
        metrics = [state["metric"] for state in states]
        metric = metrics[0] if len(set(metrics)) == 1 else ",".join(metrics)
        return {
            "ad": self._prepared.name,
            "metric": metric,
            "warmup_iterations": [self.warmup + s["extra_iterations"] for s in states],
            "restarted": [s["was_restarted"] for s in states],
            "transitions_per_draw": 1 + states[0]["repeats"],
        }

    def raise_pending(self) -> None:
        self._prepared.raise_pending()
