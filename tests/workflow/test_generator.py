"""The generator of predictions gives independent standard normals."""

import numpy as np
from scipy import stats

from ppl.workflow.generator import BulkGenerator


def test_draws_are_normal_out_to_the_tails():
    draws = BulkGenerator(1).standard_normal((1001, 999))
    assert draws.shape == (1001, 999)
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.001
    beyond = int(np.sum(np.abs(draws) > 4))
    assert stats.binomtest(beyond, draws.size, 2 * stats.norm.sf(4)).pvalue > 0.001


def test_the_two_draws_of_a_pair_are_independent():
    pairs = BulkGenerator(2).standard_normal((2, 200_000))
    counts = np.histogram2d(*stats.norm.cdf(pairs), bins=10, range=[(0, 1), (0, 1)])[0]
    assert stats.chisquare(counts.ravel()).pvalue > 0.001
