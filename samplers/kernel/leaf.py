"""One leaf of a trajectory: a leapfrog step, cut into smaller ones where the target is stiff.

This is WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025). A leaf tries 1, 2, 4, ... substeps,
and takes the first try that keeps the energy. The trajectory is the same from each of its points
only if the way back would choose as many, so that is checked, and the trajectory ends if not.
"""

import math

from samplers.kernel import layout
from samplers.kernel.dialect import Pointer, is_stopped, native, row
from samplers.kernel.hamiltonian import (
    DIVERGENCE,
    END_FORCE,
    END_MOMENTUM,
    END_POSITION,
    copy,
    is_divergence,
    leapfrog,
)
from samplers.kernel.layout import ChainMemory

MOST_SUBSTEPS = 256
# Where a density has no edges, a point of zero density may be overflow after a step too long.
WALL_SUBSTEPS = 32
# The change of energy that a leaf may make. A whole step has more room, so that a target with no
# stiff part is sampled as by plain NUTS.
TOLERANCE, WHOLE_TOLERANCE = 1.0, 4.0


@native
def _move(chain: ChainMemory, source: int, target: int) -> None:
    copy(chain, row(chain, source + END_POSITION), row(chain, target + END_POSITION))
    copy(chain, row(chain, source + END_FORCE), row(chain, target + END_FORCE))


@native
def _substeps(
    chain: ChainMemory, end: int, step: float, count: int, momenta: Pointer, start_energy: float
) -> tuple[float, float]:
    """Cover `step` in `count` leapfrog steps, or as many as stay near the true path."""
    momentum, new_momentum = momenta
    log_density = energy = 0.0
    for _ in range(count):
        log_density, energy = leapfrog(chain, end, step / count, momentum, new_momentum)
        momentum = new_momentum
        if energy - start_energy > DIVERGENCE or is_stopped(chain):
            break
    return log_density, energy


@native
def _is_final(chain: ChainMemory, count: int, error: float) -> bool:
    """Return whether a try ends the search: it is accurate, or has met a wall too often."""
    tolerance = WHOLE_TOLERANCE if count == 1 else TOLERANCE
    is_walled = error == math.inf and count >= (2 if chain.state.has_edges else WALL_SUBSTEPS)
    return abs(error) <= tolerance or is_walled or is_stopped(chain)


@native
def add_leaf(
    chain: ChainMemory, end: int, step: float, momenta: Pointer, start_energy: float
) -> tuple[bool, float, float, float]:
    """Move an end, which has `start_energy`, as `leapfrog` does from the first of two `momenta`.

    Returns whether the trajectory can go on, the new log density and energy, and the energy after
    the first try, by which the step size is tuned.
    """
    if chain.orders.refines:
        _move(chain, end, layout.ORIGIN)
    log_density, first_energy = _substeps(chain, end, step, 1, momenta, start_energy)
    if not chain.orders.refines or _is_final(chain, 1, first_energy - start_energy):
        return True, log_density, first_energy, first_energy

    count, energy, is_final = 1, first_energy, False
    while not is_final and count < MOST_SUBSTEPS:
        count *= 2
        _move(chain, layout.ORIGIN, end)
        log_density, energy = _substeps(chain, end, step, count, momenta, start_energy)
        is_final = _is_final(chain, count, energy - start_energy)
    chain.diagnostics.is_stiff |= count > 2 and energy < math.inf
    if not is_final or energy == math.inf:
        chain.diagnostics.diverging = is_divergence(chain, log_density)
        return False, log_density, energy, first_energy
    return (
        _is_reversible(chain, end, step, count, momenta[1], energy),
        log_density,
        energy,
        first_energy,
    )


@native
def _is_reversible(
    chain: ChainMemory, end: int, step: float, count: int, momentum: Pointer, energy: float
) -> bool:
    """Return whether the way back from an end would find no fewer substeps than `count` final."""
    back = layout.ORIGIN
    copy(chain, row(chain, layout.NEW_GRADIENT), row(chain, layout.LEAF_GRADIENT))
    momenta = (momentum, row(chain, back + END_MOMENTUM))
    while count > 1:
        count >>= 1
        _move(chain, end, back)
        if _is_final(
            chain, count, _substeps(chain, back, -step, count, momenta, energy)[1] - energy
        ):
            return False
    copy(chain, row(chain, layout.LEAF_GRADIENT), row(chain, layout.NEW_GRADIENT))
    return True
