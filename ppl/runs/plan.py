"""What the trace of a run will hold, known before its first draw."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

from numpy.typing import DTypeLike

from ppl.fitting.chains import Process
from ppl.fitting.options import Options
from ppl.language.running.layout import LATENT, RECORDED
from ppl.runs.checkpoint import Checkpoint
from ppl.runs.identity import identity_of, positions_of, require_same, require_same_draws


class DrawType(NamedTuple):
    """The shape and type of one draw of a variable or statistic."""

    shape: tuple[int, ...]
    dtype: DTypeLike


class PlannedGroup(NamedTuple):
    """A group of a trace, with this many draws of its columns for each chain."""

    draws: int
    columns: dict[str, DrawType]

    @property
    def numbers(self) -> int:
        """How many numbers it holds for each chain."""
        return self.draws * sum(prod(column.shape) for column in self.columns.values())


class TracePlan:
    """The groups of draws, the data and the labels of a trace, and the identity of its run.

    It refuses to follow an `earlier` checkpoint of another run.
    """

    def __init__(self, process: Process, options: Options, earlier: Checkpoint | None) -> None:
        layout = process.layout
        self.chains, self.draws = options.chains, options.draws
        self.observed = process.observed()
        self.identity = identity_of(process, options, self.observed)
        self._process, self._thin = process, options.thin
        self._source = "The trace" if options.store is None else f"The store {options.store}"
        if earlier is not None:
            require_same(earlier, self.identity, process, self._source)
        self.labels, kept = options.labels(layout), options.kept(layout)

        columns = {v.name: DrawType(v.shape, v.dtype) for v in layout.having(LATENT, RECORDED)}
        variables = {name: columns[name] for name in kept}
        stats = {name: DrawType((), t) for name, t in process.statistics.items() if t is not None}
        self.groups = {
            "posterior": PlannedGroup(self.draws, variables),
            "sample_stats": PlannedGroup(self.draws, stats),
        }
        if options.keep_warmup and process.warmup:
            self.groups["warmup_posterior"] = PlannedGroup(process.warmup, variables)
            self.groups["warmup_sample_stats"] = PlannedGroup(process.warmup, stats)
        #: The latents that `keep` leaves out, whose convergence matters all the same.
        self.unkept = PlannedGroup(
            self.draws,
            {v.name: columns[v.name] for v in layout.having(LATENT) if v.name not in variables},
        )
        #: How many numbers one draw takes while it is being named.
        self.width = process.dim + len(process.statistics) + PlannedGroup(1, columns).numbers

    def settled(self, checkpoint: Checkpoint, group: str) -> int:
        """Return how many draws of a group lie behind the chains, and are never made again."""
        iteration, warmup = checkpoint.states[0]["iteration"], self._process.warmup
        if group.startswith("warmup"):
            return min(iteration, warmup)
        return max(0, iteration - warmup) // self._thin

    def require_own(self, groups: Mapping[str, Mapping[str, Any]], checkpoint: Checkpoint) -> None:
        """Refuse earlier draws that the model does not give at the positions that made them."""
        group = "posterior" if self.settled(checkpoint, "posterior") else "warmup_posterior"
        if group not in groups or not (count := self.settled(checkpoint, group)):
            return
        known = [(count - 1, positions_of(checkpoint.states)[:, None])]
        if checkpoint.first_positions is not None and checkpoint.first_positions.size:
            known.append((0, checkpoint.first_positions))
        for start, positions in known:
            rows = slice(start, start + positions.shape[1])
            draws = {name: array[:, rows] for name, array in groups[group].items()}
            require_same_draws(self._process, positions, draws, self._source)
