"""What a person sees and does during a run: the progress bar, and Ctrl-C."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version

import nbformat
import pytest
from nbclient import NotebookClient

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")

SCRIPT = """
import time
from ppl import NUTS, Normal, model, sample

@model
def wide():
    x = ~Normal(0, 1).expand(50)

@model
def slow():
    x = ~Normal()
    time.sleep(0.01)

# The first run after installing says that it compiles, which is no part of these tests.
from samplers.kernel.cache import load_kernel
load_kernel()
"""
# At least 80 gradients, so it outlasts the bar's delay on any machine.
SLOW_RUN = """
import warnings
with warnings.catch_warnings(action="ignore"):
    trace = sample(slow(), NUTS(40, max_depth=1), 40, chains=1, ad="reverse")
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
@pytest.mark.parametrize(("ad", "thin"), [("compiled", 1000), ("reverse", 1)])
def test_ctrl_c_returns_the_draws_so_far(in_terminal, ad, thin):
    process, terminal = in_terminal(f"""
trace = sample(wide(), NUTS(20), 10**5, thin={thin}, chains=2, cores=2, ad="{ad}")
x = trace.posterior["x"]
print(x.sizes["draw"], float(abs(x).max()), int((x == 0).sum()))
""")
    shown = read_terminal(terminal, until="Sampling")
    shown += read_terminal(terminal, until="Sampling")
    process.send_signal(signal.SIGINT)
    shown += read_terminal(terminal)
    draws, largest, unwritten = map(float, process.stdout.read().split())
    assert 0 < draws < 10**5
    assert largest < 7
    assert unwritten == 0
    assert "divergences" in shown
    assert "ConvergenceWarning: Sampling was interrupted" in shown


@posix_only
def test_ctrl_c_in_warm_up_is_raised(in_terminal):
    process, terminal = in_terminal("sample(wide(), NUTS(10**8), chains=1)")
    read_terminal(terminal, until="Warming up")
    process.send_signal(signal.SIGINT)
    assert read_terminal(terminal).strip().endswith("KeyboardInterrupt")


@posix_only
def test_the_bar_is_wiped_from_the_terminal(in_terminal):
    _, terminal = in_terminal(SLOW_RUN)
    shown = read_terminal(terminal)
    assert "\n" not in shown[shown.index("%|") :]
    assert shown.split("\r")[-2].isspace()


def test_a_pipe_gets_no_bar_and_sampling_imports_little(run_script):
    result = run_script(SCRIPT + SLOW_RUN + "import sys; sample(wide()); print(*sys.modules)")
    assert result.returncode == 0
    assert "%|" not in result.stderr
    if not version("arviz").startswith("0."):
        assert not {"arviz", "scipy.stats", "matplotlib", "tqdm"} & set(result.stdout.split())


def test_the_bar_shows_in_a_notebook_and_is_not_saved():
    shown = []

    class Watcher(NotebookClient):
        def process_message(self, message, cell, index):
            shown.append(message["content"].get("data", {}).get("text/plain", ""))
            return super().process_message(message, cell, index)

    cells = [SCRIPT, SLOW_RUN]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    Watcher(notebook, timeout=120).execute()
    assert any("%|" in line and "divergences" in line for line in shown)
    assert not any(output.get("data") or output.get("text") for output in notebook.cells[1].outputs)
