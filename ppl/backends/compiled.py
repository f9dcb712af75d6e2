"""The backend that records a function once and runs it as machine code."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ppl.backends import reverse
from ppl.backends.forward import parts_a_tie
from ppl.backends.prepared import Function, Prepared, scalar
from ppl.backends.verification import disagreement
from ppl.compiler import Computation, Recording, RowMap, compiling, record
from ppl.primitives.factorisations import eigh
from ppl.tracing.array import PLACEHOLDER
from ppl.tracing.runs import CannotCompile, DerivativeError
from samplers import NativeDensity


def compiled(
    f: Function, x: np.ndarray, inputs: Sequence[np.ndarray], previous: Prepared | None
) -> Prepared:
    """Record `f`, and compile it unless `previous` is the very same computation."""

    def results(*args: Any) -> list[Any]:
        value, outputs = f(*args)
        return [scalar(value), *outputs]

    with compiling():
        try:
            recording = record(results, [x, *inputs])
        except DerivativeError as error:
            # A recording also follows values with no derivative, such as `np.floor(x)`. The tape
            # does not, so it raises only if a derivative really is lost.
            reverse.value_and_gradient(lambda v: results(v, *inputs)[0], x.copy())
            reason = "a value that changes between calls goes into code that cannot be recorded"
            raise CannotCompile(reason, error.location) from None
        if isinstance(previous, Compiled) and previous.is_of(recording):
            return previous
        prepared = Compiled(f, Computation.of_recording(recording), [x, *inputs], recording)
        # A recording never sees the numbers in `x`, so this is as good as a second point.
        value = prepared(x, *inputs)[0]
        if found := disagreement(f, value, x, inputs, lambda v: prepared(v, *inputs)[0]):
            raise CannotCompile(found.description)
    return prepared


class Compiled(Prepared):
    """The machine code of `computation`, which stands for `f`."""

    def __init__(
        self,
        f: Function,
        computation: Computation,
        examples: Sequence[np.ndarray],
        recording: Recording | None = None,
    ) -> None:
        self._computation, self._recording = computation, recording
        self._program = program = computation.gradient(examples)
        self._has_eigh = computation.uses(eigh)
        self.native = NativeDensity(
            examples[0].size, program.address, program.workspace, program.cost
        )
        super().__init__("compiled", f, program)

    def is_of(self, recording: Recording) -> bool:
        return self._recording is not None and self._recording.matches(recording)

    def __call__(self, x: np.ndarray, *inputs: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._call(self._program, x, inputs)
        if self._has_eigh:
            with np.errstate(all="ignore"):
                if parts_a_tie(lambda v: self._f(v, *inputs)[0], x):
                    gradient[:] = np.nan
        return value, gradient

    @cached_property
    def _map(self) -> RowMap:
        return self._computation[1:].map(few_rows=True)

    def outputs(self, xs: np.ndarray, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._map(xs, *inputs)

    def raise_pending(self) -> None:
        try:
            self._program.raise_pending()
        except Exception as error:
            if PLACEHOLDER in str(error) and not hasattr(error, "__notes__"):
                error.add_note('Machine code keeps no numbers for this message. ad="reverse" does.')
            raise
