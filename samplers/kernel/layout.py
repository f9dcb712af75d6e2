"""The memory that Python and the kernel share."""

import ctypes
from ctypes import c_double, c_int64, c_uint64

import numpy as np

ENTRY_POINT = "samplers_advance"

# Vectors are aligned, and padded with zeros to whole blocks of this many numbers, so no loop has
# a remainder. LLVM splits a block into whatever registers the host has.
LANES = 8

# The rows of a chain's table of vectors. Those before STATE_ROWS last from one draw to the next.
POSITION, GRADIENT, SCALE = 0, 1, 2
# A window's four rows are the mean and the sum of squared deviations, of draws and of gradients.
WINDOW, NEXT_WINDOW, WINDOW_ROWS = 3, 7, 4
STATE_ROWS = 11
# Each end of a trajectory has a position, a momentum and a force, in that order.
ENDS, END_ROWS = 11, 3
NEW_GRADIENT, UNMIXED, MIXED, PROJECTION = 17, 18, 19, 20
CANDIDATE_POSITION, CANDIDATE_GRADIENT, MOMENTUM_SUM = 21, 22, 23
CHOSEN_POSITION, CHOSEN_GRADIENT = 24, 25
# Where a leaf began, laid out as an end is, and its gradient while the way back is tried.
ORIGIN, LEAF_GRADIENT = 26, 29
# Each level of a tree has a first momentum, a last momentum and a sum of momenta.
LEVELS, LEVEL_ROWS = 30, 3

TRANSITION_NUTS, TRANSITION_HMC = 0, 1
METRIC_KINDS = ("diag", "dense", "lowrank")
DIAGONAL, DENSE, LOW_RANK = range(3)

# The columns of a draw's row of statistics.
STATISTICS = {
    "lp": np.float64,
    "acceptance_rate": np.float64,
    "step_size": np.float64,
    "tree_depth": np.int64,
    "n_steps": np.int64,
    "diverging": np.bool_,
    "energy": np.float64,
    "reached_max_treedepth": np.bool_,
}


class Blocks(ctypes.c_void_p):
    """The address of aligned blocks of LANES doubles."""


class Doubles(ctypes.c_void_p):
    """The address of doubles."""


class Flag(ctypes.c_void_p):
    """The address of a 64-bit integer that another thread may set."""


class State(ctypes.Structure):
    """The numbers that last from one draw to the next. They are saved under these names."""

    _fields_ = [
        ("iteration", c_int64),
        ("random_0", c_uint64),
        ("random_1", c_uint64),
        ("random_2", c_uint64),
        ("random_3", c_uint64),
        ("log_density", c_double),
        ("step_size", c_double),
        ("gradient_evaluations", c_int64),
        ("divergences", c_int64),
        ("unrecorded_divergence", c_int64),
        ("has_edges", c_int64),
    ]


class Adaptation(ctypes.Structure):
    """What warm-up has gathered so far. It is saved like `State`."""

    _fields_ = [
        ("target_accept", c_double),
        ("needs_step_size", c_int64),
        ("settled_step_size", c_double),
        ("log_step_size_sum", c_double),
        ("log_step_size_count", c_int64),
        ("window_count", c_int64),
        ("next_window_count", c_int64),
        ("history_count", c_int64),
        ("window_steps", c_int64),
        ("window_divergences", c_int64),
        ("window_log_density", c_double),
        # Iterations that are added to a warm-up do not count towards `State.iteration`.
        ("extra_allowed", c_int64),
        ("extra_pending", c_int64),
        ("extra_iterations", c_int64),
        # See `samplers.restarts`.
        ("least_log_mass", c_double),
        ("most_log_mass", c_double),
        ("was_restarted", c_int64),
        ("has_run_away", c_int64),
        # See `samplers.meeting`. Each iteration makes `repeats` transitions before its own.
        ("most_transitions", c_int64),
        ("repeats", c_int64),
        ("repeats_done", c_int64),
    ]


class Orders(ctypes.Structure):
    """What to do up to iteration `until`: the sampler's settings under a `warmup.Stage`."""

    _fields_ = [
        ("until", c_int64),
        ("transition", c_int64),
        ("max_depth", c_int64),
        ("mean_steps", c_int64),
        ("refines", c_int64),
        ("counts_divergences", c_int64),
        ("gain", c_double),
        ("averages_step_size", c_int64),
        ("learns_metric", c_int64),
    ]


class Matrices(ctypes.Structure):
    """A `samplers.metric.Metric`, by address."""

    _fields_ = [("kind", c_int64), ("rank_blocks", c_int64), ("first", Blocks), ("second", Blocks)]


class Output(ctypes.Structure):
    """Where draws go: every `thin`-th unless that is 0, and a window's into a ring of `history`."""

    _fields_ = [
        ("thin", c_int64),
        ("first", c_int64),
        ("positions", Doubles),
        ("statistics", Doubles),
        ("history", Doubles),
        ("history_length", c_int64),
    ]


class Diagnostics(ctypes.Structure):
    """What the last transition found."""

    _fields_ = [
        ("acceptance_rate", c_double),
        ("energy", c_double),
        ("n_steps", c_int64),
        ("is_stiff", c_int64),
        ("tree_depth", c_int64),
        ("diverging", c_int64),
        ("reached_max_depth", c_int64),
    ]


class ChainMemory(ctypes.Structure):
    """The kernel's one argument: a table of vectors, a density to call, and the parts above."""

    _fields_ = [
        ("dim", c_int64),
        ("blocks", c_int64),
        ("vectors", Blocks),
        ("density", ctypes.c_void_p),
        ("workspace", ctypes.c_void_p),
        ("stop", Flag),
        ("state", State),
        ("adaptation", Adaptation),
        ("orders", Orders),
        ("metric", Matrices),
        ("output", Output),
        ("diagnostics", Diagnostics),
    ]


def count_blocks(length: int) -> int:
    """Return how many blocks hold `length` numbers."""
    return -(-length // LANES)


def aligned_zeros(rows: int, length: int) -> np.ndarray:
    """Return zeros in `rows` aligned rows, each of `length` padded to whole blocks."""
    size = rows * count_blocks(length) * LANES
    memory = np.zeros(size + LANES)
    skip = -(memory.ctypes.data // memory.itemsize) % LANES
    return memory[skip : skip + size].reshape(rows, -1)
