"""A latent angle crosses its seam in every kind of fit, against densities known on a grid."""

import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pytest
from scipy import integrate, stats

from ppl import (
    ADVI,
    MH,
    NUTS,
    Bernoulli,
    LaplaceApproximation,
    LogDensity,
    Mixture,
    ModelWarning,
    Normal,
    Pathfinder,
    Scale,
    Uniform,
    VonMises,
    arraydist,
    maximum_a_posteriori,
    model,
    sample,
    transformed,
    truncated,
)
from ppl.density.angles import wrapped
from ppl.density.unconstrained import WindingDensity
from tests.runs.models import assert_same_draws

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning", "error::ppl.ModelWarning")

BEARINGS = np.array([3.05, -3.1, 2.9, -2.85, 3.1, -3.0, 2.95])
RESULTANT = 0.5 + 10 * np.exp(1j * BEARINGS).sum()
CENTRE, SHARPNESS = np.angle(RESULTANT), abs(RESULTANT)


@model
def heading(y=BEARINGS):
    direction = ~VonMises(0, 0.5)
    y = ~VonMises(direction, 10)


@model
def prior(distribution):
    angle = ~distribution


def assert_von_mises(draws, centre, concentration, tolerance):
    """Each chain must have the right quantiles, measured from the centre."""
    reference = (
        stats.norm(0, concentration**-0.5) if concentration > 1e5 else stats.vonmises(concentration)
    )
    for level in (0.2, 0.5, 0.8):
        shares = (wrapped(np.asarray(draws) - centre) < reference.ppf(level)).mean(axis=1)
        np.testing.assert_allclose(shares, level, atol=tolerance)


def test_every_concentration_in_one_vector():
    concentrations = np.array([1e-3, 1, 4, 10, 1e3, 1e10])
    angle = sample(prior(VonMises(np.pi, concentrations)), draws=4000, seed=1).posterior["angle"]
    assert (abs(angle) <= np.pi).all()
    for index, concentration in enumerate(concentrations):
        assert_von_mises(angle[..., index], np.pi, concentration, 0.04)


def test_a_chain_on_the_side_of_the_window_is_not_tilted():
    draws = sample(prior(VonMises(np.pi, 8)), draws=20_000, chains=2, seed=1).posterior["angle"]
    assert_von_mises(draws, np.pi, 8, 0.015)


@pytest.mark.parametrize(
    ("sampler", "tolerance"),
    [(MH(300), 0.1), (LaplaceApproximation(), 0.04), (Pathfinder(), 0.05), (ADVI(steps=200), 0.04)],
    ids=["MH", "Laplace", "Pathfinder", "ADVI"],
)
def test_every_sampler_crosses(sampler, tolerance):
    posterior = sample(heading(), sampler, 2000, chains=2, seed=1).posterior
    assert_von_mises(posterior["direction"], CENTRE, SHARPNESS, tolerance)
    if "elbo" in posterior.attrs:
        joint = LogDensity(heading())
        evidence = integrate.quad(lambda u: np.exp(joint([u])), -30, 30, points=[-3, 3])[0]
        assert posterior.attrs["elbo"] == pytest.approx(np.log(evidence), abs=0.03)


def test_an_approximation_keeps_two_opposite_modes_in_proportion():
    axial = Mixture([0.7, 0.3], VonMises(np.array([np.pi, 0]), 50))
    angle = sample(prior(axial), Pathfinder(), chains=8, seed=0).posterior["angle"]
    assert float((abs(angle) > 2).mean()) == pytest.approx(0.7, abs=0.05)
    assert float((angle > 2).mean()) == pytest.approx(0.35, abs=0.05)


def test_a_mode_on_the_seam():
    fit = maximum_a_posteriori(prior(VonMises(np.pi, np.array([4, 1e6]))))
    assert fit.converged
    np.testing.assert_allclose(abs(fit.values["angle"]), np.pi, rtol=1e-6)
    np.testing.assert_allclose(fit.standard_errors["angle"], [0.5, 1e-3], rtol=1e-3)
    assert maximum_a_posteriori(heading(), init={"direction": -2}).values[
        "direction"
    ] == pytest.approx(CENTRE)


def test_angles_in_loops_mixtures_and_gaps_beside_an_integer():
    @model
    def many(seen):
        switch = ~Bernoulli(0.5)
        guess = ~Mixture([0.9, 0.1], [VonMises(np.pi, 100), Uniform(-np.pi, np.pi)])
        steps = np.zeros(2)
        for i in range(2):
            steps[i] = ~(VonMises(np.pi, 100) if i else Normal(0, 1))
        seen = ~VonMises(np.pi, 100)

    with pytest.warns(ModelWarning, match="missing"), warnings.catch_warnings(action="always"):
        posterior = sample(many([3.0, np.nan]), draws=500, chains=1, seed=1).posterior
    for draws in (posterior["guess"], posterior["steps"][..., 1], posterior["seen"][..., 1]):
        assert float((draws > 0).mean()) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(
    ("distribution", "positions"),
    [
        (VonMises(2, 3), [0]),
        (Uniform(0, 2 * np.pi), [0]),
        (transformed(VonMises(2, 3), Scale(180 / np.pi)), [0]),
        (arraydist([Normal(0, 1), VonMises(2, 3)]), [1]),
        (Uniform(0, 6), []),
        (truncated(Normal(3, 1), -np.pi, np.pi), []),
    ],
    ids=["VonMises", "phase", "degrees", "array", "interval", "cliff"],
)
def test_what_is_an_angle_and_that_its_density_is_proper(distribution, positions):
    density = WindingDensity(prior(distribution), "auto")
    assert density._angles.positions.tolist() == positions
    grid = np.linspace(-40, 40, 801)
    heights = np.exp([density([0.0] * (density.dim - 1) + [v]) for v in grid])
    others = stats.norm.pdf(0) ** (density.dim - 1)
    assert heights.sum() * 0.1 == pytest.approx(others, rel=1e-6)


def test_the_public_flat_vector_is_the_logit_of_the_angle():
    density = LogDensity(prior(VonMises(2, 3)))
    angle = np.pi * np.tanh(0.7 / 2)
    assert density.constrain([0.7])["angle"] == pytest.approx(angle)
    jacobian = (np.pi**2 - angle**2) / (2 * np.pi)
    assert density([0.7]) == pytest.approx(stats.vonmises(3, 2).logpdf(angle) + np.log(jacobian))


@pytest.mark.parametrize("sampler", [NUTS(30), MH(30)], ids=["NUTS", "MH"])
def test_the_seed_alone_fixes_the_turns(sampler):
    options = {"sampler": sampler, "chains": 2, "seed": 1, "init": {"direction": 3.0}}
    whole, part = (sample(heading(), draws=n, **options) for n in (70, 30))
    longer = sample(heading(), draws=7, resume=part)
    assert_same_draws(sample(heading(), draws=33, resume=longer), whole)


def test_a_trace_of_the_first_release_goes_on_in_its_own_coordinates():
    """Never remake this fixture."""
    old = az.from_netcdf(str(Path(__file__).with_name("angle_format_1.nc")))
    longer = sample(heading(), draws=100, resume=sample(heading(), draws=100, resume=old))
    direction = longer.posterior["direction"].to_numpy()
    np.testing.assert_array_equal(direction[:, :5], old.posterior["direction"])
    assert abs(wrapped(direction - CENTRE)).max() < 5 * SHARPNESS**-0.5
