"""Assertions that the language's tests share."""

import inspect
import re
from contextlib import contextmanager

import numpy as np
import pytest

from ppl import LogDensity, ModelError

BACKENDS = ["forward", "reverse", "finite", "compiled"]


def line_of(function, text):
    """Return the number of the first line of a model's function that holds `text`."""
    lines, first = inspect.getsourcelines(function)
    return first + next(i for i, line in enumerate(lines) if text in line)


@contextmanager
def refused(*phrases, at=None):
    """Expect a ModelError with these phrases, and the line `at` = (model function, text)."""
    with pytest.raises(ModelError) as caught:
        yield
    message = str(caught.value)
    for phrase in phrases:
        assert phrase in message
    assert re.search(r"test_\w+\.py, line \d+", message)
    if at:
        assert f"line {line_of(*at)}:" in message


def assert_density(bound, expected, dim):
    """Every backend gives `expected(x)` on the flat vector, and its numerical gradient."""
    points = np.random.default_rng(1).uniform(-1, 1, (2, dim))
    for ad in BACKENDS:
        density = LogDensity(bound, ad)
        assert density.dim == dim
        for x in points:
            slopes = [(expected(x + h) - expected(x - h)) / 2e-6 for h in 1e-6 * np.eye(dim)]
            value, gradient = density.value_and_grad(x)
            assert value == pytest.approx(expected(x), rel=1e-11), ad
            assert density(x) == pytest.approx(value, rel=1e-11), ad
            assert gradient == pytest.approx(slopes, rel=1e-5, abs=1e-6), ad
