"""Every backend against plain NumPy and finite differences, on random programs.

Set PROGRAMS to run more of them.
"""

import os

import numpy as np
import pytest

from ppl.backends import prepare
from ppl.tracing import resolve
from tests.compiler.programs import Program


@pytest.mark.filterwarnings("ignore:invalid value")  # from the unselected arm of np.where
@pytest.mark.parametrize("seed", range(int(os.environ.get("PROGRAMS", 40))))
def test_backends_agree_with_numpy(seed):
    program = Program(seed)
    print(program.source)
    traced_at, point = np.random.default_rng(seed).normal(size=(2, program.dim))

    def run(ad):
        return prepare(ad, lambda x: (resolve(program.f)(x), []), traced_at)(point)

    expected, differences = program.f(point.copy()), run("finite")[1]
    scale = 1 + np.abs(differences).max()
    # A steep program defeats central differences. A shorter step shows by how much.
    steps = 1e-7 * np.eye(program.dim)
    finer = np.array([program.f(point + h) - program.f(point - h) for h in steps]) / 2e-7
    tolerance = 1e-5 * scale + 2 * np.abs(finer - differences).max()
    results = {ad: run(ad) for ad in ("forward", "reverse", "compiled")}
    for ad, (value, gradient) in results.items():
        assert value == pytest.approx(expected, rel=1e-9, abs=1e-9), ad
        assert gradient == pytest.approx(results["forward"][1], abs=1e-9 * scale), ad
        assert gradient == pytest.approx(differences, abs=tolerance), ad
