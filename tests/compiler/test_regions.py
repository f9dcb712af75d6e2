"""A region is traced once inside any trace, and then stands for its code everywhere."""

import ctypes

import numpy as np
import pytest

from ppl import primitive
from ppl.compiler.emission.memory import Memory, aligned
from ppl.compiler.emission.regions import call, count_failure
from ppl.compiler.ir import Code
from ppl.compiler.machine import MachineCode
from ppl.errors import Location
from ppl.primitives.failures import Failure, counting_failures
from ppl.primitives.region import Region
from ppl.tracing.array import lift, wrap
from ppl.tracing.regions import RegionTrace
from tests.backends.harness import conforms

POINT = np.array([0.3, -1.2, 0.8])


def traced(function, example=POINT):
    with RegionTrace() as trace:
        return trace.close([function(trace.input(example))])


def damped(rate):
    return lambda y: np.sin(y[::-1]) * y**2 - rate * y


@primitive(derivative=np.cos)
def opaque_sine(x):
    return np.sin(x)


@pytest.mark.parametrize("ad", ["forward", "reverse", "compiled"])
def test_a_region_captures_the_values_of_the_trace_around_it(ad):
    def f(x):
        def body(y):
            return x[0] * opaque_sine(y * x[1]) + np.exp(x[2]) * x[0]

        if isinstance(x, np.ndarray):
            return body(x)
        region, operands = traced(body, x)
        return wrap(region(lift(x), *operands)[0])

    conforms(f, ad, [POINT, 2 * POINT])


def test_the_same_code_on_other_data_is_an_equal_region():
    (one, operands), (other, _) = traced(damped(2.0)), traced(damped(3.0))
    assert one == other and hash(one) == hash(other) and operands == [2.0]
    assert one != traced(lambda y: np.sin(y) * y**2 - 2.0 * y)[0]


def test_derivatives_and_batches_are_those_of_the_code():
    region, operands = traced(damped(2.0))
    steps = 1e-6 * np.eye(3)
    slopes = np.array([damped(2.0)(POINT + h) - damped(2.0)(POINT - h) for h in steps]) / 2e-6
    assert region.jvp([POINT, *operands], [np.eye(3), None])[1][0] == pytest.approx(slopes)
    pulled = region.vjp([POINT, *operands], [POINT], [True, True])
    assert pulled[0] == pytest.approx(slopes @ POINT) and pulled[1] == pytest.approx(-POINT @ POINT)
    [(rows, has_rows)] = region.batch([POINT, np.array([1.0, 5.0])], [False, True])
    assert has_rows and rows == pytest.approx(np.array([damped(k)(POINT) for k in (1.0, 5.0)]))


def test_native_code_calls_one_copy_of_a_region_and_counts_failures():
    region, failure = traced(damped(2.0))[0], Failure(Location("model.py", 1), "it failed", "")
    twice = Region.of(lambda y, rate: region(*region(y, rate), rate), region.input_shapes)
    code = Code()
    memory = Memory(code, code.argument("workspace"))
    x, out, between = code.argument("x"), code.argument("out"), memory.allocate(3)
    call(memory, twice, [x, x.offset(3)], [between])
    call(memory, twice, [between, x.offset(3)], [out])
    count_failure(memory, failure)
    code.write("ret void")
    module = code.module("void @main(ptr %x, ptr %out, ptr %workspace)")
    machine, arrays = MachineCode(module), (np.r_[POINT, 2.0], np.zeros(3), aligned(memory.size))
    with counting_failures() as counts:
        function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(machine.address)
        function(*(array.ctypes.data for array in arrays))
    step = damped(2.0)
    assert arrays[1] == pytest.approx(step(step(step(step(POINT)))))
    assert module.text.count("define") == 2 and counts == {failure: 1}
