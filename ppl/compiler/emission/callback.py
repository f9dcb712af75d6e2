"""Calling back to Python, for a primitive that has no native form."""

import ctypes
import operator
import threading
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.memory import Memory
from ppl.compiler.emission.nest import fill
from ppl.compiler.ir import Lanes
from ppl.primitives.core import Array, size_of
from ppl.primitives.graph import Node
from ppl.primitives.structure import starts_of

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
# About how many instructions a call of Python is worth.
_WORK = 50_000


def call_python(frame: Frame, node: Node, *args: Array, **params: Any) -> None:
    """Run `evaluate` on a block of memory that holds the result, then the traced arguments."""
    layout = [node, *(x for x in args if isinstance(x, Node))]
    starts, size = starts_of(layout).tolist(), sum(map(size_of, layout))
    block = frame.memory.allocate(size)
    for x, start in zip(layout[1:], starts[1:], strict=True):
        frame.write(x, block.offset(start))

    fill(block, node.size, np.nan)

    def run(numbers: np.ndarray) -> None:
        result, *traced = (
            numbers[at : at + x.size].reshape(x.shape) for x, at in zip(layout, starts, strict=True)
        )
        values = [traced.pop(0).copy()[()] if isinstance(x, Node) else x for x in args]
        result[...] = node.primitive.evaluate(*values, **params)

    call_back(frame.memory, run, block, size)
    frame.code.work += frame.code.repeats * _WORK
    frame.put_packed(node, block)


def call_back(memory: Memory, run: Callable[[np.ndarray], Any], block: Lanes, size: int) -> None:
    """Call `run` on some doubles in memory, unless an earlier call has raised."""
    callback = _CALLBACK(_Guarded(run, size, memory.errors))
    memory.kept.append(callback)
    memory.code.call(ctypes.cast(callback, ctypes.c_void_p).value or 0, [block], "void")


class _Guarded(threading.local):
    """A callback that keeps its exceptions for whoever called the native code.

    ctypes would swallow them. Python raises a pending Ctrl-C on entering a function, before any
    `try`, so a call resumes a generator that waits inside one. Each thread has its own.
    """

    __call__: Any = property(operator.attrgetter("_send"))

    def __init__(
        self, run: Callable[[np.ndarray], Any], size: int, errors: list[BaseException]
    ) -> None:
        def calls() -> Generator[None, int, None]:
            while True:
                try:
                    while True:
                        address = yield
                        if not errors:
                            with np.errstate(all="ignore"):
                                run(np.asarray((ctypes.c_double * size).from_address(address)))
                except GeneratorExit:
                    return
                except BaseException as error:
                    errors.append(error)

        next(waiting := calls())
        self._send = waiting.send
