"""The kernel's entry point: draw, record and adapt, until told to stop."""

from samplers.kernel import layout
from samplers.kernel.adaptation import adapt_metric, adapt_step_size, find_step_size
from samplers.kernel.dialect import is_stopped, native, numbers, row
from samplers.kernel.hamiltonian import copy
from samplers.kernel.hmc import hmc
from samplers.kernel.layout import Frame
from samplers.kernel.nuts import nuts

_COLUMNS = len(layout.STATISTICS)


@native
def advance(frame: Frame) -> None:
    """Iterate up to `frame.until`. An iteration that is stopped leaves the state as it was."""
    while frame.iteration < frame.until:
        generator = (frame.random_0, frame.random_1, frame.random_2, frame.random_3)
        step_size = frame.step_size
        if frame.needs_step_size:
            frame.step_size = find_step_size(frame)
        frame.acceptance_rate = 0.0
        frame.n_steps = frame.tree_depth = frame.diverging = frame.reached_max_depth = 0
        moved, log_density = False, 0.0
        if not is_stopped(frame):
            is_nuts = frame.transition == layout.TRANSITION_NUTS
            moved, log_density = nuts(frame) if is_nuts else hmc(frame)
        if is_stopped(frame):
            frame.random_0, frame.random_1, frame.random_2, frame.random_3 = generator
            frame.step_size = step_size
            return

        frame.needs_step_size = False
        if moved:
            copy(frame, row(frame, layout.CHOSEN_POSITION), row(frame, layout.POSITION))
            copy(frame, row(frame, layout.CHOSEN_GRADIENT), row(frame, layout.GRADIENT))
            frame.log_density = log_density
        if frame.iteration >= frame.warmup:
            frame.divergences += frame.diverging
        if frame.thin:
            _record(frame)
        if frame.gain:
            adapt_step_size(frame)
        if frame.learns_metric:
            adapt_metric(frame)
        frame.iteration += 1


@native
def _record(frame: Frame) -> None:
    frame.unrecorded_divergence |= frame.diverging
    count = frame.iteration - frame.first_recorded + 1
    if count % frame.thin:
        return
    draw, dim = count // frame.thin - 1, frame.dim
    position, positions = numbers(row(frame, layout.POSITION)), frame.positions
    for i in range(dim):
        positions[draw * dim + i] = position[i]

    # In the order of `layout.STATISTICS`.
    statistics, at = frame.statistics, draw * _COLUMNS
    statistics[at] = frame.log_density
    statistics[at + 1] = frame.acceptance_rate
    statistics[at + 2] = frame.step_size
    statistics[at + 3] = frame.tree_depth
    statistics[at + 4] = frame.n_steps
    statistics[at + 5] = frame.unrecorded_divergence
    statistics[at + 6] = frame.energy
    statistics[at + 7] = frame.reached_max_depth
    frame.unrecorded_divergence = 0
