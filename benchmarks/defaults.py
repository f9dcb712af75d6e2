"""How many runs at default settings are right and clean, on posteriors in their textbook form.

A run is 4 chains of 1,000 draws. It is clean with R-hat under 1.05 and at most 4 divergences. It is
right if the watched quantity's mean is within 0.25 standard deviations of the truth, and its
standard deviation within 20%. A run that cannot start is neither.
"""

import argparse
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.suite import textbook
from ppl import ModelError, sample
from ppl.traces.diagnostics import mixing

# An engine takes a model's name and data, and yields the draws and divergences of each run that
# starts.


def ours(name, data, seeds):
    for seed in seeds:
        with suppress(ModelError):
            trace = sample(getattr(textbook, name)(**data), seed=seed, cores=1, progress=False)
            yield trace.posterior.data_vars, trace.sample_stats["diverging"]


def stan(name, data, seeds):
    import stanli

    data = {key: (x + (key == "group")).tolist() for key, x in data.items()}  # Stan counts from 1.
    program = Path(__file__).parent / "peers" / "stan" / "textbook" / f"{name}.stan"
    model = stanli.Model(stan_file=program, data={**data, "N": len(data.get("y", ()))})
    for seed in seeds:
        with suppress(RuntimeError):
            fit = model.sample(seed=seed, parallel_chains=1, refresh=0)
            yield {key: fit.draws(key) for key in fit.variables}, fit["divergent__"]


def nutpie(name, data, seeds):
    import nutpie
    import pymc as pm

    from benchmarks.peers import pymc_textbook

    with pm.Model() as model:
        getattr(pymc_textbook, name)(**data)
    compiled = nutpie.compile_pymc_model(model)
    for seed in seeds:
        with suppress(RuntimeError):
            trace = nutpie.sample(compiled, chains=4, cores=1, seed=seed + 1, progress_bar=False)
            yield trace["posterior"].data_vars, trace["sample_stats"]["diverging"]


ENGINES = {"ours": ours, "stan": stan, "nutpie": nutpie}


def is_right_and_clean(name, draws, diverging):
    """Judge one run, given its (chain, draw, ...) arrays by name."""
    (mean, sd), watched = textbook.TRUTHS[name], np.asarray(draws["watched"])
    columns = np.concatenate([np.reshape(np.asarray(x), (4, 1000, -1)) for x in draws.values()], 2)
    is_clean = np.max(mixing(columns).rhat) < 1.05 and np.sum(diverging) <= 4
    is_right = abs(watched.mean() - mean) < 0.25 * sd and 1 / 1.2 < watched.std() / sd < 1.2
    return bool(is_clean and is_right)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--models", nargs="+", choices=textbook.TRUTHS, default=textbook.TRUTHS)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"| Of {options.seeds} |", " | ".join(options.engines), "|")
    print("|---" * (1 + len(options.engines)) + "|")
    for name in options.models:
        runs = (
            ENGINES[e](name, textbook.data(name), range(options.seeds)) for e in options.engines
        )
        counts = [sum(is_right_and_clean(name, *run) for run in engine) for engine in runs]
        print(f"| `{name}` |", " | ".join(map(str, counts)), "|", flush=True)


if __name__ == "__main__":
    main()
