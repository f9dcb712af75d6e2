"""Traces and stores of the first release open, and their chains go on."""

import shutil
from pathlib import Path

import arviz as az
import numpy as np
import pytest

from ppl import Gibbs, predict, sample
from tests.runs.first_release import RUNS

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning", "ignore:y has 1 missing")


@pytest.mark.parametrize("name", RUNS)
def test_a_trace_and_a_store_go_on_alike(name, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("runs_format_1.zip"), tmp_path)
    (m, sampler), old = RUNS[name], az.from_netcdf(str(tmp_path / f"{name}.nc"))
    # A trace remembers any other sampler.
    again = sampler if isinstance(sampler, Gibbs) else None
    resumed = sample(m, again, 10, resume=sample(m, again, 5, resume=old))
    stored = sample(m, sampler, 20, chains=2, seed=1, store=tmp_path / f"{name}.zarr")
    for variable, draws in old.posterior.data_vars.items():
        np.testing.assert_array_equal(resumed.posterior[variable][:, :5], draws)
        np.testing.assert_array_equal(resumed.posterior[variable], stored.posterior[variable])
    assert predict(m, old, seed=0).posterior_predictive["y"].shape[:2] == (2, 5)
