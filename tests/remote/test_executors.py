"""Chains and fits on threads, on a process pool under spawn, and on a real Dask cluster."""

import multiprocessing
import os
import threading
import warnings
from concurrent.futures import CancelledError, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from ppl import (
    NUTS,
    Bernoulli,
    ConvergenceWarning,
    ModelError,
    ModelWarning,
    Normal,
    model,
    sample,
    sample_many,
)
from ppl.fitting.progress import ProgressBar
from ppl.remote import chains

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
SHORT = {"sampler": NUTS(100), "draws": 60, "chains": 2, "seed": 5}


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield executor


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.fixture(scope="module")
def dask():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            **loopback,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "pool", "dask"])
def executor(request):
    return request.getfixturevalue(request.param)


def walk(y, hook=lambda: None):
    """Return a model that only pickling by value can send. Each run of it calls `hook`."""

    def both(a):
        return np.array([a, -a])

    @model
    def local(y):
        hook()
        x = np.zeros(2)
        for t in range(2):
            x[t] = ~Normal(0, 1)
        y = ~Normal(both(x[0]) + x[1], 1)

    return local(y)


def assert_same(found, expected):
    for group in ("posterior", "sample_stats"):
        for name, values in expected[group].data_vars.items():
            np.testing.assert_array_equal(found[group][name], values)


def test_one_seed_gives_the_same_draws_everywhere(executor):
    m = walk([1.0, 2.0])
    assert_same(sample(m, **SHORT, executor=executor), sample(m, **SHORT))


@pytest.mark.parametrize("options", [{"thin": 3}, {"thin": 2, "keep_warmup": True}])
def test_the_length_of_tasks_changes_nothing_and_progress_comes_back(threads, monkeypatch, options):
    m, shown = walk([1.0, 2.0]), []
    expected = sample(m, **SHORT, **options)
    monkeypatch.setattr(chains, "_TASK_SECONDS", 0.0)
    monkeypatch.setattr(ProgressBar, "show", lambda self, done, *rest: shown.append(done))
    found = sample(m, **SHORT, **options, executor=threads)
    assert_same(found, expected)
    assert shown == sorted(shown) and len(set(shown)) > 50
    if "keep_warmup" in options:
        np.testing.assert_array_equal(found.warmup_posterior["x"], expected.warmup_posterior["x"])


def test_discrete_chains_travel_and_resume(pool):
    @model
    def switch(y):
        z = ~Bernoulli(0.3)
        mu = ~Normal(z, 1)
        y = ~Normal(mu, 1)

    first = sample(switch(1.0), draws=20, chains=2, seed=1, executor=pool)
    found = sample(switch(1.0), draws=20, resume=first, executor=pool)
    assert_same(found, sample(switch(1.0), draws=40, chains=2, seed=1))


def test_ctrl_c_returns_the_draws_so_far_and_leaves_no_task(threads, monkeypatch):
    def interrupt(self, done, *rest):
        if done > 260:
            raise KeyboardInterrupt

    m = walk([1.0, 2.0])
    expected = sample(m, **SHORT).posterior["x"]
    monkeypatch.setattr(chains, "_TASK_SECONDS", 0.0)
    monkeypatch.setattr(ProgressBar, "show", interrupt)
    with ThreadPoolExecutor(1) as one, pytest.warns(ConvergenceWarning, match="interrupted"):
        found = sample(m, **SHORT | {"draws": 10**5}, executor=one).posterior["x"]
    assert 0 < found.shape[1] < 60
    np.testing.assert_array_equal(found, expected[:, : found.shape[1]])


def test_a_model_that_differs_in_a_worker_is_refused(pool):
    caller = os.getpid()

    @model
    def local():
        x = ~Normal(0, 1 if os.getpid() == caller else 2)

    with pytest.raises(ModelError, match="not the same in a worker"):
        sample(local(), **SHORT, executor=pool)


def test_an_exception_returns_with_its_class_and_the_users_line(pool):
    class Odd(Exception):
        def __init__(self, a, b):
            super().__init__(f"{a} and {b}")

    def hook(caller=os.getpid()):  # noqa: B008
        if os.getpid() != caller:
            raise Odd(1, 2)

    with pytest.raises(Odd, match="1 and 2") as caught:
        sample(walk([1.0, 2.0], hook), **SHORT, executor=pool)
    assert "raise Odd(1, 2)" in caught.value.__notes__[0]


def test_many_fits_have_their_own_seeds_and_one_failure_loses_nothing(executor):
    models = [walk([1.0, 2.0]), walk([1.0, 2.0, 3.0]), walk([1.0, 2.0])]
    with warnings.catch_warnings(record=True, action="always") as caught:
        first, failed, last = sample_many(models, **SHORT, executor=executor)
    assert isinstance(failed, ModelError) and "test_executors.py, line" in str(failed)
    assert [(w.category, w.filename) for w in caught] == [
        (ModelWarning, __file__),
        (ConvergenceWarning, __file__),
    ]
    assert str(caught[0].message).startswith("1 of 3 fits failed")
    assert str(caught[1].message).startswith("2 of 3 fits may be unreliable: index 0, 2.")
    assert (first.posterior["x"] != last.posterior["x"]).any()
    assert_same(first, sample_many(models[:1], **SHORT)[0])
    assert_same(last, sample(models[2], **SHORT | {"seed": last.posterior.attrs["seed"]}))


def test_a_model_that_cannot_travel_fails_alone(pool):
    lock = threading.Lock()
    with pytest.warns(ModelWarning, match="(?s)1 of 2 fits failed.*cannot be sent"):
        _, trace = sample_many(
            [walk([1.0, 2.0], lambda: lock), walk([1.0, 2.0])], **SHORT, executor=pool
        )
    assert trace.posterior["x"].shape == (2, 60, 2)


def test_ctrl_c_keeps_the_finished_fits_and_cancels_the_rest(monkeypatch):
    class Stalling(ThreadPoolExecutor):
        tasks = []

        def submit(self, *call):
            self.tasks.append(Future() if self.tasks else super().submit(*call))
            return self.tasks[-1]

    def interrupt(self, done, *rest):
        if done and rest[1] == "Fitting":
            raise KeyboardInterrupt

    monkeypatch.setattr(ProgressBar, "show", interrupt)
    with Stalling() as executor, pytest.warns(ModelWarning, match="after 1 of 3 fits"):
        trace, *rest = sample_many([walk([1.0, 2.0])] * 3, **SHORT, executor=executor)
    assert trace.posterior["x"].shape == (2, 60, 2)
    assert all(isinstance(result, CancelledError) for result in rest)
    assert all(task.cancelled() for task in executor.tasks[1:])


def test_ctrl_c_inside_a_fit_ends_them_all():
    runs = []

    def hook():
        runs.append(None)
        if len(runs) == 400:
            raise KeyboardInterrupt

    models = [walk([1.0, 2.0], hook)] * 2
    with pytest.raises(KeyboardInterrupt):
        sample_many(models, NUTS(5), 1000, chains=1, ad="finite")
    assert len(runs) < 1000


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"executor": 4}, "executor must be"),
        ({"chains": 0}, "chains"),
        ({"chain": 2}, "unexpected keyword argument 'chain'"),
        ({"store": "run.zarr"}, "for one run"),
        ({"sampler": 500}, "draws=500"),
    ],
)
def test_a_bad_argument_is_refused_at_once(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        sample_many([walk([1.0, 2.0])], **options)


def test_a_dask_worker_that_dies_in_mid_run_costs_time_only(dask, tmp_path):
    caller, mark, runs = os.getpid(), tmp_path / "died", []

    def die_once():
        if os.getpid() != caller and not mark.exists():
            runs.append(None)
            if len(runs) > 250:
                mark.touch()
                os._exit(1)

    options = {"sampler": NUTS(50), "draws": 30, "chains": 2, "seed": 5, "ad": "reverse"}
    m = walk([1.0, 2.0], die_once)
    assert_same(sample(m, **options, executor=dask), sample(m, **options))
    assert mark.exists()


def test_a_cluster_without_workers_warns_rather_than_waiting_in_silence(dask, monkeypatch):
    monkeypatch.setattr(dask, "nthreads", dict)
    with pytest.warns(ModelWarning, match="no workers"):
        assert sample_many([], executor=dask) == []
