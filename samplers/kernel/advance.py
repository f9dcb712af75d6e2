"""The kernel's entry point: draw, record and adapt, until told to stop."""

from samplers.kernel import layout
from samplers.kernel.adaptation import adapt_metric, adapt_step_size, find_step_size
from samplers.kernel.dialect import is_stopped, native, numbers, row
from samplers.kernel.hamiltonian import copy
from samplers.kernel.hmc import hmc
from samplers.kernel.layout import ChainMemory
from samplers.kernel.nuts import nuts

_COLUMNS = len(layout.STATISTICS)


@native
def advance(chain: ChainMemory) -> None:
    """Iterate up to `orders.until`, or to the end of the extra iterations that are pending.

    An iteration that is stopped leaves the state as it was.
    """
    state, orders, diagnostics = chain.state, chain.orders, chain.diagnostics
    while state.iteration < orders.until:
        generator = (state.random_0, state.random_1, state.random_2, state.random_3)
        step_size = state.step_size
        if chain.adaptation.needs_step_size:
            state.step_size = find_step_size(chain)
        diagnostics.acceptance_rate = 0.0
        diagnostics.n_steps = diagnostics.tree_depth = 0
        diagnostics.is_stiff = diagnostics.diverging = diagnostics.reached_max_depth = 0
        moved, log_density = False, 0.0
        if not is_stopped(chain):
            is_nuts = orders.transition == layout.TRANSITION_NUTS
            moved, log_density = nuts(chain) if is_nuts else hmc(chain)
        if is_stopped(chain):
            state.random_0, state.random_1, state.random_2, state.random_3 = generator
            state.step_size = step_size
            return

        chain.adaptation.needs_step_size = False
        if moved:
            copy(chain, row(chain, layout.CHOSEN_POSITION), row(chain, layout.POSITION))
            copy(chain, row(chain, layout.CHOSEN_GRADIENT), row(chain, layout.GRADIENT))
            state.log_density = log_density
        if orders.counts_divergences:
            state.divergences += diagnostics.diverging
        is_extra = chain.adaptation.extra_pending > 0
        is_repeat = chain.adaptation.repeats_done < chain.adaptation.repeats
        if chain.output.thin and not is_extra:
            state.unrecorded_divergence |= diagnostics.diverging
            if not is_repeat:
                _record(chain)
        if orders.gain:
            adapt_step_size(chain)
        if orders.learns_metric:
            adapt_metric(chain)
        if is_extra:
            chain.adaptation.extra_iterations += 1
            chain.adaptation.extra_pending -= 1
            if chain.adaptation.extra_pending == 0:
                return
        elif is_repeat:
            chain.adaptation.repeats_done += 1
        else:
            chain.adaptation.repeats_done = 0
            state.iteration += 1


@native
def _record(chain: ChainMemory) -> None:
    state, output, diagnostics = chain.state, chain.output, chain.diagnostics
    count = state.iteration - output.first + 1
    if count % output.thin:
        return
    draw, dim = count // output.thin - 1, chain.dim
    position, positions = numbers(row(chain, layout.POSITION)), output.positions
    for i in range(dim):
        positions[draw * dim + i] = position[i]

    # In the order of `layout.STATISTICS`.
    statistics, at = output.statistics, draw * _COLUMNS
    statistics[at] = state.log_density
    statistics[at + 1] = diagnostics.acceptance_rate
    statistics[at + 2] = state.step_size
    statistics[at + 3] = diagnostics.tree_depth
    statistics[at + 4] = diagnostics.n_steps
    statistics[at + 5] = state.unrecorded_divergence
    statistics[at + 6] = diagnostics.energy
    statistics[at + 7] = diagnostics.reached_max_depth
    state.unrecorded_divergence = 0
