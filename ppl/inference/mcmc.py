"""Run Hamiltonian chains on a model's unconstrained density, and name what they draw."""

from collections.abc import Collection
from functools import partial
from time import perf_counter

import numpy as np

from ppl.backends import Prepared
from ppl.density import LogDensity
from ppl.errors import ConvergenceWarning, ModelError, warn
from ppl.inference.options import Options
from ppl.inference.progress import ProgressBar
from ppl.language import Model
from ppl.language.layout import LATENT, RECORDED
from ppl.traces import Trace, build_trace, convergence_problems, preload_container
from samplers import HMC, NUTS, Progress, Run, StartError, run_chains

# Draws are constrained in blocks of about this many numbers, so that what `keep` leaves out is
# never in memory all at once.
BLOCK_SIZE = 2**22


def sample_posterior(model: Model, sampler: NUTS | HMC, options: Options) -> Trace:
    """Return a trace of the chains' draws, and warn if they look unreliable."""
    start = perf_counter()
    density = LogDensity(model, options.ad)
    compile_time = perf_counter() - start
    labels, kept = options.labels(density._layout), options.kept(density._layout)

    run = _run(density, sampler, options)
    latents = [variable.name for variable in density._layout.having(LATENT)]
    draws = _named(density, run.positions, {*kept, *latents})
    groups = {
        "posterior": {name: draws[name] for name in kept},
        "sample_stats": run.stats,
        "observed_data": density._observed(),
    }
    if run.warmup is not None and run.warmup.positions.size:
        groups["warmup_posterior"] = _named(density, run.warmup.positions, kept)
        groups["warmup_sample_stats"] = run.warmup.stats
    attrs = {
        "seed": options.seed,
        "sampling_time": run.sampling_time,
        "compile_time": compile_time + run.compile_time,
        "ad": density._prepared.name,
        "metric": run.metrics[0] if len(set(run.metrics)) == 1 else ",".join(run.metrics),
        "gradient_evaluations": run.gradient_evaluations,
    }
    trace = build_trace(groups, labels, attrs)

    reached = run.positions.shape[1]
    if reached < options.draws:
        warn(
            f"Sampling was interrupted after {reached} of {options.draws} draws in each chain. "
            "They have not been checked for convergence: see summarize(trace).",
            ConvergenceWarning,
        )
    elif problems := convergence_problems(draws, run.stats):
        warn("\n- ".join(["The draws may be unreliable:", *problems]), ConvergenceWarning)
    return trace


def _run(density: LogDensity, sampler: NUTS | HMC, options: Options) -> Run:
    """Return the whole run or, after Ctrl-C, as much as every chain had drawn."""
    prepared = density._prepared
    try:
        with ProgressBar(options.progress) as bar:
            return run_chains(
                prepared.native or prepared,
                density.dim,
                sampler,
                options.draws,
                chains=options.chains,
                seed=options.seed,
                init=[partial(density._start, values) for values in options.starts],
                cores=options.cores,
                thin=options.thin,
                keep_warmup=options.keep_warmup,
                on_progress=partial(_poll, bar, prepared),
            )
    except StartError as error:
        prepared.raise_pending()
        raise ModelError(
            f"Sampling cannot start: the {error.failed} is not finite at any of the "
            f"{error.attempts} points tried. At the last:\n{density._explain(error.point)}\n"
            "If it is finite somewhere, start there with init={name: value}."
        ) from None
    except KeyboardInterrupt as interrupt:
        run = getattr(interrupt, "partial_run", None)
        if run is None or not run.positions.size:
            raise
        return run


def _poll(bar: ProgressBar, prepared: Prepared, progress: Progress) -> None:
    """Do what cannot wait for the end of a run. The sampler calls this ten times a second."""
    # Machine code can only reject the point at which the user's code raised.
    prepared.raise_pending()
    if progress.done == progress.total:
        return
    preload_container()
    stage = "Warming up" if progress.warming_up else "Sampling"
    bar.show(progress.done, progress.total, stage, f"divergences: {progress.divergences}")


def _named(
    density: LogDensity, positions: np.ndarray, names: Collection[str]
) -> dict[str, np.ndarray]:
    """Map (chain, draw, dim) positions to the named variables, each (chain, draw, *shape)."""
    points = positions.reshape(-1, density.dim)
    size = sum(int(np.prod(v.shape)) for v in density._layout.having(LATENT, RECORDED))
    rows = max(1, BLOCK_SIZE // size)
    blocks: dict[str, list[np.ndarray]] = {}
    for start in range(0, len(points), rows):
        for name, values in density._draws(points[start : start + rows]).items():
            if name in names:
                blocks.setdefault(name, []).append(np.ascontiguousarray(values))
    named = {}
    for name in list(blocks):
        parts = blocks.pop(name)
        joined = np.concatenate(parts) if len(parts) > 1 else parts[0]
        named[name] = joined.reshape(*positions.shape[:2], *joined.shape[1:])
    return named
