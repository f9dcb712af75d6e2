"""One session in a real Jupyter kernel, and the notebooks as they are saved."""

import re

import nbformat
import pytest

from notebooks.execute import FOLDER, WARNS, execute, surprises

MODEL = """
@model
def location(y):
    mu ~ Normal(CENTRE, 1)
    for i in range(len(y)):
        y[i] ~ Normal(shifted(mu), 1)
"""
MEAN = "print(sample(m, seed=1).posterior['mu'].mean().item())"
CELLS = {
    "load": "%load_ext ppl\nimport time\nimport numpy as np\nfrom ppl import *",
    "globals": "CENTRE = 0\ndef shifted(x): return x",
    "define": MODEL + "m = location([2.0])\nm",
    "first": MEAN,
    "new global": "CENTRE = 10\n" + MEAN,
    "new helper": "def shifted(x): return x + 4\n" + MEAN,
    "redefine": MODEL.replace("CENTRE", "-CENTRE") + "old, m = m, location([2.0])\nm",
    "new model": MEAN,
    "old model": "m = old\n" + MEAN,
    "fault": "@model\ndef faulty():\n    # x ~ D\n    x ~ Normal(0,\n  1)\n    s ~ Normal(0, -1)\n"
    "try: VarInfo(faulty())\nexcept ModelError as error: print(error)",
    "magic": "%env SHOWN=a ~ b",
    # At 10 ms a step, it outlasts the bar's delay on any machine.
    "bar": "def loss(w, batch):\n    time.sleep(0.01)\n    return (w * batch).sum()\n"
    "fit = train(loss, 1.0, np.ones(2), steps=60, ad='reverse')",
    "reload": "%reload_ext ppl\n%unload_ext ppl",
    "unloaded": "print(get_ipython().transform_cell('x ~ D'))",
}


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """Return what each cell leaves in the saved notebook."""
    path = tmp_path_factory.mktemp("session") / "session.ipynb"
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS.values()]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    return {
        name: "".join(
            output.get("text") or output.data.get("text/html") or output.data["text/plain"]
            for output in cell.outputs
            if output.get("name") != "stderr" or name == "bar"
        )
        for name, cell in zip(CELLS, execute(path).cells, strict=True)
    }


@pytest.mark.parametrize(
    ("cell", "mean"),
    [("first", 1), ("new global", 6), ("new helper", 4), ("new model", -6), ("old model", 4)],
)
def test_a_model_is_never_stale(shown, cell, mean):
    # The mean is (centre + y - shift) / 2, and its Monte Carlo error is about 0.02.
    assert float(shown[cell]) == pytest.approx(mean, abs=0.1)


def test_a_model_displays_as_it_was_last_defined(shown):
    assert "mu ~ Normal(CENTRE, 1)" in shown["define"]
    assert "mu ~ Normal(-CENTRE, 1)" in shown["redefine"]
    assert "y depends on mu" in shown["redefine"]


def test_a_fault_names_the_line_of_the_cell(shown):
    assert "line 6:\n    s = ~Normal(0, -1)" in shown["fault"]


def test_magics_keep_their_tildes(shown):
    assert "SHOWN=a ~ b" in shown["magic"]


def test_unloading_restores_python(shown):
    assert shown["unloaded"].strip() == "x ~ D"


def test_a_progress_bar_leaves_nothing(shown):
    assert shown["bar"] == ""


def test_warnings_must_be_those_that_the_text_expects():
    warning = nbformat.v4.new_output("stream", name="stderr", text="careful")
    cells = [
        nbformat.v4.new_code_cell(execution_count=n, outputs=outputs, metadata={"tags": tags})
        for n, (outputs, tags) in enumerate(
            [([], []), ([warning], [WARNS]), ([warning], []), ([], [WARNS])]
        )
    ]
    assert surprises(nbformat.v4.new_notebook(cells=cells)) == [
        "cell 2: careful",
        "cell 3: the expected warning is absent",
    ]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_saved_notebook_is_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert surprises(notebook) == []
    outputs = [output for cell in code for output in cell.outputs]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    for output in outputs:
        text = output.get("text") or output.data["text/plain"]
        assert not re.search(r"%\||ipykernel_|site-packages|/\w+\.py", text)
