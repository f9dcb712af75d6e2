"""The matrix exponential, by scaling, a Taylor series and squaring."""

import math

import numpy as np

from ppl.compiler.emission.frame import Frame
from ppl.compiler.emission.procedure import MutableArray, Procedure
from ppl.compiler.emission.routines import routine
from ppl.primitives.core import Array, add_all
from ppl.primitives.elementwise import floor, isfinite, log2, maximum, power, sqrt, where
from ppl.primitives.factorisations import expm
from ppl.primitives.graph import Node
from ppl.primitives.structure import reduce_max, reduce_sum, reshaped

# Below a norm of 1, the terms left out are beneath the last digit.
_TERMS = 20


@routine(expm)
def _expm(frame: Frame, node: Node, a: Array) -> None:
    n, result, source = node.shape[-1], frame.allocate(node), frame.packed(a)
    p = Procedure(frame.memory)
    with frame.code.loop(0, node.size, n * n) as start:
        frame.code.subroutine(
            (expm, n),
            [source.offset(start), result.offset(start)],
            lambda *pointers: _write(
                p, *(MutableArray(p, pointer, (n, n)) for pointer in pointers)
            ),
        )
    frame.put_packed(node, result)


def _write(p: Procedure, a: MutableArray, out: MutableArray) -> None:
    square = p.let(a @ a)
    cube = p.let(square @ a)
    # Powers give a smaller bound than `a` itself does (Al-Mohy and Higham, 2009).
    size = p.let(maximum(sqrt(_norm(square)), _norm(cube) ** (1 / 3)))
    halvings = p.let(where(isfinite(size), maximum(floor(log2(size)) + 1.0, 0.0), math.nan))
    scale = p.let(power(0.5, halvings))
    powers = [
        np.eye(a.shape[0]),
        *(p.let(x * scale**k) for k, x in enumerate([a, square, cube], 1)),
    ]
    fourth = p.let(powers[2] @ powers[2])

    def four_terms(first: int) -> Array:
        return add_all([x * (1 / math.factorial(k)) for k, x in enumerate(powers, first)])

    out.set(four_terms(_TERMS - 4))
    for first in range(_TERMS - 8, -1, -4):
        out.set(fourth @ out + four_terms(first))
    with p.each(where(halvings > 0.0, halvings, 0.0)):
        out.set(out @ out)


def _norm(x: Array) -> Array:
    return reshaped(reduce_max(reduce_sum(abs(x), axes=(-2,)), axes=(-1,)), ())
