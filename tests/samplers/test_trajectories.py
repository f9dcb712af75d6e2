"""Where trajectories end: U-turns, divergences and the depth limit."""

import numpy as np
import pytest

from samplers import HMC, NUTS, run_chains
from samplers.chain import Chain
from samplers.kernel.layout import POSITION
from tests.samplers import targets


def turns(momenta, *, across_halves):
    """The U-turn test of a whole tree, from its definition."""
    half = len(momenta) // 2
    spans = [momenta, momenta[: half + 1], momenta[half - 1 :]] if across_halves else [momenta]
    return any(min(sum(span) @ span[0], sum(span) @ span[-1]) <= 0 for span in spans)


def expected_steps(start, visited, precision, step, **rule):
    """Replay a trajectory's choices of direction, and count the steps until it should stop."""

    def leapfrog(x, p):
        p = p - step / 2 * precision * x
        x = x + step * p
        return x, p - step / 2 * precision * x

    momentum = (visited[0] - start) / step + step / 2 * precision * start
    ends = {1: (start, momentum), -1: (start, -momentum)}
    tree, steps = [momentum], 0
    while steps < len(visited):
        side = 1 if np.allclose(leapfrog(*ends[1])[0], visited[steps]) else -1
        new = []
        for count in range(1, len(tree) + 1):
            ends[side] = leapfrog(*ends[side])
            new.append(side * ends[side][1])
            steps += 1
            sizes = [2**level for level in range(1, 12) if count % 2**level == 0]
            if any(turns(new[-size:], **rule) for size in sizes):
                return steps
        tree = tree + new if side == 1 else new[::-1] + tree
        if turns(tree, **rule):
            return steps
    return np.inf


def trajectories(precision, step, count):
    """Yield the start of each trajectory, and the points that it visited."""
    visited = []

    def density(x):
        visited.append(x)
        return -precision @ x**2 / 2, -precision * x

    chain = Chain(density, len(precision), NUTS(0), np.random.default_rng(0))
    state = chain.save() | {"step_size": step, "needs_step_size": False}
    chain = Chain(density, len(precision), NUTS(0), state)
    for _ in range(count):
        visited.clear()
        start = chain.vectors[POSITION].copy()
        chain.advance(1)
        yield start, visited


@pytest.mark.parametrize(
    "precision, step",
    [(np.ones(1), 0.3), (np.array([1.0, 30.0]), 0.1), (np.geomspace(1, 100, 11), 0.08)],
)
def test_trees_stop_exactly_where_the_definition_says(precision, step):
    for start, visited in trajectories(precision, step, 150):
        assert len(visited) == expected_steps(start, visited, precision, step, across_halves=True)


def test_a_turn_between_the_halves_of_a_tree_is_seen():
    """Eight of these steps go just once round, which the test of the whole tree misses."""
    precision, step, missed = np.ones(100), 0.85, 0
    for start, visited in trajectories(precision, step, 100):
        assert len(visited) == expected_steps(start, visited, precision, step, across_halves=True)
        missed += len(visited) < expected_steps(
            start, visited, precision, step, across_halves=False
        )
    assert missed > 0


@pytest.mark.parametrize("max_depth", [1, 3])
def test_the_depth_limit_is_kept_and_reported(max_depth):
    density, _ = targets.correlated(10, 1e4)
    stats = run_chains(density, 10, NUTS(max_depth=max_depth, metric="diag"), seed=0).stats
    assert stats["n_steps"].max() == 2**max_depth - 1
    assert stats["reached_max_treedepth"].mean() > 0.5
    assert np.all(stats["tree_depth"][stats["reached_max_treedepth"]] == max_depth)


def test_a_funnel_diverges_in_its_neck():
    run = run_chains(targets.funnel(3, 3.0), 3, NUTS(), 4000, seed=0)
    log_variance, diverging = run.positions[..., 0], run.stats["diverging"]
    assert diverging.sum() > 10
    assert np.median(log_variance[diverging]) < -1


def test_an_unstable_step_size_diverges_and_never_moves():
    run = run_chains(targets.standard(2), 2, HMC(5.0), 50, init=[0.5, 0.5], seed=0)
    assert run.stats["diverging"].all()
    assert np.all(run.positions == 0.5)


@pytest.mark.parametrize("sampler", [NUTS(metric="diag"), NUTS(metric="lowrank"), HMC(0.2, 4)])
@pytest.mark.parametrize(
    "value, slope", [(-np.inf, 0), (np.inf, 0), (np.nan, 0), (0, np.nan), (0, np.inf)]
)
def test_points_that_are_not_finite_are_rejected(sampler, value, slope):
    def half_normal(x):
        return (-x @ x / 2, -x) if x[0] > 0 else (value, np.full(2, slope))

    run = run_chains(half_normal, 2, sampler, 1000, chains=2, seed=0)
    assert run.positions[..., 0].min() > 0
    assert run.stats["diverging"].any()
    assert np.isfinite(run.stats["energy"]).all()
    assert np.abs(targets.batch_errors(run.positions, [np.sqrt(2 / np.pi), 0])).max() < 4.5
