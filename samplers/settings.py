"""What a user chooses about a sampler. These objects hold no state and can be reused."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real

from samplers.hamiltonian import Hamiltonian
from samplers.kernel.layout import STATISTICS
from samplers.sampler import Sampler

METRICS = ("auto", "diag", "dense", "lowrank")
DEEPEST_TREE = 30


@dataclass(frozen=True)
class NUTS(Hamiltonian):
    """The No-U-Turn sampler, with multinomial selection of the next point.

    Args:
        warmup: how many draws tune the sampler. None is 300, and up to 1,500 for a chain that
            is slow to settle. It also lets slow chains make up to 8 transitions for each draw.
        target_accept: the mean acceptance rate that tuning aims for. A higher one takes
            smaller steps, which is slower and diverges less. Signs of a funnel raise it.
        max_depth: a trajectory has fewer than `2 ** max_depth` steps.
        metric: "diag" learns a scale for each coordinate, "dense" all correlations too, and
            "lowrank" the strongest few. "auto" picks whichever promises most for its cost.
        reparameterize: whether warm-up chooses, for each latent of a hierarchical model, a form
            between centred and non-centred. False samples the model as it is written.
    """

    warmup: int | None = None
    target_accept: float = 0.8
    _: KW_ONLY
    max_depth: int = 10
    metric: str = "auto"
    reparameterize: bool = True

    def __post_init__(self) -> None:
        if _is_between(self.warmup, 0, 1):
            raise ValueError(
                f"The first argument of NUTS is the number of warm-up draws, not {self.warmup}. "
                f"To set the acceptance rate, write NUTS(target_accept={self.warmup})."
            )
        if self.warmup is not None:
            require_count("warmup (the number of warm-up draws)", self.warmup, least=0)
        if not _is_between(self.target_accept, 0, 1):
            raise ValueError(
                f"target_accept must lie strictly between 0 and 1, not {self.target_accept!r}."
            )
        require_count("max_depth", self.max_depth)
        if self.max_depth > DEEPEST_TREE:
            raise ValueError(f"max_depth must be at most {DEEPEST_TREE}, not {self.max_depth}.")
        if self.metric not in METRICS:
            known = ", ".join(map(repr, METRICS))
            raise ValueError(f"metric must be one of {known}, not {self.metric!r}.")


@dataclass(frozen=True)
class HMC(Hamiltonian):
    """Hamiltonian Monte Carlo with a chosen trajectory length.

    Args:
        step_size: None tunes the step size and the metric as `NUTS()` does. A number is used as
            it is, with the identity metric, and warm-up then only discards draws.
        n_steps: the mean number of leapfrog steps. Each draw takes from half to one and a half
            times as many, because a fixed length can bring every trajectory back to its start.
        warmup: how many draws come before those that are kept; None is as for `NUTS`.
    """

    step_size: float | None = None
    n_steps: int = 16
    _: KW_ONLY
    warmup: int | None = None

    statistics = {name: kind for name, kind in STATISTICS.items() if "tree" not in name}

    def __post_init__(self) -> None:
        if self.step_size is not None and not _is_between(self.step_size, 0, math.inf):
            raise ValueError(
                f"step_size must be a positive number, or None to tune it, not {self.step_size!r}."
            )
        require_count("n_steps", self.n_steps)
        if self.warmup is not None:
            require_count("warmup (the number of warm-up draws)", self.warmup, least=0)


def warmup_draws(sampler: Sampler) -> int:
    """Return the length of the sampler's warm-up, with the default filled in."""
    if sampler.warmup is None:
        return sampler._default_warmup
    require_count("warmup (the number of warm-up draws)", sampler.warmup, least=0)
    return int(sampler.warmup)


def require_count(name: str, value: object, least: int = 1) -> None:
    """Raise ValueError unless `value` is an integer, `least` or more."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer, at least {least}, not {value!r}.")


def _is_between(value: object, lower: float, upper: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and lower < float(value) < upper
