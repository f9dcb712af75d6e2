"""Warm-up: the schedule, the step size, and the choice of a metric."""

import dataclasses
from itertools import pairwise

import numpy as np
import pytest

from samplers import NUTS, estimation, run_chains
from samplers.settings import METRICS
from samplers.start import find_start
from samplers.warmup import schedule
from tests.samplers import targets


def draw(density, metric="auto", draws=1000, chains=2, **options):
    sampler = NUTS(metric=metric, **options)
    return run_chains(density, density.dim, sampler, draws, chains=chains, seed=0)


def test_every_schedule_fills_its_warmup_and_ends_on_the_step_size():
    assert schedule(0) == ()
    for warmup in [*range(1, 400), 10_000]:
        stages = schedule(warmup)
        assert all(a < b for a, b in pairwise([0, *(stage.end for stage in stages)]))
        assert stages[-1].end == warmup
        assert stages[-1].averages_step_size and not stages[-1].learns_metric


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("warmup", [0, 1, 5, 20, 21, 45, 100])
def test_short_warmups_still_sample(warmup, metric):
    run = draw(targets.standard(3), metric, warmup=warmup)
    assert np.abs(targets.batch_errors(run.positions**2, 1)).max() < 5


@pytest.mark.parametrize("target", [0.6, 0.8, 0.95])
def test_the_step_size_meets_its_target_and_is_then_fixed(target):
    stats = draw(targets.student(20, 8), chains=8, target_accept=target).stats
    assert stats["acceptance_rate"].mean() == pytest.approx(target, abs=0.05)
    assert np.all(stats["step_size"] == stats["step_size"][:, :1])


@pytest.mark.parametrize("loc, scale", [(1e6, 1e-3), (0, 1e-12), (0, 1e12), (-1e9, 1e7)])
def test_extreme_scales_and_offsets_are_found(loc, scale):
    run = draw(targets.independent(loc, np.array([scale, scale, 1.0])))
    z = (run.positions[..., :2] - loc) / scale
    assert np.abs(targets.batch_errors(z**2, 1)).max() < 5
    assert run.stats["n_steps"].mean() < 8


def test_a_gradient_that_never_varies_does_not_break_the_scales():
    def laplace(x):
        return -np.abs(x - 30).sum(), -np.sign(x - 30)

    run = run_chains(laplace, 2, NUTS(), 1000, chains=2, seed=0)
    assert np.abs(targets.batch_errors(np.abs(run.positions - 30), 1)).max() < 5


def test_an_improper_density_ends_with_finite_draws():
    run = draw(targets.independent(0.0, np.full(2, np.inf)), draws=20, max_depth=4)
    assert np.isfinite(run.positions).all()
    assert run.stats["reached_max_treedepth"].all()


def test_draws_from_the_wrong_distribution_give_a_normal_its_exact_covariance():
    _, whiten = targets.correlated(6, 1e4)
    precision = whiten @ whiten.T
    draws = np.random.default_rng(0).uniform(3, 4, (40, 6)) @ np.linalg.inv(whiten)
    spectrum = estimation.estimate(draws, -draws @ precision, np.ones(6))
    root = spectrum.scale[:, None] * spectrum.directions * np.sqrt(spectrum.variances)
    assert np.linalg.eigvalsh(root.T @ precision @ root) == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("dim", [3, 300])
def test_a_chain_that_has_not_moved_gives_no_estimate(dim):
    with np.errstate(all="ignore"):
        assert estimation.estimate(np.ones((30, dim)), np.ones((30, dim)), np.ones(dim)) is None


@pytest.mark.parametrize("metric", ["diag", "dense", "lowrank"])
def test_a_metric_that_is_asked_for_is_used(metric):
    assert draw(targets.standard(4), metric, draws=1).metrics == (metric, metric)


@pytest.mark.parametrize("dim, condition", [(2, 1e10), (5, 1e6), (25, 1e5), (50, 1e4)])
def test_auto_makes_a_correlated_normal_as_easy_as_a_standard_one(dim, condition):
    density, whiten = targets.correlated(dim, condition)
    run = draw(density)
    assert "diag" not in run.metrics
    assert run.stats["n_steps"].mean() < 10
    assert targets.effective_size(run.positions @ whiten).min() > 800


@pytest.mark.parametrize("variance", [1e-4, 1e3])
def test_auto_finds_one_odd_direction_among_hundreds(variance):
    run = draw(targets.spiked(400, variance))
    along = run.positions.sum(axis=-1) / np.sqrt(400 * variance)
    assert run.metrics == ("lowrank", "lowrank")
    assert run.stats["n_steps"].mean() < 40
    assert targets.effective_size(along) > 500
    assert abs(targets.batch_errors(along**2, 1)) < 4


@pytest.mark.parametrize("dim", [10, 100, 500])
def test_auto_is_diag_where_there_is_nothing_to_gain(dim):
    density = dataclasses.replace(targets.student(dim, 10), cost=1e5)
    auto, diag = draw(density, draws=20), draw(density, "diag", draws=20)
    assert np.array_equal(auto.positions, diag.positions)


def test_auto_is_no_worse_than_diag_on_a_funnel():
    density = dataclasses.replace(targets.funnel(20, 1.0), cost=1e5)
    auto, diag = draw(density, draws=4000, chains=8), draw(density, "diag", draws=4000, chains=8)
    sizes = [targets.effective_size(run.positions[..., 0]) for run in (auto, diag)]
    assert sizes[0] > sizes[1] / 2
    assert auto.stats["diverging"].mean() < diag.stats["diverging"].mean() + 0.002


def test_a_chain_that_diverges_late_in_its_warmup_aims_higher():
    def cut_off(x):
        return (-x @ x / 2 if x[0] < 2 else -np.inf), -x

    cut, whole = (
        run_chains(density, 2, NUTS(metric="diag"), 300, seed=0).stats["acceptance_rate"].mean()
        for density in (cut_off, targets.python_normal)
    )
    assert whole < 0.86 < 0.88 < cut


def test_bend_is_one_for_a_normal_and_larger_on_a_curved_ridge():
    rng = np.random.default_rng(0)
    a, noise = rng.standard_normal((2, 200))

    def bend(curve):
        """Return the bend where b is normal about 3a + curve * a**2, with a scale of 0.1."""
        draws = np.column_stack([a, 3 * a + curve * a**2 + 0.1 * noise])
        gradients = np.column_stack([10 * noise * (3 + 2 * curve * a) - a, -10 * noise])
        return estimation.estimate(draws, gradients, np.ones(2)).bend

    assert bend(0) == pytest.approx(1, abs=1e-3)
    assert bend(0.5) > 3


def test_auto_is_no_worse_than_diag_on_curved_ridges():
    # A non-centred hierarchy with strong data: each scale * z is pinned.
    effects = np.random.default_rng(0).standard_normal((2, 6))

    def hierarchy(x):
        scale, z = np.exp(x[:2, None]), x[2:].reshape(2, 6)
        pull = (effects - scale * z) / 0.15**2
        value = x[:2].sum() - (np.sum(scale**2) + np.sum(z**2) + 0.15**2 * np.sum(pull**2)) / 2
        by_scale = 1 - scale[:, 0] ** 2 + np.sum(pull * scale * z, axis=1)
        return value, np.append(by_scale, pull * scale - z)

    auto, diag = (
        run_chains(hierarchy, 14, NUTS(metric=metric), 500, chains=2, seed=0)
        for metric in ("auto", "diag")
    )
    sizes = [targets.effective_size(run.positions[..., :2]).min() for run in (auto, diag)]
    assert sizes[0] > sizes[1] / 2
    assert auto.stats["diverging"].mean() < diag.stats["diverging"].mean() + 0.005


def test_a_start_is_neither_hopeless_nor_the_best_point():
    def steep(x):
        return -x @ x / 2 - np.exp(20 * x[0]), -x - 20 * np.exp(20 * x[0])

    starts = np.array([find_start(steep, 1, None, np.random.default_rng(i)) for i in range(200)])
    assert starts.max() < 0.3
    assert starts.min() < -1.9


def test_auto_scales_to_a_hundred_thousand_dimensions():
    density = dataclasses.replace(targets.standard(100_000), cost=1e6)
    run = draw(density, draws=5, chains=1, warmup=80)
    assert run.positions.var() == pytest.approx(1, abs=0.02)
