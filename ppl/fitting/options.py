"""The arguments of `sample`, checked before any long work begins."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from os import PathLike
from random import SystemRandom
from typing import Any, Protocol

from ppl.backends import Differentiator
from ppl.backends.choice import require_backend
from ppl.fitting.method import Method
from ppl.language.running.layout import LATENT, RECORDED, Layout
from ppl.traces import Labels, Trace
from ppl.traces.labelling import labels_for
from samplers.settings import require_count

# netCDF stores the seed as a signed 64-bit integer.
SEED_BITS = 63
DEFAULT_CHAINS = 4
Init = Mapping[str, Any] | Sequence[Mapping[str, Any]] | str | Method | None


class DaskClient(Protocol):
    def get_executor(self, *, pure: bool) -> Executor: ...


#: What `executor=` takes.
Pool = Executor | DaskClient


@dataclass
class Options:
    """How to run, whatever the sampler. `seed` is filled in if it was None."""

    draws: int
    chains: int
    seed: Any
    ad: Differentiator
    init: Init
    cores: int | None
    thin: int
    progress: bool
    coords: Mapping[str, Any] | None
    dims: Mapping[str, str | Sequence[str | None]] | None
    keep: Iterable[str] | None
    keep_warmup: bool
    resume: Trace | None = None
    store: str | PathLike[str] | None = None
    executor: Pool | None = None
    #: Whether angles may cross their seam. A run that began without that goes on without it.
    winds: bool = True
    #: Whether discrete latents may be summed out. The same holds.
    sums: bool = True

    def __post_init__(self) -> None:
        for name in ("draws", "chains", "thin"):
            require_count(name, getattr(self, name))
        if self.cores is not None:
            require_count("cores", self.cores)
        self.is_seeded = self.seed is not None
        if self.seed is None:
            self.seed = SystemRandom().getrandbits(SEED_BITS)
        require_count("seed", self.seed, least=0)
        self.seed = int(self.seed)
        if self.seed >> SEED_BITS:
            raise ValueError(f"seed must be below 2**{SEED_BITS}, not {self.seed}.")
        require_backend(self.ad)
        self.starts = _starts(self.init, self.chains)
        if isinstance(self.keep, str):
            self.keep = [self.keep]
        elif self.keep is not None:
            if not isinstance(self.keep, Iterable):
                raise ValueError(f"keep must be a list of variable names, not {self.keep!r}.")
            self.keep = list(self.keep)
        if self.store is not None:
            if (
                not isinstance(self.store, str | PathLike)
                or not self.store
                or "://" in str(self.store)
            ):
                raise ValueError(f'store must be a local path like "run.zarr", not {self.store!r}.')
            if self.resume is not None:
                raise ValueError(
                    "Pass resume= or store=, not both. A store continues by itself: repeat the "
                    "call that made it, with more draws if you like."
                )

    def for_worker(self) -> "Options":
        """Return the options without what only the calling process can use."""
        return replace(self, resume=None, store=None, executor=None, progress=False)

    def labels(self, layout: Layout) -> Labels:
        """Check `coords` and `dims` against the variables that a trace of this model can hold."""
        observed = [variable for variable in layout.variables.values() if variable.has_data]
        variables = [*layout.having(LATENT, RECORDED), *observed]
        return labels_for(layout, variables, self.coords, self.dims)

    def kept(self, layout: Layout) -> list[str]:
        """Return the latents and deterministics to store, in the model's order."""
        names = [variable.name for variable in layout.having(LATENT, RECORDED)]
        if self.keep is None:
            return names
        if not self.keep or any(name not in names for name in self.keep):
            raise ValueError(
                f"keep must name some of the model's latents and deterministics "
                f"({', '.join(names)}), but it is {self.keep!r}."
            )
        return [name for name in names if name in self.keep]


def _starts(init: Init, chains: int) -> Sequence[Mapping[str, Any]]:
    """Return a dict of start values, perhaps empty, for each chain."""
    if init is None or isinstance(init, Mapping):
        return [init or {}] * chains
    if isinstance(init, Method) or (isinstance(init, str) and init == "prior"):
        return [{}] * chains  # Placeholders, until `run_method` draws the starts.
    if not isinstance(init, list | tuple) or not all(isinstance(one, Mapping) for one in init):
        raise ValueError(
            "init must be a dict of values by variable name, a list with a dict for each chain, "
            f'"prior" or Pathfinder(), not {init!r}.'
        )
    if len(init) != chains:
        raise ValueError(f"init has {len(init)} dicts, but there are {chains} chains.")
    return init
