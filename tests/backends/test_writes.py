"""Which plain arrays take values that depend on parameters."""

import functools
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ppl import ModelError, grad

GLOBAL = np.arange(3.0) * 2
TABLE = {"a": GLOBAL}
FRAME = pd.DataFrame({"a": GLOBAL})


def fill(array, value):
    array[0] = value


def fill_later(array, value):
    fill(array, value)
    return array


def two_grids():
    return np.arange(3.0) * 2, np.arange(3.0)


def the_global():
    return GLOBAL[:]


@functools.cache
def cached_grid():
    return np.arange(3.0) * 2


@dataclass
class Pair:
    a: np.ndarray


class Grid:
    def __init__(self):
        self.a = np.arange(3.0) * 2

    def start_at(self, value):
        self.a[0] = value


def named(s):
    a = np.arange(3.0) * 2
    a[0] = s
    return a @ a


def in_a_dict(s):
    d = {"a": np.arange(3.0) * 2}
    d["a"][0] = s
    return d["a"] @ d["a"]


def named_and_in_a_dict(s):
    a = np.linspace(0, 4, 3)
    d = dict(a=a)  # noqa: C408
    d["a"][0] = s
    return a @ a


def in_a_list(s):
    rows = [np.arange(3.0) * 2 for _ in range(2)]
    rows.append(-GLOBAL)
    for row in rows:
        row[0] = s
    return sum(row @ row for row in rows) / 3


def in_objects(s):
    pair, space = Pair(GLOBAL + 0), SimpleNamespace(a=GLOBAL * 1)
    pair.a[0] = space.a[0] = s
    return pair.a @ space.a


def by_a_method(s):
    grid = Grid()
    Grid.start_at(grid, s)
    other = Grid()
    other.start_at(s)
    return grid.a @ other.a


def by_helpers(s):
    a, b = np.arange(3.0) * 2, FRAME.a.to_numpy(copy=True)
    fill(a, s)
    return a @ fill_later(b, s)


def by_an_inner_function(s):
    a = np.arange(3.0) * 2

    def put(target):
        target[0] = s

    put(a)
    return a @ a


def from_a_helper(s):
    a, _ = two_grids()
    a[0] = s
    return a @ a


@pytest.mark.parametrize("ad", ["compiled", "reverse", "forward"])
@pytest.mark.parametrize(
    "f",
    [
        *(named, in_a_dict, named_and_in_a_dict, in_a_list, in_objects),
        *(by_a_method, by_helpers, by_an_inner_function, from_a_helper),
    ],
)
def test_a_new_array_takes_a_parameter(f, ad):
    assert grad(f, ad)(1.5) == pytest.approx(3.0)


def test_a_debugger_changes_nothing():
    def debugger(frame, event, argument):
        seen.append(dict(frame.f_locals) if "ppl/tracing" in frame.f_code.co_filename else None)
        return debugger

    seen, before = [], sys.gettrace()
    sys.settrace(debugger)
    try:
        assert grad(named, "reverse")(1.5) == pytest.approx(3.0)
    finally:
        sys.settrace(before)


@pytest.mark.parametrize(
    "source",
    [the_global, cached_grid, GLOBAL.ravel, functools.partial(TABLE.get, "a"), lambda: TABLE["a"]],
)
def test_an_array_that_something_else_holds_is_refused(source):
    def f(s):
        a = source()
        a[0] = s
        return source().sum()

    with pytest.raises(ModelError, match=r"\.copy\(\)"):
        grad(f)(1.5)
    assert source().tolist() == [0, 2, 4]


def test_an_array_that_is_only_read_stays_plain():
    def kind(array):
        return type(array)

    def f(s):
        a = np.arange(3.0) * 2
        assert kind(a) is np.ndarray
        return s * a.sum()

    assert grad(f)(1.5) == 6
