"""What branches and loops cost, beside the same models bent to suit a compiler.

    python -m benchmarks.natural

Each set-up is that of a new process, with imports paid and no model's code on disk. Figures are
medians of three such processes.
"""

import os
import tempfile
import time
import warnings

import numpy as np

from benchmarks.run import ONE_THREAD
from benchmarks.scaling import apart
from benchmarks.suite import natural
from ppl import HalfCauchy, HalfNormal, LogDensity, Normal, Uniform, model, observe


@model
def schools(sigma, y):
    mu = ~Normal(0, 5)
    tau = ~HalfCauchy(5)
    z = ~Normal(0, 1).expand(len(sigma))
    y = ~Normal(mu + tau * z, sigma)


@model
def rows(y):
    effect = ~Normal(0, 1).expand(10)
    for i in range(len(y)):
        y[i] = ~Normal(effect[i % 10], np.exp(effect[0]))


@model
def garch(y):
    floor = ~HalfNormal(1)
    shock = ~Uniform(0, 1)
    memory = ~Uniform(0, 1 - shock)
    scale = 1.0
    for value in y:
        observe(Normal(0, scale), value)
        scale = np.sqrt(floor + shock * value**2 + memory * scale**2)


@model
def states(y):
    rho = ~Uniform(-1, 1)
    x = np.empty(len(y))
    x[0] = ~Normal(0, 1)
    for t in range(1, len(y)):
        x[t] = ~Normal(rho * x[t - 1], 1)
        y[t] = ~Normal(x[t], 1)


def bound(name, variant):
    rng = np.random.default_rng(0)
    if name in natural.PAIRS and variant < 2:
        return natural.PAIRS[name]()[variant]
    if name == "patients":
        return natural.patients(rng.normal(5, 1, (variant, 10)))
    if name == "schools":
        return schools([15, 10, 16, 11, 9, 11, 10, 18], [28, 8, -3, 7, -1, 1, 18, 12])
    return globals()[name](rng.normal(size=variant))


def costs(name, variant):
    """Return the seconds to the first gradient, and those of each later one."""
    import llvmlite.binding  # noqa: F401

    warnings.simplefilter("ignore")
    m, start = bound(name, variant), time.perf_counter()
    density = LogDensity(m, "compiled")
    density.value_and_grad(x := 0.1 * np.sin(1 + np.arange(density.dim)))
    ready, calls = time.perf_counter(), 0
    while time.perf_counter() - ready < 0.1:
        density.value_and_grad(x)
        calls += 1
    return ready - start, (time.perf_counter() - ready) / calls


def measured(name, variant):
    results = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as os.environ["TILDE_PPL_CACHE"]:
            results.append(apart(costs, name, variant))
    return np.median(results, axis=0)


def main():
    os.environ.update(ONE_THREAD)
    print(f"Eight schools sets up in {measured('schools', 0)[0]:.2f} s.\n")
    print("| Model | Set-up, s | Twin's | Gradient, µs | Twin's |\n|---|---|---|---|---|")
    for name in natural.PAIRS:
        (first, later), (twins_first, twins_later) = measured(name, 0), measured(name, 1)
        gradients = f"{1e6 * later:.0f} | {1e6 * twins_later:.0f}"
        print(f"| {name} | {first:.2f} | {twins_first:.2f} | {gradients} |", flush=True)
    print("\n| Loop | Set-up of 1,000 passes, s | Of 100,000 |\n|---|---|---|")
    for name in ("rows", "garch", "states"):
        print(f"| {name} | {measured(name, 1000)[0]:.2f} | {measured(name, 100_000)[0]:.2f} |")
    print(f"\nWith 1,000 subjects, patients sets up in {measured('patients', 1000)[0]:.2f} s.")


if __name__ == "__main__":
    main()
