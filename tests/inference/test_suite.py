"""The benchmark's posteriors, unchanged, against their reference figures."""

import os

import numpy as np
import pytest

from benchmarks.suite import models, posteriors
from ppl import ConvergenceWarning, LogDensity, logdensity, sample
from ppl.traces.diagnostics import mixing

needs_data = pytest.mark.skipif(not os.environ.get("POSTERIORDB"), reason="POSTERIORDB is not set")
NAMES = [
    pytest.param(name, marks=() if name == "eight_schools" else needs_data)
    for name in posteriors.NAMES
]
# This one factorises a nearly singular matrix.
TOLERANCES = {"gp_poisson": 1e-7}


def reference_means(name):
    parameters = posteriors.reference(name)["parameters"]
    return {key: np.array(figures["mean"]) for key, figures in parameters.items()}


@pytest.mark.parametrize("name", NAMES)
def test_log_density_is_the_reference(name):
    value = logdensity(posteriors.posterior(name), reference_means(name))
    expected = posteriors.reference(name)["logdensity"]
    assert value == pytest.approx(expected, rel=TOLERANCES.get(name, 1e-9))


def near_reference(density, name):
    x = density.unconstrain(reference_means(name))
    return x + 0.05 * np.random.default_rng(0).standard_normal(len(x))


def assert_agree(found, expected, tolerance, label):
    assert found[0] == pytest.approx(expected[0], rel=tolerance), label
    scale = np.abs(expected[1]).max()
    assert found[1] == pytest.approx(expected[1], abs=10 * tolerance * scale), label


def shortened(name):
    """Finite differences through a Python loop over all the rows would take many minutes."""
    if name == "wells_loop":
        return models.wells_loop(*(column[:30] for column in posteriors.arguments(name)))
    _, county, floor, y = posteriors.arguments(name)
    return models.radon_loop(4, county[::400] % 4, floor[::400], y[::400])


@pytest.mark.parametrize("name", NAMES)
def test_backends_agree(name):
    is_loop = name in posteriors.LOOPS
    model = shortened(name) if is_loop else posteriors.posterior(name)
    compiled = LogDensity(model, ad="compiled")
    x = np.linspace(-1, 1, compiled.dim) if is_loop else near_reference(compiled, name)
    expected = compiled.value_and_grad(x)
    exact = TOLERANCES.get(name, 1e-9)
    for ad, tolerance in {"reverse": exact, "forward": exact, "finite": 1e3 * exact}.items():
        assert_agree(LogDensity(model, ad=ad).value_and_grad(x), expected, tolerance, ad)


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
@pytest.mark.parametrize("name", NAMES)
def test_the_posterior_is_the_reference(name):
    trace = sample(posteriors.posterior(name), chains=2, seed=1, ad="compiled")
    assert trace.sample_stats["diverging"].sum() <= 1
    # The machine code's density must be plain NumPy's, and a loop's that of its vectorised twin.
    plain = LogDensity(posteriors.posterior(name.removesuffix("_loop")), ad="finite")
    last = {key: values[-1, -1].to_numpy() for key, values in trace.posterior.data_vars.items()}
    assert float(trace.sample_stats["lp"][-1, -1]) == pytest.approx(
        plain(plain.unconstrain(last)), rel=TOLERANCES.get(name, 1e-9)
    )
    for key, figures in posteriors.reference(name)["parameters"].items():
        mean, sd, ess = (np.ravel(figures[figure]) for figure in ("mean", "sd", "ess"))
        scores = (trace.posterior[key].to_numpy().reshape(2, 1000, -1) - mean) / sd
        rhat, own_ess = mixing(scores)
        assert rhat.max() < 1.05 and own_ess.min() > 100, key
        for moment, truth in [(scores, 0), (scores**2, 1)]:
            error = moment.std(axis=(0, 1)) * np.sqrt(1 / ess + 1 / mixing(moment).ess)
            np.testing.assert_array_less(np.abs(moment.mean(axis=(0, 1)) - truth), 5 * error, key)


@needs_data
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_improper_posterior_ends_early_and_says_so():
    with pytest.warns(ConvergenceWarning, match="The posterior is improper"):
        trace = sample(posteriors.posterior("gaussian_hmm"), chains=2, cores=1, seed=1)
    assert trace.posterior.attrs["gradient_evaluations"] < 100_000
