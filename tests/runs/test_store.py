"""`store=`: a run on disk that outlives its process, and that nothing else may overwrite."""

import errno
import itertools
import json
import os
import shutil
import sys
import tracemalloc
import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pytest
import xarray as xr

from ppl import (
    HMC,
    NUTS,
    ConvergenceWarning,
    Normal,
    Prior,
    deterministic,
    model,
    sample,
    summarize,
)
from ppl.inference import mcmc
from tests.runs.models import X, Y, assert_same_draws, line

zarr = pytest.importorskip("zarr")
pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")

HERE = Path(__file__).parent
LABELS = {"coords": {"term": ["level", "slope"]}, "dims": {"beta": "term"}}
ARGUMENTS = {"sampler": NUTS(30), "draws": 40, "chains": 2, "seed": 1, **LABELS}


def run(m=None, **changes):
    return sample(m or line(), **ARGUMENTS | changes)


def contents(folder):
    return {
        path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished") / "run.zarr"
    run(store=path)
    return path


@pytest.fixture
def store(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run.zarr")


def test_a_stored_run_is_the_same_trace(tmp_path):
    whole = run(keep_warmup=True, thin=2)
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        stored = run(keep_warmup=True, thin=2, store=str(tmp_path / "new" / "run.zarr"))
        opened = xr.open_datatree(tmp_path / "new" / "run.zarr", engine="zarr", consolidated=False)
    groups = ["posterior", "sample_stats", "observed_data", "warmup_posterior"]
    assert_same_draws(stored, whole, groups)
    assert_same_draws(opened, whole, groups)
    assert type(stored) is type(whole)
    assert stored.posterior.attrs.keys() == whole.posterior.attrs.keys()
    assert summarize(stored).equals(summarize(whole))
    for_arviz = opened if isinstance(whole, xr.DataTree) else az.from_datatree(opened)
    assert az.summary(for_arviz).sort_index().equals(az.summary(whole).sort_index())

    stored.to_netcdf(str(tmp_path / "run.nc"))
    longer = run(thin=2, draws=50)
    for trace in (opened, az.from_netcdf(str(tmp_path / "run.nc"))):
        assert_same_draws(sample(line(), draws=10, resume=trace), longer)


def test_more_draws_extend_a_store_and_fewer_leave_it(store):
    assert_same_draws(run(store=store, draws=90, seed=None), run(draws=90))
    before = contents(store)
    assert_same_draws(run(store=store, draws=10), run(draws=10))
    assert contents(store) == before


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_store_that_was_consolidated_loses_no_draws(store):
    zarr.consolidate_metadata(store)  # As xarray's to_zarr does when it adds a group.
    run(store=store, draws=90)
    run(store=store, draws=60)
    stored = xr.open_datatree(store, engine="zarr", consolidated=False)
    assert_same_draws(stored, run(draws=90))


def test_an_extension_that_was_cut_short_is_mended(store):
    zarr.open_array(store / "posterior" / "beta", mode="r+").resize((2, 70, 2))
    assert_same_draws(run(store=store, draws=50), run(draws=50))
    opened = xr.open_zarr(store, "posterior", chunks=None, consolidated=False)
    np.testing.assert_array_equal(opened["sigma"].notnull().all("chain"), opened["draw"] < 50)


def test_a_stored_run_is_checked_for_convergence(store):
    with pytest.warns(ConvergenceWarning, match=r"ESS\) is below 200 for .*sigma"):
        run(store=store)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_a_run_killed_at_any_moment_finishes_with_the_same_draws(run_script):
    result = run_script((HERE / "kill_and_resume.py").read_text())
    assert result.returncode == 0, result.stderr
    reached = json.loads(result.stdout)
    assert len(reached) == 10
    assert -1 in reached  # While the store was being made.
    assert any(0 < iteration < 200 for iteration in reached)
    assert any(iteration > 200 for iteration in reached)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"m": line(y=Y + 1)}, "other data: y differs"),
        ({"m": line(x=X[::-1])}, "another model or other data"),
        ({"m": line().fix(sigma=1)}, "another model"),
        ({"sampler": HMC()}, "another sampler"),
        ({"sampler": None}, "another sampler"),
        ({"sampler": Prior()}, "store= is for Markov chains"),
        ({"seed": 2}, "seed=1, not seed=2"),
        ({"chains": 4}, "chains=2, not chains=4"),
        ({"keep_warmup": True}, "keep_warmup=False"),
        ({"coords": {"term": ["a", "b"]}}, "other coords or dims"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_store_of_another_run_is_refused_and_untouched(store, changes, message):
    before = contents(store)
    with pytest.raises(ValueError, match=message):
        run(store=store, draws=80, **changes)
    assert contents(store) == before


def test_a_store_in_use_is_refused(store):
    from ppl.runs.store import open_store

    before = contents(store)
    (link := store.with_name("link.zarr")).symlink_to(store)
    with open_store(store), pytest.raises(ValueError, match="in use by another run"):
        run(store=link, draws=80)
    assert contents(store) == before
    assert run(store=store).posterior.sizes["draw"] == 40


def test_what_is_not_ours_is_refused_and_untouched(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "thesis.txt").write_text("precious")
    zarr.create_group(tmp_path / "foreign.zarr")
    before = contents(tmp_path)
    for name in ("folder", "folder/thesis.txt", "foreign.zarr"):
        with pytest.raises(ValueError, match="not a store that sample made"):
            run(store=tmp_path / name)
    for value in (True, "", "s3://bucket/run.zarr"):
        with pytest.raises(ValueError, match="store must be a local path"):
            run(store=value)
    assert contents(tmp_path) == before


def test_a_newer_or_damaged_store_is_refused(store):
    (store / "sample_stats" / "zarr.json").write_text("{")
    with pytest.raises(ValueError, match="damaged"):
        run(store=store)
    zarr.open_group(store, mode="r+").attrs["tilde_ppl_store_version"] = 2
    with pytest.raises(ValueError, match="format version 2.*Upgrade"):
        run(store=store)


@pytest.mark.parametrize("room", [3, 50])
def test_a_full_disk_is_a_clear_error_and_the_store_resumes(room, tmp_path, monkeypatch):
    files = itertools.count()

    def fsync(descriptor):
        if next(files) >= room:
            os.ftruncate(descriptor, 1)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        patch.setattr(mcmc, "BLOCK_SIZE", 300)
        with pytest.raises(OSError, match="No space left.*repeat the call") as caught:
            run(store=tmp_path)
    assert caught.value.errno == errno.ENOSPC
    assert_same_draws(run(store=tmp_path), run())


def test_a_stored_run_takes_bounded_memory(tmp_path, monkeypatch):
    @model
    def wide():
        level = ~Normal()
        copies = deterministic(level * np.ones(10**4))

    monkeypatch.setattr(mcmc, "BLOCK_SIZE", 2**18)
    monkeypatch.setattr("ppl.runs.store.CHECKED_NUMBERS", 2**19)
    tracemalloc.start()
    try:
        trace = sample(wide(), NUTS(20), 400, chains=1, seed=1, store=tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < trace.posterior["copies"].nbytes / 2
    np.testing.assert_array_equal(trace.posterior["copies"][..., -1], trace.posterior["level"])


def test_a_variable_that_changes_type_is_never_truncated(tmp_path):
    @model
    def hinge():
        x = ~Normal(3, 1)
        excess = deterministic(x - 3 if x > 3 else 0)

    arguments = {"sampler": NUTS(0), "draws": 30, "chains": 1, "seed": 1, "ad": "reverse"}
    trace = sample(hinge(), init={"x": -3}, **arguments)
    np.testing.assert_array_equal(
        trace.posterior["excess"], np.maximum(trace.posterior["x"] - 3, 0)
    )
    with pytest.raises(ValueError, match="excess changed its type"):
        sample(hinge(), store=tmp_path, **arguments)


def test_without_the_extra_the_error_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "ppl.runs.store", raising=False)
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[zarr\]"'):
        run(store=tmp_path)


def test_a_store_of_format_1_opens_and_goes_on(tmp_path):
    """Never remake this fixture. One of its runs has 10 draws, and one died in warm-up."""
    shutil.unpack_archive(HERE / "stores_format_1.zip", tmp_path)
    arguments = {"sampler": NUTS(200, metric="dense"), "draws": 1000}
    before = xr.load_dataset(
        tmp_path / "finished.zarr", engine="zarr", group="posterior", consolidated=False
    )
    assert before["beta"].shape == (2, 10, 2)
    for name in ("warming_up.zarr", "finished.zarr"):
        posterior = run(store=tmp_path / name, **arguments).posterior
        # With a wide prior, the line is centred on that of least squares.
        expected = np.polyval(np.polyfit(X, Y, 1), 6)
        assert float(posterior["forecast"].mean()) == pytest.approx(expected, abs=0.1)
    np.testing.assert_array_equal(posterior["beta"][:, :10], before["beta"])
