"""The benchmark's posteriors, unchanged, against their reference figures."""

import os

import numpy as np
import pytest

from benchmarks.suite import posteriors
from ppl import LogDensity, logdensity, sample
from ppl.traces.diagnostics import mixing

needs_data = pytest.mark.skipif(not os.environ.get("POSTERIORDB"), reason="POSTERIORDB is not set")
NAMES = [
    pytest.param(name, marks=() if name == "eight_schools" else needs_data)
    for name in posteriors.NAMES
]
# This one factorises a nearly singular matrix.
TOLERANCES = {"gp_poisson": 1e-7}
# This one is a funnel, in which no sampler gives trustworthy means of the other parameters.
COMPARABLE = {"election88": ["d", "sigma_d"]}


def reference_means(name):
    parameters = posteriors.reference(name)["parameters"]
    return {key: np.array(figures["mean"]) for key, figures in parameters.items()}


@pytest.mark.parametrize("name", NAMES)
def test_log_density_is_the_reference(name):
    value = logdensity(posteriors.posterior(name), reference_means(name))
    expected = posteriors.reference(name)["logdensity"]
    assert value == pytest.approx(expected, rel=TOLERANCES.get(name, 1e-9))


@pytest.mark.parametrize("name", NAMES)
def test_backends_agree(name):
    model = posteriors.posterior(name)
    compiled = LogDensity(model, ad="compiled")
    x = compiled.unconstrain(reference_means(name))
    x += 0.05 * np.random.default_rng(0).standard_normal(len(x))
    value, gradient = compiled.value_and_grad(x)
    exact = TOLERANCES.get(name, 1e-9)
    for ad, tolerance in {"reverse": exact, "forward": exact, "finite": 1e3 * exact}.items():
        other_value, other_gradient = LogDensity(model, ad=ad).value_and_grad(x)
        assert other_value == pytest.approx(value, rel=exact), ad
        assert other_gradient == pytest.approx(gradient, abs=10 * tolerance * max(abs(gradient))), (
            ad
        )


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
@pytest.mark.parametrize("name", NAMES)
def test_means_are_the_reference(name):
    trace = sample(posteriors.posterior(name), chains=2, seed=1, ad="compiled")
    parameters = posteriors.reference(name)["parameters"]
    for key in COMPARABLE.get(name, parameters):
        mean, sd, ess = (np.ravel(parameters[key][figure]) for figure in ("mean", "sd", "ess"))
        draws = trace.posterior[key].to_numpy().reshape(2, 1000, -1)
        own_ess = mixing(draws).ess
        assert own_ess.min() > 20, f"{key} mixed too badly for the comparison to mean anything"
        error = np.abs(draws.mean(axis=(0, 1)) - mean)
        np.testing.assert_array_less(error, 5 * sd * np.sqrt(1 / ess + 1 / own_ess), key)
