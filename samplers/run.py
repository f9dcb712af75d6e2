"""Running several chains from start to end."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from samplers.chain import Chain
from samplers.density import Density, NativeDensity
from samplers.kernel.cache import load_kernel
from samplers.meeting import meet
from samplers.results import Buffers, Progress, Run
from samplers.sampler import Sampler
from samplers.settings import NUTS, require_count, warmup_draws
from samplers.start import for_each_chain, generator
from samplers.threads import MarkovChain, advance_together, available_cores, single_threaded_blas
from samplers.warmup import meeting


def run_chains(
    density: Density,
    dim: int,
    sampler: Sampler | None = None,
    draws: int = 1000,
    *,
    chains: int = 4,
    seed: int | np.random.SeedSequence | None = None,
    init: Any = None,
    cores: int | None = None,
    thin: int = 1,
    keep_warmup: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
) -> Run:
    """Draw from a density on vectors of length `dim`.

    Args:
        density: a function `x -> (log density, gradient)`, or a `NativeDensity`. A non-finite
            value or gradient rejects the point. For MH the function may return the value alone.
        dim: the length of `x`.
        sampler: `NUTS(...)`, `HMC(...)`, `MH(...)` or another `Sampler`; None is `NUTS()`.
        draws: how many draws each chain keeps.
        chains: how many chains to run.
        seed: fixes the draws, whatever `cores` is. Adding chains or draws extends a run
            without changing what it had, unless a new chain finds a far better mode.
        init: a point, a function `rng -> point` that gets up to 100 tries, or a list with one of
            these for each chain. None draws each coordinate between -2 and 2.
        cores: how many threads run chains. None is every available core for a native density,
            and one for a Python function, which holds the GIL and need not be thread-safe.
        thin: run this many iterations for each draw kept after warm-up.
        keep_warmup: also return the warm-up draws.
        on_progress: called in this thread, ten times a second and once at the end.

    Raises:
        StartError: if a chain finds no point with a finite density and gradient.
        BaseException: KeyboardInterrupt, and whatever `density` or `on_progress` raises, stop all
            chains and reach the caller. If chains had started, the exception's `partial_run`
            attribute is a `Run` of the draws that every chain had reached, which may be none.
    """
    sampler = NUTS() if sampler is None else sampler
    if cores is None:
        cores = available_cores() if isinstance(density, NativeDensity) else 1
    _check(density, sampler, dim=dim, draws=draws, chains=chains, cores=cores, thin=thin)
    starts = for_each_chain(init, chains)
    if seed is None:
        seed = np.random.SeedSequence()
    elif not isinstance(seed, np.random.SeedSequence):
        require_count("seed", seed, least=0)

    loading = time.perf_counter()
    if sampler._is_native:
        load_kernel()
    compile_time = time.perf_counter() - loading

    warmup = warmup_draws(sampler)
    iterations = warmup + draws * thin
    kept = Buffers(chains, draws, dim, sampler._columns)
    kept_warmup = Buffers(chains, warmup, dim, sampler._columns) if keep_warmup else None
    stop = ctypes.c_int64(0)
    running: list[MarkovChain] = []

    def report() -> None:
        if on_progress is not None:
            done = [chain.iteration for chain in running]
            divergences = sum(chain.divergences for chain in running)
            on_progress(Progress(sum(done), chains * iterations, divergences, min(done) < warmup))

    def collect() -> Run:
        sampling_time = time.perf_counter() - started
        done = min(chain.iteration for chain in running)
        result = kept.first(max(done - warmup, 0) // thin)
        return Run(
            result.positions,
            result.stats,
            warmup=kept_warmup.first(done) if kept_warmup else None,
            metrics=tuple(chain.save()["metric"] for chain in running if sampler._is_native),
            gradient_evaluations=sum(chain.gradient_evaluations for chain in running),
            sampling_time=sampling_time,
            compile_time=compile_time,
        )

    with single_threaded_blas():
        started = time.perf_counter()
        for index, start in enumerate(starts):
            rng = generator(seed, index)
            chain = (
                Chain(density, dim, cast("NUTS", sampler), rng, start, stop)
                if sampler._is_native
                else sampler._chain(density, dim, warmup, rng, start, stop)
            )
            chain.record(kept.positions[index], kept.stats[index], first=warmup, thin=thin)
            if kept_warmup:
                chain.record(kept_warmup.positions[index], kept_warmup.stats[index], first=0)
            running.append(chain)
        try:
            if sampler._is_native:
                advance_together(running, meeting(warmup), cores, stop, report)
                for index, state in meet([chain.save() for chain in running]).items():
                    cast("Chain", running[index]).restore(state)
            advance_together(running, iterations, cores, stop, report)
        except BaseException as error:
            vars(error)["partial_run"] = collect()
            raise
        run = collect()
    try:
        report()
    except BaseException as error:
        vars(error)["partial_run"] = run
        raise
    return run


def _check(density: object, sampler: object, **counts: int) -> None:
    if not isinstance(sampler, Sampler):
        raise TypeError(f"sampler must be NUTS(...), HMC(...) or another Sampler, not {sampler!r}.")
    for name, value in counts.items():
        require_count(name, value)
    if isinstance(density, NativeDensity):
        if density.dim != counts["dim"]:
            raise ValueError(f"dim is {counts['dim']}, but the density has {density.dim}.")
    elif not callable(density):
        raise TypeError(f"density must be a function x -> (value, gradient), not {density!r}.")
