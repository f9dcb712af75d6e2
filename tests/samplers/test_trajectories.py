"""Where trajectories end: U-turns, divergences and the depth limit."""

from collections import Counter

import numpy as np
import pytest
from scipy.special import ndtr

from samplers import HMC, NUTS, run_chains
from samplers.chain import Chain
from samplers.kernel.layout import POSITION, STATISTICS
from tests.samplers import targets


def turns(momenta, *, across_halves):
    """The U-turn test of a whole tree, from its definition."""
    half = len(momenta) // 2
    spans = [momenta, momenta[: half + 1], momenta[half - 1 :]] if across_halves else [momenta]
    return any(min(sum(span) @ span[0], sum(span) @ span[-1]) <= 0 for span in spans)


def leaf(density, x, p, step):
    """Return a leaf by its definition, or None if it has no way back, and the points it visits."""
    visited = []

    def attempt(x, p, count):
        start = p @ p / 2 - density(x)[0]
        for _ in range(count):
            p = p + step / count / 2 * density(x)[1]
            visited.append(x := x + step / count * p)
            p = p + step / count / 2 * density(x)[1]
            if (error := p @ p / 2 - density(x)[0] - start) > 1000:
                break
        return (x, p) if abs(error) <= (4 if count == 1 else 1) else None

    counts = [2**halvings for halvings in range(9)]
    for count in counts:
        if end := attempt(x, p, count):
            coarser = reversed(counts[: counts.index(count)])
            return None if any(attempt(end[0], -end[1], n) for n in coarser) else end, visited
    return None, visited


def replay(density, start, visited, step, **rule):
    """Follow a trajectory's choices of direction, and return the points that it should visit."""
    momentum = (visited[0] - start) / step - step / 2 * density(start)[1]
    ends = {1: (start, momentum), -1: (start, -momentum)}
    tree, points = [momentum], []
    while len(points) < len(visited):
        side = 1 if np.allclose(leaf(density, *ends[1], step)[1][0], visited[len(points)]) else -1
        new = []
        for count in range(1, len(tree) + 1):
            ends[side], more = leaf(density, *ends[side], step)
            points += more
            if ends[side] is None:
                return points
            new.append(side * ends[side][1])
            sizes = [2**level for level in range(1, 12) if count % 2**level == 0]
            if any(turns(new[-size:], **rule) for size in sizes):
                return points
        tree = tree + new if side == 1 else new[::-1] + tree
        if turns(tree, **rule):
            return points
    return [*points, None]


def trajectories(density, dim, step, count):
    """Yield the start of each trajectory, and the points that it visited."""
    visited = []

    def watched(x):
        visited.append(x)
        return density(x)

    chain = Chain(watched, dim, NUTS(0), np.random.default_rng(0), np.full(dim, 0.1))
    chain.restore(chain.save() | {"step_size": step, "needs_step_size": False})
    for _ in range(count):
        visited.clear()
        start = chain.vectors[POSITION].copy()
        chain.advance(1)
        yield start, visited


def normal(precision):
    return lambda x: (-precision @ x**2 / 2, -precision * x)


def narrowing(x):
    """A funnel whose log scale is standard normal."""
    z = x[1] * np.exp(-x[0])
    return -(x[0] ** 2 + z * z) / 2 - x[0], np.array([z * z - 1 - x[0], -z * np.exp(-x[0])])


@pytest.mark.parametrize(
    "density, dim, step",
    [
        (normal(np.ones(1)), 1, 0.3),
        (normal(np.array([1.0, 30.0])), 2, 0.1),
        (normal(np.geomspace(1, 100, 11)), 11, 0.08),
        (narrowing, 2, 0.9),
    ],
)
def test_trees_visit_exactly_the_points_that_the_definition_says(density, dim, step):
    for start, visited in trajectories(density, dim, step, 150):
        expected = replay(density, start, visited, step, across_halves=True)
        np.testing.assert_allclose(visited, expected, rtol=1e-5, atol=1e-8)


def test_a_leaf_that_is_kept_leads_back_to_its_start():
    rng, outcomes = np.random.default_rng(0), Counter()
    for log_scale, z, *p in rng.standard_normal((500, 4)):
        x = np.array([log_scale, z * np.exp(log_scale)])
        end, visited = leaf(narrowing, x, np.array(p), 0.9)
        outcomes[end is not None, len(visited) > 1] += 1
        if end:
            back = leaf(narrowing, end[0], -end[1], 0.9)[0]
            np.testing.assert_allclose(back, [x, np.negative(p)], atol=1e-7)
    assert len(outcomes) == 3 and min(outcomes.values()) > 20


def test_a_turn_between_the_halves_of_a_tree_is_seen():
    """Eight of these steps go just once round, which the test of the whole tree misses."""
    density, step, missed = normal(np.ones(100)), 0.85, 0
    for start, visited in trajectories(density, 100, step, 100):
        assert len(visited) == len(replay(density, start, visited, step, across_halves=True))
        missed += len(visited) < len(replay(density, start, visited, step, across_halves=False))
    assert missed > 0


@pytest.mark.parametrize("max_depth", [1, 3])
def test_the_depth_limit_is_kept_and_reported(max_depth):
    density, _ = targets.correlated(10, 1e4)
    stats = run_chains(density, 10, NUTS(max_depth=max_depth, metric="diag"), seed=0).stats
    assert stats["n_steps"].max() == 2**max_depth - 1
    assert stats["reached_max_treedepth"].mean() > 0.5
    assert np.all(stats["tree_depth"][stats["reached_max_treedepth"]] == max_depth)


def test_smaller_steps_take_a_chain_down_the_neck_of_a_funnel():
    run = run_chains(targets.funnel(3, 3.0), 3, NUTS(), 50_000, seed=0)
    is_in_neck = run.positions[..., 0] < -6
    assert abs(targets.batch_errors(is_in_neck, ndtr(-2))) < 3.5
    assert run.stats["diverging"].mean() < 1e-3


@pytest.mark.parametrize("sampler", [NUTS(), HMC(0.2, 4)])
@pytest.mark.parametrize("beyond", [-np.inf, np.nan])
def test_an_expected_edge_is_no_divergence(sampler, beyond):
    def half_normal(x):
        return -x @ x / 2 if x[0] > 0 else beyond, -x

    chain = Chain(half_normal, 1, sampler, np.random.default_rng(0), has_edges=True)
    chain.record(draws := np.empty((2000, 1)), np.empty((2000, len(STATISTICS))), 300)
    chain.advance(2300)
    assert (chain.divergences > 0) == np.isnan(beyond)
    assert abs(targets.batch_errors(draws[None], np.sqrt(2 / np.pi))) < 4


def test_overflow_after_too_long_a_step_is_no_divergence():
    def saturating(x):
        return -x @ x / 2 if abs(x[0]) < 9 else -np.inf, -x

    chain = Chain(saturating, 1, NUTS(0), np.random.default_rng(0))
    chain.restore(chain.save() | {"step_size": 20.0, "needs_step_size": False})
    chain.advance(100)
    assert chain.divergences == 0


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
