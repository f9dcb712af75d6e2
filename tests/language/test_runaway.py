"""A loop that will not end is refused at its line, and a long one that does is not."""

import itertools

import numpy as np
import pytest

from ppl import Normal, VarInfo, model, observe
from ppl.language.checking import loop_limits
from tests.language.checks import refused


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(loop_limits, "_SECONDS", 0.02)


def spin(x):
    while True:
        x = x + 1


def nest(x):
    for _ in range(10**7):
        for step in range(10**5):
            x = x + step


@model
def looping(loop):
    x = ~Normal()
    loop(x)


@pytest.mark.parametrize(
    ("loop", "phrase"),
    [
        (spin, "has not ended"),
        (nest, "would take over"),
        (lambda x: [x for _ in itertools.count()], "has not ended"),
        (lambda x: sum(x for _ in range(10**12)), "would take over"),
        (lambda x: [observe(Normal(x), 0.0) for _ in range(10**6)], "would execute over"),
    ],
)
def test_a_runaway_loop_is_refused(loop, phrase):
    with refused(phrase, "never ends"):
        VarInfo(looping(loop))


def test_a_runaway_loop_is_waited_for_once(monkeypatch):
    reasons, refusal = [], loop_limits._refusal
    monkeypatch.setattr(loop_limits, "_refusal", lambda why: reasons.append(why) or refusal(why))
    with refused("has not ended"):
        VarInfo(looping(spin))
    assert len(reasons) == 1


def test_loops_that_must_end_are_not():
    @model
    def long(y):
        i, total = 0, sum(np.sqrt(k) for k in range(50_000))
        while i < len(y):
            y[i] = ~Normal(total, 1)
            i += 1

    assert VarInfo(long(np.zeros(3000)))["y"].shape == (3000,)
