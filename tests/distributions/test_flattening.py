"""A template and arrays rebuild a distribution, with more batch axes if need be."""

import numpy as np
import pytest

from distributions import Gamma, Mixture, Normal, arraydist, ordered, transformed, truncated
from distributions.flattening import flatten
from tests.distributions.examples import COUPLING, PROPER, UNNORMALISED, label

NESTED = [
    Mixture([0.4, 0.6], arraydist([Normal(1, 2), Gamma(3, 2)])),
    Mixture([0.4, 0.6], Normal(0, 1).expand(2)),
    arraydist([Normal([0.0, 1.0, 2.0], 1), Gamma(3, 2).expand(3)]),
    ordered(arraydist([Normal(0, 1), Gamma(3, 2)])),
]


@pytest.mark.parametrize("dist", [*filter(flatten, PROPER + UNNORMALISED + NESTED)], ids=label)
def test_new_leading_axes_stay_apart_from_the_old(dist):
    template, arrays, batch_shape = flatten(dist)
    leading = (5, 7)
    arrays = [
        slot.align(np.broadcast_to(array, leading + array.shape), leading, len(batch_shape))
        for slot, array in zip(template.slots(), arrays, strict=True)
    ]
    rebuilt = template.build(arrays).expand(leading + batch_shape)
    draws = rebuilt.sample(np.random.default_rng(0))
    assert draws.shape == leading + batch_shape + dist.event_shape
    np.testing.assert_allclose(rebuilt.logpdf(draws), dist.logpdf(draws), 1e-9, 1e-12)


def test_distributions_of_one_kind_share_a_template():
    first, second, other = (
        flatten(dist).template
        for dist in (
            truncated(Normal(0, 1), 0),
            truncated(Normal([1, 2], 3), -1),
            truncated(Normal(0, 1), upper=0),
        )
    )
    assert first == second != other and hash(first) == hash(second)


def test_what_holds_a_function_is_not_taken_apart():
    assert flatten(transformed(Normal(0, 1).expand(2), COUPLING)) is None
