"""What a fit costs outside sampling: the first in a process, and then one to new data.

    python -m benchmarks.refits [NAME ...]

It needs POSTERIORDB. Times are of the calling thread, in milliseconds, after the imports. Each
figure is the least of two processes, which start with no model on disk, or with its code there.
"""

import gc
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.run import ONE_THREAD
from benchmarks.suite import posteriors

NAMES = ["eight_schools", "kidiq", "wells", "garch", "rats"]


def two_fits(name):
    import xarray  # noqa: F401

    import ppl

    warnings.simplefilter("ignore", ppl.ConvergenceWarning)
    function, (*others, y) = posteriors.function(name), posteriors.arguments(name)
    rng = np.random.default_rng(0)
    new = y + rng.normal(0, y.std() / 3, y.shape) if len(np.unique(y)) > 2 else rng.permutation(y)
    gc.collect()  # The imports make one full collection due, which would fall on either fit.
    times = []
    for outcomes in (y, new):
        start = time.thread_time()  # Chains run on other threads.
        ppl.sample(function(*others, outcomes), chains=2, cores=1, seed=1, progress=False)
        times.append(1e3 * (time.thread_time() - start))
    return times


def in_new_process(name):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(two_fits, name).result()


def main():
    print("| Model | First fit | With its code on disk | New data | Share of the first |")
    print("| --- |" + " ---: |" * 4)
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(ONE_THREAD, TILDE_PPL_CACHE=cache)
        in_new_process("eight_schools")  # This builds the sampler.
        for name in sys.argv[1:] or NAMES:
            rounds = []
            for _ in range(2):
                shutil.rmtree(Path(cache, "models"))
                rounds.append([*in_new_process(name), in_new_process(name)[0]])
            first, refit, warm = np.min(rounds, axis=0)
            print(f"| {name} | {first:.0f} | {warm:.0f} | {refit:.0f} | {refit / first:.2f} |")


if __name__ == "__main__":
    main()
