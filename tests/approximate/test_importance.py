"""Pareto smoothing, against ArviZ and on tails whose shape is known."""

import numpy as np
import pytest

from ppl.approximate.importance import pareto_smooth
from samplers.tempering import resample


def arviz_smooth(log_weights):
    import arviz

    if arviz.__version__.startswith("0."):
        return arviz.psislw(log_weights.copy())
    from arviz_stats.base import array_stats

    return array_stats.psislw(-log_weights)  # It takes the log likelihoods of leave-one-out.


@pytest.mark.parametrize("spread", [0.3, 1.0, 4.0])
def test_weights_and_shape_agree_with_arviz(spread):
    log_weights = np.random.default_rng(0).normal(0, spread, 3600)  # a tail of exactly 180
    weights, shape = pareto_smooth(log_weights)
    expected_log_weights, expected_shape = arviz_smooth(log_weights)
    assert shape == pytest.approx(float(expected_shape), abs=1e-6)
    assert weights == pytest.approx(np.exp(expected_log_weights), rel=1e-5)


@pytest.mark.parametrize("shape", [0.2, 0.7, 1.5])
def test_the_shape_of_a_pareto_tail_is_recovered(shape):
    log_weights = np.random.default_rng(1).exponential(shape, 250_000)
    standard_error = (1 + shape) / np.sqrt(1500)
    assert pareto_smooth(log_weights)[1] == pytest.approx(shape, abs=3 * standard_error)


def test_weights_that_differ_only_by_rounding_have_no_tail():
    weights, shape = pareto_smooth(-1000 + 1e-13 * np.random.default_rng(0).integers(0, 3, 1000))
    assert shape == 0
    assert weights == pytest.approx(1e-3)


def test_one_overwhelming_weight_has_an_infinite_shape():
    weights, shape = pareto_smooth(np.r_[0, np.full(500, -1e4), np.full(499, -np.inf)])
    assert (shape, weights[0]) == (np.inf, 1)


def test_resampling_gives_each_index_its_share():
    chosen = resample(np.array([0, 0.5, 0.125, 0, 0.375]), 8, np.random.default_rng(0))
    assert np.bincount(chosen).tolist() == [0, 4, 1, 0, 3]
