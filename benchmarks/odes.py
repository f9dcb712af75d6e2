"""ODE models: four posteriors beside stanli, Robertson's problem, and many subjects.

POSTERIORDB=FOLDER python -m benchmarks.odes [MODEL...]

Times are CPU seconds on one core, for 2 chains of 1,000 draws, and leave out imports.
stanli takes over a minute on sir, and about as long on one_comp_mm_elim_abs.
"""

import sys
import warnings
from time import process_time

import numpy as np
import pandas as pd

from benchmarks.peers.programs import stanli_data, stanli_program
from benchmarks.suite import odes
from benchmarks.suite.posteriors import arguments, function, posterior
from benchmarks.suite.wider import WIDER
from ppl import LogDensity, sample

POSTERIORS = [name for name, entry in WIDER.items() if entry.module == "odes"]
CHAINS, DRAWS, SEED = 2, 1000, 1


def timed(task, *args, **kwargs):
    start = process_time()
    return task(*args, **kwargs), process_time() - start


def stan_model(name: str):
    import stanli

    return stanli.Model(stan_code=stanli_program(name), data=stanli_data(name), fast_math=True)


def microseconds(gradient, points) -> float:
    """A call from Python, at the median of several rounds."""
    rounds = [timed(lambda: [gradient(x) for x in points])[1] for _ in range(5)]
    return 1e6 * float(np.median(rounds)) / len(points)


def beside_stan(name: str) -> None:
    m, options = posterior(name), {"chains": CHAINS, "seed": SEED}
    trace, ours = timed(sample, m, draws=DRAWS, cores=1, progress=False, **options)
    stan, building = timed(stan_model, name)
    fit, theirs = timed(stan.sample, parallel_chains=1, refresh=0, **options)
    density, default = LogDensity(m), LogDensity(function(name)(*arguments(name)[:-1], {}))
    latents = density.constrain(np.zeros(density.dim))
    draws = {key: trace.posterior[key].values[0] for key in latents}
    points = [density.unconstrain({k: v[i] for k, v in draws.items()}) for i in range(0, DRAWS, 5)]
    costs = [microseconds(f, points) for f in (density.value_and_grad, stan.log_prob_grad)]
    slopes = np.array([[default.value_and_grad(x)[1], stan.log_prob_grad(x)[1]] for x in points])
    gap = np.max(abs(slopes[:, 0] - slopes[:, 1]) / slopes[:, 1].std(axis=0))
    shift = max(
        np.max(
            abs(np.median(trace.posterior[key], (0, 1)) - np.median(fit.draws(key), (0, 1)))
            / np.ptp(np.quantile(fit.draws(key), [0.16, 0.84], (0, 1)), axis=0)
            * 2
        )
        for key in latents
    )
    print(
        f"| {name} | {costs[0]:.1f} | {costs[1]:.1f} | {costs[1] / costs[0]:.1f} "
        f"| {ours:.2f} | {building + theirs:.2f} | {(building + theirs) / ours:.1f} "
        f"| {microseconds(default.value_and_grad, points):.1f} | {gap:.0e} | {shift:.2f} |"
    )


def alone(name: str, m) -> None:
    density, seconds = timed(LogDensity, m)
    start = {"robertson": np.log([0.04, 3e7, 1e4])}.get(name, np.zeros(density.dim))
    print(f"| {name} | {seconds:.2f} | {microseconds(density.value_and_grad, [start] * 5):.0f} |")


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    sample(posterior("sir"), draws=10, chains=1, progress=False)  # for the imports
    print("| Model | µs a gradient | stanli | ratio | Answer, s | stanli | ratio ", end="")
    print("| µs at default tolerances | their gradient's error | shift of medians, in sd |")
    print("|---" * 10 + "|")
    for name in POSTERIORS:
        if name in names:
            beside_stan(name)
    print("\n| Model | Set-up, s | µs a gradient |\n|---|---|---|")
    if "robertson" in names:
        alone("robertson", odes.robertson(np.logspace(-1, 5, 7), np.full((3, 7), 0.1)))
    for subjects in (50, 200, 800) if "population" in names else ():
        doses = np.random.default_rng(0).uniform(5, 15, (subjects, 4))
        hours, y = np.array([0, 1, 4, 12.0]), np.full((subjects, 4, 3), 8.0)
        alone(f"{subjects} subjects, 4 doses", odes.population(doses, hours, y))
        df = pd.DataFrame({"id": np.repeat(np.arange(subjects), 4), "dose": doses.ravel()})
        alone("the same, by groupby", odes.population_by_groups(df, hours, y))


if __name__ == "__main__":
    main(sys.argv[1:] or [*POSTERIORS, "robertson", "population"])
