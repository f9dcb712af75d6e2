"""Bind each suite model to its posteriordb data.

The environment variable POSTERIORDB names the folder of zipped data sets, which is
`posterior_database/data/data` in a clone of stan-dev/posteriordb.
"""

import importlib
import json
import os
import zipfile
from pathlib import Path

import numpy as np

from benchmarks.suite.wider import WIDER

# From Rubin (1981), so that one posterior runs without the data folder.
EIGHT_SCHOOLS = {
    "J": 8,
    "y": [28, 8, -3, 7, -1, 1, 18, 12],
    "sigma": [15, 10, 16, 11, 9, 11, 10, 18],
}


def read_json(name: str) -> bytes:
    """Return the text of one posteriordb data set."""
    if name == "eight_schools":
        return json.dumps(EIGHT_SCHOOLS).encode()
    if not os.environ.get("POSTERIORDB"):
        raise FileNotFoundError(f"Set POSTERIORDB to the folder that holds {name}.json.zip.")
    with zipfile.ZipFile(Path(os.environ["POSTERIORDB"]) / f"{name}.json.zip") as archive:
        return archive.read(f"{name}.json")


def read(name: str) -> dict:
    """Return one posteriordb data set: arrays for lists, Python numbers otherwise."""
    raw = json.loads(read_json(name))
    return {
        key: np.array(value) if isinstance(value, list) else value for key, value in raw.items()
    }


def _wells(d: dict) -> tuple:
    dist, arsenic, educ = (
        (d[key] - d[key].mean()) / unit
        for key, unit in (("dist", 100), ("arsenic", 1), ("educ", 4))
    )
    columns = [dist, arsenic, educ, dist * arsenic, dist * educ, arsenic * educ]
    return np.column_stack(columns), d["switched"]


def _radon(d: dict) -> tuple:
    return d["J"], d["county_idx"] - 1, d["floor_measure"], d["log_radon"]


def _election88(d: dict) -> tuple:
    groups = ["age", "edu", "age_edu", "state", "region_full"]
    sizes = {group: d[f"n_{group}"] for group in groups}
    indices = [d[group] - 1 for group in groups]
    return sizes, *indices, d["black"], d["female"], d["v_prev_full"], d["y"]


ARGUMENTS = {
    "eight_schools": ("eight_schools", lambda d: (d["sigma"], d["y"])),
    "kidiq": ("kidiq", lambda d: (d["mom_hs"], d["mom_iq"], d["kid_score"])),
    "diamonds": ("diamonds", lambda d: (d["X"][:, 1:], d["Y"])),
    "wells": ("wells_data", _wells),
    "radon": ("radon_all", _radon),
    "election88": ("election88", _election88),
    "irt_2pl": ("irt_2pl", lambda d: (d["y"],)),
    "gauss_mix": ("low_dim_gauss_mix", lambda d: (d["y"],)),
    "garch": ("garch", lambda d: (d["sigma1"], d["y"])),
    "hmm": ("hmm_example", lambda d: (d["y"],)),
    "gp_poisson": ("gp_pois_regr", lambda d: (d["x"], d["k"])),
}
LOOPS = ["wells_loop", "radon_loop"]
FIRST = list(ARGUMENTS)
NAMES = [*ARGUMENTS, *LOOPS]


def data_set(name: str) -> str:
    """Return posteriordb's name for the data of a model."""
    return WIDER[name].data if name in WIDER else ARGUMENTS[name.removesuffix("_loop")][0]


def arguments(name: str) -> tuple:
    """Return the data that the named model takes."""
    if entry := WIDER.get(name):
        data = read(entry.data)
        own = (
            data[key[:-2]] - 1 if key.endswith("-1") else data[key] for key in entry.keys.split()
        )
        return *entry.first, *own, *entry.last
    _, select = ARGUMENTS[name.removesuffix("_loop")]
    return select(read(data_set(name)))


def function(name: str):
    """Return the named model function."""
    # The benchmark reads data through this module before it starts to time `import ppl`.
    module = WIDER[name].module if name in WIDER else "models"
    return getattr(importlib.import_module(f"benchmarks.suite.{module}"), name)


def posterior(name: str):
    """Return the named model with its data."""
    return function(name)(*arguments(name))


def reference(name: str) -> dict:
    """Return each parameter's `mean`, `sd` and `ess`, and the `logdensity` at those means."""
    figures = json.loads(Path(__file__).with_name("reference.json").read_text())
    return figures[name.removesuffix("_loop")]
