"""Our primitives in JAX's. One that JAX lacks calls back to its own `evaluate`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Rules, rebuilt
from ppl.compiler.rewriting.exactness import exact_nodes
from ppl.compiler.rewriting.lowering import expanded
from ppl.compiler.rolling.loop import Body, Plan, loop
from ppl.primitives.core import PRIMITIVES, Array, size_of
from ppl.primitives.elementwise import Elementwise, multiply
from ppl.primitives.graph import Graph, Node, ancestors, substitute
from ppl.primitives.structure import positions
from ppl.tracing.precision import precisely

_EXPAND = Rules(SIMPLIFY)
_EXPAND.on(Elementwise)(expanded)


def _joined(*pieces: Array) -> Array:
    return jnp.concatenate([np.zeros(0), *map(jnp.ravel, pieces)])


def _gather(x: Array, index: Array) -> Array:
    if isinstance(index, jax.Array):
        return jnp.where(index >= 0, jnp.ravel(x)[index.astype(int)], np.nan)
    flat = np.ravel(index).astype(int)
    if (np.diff(flat) == 1).all():
        return jnp.ravel(x)[flat[0] : flat[-1] + 1].reshape(np.shape(index))
    return jnp.ravel(x)[flat].reshape(np.shape(index))


def _scatter(values: Array, index: Array, size: int) -> Array:
    targets = jnp.where(index >= 0, index, size).astype(int)
    return jnp.zeros(size).at[targets.ravel()].add(jnp.ravel(values), mode="drop")


def _or_nan(matrices: Array) -> Array:
    """Make the whole of a matrix NaN if any of it is not finite, as a failed factorisation is."""
    return jnp.where(jnp.isfinite(matrices).all((-2, -1), keepdims=True), matrices, np.nan)


def _solve_lower(lower: Array, b: Array, transpose: bool) -> Array:
    stack = np.broadcast_shapes(lower.shape[:-2], b.shape[:-2])
    lower, b = (jnp.broadcast_to(x, stack + x.shape[-2:]) for x in (lower, b))
    return lax.linalg.triangular_solve(lower, b, left_side=True, lower=True, transpose_a=transpose)


def _exact_if_whole(function: Callable[..., Array], inverse: Callable[..., Array]) -> Any:
    def form(x: Array) -> Array:
        whole = jnp.rint(y := function(x))
        return jnp.where(inverse(whole) == x, whole, y)

    return form


_NUMPY = """absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh copysign cos cosh
divide equal exp expm1 floor fmod hypot less less_equal log log1p logical_and logical_or matmul
maximum minimum multiply negative not_equal power rint sin sinh sqrt subtract tan tanh where"""
_SCIPY = "digamma erf erfc erfinv gammaln i0e i1e ndtr ndtri"

_FORMS: dict[str, Callable[..., Array]] = {
    **{name: getattr(jnp, name) for name in _NUMPY.split()},
    **{name: getattr(special, name) for name in _SCIPY.split()},
    "cbrt": _exact_if_whole(jnp.cbrt, lambda y: y * y * y),
    "log2": _exact_if_whole(jnp.log2, lambda y: 2.0**y),
    "log10": _exact_if_whole(jnp.log10, lambda y: 10.0**y),
    "exp_negative": jnp.exp,
    "log1p_unit": jnp.log1p,
    "chain": lambda a, b: jnp.where((a == 0) | (b == 0), 0.0, a * b),
    "reshape": lambda x, shape: jnp.reshape(x, shape),
    "broadcast": jnp.broadcast_to,
    "gather": _gather,
    "scatter": _scatter,
    "concatenate": _joined,
    "sum": lambda x, axes: jnp.sum(x, axes, keepdims=True),
    "max": lambda x, axes: jnp.max(x, axes, keepdims=True),
    "cumsum": lambda x, reverse: lax.cumsum(x, x.ndim - 1, reverse),
    "cumprod": lambda x: lax.cumprod(x, x.ndim - 1),
    "argsort": jnp.argsort,
    "cholesky": lambda a: _or_nan(lax.linalg.cholesky(a, symmetrize_input=False)),
    "solve_lower": _solve_lower,
    "solve": lambda a, b: _or_nan(jnp.linalg.solve(a, b)),
}


class Translation:
    """Runs graphs on JAX's arrays, and keeps what Python code raises when XLA calls it."""

    def __init__(self) -> None:
        self._errors: list[BaseException] = []
        self.is_precise = False  # as the caller's thread is: XLA has threads of its own

    def run(self, graph: Graph, *inputs: Array) -> list[Array]:
        graph = rebuilt(graph, _EXPAND, exact_nodes(graph.outputs))
        values, exact = dict(zip(graph.inputs, inputs, strict=True)), exact_nodes(graph.outputs)
        for node in ancestors(graph.outputs, values):
            args, name = substitute(node.args, values), node.primitive.name
            if node.primitive is loop:
                values[node] = self._loop(_joined(*args), **node.params)
            # Not a user's of the same name.
            elif name in _FORMS and PRIMITIVES[name] is node.primitive:
                values[node] = _FORMS[name](*args, **node.params).astype(float)
            else:
                values[node] = self._call_python(node, args)
            if node.primitive is multiply and node in exact:  # Keep XLA from fusing it with a sum.
                values[node] = jnp.where(jnp.isnan(values[node]), np.nan, values[node])
        return substitute(graph.outputs, values)

    def raise_pending(self) -> None:
        if self._errors:
            errors, self._errors = self._errors, []
            raise errors[0]

    def _loop(self, memory: Array, plan: Plan) -> Array:
        """Scan over the steps. A body returns its writes, or XLA would copy the whole memory."""
        width = max(sum(map(size_of, body.graph.outputs)) for body in plan.bodies)
        rows = np.zeros(len(plan.order), int)
        for number, body in enumerate(plan.bodies):
            rows[plan.order == number] = np.arange(len(body.reads))

        def writes(body: Body, memory: Array, row: Array) -> tuple[Array, Array]:
            reads, starts = jnp.asarray(body.reads)[row], jnp.asarray(body.writes)[row]
            inputs = [
                lax.dynamic_slice_in_dim(memory, reads[slot], x.size).reshape(x.shape)
                for slot, x in enumerate(body.graph.inputs)
            ]
            outputs = self.run(body.graph, *inputs)
            cells = [starts[slot] + positions((size_of(y),)) for slot, y in enumerate(outputs)]
            # Every body must give as many as the widest. The rest fall off the end.
            beyond = np.full(width - sum(map(size_of, outputs)), len(memory))
            return jnp.concatenate([*cells, beyond]), _joined(*outputs, beyond)

        def step(memory: Array, place: tuple[Array, Array]) -> tuple[Array, None]:
            cells, values = lax.switch(place[0], branches, memory, place[1])
            update = memory.at[cells].add if plan.accumulate else memory.at[cells].set
            return update(values, mode="drop"), None

        branches = [functools.partial(writes, body) for body in plan.bodies]
        return lax.scan(step, memory, (np.ascontiguousarray(plan.order), rows))[0]

    def _call_python(self, node: Node, args: list[Array]) -> Array:
        """Doubles cross as pairs of integers: on its own threads, JAX would make them float32."""

        def evaluate(*words: Any) -> np.ndarray:
            traced = (np.array(pairs).view(float)[..., 0][()] for pairs in words)
            result = np.full((*node.shape, 1), np.nan)
            try:
                values = [next(traced) if isinstance(x, Node) else x for x in node.args]
                with np.errstate(all="ignore"), precisely(self.is_precise):
                    result[..., 0] = node.primitive.evaluate(*values, **node.params)
            except BaseException as error:  # XLA would keep only its text.
                self._errors.append(error)
            return result.view(np.uint32)

        words = [
            lax.bitcast_convert_type(value, np.uint32)
            for value, x in zip(args, node.args, strict=True)
            if isinstance(x, Node)
        ]
        kind = jax.ShapeDtypeStruct((*node.shape, 2), np.uint32)
        return lax.bitcast_convert_type(jax.pure_callback(evaluate, kind, *words), np.float64)
