"""Time one engine on one model in this process, and print a JSON line for each seed.

python -m benchmarks.measure ENGINE MODEL LIMIT SEED...

An alarm ends the process if a fit takes LIMIT seconds. No seed follows a long fit.
"""

import json
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.engines import ENGINES, Run

CHAINS = 2
#: A fit that samples for more seconds than this is given no second seed.
LONG = 5


def figures(run: Run) -> dict:
    """Score a run. ArviZ judges every engine's draws, ours included."""
    from arviz_stats.base import array_stats

    x = np.concatenate([v.reshape(*v.shape[:2], -1) for v in run.draws.values()], axis=2)
    x = x[..., np.ptp(x, axis=(0, 1)) > 0]  # A Cholesky factor has constant entries.
    ess = float(array_stats.ess(x, chain_axis=0, draw_axis=1, method="bulk").min())
    gradients = int(run.gradients)
    return {
        "import_s": run.import_s,
        "compile_s": run.compile_s,
        "sample_s": run.sample_s,
        "answer_s": run.compile_s + run.sample_s,
        "total_s": run.import_s + run.compile_s + run.sample_s,
        "gradients": gradients,
        "us_per_step": 1e6 * run.sample_s / gradients,
        "min_ess_bulk": ess,
        "ess_per_s": ess / run.sample_s,
        "ess_per_1000_gradients": 1000 * ess / gradients,
        "max_rhat": float(array_stats.rhat(x, chain_axis=0, draw_axis=1).max()),
        "divergences": int(run.divergences),
        "metric": run.metric,
    }


def main(engine: str, model: str, limit: float, seeds: list[int]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        runs = ENGINES[engine](model, CHAINS, seeds, Path(scratch))
        for seed in seeds:
            signal.setitimer(signal.ITIMER_REAL, limit)
            run = next(runs)
            signal.setitimer(signal.ITIMER_REAL, 0)  # Scoring is not part of the fit.
            head = {"engine": engine, "model": model, "seed": seed}
            print(json.dumps(head | figures(run)), flush=True)
            if run.sample_s > LONG:
                break


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]), list(map(int, sys.argv[4:])))
