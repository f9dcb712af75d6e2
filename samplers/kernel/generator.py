"""Random numbers: xoshiro256++ for bits, and a ziggurat for normals."""

import math

import numpy as np
from numba import int64, uint64

from samplers.kernel.dialect import Pointer, native, numbers
from samplers.kernel.layout import Frame

_LAYERS = 256
_TAIL = 3.6541528853610088  # Where the base layer ends, if 256 layers of equal area are to fit.


def _layer_edges() -> np.ndarray:
    """Return the half-width of each layer, from the base (widened to hold the tail) up to 0."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < _LAYERS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _layer_edges()
_HEIGHTS = np.exp(-(_EDGES**2) / 2)


@native
def _bits(frame: Frame) -> int:
    a, b, c, d = frame.random_0, frame.random_1, frame.random_2, frame.random_3
    mixed = a + d
    c ^= a
    d ^= b
    frame.random_0 = a ^ d
    frame.random_1 = b ^ c
    frame.random_2 = c ^ (b << uint64(17))
    frame.random_3 = (d << uint64(45)) | (d >> uint64(19))
    return ((mixed << uint64(23)) | (mixed >> uint64(41))) + a


@native
def uniform(frame: Frame) -> float:
    """Return a draw from [0, 1)."""
    return int64(_bits(frame) >> uint64(11)) * 2.0**-53


@native
def fill_normal(frame: Frame, vector: Pointer) -> None:
    """Overwrite a vector, but not its padding, with standard normal draws."""
    filled = 0
    while filled < frame.dim:
        bits = int64(_bits(frame))
        layer = bits & (_LAYERS - 1)
        x = (bits >> 11) * 2.0**-52 * _EDGES[layer]
        if abs(x) >= _EDGES[layer + 1]:
            if layer == 0:
                x = math.copysign(_tail(frame), x)
            else:
                lower, upper = _HEIGHTS[layer], _HEIGHTS[layer + 1]
                if lower + uniform(frame) * (upper - lower) >= math.exp(-x * x / 2):
                    continue
        numbers(vector)[filled] = x
        filled += 1


@native
def _tail(frame: Frame) -> float:
    while True:
        excess = -math.log(1 - uniform(frame)) / _TAIL
        if -2 * math.log(1 - uniform(frame)) > excess * excess:
            return _TAIL + excess
