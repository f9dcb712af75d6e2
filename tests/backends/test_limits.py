"""A loop that never ends is refused long before the bounds are reached, and no other is."""

import itertools

import numpy as np
import pytest

from ppl import ModelError, grad
from ppl.tracing import limits

TRACED = ("forward", "reverse", "compiled")


@pytest.fixture(autouse=True)
def small_bounds(monkeypatch):
    monkeypatch.setattr(limits, "MAX_OPERATIONS", 2000)


def endless(x):
    while True:
        try:
            x = np.sin(x)
        except Exception:
            continue


def counting(x):
    return sum(x / k for k in itertools.count(1))


def in_a_helper(x):
    return endless(2 * x)


def vast(x):
    for _ in range(10**12):
        x = np.sin(x)


def never_updated(x):
    while x > 0:
        pass


RUNAWAYS = [(f, ad) for f in (endless, counting, in_a_helper) for ad in TRACED]
RUNAWAYS += [(vast, "compiled"), (vast, "reverse"), (never_updated, "reverse")]


@pytest.mark.parametrize(("f", "ad"), RUNAWAYS)
def test_a_runaway_fails_its_trial(f, ad):
    with pytest.raises(ModelError, match=r"test_limits.py, line \d+: this loop does not end"):
        grad(f, ad)(0.5)


@pytest.mark.parametrize("limit", ["_TRIAL_SECONDS", "_TRIAL_BYTES"])
def test_a_trial_is_cut_short(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, -1)
    seen = []

    def runaway(x):
        while True:
            seen.append(x := np.sin(x))

    with pytest.raises(ModelError, match="does not end"):
        grad(runaway, "reverse")(0.5)
    assert len(seen) < 500


@pytest.mark.parametrize("ad", TRACED)
def test_a_loop_that_ends_just_within_the_bounds(ad):
    def finite(x):
        total, k = 0.0, 0
        while k < 1900:
            total, k = total + x, k + 1
        else:
            total = 2 * total
        for k in range(10**12):
            if k == 50:
                break
            total = total + x
        return total

    assert grad(finite, ad)(0.5) == 3850
