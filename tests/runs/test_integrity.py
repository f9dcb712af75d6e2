"""Earlier draws are used only if they are whole, and are those of this very model."""

import json
import os
import re
import shutil
import unicodedata
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from ppl import NUTS, LogNormal, Normal, deterministic, model, sample
from ppl.runs import integrity
from tests.runs.models import assert_same_draws, line

zarr = pytest.importorskip("zarr")
pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")

LABELS = {"coords": {"term": ["level", "slope"]}, "dims": {"beta": "term"}}
ARGUMENTS = {"sampler": NUTS(30), "draws": 40, "chains": 2, "seed": 1}


def run(store, **changes):
    return sample(line(), store=store, **ARGUMENTS | LABELS | changes)


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(integrity, "_BLOCK_DRAWS", 25)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished") / "run.zarr"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(integrity, "_BLOCK_DRAWS", 25)
        run(path, draws=10)
        run(path)
    return path


@pytest.fixture
def store(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run.zarr")


@model
def derived(f):
    a = ~Normal(0, 1).expand(2)
    result = deterministic(f(a))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (lambda a: a[0] - a[1], lambda a: a[1] - a[0]),
        (lambda a: 2 * a, lambda a: 2 * a[::-1]),
        (lambda a: 1e-27 * a, lambda a: 2e-27 * a),
        (lambda a: a * [1e12, 1], lambda a: a * [1e12, 1.01]),
        (lambda a: a[0] > 1, lambda a: a[0] > 1.3),
    ],
    ids=["sign", "order", "tiny", "dwarfed", "threshold"],
)
def test_a_changed_deterministic_is_noticed(old, new):
    trace = sample(derived(old), **ARGUMENTS)
    with pytest.raises(ValueError, match="result has changed"):
        sample(derived(new), resume=trace)


def test_a_store_notices_other_values_under_the_same_density(tmp_path):
    @model
    def lone(prior):
        x = ~prior(0, 1)

    sample(lone(Normal), store=tmp_path, **ARGUMENTS)
    with pytest.raises(ValueError, match="The store .* x has changed"):
        sample(lone(LogNormal), store=tmp_path, **ARGUMENTS)


def test_what_rounding_changes_is_the_same_model():
    def noisy(a):
        matrix = np.exp(
            -((np.arange(8.0)[:, None] - np.arange(8)) ** 2) * 0.01 * (2 + np.tanh(a[0]))
        )
        return np.append(np.linalg.solve(matrix, np.cos(np.arange(8))), np.sum(a / np.sum(a)) - 1)

    trace = sample(derived(noisy), **ARGUMENTS)
    assert sample(derived(noisy), draws=1, resume=trace, ad="reverse").posterior.sizes["draw"] == 41


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def replace(old, new):
    return lambda path: path.write_text(re.sub(old, new, path.read_text(), count=1))


def overwrite(path):
    zarr.open_array(path, mode="r+")[1, 3] = 1


SECOND_BLOCK = "all 40 draws of sigma, forecast; the first 25 of beta"
DAMAGE = {
    "chunk gone": ("posterior/beta/c/0/1/0", Path.unlink, SECOND_BLOCK),
    "bit flipped": ("posterior/beta/c/0/1/0", flip_a_bit, SECOND_BLOCK),
    "chunk empty": ("posterior/sigma/c/0/0", lambda p: p.write_bytes(b""), "of beta, forecast\\."),
    "value edited": ("posterior/sigma", overwrite, "sigma: draws 0 to 24 are missing or altered"),
    "integers gone": ("sample_stats/n_steps/c/0/0", Path.unlink, "of beta, sigma, forecast"),
    "array gone": ("posterior/sigma", shutil.rmtree, "posterior/sigma: it cannot be opened"),
    "array shortened": ("posterior/sigma/zarr.json", replace("40", "30"), "sigma: .* shape"),
    "type changed": ("posterior/sigma/zarr.json", replace("float64", "int64"), "sigma: it cannot"),
    "group unreadable": ("posterior/zarr.json", lambda p: p.write_text("{"), "- posterior: "),
    "labels gone": ("posterior/term/c/0", Path.unlink, "posterior/term"),
    "data gone": ("observed_data/y/c/0", Path.unlink, "observed_data/y"),
    "state edited": ("sample_stats/zarr.json", replace(r'(random_0\\":)', r"\g<1>1"), "open_array"),
    "root gone": ("zarr.json", Path.unlink, "open_array"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_store_says_what_can_be_saved(kind, store):
    part, spoil, message = DAMAGE[kind]
    spoil(store / part)
    before = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    with pytest.raises(ValueError, match=f"(?s)is damaged.*{message}"):
        run(store, draws=60)
    assert {path: path.stat().st_mtime_ns for path in store.rglob("*")} == before


def test_the_advice_reads_the_sound_draws(store):
    whole = run(store).posterior["sigma"].to_numpy()
    (store / "posterior/beta/c/0/0/0").unlink()
    with pytest.raises(ValueError) as caught:
        run(store)
    [code] = re.findall(r"zarr\.open_array.*\]", str(caught.value))
    np.testing.assert_array_equal(eval(code.replace("NAME", "sigma")), whole)


def test_damage_reaches_no_trace(store):
    trace = run(store)
    (store / "sample_stats/n_steps/c/0/0").unlink()
    (store / "observed_data/y/c/0").unlink()
    with pytest.raises(ValueError, match="damaged"):
        trace.observed_data["y"].load()
    with pytest.raises(ValueError, match="damaged: in sample_stats/n_steps"):
        sample(line(), resume=xr.open_datatree(store, engine="zarr", consolidated=False))


def test_a_store_of_the_first_release_is_checked_and_gains_checksums(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("stores_format_1.zip"), tmp_path)
    store, sampler = tmp_path / "finished.zarr", NUTS(200, metric="dense")
    chunk = store / "posterior/forecast/c/0/0"
    chunk.rename(tmp_path / "kept")
    with pytest.raises(ValueError, match="(?s)damaged.*all 10 draws of beta, sigma"):
        run(store, sampler=sampler)
    (tmp_path / "kept").rename(chunk)
    run(store, sampler=sampler)
    overwrite(store / "posterior/sigma")
    with pytest.raises(ValueError, match="damaged"):
        run(store, sampler=sampler)


@pytest.mark.skipif(os.name == "nt", reason="folders cannot be flushed")
def test_every_file_and_folder_is_flushed(tmp_path, monkeypatch):
    flushed = {}

    def fsync(descriptor):
        status = os.fstat(descriptor)
        flushed[status.st_ino] = status.st_mtime_ns

    monkeypatch.setattr(os, "fsync", fsync)
    run(store := tmp_path / "new" / "run.zarr")
    for path in [tmp_path, store, *store.rglob("*")]:
        assert flushed.get(path.stat().st_ino) == path.stat().st_mtime_ns, path
    assert store.parent.stat().st_ino in flushed


def test_any_name_and_any_label_can_be_stored(tmp_path):
    @model
    def awkward():
        x = ~Normal().expand(2)
        X = ~Normal().expand(2)
        Draw = deterministic(x > 0)
        aux = deterministic(2 * X)
        __hidden = deterministic(3 * X)

    axes = {"X": "zarr.json", "Draw": "..", "aux": "é" * 200, "__hidden": "a\\b:c"}
    dates = pd.date_range("2020-01-01", periods=2)
    coords = {"zarr.json": dates, "..": dates - dates[0], "a\\b:c": [True, False]}
    arguments = ARGUMENTS | {"dims": axes, "coords": coords}
    sample(awkward(), store=tmp_path, **arguments | {"draws": 5})
    stored = sample(awkward(), store=tmp_path, **arguments)
    assert_same_draws(stored, sample(awkward(), **arguments))
    names = [path.name for path in (tmp_path / "posterior").iterdir()]
    assert len({unicodedata.normalize("NFD", name.lower()) for name in names}) == len(names) == 13
    assert not any(re.search(r"^__|^aux$|[\\:]", name) for name in names)
    marks = json.loads((tmp_path / "zarr.json").read_text())["attributes"]
    assert marks["folders"]["posterior"]["X"] == "X~1"


def test_a_resumed_trace_can_replace_the_file_that_it_came_from(tmp_path):
    path = str(tmp_path / "run.nc")
    sample(line(), **ARGUMENTS).to_netcdf(path)
    loaded = az.from_netcdf(path)
    sample(line(), draws=10, resume=loaded).to_netcdf(path)
    assert_same_draws(az.from_netcdf(path), sample(line(), **ARGUMENTS | {"draws": 50}))
    assert loaded.posterior["sigma"].to_numpy().shape == (2, 40)
