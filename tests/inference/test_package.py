"""The layout of the package, and what importing it does."""

import ast
from pathlib import Path

import pytest

import distributions
import ppl

ROOT = Path(__file__).resolve().parents[2]


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")[0]


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("distributions", {"ppl", "samplers"}),
        ("samplers", {"ppl", "distributions"}),
        ("ppl", set()),
    ],
)
def test_imports_run_one_way(package, forbidden):
    paths = list((ROOT / package).rglob("*.py"))
    assert paths
    for path in paths:
        assert not (forbidden | {"tests", "benchmarks"}) & set(imported_packages(path)), path


def test_ppl_is_the_only_import_that_a_user_needs():
    assert set(distributions.__all__) <= set(ppl.__all__)
    assert all(hasattr(ppl, name) for name in ppl.__all__)


def test_importing_loads_no_slow_library(run_script):
    loaded = run_script("import sys, ppl; print(*sys.modules)").stdout.split()
    assert "ppl" in loaded
    assert not {"scipy", "pandas", "xarray", "arviz", "numba", "tqdm", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("path", ["distributions.py", "samplers.py", "samplers/__init__.py"])
def test_a_file_that_shadows_ours_is_named(run_script, tmp_path, path):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_text("import ppl")
    assert f"{Path(path)} hides the package" in run_script("import ppl").stderr


def test_a_data_folder_of_the_same_name_does_no_harm(run_script, tmp_path):
    (tmp_path / "distributions").mkdir()
    assert run_script("from ppl import Normal").returncode == 0
