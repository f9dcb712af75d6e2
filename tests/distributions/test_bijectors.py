"""Bijectors invert, report their true Jacobian, and stay inside their supports."""

import numpy as np
import pytest

from distributions import Coupling, Exp, Permute, RationalQuadraticSpline, Scale, Shift
from tests.distributions.examples import COUPLING, PROPER, SPLINE, UNNORMALISED, has_density

pytestmark = pytest.mark.filterwarnings("error:::distributions")

FLOWS = [
    (Exp() @ Shift([1.0, 2.0]) @ Scale(-0.5), (2,)),
    (SPLINE, (6,)),
    (Permute([2, 0, 1]), (3,)),
    (COUPLING @ Permute([1, 0]) @ COUPLING @ Exp(), (2,)),
    (Coupling(lambda t: Permute([1, 0]) @ SPLINE @ Scale(1 + t**2), [1, 0, 1]), (3,)),
]
SUPPORTS = {
    str(dist.support).split(" at 0x")[0]: (dist.support, dist.batch_shape + dist.event_shape)
    for dist in PROPER + UNNORMALISED
    if has_density(dist)
}
ALL = FLOWS + [(support.bijector, shape) for support, shape in SUPPORTS.values()]


def free_entries(x, count):
    """Return the `count` entries of a constrained value that its density refers to."""
    if x.ndim == 2 and x.size > count:
        with_diagonal = count == len(x) * (len(x) + 1) // 2
        return x[np.tril_indices(len(x), 0 if with_diagonal else -1)]
    return np.ravel(x)[:count]


@pytest.mark.parametrize(("bijector", "shape"), ALL)
def test_inverse_and_jacobian(bijector, shape):
    batch = np.random.default_rng(0).standard_normal((3, *bijector.inverse_shape(shape)))
    images, log_jacobians = bijector.forward_with_jacobian(batch)
    assert images.shape == (3, *shape)
    assert bijector.inverse(images) == pytest.approx(batch, abs=1e-9)
    assert bijector.inverse_with_jacobian(images)[1] == pytest.approx(log_jacobians, abs=1e-9)
    for u, log_jacobian in zip(batch, log_jacobians, strict=True):
        steps = 1e-6 * np.eye(u.size).reshape(u.size, *u.shape)
        slopes = (bijector.forward(u + steps) - bijector.forward(u - steps)) / 2e-6
        if "ZeroSum" not in repr(bijector):  # Whose measure is area, so all entries count.
            slopes = np.array([free_entries(slope, u.size) for slope in slopes])
        expected = 0.5 * np.linalg.slogdet(slopes @ slopes.T)[1]
        assert np.sum(log_jacobian) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("support", "shape"), SUPPORTS.values(), ids=list(SUPPORTS))
def test_large_inputs_stay_inside_with_a_finite_jacobian(support, shape):
    bijector = support.bijector
    u = np.random.default_rng(0).uniform(-1, 1, (50, *bijector.inverse_shape(shape)))
    assert np.all(support.contains(bijector.forward(2 * u)))
    x = bijector.forward(100 * u)
    assert np.all((x >= support.lower) & (x <= support.upper))
    # An entry that rounds onto its upper bound leaves the next no room, when they differ.
    if "InBox" not in repr(bijector):
        assert np.all(np.isfinite(bijector.log_abs_det_jacobian(1000 * u)))


def test_a_spline_of_zeros_is_the_identity():
    u = np.linspace(-4, 4, 17)
    x, log_jacobian = RationalQuadraticSpline([0] * 4, [0] * 4, [0] * 3).forward_with_jacobian(u)
    assert x == pytest.approx(u)
    assert log_jacobian == pytest.approx(0, abs=1e-12)


def test_composition_applies_the_right_operand_first():
    assert (Shift(1) @ Scale(2)).forward(3) == 7
