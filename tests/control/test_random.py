"""Random programs with branches, loops, jumps and writes agree with plain runs."""

import numpy as np
import pytest

from tests.backends.harness import conforms
from tests.control.programs import program

POINTS = np.random.default_rng(2).normal(0, 0.7, (3, 6))
# Short programs, half of them with a `while`.
SEEDS = [0, 3, 5, 8, 19, 20, 27, 30, 33, 41, 43]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("ad", ["compiled", "reverse", "forward"])
def test_a_random_program(seed, ad):
    conforms(program(seed)[0], ad, POINTS if ad == "compiled" else POINTS[:1])
