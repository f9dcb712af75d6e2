"""Stan's log densities, as stanli computes them, are an independent check of ours."""

import json
import os

import numpy as np
import pytest

from benchmarks.peers.programs import stanli_data, stanli_program
from benchmarks.suite import posteriors
from benchmarks.suite.wider import WIDER
from ppl import LogDensity

stanli = pytest.importorskip("stanli")
needs_data = pytest.mark.skipif(not os.environ.get("POSTERIORDB"), reason="POSTERIORDB is not set")
NAMES = [
    pytest.param(name, marks=() if name == "eight_schools" else needs_data)
    for name in [*posteriors.FIRST, *WIDER]
]

# Far from these, the solutions underflow or the density is zero.
CENTRES = {
    "lotka_volterra": {"theta": [0.55, 0.028, 0.8, 0.024], "z_init": [34, 6]},
    "sir": {"beta": 1.0, "gamma": 0.2, "xi": 10.0, "delta": 0.35},
    "poisson_glmm": {"beta2": 0.0},
}
# Each side solves its equations, or factorises a nearly singular matrix, to its own tolerance.
TOLERANCES = {"gp_poisson": 1e-6, "kronecker_gp": 1e-6, "lotka_volterra": 2e-3}


@pytest.mark.parametrize("name", NAMES)
def test_the_log_density_and_its_slope_are_stans(name):
    density = LogDensity(posteriors.posterior(name), "compiled")
    stan = stanli.Model(stan_code=stanli_program(name), data=stanli_data(name))

    def theirs(x):
        values = {
            key.rstrip("_"): np.asarray(v).tolist() for key, v in density.constrain(x).items()
        }
        return stan.log_prob_grad(stan.unconstrain(json.dumps(values)))[0]

    centre = density.unconstrain(density.constrain(np.zeros(density.dim)) | CENTRES.get(name, {}))
    steps = 0.05 * np.random.default_rng(0).standard_normal((4, density.dim))
    points, direction = centre + steps[:3], steps[3]
    values, gradients = zip(*map(density.value_and_grad, points), strict=True)
    is_ode = name in WIDER and WIDER[name].module == "odes"
    tolerance = TOLERANCES.get(name, 1e-4 if is_ode else 1e-8)
    # Stan drops constants. The two maps onto each support have one Jacobian, up to a constant.
    expected = np.diff([theirs(x) for x in points])
    assert np.diff(values) == pytest.approx(expected, abs=tolerance * np.abs(expected).max())
    along = [theirs(points[0] + 1e-4 * step * direction) for step in (-2, -1, 1, 2)]
    slope = np.dot(along, [1, -8, 8, -1]) / 12e-4
    assert gradients[0] @ direction == pytest.approx(slope, rel=max(10 * tolerance, 1e-5))
