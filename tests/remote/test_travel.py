"""Models that are defined where no other process can import them."""

import copy
import linecache
import pickle
import sys
import threading

import numpy as np
import pytest
from scipy import stats

from ppl import Normal, logdensity, model
from ppl.language.pickling import dumps, loads
from ppl.tracing.runs import CannotCompile

SENDER = """
import pickle
import numpy as np
import ppl
from ppl import Normal, model

OFFSET = 0.25

def pair(a):
    return np.array([a, a + OFFSET])  # It must be intercepted, so its source is needed.

@ppl.primitive(derivative=lambda x: 3.0)
def triple(x):
    return 3 * float(x)

class Shift:
    def by(self, x):
        return np.array([x, x]).mean()

@model
def tree(depth):
    leaf = ~Normal(0, 1)
    if depth:
        child = ~tree(depth - 1)
    return leaf

def make(scale):
    @model
    def walk(y, link):
        x = np.zeros(2)
        for t in range(2):
            x[t] = ~Normal(0, scale)
        top = ~tree(1)
        y = ~Normal(pair(link(x[0])) + triple(x[1]) + Shift().by(top), 1)
    return walk

@model
def broken():
    x = ~Normal(0, -OFFSET)

m = make(2.0)(np.array([0.5, 1.0]), lambda v: 2 * v)
expected = ppl.LogDensity(m).value_and_grad(np.arange(4.0))
with open("sent.pickle", "wb") as file:
    pickle.dump((m, expected, broken()), file)
"""
RECEIVER = """
import pickle
import numpy as np
import ppl

with open("sent.pickle", "rb") as file:
    m, expected, broken = pickle.load(file)
m = pickle.loads(pickle.dumps(m))  # It can travel on.
value, gradient = ppl.LogDensity(m, "compiled").value_and_grad(np.arange(4.0))
assert value == expected[0] and (gradient == expected[1]).all()
ppl.VarInfo(broken)
"""


def test_a_script_s_model_runs_in_a_process_that_lacks_its_file(run_script):
    # Compiled under another name, as a notebook's cell is.
    sent = run_script(
        f"import linecache\ntext = {SENDER!r}\n"
        "linecache.cache['<cell>'] = len(text), None, text.splitlines(True), '<cell>'\n"
        "exec(compile(text, '<cell>', 'exec'))"
    )
    assert not sent.returncode, sent.stderr
    error = run_script(RECEIVER).stderr
    line = SENDER.splitlines().index("    x = ~Normal(0, -OFFSET)") + 1
    message = error[error.rindex("ModelError: ") :]
    assert f"<cell>, line {line}" in message and "x = ~Normal(0, -OFFSET)" in message


def test_a_model_keeps_its_source_when_the_file_changes(tmp_path):
    path, names = tmp_path / "models.py", {"model": model, "Normal": Normal, "np": np}
    text = "@model\ndef m():\n    x = np.zeros(1)\n    x[0] = ~Normal(3, 1)\n"
    path.write_text(text)
    exec(compile(text, str(path), "exec"), names)
    data = pickle.dumps(names["m"]())
    path.write_text("changed = True\n")
    linecache.checkcache(str(path))
    assert logdensity(pickle.loads(data), {"x": [1.0]}) == pytest.approx(stats.norm.logpdf(1, 3))


@model
def normal(y, _extra=None):
    mu = ~Normal(0, 1)
    y = ~Normal(mu, 1)


def test_data_and_conditions_arrive_and_stay_read_only():
    m = pickle.loads(pickle.dumps(normal([1.0, 2.0], np.rec.fromarrays([[1.0]])).fix(mu=0.5), 4))
    assert logdensity(m, {}) == pytest.approx(stats.norm.logpdf([1, 2], 0.5).sum())
    assert not any(array.flags.writeable for array in m._arguments.values())


def test_what_cannot_travel_is_named_and_can_still_be_copied():
    m = normal(1.0, threading.Lock())
    with pytest.raises(pickle.PicklingError, match="another process.*lock"):
        pickle.dumps(m)
    assert copy.deepcopy(m) is copy.copy(m) is m


def test_another_version_of_python_is_refused():
    data = dumps(normal(1.0)).replace(b"3.%d " % sys.version_info.minor, b"3.1 ", 1)
    with pytest.raises(pickle.UnpicklingError, match=r"Python 3\.1,"):
        loads(data)


def test_an_exception_with_its_own_constructor_keeps_its_message():
    error = CannotCompile("A reason")
    arrived = loads(dumps(error))
    assert (type(arrived), str(arrived), arrived.cause) == (CannotCompile, str(error), "A reason")
