"""The run that checks a model executes the very code that is traced."""

import math
import sys
from functools import partial

import numpy as np
import pytest
from scipy import stats

from ppl import LogDensity, Normal, VarInfo, grad, model
from tests.language.checks import refused


def test_every_run_has_the_same_code():
    codes = []

    @model
    def noting():
        x = ~Normal()
        codes.append(sys._getframe().f_code)

    for ad in ("compiled", "reverse"):
        LogDensity(noting(), ad).value_and_grad([0.5])
    assert len(codes) > 2 and len(set(codes)) == 1


class Rounding:
    def __call__(self, x, size=2):
        counts = np.zeros(size, int)
        counts[0] = x
        return counts


@pytest.mark.parametrize("helper", [Rounding(), Rounding().__call__, partial(Rounding(), size=3)])
def test_every_helper_that_is_traced_is_checked(helper):
    @model
    def calling():
        x = ~Normal()
        helper(x)

    with refused("counts is an array of integers"):
        VarInfo(calling())


def test_a_gradient_inside_a_model_is_traced_while_the_model_is_checked():
    @model
    def sloped(y):
        a = ~Normal()
        y = ~Normal(grad(lambda x: math.exp(x) * np.array([x, 1.0])[1])(a), 1)

    expected = stats.norm.logpdf([0.5, 2 - np.exp(0.5)]).sum()
    assert LogDensity(sloped(2.0))([0.5]) == pytest.approx(expected)
