"""`SMC`: tempering from the prior to the posterior, which weighs modes that no chain crosses."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from ppl.backends import Differentiator, Prepared, prepare
from ppl.density import LogDensity
from ppl.density.constrained import rejecting_nan
from ppl.density.marginal import Marginal
from ppl.density.unconstrained import WithIntegers
from ppl.errors import ConvergenceWarning, ModelError, warn
from ppl.evidence.coordinates import unconstrained
from ppl.evidence.priors import draw_latents, priors_at, require_separable
from ppl.fitting.method import Method
from ppl.fitting.options import Options
from ppl.fitting.progress import ProgressBar
from ppl.language import Model
from ppl.language.running.layout import LATENT, RECORDED
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import Unconstrained
from ppl.traces import Trace, build_trace
from ppl.traces.diagnostics import worst_mixing
from ppl.traces.memory import require_memory
from samplers.density import Density
from samplers.settings import require_count
from samplers.start import StartError, generator
from samplers.tempering import Population, TemperingPath
from samplers.threads import available_cores, single_threaded_blas, take_turns

# With fewer draws, chance alone would pass this limit.
_RHAT_LIMIT, _FEWEST_DRAWS = 1.05, 100
_EVIDENCE_SPREAD = 0.5
_FEWEST_ANCESTORS = 50
_STUCK_SHARE = 0.05


@dataclass(frozen=True)
class SMC(Method):
    """Sequential Monte Carlo: particles go from the prior to the posterior, moved by NUTS.

    Each chain is a population of its own, and `sample_stats["log_evidence"]` has its estimate.

    Args:
        particles: how many each chain has, if that is more than `draws`.
        steps: how many NUTS steps follow each resampling. More help where NUTS mixes slowly.
    """

    particles: int = 2000
    _: KW_ONLY
    steps: int = 5

    def __post_init__(self) -> None:
        require_count("steps", self.steps)
        require_count("particles", self.particles, least=10 * self.steps)

    def _sample(self, model: Model, options: Options) -> Trace:
        if options.init is not None:
            raise ValueError("SMC starts from draws of the prior, so it takes no init=.")
        began = perf_counter()
        density = LogDensity(model, options.ad)
        layout = density._layout
        labels, kept = options.labels(layout), options.kept(layout)
        example = {variable.name: variable.value for variable in layout.having(LATENT)}
        require_separable(priors_at(model, layout, example))
        size = -(-max(self.particles, options.draws) // self.steps) * self.steps
        width = density.dim + sum(np.size(v.value) for v in layout.having(LATENT, RECORDED))
        require_memory(options.chains * size * width, "Ask for fewer draws, particles or chains.")
        tempered = _tempered(density)
        compiled = perf_counter()

        rng = np.random.default_rng(options.seed)
        starts = unconstrained(density, draw_latents(model, layout, options.chains * size, rng))
        with single_threaded_blas(), np.errstate(all="ignore"):
            populations = self._run(density, tempered, np.split(starts, options.chains), options)
            points = np.array([rng.permutation(p.points)[: options.draws] for p in populations])
            attrs = {
                "seed": options.seed,
                "sampling_time": perf_counter() - compiled,
                "compile_time": compiled - began,
                "ad": tempered.name,
                "gradient_evaluations": sum(p.gradient_evaluations for p in populations),
            }
            attrs |= density._audit().run(points, perf_counter() - began)

        shape, rows = points.shape[:2], points.reshape(-1, density.dim)
        draws = {k: v.reshape(*shape, *v.shape[1:]) for k, v in density._draws(rows).items()}
        stats = {
            "lp": np.reshape([density(row) for row in rows], shape),
            "log_evidence": np.array([p.log_evidence for p in populations]),
            "stages": np.array([p.stages for p in populations]),
        }
        groups = {
            "posterior": {name: draws[name] for name in kept},
            "sample_stats": stats,
            "observed_data": density._observed(),
        }
        trace = build_trace(groups, labels, attrs)
        if problems := list(_problems(populations, draws)):
            report = "\n- ".join(["The draws may be unreliable:", *problems])
            more = replace(self, particles=4 * size, steps=2 * self.steps)
            warn(f"{report}\nTry {more}, or priors that are less vague.", ConvergenceWarning)
        return trace

    def _run(
        self,
        density: LogDensity,
        tempered: Prepared,
        starts: Sequence[np.ndarray],
        options: Options,
    ) -> list[Population]:
        stop, path = ctypes.c_int64(0), _path(tempered)
        populations = [
            Population(path, points, self.steps, generator(options.seed, chain), stop)
            for chain, points in enumerate(starts)
        ]
        for population in populations:
            if not population.is_possible:
                raise ModelError(
                    f"SMC cannot start: the data rule out all of {len(population.points)} draws "
                    f"from the prior. At the first:\n{density._explain(population.points[0])}\n"
                    "Use priors that put more weight where the data can occur."
                )
        cores = options.cores or (available_cores() if tempered.native else 1)
        with ProgressBar(options.progress) as bar:

            def poll() -> None:
                tempered.raise_pending()
                # The power grows about geometrically, and its root more evenly.
                done = np.mean([p.power**0.2 for p in populations])
                bar.show(int(100 * done), 100, "Tempering")

            def turn(index: int) -> float | None:
                (population := populations[index]).advance()
                return population.power if population.power < 1 else None

            try:
                take_turns(turn, [0.0] * len(populations), cores, stop, poll)
            except StartError as error:
                tempered.raise_pending()
                raise density._no_start(error, "SMC") from None
        tempered.raise_pending()
        return populations


class _PriorDensity(LogDensity):
    """The prior of a `posterior`, with the same values of its discrete latents summed out."""

    def __init__(self, posterior: LogDensity, ad: Differentiator) -> None:
        self._posterior = posterior
        self._build(posterior._model, ad, posterior._varinfo, winds=False)

    def _sum_out(self, winds: bool) -> Marginal:
        assert self._posterior._marginal is not None
        return Marginal(WithIntegers(self, self._angles), self._posterior._marginal.ranges)

    def _total(self, run: ModelRun, source: Unconstrained) -> Any:
        return run.prior + source.log_jacobian()


def _tempered(posterior: LogDensity) -> Prepared:
    """Prepare the density at a power, which is a run-time input, and the log likelihood."""
    # Use the backend that "auto" chose, so that it does not warn a second time.
    ad = posterior._prepared.name if posterior._ad == "auto" else posterior._ad
    prior = _PriorDensity(posterior, ad)

    def evaluate(x: Any, power: Any) -> tuple[Any, list[Any]]:
        first, last = prior._value(x), posterior._value(x)
        return rejecting_nan((1 - power[0]) * first + power[0] * last), [last - first]

    return prepare(ad, evaluate, posterior._layout.point, np.array([0.5]))


def _path(tempered: Prepared) -> TemperingPath:
    def density(power: float) -> Density:
        if (native := tempered.native) is None:
            return lambda x: tempered(x, np.array([power]))
        workspace = native.workspace()
        workspace[0] = power
        return replace(native, workspace=lambda: workspace)

    return TemperingPath(
        density, lambda points: tempered.outputs(points, np.ones((len(points), 1)))[0]
    )


def _problems(populations: Sequence[Population], draws: Mapping[str, np.ndarray]) -> Iterator[str]:
    estimates = [population.log_evidence for population in populations]
    if len(estimates) > 1 and np.std(estimates, ddof=1) > _EVIDENCE_SPREAD:
        yield f"The chains' log evidences range from {min(estimates):.1f} to {max(estimates):.1f}."
    checked = worst_mixing({name: values for name, values in draws.items() if values.size})
    unmixed = [name for name, (_, found) in checked.items() if (found.rhat > _RHAT_LIMIT).any()]
    if unmixed and next(iter(draws.values())).shape[1] >= _FEWEST_DRAWS:
        yield f"R-hat is above {_RHAT_LIMIT} for {', '.join(unmixed)}: the chains disagree."
    if (least := min(p.least_ancestors for p in populations)) < _FEWEST_ANCESTORS:
        yield f"At one stage the data left only about {least:.0f} particles."
    if (stuck := max(p.stuck for p in populations)) > _STUCK_SHARE:
        yield f"NUTS could not move {stuck:.0%} of the particles."
