"""How costs grow with rows, steps and cores, and what the slower paths cost.

    python -m benchmarks.scaling

It needs POSTERIORDB, NumPyro and two idle cores. Each measurement has a process of its own.
"""

import multiprocessing
import os
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks.run import ONE_THREAD, one_core
from benchmarks.suite import posteriors


def best_time(call, repeats=20):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def compile_and_call(make_model):
    """Return the seconds to compile, those for a gradient, and the megabytes that both took."""
    import ppl

    ppl.LogDensity(posteriors.posterior("garch"))  # Load the compiler first.
    baseline, model = peak_megabytes(), make_model()
    start = time.perf_counter()
    density = ppl.LogDensity(model, ad="compiled")
    seconds, x = time.perf_counter() - start, np.full(density.dim, 0.1)
    return seconds, best_time(lambda: density.value_and_grad(x)), peak_megabytes() - baseline


def logistic_data(rows):
    rng = np.random.default_rng(0)
    return rng.standard_normal((rows, 20)), rng.integers(2, size=rows)


def logistic(rows):
    from benchmarks.suite.models import wells

    held = []  # The user's own copy of the data stays in memory, and counts.
    return compile_and_call(lambda: held.extend(logistic_data(rows)) or wells(*held))


def logistic_in_numpyro(rows):
    import jax
    import numpyro

    numpyro.enable_x64()

    @jax.jit
    @jax.value_and_grad
    def density(theta, X, y):
        return numpyro.distributions.Bernoulli(logits=theta[0] + X @ theta[1:]).log_prob(y).sum()

    arguments = jax.device_put((np.full(21, 0.1), *logistic_data(rows)))
    return best_time(lambda: jax.block_until_ready(density(*arguments)))


def recurrence(steps):
    from benchmarks.suite.models import garch

    return compile_and_call(lambda: garch(1.0, np.random.default_rng(0).standard_normal(steps)))


def ratio(first, second):
    """Compare two short calls in turns, so that both meet the same disturbances."""
    times = np.array([(best_time(first), best_time(second)) for _ in range(200)]).min(axis=0)
    return times[0] / times[1]


def at_a_point(name, ad, method):
    import ppl

    density = ppl.LogDensity(posteriors.posterior(name), ad)
    return partial(getattr(density, method), np.full(density.dim, 0.1))


def loop_against_twin(name):
    return ratio(
        *(at_a_point(twin, "compiled", "value_and_grad") for twin in (f"{name}_loop", name))
    )


def tape_against_numpy():
    """Compare with the model run on plain arrays, and with its formula as one line of NumPy."""
    X, y = posteriors.arguments("wells")
    beta, sign = np.full(X.shape[1], 0.1), 1.0 - 2 * y
    tape, plain = (
        at_a_point("wells", "reverse", method) for method in ("value_and_grad", "__call__")
    )
    return ratio(tape, plain), ratio(tape, lambda: -np.logaddexp(0, sign * (0.1 + X @ beta)).sum())


def two_chains(cores):
    import ppl

    warnings.simplefilter("ignore", ppl.ConvergenceWarning)
    model = posteriors.posterior("irt_2pl")
    traces = (
        ppl.sample(model, draws=4000, chains=2, cores=cores, seed=1, progress=False)
        for _ in range(3)
    )
    return min(trace.posterior.attrs["sampling_time"] for trace in traces)


def one_large_chain(cores):
    import ppl
    from benchmarks.suite.models import wells

    warnings.simplefilter("ignore", ppl.ConvergenceWarning)
    model = wells(*logistic_data(1_000_000))
    trace = ppl.sample(model, ppl.NUTS(50), 50, chains=1, cores=cores, seed=1, progress=False)
    return trace.posterior.attrs["sampling_time"]


def on_one_core(function, *arguments):
    with one_core():
        return function(*arguments)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def alone(*call):
    return apart(on_one_core, *call)


def main():
    os.environ.update(ONE_THREAD)
    print("| Model | Compile, s | Gradient, ms | Memory, MB |\n| --- | ---: | ---: | ---: |")
    for label, function, sizes in [
        ("logistic regression, {:,} rows", logistic, (300_000, 1_000_000, 3_000_000)),
        ("garch, {:,} steps", recurrence, (1_000, 10_000, 100_000)),
    ]:
        for size in sizes:
            seconds, call, megabytes = alone(function, size)
            print(f"| {label.format(size)} | {seconds:.2f} | {1e3 * call:.3g} | {megabytes:.0f} |")
    megabytes = sum(array.nbytes for array in logistic_data(1_000_000)) / 2**20
    peer = alone(logistic_in_numpyro, 1_000_000)
    print(f"\nA million rows are {megabytes:.0f} MB. NumPyro's gradient: {1e3 * peer:.3g} ms.")
    for name in ("wells", "radon"):
        cost = alone(loop_against_twin, name)
        print(f"A gradient of {name}_loop costs {cost:.2f} times one of {name}.")
    plain, formula = alone(tape_against_numpy)
    print(f'A "reverse" gradient of wells costs {plain:.2f} plain runs, or {formula:.2f} formulas.')
    gain = apart(two_chains, 1) / apart(two_chains, 2)
    print(f"Two chains of irt_2pl run {gain:.2f} times as fast on two cores as on one.")
    gain = apart(one_large_chain, 1) / apart(one_large_chain, 2)
    print(f"One chain on a million rows runs {gain:.2f} times as fast on two cores as on one.")


if __name__ == "__main__":
    main()
