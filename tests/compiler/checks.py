"""Compiling a plain function, and comparing it with the tape."""

import numpy as np
import pytest

from ppl.backends import prepare
from ppl.tracing import resolve


def prepared(f, dim, ad="compiled"):
    return prepare(ad, lambda x: (resolve(f)(x), []), np.full(dim, 0.1))


def assert_agrees(f, dim, rel=1e-10):
    """Check the compiled value against NumPy and its gradient against the tape's; return it."""
    compiled = prepared(f, dim)
    x = np.random.default_rng(1).normal(0, 0.5, dim)
    value, gradient = compiled(x)
    expected = prepared(f, dim, "reverse")(x)[1]
    assert value == pytest.approx(f(x.copy()), rel=rel)
    assert gradient == pytest.approx(expected, abs=rel * np.abs(expected).max())
    return compiled
