"""Reading what a run needs from the trace that it continues."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppl.fitting.options import DEFAULT_CHAINS, Options
from ppl.runs.checkpoint import ATTRIBUTE, GROUP, Checkpoint
from ppl.runs.integrity import damaged_draws
from ppl.runs.plan import TracePlan
from ppl.traces import Trace
from ppl.traces.container import observed_in
from ppl.traces.labels import SAMPLE_DIMS
from samplers import HMC, MH, NUTS, Sampler

_SAMPLERS = {"NUTS": NUTS, "HMC": HMC, "MH": MH}


def continuation(options: Options) -> tuple[Checkpoint, Options]:
    """Return the checkpoint of `options.resume`, and the options of the joined run.

    Arguments that are at their defaults take the values that the trace was made with.
    """
    checkpoint = _checkpoint_of(options.resume)
    then = checkpoint.identity
    defaults = {"chains": DEFAULT_CHAINS, "thin": 1, "keep": None, "keep_warmup": False}
    changes = {name: then[name] for name in defaults if getattr(options, name) == defaults[name]}
    changes["seed"] = options.seed if options.is_seeded else then["seed"]
    if options.coords is None and options.dims is None:
        changes["coords"], changes["dims"] = _labels(options.resume, [*then["keep"], *then["data"]])
    draws = checkpoint.draws + options.draws
    return checkpoint, replace(options, draws=draws, init=None, **changes)


def sampler_of(trace: Trace) -> Sampler | None:
    """Return the sampler that made a trace, if it says, and if its settings are all there is."""
    if ATTRIBUTE not in getattr(getattr(trace, GROUP, None), "attrs", {}):
        return None
    settings = dict(_checkpoint_of(trace).identity["sampler"])
    kind = _SAMPLERS.get(settings.pop("name"))
    return kind(**settings) if kind else None


def _labels(trace: Trace, names: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the `coords` and `dims` that the trace has for any of these variables."""
    coords: dict[str, Any] = {}
    dims = {}
    for group in (getattr(getattr(trace, "posterior", None), "data_vars", {}), observed_in(trace)):
        for name, values in group.items():
            if name in names:
                dims[name] = [dim for dim in values.dims if dim not in SAMPLE_DIMS]
                coords |= {dim: values[dim].to_numpy() for dim in dims[name]}
    return coords, dims


def draws_of(trace: Trace, plan: TracePlan) -> dict[str, dict[str, np.ndarray]]:
    """Return the trace's draws of all that the plan has, by group and name."""
    checkpoint = _checkpoint_of(trace)
    groups: dict[str, dict[str, np.ndarray]] = {}
    for group, (planned, columns) in plan.groups.items():
        draws = planned if group.startswith("warmup") else checkpoint.draws
        variables = getattr(getattr(trace, group, None), "data_vars", {})
        groups[group] = {}
        for name, column in columns.items():
            # A store that xarray has opened may have room for more draws than it holds.
            values = variables[name].to_numpy()[:, :draws] if name in variables else None
            if values is None or values.shape != (plan.chains, draws, *column.shape):
                raise ValueError(
                    f"The trace has lost some of {name} in {group} since it was made, with "
                    f"{plan.chains} chains of {draws} draws. Resume the whole trace, and select "
                    "from it afterwards."
                )
            groups[group][name] = values
    for damage in damaged_draws(groups, plan, checkpoint):
        raise ValueError(f"The trace is damaged: in {damage.path}, {damage.problem}.")
    plan.require_own(groups, checkpoint)
    _release(trace)
    return groups


def _release(trace: Trace) -> None:
    """Let go of the file that a loaded trace reads from, so that the longer one can replace it."""
    for group in trace:
        trace[group].load().close()
    getattr(trace, "close", lambda: None)()  # A DataTree's root holds the file too.


def _checkpoint_of(trace: Trace) -> Checkpoint:
    text = getattr(getattr(trace, GROUP, None), "attrs", {}).get(ATTRIBUTE)
    if not isinstance(text, str):
        raise ValueError(
            "resume takes a trace that sample made with Markov chains, which has their state in "
            f"{GROUP}.attrs[{ATTRIBUTE!r}], but this {type(trace).__name__} has none. "
            "Load a saved trace with arviz.from_netcdf(path), or continue a store with store=path."
        )
    damaged = ValueError(f"The trace has a damaged {ATTRIBUTE}, so it cannot go on.")
    return Checkpoint.decode(text, "The trace", damaged)
