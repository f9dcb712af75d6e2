"""Time one engine on one model in this process, and print a JSON line for each seed.

python -m benchmarks.measure ENGINE MODEL CHAINS SHORT SEED...

It stops after a run that samples for more than SHORT seconds.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.engines import DRAWS, ENGINES, Run


def figures(run: Run) -> dict:
    """Score a run. ArviZ judges every engine's draws, ours included."""
    from arviz_stats.base import array_stats

    x = np.concatenate([v.reshape(*v.shape[:2], -1) for v in run.draws.values()], axis=2)
    x = x[..., np.ptp(x, axis=(0, 1)) > 0]  # A Cholesky factor has constant entries.
    ess = float(array_stats.ess(x, chain_axis=0, draw_axis=1, method="bulk").min())
    if len(x) == 1:  # R-hat needs two chains: compare the halves.
        x = x.reshape(2, DRAWS // 2, -1)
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


if __name__ == "__main__":
    engine, model, chains, short, *texts = sys.argv[1:]
    seeds = [int(text) for text in texts]
    with tempfile.TemporaryDirectory() as scratch:
        runs = ENGINES[engine](model, int(chains), seeds, Path(scratch))
        for seed, run in zip(seeds, runs, strict=True):
            head = {"engine": engine, "model": model, "chains": int(chains), "seed": seed}
            print(json.dumps(head | figures(run)), flush=True)
            if run.sample_s > float(short):
                break
