"""Calling back to Python, for a primitive that has no native form."""

import ctypes
from typing import Any

import numpy as np

from ppl.compiler.emission.frame import Frame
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
    block, errors = frame.memory.allocate(size), frame.memory.errors
    for x, start in zip(layout[1:], starts[1:], strict=True):
        frame.write(x, block.offset(start))

    def run(address: int) -> None:
        memory = np.asarray((ctypes.c_double * size).from_address(address))
        result, *traced = (
            memory[at : at + x.size].reshape(x.shape) for x, at in zip(layout, starts, strict=True)
        )
        result[...] = np.nan
        # ctypes would swallow an exception, so it is kept for whoever called the native code.
        try:
            if not errors:
                values = [traced.pop(0).copy()[()] if isinstance(x, Node) else x for x in args]
                with np.errstate(all="ignore"):
                    result[...] = node.primitive.evaluate(*values, **params)
        except BaseException as error:
            errors.append(error)

    callback = _CALLBACK(run)
    frame.memory.kept.append(callback)
    frame.code.call(ctypes.cast(callback, ctypes.c_void_p).value or 0, [block], "void")
    frame.code.work += frame.code.repeats * _WORK
    frame.put_packed(node, block)
