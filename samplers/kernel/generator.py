"""Random numbers: xoshiro256++ for bits, and a ziggurat for normals."""

import math

import numpy as np
from numba import int64, uint64

from samplers.kernel.dialect import Pointer, native, numbers
from samplers.kernel.layout import ChainMemory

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
def _bits(chain: ChainMemory) -> int:
    state = chain.state
    a, b, c, d = state.random_0, state.random_1, state.random_2, state.random_3
    mixed = a + d
    c ^= a
    d ^= b
    state.random_0 = a ^ d
    state.random_1 = b ^ c
    state.random_2 = c ^ (b << uint64(17))
    state.random_3 = (d << uint64(45)) | (d >> uint64(19))
    return ((mixed << uint64(23)) | (mixed >> uint64(41))) + a


@native
def uniform(chain: ChainMemory) -> float:
    """Return a draw from [0, 1)."""
    return int64(_bits(chain) >> uint64(11)) * 2.0**-53


@native
def fill_normal(chain: ChainMemory, vector: Pointer) -> None:
    """Overwrite a vector, but not its padding, with standard normal draws."""
    filled = 0
    while filled < chain.dim:
        bits = int64(_bits(chain))
        layer = bits & (_LAYERS - 1)
        x = (bits >> 11) * 2.0**-52 * _EDGES[layer]
        if abs(x) >= _EDGES[layer + 1]:
            if layer == 0:
                x = math.copysign(_tail(chain), x)
            else:
                lower, upper = _HEIGHTS[layer], _HEIGHTS[layer + 1]
                if lower + uniform(chain) * (upper - lower) >= math.exp(-x * x / 2):
                    continue
        numbers(vector)[filled] = x
        filled += 1


@native
def _tail(chain: ChainMemory) -> float:
    while True:
        excess = -math.log(1 - uniform(chain)) / _TAIL
        if -2 * math.log(1 - uniform(chain)) > excess * excess:
            return _TAIL + excess
