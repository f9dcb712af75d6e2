"""`sample`, the one entry to every way of drawing from a model."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from ppl.backends import Differentiator
from ppl.errors import ConvergenceWarning, warn
from ppl.fitting.method import Method
from ppl.fitting.options import DEFAULT_CHAINS, Init, Options, Pool
from ppl.gibbs.blocks import MarkovSampler
from ppl.inference.mcmc import MCMC
from ppl.inference.starts import drawn_starts
from ppl.language import Model, require_model
from ppl.primitives.failures import reporting_failures
from ppl.traces import Trace

#: What `sampler=` takes.
SamplerChoice = Method | MarkovSampler | None


def sample(
    m: Model,
    sampler: SamplerChoice = None,
    draws: int = 1000,
    *,
    chains: int = DEFAULT_CHAINS,
    seed: int | None = None,
    ad: Differentiator = "auto",
    init: Init = None,
    cores: int | None = None,
    thin: int = 1,
    progress: bool = True,
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, str | Sequence[str | None]] | None = None,
    keep: Iterable[str] | None = None,
    keep_warmup: bool = False,
    resume: Trace | None = None,
    store: str | PathLike[str] | None = None,
    executor: Pool | None = None,
) -> Trace:
    """Draw from a model's posterior, or with `Prior()` from its prior.

    Returns a trace for ArviZ: an `xarray.DataTree`, or under ArviZ below 1 an `InferenceData`.
    A `ConvergenceWarning` says if the draws look unreliable. Ctrl-C returns the draws so far,
    and any other exception in mid-run carries them as its `partial_trace`.

    Args:
        m: a model function that has been called with its data.
        sampler: such as `NUTS(...)`, `Gibbs(...)`, `ADVI()` or `Prior()`. None is `NUTS()`, which
            sums discrete latents out, or leaves them to `DiscreteGibbs()` if they are too many.
        draws: how many draws each chain keeps, after warm-up and thinning.
        chains: how many chains to run.
        seed: fixes the draws, whatever `cores` is. The trace records it even if it was None.
        ad: "auto", "compiled", "reverse", "forward", "finite", "jax", or an object with
            `prepare(f, x)`.
        init: start values by name, or a list of such dicts, one for each chain. Variables that
            are left out start at random. "prior" or `Pathfinder()` draws a start for each chain.
        cores: how many threads run chains, or if there are more, share a large gradient. None is
            all for a compiled model, and otherwise one.
        thin: run this many iterations for each draw kept.
        progress: show a bar, in a terminal or a notebook, if the run lasts.
        coords: labels by dimension, as in `{"school": ["A", "B"]}`.
        dims: dimensions by variable, as in `{"theta": ["school"]}`.
        keep: the latents and deterministics to store; None is all.
        keep_warmup: also store the warm-up, as `warmup_posterior` and `warmup_sample_stats`.
        resume: a trace whose chains go on, with no new warm-up. The result holds its draws and
            `draws` more. Arguments that are left out are those that made it.
        store: a path like "run.zarr", to which draws and the chains' state are streamed. The
            same call finishes a run that was killed, and one with more `draws` extends it.
        executor: a Dask client or a `concurrent.futures.Executor` that runs the chains.
    """
    m = require_model(m)
    method = method_of(sampler)
    options = Options(
        *(draws, chains, seed, ad, init, cores, thin, progress, coords, dims, keep, keep_warmup),
        resume=resume,
        store=store,
        executor=executor,
    )
    try:
        return run_method(m, method, options)
    except KeyboardInterrupt as interrupt:
        if (trace := getattr(interrupt, "partial_trace", None)) is None:
            raise
    warn(
        f"Sampling was interrupted after {trace.posterior.sizes['draw']} draws in each chain. "
        "They have not been checked for convergence: see summarize(trace). "
        f"To go on, {'repeat the call' if store else 'pass resume=trace'}.",
        ConvergenceWarning,
    )
    return trace


def run_method(m: Model, method: Method, options: Options) -> Trace:
    """Return a whole trace, or raise: unlike `sample`, this lets Ctrl-C through."""
    for name in () if method._runs_chains else ("resume", "store", "executor"):
        if getattr(options, name) is not None:
            raise ValueError(
                f"{name}= is for Markov chains, such as those of NUTS(), and "
                f"{type(method).__name__} runs none. Leave it out."
            )
    with reporting_failures():
        if isinstance(options.init, str | Method) and options.resume is None:
            options.starts = drawn_starts(m, options)
        return method._sample(m, options)


def method_of(sampler: object) -> Method:
    """Check the `sampler` argument of `sample`, and return the method that it asks for."""
    if isinstance(sampler, Method):
        return sampler
    if isinstance(sampler, MarkovSampler | None):
        return MCMC(sampler)
    if isinstance(sampler, type) and issubclass(sampler, Method | MarkovSampler):
        raise ValueError(f"Call the sampler: write {sampler.__name__}(), not {sampler.__name__}.")
    hint = f" For that many draws, write draws={sampler}." if isinstance(sampler, int) else ""
    if hasattr(sampler, "step"):
        hint = " A sampler of your own must be a subclass of ppl.Sampler."
    raise ValueError(f"sampler must be a sampler like NUTS() or Prior(), not {sampler!r}.{hint}")
