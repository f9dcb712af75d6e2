"""Telling whether a checkpoint belongs to this model, data and sampler.

A model is known by what it computes and not by its source: a changed covariate, global or helper
is noticed, and a new comment, file name or Python version is not.
"""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.inference.chains import Process, State
from ppl.inference.options import Options
from ppl.language.layout import LATENT, RECORDED
from ppl.runs.checkpoint import Checkpoint, to_json

# Another processor or backend rounds differently.
TOLERANCE = 1e-10
# No variable can have this name.
_DENSITY = "log density"


def identity_of(
    process: Process, options: Options, observed: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """Return what must be equal in two calls for one to continue the other."""
    variables = process.layout.having(LATENT, RECORDED)
    return {
        "variables": [[v.name, v.shape] for v in variables],
        "data": {name: _checksum(values) for name, values in observed.items()},
        "sampler": process.settings,
        "seed": options.seed,
        "chains": options.chains,
        "thin": options.thin,
        "keep": [v.name for v in variables if options.keep is None or v.name in options.keep],
        "keep_warmup": bool(options.keep_warmup),
    }


def probe(process: Process, states: Sequence[State]) -> dict[str, list[float]]:
    """Return the log density, and the summed size of each deterministic, where the chains stand."""
    positions = np.array([state["position"] for state in states])
    probes = {_DENSITY: [float(process.log_density(position)) for position in positions]}
    probes |= process.probes(positions)
    if deterministics := process.layout.having(RECORDED):
        variables = process.variables(positions)
        for variable in deterministics:
            sizes = np.abs(variables[variable.name].reshape(len(states), -1), dtype=float)
            probes[variable.name] = sizes.sum(axis=1, where=np.isfinite(sizes)).tolist()
    return probes


def require_same(
    checkpoint: Checkpoint, identity: dict[str, Any], process: Process, source: str
) -> None:
    """Raise ValueError, saying what differs, unless the checkpoint is of this very run."""
    for difference in _differences(checkpoint, json.loads(to_json(identity)), process):
        raise ValueError(
            f"{source} was made with {difference}.\n"
            "Continue it with the model and arguments that made it, or start a new run."
        )


def _differences(checkpoint: Checkpoint, now: dict[str, Any], process: Process) -> Iterator[str]:
    then = checkpoint.identity
    if then["variables"] != now["variables"]:
        yield f"another model: its variables are {_listed(then)}, not {_listed(now)}"
    for name in {**then["data"], **now["data"]}:
        if then["data"].get(name) != now["data"].get(name):
            yield f"other data: {name} differs"
    # An argument that a later release adds is no difference.
    if any(now["sampler"].get(name) != value for name, value in then["sampler"].items()):
        yield f"another sampler: {_call(**then['sampler'])}, not {_call(**now['sampler'])}"
    for name in ("seed", "chains", "thin", "keep", "keep_warmup"):
        if then[name] != now[name]:
            yield f"{name}={then[name]}, not {name}={now[name]}"
    if len(checkpoint.states[0]["position"]) != process.dim:
        yield "another model: its variables have other supports"
    probes = probe(process, checkpoint.states)
    for name, old in checkpoint.probes.items():
        new = probes.get(name, np.nan)
        if not np.allclose(new, old, rtol=TOLERANCE, atol=TOLERANCE):
            what = "the log density" if name == _DENSITY else name
            yield f"another model or other data: where its chains stand, {what} has changed"


def _checksum(values: np.ndarray) -> int:
    # Single precision hides the last bits of data that the model computes, such as np.log(y).
    with np.errstate(over="ignore"):
        return zlib.crc32(values.astype("<f4", order="C").reshape(-1).data)


def _listed(identity: dict[str, Any]) -> str:
    return ", ".join(f"{name}{shape or ''}" for name, shape in identity["variables"])


def _call(name: str, **arguments: Any) -> str:
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"
