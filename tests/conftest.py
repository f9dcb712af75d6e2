"""Settings and fixtures for all tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

# Plots need no screen, and processes that the tests start import this checkout.
os.environ.setdefault("MPLBACKEND", "agg")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
# The graph that each pass of the compiler makes is checked.
os.environ["TILDE_PPL_VERIFY"] = "1"


@pytest.fixture
def run_script(tmp_path):
    """Return a function that runs source code as a script, in a new process and its own folder."""

    def run(source):
        (tmp_path / "script.py").write_text(source, encoding="utf-8")
        command = [sys.executable, "script.py"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run
