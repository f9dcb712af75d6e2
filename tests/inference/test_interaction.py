"""What a person sees and does during a run: the progress bar, and Ctrl-C."""

import os
import signal
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")

# The bar's delay is set to zero so that the tests need no slow run.
SCRIPT = """
import ppl.inference.progress
from ppl import NUTS, Normal, model, sample

@model
def wide():
    x = ~Normal(0, 1).expand(50)

ppl.inference.progress.DELAY = 0
"""


def read_terminal(terminal, until=None):
    """Read what a process shows, up to a given text or to its end."""
    text = b""
    while until is None or until.encode() not in text:
        try:
            chunk = os.read(terminal, 4096)
        except OSError:
            break
        if not chunk:
            break
        text += chunk
    return text.decode(errors="replace")


@pytest.fixture
def in_terminal(tmp_path):
    """Return a function that starts a script with a terminal as its standard error."""
    import termios

    terminal, device = os.openpty()
    termios.tcsetwinsize(device, (24, 100))
    processes = []

    def start(source):
        path = tmp_path / "script.py"
        # A background job inherits an ignored SIGINT, and the alarm ends a run that hangs.
        setup = "import signal as s; s.signal(s.SIGINT, s.default_int_handler); s.alarm(120)"
        path.write_text(setup + SCRIPT + source)
        command = [sys.executable, path]
        processes.append(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=device, text=True)
        )
        os.close(device)
        return processes[0], terminal

    yield start
    for process in processes:
        process.kill()
        process.communicate()
    os.close(terminal)


@posix_only
@pytest.mark.parametrize("ad", ["compiled", "reverse"])
def test_ctrl_c_returns_the_draws_so_far(in_terminal, ad):
    process, terminal = in_terminal(f"""
trace = sample(wide(), NUTS(20), 10**6, thin={100 if ad == "compiled" else 1}, chains=2, cores=2, ad="{ad}")
x = trace.posterior["x"]
print(x.sizes["draw"], float(abs(x).max()), int((x == 0).sum()))
""")
    shown = read_terminal(terminal, until="Sampling")
    shown += read_terminal(terminal, until="Sampling")
    process.send_signal(signal.SIGINT)
    shown += read_terminal(terminal)
    draws, largest, unwritten = map(float, process.stdout.read().split())
    assert 0 < draws < 10**6
    assert largest < 7
    assert unwritten == 0
    assert "divergences" in shown
    assert "ConvergenceWarning: Sampling was interrupted" in shown


@posix_only
def test_ctrl_c_in_warm_up_is_raised(in_terminal):
    process, terminal = in_terminal("sample(wide(), NUTS(10**7), thin=10**4, chains=1)")
    read_terminal(terminal, until="Warming up")
    process.send_signal(signal.SIGINT)
    assert read_terminal(terminal).strip().endswith("KeyboardInterrupt")


@posix_only
def test_the_bar_is_wiped_from_the_terminal(in_terminal):
    _, terminal = in_terminal("sample(wide(), thin=20, seed=1)")
    shown = read_terminal(terminal)
    assert "%|" in shown
    assert "\n" not in shown
    assert shown.split("\r")[-2].isspace()


def test_a_pipe_gets_no_bar_and_sampling_imports_little(run_script):
    result = run_script(SCRIPT + "sample(wide(), thin=20, seed=1); import sys; print(*sys.modules)")
    assert result.stderr == ""
    import arviz

    if arviz.__version__ >= "1":
        assert not {"arviz", "scipy.stats", "matplotlib", "tqdm"} & set(result.stdout.split())


def test_the_bar_shows_in_a_notebook_and_is_not_saved():
    shown = []

    class Watcher(NotebookClient):
        def process_message(self, message, cell, index):
            shown.append(message["content"].get("data", {}).get("text/plain", ""))
            return super().process_message(message, cell, index)

    cells = [SCRIPT, "trace = sample(wide(), thin=20, seed=1)"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    Watcher(notebook, timeout=120).execute()
    assert any("%|" in line and "divergences" in line for line in shown)
    assert not any(output.get("data") or output.get("text") for output in notebook.cells[1].outputs)
