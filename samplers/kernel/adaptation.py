"""The adaptation that happens at every draw: the step size, and the scale of each coordinate."""

import math

from samplers.kernel import layout
from samplers.kernel.dialect import Pointer, is_stopped, native, numbers, row, sqrt
from samplers.kernel.hamiltonian import END_MOMENTUM, launch, leapfrog
from samplers.kernel.layout import Frame

# A flat or broken density would otherwise drive the step size to infinity or to zero.
_SMALLEST_STEP, _LARGEST_STEP = 1e-100, 1e100
# In a tail where the gradient is nearly constant, the estimate of a scale is far too large.
_FASTEST_WIDENING = 2.0


@native
def find_step_size(frame: Frame) -> float:
    """Return the step size, within a factor of two, at which one step just meets the target."""
    end = layout.ENDS
    momentum = row(frame, end + END_MOMENTUM)
    tolerance = -math.log(frame.target_accept)
    step, factor = frame.step_size, 0.0
    while _SMALLEST_STEP < step < _LARGEST_STEP and not is_stopped(frame):
        start_energy = launch(frame)
        error = leapfrog(frame, end, step, momentum, momentum)[1] - start_energy
        wanted = 2.0 if error < tolerance else 0.5
        if factor * wanted == 1:
            return step * min(wanted, 1.0)
        factor = wanted
        step *= factor
    return min(max(step, 2 * _SMALLEST_STEP), _LARGEST_STEP / 2)


@native
def adapt_step_size(frame: Frame) -> None:
    """Move the log step size towards the target acceptance rate, by stochastic approximation."""
    step = frame.step_size * math.exp(frame.gain * (frame.acceptance_rate - frame.target_accept))
    frame.step_size = min(max(step, _SMALLEST_STEP), _LARGEST_STEP)
    if frame.averages_step_size:
        frame.log_step_size_sum += math.log(frame.step_size)
        frame.log_step_size_count += 1


@native
def _accumulate(frame: Frame, vector: Pointer, mean: Pointer, squares: Pointer, count: int) -> None:
    """Add the `count`-th vector to a running mean and sum of squared deviations."""
    weight = 1 / count
    for i in range(frame.blocks):
        deviation = vector[i] - mean[i]
        mean[i] += weight * deviation
        squares[i] += (1 - weight) * deviation * deviation


@native
def _add_to_window(frame: Frame, window: int, count: int) -> None:
    position, gradient = row(frame, layout.POSITION), row(frame, layout.GRADIENT)
    _accumulate(frame, position, row(frame, window), row(frame, window + 1), count)
    _accumulate(frame, gradient, row(frame, window + 2), row(frame, window + 3), count)


@native
def adapt_metric(frame: Frame) -> None:
    """Add the draw to both windows and to the history, and update a diagonal metric."""
    frame.window_count += 1
    frame.next_window_count += 1
    frame.window_steps += frame.n_steps
    frame.window_divergences += frame.diverging
    _add_to_window(frame, layout.WINDOW, frame.window_count)
    _add_to_window(frame, layout.NEXT_WINDOW, frame.next_window_count)

    dim = frame.dim
    if frame.history_length:
        history, at = frame.history, 2 * dim * (frame.iteration % frame.history_length)
        position = numbers(row(frame, layout.POSITION))
        gradient = numbers(row(frame, layout.GRADIENT))
        for i in range(dim):
            history[at + i] = position[i]
            history[at + dim + i] = gradient[i]

    # The other metrics were fitted to the scales as they are.
    if frame.metric_kind == layout.DIAGONAL and frame.window_count >= 3:
        scale = numbers(row(frame, layout.SCALE))
        of_draws = numbers(row(frame, layout.WINDOW + 1))
        of_gradients = numbers(row(frame, layout.WINDOW + 3))
        for i in range(dim):
            fitted = sqrt(sqrt(of_draws[i] / of_gradients[i]))
            is_usable = (fitted > 0) & (fitted < math.inf)
            scale[i] = min(fitted, _FASTEST_WIDENING * scale[i]) if is_usable else scale[i]
