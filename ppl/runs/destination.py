"""Where draws go as they are made, and the usual such place: memory."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.fitting.options import Options
from ppl.runs.checkpoint import ATTRIBUTE, GROUP, Checkpoint
from ppl.runs.plan import TracePlan
from ppl.traces import Trace, build_trace
from ppl.traces.convergence import Arrays
from ppl.traces.memory import require_memory

# At most this many numbers are held in memory only to be checked for convergence.
CHECKED_NUMBERS = 2**24


class Destination(ABC):
    """Takes draws a stretch at a time. They count once a checkpoint is committed after them."""

    checkpoint: Checkpoint | None = None
    _plan: TracePlan

    @property
    def draws(self) -> int:
        """How many of the draws that were asked for each chain has."""
        return min(self.checkpoint.draws, self._plan.draws) if self.checkpoint else 0

    @abstractmethod
    def begin(self, plan: TracePlan) -> None:
        """Make room for the plan's groups."""

    @abstractmethod
    def write(self, group: str, start: int, arrays: Arrays) -> None:
        """Take what is planned of these (chain, draw, ...) arrays, as draws from `start` on."""

    @abstractmethod
    def commit(self, checkpoint: Checkpoint, attrs: Mapping[str, Any]) -> None:
        """Take a new checkpoint and the trace's attributes."""

    @abstractmethod
    def to_check(self) -> tuple[Arrays, Arrays]:
        """Return the variables and statistics of a finished run, for the convergence check."""

    @abstractmethod
    def trace(self) -> Trace:
        """Return the committed draws."""


class InMemory(Destination):
    """Collects a trace in memory, after the draws of the one that it resumes."""

    def __init__(self, options: Options) -> None:
        self._resumed = options.resume

    def begin(self, plan: TracePlan) -> None:
        require_memory(plan.chains * sum(group.numbers for group in plan.groups.values()))
        self._plan = plan
        self._groups = dict(plan.groups)
        if self._resumed is None and plan.chains * plan.unkept.numbers <= CHECKED_NUMBERS:
            self._groups["unkept"] = plan.unkept
        self._arrays: dict[str, dict[str, np.ndarray]] = {group: {} for group in self._groups}
        if self._resumed is not None:
            from ppl.runs.resuming import draws_of

            for group, arrays in draws_of(self._resumed, plan).items():
                self.write(group, 0, arrays)

    def write(self, group: str, start: int, arrays: Arrays) -> None:
        planned, held = self._groups[group], self._arrays[group]
        for name in planned.columns:
            values = arrays[name]
            if name not in held:
                shape = (len(values), planned.draws, *values.shape[2:])
                held[name] = np.empty(shape, values.dtype)
            elif not np.can_cast(values.dtype, held[name].dtype):
                # A deterministic such as max(0, x) may be an integer at first.
                with np.errstate(invalid="ignore"):
                    held[name] = held[name].astype(np.result_type(values, held[name]))
            held[name][:, start : start + values.shape[1]] = values
        if group == "posterior" and "unkept" in self._groups:
            self.write("unkept", start, arrays)

    def commit(self, checkpoint: Checkpoint, attrs: Mapping[str, Any]) -> None:
        self._attrs, self.checkpoint = attrs, checkpoint

    def to_check(self) -> tuple[Arrays, Arrays]:
        arrays = self._arrays
        return arrays["posterior"] | arrays.get("unkept", {}), arrays["sample_stats"]

    def trace(self) -> Trace:
        assert self.checkpoint is not None
        groups: dict[str, Arrays] = {group: self._arrays[group] for group in self._plan.groups}
        for group in ("posterior", "sample_stats"):
            groups[group] = {name: a[:, : self.draws] for name, a in groups[group].items()}
        groups["observed_data"] = self._plan.observed
        trace = build_trace(groups, self._plan.labels, self._attrs)
        trace[GROUP].attrs[ATTRIBUTE] = self.checkpoint.encode()
        return trace
