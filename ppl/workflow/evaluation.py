"""Evaluate a function of one draw for every draw: from one recording of it, or else in turn."""

import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from ppl.compiler import Computation, Recording, compiling, new_skim, record
from ppl.errors import Location, ModelError, is_ours, warn
from ppl.language.running.run import ModelRun
from ppl.primitives.graph import Graph
from ppl.primitives.repetition import LOST
from ppl.traces.memory import require_memory
from ppl.tracing.control.effects import raise_where
from ppl.tracing.precision import precisely
from ppl.workflow.chance import OneAtATime
from ppl.workflow.stages import Stages

#: Arrays by name, each with a row for every draw.
Rows = dict[str, np.ndarray]
Function = Callable[[dict[str, Any]], Sequence[Any]]
T = TypeVar("T")


class DrawRun(ModelRun):
    """A run at one draw.

    If its recording meets a draw at which the model ends early, it raises `OneAtATime`, and plain
    runs take over.
    """

    expects_all = True

    def rejects(self, error: Exception) -> bool:
        return super().rejects(error) and LOST not in str(error)  # A plain run would hang.

    def reject(self, mask: Any) -> None:
        raise_where(mask, OneAtATime())

    def miscount(self, mask: Any, error: ModelError) -> None:
        raise_where(mask, OneAtATime())


def require_room(count: int, numbers: int) -> None:
    """Refuse results that would have the process killed, and the trace in it lost."""
    require_memory(
        count * numbers, "Use fewer draws, as with trace.isel(draw=slice(None, None, 10))."
    )


def row(inputs: Rows, index: int) -> dict[str, Any]:
    """Return one draw."""
    return {name: rows[index] for name, rows in inputs.items()}


def skimmed(run: Callable[[], T]) -> T:
    """Make a plain run, in which the later passes of a long loop are computed as arrays."""
    skim = new_skim()
    skim.follows_integers = True
    try:
        return skim.run(run)
    except (ModelError, OneAtATime):
        if not skim.is_on:
            raise
    return run()  # Without the skim, a real fault is raised again with a better message.


def recorded(f: Function, inputs: Rows) -> Recording:
    """Record `f` on a dict of traced values, each like one row of the inputs."""
    examples = [np.asarray(rows[0]) for rows in inputs.values()]
    try:
        with np.errstate(all="ignore"):
            return record(lambda *values: f(dict(zip(inputs, values, strict=True))), examples)
    except ModelError:  # Plain runs can do what a trace refuses, and report a fault at its line.
        raise OneAtATime from None
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if is_ours(frame):
            raise
        warn(
            f"{Location.of(frame)} fails on a traced value, so the model runs in Python for each "
            f"draw, which is slower.\n{type(error).__name__}: {error}"
        )
        raise OneAtATime from None


class Together:
    """A function that has been recorded, and made ready for all the rows of its inputs."""

    @compiling()
    def __init__(self, f: Function, inputs: Rows) -> None:
        # A conditional exception is attached to the first result, so a dummy goes first.
        computation = Computation.of_recording(recorded(lambda x: [0.0, *f(x)], inputs))
        self._inputs, self.dtypes = list(inputs.values()), list(computation.dtypes[1:])
        self.graph: Graph = computation.graph
        self._stages = Stages(self.graph, len(self._inputs[0]))

    @np.errstate(all="ignore")
    def first(self) -> list[np.ndarray]:
        """Return the results for the first draw alone."""
        return self._stages(*(rows[:1] for rows in self._inputs))[1:]

    def __call__(self) -> list[np.ndarray]:
        """Return the results in their `dtypes`, for the inputs as they are now."""
        return self._stages.results(self._inputs, [np.dtype(float), *self.dtypes])[1:]


def evaluator(f: Function, inputs: Rows, count: int) -> Callable[[], list[np.ndarray]]:
    """Return a function that gives `f`'s arrays for every draw, from the inputs as they are then.

    An `f` that cannot be recorded, or whose recording is not true to it, is called for each draw.
    """

    @precisely()
    @np.errstate(all="ignore")
    def at(index: int) -> list[np.ndarray]:
        return [np.asarray(result) for result in f(row(inputs, index))]

    first, together = skimmed(lambda: at(0)), None
    require_room(count, sum(result.size for result in first))
    if not inputs or not first:
        return lambda: [np.repeat(result[None], count, axis=0) for result in first]
    if all(result.dtype.kind in "fiub" for result in first):
        with suppress(OneAtATime):
            together = _true_to(first, Together(f, inputs))

    def evaluate() -> list[np.ndarray]:
        with suppress(OneAtATime):
            if together:
                return together()
        return [np.array(column) for column in zip(*map(at, range(count)), strict=True)]

    return evaluate


@precisely()
def _true_to(first: list[np.ndarray], together: Together) -> Together:
    """Return the recorded function if it agrees with a plain run at the first draw."""
    pairs = zip(together.first(), first, strict=True)
    if not all(np.allclose(a, b, rtol=1e-6, equal_nan=True) for a, b in pairs):
        warn(
            "The recorded model differs from a plain run at the first draw, so it runs in Python "
            "for each draw, which is slower."
        )
        raise OneAtATime
    return together
