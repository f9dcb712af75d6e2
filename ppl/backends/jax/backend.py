"""Recording and differentiating as the compiled backend does, with XLA as the compiler."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import jax
import numpy as np

from ppl.backends.jax.translation import Translation
from ppl.backends.prepared import Function, Gradient, Prepared, scalar
from ppl.backends.verification import disagreement
from ppl.compiler import Computation, Recording, RowMap, compiling, record
from ppl.compiler.rewriting.data import with_data_reduced
from ppl.primitives.graph import Graph, ancestors, pull_back
from ppl.tracing.runs import CannotCompile, state


class JaxBackend:
    """A backend by the public protocol. It compiles again only when the computation changes."""

    name = "jax"
    _last: tuple[Recording, Gradient] | None = None

    def prepare(self, f: Callable[..., Any], x: np.ndarray, *inputs: np.ndarray) -> Gradient:
        """Return a function from a vector like `x`, and any inputs, to `f`'s value and gradient."""
        try:
            with compiling():
                recording = record(lambda *args: [f(*args)], [x, *inputs])
                if (last := self._last) and last[0].matches(recording):
                    return last[1]
                program = _program(with_data_reduced(Computation.of_recording(recording).graph))
                value, _ = program(x, *inputs)
                if found := disagreement(
                    lambda *args: (f(*args), []), value, x, inputs, lambda v: program(v, *inputs)[0]
                ):
                    raise CannotCompile(found.description)
        except CannotCompile as error:
            error.args = (str(error).replace('ad="compiled"', 'ad="jax"'),)
            raise
        self._last = recording, program
        return program


class Jax(Prepared):
    """JAX gives the gradient. The further arrays are wanted in NumPy, so LLVM gives those."""

    def __init__(
        self, f: Function, x: np.ndarray, inputs: Sequence[np.ndarray], previous: Prepared | None
    ) -> None:
        self._backend: JaxBackend = previous._backend if isinstance(previous, Jax) else JaxBackend()
        self._examples = [x, *inputs]
        gradient = self._backend.prepare(lambda *args: scalar(f(*args)[0]), x, *inputs)
        super().__init__(JaxBackend.name, f, gradient)

    @cached_property
    def _map(self) -> RowMap:
        return Computation.of(lambda *args: self._f(*args)[1], self._examples).map()

    def outputs(self, xs: np.ndarray, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._map(xs, *inputs)


def _program(graph: Graph) -> Gradient:
    """Compile a graph's scalar output and its gradient, which comes from our rules, not JAX's."""
    x, (value,) = graph.inputs[0], graph.outputs
    [gradient] = pull_back(ancestors([value]), [(value, np.float64(1))], [x])
    both = Graph(graph.inputs, [value, np.zeros(x.shape) if gradient is None else gradient])
    translation = Translation()
    with _settings():
        # One array comes back, since each costs a wait for the device.
        joined = jax.jit(lambda *args: jax.numpy.hstack(translation.run(both, *args)))
        executable = joined.lower(*(np.zeros(node.shape) for node in graph.inputs)).compile()

    def call(*args: np.ndarray) -> tuple[float, np.ndarray]:
        translation.is_precise = state.is_precise
        with _settings():
            result = np.array(executable(*(np.asarray(arg, float) for arg in args)))
        translation.raise_pending()
        return float(result[0]), result[1:]

    return call


@contextmanager
def _settings() -> Iterator[None]:
    """Make JAX act as NumPy does, on this thread and inside the block alone."""
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.disable_jit(False),
    ):
        yield
