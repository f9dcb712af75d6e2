"""The layout of the package, and what importing it does."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

import distributions
import ppl

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("ppl", "distributions", "samplers")
SOURCES = {path for package in PACKAGES for path in (ROOT / package).rglob("*.py")}


def package_of(module):
    """Return the name by which the architecture page would know a module."""
    parts = module.split(".")
    return ".".join(parts[:2]) if parts[0] == "ppl" else parts[0]


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_follow_the_order_of_the_architecture_page():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    rows = page.partition("| Package | Job |")[2].partition("\n\n")[0].splitlines()[2:]
    rank = {
        name: number
        for number, row in enumerate(rows)
        for name in re.findall(r"`(.+?)`", row.split("|")[1])
    }
    modules = {
        path: ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for path in SOURCES - {ROOT / "ppl/__init__.py"}
    }
    assert set(map(package_of, modules.values())) == set(rank)
    upward = {
        (module, imported)
        for path, module in modules.items()
        for imported in map(package_of, imported_modules(path))
        if imported.startswith((*PACKAGES, "tests", "benchmarks"))
        and imported != package_of(module)
        and rank.get(imported, len(rows)) >= rank[package_of(module)]
    }
    assert not upward


def test_no_two_classes_share_a_name():
    text = "".join(path.read_text(encoding="utf-8") for path in SOURCES)
    counts = Counter(re.findall(r"^class ([A-Z]\w*)", text, re.MULTILINE))
    assert not [name for name, count in counts.items() if count > 1]


def test_ppl_is_the_only_import_that_a_user_needs():
    assert set(distributions.__all__) <= set(ppl.__all__)
    assert all(hasattr(ppl, name) for name in ppl.__all__)


def test_importing_loads_no_slow_library(run_script):
    loaded = run_script("import sys, ppl; print(*sys.modules)").stdout.split()
    assert "ppl" in loaded
    slow = "scipy pandas xarray arviz numba llvmlite tqdm matplotlib numpy.polynomial".split()
    assert not set(slow) & set(loaded)


@pytest.mark.parametrize("path", ["distributions.py", "samplers.py", "samplers/__init__.py"])
def test_a_file_that_shadows_ours_is_named(run_script, tmp_path, path):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_text("import ppl")
    assert f"{Path(path)} hides the package" in run_script("import ppl").stderr


def test_a_data_folder_of_the_same_name_does_no_harm(run_script, tmp_path):
    (tmp_path / "distributions").mkdir()
    assert run_script("from ppl import Normal").returncode == 0
