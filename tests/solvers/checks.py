"""Holding a function that calls SciPy to a closed form, or to SciPy itself."""

import numpy as np

from tests.backends.harness import differences, prepared, weighted

BACKENDS = ("compiled", "reverse", "forward")


def assert_matches(f, truth, x, ad="compiled", tolerance=1e-6, step=1e-4):
    """Compare `f`'s traced value and gradient with `truth` and its differences."""
    x = np.asarray(x, float)
    value, gradient = prepared(f, ad, x)(x)
    expected = differences(lambda x: weighted(truth(x)), x, step)
    np.testing.assert_allclose(value, weighted(truth(x)), rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(gradient, expected, rtol=0, atol=tolerance * abs(expected).max())
