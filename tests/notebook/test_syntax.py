"""The literal `x ~ D` of `%load_ext ppl`."""

import inspect
import tokenize

import pytest

from ppl.notebook.syntax import literal_tildes


def rewritten(cell):
    return "".join(literal_tildes(cell.splitlines(keepends=True)))


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("x ~ Normal(0, 1)\n", "x = ~Normal(0, 1)\n"),
        ("x~D", "x = ~D"),
        ("    y[i] ~ D  # y ~ D\n", "    y[i] = ~D  # y ~ D\n"),
        ("y[~mask, a:b][0] ~ D(~k)\n", "y[~mask, a:b][0] = ~D(~k)\n"),
        ("data.y ~ D\ndata['a ~ b'] ~ D\n", "data.y = ~D\ndata['a ~ b'] = ~D\n"),
        ("σ ~ D; τ ~ E\n", "σ = ~D; τ = ~E\n"),
        ("for i in r[1:]: y[i] ~ D\n", "for i in r[1:]: y[i] = ~D\n"),
        ("y[\n  i  # why\n] ~ D(\n  1,\n)\n", "y[\n  i  # why\n] = ~D(\n  1,\n)\n"),
        ("x ~ \\\n  D\n", "x = ~\\\n  D\n"),
        ("match ~ D\n", "match = ~D\n"),
        ("s = '\x0c\u2028'\nx ~ D\n", "s = '\x0c\u2028'\nx = ~D\n"),
        ("x ~ D(\n", "x = ~D(\n"),
    ],
)
def test_a_statement_is_rewritten_in_its_own_line(cell, python):
    assert rewritten(cell) == python


@pytest.mark.parametrize(
    "cell",
    [
        "x = ~Normal(0, 1)\n",
        "a[~mask] = b & ~c\n",
        "~mask\n",
        "x\n~y\n",
        "(x\n  and ~y)\n",
        "def f():\n    return ~x\n",
        "assert ~x\nif ~x: pass\nelse: ~y\n",
        "match ~x:\n    case 1: pass\n",
        "ols('y ~ x')\n# x ~ D\n",
        '"""\nx ~ D\n"""\n',
        'f"""{~x}\nx ~ D {y:~>5}"""\n',
        # These are errors, and must not turn into something that runs.
        "z = x ~ D\n",
        "a, b ~ D\n",
        "f(x ~ D)\n",
        "x = 'unfinished ~ \n",
        "if x:\n        a\n    b\n",
    ],
)
def test_everything_else_is_left_alone(cell):
    assert rewritten(cell) == cell


@pytest.mark.parametrize("module", [inspect, tokenize])
def test_real_python_is_left_alone(module):
    source = inspect.getsource(module)
    assert rewritten(source) == source
