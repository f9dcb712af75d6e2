"""Models and functions against every backend, at points where they were not traced too."""

import numpy as np
import pytest

from ppl import LogDensity, ModelError, ModelWarning
from ppl.compiler.recording import record
from ppl.tracing import resolve
from ppl.tracing.registry import Rule
from tests.backends.coverage_page import always_loaded
from tests.backends.harness import BACKENDS, assert_right, conforms, prepared, weighted
from tests.backends.library import CALLS, RAGGED
from tests.backends.models import MODELS
from tests.backends.programs import BRANCHING, PROGRAMS

POINTS = np.random.default_rng(0).uniform(-1, 1, (3, 12))
STRAIGHT, CROOKED = CALLS | PROGRAMS, RAGGED | BRANCHING


@pytest.mark.parametrize("ad", BACKENDS)
@pytest.mark.parametrize("name", STRAIGHT)
def test_function(name, ad):
    conforms(STRAIGHT[name], ad, POINTS)


@pytest.mark.parametrize("ad", BACKENDS)
@pytest.mark.parametrize("name", MODELS)
def test_model(name, ad):
    plain, density = LogDensity(MODELS[name], "finite"), LogDensity(MODELS[name], ad)
    points = np.random.default_rng(0).uniform(-1, 1, (2, plain.dim))
    assert_right(density.value_and_grad, plain, points, ad)


@pytest.mark.parametrize("ad", ["forward", "reverse", "finite"])
@pytest.mark.parametrize("name", CROOKED)
def test_control_flow_on_a_parameter(name, ad):
    conforms(CROOKED[name], ad, POINTS)


@pytest.mark.parametrize("name", CROOKED)
def test_control_flow_is_refused_when_compiled_and_auto_falls_back(name):
    function = CROOKED[name]
    line = rf"{function.__module__.rpartition('.')[2]}\.py, line \d+"
    with pytest.raises(ModelError, match=line):
        prepared(function, "compiled", POINTS[0])
    with pytest.warns(ModelWarning, match=line) as warnings:
        backend = prepared(function, "auto", POINTS[0])
        assert_right(backend, lambda x: weighted(function(x)), POINTS, "reverse")
    assert len(warnings) == 1 and backend.name == "reverse"


def test_every_rule_has_a_case(monkeypatch):
    assert not CALLS.keys() & PROGRAMS.keys(), "One case hides another of the same name."
    used = set()
    spy = property(lambda rule: used.add(rule.name) or rule[1])
    monkeypatch.setattr(Rule, "implementation", spy)
    with np.errstate(all="ignore"):
        for function in STRAIGHT.values():
            record(lambda x, f=function: [weighted(resolve(f)(x))], [POINTS[0]])
    for function in CROOKED.values():
        prepared(function, "reverse", POINTS[0])(POINTS[0])
    # The special functions have tests of their own.
    special = ("scipy.special.", "distributions.special.", "math.erf", "math.gamma", "math.lgamma")
    assert {
        name for name in always_loaded() if not name.startswith((*special, "numpy.i0"))
    } - used == set()
