"""What a Markov sampler must offer, and its chains as they run on the threads of this process."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ppl.compiler.threads import helpers
from ppl.density.angles import Winding
from ppl.density.audit import Audit
from ppl.fitting.angles import AngleChain
from ppl.fitting.options import Options
from ppl.language import Model
from ppl.language.running.layout import Layout
from samplers.start import generator
from samplers.threads import MarkovChain, State, advance_together, available_cores

# A step of fewer nanoseconds has no loop that spare cores could share.
_LEAST_HELPED = 10_000


class Process(Protocol):
    """A sampler made ready for one model: it makes chains, and says what their rows mean.

    A chain's state includes `iteration`, `position`, `divergences` and `gradient_evaluations`.
    """

    model: Model
    sampler: Any
    layout: Layout
    #: The length of a position: floats that stand for every latent, discrete ones too.
    dim: int
    warmup: int
    #: The iteration at which `samplers.meeting` compares the chains, if their states allow it.
    meeting: int | None
    #: The name and dtype of each column in a row of statistics. A dtype of None hides it.
    statistics: dict[str, Any]
    #: The sampler's `name` and arguments as JSON values, the same in every Python process.
    settings: dict[str, Any]
    #: Whether chains run without the GIL.
    is_native: bool
    #: Holds what the chains compute to plain runs of the model.
    audit: Audit
    #: The coordinates that are angles.
    angles: Winding
    #: The seconds that running chains have spent compiling, which are no part of sampling.
    late_compile_time: float

    def start(
        self, values: Mapping[str, Any], rng: np.random.Generator, stop: ctypes.c_int64
    ) -> MarkovChain:
        """Return a new chain that starts at these values, and at random ones for the rest."""

    def restore(self, state: State, stop: ctypes.c_int64) -> MarkovChain:
        """Return a chain that goes on exactly as the one that saved `state` would have."""

    def log_density(self, position: np.ndarray) -> float:
        """Return the joint log density, by which a resumed run recognises its model."""

    def probes(self, positions: np.ndarray) -> dict[str, list[float]]:
        """Return further numbers for each position, where the log density tells too little."""

    def variables(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """Map (n, dim) positions to latents and deterministics, each (n, *shape)."""

    def observed(self) -> dict[str, np.ndarray]:
        """Return the observations by name."""

    def describe(self, states: Sequence[State]) -> dict[str, Any]:
        """Return attributes for the trace, `ad` among them."""

    def raise_pending(self) -> None:
        """Raise what the user's code raised while machine code was calling it."""


class Stretch(NamedTuple):
    """An order to advance to iteration `until`, and keep every `thin`-th draw from `first` on.

    `positions` and `stats` are shaped (chain, draw, column), and are there to be filled.
    """

    until: int
    first: int
    thin: int
    positions: np.ndarray
    stats: np.ndarray


class Chains:
    """Chains that run on threads, one stretch at a time: new ones, or those that saved `states`.

    A stretch should last about `seconds`, and take at least `shortest` iterations.
    """

    def __init__(
        self, process: Process, options: Options, states: Sequence[State] | None = None
    ) -> None:
        self._process = process
        self._stop = stop = ctypes.c_int64(0)
        self._cores = options.cores or (available_cores() if process.is_native else 1)
        self._chains: list[Any]
        if states is None:
            starts = enumerate(options.starts)
            self._chains = [process.start(v, generator(options.seed, i), stop) for i, v in starts]
        else:
            self._chains = [process.restore(state, stop) for state in states]
        if process.angles.positions.size:
            self._chains = [
                AngleChain(chain, process.angles, process.warmup, process.log_density)
                for chain in self._chains
            ]
        # Ctrl-C waits while the draws of a stretch are named, which is slow in Python. In machine
        # code the greater cost is that cores wait for each other at the end of a stretch.
        self.seconds, self.shortest = (2.0, 32) if process.is_native else (0.5, 1)
        self.step_cost = self._chains[0].step_cost

    @property
    def iterations(self) -> list[int]:
        """How far each chain has come. The rows of a stretch are filled up to there."""
        return [chain.iteration for chain in self._chains]

    @property
    def divergences(self) -> int:
        """How many iterations after warm-up diverged."""
        return sum(chain.divergences for chain in self._chains)

    def advance(self, stretch: Stretch, poll: Callable[[], None]) -> None:
        """Run a stretch, while this thread calls `poll`. An exception ends the chains for good."""

        def check() -> None:
            # Machine code can only reject the point at which the user's code raised.
            self._process.raise_pending()
            poll()

        for index, chain in enumerate(self._chains):
            chain.record(
                stretch.positions[index], stretch.stats[index], stretch.first, stretch.thin
            )
        with helpers(self._cores - len(self._chains) if self.step_cost > _LEAST_HELPED else 0):
            advance_together(self._chains, stretch.until, self._cores, self._stop, check)
        self._process.raise_pending()

    def replace(self, index: int, state: State) -> None:
        """Let one chain go on from another state, between stretches."""
        self._chains[index] = self._process.restore(state, self._stop)

    def save(self) -> list[State]:
        """Return each chain's state, between stretches."""
        return [chain.save() for chain in self._chains]
