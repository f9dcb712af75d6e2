"""The dynamics, in coordinates where the metric is the identity.

With an inverse mass of `D B B D` (see `samplers.metric`), a momentum `p` moves the position along
`D B p`, and a gradient `g` exerts the force `B D g`. Momenta are then standard normal and their own
velocities, so nothing outside this module knows about metrics.
"""

import math

from samplers.kernel import layout
from samplers.kernel.dialect import Pointer, broadcast, call_density, native, numbers, row, total
from samplers.kernel.generator import fill_normal
from samplers.kernel.layout import LANES, Frame

# Offsets from the first row of a trajectory's end.
END_POSITION, END_MOMENTUM, END_FORCE = range(layout.END_ROWS)

# An energy error above this means that the integrator has left the true path.
DIVERGENCE = 1000.0


@native
def copy(frame: Frame, source: Pointer, target: Pointer) -> None:
    """Copy a vector."""
    for i in range(frame.blocks):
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
def _mix(frame: Frame, vector: Pointer, out: Pointer) -> None:
    """Write `B @ vector`, for a metric that is not diagonal."""
    if frame.metric_kind == layout.DENSE:
        _multiply(frame.first_matrix, frame.blocks, frame.blocks, vector, out)
        return
    projection = row(frame, layout.PROJECTION)
    _multiply(frame.first_matrix, frame.rank_blocks, frame.blocks, vector, projection)
    _multiply(frame.second_matrix, frame.blocks, frame.rank_blocks, projection, out)
    for i in range(frame.blocks):
        out[i] += vector[i]


@native
def _exert(frame: Frame, gradient: Pointer, force: Pointer) -> None:
    """Write the force of a gradient."""
    scale = row(frame, layout.SCALE)
    is_diagonal = frame.metric_kind == layout.DIAGONAL
    scaled = force if is_diagonal else row(frame, layout.UNMIXED)
    for i in range(frame.blocks):
        scaled[i] = scale[i] * gradient[i]
    if not is_diagonal:
        _mix(frame, scaled, force)


@native
def launch(frame: Frame) -> float:
    """Put the first end at the chain's position with a fresh momentum, and return its energy."""
    momentum = row(frame, layout.ENDS + END_MOMENTUM)
    fill_normal(frame, momentum)
    copy(frame, row(frame, layout.POSITION), row(frame, layout.ENDS + END_POSITION))
    _exert(frame, row(frame, layout.GRADIENT), row(frame, layout.ENDS + END_FORCE))
    squares = broadcast(0.0)
    for i in range(frame.blocks):
        squares += momentum[i] * momentum[i]
    energy = total(squares) / 2 - frame.log_density
    # Far from the target, rounding errors in a huge energy would reject every step, however small.
    return energy + abs(energy) * 2.0**-50


@native
def leapfrog(
    frame: Frame, end: int, step: float, momentum: Pointer, new_momentum: Pointer
) -> tuple[float, float]:
    """Move the end whose first row is `end`, and return its log density and energy.

    The gradient there is left in NEW_GRADIENT. The energy is infinite at a rejected point.
    """
    position, force = row(frame, end + END_POSITION), row(frame, end + END_FORCE)
    scale, gradient = row(frame, layout.SCALE), row(frame, layout.NEW_GRADIENT)
    half, blocks = step / 2, frame.blocks
    is_diagonal = frame.metric_kind == layout.DIAGONAL

    if is_diagonal:
        for i in range(blocks):
            midway = momentum[i] + half * force[i]
            new_momentum[i] = midway
            position[i] += step * scale[i] * midway
    else:
        for i in range(blocks):
            new_momentum[i] = momentum[i] + half * force[i]
        velocity = row(frame, layout.MIXED)
        _mix(frame, new_momentum, velocity)
        for i in range(blocks):
            position[i] += step * scale[i] * velocity[i]

    log_density = call_density(frame, position, gradient)
    frame.gradient_evaluations += 1

    squares = broadcast(0.0)
    if is_diagonal:
        for i in range(blocks):
            pull = scale[i] * gradient[i]
            final = new_momentum[i] + half * pull
            force[i], new_momentum[i] = pull, final
            squares += final * final
    else:
        _exert(frame, gradient, force)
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
