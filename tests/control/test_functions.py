"""Branches and loops compile, and mean what they do in a plain run."""

import itertools
import random

import numpy as np
import pytest

from ppl import ModelError, ModelWarning, Normal, grad, truncated, value_and_grad
from ppl.compiler.recording import record
from ppl.tracing import resolve
from tests.backends.harness import conforms, prepared, weighted
from tests.control.functions import BRANCHES, DATA, LOOPS, WHILES

POINTS = np.random.default_rng(1).normal(0, 0.6, (8, 6))


def cases(functions):
    return pytest.mark.parametrize("function", functions, ids=lambda f: f.__name__)


@cases(BRANCHES + WHILES + LOOPS)
def test_compiled_code_agrees_with_plain_runs(function):
    conforms(function, "compiled", POINTS if function in BRANCHES else POINTS[:3])


@cases(BRANCHES[::4] + WHILES[::3] + LOOPS[2::6])
def test_jax_agrees_with_plain_runs(function):
    pytest.importorskip("jax")
    conforms(function, "jax", POINTS[:2])


@cases(LOOPS)
def test_a_long_loop_is_traced_once(function):
    with np.errstate(all="ignore"):
        recording = record(lambda x: [weighted(resolve(function)(x))], [POINTS[0]])
    sites = [node.site for node in recording.nodes]
    assert max(map(sites.count, sites)) <= 15


def names_by_position(x):
    table = {f"v{i}": x[i % 6] * i for i in range(20)}
    total = 0.0
    for i in range(20):
        total += table[f"v{i}"] ** 2
    return total


def list_that_is_summed(x):
    levels = [x[0]]
    for value in DATA:
        levels.append(np.sin(sum(levels) + value))
    return levels


def list_with_two_names(x):
    levels = same = [x[0]]
    for value in DATA:
        levels.append(np.sin(levels[-1] + same[-1] * value))
    return levels


def listed_array_that_changes_later(x):
    state, seen = x[:2] * 1, []
    for value in DATA[:12]:
        state[0] += value
        state = np.sin(state)
        seen.append(state)
    return seen


def large_integers(x):
    total = 0.0
    for i in range(50):
        total += x[0] * (3**i % 7)
    return total


def iterator_in_the_body(x):
    values, total = iter(DATA), 0.0
    for _ in range(20):
        total += np.sin(next(values) * x[0])
    return total


def seeded_generator_in_the_body(x):
    rng, total = np.random.default_rng(0), 0.0
    for _ in range(20):
        total += np.sin(rng.normal() * x[0])
    return total


def seeded_module_in_the_body(x):
    random.seed(0)
    return sum(np.sin(random.random() * x[0]) for _ in range(20))


class Slotted:
    __slots__ = ("value",)


class Shared:
    value = 0


def count_call():
    global CALLS
    CALLS += 1


def slot_that_counts(x):
    counter, total = Slotted(), 0.0
    counter.value = 0
    for _ in range(20):
        counter.value += 1
        total += x[0] * counter.value
    return total


def class_that_counts(x):
    Shared.value, total = 0, 0.0
    for _ in range(20):
        Shared.value += 1
        total += x[0] * Shared.value
    return total


def global_that_counts(x):
    globals()["CALLS"], total = 0, 0.0
    for _ in range(20):
        count_call()
        total += x[0] * CALLS
    return total


def bound_method_of_a_list(x):
    take = list(DATA).pop
    return sum(np.sin(take() * x[0]) for _ in range(20))


def error_caught_in_some_passes(x):
    total = 0.0
    for i in range(len(DATA)):
        try:
            total += x[0] * DATA[i + 3]
        except IndexError:
            total += x[1]
    return total


def listed_array_that_changes_after_the_loop(x):
    state, seen = x[:2] * 1, []
    for dose in DATA[:2]:
        for value in DATA[:12]:
            state = np.sin(state + value)
            seen.append(state)
        state[0] += dose
    return seen


def view_that_is_carried(x):
    out = np.ones((20, 2))
    previous = out[0]
    for t in range(1, 20):
        out[t] = np.sin(previous * x[:2])
        previous *= 0.5
        previous = out[t]
    return out


def integers_that_are_counted(x):
    counts, total = np.zeros(2, int), 0.0
    for value in DATA:
        counts[int(value > 0)] += 1
        total += x[0] * counts[0]
    return total


def constants_that_size_an_array(x):
    size = 0
    for value in DATA:
        size += value > 0
    return np.ones(size) * x[0]


def break_on_data(x):
    total = 0.0
    for value in DATA:
        if value < -2:
            break
        total += np.sin(value * x[0])
    return total


def one_array_appended_many_times(x):
    state, seen = np.zeros(2), []
    for value in DATA[:12]:
        state += value * x[:2]
        seen.append(state)
    return seen


@cases(
    [
        names_by_position,
        list_that_is_summed,
        list_with_two_names,
        listed_array_that_changes_later,
        large_integers,
        iterator_in_the_body,
        error_caught_in_some_passes,
        listed_array_that_changes_after_the_loop,
        slot_that_counts,
        class_that_counts,
        global_that_counts,
        bound_method_of_a_list,
        seeded_generator_in_the_body,
        seeded_module_in_the_body,
        view_that_is_carried,
        integers_that_are_counted,
        constants_that_size_an_array,
        break_on_data,
        one_array_appended_many_times,
    ]
)
def test_a_body_that_cannot_stand_for_every_pass_is_written_out(function):
    conforms(function, "compiled", POINTS[:2])


def two_shapes(x):
    y = x[:2] if x[0] > 0 else x[:3]
    return 2 * y


def set_on_one_path(x):
    if x[0] > 0:
        y = x[1]
    return y if x[0] > 0 else x[2]


def appended_on_one_path(x):
    items = [x[0]]
    if x[1] > 0:
        items.append(x[1])
    return items


def write_through_either_name(x):
    a, b = x * 1, x * 2
    chosen = a if x[0] > 0 else b
    chosen[0] = 5.0
    return a, b


def list_changed_through_either_name(x):
    a, b = [x[0]], [x[1]]
    chosen = a if x[0] > 0 else b
    chosen[0] = 5.0
    return a, b


def slot_set_in_an_arm(x):
    held = Slotted()
    held.value = 1.0
    if x[0] > 0:
        held.value = 2.0
    return held.value * x[1]


def caught_from_an_arm(x):
    try:
        if x[0] > 0:
            raise KeyError("positive")
    except KeyError:
        return x[1]
    return x[2]


def while_that_appends(x):
    items = [1.0]
    while items[-1] > 0.1:
        items.append(items[-1] / (2 + x[0] ** 2))
    return items[-1]


def endless_iterator(x):
    for level in map(float, itertools.count()):
        if level > x[0]:
            return level * x[1]
    return 0.0


def rows_summed_by_python(x):
    table = np.outer(x, x)
    return sum(table[x > -5])


def number_or_array_summed(x):
    return np.sum(1 + (x if x[0] > 0 else 0))


def tail_of_a_number_or_array(x):
    return np.sum(truncated(Normal(x if x[0] > 0 else 0, 1), lower=-9).logcdf(0.5))


def recursion(x, depth=0):
    return x[1] * depth if depth > 3 * x[0] else recursion(x, depth + 1)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (two_shapes, r"shape \(2,\) on one path and an array of shape \(3,\)"),
        (set_on_one_path, "y is set on one path only"),
        (appended_on_one_path, "items is lengthened on one path only"),
        (write_through_either_name, "which arrays this write reaches"),
        (list_changed_through_either_name, "one changes later"),
        (slot_set_in_an_arm, "or a slot"),
        (caught_from_an_arm, "whether an exception is caught"),
        (while_that_appends, "items"),
        (endless_iterator, "an iterator gives the passes"),
        (rows_summed_by_python, "the length of an array"),
        (number_or_array_summed, "the length of an array"),
        (tail_of_a_number_or_array, "the length of an array"),
        (recursion, "RecursionError"),
    ],
)
def test_what_cannot_compile_falls_back_with_the_line_and_the_reason(function, reason):
    with pytest.warns(ModelWarning, match=rf"test_functions.py, line \d+: .*{reason}"):
        backend = prepared(function, "auto", POINTS[0])
    for x in POINTS[:4]:
        assert backend(x)[0] == pytest.approx(weighted(function(x.copy())))


@pytest.mark.parametrize("ad", ["compiled", "jax"])
def test_an_exception_is_raised_where_a_plain_run_raises_it(ad):
    def f(x):
        total = 0.0
        for value in DATA:
            assert value * x[0] < 10, "too large"
            total += value * x[0]
        if x[1] < 0:
            raise KeyError("negative")
        return total

    pytest.importorskip("jax")
    backend = prepared(f, ad, np.ones(2))
    assert backend(np.ones(2))[1] == pytest.approx([weighted(DATA.sum()), 0])
    with pytest.raises(AssertionError, match="too large"):
        backend(np.array([100.0, 1]))
    with pytest.raises(KeyError, match="negative"):
        backend(np.array([1.0, -1]))
    assert np.isfinite(backend(np.ones(2))[0])


@pytest.mark.parametrize("ad", ["compiled", "reverse", "forward"])
def test_the_message_of_an_exception_has_its_numbers(ad):
    def f(x):
        if x[0] > 2:
            raise ValueError(f"{x[0]:.1f} is too large")
        if x[0] < 0:
            raise ValueError("%.1f is too small" % x[0])  # noqa: UP031
        return x[0]

    backend = prepared(f, ad, np.ones(1))
    for x, message in (3.0, "3.0 is too large"), (-1.0, "-1.0 is too small"):
        with pytest.raises(ValueError, match=message):
            backend(np.array([x]))


def halving(x):
    rest = x[0]
    while rest > 1:
        rest = rest * x[1]
    return rest


def test_a_loop_that_never_ends_is_an_error_with_its_line():
    backend = prepared(halving, "compiled", np.array([5.0, 0.5]))
    with pytest.raises(ModelError, match=r"line \d+: this loop has not ended after 1,000,000"):
        backend(np.array([5.0, 1.0]))
    assert backend(np.array([5.0, 0.5]))[0] == pytest.approx(weighted(0.625))


def test_a_long_while_has_the_gradient_of_its_closed_form():
    x = np.array([1e6, 0.9999])
    passes = np.ceil(np.log(x[0]) / -np.log(x[1]))
    value, gradient = value_and_grad(halving, ad="compiled")(x)
    assert value == pytest.approx(x[0] * x[1] ** passes)
    assert gradient == pytest.approx([value / x[0], passes * value / x[1]])


def test_a_derivative_of_a_branch_compiles():
    def slope(x):
        return grad(lambda v: v**3 if v > 0 else np.sin(v))(x[0])

    backend = prepared(slope, "compiled", np.ones(1))
    assert backend(np.array([2.0]))[1] == pytest.approx(weighted(12.0))
    assert backend(np.array([-2.0]))[1] == pytest.approx(weighted(np.sin(2.0)))
