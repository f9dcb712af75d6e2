"""Inspecting a store before a run relies on it, and saying what can be saved of a damaged one."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from ppl.runs.checkpoint import Checkpoint
from ppl.runs.integrity import Damage, damaged_draws
from ppl.runs.plan import TracePlan

_MOST_NAMED = 5


def sound_arrays(
    path: Path,
    expected: Mapping[str, xr.Dataset],
    folders: Mapping[str, Mapping[str, str]],
    plan: TracePlan,
    checkpoint: Checkpoint,
) -> dict[str, dict[str, Any]]:
    """Return the store's arrays of draws by group and name, or raise ValueError if it is damaged.

    `expected` is the store as it was made, with no draws and under the names in `folders`.
    """
    groups: dict[str, dict[str, Any]] = {group: {} for group in plan.groups}
    found = []
    for group, arrays in groups.items():
        for name in plan.groups[group].columns:
            folder = folders[group].get(name, name)
            try:
                array = zarr.open_array(path / group / folder, mode="r")
                _require_form(array, expected[group][folder], plan.settled(checkpoint, group))
                arrays[name] = array
            except Exception as error:  # Zarr's errors for bad metadata have no common class.
                found.append(Damage(f"{group}/{name}", f"it cannot be opened ({error})"))
    found += damaged_draws(groups, plan, checkpoint)
    for group, dataset in expected.items():
        if not any(damage.path.startswith(f"{group}/") for damage in found):
            found += _damaged_constants(path, group, dataset)
    if found:
        raise ValueError(_report(path, found, plan, checkpoint))
    return groups


def without_checkpoint(path: Path, file: str) -> ValueError:
    """Return the error for a store that has lost what says whose it is, or how far it came."""
    return ValueError(
        f"The store {path} is damaged: {file} is missing, altered or unreadable, so its run cannot "
        f"go on. Its draws may be sound, but cannot be checked. {_how_to_read(path, ':')} Those "
        "that were never made are NaN or 0. To sample again, choose a new path."
    )


def _require_form(array: Any, expected: xr.DataArray, draws: int) -> None:
    chains, length, *own = array.shape
    # Booleans are integers in some stores, depending on the releases that made them.
    form = (chains, 0, *own), array.metadata.dimension_names, array.dtype.kind == "f"
    if form != (expected.shape, expected.dims, expected.dtype.kind == "f") or length < draws:
        raise ValueError("its shape, axes or type are altered")


def _damaged_constants(path: Path, group: str, expected: xr.Dataset) -> Iterator[Damage]:
    """Compare a group's labels and observations with those of the model."""
    drawn = [str(name) for name, values in expected.variables.items() if "draw" in values.dims]
    try:
        stored = xr.open_zarr(path, group, chunks=None, consolidated=False, drop_variables=drawn)
        if drawn:
            zarr.open_array(path / group / "draw", mode="r")[:]  # It need only be readable.
        for name, values in expected.drop_vars(drawn).variables.items():
            found = stored.variables.get(name)
            if not (
                values.equals(found, _is_close) if values.dtype == float else values.equals(found)
            ):
                yield Damage(f"{group}/{name}", "it is missing or altered")
    except Exception as error:
        yield Damage(group, f"its attributes, labels or data cannot be read ({error})")


def _is_close(first: np.ndarray, second: np.ndarray) -> bool:
    # The last bits of data that the model computes depend on the machine.
    return first.shape == second.shape and np.allclose(
        first, second, rtol=1e-6, atol=0, equal_nan=True
    )


def _report(path: Path, found: list[Damage], plan: TracePlan, checkpoint: Checkpoint) -> str:
    lines = [f"- {damage.path}: {damage.problem}" for damage in found[:_MOST_NAMED]]
    lines += [f"- and {len(found) - _MOST_NAMED} more"] * (len(found) > _MOST_NAMED)
    draws, lost = plan.settled(checkpoint, "posterior"), {d.path: d.sound for d in found}
    sound = {n: lost.get(f"posterior/{n}", draws) for n in plan.groups["posterior"].columns}
    whole = ", ".join(name for name, count in sound.items() if count == draws)
    saved = [f"all {draws} draws of {whole}"] * bool(whole and draws)
    saved += [f"the first {count} of {name}" for name, count in sound.items() if 0 < count < draws]
    advice = f"{'; '.join(saved)}. {_how_to_read(path, f':{draws}')}" if saved else "no draws."
    return "\n".join(
        [
            f"The store {path} is damaged, and has been left as it is.",
            *lines,
            f"What can be saved: {advice}",
            f"With seed={checkpoint.identity['seed']} and a new path, this call repeats the run.",
        ]
    )


def _how_to_read(path: Path, draws: str) -> str:
    folder = f"{path.as_posix()}/posterior/NAME"
    return f'Read a variable with zarr.open_array({folder!r}, mode="r")[:, {draws}].'
