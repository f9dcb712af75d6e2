"""The backend that records a function once and has JAX run it, in float64."""

from importlib.util import find_spec

if find_spec("jax") is None:
    raise ImportError(
        'ad="jax" needs JAX, which is not installed.\n'
        'Run pip install ".[jax]" in a clone of tilde-ppl, or leave ad= out to compile without it.'
    )

from ppl.backends.jax.backend import Jax, JaxBackend

__all__ = ["Jax", "JaxBackend"]
