"""The transition of plain Hamiltonian Monte Carlo."""

import math

from samplers.kernel import layout
from samplers.kernel.dialect import is_stopped, native, row
from samplers.kernel.generator import uniform
from samplers.kernel.hamiltonian import (
    DIVERGENCE,
    END_MOMENTUM,
    END_POSITION,
    copy,
    launch,
    leapfrog,
)
from samplers.kernel.layout import Frame


@native
def hmc(frame: Frame) -> tuple[bool, float]:
    """Return whether the chain moves, to the point left in the CHOSEN rows, and its density."""
    frame.energy = energy = start_energy = launch(frame)
    end, log_density = layout.ENDS, frame.log_density
    momentum = row(frame, end + END_MOMENTUM)
    # A random length cannot keep time with any of the target's oscillations.
    spread = frame.mean_steps >> 1
    length = frame.mean_steps - spread + int(uniform(frame) * (2 * spread + 1))
    while frame.n_steps < length:
        log_density, energy = leapfrog(frame, end, frame.step_size, momentum, momentum)
        frame.n_steps += 1
        frame.diverging = energy - start_energy > DIVERGENCE
        if frame.diverging or is_stopped(frame):
            return False, 0.0

    frame.acceptance_rate = math.exp(min(start_energy - energy, 0.0))
    if uniform(frame) >= frame.acceptance_rate:
        return False, 0.0
    copy(frame, row(frame, end + END_POSITION), row(frame, layout.CHOSEN_POSITION))
    copy(frame, row(frame, layout.NEW_GRADIENT), row(frame, layout.CHOSEN_GRADIENT))
    frame.energy = energy
    return True, log_density
