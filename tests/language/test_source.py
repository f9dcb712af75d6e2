"""A function is compiled again only from the source that it really came from."""

import ast
import gc
import importlib.util

import numpy as np

from ppl.tracing import source
from ppl.tracing.source import recompile


class DoubleConstants(ast.NodeTransformer):
    def visit_Constant(self, node):
        call = ast.Call(ast.Name("_ppl_double", ast.Load()), [node], [])
        return ast.copy_location(call, node)


def double(tree):
    return DoubleConstants().visit(tree)


def doubled(function):
    return recompile(function, double, {"_ppl_double": lambda x: 2 * x})


def factorial(n):
    return n * factorial(n - 1) if n else 1


def load(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_closure_cells_defaults_and_globals_are_shared():
    offset = 1

    def function(x, scale=3, *, shift=lambda: 4):
        assert x
        return np.add(x * scale + offset + shift(), 100)

    rewritten = doubled(function)
    offset = 2
    assert rewritten(1) == 3 + 2 + 4 + 200
    assert rewritten.__globals__ is globals()
    assert "_ppl_double" not in globals()
    assert rewritten.__code__.co_filename == __file__


def test_a_recursive_function_still_calls_the_global():
    assert doubled(factorial)(5) == 5 * factorial(3)


def test_lambdas_on_one_line_are_told_apart():
    first, second, third = (lambda x: x + 1), (lambda x: x + 10), (lambda x: lambda y: x * y + 3)
    assert (doubled(first)(0), doubled(second)(0), doubled(third(2))(1)) == (2, 20, 8)


def test_methods_keep_super_and_private_names():
    class Base:
        def value(self):
            return 1

    class Child(Base):
        __hidden = 5

        def value(self):
            return super().value() + self.__hidden + 10

    assert doubled(Child.value)(Child()) == 26


def test_changed_or_absent_source_is_refused(tmp_path):
    module = load(tmp_path / "edited.py", "def f(x):\n    return x + 1\n")
    (tmp_path / "edited.py").write_text("def f(x):\n    return x - 1\n")
    assert doubled(module.f) is None
    assert doubled(eval("lambda x: x + 1")) is None


def test_a_reloaded_file_is_read_again(tmp_path):
    assert doubled(load(tmp_path / "twice.py", "def f():\n    return 1\n").f)() == 2
    assert doubled(load(tmp_path / "twice.py", "def f():\n    return 100\n").f)() == 200


def test_the_cache_lets_code_go(tmp_path):
    function = load(tmp_path / "brief.py", "def f():\n    return 1\n").f
    doubled(function)
    key = id(function.__code__)
    assert key in source._sources
    del function
    gc.collect()
    assert key not in source._sources
