"""Blocks together with stores, executors and interrupts."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ppl import (
    MH,
    NUTS,
    Bernoulli,
    ConvergenceWarning,
    DiscreteGibbs,
    Gibbs,
    Normal,
    model,
    pointwise_loglikelihood,
    sample,
)
from ppl.gibbs.discrete import IntegerSweep

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")


@model
def selection(x=(1.0, 2.0), chance=0.5, y=(0.5, 2.0)):
    level = ~Normal(0, 1)
    slope = ~Normal(0, 1)
    included = ~Bernoulli(chance)
    y = ~Normal(level + included * slope * np.array(x), 1)


BLOCKS = Gibbs({"level": NUTS(6), "included": DiscreteGibbs(), "slope": MH(6)})
OPTIONS = {"chains": 2, "seed": 1, "thin": 2, "keep_warmup": True}


@pytest.fixture(scope="module")
def whole():
    return sample(selection(), BLOCKS, 12, **OPTIONS)


def assert_same(first, second):
    for group in ("posterior", "sample_stats", "warmup_posterior"):
        for name in first[group].data_vars:
            np.testing.assert_array_equal(first[group][name], second[group][name], strict=True)


def test_a_store_begun_on_an_executor_goes_on_here_and_can_be_scored(whole, tmp_path):
    pytest.importorskip("zarr")
    with ThreadPoolExecutor(2) as executor:
        sample(selection(), BLOCKS, 5, store=tmp_path / "run", executor=executor, **OPTIONS)
    stored = sample(selection(), BLOCKS, 12, store=tmp_path / "run", **OPTIONS)
    assert_same(whole, stored)
    level, slope, included = (whole.posterior[n].values for n in ("level", "slope", "included"))
    residual = 2.0 - level - included * slope * 2.0
    scores = pointwise_loglikelihood(selection(), stored).log_likelihood["y"][..., 1]
    np.testing.assert_allclose(scores, -0.5 * (residual**2 + np.log(2 * np.pi)))


def test_ctrl_c_between_two_blocks_loses_nothing(whole, monkeypatch):
    update, calls = IntegerSweep.update, iter(range(1000))

    def interrupted(*arguments):
        update(*arguments)
        if next(calls) == 40:
            raise KeyboardInterrupt

    monkeypatch.setattr(IntegerSweep, "update", interrupted)
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        part = sample(selection(), BLOCKS, 12, **OPTIONS)
    made = part.posterior.sizes["draw"]
    assert 0 < made < 12
    assert_same(whole, sample(selection(), BLOCKS, 12 - made, resume=part))


def test_a_change_in_data_that_an_integer_switches_off_is_noticed():
    first = sample(selection(chance=1e-9), BLOCKS, 3, chains=2, seed=1)
    assert not first.posterior["included"].any()
    with pytest.raises(ValueError, match=r"other data.*included higher"):
        sample(selection((1.0, 3.0), chance=1e-9), BLOCKS, 3, resume=first)
