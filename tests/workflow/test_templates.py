"""Every distribution can be rebuilt with more batch axes."""

import numpy as np
import pytest

from ppl.workflow.templates import build, split
from tests.distributions.examples import PROPER, label


@pytest.mark.parametrize("distribution", PROPER, ids=label)
def test_new_leading_axes_stay_apart_from_the_old(distribution):
    arrays = []
    template = split(distribution, len(distribution.batch_shape), arrays)
    leading = (5, 7)
    spread = [(np.broadcast_to(array, leading + np.shape(array)), leading) for array in arrays]
    rebuilt = build(template, iter(spread)).expand(leading + distribution.batch_shape)
    draws = rebuilt.sample(np.random.default_rng(0))
    assert draws.shape == leading + distribution.batch_shape + distribution.event_shape
    np.testing.assert_allclose(rebuilt.logpdf(draws), distribution.logpdf(draws), 1e-9, 1e-12)
