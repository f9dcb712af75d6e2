"""Fit one model with each engine, timing its import, compilation and sampling apart.

Every engine starts with a cold model cache, reads its data before the clock starts, and runs
its chains one after another with its default warm-up and target acceptance. NumPyro has no
default warm-up, so it gets 1,000 iterations. Sampling covers warm-up, draws and storing them.
An engine yields a run for each seed; a peer compiles once for all of them.
"""

import os
import shutil
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from time import perf_counter

import numpy as np

from benchmarks.peers.programs import parameters_among, stanli_data, stanli_program
from benchmarks.suite import posteriors
from benchmarks.suite.wider import UNRANKED

DRAWS = 1000
INSTALLED_CACHE = "BENCHMARK_INSTALLED_CACHE"


@dataclass
class Run:
    import_s: float
    compile_s: float
    sample_s: float
    draws: dict[str, np.ndarray]  # chain x draw x ...
    gradients: int  # leapfrog steps, warm-up included
    divergences: int
    metric: str = ""


def run_ours(name, chains, seeds, scratch):
    (seed,) = seeds  # A second fit would find the compiler loaded already.
    arguments = posteriors.arguments(name)
    # The sampler's machine code is made once for each install, but the model's must be new.
    if installed := os.environ.get(INSTALLED_CACHE):
        shutil.copytree(installed, scratch / "cache", ignore=shutil.ignore_patterns("models"))
        os.environ["TILDE_PPL_CACHE"] = str(scratch / "cache")
    start = perf_counter()
    # `sample` would import these itself, and they would count as compiling or sampling.
    import llvmlite.binding  # noqa: F401
    import xarray  # noqa: F401

    import ppl

    function = posteriors.function(name)
    imported = perf_counter()
    model = function(*arguments)
    trace = ppl.sample(model, draws=DRAWS, chains=chains, seed=seed, cores=1, progress=False)
    finished = perf_counter()
    attrs = trace.posterior.attrs
    if attrs["ad"] != "compiled":
        raise RuntimeError(f"{name} ran on {attrs['ad']!r}, not on 'compiled'.")
    # All else that `sample` does, the convergence checks included, counts as compilation.
    sample_s = attrs["sampling_time"]
    yield Run(
        imported - start,
        finished - imported - sample_s,
        sample_s,
        {key: values.to_numpy() for key, values in trace.posterior.data_vars.items()},
        attrs["gradient_evaluations"],
        trace.sample_stats["diverging"].to_numpy().sum(),
        attrs["metric"],
    )


def run_stanli(name, chains, seeds, scratch, metric="diag_e"):
    program, data = stanli_program(name), stanli_data(name)
    start = perf_counter()
    import stanli

    imported = perf_counter()
    model = stanli.Model(stan_code=program, data=data, fast_math=True)
    compiled = perf_counter()
    for seed in seeds:
        began = perf_counter()
        fit = model.sample(
            chains=chains, parallel_chains=1, seed=seed, save_warmup=True, refresh=0, metric=metric
        )
        sampled = perf_counter()
        yield Run(
            imported - start,
            compiled - imported,
            sampled - began,
            {key: fit.draws(key)[:, -DRAWS:] for key in parameters_among(fit.variables, program)},
            fit["n_leapfrog__"].sum(),
            fit["divergent__"].reshape(chains, -1)[:, -DRAWS:].sum(),
        )


def run_nutpie(name, chains, seeds, scratch, adaptation="diag"):
    os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={scratch / 'pytensor'}"
    os.environ["NUMBA_CACHE_DIR"] = str(scratch / "numba")
    data = posteriors.read(posteriors.data_set(name))
    start = perf_counter()
    import nutpie
    import pymc as pm

    from benchmarks.peers import pymc_models

    imported = perf_counter()
    with pm.Model() as model:
        getattr(pymc_models, name)(data)
    target = nutpie.compile_pymc_model(model)
    compiled = perf_counter()
    for seed in seeds:
        began = perf_counter()
        trace = nutpie.sample(
            target,
            draws=DRAWS,
            chains=chains,
            cores=1,
            seed=seed,
            adaptation=adaptation,
            progress_bar=False,
        )
        sampled = perf_counter()
        groups = ("warmup_sample_stats", "sample_stats")
        yield Run(
            imported - start,
            compiled - imported,
            sampled - began,
            {rv.name: trace["posterior"][rv.name].to_numpy() for rv in model.free_RVs},
            sum(trace[group]["n_steps"].to_numpy().sum() for group in groups),
            trace["sample_stats"]["diverging"].to_numpy().sum(),
        )


def run_numpyro(name, chains, seeds, scratch):
    data = posteriors.read(posteriors.data_set(name))
    start = perf_counter()
    import jax
    import numpyro

    from benchmarks.peers import numpyro_models

    numpyro.enable_x64()
    imported = perf_counter()
    # MCMC.run compiles and samples in one call; driving its kernel lets us time the two apart.
    warmup = 1000
    kernel = numpyro.infer.NUTS(partial(getattr(numpyro_models, name), data))

    def initial_states(seed):
        keys = jax.random.split(jax.random.key(seed), chains)
        return [kernel.init(key, warmup, None, (), {}) for key in keys]

    def step(state, _):
        state = kernel.sample(state, (), {})
        return state, (state.z, state.num_steps, state.diverging)

    def chain(state):
        _, (z, steps, diverging) = jax.lax.scan(step, state, length=warmup + DRAWS)
        kept = jax.tree.map(lambda x: x[warmup:], z)
        return jax.vmap(kernel.postprocess_fn((), {}))(kept), steps, diverging[warmup:]

    states = initial_states(seeds[0])
    run_chain = jax.jit(chain).lower(states[0]).compile()
    compiled = perf_counter()
    for seed in seeds:
        states = states if seed == seeds[0] else initial_states(seed)
        began = perf_counter()
        results = [jax.block_until_ready(run_chain(state)) for state in states]
        draws, steps, diverging = jax.tree.map(lambda *xs: np.stack(xs), *results)
        sampled = perf_counter()
        times = imported - start, compiled - imported, sampled - began
        yield Run(*times, draws, steps.sum(), diverging.sum())


PEERS = {"stanli": run_stanli, "numpyro": run_numpyro, "nutpie": run_nutpie}
TUNED_PEERS = {
    "stanli_dense": partial(run_stanli, metric="dense_e"),
    "nutpie_low_rank": partial(run_nutpie, adaptation="low_rank"),
}
ENGINES = {"ours": run_ours} | PEERS | TUNED_PEERS


def is_installed(engine: str) -> bool:
    return engine == "ours" or find_spec(engine.partition("_")[0]) is not None


def can_fit(engine: str, name: str) -> bool:
    """Tell whether an engine has a program for a posterior, and there is a reason to run it."""
    if engine == "ours" or name in posteriors.FIRST:
        return True
    return engine == "stanli" and name not in UNRANKED
