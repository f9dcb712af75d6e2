"""Plain Python with NumPy's meaning. Each program takes a vector of 12 numbers between -1 and 1."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg

import ppl
from tests.backends.library import DATA, GRID, GROUPS

PROGRAMS, BRANCHING = {}, {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def branching(function):
    BRANCHING[function.__name__] = function
    return function


@program
def growing_list(x):
    states = [x[0]]
    for step in x[1:]:
        states.append(0.5 * math.tanh(states[-1]) + step)
    return np.array(states)


@program
def comprehensions(x):
    table = {i: v * v for i, v in enumerate(x)}
    return np.array([[table[i] * x[j] for i in range(3)] for j in range(4)])


@program
def recurrence_in_empty(x):
    level = np.empty(30)
    level[0] = x[0]
    for t in range(1, 30):
        level[t] = x[1] * level[t - 1] + np.sin(x[t % 12])
    return level


@program
def views_see_writes(x):
    matrix = np.zeros((3, 4))
    row, column, flat = matrix[1], matrix.T[2], matrix.reshape(-1)
    row[:] = x[:4]
    column *= x[5]
    flat[::5] += x[6]
    return [matrix, row, column]


@program
def read_only_views_see_writes(x):
    matrix = np.ones((2, 2))
    diagonal, (spread, _) = np.diag(matrix), np.broadcast_arrays(matrix[0], matrix)
    matrix[0, 0] = x[0]
    return [diagonal, spread]


@program
def copies_do_not(x):
    a = np.exp(x)
    b, c, d, e = a.copy(), a[[0, 1]], a + 0, copy.deepcopy(a)
    a[0] = x[3] ** 2
    return [a, b, c, d, e]


@program
def aliases_share_in_place_updates(x):
    a = x * 2
    b = a
    b += x**2
    c = a
    c = c + 1
    return [a, b, c]


@program
def scalars_are_immutable(x):
    a = x[0] * 2
    b = a
    np.atleast_1d(a)[0] = 7.0
    a += x[1]
    return [a, b]


@program
def arrays_with_no_axes_are_mutable(x):
    a = np.array(x[0])
    b = a
    a += x[1]
    return b


@program
def writes_through_an_alias_of_a_constant(x):
    a = np.array([1.0, 2.0])
    b = a[::-1]
    b[0] = x[0]
    kernel = np.exp(DATA[:3, :3])
    kernel.flat[::4] += x[1]
    return [a, kernel]


@program
def overlapping_assignment(x):
    a = x.copy()
    a[1:] = a[:-1] * x[0]
    a[:-1] += a[1:]
    a[0], a[3] = a[3], a[0]
    return a


@program
def repeated_indices(x):
    last, once, every = np.zeros(4), np.zeros(4), np.zeros(4)
    last[GROUPS] = x
    once[GROUPS] += x
    np.add.at(every, GROUPS, x)
    return [last, once, every]


@program
def constant_changes_after_use(x):
    weights = np.arange(12.0)
    first = weights * x
    weights[:] = 3.0
    return first * weights


@program
def helper_writes_to_its_argument(x):
    def scale(array, factor):
        array[::2] *= factor

    a = np.ones(6)
    scale(a, x[0])
    scale(a[1:], x[1])
    return a


@program
def stores_by_mask(x):
    a, b, c = np.exp(DATA[0]), DATA * x[0], np.zeros((3, 4))
    a[x > 0] = 0.0
    b[1:, x < 0] = x[1]
    c[x.reshape(3, 4) > 0.2] = x[2]
    return [a, b, c]


@program
def stores_by_position(x):
    a, b = np.zeros(12), np.ones((3, 12))
    a[np.argsort(x)] = DATA[0] * x[0]
    b[:, np.argmax(x)] = x[:3]
    b[0, np.argmin(x)] += x[5]
    b[2, np.digitize(x, GRID)] = x
    return [a, b]


@program
def stores_into_computed_constants(x):
    kernel = np.exp(DATA[:3, :3])
    counts = np.arange(4.0)
    np.fill_diagonal(kernel, x[0])
    np.add.at(counts, GROUPS, x)
    return [kernel, counts]


@program
def unselected_arms(x):
    broken = np.outer(x[:4], np.ones(4)) + np.nan
    return [
        np.where(x > 0, np.log(x), np.sqrt(-x)),
        np.where(x[0] > 5, np.linalg.solve(broken, x[:4]), x[:4]),
        np.where(x[0] > 5, np.linalg.slogdet(broken)[1], x[1]),
    ]


@program
def repeated_eigenvalues(x):
    return np.sum(np.linalg.eigvalsh(x[0] * np.eye(3)) ** 2)


@program
def eigenvectors_of_a_kernel_that_is_singular_to_rounding(x):
    grid = np.linspace(0, 1, 20)
    kernel = np.exp(x[0] - np.subtract.outer(grid, grid) ** 2 * (2 + np.sin(x[1])))
    values, vectors = np.linalg.eigh(kernel)
    return np.sum((np.cos(40 * grid) @ vectors) ** 2 / (values + np.exp(x[2])))


@dataclass
class Layer:
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, inputs):
        outputs = np.zeros((len(inputs), len(self.bias)))
        for i, row in enumerate(inputs):
            outputs[i] = np.tanh(row.dot(self.weights) + self.bias)
        return outputs


@program
def neural_network(x):
    hidden = Layer(x[:6].reshape(2, 3), x[6:9])(DATA.reshape(-1, 2))
    return np.maximum(hidden @ x[9:], 0)


def conditioner(others):
    return ppl.Shift(np.array([math.sin(others[0]), others[1]]))


@program
def coupling_with_a_plain_conditioner(x):
    return ppl.Coupling(conditioner, [True, False, True, False]).forward(x[:4])


@program
def kalman_filter(x):
    transition, mean, covariance = 0.5 * x[:4].reshape(2, 2), x[4:6], np.eye(2)
    noise, total = np.diag(np.exp(x[6:8])), 0.0
    for y in DATA[:2].T:
        mean, covariance = transition @ mean, transition @ covariance @ transition.T + noise
        spread = covariance + np.exp(x[8]) * np.eye(2)
        gain = covariance @ np.linalg.inv(spread)
        total -= (y - mean) @ np.linalg.solve(spread, y - mean) + np.linalg.slogdet(spread)[1]
        mean, covariance = mean + gain @ (y - mean), covariance - gain @ covariance
    return total


@program
def gaussian_process(x):
    kernel = np.exp(x[0] - np.subtract.outer(GRID, GRID) ** 2 * np.exp(x[1]))
    kernel[np.diag_indices(5)] += np.exp(x[2])
    factor = scipy.linalg.cho_factor(kernel)
    return DATA[0, :5] @ scipy.linalg.cho_solve(factor, x[3:8]) + np.log(np.diag(factor[0])).sum()


@program
def runge_kutta(x):
    def slope(state):
        prey, predators = state
        return np.array([prey * (x[0] - predators), predators * (prey - x[1])])

    state, path = np.exp(x[2:4]), []
    for _ in range(10):
        state = state + 0.1 * slope(state + 0.05 * slope(state))
        path.append(state)
    return np.stack(path)


@program
def branch(x):
    return [v**2 if v > 0 else -3 * v for v in x]


@program
def loop_until_small(x):
    term, total = 2 + x[0], 0.0
    while term > 0.01:
        total, term = total + np.sin(term), term * (0.5 + 0.2 * x[1])
    return total


@program
def slice_of_traced_length(x):
    return x[: np.argmax(x) + 1].sum()


@program
def truths_and_counts(x):
    return [any(x > 2), all(v > -9 for v in x), bool(x[0] > 0), int(3 * x[1]), len(x[x > 0])]


@branching
def array_of_traced_length(x):
    return np.cumsum(x[x > 0])[-1]


@program
def selection_by_mask(x):
    a = x.copy()
    a[a > 0] *= 2
    return a[a < 0.5].sum()


@branching
def sorted_pairs(x):
    return sorted(zip(x, range(12), strict=True))[0]
