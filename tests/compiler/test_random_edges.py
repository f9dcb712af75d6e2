"""Random formulas at the edges: exact integers, cancellation, overflow and exceptions.

Set PROGRAMS to run more of them.
"""

import math
import os

import numpy as np
import pytest

from ppl import ModelError
from ppl.backends import prepare
from ppl.tracing import resolve
from tests.compiler.programs import function_from

every_seed = pytest.mark.parametrize("seed", range(int(os.environ.get("PROGRAMS", 12))))
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# From whole numbers to whole numbers. `{0}` and `{1}` are smaller formulas.
WHOLE = [
    "np.exp2({0} % 9)", "np.log2(np.exp2({0} % 30))", "np.log10(10.0 ** ({0} % 9))",
    "({0} % 7) ** ({1} % 5)", "np.sqrt({0} ** 2)", "49 * {0} / 49", "{0} // 3 + {1}",
    "np.ldexp({0} % 5, 3)", "np.round({0}, -1)", "{0} * {1} % 11", "np.hypot(3 * {0}, 4 * {0})",
    "{0} * (1 + {1} % 50) / (1 + {1} % 50)", "np.floor(np.log10(1 + abs({0})))",
]  # fmt: skip
# From positive numbers to positive numbers.
POSITIVE = [
    "{0} * {1} + {0}", "{0} / {1}", "{0} / a", "a * {0}", "{0} / 3", "np.exp(-{0})",
    "np.log1p({0})", "np.log(2 + {0})", "np.sqrt({0})", "{0} ** 2", "{0} ** 3", "{0} ** a",
    "np.tanh({0})", "2 + np.sin({0})", "np.sqrt({0}) ** 2", "np.log(np.exp(1 + {0} / (1 + {0})))",
]  # fmt: skip
OVERFLOWING = [
    "np.log(np.exp({0}))", "np.exp({0})", "0 * {0}", "{0} - {1}", "{0} * {1}", "{0} / {1}",
    "-{0}", "{0} ** 2", "np.sqrt({0}) ** 2", "np.sqrt({0} ** 2)", "1e300 * {0} / 16", "1 / {0}",
    "np.exp(np.log({0}))", "np.log1p(np.exp({0}))",
]  # fmt: skip
RAISING = [
    "math.sqrt({0})", "math.log({0})", "math.acos({0})", "math.tanh(math.exp(900 * {0}))",
    "{0} - {1}", "-{0}", "1 / math.sqrt(max({0}, 0))", "math.sin({0}) * {1}",
]  # fmt: skip


def formula(rng, forms, leaves, depth=3):
    if not depth:
        return rng.choice(leaves)
    parts = [formula(rng, forms, leaves, rng.integers(depth)) for _ in range(2)]
    return f"({rng.choice(forms).format(*parts)})"


def defined(*lines, **names):
    print(source := "\n    ".join(["def f(x):", *lines]) + "\n")
    return function_from(source, f"<edge {hash(source)}>", {"np": np, "math": math, **names})


def prepared(f, x, ad):
    return prepare(ad, lambda x: (resolve(f)(x), []), x)


@every_seed
def test_whole_numbers_stay_whole(seed):
    rng = np.random.default_rng(seed)
    terms = [formula(rng, WHOLE, ["x", "x[::-1]", "x[0]"]) for _ in range(4)]
    f = defined(f"return np.sum(({' + '.join(terms)}) % 1000)")
    points = rng.integers(0, 40, (10, rng.choice([1, 3, 19]))).astype(float)
    for ad in ("forward", "reverse", "compiled"):
        backend = prepared(f, points[0], ad)
        assert [backend(x)[0] for x in points] == [f(x) for x in points], ad


@every_seed
def test_equal_inputs_cancel(seed):
    rng = np.random.default_rng(seed)
    body = formula(rng, POSITIVE, ["(a * t)", "(t / a)", "(t + a)"], 4)
    f = defined(
        f"g = lambda a, t: {body}",
        "return np.min(np.sqrt(np.abs(g(x[0], times) - g(x[0], times[1]))))",
        times=rng.uniform(0.5, 2, rng.choice([3, 7, 40])),
    )
    backend = prepared(f, np.ones(1), "compiled")
    assert not any(backend(x)[0] for x in rng.uniform(0.5, 2, (30, 1)))


@every_seed
def test_overflow_and_nan_show(seed):
    rng = np.random.default_rng(seed)
    f = defined(f"return np.sum({formula(rng, OVERFLOWING, ['x', 'x[0]', 'x[::-1]'])})")
    points = rng.choice([0.0, 1.5, -3.0, 800.0, -800.0, 1e200, 1e-200], (40, rng.choice([1, 9])))
    for ad in ("reverse", "compiled"):
        backend = prepared(f, np.full(points.shape[1], 0.7), ad)
        found, expected = np.array([(backend(x)[0], f(x)) for x in points]).T
        np.testing.assert_array_equal(np.isfinite(found), np.isfinite(expected), ad)


@every_seed
def test_exceptions_are_caught_or_declined(seed):
    rng = np.random.default_rng(seed)
    first, second = (formula(rng, RAISING, ["x[0]", "x[1]"]) for _ in range(2))
    caught = rng.choice(["ValueError", "ZeroDivisionError", "OverflowError", "ArithmeticError"])
    f = defined(
        "try:",
        f"    try: return math.atan({first})",
        f"    except {caught}: return math.atan({second})",
        "except Exception: return x[0] * x[1]",
    )
    points = rng.normal(size=(20, 2))
    for ad in ("forward", "reverse"):
        backend = prepared(f, points[0], ad)
        assert [backend(x)[0] for x in points] == pytest.approx([f(x) for x in points]), ad
    with pytest.raises(ModelError, match="whether an exception is caught"):
        prepared(f, points[0], "compiled")
