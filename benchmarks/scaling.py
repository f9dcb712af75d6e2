"""How costs grow with rows and steps.

    python -m benchmarks.scaling

Each measurement has a process of its own.
"""

import multiprocessing
import os
import resource
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import ppl
from benchmarks.run import ONE_THREAD
from benchmarks.suite import models, posteriors


def logistic(rows):
    rng = np.random.default_rng(0)
    return models.wells(rng.standard_normal((rows, 20)), rng.integers(2, size=rows))


def garch(steps):
    return models.garch(1.0, np.random.default_rng(0).standard_normal(steps))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def compile_and_call(make_model, size):
    """Return the seconds to compile, those for a gradient, and the megabytes, data included."""
    with tempfile.TemporaryDirectory() as os.environ["TILDE_PPL_CACHE"]:
        ppl.LogDensity(posteriors.posterior("eight_schools"))  # Load the compiler first.
        baseline, model = peak_megabytes(), make_model(size)
        start = time.perf_counter()
        density = ppl.LogDensity(model, ad="compiled")
        seconds, x = time.perf_counter() - start, np.full(density.dim, 0.1)
    call = min(timeit.repeat(lambda: density.value_and_grad(x), number=1, repeat=20))
    return seconds, call, peak_megabytes() - baseline


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    os.environ.update(ONE_THREAD)
    print("| Model | Compile, s | Gradient, ms | Memory, MB |\n|---|---|---|---|")
    for label, make_model, sizes in [
        ("logistic regression, {:,} rows of 20", logistic, (100_000, 1_000_000)),
        ("garch, {:,} steps", garch, (1_000, 100_000)),
    ]:
        for size in sizes:
            seconds, call, megabytes = apart(compile_and_call, make_model, size)
            print(f"| {label.format(size)} | {seconds:.2f} | {1e3 * call:.3g} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
