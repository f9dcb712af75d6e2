"""The law that every backend obeys: plain NumPy's value, and that value's derivative."""

import numpy as np

from ppl.backends import prepare
from ppl.tracing import resolve

BACKENDS = ("forward", "reverse", "finite", "compiled")


def weighted(result):
    """Reduce nested arrays to a number that changes with each entry, its place and the shapes."""
    if isinstance(result, list | tuple):
        return sum(weighted(part) * (1 + 0.1 * slot) for slot, part in enumerate(result))
    shape = np.shape(result)
    weights = np.cos(1 + len(shape) + np.arange(np.prod(shape, dtype=int))).reshape(shape)
    return np.sum(result * weights) + sum(n * (axis + 1) for axis, n in enumerate(shape))


def differences(f, x, step=2e-5):
    """Fourth-order central differences, which share no code with the backends."""
    steps = step * np.eye(len(x))
    near = np.array([f(x + h) - f(x - h) for h in steps])
    far = np.array([f(x + 2 * h) - f(x - 2 * h) for h in steps])
    return (8 * near - far) / (12 * step)


def assert_right(value_and_gradient, f, points, ad):
    """Compare a backend with the plain function `f` at each point."""
    for x in points:
        with np.errstate(all="ignore"):
            value, slopes = f(x.copy()), differences(f, x)
        assert np.isfinite(value) and np.isfinite(slopes).all()
        found, gradient = value_and_gradient(x)
        np.testing.assert_allclose(found, value, rtol=1e-10, atol=1e-10)
        tolerance = 1e-5 if ad == "finite" else 1e-7
        scale = 1 + abs(value) + abs(slopes).max()
        np.testing.assert_allclose(gradient, slopes, rtol=0, atol=tolerance * scale)


def prepared(function, ad, x):
    return prepare(ad, lambda x: (weighted(resolve(function)(x)), []), x)


def conforms(function, ad, points):
    """Trace a function at the first point only, and check it at them all."""
    backend = prepared(function, ad, points[0])
    assert backend.name == ad
    assert_right(backend, lambda x: weighted(function(x)), points, ad)
