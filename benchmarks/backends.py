"""The interpreted backends beside HIPS Autograd, which gets the same densities written by hand.

It needs `pip install autograd`. Times are of the processor, in microseconds a gradient.
"""

import time
from collections.abc import Callable

import autograd
import autograd.numpy as anp
import numpy as np

from benchmarks.suite import models
from ppl import LogDensity

rng = np.random.default_rng(0)
X, SWITCHED = rng.normal(size=(200, 4)), rng.integers(2, size=200)
SIGMA = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])


def normal(x, mean, sd):
    return anp.sum(-0.5 * ((x - mean) / sd) ** 2 - anp.log(sd) - 0.5 * np.log(2 * np.pi))


def eight_schools(x):
    mu, tau, raw = x[0], anp.exp(x[1]), x[2:]
    half_cauchy = np.log(2 / (5 * np.pi)) - anp.log1p((tau / 5) ** 2)
    prior = normal(mu, 0.0, 5.0) + half_cauchy + x[1] + normal(raw, 0.0, 1.0)
    return prior + normal(EFFECTS, mu + tau * raw, SIGMA)


def logistic(x):
    logits = x[0] + X @ x[1:]
    return anp.sum(SWITCHED * logits - anp.logaddexp(0.0, logits))


CASES = {
    "eight schools": (models.eight_schools(SIGMA, EFFECTS), eight_schools),
    "logistic, 200 rows": (models.wells(X, SWITCHED), logistic),
}


def microseconds(functions: list[Callable], x: np.ndarray) -> list[float]:
    """Time the functions in turns, so that a change of load falls on all alike."""
    rounds = []
    for _ in range(15):
        rounds.append([])
        for f in functions:
            start = time.process_time()
            for _ in range(20):
                f(x)
            rounds[-1].append((time.process_time() - start) / 20 * 1e6)
    return list(np.median(rounds, axis=0))


def main() -> None:
    print("| Model | Autograd | reverse | forward | finite | its plain runs |\n" + "|---" * 6 + "|")
    for name, (model, by_hand) in CASES.items():
        densities = [LogDensity(model, ad) for ad in ("reverse", "forward", "finite")]
        x, peer = rng.normal(size=densities[0].dim), autograd.value_and_grad(by_hand)
        assert all(np.allclose(d.value_and_grad(x)[1], peer(x)[1], atol=1e-5) for d in densities)
        functions = [peer, *(d.value_and_grad for d in densities), densities[2]]
        *times, plain = microseconds(functions, x)
        cells = [*times, plain * (1 + 2 * len(x))]
        print(f"| {name} |" + "".join(f" {cell:,.0f} |" for cell in cells))


if __name__ == "__main__":
    main()
