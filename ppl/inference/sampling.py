"""`sample`, the one entry to every way of drawing from a model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ppl.inference.mcmc import sample_posterior
from ppl.inference.options import Options
from ppl.inference.prior import Prior, sample_prior
from ppl.language import Model, require_model
from ppl.traces import Trace
from samplers import HMC, NUTS

METHODS = {NUTS: sample_posterior, HMC: sample_posterior, Prior: sample_prior}


def sample(
    m: Model,
    sampler: NUTS | HMC | Prior | None = None,
    draws: int = 1000,
    *,
    chains: int = 4,
    seed: int | None = None,
    ad: Any = "auto",
    init: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    cores: int | None = None,
    thin: int = 1,
    progress: bool = True,
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, str | Sequence[str | None]] | None = None,
    keep: Iterable[str] | None = None,
    keep_warmup: bool = False,
) -> Trace:
    """Draw from a model's posterior, or with `Prior()` from its prior.

    Returns a trace for ArviZ: an `xarray.DataTree`, or under ArviZ below 1 an `InferenceData`.
    A `ConvergenceWarning` says if the draws look unreliable. Ctrl-C returns the draws so far.

    Args:
        m: a model function that has been called with its data.
        sampler: `NUTS(...)`, `HMC(...)` or `Prior()`; None is `NUTS()`.
        draws: how many draws each chain keeps, after warm-up and thinning.
        chains: how many chains to run.
        seed: fixes the draws, whatever `cores` is. The trace records it even if it was None.
        ad: "auto", "compiled", "reverse", "forward", "finite", or an object with `prepare(f, x)`.
        init: start values by name, or a list of such dicts, one for each chain. Variables that
            are left out start at random.
        cores: how many threads run chains. None is all for a compiled model, and otherwise one.
        thin: run this many iterations for each draw kept.
        progress: show a bar, in a terminal or a notebook, if the run lasts.
        coords: labels by dimension, as in `{"school": ["A", "B"]}`.
        dims: dimensions by variable, as in `{"theta": ["school"]}`.
        keep: the latents and deterministics to store; None is all.
        keep_warmup: also store the warm-up, as `warmup_posterior` and `warmup_sample_stats`.
    """
    m = require_model(m)
    sampler = NUTS() if sampler is None else sampler
    method = _method(sampler)
    options = Options(
        draws, chains, seed, ad, init, cores, thin, progress, coords, dims, keep, keep_warmup
    )
    return method(m, sampler, options)


def _method(sampler: Any) -> Any:
    if hasattr(sampler, "_sample") and not isinstance(sampler, type):
        return lambda model, sampler, options: sampler._sample(model, options)
    for kind, method in METHODS.items():
        if isinstance(sampler, kind):
            return method
        if sampler is kind:
            raise ValueError(f"Call the sampler: write {kind.__name__}(), not {kind.__name__}.")
    known = ", ".join(f"{kind.__name__}()" for kind in METHODS)
    hint = f" For that many draws, write draws={sampler}." if isinstance(sampler, int) else ""
    raise ValueError(f"sampler must be one of {known}, not {sampler!r}.{hint}")
