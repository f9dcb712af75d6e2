"""Time `predict` and `pointwise_loglikelihood` beside the default `sample` that they follow.

Run `python -m benchmarks.workflow [MODEL ...]`, with POSTERIORDB set as for the suite.
"""

import sys
import time
import warnings

from benchmarks.suite.posteriors import NAMES, posterior
from ppl import ConvergenceWarning, ModelError, pointwise_loglikelihood, predict, sample


def timed(function, *args, **kwargs) -> tuple:
    """Return the result of a call, and its wall seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def row(name: str) -> str:
    """Return a model's line of the table."""
    m = posterior(name)
    trace, seconds = timed(sample, m, seed=1, progress=False)
    cells = [name, f"{seconds:.2f}"]
    for function in predict, pointwise_loglikelihood:
        try:
            cells.append(f"{timed(function, m, trace)[1]:.2f}")
        except ModelError:
            if "observed_data" in trace:
                raise
            cells.append("no observations")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    row("eight_schools")  # Otherwise the first model would pay for the imports.
    print("| Model | `sample` (s) | `predict` (s) | `pointwise_loglikelihood` (s) |")
    print("|---|---:|---:|---:|")
    for name in sys.argv[1:] or NAMES:
        print(row(name), flush=True)


if __name__ == "__main__":
    main()
