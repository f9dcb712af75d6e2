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
    is_divergence,
    launch,
    leapfrog,
)
from samplers.kernel.layout import ChainMemory


@native
def hmc(chain: ChainMemory) -> tuple[bool, float]:
    """Return whether the chain moves, to the point left in the CHOSEN rows, and its density."""
    diagnostics = chain.diagnostics
    diagnostics.energy = energy = start_energy = launch(chain)
    end, log_density = layout.ENDS, chain.state.log_density
    momentum = row(chain, end + END_MOMENTUM)
    # A random length cannot keep time with any of the target's oscillations.
    spread = chain.orders.mean_steps >> 1
    length = chain.orders.mean_steps - spread + int(uniform(chain) * (2 * spread + 1))
    while diagnostics.n_steps < length:
        log_density, energy = leapfrog(chain, end, chain.state.step_size, momentum, momentum)
        diagnostics.n_steps += 1
        if energy - start_energy > DIVERGENCE or is_stopped(chain):
            diagnostics.diverging = is_divergence(chain, log_density)
            return False, 0.0

    diagnostics.acceptance_rate = math.exp(min(start_energy - energy, 0.0))
    if uniform(chain) >= diagnostics.acceptance_rate:
        return False, 0.0
    copy(chain, row(chain, end + END_POSITION), row(chain, layout.CHOSEN_POSITION))
    copy(chain, row(chain, layout.NEW_GRADIENT), row(chain, layout.CHOSEN_GRADIENT))
    diagnostics.energy = energy
    return True, log_density
