"""What truncation, censoring and hurdles cost, as multiples of the plain distribution.

Run from the repository's root: python -m benchmarks.tails
"""

import time
from collections.abc import Callable

import numpy as np

from ppl import (
    Gamma,
    LogDensity,
    LogNormal,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
    censored,
    hurdle,
    model,
    predict,
    sample,
    truncated,
    zero_inflated,
)

ROWS = 5000
FAMILIES = {
    "Gamma": lambda mean, shape: Gamma(shape, mean / shape),
    "StudentT": lambda mean, shape: StudentT(shape, mean, shape / 2),
    "Poisson": lambda mean, shape: Poisson(mean),
    "NegativeBinomial": lambda mean, shape: NegativeBinomial(mean=mean, dispersion=shape),
}
FORMS = {
    "truncated at 1": lambda plain: truncated(plain, lower=1),
    "truncated at 6": lambda plain: truncated(plain, upper=6),
    "censored at 6": lambda plain: censored(plain, upper=6),
}


@model
def regression(x, y, family):
    coefficients = ~Normal(0, 1).expand(2)
    shape = ~LogNormal(1, 1)
    y = ~family(np.exp(coefficients[0] + coefficients[1] * x), shape)


def simulated(family: Callable, rows: int = ROWS, mean: float = 3.0):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(rows)
    return regression(x, family(mean * np.exp(0.5 * x), 3.0).sample(rng), family)


def least_seconds(task: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        task()
        times.append(time.process_time() - start)
    return min(times)


def gradient_seconds(family: Callable) -> float:
    density, point = LogDensity(simulated(family), "compiled"), np.array([1.1, 0.5, 1.1])
    return least_seconds(lambda: density.value_and_grad(point), 20)


def prediction_seconds(wrap: Callable, mean: float) -> float:
    m = simulated(lambda *p: wrap(FAMILIES["NegativeBinomial"](*p), 0.3), 1000, mean)
    trace = sample(m, draws=500, chains=2, cores=1, seed=0, progress=False)
    return least_seconds(lambda: predict(m, trace, seed=0), 2)


def main() -> None:
    print(f"{'One gradient':<18}{'ns a row':>9}", *(f"{form:>16}" for form in FORMS))
    for name, family in FAMILIES.items():
        plain = gradient_seconds(family)
        costs = (gradient_seconds(lambda *p, w=w, f=family: w(f(*p))) for w in FORMS.values())
        print(f"{name:<18}{plain / ROWS * 1e9:9.1f}", *(f"{c / plain:15.1f}x" for c in costs))
    for mean in (3.0, 0.3):
        ratio = prediction_seconds(hurdle, mean) / prediction_seconds(zero_inflated, mean)
        print(f"predict, hurdle over zero-inflated, with a mean of {mean}: {ratio:.1f}x")


if __name__ == "__main__":
    main()
