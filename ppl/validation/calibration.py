"""`calibrate`: fit data simulated from the prior, and see where the true values fall."""

from typing import Any

import numpy as np
import pandas as pd

from ppl.errors import user_location, warn
from ppl.fitting.options import Pool
from ppl.inference.sampling import SamplerChoice
from ppl.language import Model, require_model
from ppl.language.checking.discovery import discover
from ppl.language.data.overrides import Override
from ppl.language.messages import fault
from ppl.language.running.layout import LATENT, OBSERVED, RECORDED, Layout, Variable
from ppl.traces.labelling import labels_for
from ppl.validation.ranks import Calibration
from ppl.validation.refits import Refit, Refits
from ppl.workflow.drawing import simulate
from ppl.workflow.evaluation import Rows, require_room
from ppl.workflow.fit import Fit
from samplers.settings import require_count

# Ranks are uniform only among independent draws, so each fit is thinned to about this many.
_RANKED = 100


def calibrate(
    m: Model,
    sampler: SamplerChoice = None,
    simulations: int = 200,
    *,
    seed: int | None = None,
    plot: bool = True,
    executor: Pool | None = None,
    progress: bool = True,
    **options: Any,
) -> Calibration:
    """Run simulation-based calibration, which tests the sampler on this model.

    Each simulation draws latents and data from the prior, fits the data, and ranks each true value
    among its draws. The result has `ranks`, `p_values`, `passed` and `plot()`.

    Args:
        m: a model. What it observes, or else what it leaves None, is simulated.
        sampler: as for `sample`.
        simulations: how many data sets to fit.
        seed: fixes the simulations and the fits.
        plot: draw the ranks in a new Matplotlib figure.
        executor: a Dask client or a `concurrent.futures.Executor`. None uses every core.
        progress: show a bar that counts the fits.
        options: other arguments of `sample`. Each fit has one chain unless `chains` is given.
    """
    m = require_model(m)
    require_count("simulations", simulations, least=10)
    refits = Refits(sampler, executor, progress, {"chains": 1, "seed": seed, **options})
    rng = np.random.default_rng(seed)
    with refits.warning_once():
        layout = discover(m)
    data = _data_of(m, layout)
    names = [v.name for v in layout.having(LATENT, RECORDED) if v not in data]
    names = [name for name in names if name in (options.get("keep") or names)]
    require_room(simulations, sum(np.size(v.value) for v in layout.variables.values()))
    drawn = simulate(m, layout, simulations, rng)
    tasks = []
    for index in range(simulations):
        overrides = {v.name: Override(_with_its_gaps(v, drawn[v.name][index])) for v in data}
        tasks.append((m._overriding(overrides), {name: drawn[name][index] for name in names}))
    results = refits.map(_ranks, tasks)
    ranks = pd.DataFrame(
        _without_failures(results), columns=_elements(layout, names, options)
    ).dropna(axis="columns", how="all")
    found = Calibration(ranks)
    if plot:
        found.plot()
    return found


def _data_of(model: Model, layout: Layout) -> list[Variable]:
    for location in layout.factors:
        problem = "calibrate cannot simulate data from a factor."
        raise fault(location, problem, "Write it as a distribution that can be drawn from.")
    variables = layout.variables.values()
    data = [v for v in variables if v.has_data] or [v for v in variables if v.is_open]
    if not data or set(layout.having(LATENT)) <= set(data):
        problem = f"calibrate needs both latents and data, and {model._name} lacks one of them."
        raise fault(user_location(), problem, "Make its data an argument, which may be None.")
    return data


def _with_its_gaps(variable: Variable, values: np.ndarray) -> np.ndarray:
    has_gaps = OBSERVED in variable.roles and np.isnan(variable.data).any()
    return np.ravel(np.where(np.isnan(variable.data), np.nan, values) if has_gaps else values)


def _ranks(refit: Refit, model: Model, truth: Rows) -> np.ndarray:
    """Return the share of draws below each true value."""
    fit, rng = Fit(refit(model)), np.random.default_rng(refit.options.seed)
    step = max(1, fit.count // _RANKED)
    draws = np.hstack([fit.draws(name).reshape(fit.count, -1)[::step] for name in truth])
    true = np.concatenate([np.ravel(value) for value in truth.values()])
    is_tie = np.isclose(draws, true, rtol=1e-12, atol=0)
    # A random place among the ties makes the rank continuous, for integers too.
    place = np.sum((draws < true) & ~is_tie, 0) + rng.random(len(true)) * (1 + is_tie.sum(0))
    return np.where(np.isnan(true), np.nan, place / (len(draws) + 1))


def _without_failures(results: list[Any]) -> list[np.ndarray]:
    errors = [result for result in results if isinstance(result, Exception)]
    if len(errors) == len(results):
        raise errors[0]
    if errors:
        warn(
            f"{len(errors)} of {len(results)} fits failed and are left out, which may bias the "
            f"ranks. The first:\n{type(errors[0]).__name__}: {errors[0]}"
        )
    return [result for result in results if not isinstance(result, Exception)]


def _elements(layout: Layout, names: list[str], options: dict[str, Any]) -> list[str]:
    """Name each element as a summary does."""
    variables = layout.variables.values()
    labels = labels_for(layout, variables, options.get("coords"), options.get("dims"))
    found = []
    for name in names:
        axes = [labels.coords[dim] for dim in labels.dims[name]]
        for place in np.ndindex(*map(len, axes)):
            index = ", ".join(str(axis[at]) for axis, at in zip(axes, place, strict=True))
            found.append(f"{name}[{index}]" if axes else name)
    return found
