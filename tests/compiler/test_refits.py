"""Machine code is kept by its text, which holds no data."""

import numpy as np
import pytest
from scipy import stats

from ppl import LogDensity, Normal, Poisson, model
from ppl.compiler import Computation, machine

SHIFT = 0.3


def link(eta):
    return np.exp(eta + SHIFT)


@model
def counts(x, y):
    slope = ~Normal(0, 3)
    y = ~Poisson(link(slope * x))


def assert_right(seed, size=50):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=size), 1 + rng.poisson(3, size)
    density = LogDensity(counts(x, y), "compiled")
    expected = stats.norm.logpdf(0.4, 0, 3) + stats.poisson.logpmf(y, link(0.4 * x)).sum()
    assert density([0.4]) == pytest.approx(expected)
    return density, expected


@pytest.fixture
def assembled(monkeypatch, tmp_path):
    """Start with nothing kept, and list the texts that LLVM is given."""
    texts, assemble = [], machine._assemble
    monkeypatch.setenv("TILDE_PPL_CACHE", str(tmp_path))
    monkeypatch.setattr(machine, "_assemble", lambda *args: texts.append(args) or assemble(*args))
    machine._object_code.cache_clear()
    return texts


def test_new_data_share_code_and_keep_their_own_numbers(assembled):
    for density, expected in [assert_right(seed) for seed in range(3)]:
        assert density([0.4]) == pytest.approx(expected)
    assert len(assembled) == 1


@pytest.mark.parametrize(("size", "programs"), [(3, 0), (1000, 1)])
def test_few_short_rows_are_mapped_with_no_machine_code(assembled, size, programs):
    def f(x):
        return [np.exp(x[0]), np.cumsum(x[::-1]) / x.max(), x[1] > 0, np.arange(2.0)]

    rows = np.random.default_rng(0).normal(size=(5, size))
    found = Computation.of(f, [rows[0]]).map(few_rows=True)(rows)
    for column, expected in zip(found, zip(*map(f, rows), strict=True), strict=True):
        assert column.dtype == np.array(expected).dtype
        np.testing.assert_allclose(column, expected, 1e-12)
    assert len(assembled) == programs


def test_a_changed_global_or_helper_is_seen(assembled, monkeypatch):
    assert_right(0)
    monkeypatch.setitem(globals(), "SHIFT", 0.7)
    assert_right(0)
    monkeypatch.setitem(globals(), "link", lambda eta: 1 + eta**2)
    assert_right(0)
    assert len(assembled) == 2


def test_code_is_read_from_disk_unless_it_is_damaged(assembled, tmp_path):
    assert_right(0)
    machine._object_code.cache_clear()
    assert_right(1)
    assert len(assembled) == 1
    [path] = (tmp_path / "models").iterdir()
    path.write_bytes(b"\0" + path.read_bytes()[1:])
    machine._object_code.cache_clear()
    assert_right(2)
    assert len(assembled) == 2


@pytest.mark.parametrize(("bound", "value", "left"), [("_MOST_FILES", 2, 2), ("_MOST_BYTES", 9, 0)])
def test_the_folder_is_bounded(assembled, monkeypatch, tmp_path, bound, value, left):
    monkeypatch.setattr(machine, bound, value)
    for size in (10, 11, 12):
        assert_right(0, size)
    assert len(list((tmp_path / "models").iterdir())) == left


def test_a_folder_that_cannot_be_made_does_no_harm(assembled, tmp_path):
    (tmp_path / "models").touch()
    assert_right(0)
