"""What every Markov sampler offers, built in or a user's own."""

from __future__ import annotations

import ctypes
import zlib
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from samplers.density import Density
from samplers.target import Names, Target
from samplers.threads import MarkovChain, Origin, State
from samplers.transition import TransitionChain


class Sampler:
    """A Markov transition on a log density. A subclass defines `step`, and perhaps `init`.

    The object holds settings only, and all chains share it. What changes goes in the state.

    Attributes:
        warmup: how many steps come before the draws that are kept; None is 300.
        statistics: the name and type of each diagnostic that `step` returns.
        needs_gradient: whether `step` calls `density.value_and_grad`.
        takes_integers: whether a position may hold discrete latents, as whole numbers.
    """

    warmup: int | None = None
    statistics: ClassVar[Mapping[str, Any]] = {}
    needs_gradient: ClassVar[bool] = False
    takes_integers: ClassVar[bool] = False
    _default_warmup: ClassVar[int] = 300

    def init(self, position: np.ndarray, density: Target, rng: np.random.Generator) -> State:
        """Return a chain's first state: a dict of numbers and arrays, with its "position"."""
        return {"position": position}

    def step(
        self, state: State, density: Target, rng: np.random.Generator, tuning: float
    ) -> tuple[State, Mapping[str, Any]]:
        """Return the next state and this step's `statistics`.

        `tuning` falls from 1 during warm-up, and is 0 after it. Between two steps the density and
        the position may both change, as in Gibbs, so a state should keep no value of the density.
        """
        raise NotImplementedError(
            f"{type(self).__name__} has no method step(self, state, density, rng, tuning)."
        )

    @property
    def _is_native(self) -> bool:
        """Whether `_chain` takes its steps in machine code."""
        return False

    @property
    def _columns(self) -> dict[str, Any]:
        """The dtype of each column in a chain's row of statistics, or None if it means nothing."""
        return {"lp": np.float64, **self.statistics}

    def _chain(
        self,
        density: Density,
        dim: int,
        warmup: int,
        origin: Origin,
        init: Any,
        stop: ctypes.c_int64,
        names: Names | None = None,
    ) -> MarkovChain:
        """Return a chain that starts from a generator and `init`, or goes on from a saved state."""
        return TransitionChain(self, Target(density, dim, names), warmup, origin, init, stop)


def arguments_of(sampler: object) -> dict[str, Any]:
    """Return a sampler's settings as JSON values that are the same in every Python process."""
    return {name: _plain(value) for name, value in vars(sampler).items() if name[0] != "_"}


def _plain(value: object) -> Any:
    if value is None or isinstance(value, str | int | float | np.number):
        return value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, Sampler):
        return [type(value).__name__, arguments_of(value)]
    if hasattr(value, "__array__") and (array := np.asarray(value)).dtype != object:
        return f"array with checksum {zlib.crc32(array.tobytes())}"
    return getattr(value, "__name__", type(value).__name__)
