"""The dynamics, in coordinates where the metric is the identity.

With an inverse mass of `D B B D` (see `samplers.metric`), a momentum `p` moves the position along
`D B p`, and a gradient `g` exerts the force `B D g`. Momenta are then standard normal and their own
velocities, so nothing outside this module knows about metrics.
"""

import math

from samplers.kernel import layout
from samplers.kernel.dialect import Pointer, broadcast, call_density, native, numbers, row, total
from samplers.kernel.generator import fill_normal
from samplers.kernel.layout import LANES, ChainMemory

# Offsets from the first row of a trajectory's end.
END_POSITION, END_MOMENTUM, END_FORCE = range(layout.END_ROWS)

# An energy error above this means that the integrator has left the true path.
DIVERGENCE = 1000.0


@native
def is_divergence(chain: ChainMemory, log_density: float) -> bool:
    """Return whether a step that failed at this density did more than meet an expected edge."""
    return not (chain.state.has_edges and log_density == -math.inf)


@native
def copy(chain: ChainMemory, source: Pointer, target: Pointer) -> None:
    """Copy a vector."""
    for i in range(chain.blocks):
        target[i] = source[i]


@native
def _multiply(matrix: Pointer, bands: int, width: int, vector: Pointer, out: Pointer) -> None:
    """Write the product of a packed matrix, of `bands` by `width` blocks, and a vector."""
    weights = numbers(vector)
    columns = width * LANES
    for band in range(bands):
        # Four sums, so that no addition waits for the one before.
        a = b = c = d = broadcast(0.0)
        for quad in range(columns >> 2):
            j = 4 * quad
            at = band * columns + j
            a += weights[j] * matrix[at]
            b += weights[j + 1] * matrix[at + 1]
            c += weights[j + 2] * matrix[at + 2]
            d += weights[j + 3] * matrix[at + 3]
        out[band] = (a + b) + (c + d)


@native
def _mix(chain: ChainMemory, vector: Pointer, out: Pointer) -> None:
    """Write `B @ vector`, for a metric that is not diagonal."""
    if chain.metric.kind == layout.DENSE:
        _multiply(chain.metric.first, chain.blocks, chain.blocks, vector, out)
        return
    projection = row(chain, layout.PROJECTION)
    _multiply(chain.metric.first, chain.metric.rank_blocks, chain.blocks, vector, projection)
    _multiply(chain.metric.second, chain.blocks, chain.metric.rank_blocks, projection, out)
    for i in range(chain.blocks):
        out[i] += vector[i]


@native
def _exert(chain: ChainMemory, gradient: Pointer, force: Pointer) -> None:
    """Write the force of a gradient."""
    scale = row(chain, layout.SCALE)
    is_diagonal = chain.metric.kind == layout.DIAGONAL
    scaled = force if is_diagonal else row(chain, layout.UNMIXED)
    for i in range(chain.blocks):
        scaled[i] = scale[i] * gradient[i]
    if not is_diagonal:
        _mix(chain, scaled, force)


@native
def launch(chain: ChainMemory) -> float:
    """Put the first end at the chain's position with a fresh momentum, and return its energy."""
    momentum = row(chain, layout.ENDS + END_MOMENTUM)
    fill_normal(chain, momentum)
    copy(chain, row(chain, layout.POSITION), row(chain, layout.ENDS + END_POSITION))
    _exert(chain, row(chain, layout.GRADIENT), row(chain, layout.ENDS + END_FORCE))
    squares = broadcast(0.0)
    for i in range(chain.blocks):
        squares += momentum[i] * momentum[i]
    energy = total(squares) / 2 - chain.state.log_density
    # Far from the target, rounding errors in a huge energy would reject every step, however small.
    return energy + abs(energy) * 2.0**-50


@native
def leapfrog(
    chain: ChainMemory, end: int, step: float, momentum: Pointer, new_momentum: Pointer
) -> tuple[float, float]:
    """Move the end whose first row is `end`, and return its log density and energy.

    The gradient there is left in NEW_GRADIENT. The energy is infinite at a rejected point.
    """
    position, force = row(chain, end + END_POSITION), row(chain, end + END_FORCE)
    scale, gradient = row(chain, layout.SCALE), row(chain, layout.NEW_GRADIENT)
    half, blocks = step / 2, chain.blocks
    is_diagonal = chain.metric.kind == layout.DIAGONAL

    if is_diagonal:
        for i in range(blocks):
            midway = momentum[i] + half * force[i]
            new_momentum[i] = midway
            position[i] += step * scale[i] * midway
    else:
        for i in range(blocks):
            new_momentum[i] = momentum[i] + half * force[i]
        velocity = row(chain, layout.MIXED)
        _mix(chain, new_momentum, velocity)
        for i in range(blocks):
            position[i] += step * scale[i] * velocity[i]

    log_density = call_density(chain, position, gradient)
    chain.state.gradient_evaluations += 1

    squares = broadcast(0.0)
    if is_diagonal:
        for i in range(blocks):
            pull = scale[i] * gradient[i]
            final = new_momentum[i] + half * pull
            force[i], new_momentum[i] = pull, final
            squares += final * final
    else:
        _exert(chain, gradient, force)
        for i in range(blocks):
            final = new_momentum[i] + half * force[i]
            new_momentum[i] = final
            squares += final * final

    energy = total(squares) / 2 - log_density
    if abs(energy) < math.inf:
        return log_density, energy
    # A matrix product spreads NaN into the padding, where no fresh momentum would overwrite it.
    for i in range(blocks):
        new_momentum[i] = broadcast(0.0)
    return log_density, math.inf
