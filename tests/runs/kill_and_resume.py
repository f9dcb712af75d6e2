"""A script that kills stored runs at seeded moments, finishes them, and prints what it found.

Children are forked from this warm process, which is why it is not pytest's own. A moment is the
n-th operation on a file, since nothing else changes what a crash leaves behind.
"""

import itertools
import json
import os
import signal
import sys
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import xarray as xr

from ppl import NUTS, sample
from ppl.inference import mcmc
from tests.runs.models import assert_same_draws, line

OPERATIONS = {"open", "os.rename", "os.mkdir", "os.rmdir", "os.remove"}
operations, fatal = [], None


def audit(event, arguments):
    if event in OPERATIONS and (event != "open" or arguments[2] & os.O_CREAT):
        if len(operations) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        operations.append(str(arguments[event == "os.rename"]))


def first_on(ending):
    return next(index for index, path in enumerate(operations) if path.endswith(ending))


def run(store):
    return sample(line(), NUTS(200), 90, chains=2, seed=1, keep=["beta"], store=store)


warnings.simplefilter("ignore")
sys.dont_write_bytecode = True
sys.addaudithook(audit)
whole = run(None)
mcmc.BLOCK_SIZE = 1500
import_module("ppl.runs.store")
operations.clear()
assert_same_draws(run("unbroken.zarr"), whole)
# The phases are making the store, warming up and drawing.
checkpoint, draw = "unbroken.zarr/sample_stats/zarr.json", "unbroken.zarr/posterior/beta/c/0/0"
edges = [0, first_on(checkpoint) + 1, first_on(draw), len(operations)]
rng = np.random.default_rng(0)
phases = zip(itertools.pairwise(edges), [2, 3, 5], strict=True)
moments = np.concatenate([rng.choice(range(*ends), count, replace=False) for ends, count in phases])

reached = []
for moment in moments:
    store = Path(f"{moment}.zarr")
    if (child := os.fork()) == 0:
        operations, fatal = [], moment
        try:
            run(store)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, moment
    if store.exists():
        attributes = json.loads((store / "sample_stats/zarr.json").read_text())["attributes"]
        reached.append(json.loads(attributes["sampler_state"])["states"][0]["iteration"])
    else:
        reached.append(-1)
    assert_same_draws(run(store), whole)
assert_same_draws(xr.open_datatree(store, engine="zarr", consolidated=False), whole)
print(json.dumps(reached))
