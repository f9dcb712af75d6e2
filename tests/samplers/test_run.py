"""The contract of `run_chains`: seeds, bookkeeping, start points, interrupts and bad input."""

import _thread
import ctypes
import dataclasses
import itertools
import pickle
import threading
import traceback

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from samplers import HMC, NUTS, StartError, run_chains
from samplers.chain import Chain
from samplers.kernel.layout import POSITION
from tests.samplers import targets
from tests.samplers.targets import python_normal


def assert_same(first, second):
    assert np.array_equal(first.positions, second.positions)
    for name, values in first.stats.items():
        assert np.array_equal(values, second.stats[name]), name


@pytest.mark.parametrize("sampler", [NUTS(), NUTS(metric="lowrank"), HMC()])
def test_one_seed_gives_the_same_draws_on_any_cores(sampler):
    density, _ = targets.correlated(12, 1e3)
    one, *others = (run_chains(density, 12, sampler, 200, seed=3, cores=n) for n in (1, 2, 7))
    for other in others:
        assert_same(one, other)
    assert len({chain.tobytes() for chain in one.positions}) == 4
    assert not np.array_equal(one.positions, run_chains(density, 12, sampler, 200).positions)


def test_more_draws_or_chains_extend_a_run():
    seed = np.random.SeedSequence(5)
    short = run_chains(python_normal, 2, NUTS(50), 10, chains=1, seed=seed)
    long = run_chains(python_normal, 2, NUTS(50), 30, chains=3, seed=seed, cores=2)
    assert np.array_equal(short.positions, long.positions[:1, :10])


def new_chain(density, dim, seed=0, **options):
    return Chain(density, dim, NUTS(), np.random.default_rng(seed), **options)


@pytest.mark.parametrize("chunk", [1, 7, 100])
def test_chunks_do_not_change_a_chain(chunk):
    density, _ = targets.correlated(6, 1e3)
    whole, pieces = new_chain(density, 6), new_chain(density, 6)
    whole.advance(700)
    for _ in range(700 // chunk):
        pieces.advance(chunk)
    np.testing.assert_equal(whole.save(), pieces.save())
    assert np.array_equal(whole.vectors, pieces.vectors)


@pytest.mark.parametrize("metric", ["auto", "diag", "dense", "lowrank"])
@pytest.mark.parametrize("iteration", [0, 7, 130, 249, 250, 350])
def test_a_chain_goes_on_from_what_it_saved(iteration, metric):
    density, _ = targets.correlated(11, 1e3)
    original = Chain(density, 11, NUTS(metric=metric), np.random.default_rng(0))
    original.advance(iteration)
    copy = Chain(density, 11, NUTS(metric=metric), original.save())
    original.advance(300)
    copy.advance(300)
    np.testing.assert_equal(original.save(), copy.save())


def test_a_stopped_chain_continues_as_if_it_had_not_been():
    stop, calls = ctypes.c_int64(0), itertools.count()

    def stopping(x):
        stop.value = next(calls) % 97 == 2
        return python_normal(x)

    stopped, plain = new_chain(stopping, 3, stop=stop), new_chain(python_normal, 3)
    plain.advance(320)
    while stopped.iteration < 320:
        stop.value = 0
        stopped.advance(320 - stopped.iteration)
    assert stopped.gradient_evaluations > plain.gradient_evaluations
    assert np.array_equal(stopped.vectors[POSITION], plain.vectors[POSITION])


def test_shapes_types_and_counts():
    calls = []
    run = run_chains(
        lambda x: calls.append(x) or python_normal(x), 3, NUTS(40), 25, chains=2, keep_warmup=True
    )
    assert run.positions.shape == (2, 25, 3)
    assert run.warmup.positions.shape == (2, 40, 3)
    assert {name: values.dtype.kind for name, values in run.stats.items()} == {
        "lp": "f",
        "acceptance_rate": "f",
        "step_size": "f",
        "tree_depth": "i",
        "n_steps": "i",
        "diverging": "b",
        "energy": "f",
        "reached_max_treedepth": "b",
    }
    assert run.warmup.stats["lp"] == pytest.approx(-np.sum(run.warmup.positions**2, axis=-1) / 2)
    assert run.gradient_evaluations == len(calls)
    assert "tree_depth" not in run_chains(python_normal, 1, HMC(warmup=0), 1).stats


def test_thinning_drops_draws_but_no_divergence():
    density = targets.funnel(3, 10.0)
    full = run_chains(density, 3, NUTS(), 3000, seed=0)
    thinned = run_chains(density, 3, NUTS(), 1000, seed=0, thin=3, keep_warmup=True)
    assert np.array_equal(thinned.positions, full.positions[:, 2::3])
    diverged = full.stats["diverging"].reshape(4, 1000, 3).any(axis=-1)
    assert diverged.any() and np.array_equal(thinned.stats["diverging"], diverged)


def test_the_density_may_keep_and_change_its_argument():
    def destructive(x):
        result = python_normal(x)
        x[:] = np.nan
        return result

    assert_same(*(run_chains(f, 2, NUTS(30), 20, seed=0) for f in (destructive, python_normal)))


def test_progress_arrives_in_the_calling_thread():
    reports = []

    def on_progress(progress):
        reports.append((threading.current_thread(), progress))

    run = run_chains(targets.funnel(3, 3.0), 3, NUTS(200), 2000, seed=0, on_progress=on_progress)
    assert {thread for thread, _ in reports} == {threading.current_thread()}
    assert dataclasses.astuple(reports[-1][1]) == (8800, 8800, run.stats["diverging"].sum(), False)


def test_blas_has_one_thread_during_a_run_and_is_then_restored():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen = []
    with threadpool_limits(2, user_api="blas"):
        before = threads()
        run_chains(python_normal, 1, NUTS(0), 1, init=lambda _: seen.append(threads()) or [0.0])
        assert threads() == before
    assert all(counts <= {1} for counts in seen)


@pytest.mark.parametrize(
    "init, expected",
    [
        ([1.0, 2.0], [[1, 2], [1, 2]]),
        (np.array([[1.0, 2.0], [3.0, 4.0]]), [[1, 2], [3, 4]]),
        ([lambda rng: [1, 2], (3, 4)], [[1, 2], [3, 4]]),
    ],
)
def test_start_points(init, expected):
    run = run_chains(python_normal, 2, HMC(1e-12, warmup=0), 1, chains=2, init=init)
    assert run.positions[:, 0] == pytest.approx(np.array(expected))


def test_start_points_are_retried():
    def narrow(x):
        return (0.0 if 1 < x[0] < 1.5 else -np.inf), np.zeros(1)

    positions = run_chains(narrow, 1, NUTS(0), 5, seed=0).positions
    assert np.all((positions > 1) & (positions < 1.5))


@pytest.mark.parametrize(
    "value, slope, failed", [(-np.inf, np.nan, "density"), (0.0, np.nan, "gradient")]
)
@pytest.mark.parametrize("init, attempts", [(None, 100), ([1.0], 1)])
def test_a_failed_start_says_where_and_why(value, slope, failed, init, attempts):
    tried = []
    with pytest.raises(StartError, match=failed) as caught:
        run_chains(lambda x: tried.append(x) or (value, [slope]), 1, init=init)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.failed, error.attempts, len(tried)) == (failed, attempts, attempts)
    assert error.point == tried[-1]


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt, SystemExit])
def test_an_exception_keeps_its_traceback_and_the_draws_so_far(kind, cores):
    calls = itertools.count()

    def fragile(x):
        if next(calls) == 3000:
            raise kind
        return python_normal(x)

    with pytest.raises(kind) as caught:
        run_chains(fragile, 2, NUTS(5), 10_000, chains=1, seed=0, cores=cores)
    assert traceback.extract_tb(caught.tb)[-1].name == "fragile"
    assert next(calls) == 3001
    partial = caught.value.partial_run
    draws = partial.positions.shape[1]
    assert_same(partial, run_chains(python_normal, 2, NUTS(5), draws, chains=1, seed=0))


def test_ctrl_c_stops_native_code_in_the_middle_of_a_trajectory():
    endless = HMC(1e-3, 10**15)
    with pytest.raises(KeyboardInterrupt) as caught:
        run_chains(targets.standard(2), 2, endless, on_progress=lambda _: _thread.interrupt_main())
    assert caught.value.partial_run.positions.shape == (4, 0, 2)
    for thread in threading.enumerate():
        if thread.name == "sampler":
            thread.join(5)
            assert not thread.is_alive()


def test_ctrl_c_leaves_draws_of_every_chain_even_on_one_core():
    def interrupt(progress):
        if not progress.warming_up and progress.done > 4 * 2000:
            _thread.interrupt_main()

    options = {"seed": 0, "cores": 1, "thin": 1000}
    density = targets.standard(2)
    with pytest.raises(KeyboardInterrupt) as caught:
        run_chains(density, 2, NUTS(), 100_000, on_progress=interrupt, **options)
    partial = caught.value.partial_run
    assert_same(partial, run_chains(density, 2, NUTS(), partial.positions.shape[1], **options))


def test_ctrl_c_does_not_wait_for_a_slow_gradient():
    release, calls = threading.Event(), itertools.count()

    def slow(x):
        if next(calls) == 50:
            _thread.interrupt_main()
            release.wait()
        return python_normal(x)

    with pytest.raises(KeyboardInterrupt):
        run_chains(slow, 2, chains=1)
    release.set()
    assert next(calls) == 51


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: NUTS(0.8), "first argument of NUTS is the number of warm-up draws"),
        (lambda: NUTS(-1), "warmup"),
        (lambda: NUTS(True), "warmup"),
        (lambda: NUTS(100, 1), "target_accept"),
        (lambda: NUTS(100, np.nan), "target_accept"),
        (lambda: NUTS(max_depth=0), "max_depth"),
        (lambda: NUTS(max_depth=64), "max_depth"),
        (lambda: NUTS(metric="full"), "'auto', 'diag', 'dense', 'lowrank'"),
        (lambda: HMC(0), "step_size"),
        (lambda: HMC(np.inf), "step_size"),
        (lambda: HMC(0.1, 0), "n_steps"),
        (lambda: HMC(warmup=2.5), "warmup"),
        (lambda: run_chains(python_normal, 0), "dim"),
        (lambda: run_chains(python_normal, 10**5, NUTS(metric="dense")), "80.0 GB"),
        (lambda: run_chains(targets.standard(2), 3), "dim"),
        (lambda: run_chains(python_normal, 1, draws=0), "draws"),
        (lambda: run_chains(python_normal, 1, chains=0), "chains"),
        (lambda: run_chains(python_normal, 1, cores=0), "cores"),
        (lambda: run_chains(python_normal, 1, thin=1.5), "thin"),
        (lambda: run_chains(python_normal, 1, seed=-1), "seed"),
        (lambda: run_chains(python_normal, 2, init=[1.0]), r"shape \(2,\)"),
        (lambda: run_chains(python_normal, 2, init=np.ones((3, 2))), "4 chains"),
        (lambda: run_chains(lambda x: (0.0, 1.0), 2), r"gradient of shape \(\)"),
    ],
)
def test_bad_values_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    "arguments, message",
    [((python_normal, 1, NUTS), "sampler"), ((None, 1), "density"), ((np.sum, 1), "pair")],
)
def test_bad_types_are_named(arguments, message):
    with pytest.raises(TypeError, match=message):
        run_chains(*arguments)


def test_ctrl_c_inside_the_threading_module_never_hangs(run_script):
    result = run_script(
        """
import ctypes, faulthandler, itertools, sys, threading, time
from samplers.threads import advance_together

class Chain:
    iteration, step_cost = 0, 1.0

    def advance(self, iterations):
        time.sleep(0.005)
        self.iteration += iterations

faulthandler.dump_traceback_later(60, exit=True)
for moment in range(40):
    calls = itertools.count()

    def interrupt(frame, event, argument):
        if frame.f_code.co_filename == threading.__file__ and next(calls) == moment:
            raise KeyboardInterrupt

    sys.settrace(interrupt)
    try:
        advance_together([Chain(), Chain()], 5, 2, ctypes.c_int64(0), lambda: None)
    except (KeyboardInterrupt, RuntimeError):  # The second, from within Thread.start.
        print("stopped")
    sys.settrace(None)
"""
    )
    assert result.returncode == 0, result.stderr
    assert "stopped" in result.stdout
