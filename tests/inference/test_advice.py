"""The warning names a cause only where the draws support it."""

import re

import numpy as np
import pytest

from ppl import (
    HMC,
    NUTS,
    BernoulliLogit,
    ConvergenceWarning,
    Flat,
    HalfNormal,
    Normal,
    Poisson,
    model,
    primitive,
    sample,
)
from ppl.traces.causes import Background, find_cause
from tests.centring.models import funnel, schools

X = np.linspace(-1, 1, 20)
Y = 2 * X + np.random.default_rng(0).normal(0, 0.1, 20)
CAUSES = {
    "improper": "improper",
    "fault": "cannot use",
    "mode": "another mode",
    "ridge": "cannot tell",
    "funnel": "funnel",
}


@model
def unbounded():
    a = ~Normal(0, 1)
    unused = ~Flat(lower=0)


@model
def separated(y=X > 0):
    b = ~Flat()
    y = ~BernoulliLogit(b * X)


@primitive(derivative=lambda x: np.sqrt(x + 1))
def rising(x):
    return np.abs(x + 1) ** 1.5 / 1.5


@model
def no_gradient(y=0.0):
    a = ~Normal(0, 1)
    y = ~Normal(rising(a), 10)


@model
def negative_rate(k=(0, 0, 1, 3, 2)):
    a = ~Normal(1, 1)
    k = ~Poisson(a + np.arange(5))


@model
def mirrored(y=4.0):
    root = ~Normal(0, 5)
    y = ~Normal(root**2, 0.2)


@model
def product(y=Y):
    a = ~HalfNormal(100)
    b = ~HalfNormal(100)
    y = ~Normal(a * b * X, 0.001)


@model
def three_intercepts(y=Y):
    a = ~Normal(0, 1e3).expand(3)
    y = ~Normal(a.sum(), 0.1)


@model
def regression(y=Y):
    b = ~Flat().expand(2)
    s = ~HalfNormal(1)
    y = ~Normal(b[0] + b[1] * X, s)


def warning_of(m, sampler=None, draws=500, **options):
    with pytest.warns(UserWarning, match="unreliable|may be wrong") as caught:
        trace = sample(m, sampler, draws, seed=1, progress=False, cores=1, **options)
    [message] = [str(w.message) for w in caught if w.category is ConvergenceWarning]
    return message, trace


@pytest.mark.parametrize(
    ("make", "sampler", "cause", "pattern"),
    [
        (separated, NUTS(200, max_depth=6), "improper", r"improper: .* in b,"),
        (no_gradient, None, "fault", r"gradient .* NaN .*\n.*line \d+:\n +y = ~Normal\(rising"),
        (negative_rate, None, "fault", r"rate\[0\] is -.*\n.*line \d+:\n +k = ~Poisson"),
        (product, NUTS(200, max_depth=5, metric="diag"), "ridge", r"tell [ab] and [ab] apart"),
        (three_intercepts, NUTS(max_depth=5, metric="diag"), "ridge", r"a\[.\], a\[.\] and a\[.\]"),
        (schools, NUTS(reparameterize=False), "funnel", r"theta .* tau is small. Leave out repa"),
        (funnel, HMC(), "funnel", r"x is \d+ times as narrow where v is small.* loc \+ scale \* z"),
        (regression, NUTS(max_depth=1), None, r"max_depth=3"),
    ],
)
def test_the_one_cause_that_fits_is_named(make, sampler, cause, pattern):
    message, _ = warning_of(make(), sampler)
    assert re.search(pattern, message)
    assert {name for name, words in CAUSES.items() if words in message} == {cause} - {None}
    assert ("loc + scale" in message) == (make is funnel)


def test_values_that_hardly_vary_are_not_blamed_for_a_funnel():
    rng = np.random.default_rng(0)
    level = rng.normal(size=(4, 500))
    slope = rng.normal(0, np.exp(level))
    assert "funnel" in find_cause({"level": level, "slope": slope}, {}, Background())
    assert find_cause({"level": 7 + level / 10, "slope": slope}, {}, Background()) is None


def test_the_chain_in_another_mode_is_named():
    message, _ = warning_of(mirrored(), init=[{"root": root} for root in (2, 2, -2, 2)])
    assert re.search(r"Chain 2 found another mode, where root is near -(2|1.9\d) and not", message)


def test_a_run_that_is_plainly_improper_ends_quickly():
    message, trace = warning_of(unbounded())
    assert re.search(r"The posterior is improper: .* in unused,", message)
    assert trace.sample_stats["n_steps"].max() == 1
