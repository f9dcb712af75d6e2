"""Models in IPython, and where Python has no source for them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl import ModelError, VarInfo, logdensity
from tests.language.checks import assert_density
from tests.language.test_source import load

PLAIN = """
import numpy as np
from ppl import *

@model
def inner():
    z = ~Normal(0, 1)
    return z

@model
def plain(y, wide=True):
    mu = ~Normal(0, 2) if wide else ~Normal(0, 1)
    a = ~inner(); b = a
    shifted = deterministic(mu + b)
    captured = lambda: y
    y = ~Normal(shifted, 1)
    observe(Normal(mu, 1), np.sum(captured()))
"""
LOOPED = """
@model
def looped(y):
    mu = ~Normal(0, 2)
    for i in range(len(y)):
        y[i] = ~Normal(mu, 1)
"""
normal = stats.norm.logpdf


def expected(x):
    return normal(x[0], 0, 2) + normal(x[1]) + normal([1, 2], sum(x)).sum() + normal(3, x[0])


def without_source(text):
    namespace = {}
    exec(compile(text, "<none>", "exec"), namespace)
    return namespace


def test_plain_statements_need_no_source():
    bound = without_source(PLAIN)["plain"]([1.0, 2.0])
    assert list(VarInfo(bound)) == ["mu", "a.z", "y", "obs"]
    assert_density(bound, expected, 2)


def test_other_forms_say_that_they_need_it():
    with pytest.raises(ModelError, match=r"(?s)need the source of looped.*<none>, line \d+"):
        VarInfo(without_source(PLAIN + LOOPED)["looped"]([1.0]))


def test_data_is_not_discarded_without_source():
    text = PLAIN + "@model\ndef total(y):\n    k = sum(y)\n    k = ~Poisson(1)"
    with pytest.raises(ModelError, match="observe"):
        VarInfo(without_source(text)["total"]([1, 2]))


def test_many_names_without_source():
    body = "".join(f"    x{i} = ~Normal()\n" for i in range(300))
    many = without_source(PLAIN + "@model\ndef many():\n" + body)["many"]
    assert list(VarInfo(many())) == [f"x{i}" for i in range(300)]


def test_standard_input():
    script = PLAIN + 'print(logdensity(plain([1, 2]), {"mu": 0.5, "a.z": 0.25}))'
    root = Path(ppl.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-"], input=script, text=True, cwd=root)
    assert float(output) == pytest.approx(expected([0.5, 0.25]))


def test_a_file_changed_since_import_runs_as_imported(tmp_path):
    path = tmp_path / "changing.py"
    module = load(path, PLAIN + LOOPED)
    path.write_text((PLAIN + LOOPED).replace("Normal(0, 2)", "Normal(9, 2)"))
    value = logdensity(module.plain([1, 2]), {"mu": 0.5, "a.z": 0.25})
    assert value == pytest.approx(expected([0.5, 0.25]))
    with pytest.raises(ModelError, match="changed since import"):
        VarInfo(module.looped([1.0]))


def test_ipython_cells(tmp_path):
    pytest.importorskip("IPython")
    cells = [
        PLAIN,
        "%precision 3" + LOOPED,
        "print(logdensity(looped([1, 2]), {'mu': 0.5}))",
        LOOPED.replace("Normal(0, 2)", "Normal(9, 2)"),
        "print(logdensity(looped([1, 2]), {'mu': 0.5}))",
    ]
    script = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        f"shell = InteractiveShell.instance(ipython_dir={str(tmp_path)!r})\n"
        f"for cell in {cells!r}: shell.run_cell(cell).raise_error()"
    )
    root = Path(ppl.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=root)
    truth = normal(0.5, [0, 9], 2) + normal([1, 2], 0.5).sum()
    assert np.array(output.split(), float) == pytest.approx(truth)


def test_an_error_in_a_cell_names_the_cell_and_hides_our_frames(run_script, tmp_path):
    cell = "from ppl import *\n@model\ndef bad():\n    x = ~Normal(mu=0)\nVarInfo(bad())"
    shown = run_script(
        "from IPython.core.interactiveshell import InteractiveShell\n"
        f"shell = InteractiveShell.instance(ipython_dir={str(tmp_path)!r})\n"
        f"shell.run_cell({cell!r}, store_history=True)"
    ).stdout
    assert "at Cell In[1], line 4:" in shown and "VarInfo(bad())" in shown
    assert "survey" not in shown
