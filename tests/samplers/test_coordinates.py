"""Densities whose coordinates a chain tunes in warm-up."""

import numpy as np
import pytest

from samplers import NUTS
from samplers.chain import Chain
from samplers.coordinates import TunableDensity
from samplers.kernel.layout import STATISTICS
from tests.samplers.targets import batch_errors


def funnel(x):
    """A log scale with sd 1.5, and a normal of that scale."""
    z = x[1] * np.exp(-x[0])
    value = -((x[0] / 1.5) ** 2 + z * z) / 2 - x[0]
    return value, np.array([z * z - 1 - x[0] / 2.25, -z * np.exp(-x[0])])


class Rescaled:
    """The second coordinate divided by its scale to the power `tuning`, which grows to 1."""

    def __init__(self, increment=0.5):
        self.tuning, self.increment = np.zeros(1), increment

    def density(self, u):
        (x,), (log_jacobian,) = self.to_original(u[None])
        value, (by_scale, by_x) = funnel(x)
        by_scale += self.tuning[0] * (by_x * x[1] + 1)
        return value + log_jacobian, np.array([by_scale, by_x * np.exp(log_jacobian)])

    def from_original(self, x):
        return np.array([x[0], x[1] * np.exp(-self.tuning[0] * x[0])])

    def to_original(self, u):
        log_factors = self.tuning[0] * u[:, 0]
        return np.column_stack([u[:, 0], u[:, 1] * np.exp(log_factors)]), log_factors

    def tune(self, positions, gradients):
        if self.tuning[0] == 1:
            return None
        np.testing.assert_allclose(gradients, [self.density(u)[1] for u in positions], atol=1e-9)
        originals = self.to_original(positions)[0]
        self.tuning += self.increment
        positions = np.array([self.from_original(x) for x in originals])
        return positions, np.array([self.density(u)[1] for u in positions])


TUNABLE = TunableDensity(funnel, Rescaled)


def draws_of(density, count, *, cuts=(), thin=1):
    """Return every `thin`-th draw and the last state of a chain that is restored at the cuts."""
    positions, stats = np.empty((count, 2)), np.empty((count, len(STATISTICS)))
    state = np.random.default_rng(0)
    for end in (*cuts, count * thin):
        chain = Chain(density, 2, NUTS(100), state)
        chain.record(positions, stats, 0, thin)
        chain.advance(end - chain.iteration)
        state = chain.save()
    return positions, stats, state


def test_draws_and_their_density_are_in_the_original_coordinates():
    positions, stats, state = draws_of(TUNABLE, 2100)
    assert state["tuning"] == 1 and state["divergences"] == 0
    assert np.array_equal(state["position"], positions[-1])
    np.testing.assert_allclose(stats[:, 0], [funnel(x)[0] for x in positions])
    log_scale, x = positions[100:].T
    squares = np.column_stack([log_scale / 1.5, x / np.exp(log_scale)]) ** 2
    assert np.abs(batch_errors(squares[None], 1.0)).max() < 4


@pytest.mark.parametrize("thin", [1, 3])
def test_a_restored_chain_keeps_its_coordinates(thin):
    whole = draws_of(TUNABLE, 120, thin=thin)
    pieces = draws_of(TUNABLE, 120, cuts=(0, 7, 10, 14, 20, 55, 101), thin=thin)
    assert np.array_equal(whole[0], pieces[0]) and np.array_equal(whole[1], pieces[1])


def test_a_state_without_tuning_goes_on_in_the_original_coordinates():
    state = draws_of(funnel, 30)[2]
    chains = [Chain(density, 2, NUTS(100), state) for density in (funnel, TUNABLE)]
    for chain in chains:
        chain.advance(80)
    assert np.array_equal(chains[0].save()["position"], chains[1].save()["position"])


def test_coordinates_in_which_the_window_overflows_are_declined():
    positions, _, state = draws_of(TunableDensity(funnel, lambda: Rescaled(np.inf)), 120)
    assert state["tuning"] == 0 and np.isfinite(positions).all()
