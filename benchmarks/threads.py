"""How much sooner one chain on a large regression ends with a second core.

    python -m benchmarks.threads [ROWS]

It needs two idle cores. The figure is the ratio of the least sampling times of two fits each.
"""

import sys
import warnings

import numpy as np

import ppl
from benchmarks.suite.models import wells


def main():
    rows, rng = int(sys.argv[1]) if sys.argv[1:] else 1_000_000, np.random.default_rng(0)
    model = wells(rng.standard_normal((rows, 20)), rng.integers(2, size=rows))
    warnings.simplefilter("ignore", ppl.ConvergenceWarning)
    seconds = {1: [], 2: []}
    for cores in [1, 2] * 2:
        trace = ppl.sample(model, ppl.NUTS(50), 50, chains=1, cores=cores, seed=1, progress=False)
        seconds[cores].append(trace.posterior.attrs["sampling_time"])
    one, two = map(min, seconds.values())
    print(f"{rows:,} rows: {one:.2f} s on one core, {two:.2f} s on two: {one / two:.2f} times.")


if __name__ == "__main__":
    main()
