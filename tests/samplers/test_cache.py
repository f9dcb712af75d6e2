"""The kernel is compiled once, and its cache survives what happens to folders."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import samplers
from samplers.kernel import cache

CODE = b"some machine code"

SCRIPT = """
import sys
from samplers import run_chains
run = run_chains(lambda x: (-x @ x / 2, -x), 2, draws=5, chains=1, seed=0)
assert not {"numba", "scipy", "ppl", "distributions"} & set(sys.modules)
print(run.positions.tolist())
"""


def test_the_first_process_compiles_and_the_next_only_loads(tmp_path):
    environment = os.environ | {
        cache.FOLDER_VARIABLE: str(tmp_path / "new" / "folder"),
        "NUMBA_DISABLE_JIT": "1",
        "PYTHONPATH": str(Path(samplers.__file__).parents[1]),
    }
    first, second = (
        subprocess.run(
            [sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True
        )
        for _ in range(2)
    )
    assert first.returncode == 0, first.stderr
    assert "compiling the sampler" in first.stderr
    assert (second.stdout, second.stderr) == (first.stdout, "")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[1:],
        lambda data: b"X" + data[1:],
        lambda data: bytes(len(data)),
    ],
)
def test_a_damaged_file_is_replaced(tmp_path, damage):
    path = tmp_path / "kernel"
    cache.cached(path, lambda: CODE)
    path.write_bytes(damage(path.read_bytes()))
    assert cache.cached(path, lambda: b"rebuilt") == b"rebuilt"
    assert cache.cached(path, pytest.fail) == b"rebuilt"


def test_an_unwritable_folder_costs_only_a_message(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert cache.cached(tmp_path / "file" / "kernel", lambda: CODE) == CODE
    assert cache.FOLDER_VARIABLE in capsys.readouterr().err


def test_writers_that_race_leave_one_whole_file(tmp_path):
    barrier, code = threading.Barrier(6), CODE * 100_000

    def build():
        barrier.wait()
        return code

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(cache.cached, [tmp_path / "kernel"] * 6, [build] * 6)) == {code}
    assert [path.name for path in tmp_path.iterdir()] == ["kernel"]
    assert cache.cached(tmp_path / "kernel", pytest.fail) == code


def test_the_key_covers_sources_llvm_and_processor(tmp_path, monkeypatch):
    keys = [cache._fingerprint()]
    monkeypatch.setattr("llvmlite.__version__", "0.0")
    keys.append(cache._fingerprint())
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_name", lambda: "another")
    keys.append(cache._fingerprint())
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "cache.py"))
    for source in ("one", "two"):
        (tmp_path / "callee.py").write_text(source)
        keys.append(cache._fingerprint())
    assert len(set(keys)) == 5
