"""The adaptation that happens at every draw: the step size, and the scale of each coordinate."""

import math

from samplers.kernel import layout
from samplers.kernel.dialect import Pointer, is_stopped, native, numbers, row, sqrt
from samplers.kernel.hamiltonian import END_MOMENTUM, launch, leapfrog
from samplers.kernel.layout import ChainMemory

# A flat or broken density would otherwise drive the step size to infinity or to zero.
_SMALLEST_STEP, _LARGEST_STEP = 1e-100, 1e100
# In a tail where the gradient is nearly constant, the estimate of a scale is far too large.
_FASTEST_WIDENING = 2.0
_USUAL_TARGET = 0.8


@native
def find_step_size(chain: ChainMemory) -> float:
    """Return the step size, within a factor of two, at which one step just meets the target."""
    end = layout.ENDS
    momentum = row(chain, end + END_MOMENTUM)
    tolerance = -math.log(chain.adaptation.target_accept)
    step, factor = chain.state.step_size, 0.0
    while _SMALLEST_STEP < step < _LARGEST_STEP and not is_stopped(chain):
        start_energy = launch(chain)
        error = leapfrog(chain, end, step, momentum, momentum)[1] - start_energy
        wanted = 2.0 if error < tolerance else 0.5
        if factor * wanted == 1:
            return step * min(wanted, 1.0)
        factor = wanted
        step *= factor
    return min(max(step, 2 * _SMALLEST_STEP), _LARGEST_STEP / 2)


@native
def adapt_step_size(chain: ChainMemory) -> None:
    """Move the log step size towards the target acceptance rate, by stochastic approximation."""
    state, adaptation = chain.state, chain.adaptation
    excess = chain.diagnostics.acceptance_rate - adaptation.target_accept
    step = state.step_size * math.exp(chain.orders.gain * excess)
    state.step_size = min(max(step, _SMALLEST_STEP), _LARGEST_STEP)
    if chain.orders.averages_step_size:
        adaptation.log_step_size_sum += math.log(state.step_size)
        adaptation.log_step_size_count += 1


@native
def _accumulate(
    chain: ChainMemory, vector: Pointer, mean: Pointer, squares: Pointer, count: int
) -> None:
    """Add the `count`-th vector to a running mean and sum of squared deviations."""
    weight = 1 / count
    for i in range(chain.blocks):
        deviation = vector[i] - mean[i]
        mean[i] += weight * deviation
        squares[i] += (1 - weight) * deviation * deviation


@native
def _add_to_window(chain: ChainMemory, window: int, count: int) -> None:
    position, gradient = row(chain, layout.POSITION), row(chain, layout.GRADIENT)
    _accumulate(chain, position, row(chain, window), row(chain, window + 1), count)
    _accumulate(chain, gradient, row(chain, window + 2), row(chain, window + 3), count)


@native
def adapt_metric(chain: ChainMemory) -> None:
    """Add the draw to both windows and to the history, and update a diagonal metric."""
    adaptation = chain.adaptation
    adaptation.window_count += 1
    adaptation.next_window_count += 1
    adaptation.window_steps += chain.diagnostics.n_steps
    # Who aims for a low acceptance rate asks for steps that are often too long.
    is_stiff = chain.diagnostics.is_stiff and adaptation.target_accept >= _USUAL_TARGET
    adaptation.window_divergences += chain.diagnostics.diverging or is_stiff
    adaptation.window_log_density += chain.state.log_density
    _add_to_window(chain, layout.WINDOW, adaptation.window_count)
    _add_to_window(chain, layout.NEXT_WINDOW, adaptation.next_window_count)

    dim, history = chain.dim, chain.output.history
    at = 2 * dim * (adaptation.history_count % chain.output.history_length)
    position = numbers(row(chain, layout.POSITION))
    gradient = numbers(row(chain, layout.GRADIENT))
    for i in range(dim):
        history[at + i] = position[i]
        history[at + dim + i] = gradient[i]
    adaptation.history_count += 1

    # The other metrics were fitted to the scales as they are.
    if chain.metric.kind == layout.DIAGONAL and adaptation.window_count >= 3:
        scale = numbers(row(chain, layout.SCALE))
        of_draws = numbers(row(chain, layout.WINDOW + 1))
        of_gradients = numbers(row(chain, layout.WINDOW + 3))
        for i in range(dim):
            fitted = sqrt(sqrt(of_draws[i] / of_gradients[i]))
            is_usable = (fitted > 0) & (fitted < math.inf)
            scale[i] = min(fitted, _FASTEST_WIDENING * scale[i]) if is_usable else scale[i]
