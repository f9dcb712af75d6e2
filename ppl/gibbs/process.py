"""Blocks made ready for one model, in the form that `sample` runs."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.backends import Differentiator, Prepared
from ppl.density.audit import Audit
from ppl.density.joint import JointDensity
from ppl.density.marginal import Marginal
from ppl.density.marginal_audit import MarginalAudit
from ppl.errors import ModelError, warn
from ppl.fitting.options import Options
from ppl.gibbs.blocks import (
    Blocks,
    DiscreteGibbs,
    Gibbs,
    MarkovSampler,
    beside_discrete_gibbs,
    blocks_of,
)
from ppl.gibbs.chain import GibbsChain
from ppl.gibbs.conditionals import Conditionals
from ppl.gibbs.continuous import BlockDensity
from ppl.gibbs.discrete import IntegerSweep
from ppl.language import Model, VarInfo
from ppl.tracing.runs import CannotCompile
from samplers import MH, Sampler, StartError
from samplers.kernel.cache import load_kernel
from samplers.sampler import arguments_of
from samplers.settings import warmup_draws
from samplers.threads import Origin, State

# The samplers that move integers by a sweep, and whether it draws from exact conditionals.
_SWEEPS = {DiscreteGibbs: True, MH: False}


class GibbsProcess:
    """The `Process` of `Gibbs`, and of any other sampler that steps in Python as its only block.

    NUTS and HMC come here with the discrete latents that they cannot sum out, and with the `joint`
    density. What a `marginal` does sum out is drawn after their move, and before the others'.
    """

    is_native = False
    meeting: int | None = None
    late_compile_time = 0.0

    def __init__(
        self,
        model: Model,
        varinfo: VarInfo,
        sampler: MarkovSampler,
        options: Options,
        joint: JointDensity | None = None,
        marginal: Marginal | None = None,
    ) -> None:
        self.model, self.sampler, self.layout = model, sampler, varinfo._layout
        ad = options.ad
        compiles = marginal is not None or ad not in ("reverse", "forward", "finite")
        if joint is None or not compiles:
            joint = JointDensity(model, varinfo, compiles, options.winds)
        self._density = density = joint
        self._marginal = marginal
        if sampler._is_native and not isinstance(sampler, Gibbs):
            sampler = beside_discrete_gibbs(sampler, self.layout)
        blocks = blocks_of(sampler, self.layout)
        self.dim, self.warmup, self.angles = density.dim, _warmup(blocks), density._angles
        self.settings = _settings(sampler, blocks) | {"warmup": self.warmup}
        if marginal:
            self.settings["summed"] = marginal.names
        self._blocks: list[BlockDensity | Marginal | IntegerSweep] = []
        self._prepared: list[Prepared] = []
        self._prepare(blocks, ad)
        self._sloped = [b for b in self._blocks if isinstance(b, BlockDensity) and b.prepared]
        has_slope = np.zeros(self.dim, bool)
        for block in self._sloped:
            has_slope[block.coordinates] = True
        backend = self.describe([])["ad"]
        self.audit = Audit(density, self._value_and_gradient, ad, backend, has_slope)
        if marginal:
            self.audit = MarginalAudit(marginal, *self._prepared)
        if self._prepared:
            load_kernel()
        self.statistics, self._sources = _statistics(self._blocks)

    def _prepare(self, blocks: Blocks, ad: Differentiator) -> None:
        density, variables = self._density, self.layout.variables
        conditionals, marginal = Conditionals(density), self._marginal
        for names, sampler in blocks.items():
            if marginal and isinstance(sampler, DiscreteGibbs):
                self._blocks.append(marginal)
                names = tuple(name for name in names if name not in marginal.names)
            spans = [span for name in names if (span := variables[name].span)]
            integers = [density.places.spans[n] for n in names if n in density.places.spans]
            exact = next((e for kind, e in _SWEEPS.items() if isinstance(sampler, kind)), None)
            if exact is None:  # The sampler moves them itself, as a part of its position.
                spans += [slice(density.split + s.start, density.split + s.stop) for s in integers]
            if spans and isinstance(sampler, Sampler):
                coordinates = np.sort(np.r_[tuple(spans)])
                previous = self._prepared[-1] if self._prepared else None
                block = BlockDensity(density, names, coordinates, sampler, ad, previous, marginal)
                self._blocks.append(block)
                self._prepared += [block.prepared] if block.prepared else []
            if integers and exact is not None:
                self._blocks.append(IntegerSweep(conditionals, integers, exact))
        if self._prepared or density.obstacle is None:
            return  # Either it compiled, or a block's backend has already warned.
        if ad == "compiled":
            raise density.obstacle
        if ad == "auto" and isinstance(density.obstacle, CannotCompile):
            warn(
                f"{density.obstacle.cause}, so it runs as plain Python, which is slower.\n"
                'Rewrite that line, or pass ad="reverse" to accept this.'
            )

    def start(
        self, values: Mapping[str, Any], rng: np.random.Generator, stop: ctypes.c_int64
    ) -> GibbsChain:
        """Return a new chain that starts at these values, and at random ones for the rest."""
        failed = "density"
        for point in self._density.starts(values, rng):
            if self._marginal:
                [point] = self._marginal.draw(point[None])[0]
            if np.isfinite(self.log_density(point)):
                try:
                    return self._chain(rng, point, stop)
                except StartError:
                    failed = "density or its gradient"
        self.raise_pending()
        reason = self._density._diagnose(point, lambda x: self._value_and_gradient(x)[1])
        raise ModelError(
            f"Sampling cannot start: the {failed} is not finite at any of the points tried. "
            f"At the last:\n{reason}\n"
            "If it is finite somewhere, start there with init={name: value}."
        )

    def restore(self, state: State, stop: ctypes.c_int64) -> GibbsChain:
        """Return a chain that goes on exactly as the one that saved `state` would have."""
        return self._chain(state, state["position"], stop)

    def _chain(self, origin: Origin, point: np.ndarray, stop: ctypes.c_int64) -> GibbsChain:
        plan = self._density, self._blocks, self._sources, self.warmup
        return GibbsChain(*plan, origin, point, stop)

    def log_density(self, position: np.ndarray) -> float:
        return float(self._density.at(position[None])[0])

    def _value_and_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return what the blocks compute, with zeros where none of them has a gradient."""
        value, gradient = None, np.zeros(self.dim)
        for block in self._sloped:
            value, gradient[block.coordinates] = block.value_and_gradient(point)
        return self.log_density(point) if value is None else value, gradient

    def probes(self, positions: np.ndarray) -> dict[str, list[float]]:
        """Look a step away too: data that an integer switches off leave no mark where it is."""
        density, probes = self._density, {}
        for name, span in density.places.spans.items():
            for word, step in (("lower", -1), ("higher", 1)):
                values = [density.beside(position, span, step) for position in positions]
                probes[f"the log density with {name} {word}"] = values
        return probes

    def variables(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        return self._density._draws(positions)

    def observed(self) -> dict[str, np.ndarray]:
        return self._density._observed()

    def describe(self, states: Sequence[State]) -> dict[str, Any]:
        without_gradient = "none" if self._density.graph is None else "compiled"
        return {"ad": self._prepared[0].name if self._prepared else without_gradient}

    def raise_pending(self) -> None:
        for prepared in self._prepared:
            prepared.raise_pending()


def _warmup(blocks: Blocks) -> int:
    lengths = [warmup_draws(s) for s in blocks.values() if isinstance(s, Sampler)]
    return max(lengths, default=Sampler._default_warmup)


def _settings(sampler: MarkovSampler, blocks: Blocks) -> dict[str, Any]:
    if isinstance(sampler, Sampler):
        return {"name": type(sampler).__name__, **arguments_of(sampler)}
    listed = [[list(names), type(s).__name__, arguments_of(s)] for names, s in blocks.items()]
    return {"name": "Gibbs", "blocks": listed}


def _statistics(
    blocks: Sequence[BlockDensity | Marginal | IntegerSweep],
) -> tuple[dict[str, Any], dict[str, int | None]]:
    """Return each statistic's dtype, and the first block with it. Gradients rank first."""
    samplers = {n: b.sampler for n, b in enumerate(blocks) if isinstance(b, BlockDensity)}
    dtypes: dict[str, Any] = {"lp": np.float64}
    sources: dict[str, int | None] = {
        "lp": len(blocks) - 1 if len(blocks) - 1 in samplers else None
    }
    for number in sorted(samplers, key=lambda number: not samplers[number].needs_gradient):
        for name, dtype in samplers[number].statistics.items():
            # Other blocks change the energy too, which would spoil its diagnostic.
            if name not in dtypes and name != "energy":
                dtypes[name], sources[name] = dtype, number
    return dtypes, sources
