"""Functions of six numbers, in the idioms that people write. Each must compile."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

RNG = np.random.default_rng(0)
DATA = RNG.normal(size=40)
GAPS = np.where(RNG.random(40) < 0.2, np.nan, DATA)
TABLE = RNG.normal(size=(12, 15))
GROUP = RNG.integers(0, 6, 40)
COUNTS = RNG.integers(0, 15, 12)
ENDS = np.r_[0, np.sort(RNG.integers(0, 40, 10)), 40]

BRANCHES, WHILES, LOOPS = [], [], []


def among(functions):
    return lambda function: functions.append(function) or function


@among(BRANCHES)
def chain_of_tests(x):
    if x[0] > 0.3:
        y = x[1] ** 2
    elif -0.3 < x[0] <= 0.3 and not x[2] > 0:
        y = np.sin(x[2])
    elif x[3] > 0 or x[4] > 0:
        y = 2
    else:
        y = x[5] if x[5] > 0 else -3 * x[5]
    return y


@among(BRANCHES)
def guards_of_a_domain(x):
    if x[0] <= 0:
        return x[1]
    if x[1] > 0 and math.log(x[1]) > -1:
        return np.sqrt(x[1]) / x[0]
    return math.log(x[0])


@among(BRANCHES)
def writes_in_arms(x):
    out, alias = np.zeros(4), None
    alias = out[1:]
    if x[0] > 0:
        out[0] = x[1]
        alias[:2] += x[2]
    else:
        out[3] = 7.0
        if x[1] > 0:
            out *= x[3]
    return out


@among(BRANCHES)
def containers_in_arms(x):
    items, table = [x[0]], {"a": 1.0, "name": "k"}
    if x[1] > 0:
        items.append(x[2])
        table["a"] = x[3]
    else:
        items.append(2 * x[4])
        items[0] = 0.5
    low, high = (x[0], x[1]) if x[0] < x[1] else (x[1], x[0])
    return [*items, table["a"], low, high]


@dataclass
class Tank:
    level: float

    def drain(self, amount):
        if amount > self.level:
            self.level = 0.0
            return False
        self.level -= amount
        return True


class Pair(NamedTuple):
    first: float
    second: float


@among(BRANCHES)
def objects_in_arms(x):
    tank = Tank(0.5)
    pair = Pair(x[2], 1.0) if tank.drain(x[0]) and tank.drain(x[1]) else Pair(0.0, x[3])
    return tank.level, pair.first, pair.second


@among(BRANCHES)
def jumps_in_a_short_loop(x):
    total = 0.0
    for value in x:
        if value < -0.4:
            continue
        if value > 0.7:
            break
        total += value**2
    else:
        total -= 10 * x[0]
    return total


@among(BRANCHES)
def search_with_return(x):
    for i in range(3):
        for j in range(3):
            if x[i] + x[3 + j] > 0.9:
                return x[i] * x[3 + j], i, j
    return x[0], -1, -1


@among(BRANCHES)
def closures_that_branch(x):
    total = 0.0

    def add(value):
        nonlocal total
        if value > 0:
            total += value

    for value in x:
        add(np.sin(3 * value))
    return total, [(lambda v: v if v > 0 else 0.1 * v)(v) for v in x]


@among(BRANCHES)
def builtins_of_tests(x):
    some = any(v > 0.5 for v in x) and not all(x > -0.5)
    return x[int(abs(x[0]) * 3) % 6] if some else x[1] * bool(x[2] > 0)


@among(BRANCHES)
def masked_updates(x):
    y, z = x * 2, np.zeros(6)
    y[y < 0] *= 0.1
    is_large = x > 0.2
    z[is_large] = np.log(x[is_large]) * x[0] + DATA[:6][is_large]
    z[~is_large] = x[~is_large] ** 2
    return y, z, x[x > -2].mean(), np.sum(np.exp(x[x > 0])), len(x[x > 0])


@among(BRANCHES)
def slices_and_rows_by_traced_integer(x):
    k, rate, rows = np.argmax(x), np.zeros(6), np.ones((6, 2))
    rate[:k] = x[0]
    rate[k:] = x[k:] * DATA[:6][k:]
    row = rows[k]
    row[0] = x[1]
    row *= x[2]
    rows[k - 1][1] = 5.0
    return rate, rows, np.sum(x[: k - 2])


@among(BRANCHES)
def list_by_traced_integer(x):
    return [x[:2], np.ones(2), x[2:4] ** 2][np.argmax(x[3:])]


@among(BRANCHES)
def guards_that_hold(x):
    assert abs(x[0]) < 50, "far out"
    if not np.all(np.isfinite(x)):
        raise ValueError("not finite")
    return x


@among(WHILES)
def newtons_root(x):
    target = 1 + x[0] ** 2
    root = target
    while abs(root * root - target) > 1e-13:
        root -= (root * root - target) / (2 * root)
    return root


@among(WHILES)
def vector_fixed_point(x):
    state = np.zeros(6)
    while True:
        new = np.cos(state + x) / 3
        if np.max(np.abs(new - state)) < 1e-14:
            break
        state = new
    return new


@among(WHILES)
def series_of_traced_length(x):
    total = 0
    for k in range(1, math.ceil(5 * abs(x[0])) + 1):
        if k % 3 == 0:
            continue
        total += np.sin(k * x[1]) * DATA[k]
    return total


@among(WHILES)
def bounded_iteration(x):
    value = x[0]
    for count in range(1000):
        previous, value = value, np.cos(value) * np.tanh(x[1]) / 2
        if abs(value - previous) < 1e-14:
            return value, count > 2000
    raise RuntimeError("no convergence")


@among(WHILES)
def nested_whiles(x):
    total, i = 0.0, 0
    while i < 2 + 3 * abs(x[0]):
        j = 0.0
        while j < abs(x[1]) * i:
            total += np.sin(x[2] * j + i)
            j += 1
        i += 1
    else:
        total *= x[3]
    return total


@among(WHILES)
def while_that_writes(x):
    out, k, state = np.ones(20), 0, {"sum": 0.0}
    while state["sum"] < 2 and k < 20:
        out[k] = x[1] * k
        state["sum"] += 0.2 + abs(x[0])
        k += 1
    return out, state["sum"]


@among(WHILES)
def while_for_each_row(x):
    out = np.empty(40)
    for i, value in enumerate(DATA):
        rest, steps = np.exp(value + x[0]), 0
        while rest > 1:
            rest, steps = rest * 0.6 - 0.01 * x[1], steps + 1
        out[i] = rest + steps
    return out


@among(WHILES)
def while_in_a_recurrence(x):
    level = x[0]
    for value in DATA:
        level = level + np.exp(value) * (1 + 0.1 * x[1])
        while level > 1:
            level = level / 2 - 0.1 * x[2]
    return level


@among(LOOPS)
def independent_rows(x):
    total = 0
    for i in range(len(DATA)):
        total += (DATA[i] - x[GROUP[i]]) ** 2
    return total, i


@among(LOOPS)
def tests_on_data(x):
    total, out = 0.0, np.zeros(40)
    for i, (value, group) in enumerate(zip(GAPS, GROUP, strict=True)):
        if np.isnan(value):
            continue
        if i == 0:
            mean = x[0]
        elif value > 0 and group != 2:
            mean = np.log(value) * x[1] + DATA[i - 1]
        else:
            mean = x[group]
            out[i] = mean
        total -= (value - mean) ** 2
    return total, out


@among(LOOPS)
def lags(x):
    out = np.zeros(40)
    out[:2] = x[:2]
    for t in range(2, 40):
        out[t] = np.tanh(x[2] * out[t - 1] + x[3] * out[t - 2]) + DATA[t]
        out[t] *= 0.9
    return out


@among(LOOPS)
def variables_that_shift(x):
    older, old, kept = 0, x[0], x[1]
    for value in reversed(DATA):
        older, old = old, np.sin(older * x[2] + old + value)
    return older, old, kept


@among(LOOPS)
def first_pass_differs(x):
    previous, total = None, 0.0
    for t in range(40):
        now = x[:3] * DATA[t]
        if previous is not None:
            total = total + np.sin(now - previous)
        previous = now
    return total


@among(LOOPS)
def rows_by_views(x):
    out = np.zeros((12, 15))
    for i in range(12):
        row = out[i]
        row[0] = x[0] * TABLE[i, 0]
        for t in range(1, 15):
            out[i][t] = np.tanh(x[1] * row[t - 1]) + TABLE[i, t]
        row *= x[2]
    return out


@among(LOOPS)
def state_for_each_subject(x):
    total = 0.0
    for i in range(12):
        value, rate = np.zeros(2), np.tanh(x[0] + TABLE[i, 0])
        for t in range(15):
            choice = int(TABLE[i, t] > 0)
            total += x[1] * value[choice] - logsumexp(x[1] * value)
            value[choice] += rate * (TABLE[i, t] - value[choice]) / 2
    return total


@among(LOOPS)
def ragged_subjects(x):
    ends = np.zeros(12)
    for i in range(12):
        state = np.array([x[0], TABLE[i, 0]])
        for t in range(COUNTS[i]):
            state = np.tanh(x[2:].reshape(2, 2) @ state + TABLE[i, t])
        ends[i] = state.sum()
    return ends


@among(LOOPS)
def forward_algorithm(x):
    move = np.outer(x[:3], x[3:])
    belief = np.zeros(3)
    for value in DATA:
        belief = logsumexp(belief[:, None] + move, axis=0) - (value - x[:3]) ** 2
    return belief


@among(LOOPS)
def sums_into_cells(x):
    by_group, mean = np.zeros(6), np.ones(12)
    for value, group in zip(DATA, GROUP, strict=True):
        by_group[group] += value * x[0]
    for i in range(12):
        for j in range(15):
            mean[i] -= TABLE[i, j] * x[j % 6]
    return by_group, mean


@among(LOOPS)
def running_total_that_is_read(x):
    total, out = 0.0, np.empty(40)
    for t in range(40):
        total += x[0] * DATA[t]
        out[t] = total
    return out


@among(LOOPS)
def growing_slices(x):
    cases = np.ones(40)
    for t in range(1, 40):
        cases[t] = np.tanh(x[0] * (cases[:t] @ DATA[:t][::-1])) + np.mean(cases[max(0, t - 5) : t])
    return cases


@among(LOOPS)
def ragged_slices(x):
    total = 0.0
    for g in range(11):
        total += np.sum((DATA[ENDS[g] : ENDS[g + 1]] - x[g % 6]) ** 2)
        for value in DATA[ENDS[g] : ENDS[g + 1]]:
            total += np.sin(value * x[0])
    return total


@among(LOOPS)
def windows(x):
    out = np.zeros(40)
    for t in range(3, 40):
        out[t] = np.tanh(x[:3] @ out[t - 3 : t][::-1]) + DATA[t - 2 : t + 1].sum()
    return out


@among(LOOPS)
def lists_that_grow(x):
    rows = []
    for i in range(12):
        level, seen = x[0], []
        for t in range(15):
            level = np.sin(level * x[1] + TABLE[i, t])
            seen.append(level)
        rows.append(np.array(seen))
    return np.array(rows)


@among(LOOPS)
def tests_on_parameters(x):
    level, out = 0.0, np.zeros(40)
    for t, value in enumerate(DATA):
        if value > level:
            level = level + x[0] ** 2 * (value - level) / 3
            out[t] = level
        elif value > x[1]:
            continue
        level *= 0.9
    return out, level


@among(LOOPS)
def loop_in_an_arm(x):
    out, total = np.zeros(40), 1.0
    if x[0] > 0:
        for t in range(1, 40):
            out[t] = np.tanh(out[t - 1] * x[1] + DATA[t])
            total += out[t]
    return out, total


def _fill(target, i, value):
    target[i] = value


@among(WHILES)
def position_handed_to_a_helper(x):
    total = 0.0
    for k in range(1, 3 + int(5 * x[0] ** 2)):
        total += _wave(k, x[1])
    return total


def _wave(k, phase):
    return np.sin(k * phase) / k


@among(WHILES)
def sums_of_comprehensions(x):
    terms = math.ceil(4 * abs(x[0])) + 1
    first = sum(_wave(k, x[1]) for k in range(1, terms))
    second = np.sum([x[2] / (j + k) for j in range(1, 3) for k in range(terms)])
    return first, second, sum(value - x[2] for value in DATA if value > x[2])


@among(WHILES)
def counting_for_ever(x):
    total = 0.0
    for n in itertools.count(1):
        if (term := np.sin(x[0]) ** (2 * n) / n) < 1e-13:
            break
        total += term
    return total


@among(BRANCHES)
def masks_of_rows_and_columns(x):
    table = TABLE[:, :3] * x[:3]
    low = table[:, 0] < x[3]
    table[low] *= 0.5
    table[~low, 2] += (TABLE[:, 4] * x[4])[~low]
    table[:, x[:3] > 0] -= x[5]
    table[0, x[3:] > 0] **= 2
    return table, table[low].sum()


@among(BRANCHES)
def integers_written_in_arms(x):
    flags, signs = np.zeros(2, int), np.zeros(40, bool)
    if x[0] > 0:
        flags[0] = 1
    for t, value in enumerate(DATA):
        signs[t] = value > x[1]
    return x[flags], signs @ DATA * x[2]


@among(BRANCHES)
def number_or_array(x):
    total = 0.0
    for k in range(int(3 * x[0] + 1)):
        total += np.exp(-k * x[1] ** 2 * DATA**2)
    shift = x[2] * DATA if x[3] > 0 else 1 if x[4] > 0 else x[5]
    return np.log1p(total) * shift + DATA


@among(BRANCHES)
def membership(x):
    k = math.floor(2 * x[0])
    return x[1] if k in (0, 1) else x[2] if k not in {-1} else x[3]


@among(BRANCHES)
def long_comprehension(x):
    means = [value - x[0] if value > x[0] else np.sin(x[1] * value) for value in DATA]
    return np.array(means) * sum(1 for value in DATA if value > 0)


@among(LOOPS)
def guard_that_quotes_its_pass(x):
    level = 0.0
    for t, value in enumerate(DATA):
        level = np.sin(level + value * x[0])
        assert level < 2, f"too high at {t}"
    return level


@among(LOOPS)
def helper_that_writes(x):
    out = np.zeros(40)
    for t in range(1, 40):
        _fill(out, t, np.cos(out[t - 1]) * x[0])
    return out


@among(LOOPS)
def variances(x):
    scale, total = 1.0, 0.0
    for value in DATA:
        total += np.log(scale) + (value / scale) ** 2
        scale = np.sqrt(x[0] ** 2 + x[1] ** 2 * value**2 + 0.5 * scale**2)
    return total


@among(LOOPS)
def list_that_is_read(x):
    levels = [x[0], 0.5]
    for t, value in enumerate(DATA):
        levels.append(np.sin(levels[-1] + value * levels[t]) + x[1] * sum(levels[-2:]) / 9)
    return levels[::8]


@among(LOOPS)
def list_of_states(x):
    states = [x[:2] * 2]
    for value in DATA[:12]:
        states.append(np.sin(states[-1][::-1] + value))
    return states[-1] * states[3]


@among(LOOPS)
def list_that_is_filled(x):
    levels = [0] * 14
    levels[0] = x[0]
    for t in range(1, 12):
        levels[t] = np.cos(levels[t - 1] * x[1])
    return levels[11] + levels[12]


@among(LOOPS)
def counters(x):
    start, taken, total, out = 0, 0, 0.0, np.zeros(40)
    for count in COUNTS // 3:
        total += np.sin(DATA[start : start + count] * x[0]).sum()
        for j in range(count):
            if DATA[start + j] > 0:
                out[taken] = x[1] * j
                taken += 1
        start += count
    return total * np.ones(start), out


@among(LOOPS)
def counter_that_depends_on_a_parameter(x):
    above, total = 0, 0.0
    for value in DATA:
        total += DATA[above] * x[1]
        above += value > x[0]
    return total


@among(LOOPS)
def few_lengths(x):
    total = 0.0
    for i, value in enumerate(DATA):
        steps = np.cumsum(np.append(value, x[: 1 + GROUP[i] % 3]))
        total += logsumexp(steps) * {0: x[0], 1: 2.0}[GROUP[i] % 2]
    return total


@dataclass
class Stock:
    level: float
    flow: float


@among(LOOPS)
def objects_as_state(x):
    renewed, changed = Stock(x[0], 0.1), Stock(0.0, x[1])
    for value in DATA:
        renewed = Stock(np.sin(renewed.level + renewed.flow), value * x[2])
        changed.level += changed.flow * renewed.level
    return renewed.level, changed.level


@among(LOOPS)
def few_subjects(x):
    total = 0.0
    for subject in range(5):
        level = x[subject]
        for value in TABLE[subject]:
            level = np.sin(level + value)
        total += level
    return total


@among(LOOPS)
def list_of_pairs(x):
    total = 0.0
    for group, value in list(zip(GROUP.tolist(), DATA.tolist(), strict=True)):
        total += np.sin(x[group] * value)
    return total
