"""The arguments of `sample`, checked before any long work begins."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from random import SystemRandom
from typing import Any

from ppl.backends.choice import require_backend
from ppl.language.layout import LATENT, RECORDED, Layout
from ppl.traces import Labels
from samplers.settings import require_count

# netCDF stores the seed as a signed 64-bit integer.
SEED_BITS = 63


@dataclass
class Options:
    """How to run, whatever the sampler. `seed` is filled in if it was None."""

    draws: int
    chains: int
    seed: Any
    ad: Any
    init: Any
    cores: int | None
    thin: int
    progress: bool
    coords: Any
    dims: Any
    keep: Any
    keep_warmup: bool

    def __post_init__(self) -> None:
        for name in ("draws", "chains", "thin"):
            require_count(name, getattr(self, name))
        if self.cores is not None:
            require_count("cores", self.cores)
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

    def labels(self, layout: Layout) -> Labels:
        """Check `coords` and `dims` against the variables that a trace of this model can hold."""
        observed = [variable for variable in layout.variables.values() if variable.has_data]
        variables = [*layout.having(LATENT, RECORDED), *observed]
        return Labels({v.name: v.shape for v in variables}, self.coords, self.dims)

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


def _starts(init: Any, chains: int) -> Sequence[Mapping[str, Any]]:
    """Return a dict of start values, perhaps empty, for each chain."""
    if init is None or isinstance(init, Mapping):
        return [init or {}] * chains
    if not isinstance(init, list | tuple) or not all(isinstance(one, Mapping) for one in init):
        raise ValueError(
            "init must be a dict of values by variable name, or a list with a dict for each "
            f"chain, not {init!r}."
        )
    if len(init) != chains:
        raise ValueError(f"init has {len(init)} dicts, but there are {chains} chains.")
    return init
