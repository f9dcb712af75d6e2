"""Models that declare discrete latents, beside twins that sum them out by hand.

python -m benchmarks.discrete [--seeds N] [--no-scaling] [NAME ...]

The first table has the share of its twin's least ESS a second that each model reaches, on one core,
and the largest gap between their means in Monte Carlo errors. The second has the factors by which
costs grow at ten times the rows, or the length of a chain.
"""

import argparse
import tracemalloc
import warnings
from time import perf_counter, process_time

import arviz as az
import numpy as np
import xarray as xr

from benchmarks.suite.discrete import pairs
from ppl import LogDensity, sample
from ppl.density.marginal import summed_out


def fit(m, seed, names=None):
    """Return the draws of some latents, and their least ESS a second."""
    posterior = sample(m, chains=2, cores=1, seed=seed, progress=False).posterior
    draws = xr.Dataset({name: posterior[name] for name in names or posterior.data_vars})
    return draws, flat(az.ess(draws)).min() / posterior.attrs["sampling_time"]


def flat(dataset):
    return np.concatenate([x.to_numpy() for x in dataset.data_vars.values()], axis=None)


def compare(declared, twin, seed):
    """Return both speeds, and the largest gap between the means."""
    theirs, their_speed = fit(twin, seed)
    ours, our_speed = fit(declared, seed + 1000, list(theirs.data_vars))
    gaps = flat(ours.mean(["chain", "draw"]) - theirs.mean(["chain", "draw"]))
    return (
        our_speed,
        their_speed,
        max(abs(gaps) / np.hypot(*map(flat, map(az.mcse, (ours, theirs))))),
    )


def seconds(work):
    """Return the least time that a call takes, in batches of at least 10 ms."""
    times = []
    for _ in range(3):
        began, calls = perf_counter(), 0
        while (elapsed := perf_counter() - began) < 0.01:
            work()
            calls += 1
        times.append(elapsed / calls)
    return min(times)


def costs(m):
    """Return the times to set up, for a gradient and to draw the integers, and the sums' memory."""
    began = process_time()
    density = LogDensity(m)
    set_up, x = process_time() - began, np.full(density.dim, 0.1)
    density.constrain(x)
    times = [seconds(lambda: density.value_and_grad(x)), seconds(lambda: density.constrain(x))]
    tracemalloc.start()
    marginal = summed_out(density._marginal.joint)
    marginal.prepared("compiled")
    marginal.draw(marginal.points(x[None]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([set_up, *times, peak])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(pairs()))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-scaling", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    small, large = pairs(), pairs(10)

    print("| Model | ESS a second | Its twin's | Share | Largest gap |\n" + "|---" * 5 + "|")
    for name in options.names if options.seeds else ():
        declared, twin, data = small[name]
        runs = np.array([compare(declared(*data), twin(*data), s) for s in range(options.seeds)])
        (ours, theirs, _), gap = np.median(runs, axis=0), runs[:, 2].max()
        print(f"| {name} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} | {gap:.1f} |")
    if options.no_scaling:
        return
    print("\n| Model | Set-up | Gradient | Integers | Memory |\n" + "|---" * 5 + "|")
    for name in options.names:
        before, after = (costs(sizes[name][0](*sizes[name][2])) for sizes in (small, large))
        print(f"| {name} |", *(f"{factor:.1f} |" for factor in after / before))


if __name__ == "__main__":
    main()
