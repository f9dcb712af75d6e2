"""Telling whether a checkpoint belongs to this model, data and sampler.

A model is known by what it computes and not by its source: a changed covariate, global or helper
is noticed, and a new comment, file name or Python version is not.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.fitting.chains import Process
from ppl.fitting.options import Options
from ppl.language.data.coding import checksum
from ppl.language.running.layout import LATENT, RECORDED
from ppl.runs.checkpoint import Checkpoint, to_json
from samplers.threads import State

# Another processor or backend rounds differently.
TOLERANCE, _DRAW_TOLERANCE = 1e-10, 1e-6
# An ill-conditioned model magnifies that. Moving the last digits of a position shows by how much.
_NUDGE, _NOISE_MARGIN = 1 + 1e-13, 100
# No variable can have this name.
_DENSITY = "log density"


def identity_of(
    process: Process, options: Options, observed: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """Return what must be equal in two calls for one to continue the other."""
    variables = process.layout.having(LATENT, RECORDED)
    return {
        "variables": [[v.name, v.shape] for v in variables],
        "data": {name: checksum(np.atleast_1d(values)) for name, values in observed.items()},
        "sampler": process.settings,
        "seed": options.seed,
        "chains": options.chains,
        "thin": options.thin,
        "keep": [v.name for v in variables if options.keep is None or v.name in options.keep],
        "keep_warmup": bool(options.keep_warmup),
        "winds": options.winds,
    }


def positions_of(states: Sequence[State]) -> np.ndarray:
    return np.array([state["position"] for state in states])


def probe(process: Process, positions: np.ndarray) -> dict[str, list[float]]:
    """Return the log density, and the summed size of each deterministic, at each position."""
    probes = {_DENSITY: [float(process.log_density(position)) for position in positions]}
    probes |= process.probes(positions)
    if deterministics := process.layout.having(RECORDED):
        variables = process.variables(positions)
        for variable in deterministics:
            sizes = np.abs(variables[variable.name].reshape(len(positions), -1), dtype=float)
            probes[variable.name] = sizes.sum(axis=1, where=np.isfinite(sizes)).tolist()
    return probes


def require_same(
    checkpoint: Checkpoint, identity: dict[str, Any], process: Process, source: str
) -> None:
    """Raise ValueError, saying what differs, unless the checkpoint is of this very run."""
    for difference in _differences(checkpoint, json.loads(to_json(identity)), process):
        raise _refusal(source, difference)


def require_same_draws(
    process: Process, positions: np.ndarray, draws: Mapping[str, np.ndarray], source: str
) -> None:
    """Raise ValueError unless the model gives these (chain, draw, ...) draws at these positions."""
    rows = positions.reshape(-1, process.dim)
    now, nudged = process.variables(rows), process.variables(rows * _NUDGE)
    for name, values in draws.items():
        old, new, near = (
            np.reshape(a, now[name].shape).astype(float) for a in (values, now[name], nudged[name])
        )
        # A tiny number counts in full, unless it is what rounding left of a sum that cancels.
        with np.errstate(invalid="ignore"):
            is_steady = (np.abs(near - new) < _DRAW_TOLERANCE * np.abs(new)).all(axis=0)
        if not _is_same(old, new, near, _DRAW_TOLERANCE, TOLERANCE * ~is_steady):
            raise _refusal(source, f"another model, or its draws were edited: {name} has changed")


def _is_same(old: Any, new: Any, nudged: Any, relative: float, absolute: Any) -> bool:
    with np.errstate(invalid="ignore"):
        changes = np.nan_to_num(np.abs(np.subtract(nudged, new)), posinf=0)
    allowed = absolute + _NOISE_MARGIN * changes.max(axis=0)
    return bool(np.isclose(new, old, relative, allowed, equal_nan=True).all())


def _refusal(source: str, difference: str) -> ValueError:
    return ValueError(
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
    if not _agrees(then["sampler"], now["sampler"]):
        yield f"another sampler: {_call(**then['sampler'])}, not {_call(**now['sampler'])}"
    for name in ("seed", "chains", "thin", "keep", "keep_warmup"):
        if then[name] != now[name]:
            yield f"{name}={then[name]}, not {name}={now[name]}"
    if len(checkpoint.states[0]["position"]) != process.dim:
        yield "another model: its variables have other supports"
    positions = positions_of(checkpoint.states)
    probes, nudged = probe(process, positions), probe(process, positions * _NUDGE)
    for name, old in checkpoint.probes.items():
        if name not in probes or not _is_same(
            old, probes[name], nudged[name], TOLERANCE, TOLERANCE
        ):
            what = "the log density" if name == _DENSITY else name
            yield f"another model or other data: where its chains stand, {what} has changed"


def _agrees(then: object, now: object) -> bool:
    """Compare settings, in Gibbs's blocks too. An argument that a later release adds may differ."""
    if isinstance(then, dict) and isinstance(now, dict):
        return all(_agrees(value, now.get(name)) for name, value in then.items())
    if isinstance(then, list) and isinstance(now, list):
        return len(then) == len(now) and all(map(_agrees, then, now))
    return then == now


def _listed(identity: dict[str, Any]) -> str:
    return ", ".join(f"{name}{shape or ''}" for name, shape in identity["variables"])


def _call(name: str, **arguments: Any) -> str:
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"
