"""Fitting any structure of parameters by stochastic gradient descent."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppl.backends import Differentiator, prepare
from ppl.backends.structures import flatten, leaves_of
from ppl.errors import ModelError
from ppl.fitting.progress import ProgressBar
from ppl.tracing import resolve


@dataclass(frozen=True)
class Adam:
    """Kingma and Ba's optimizer: each step is a running mean gradient over its running size."""

    learning_rate: float = 1e-3
    beta1: float = field(default=0.9, kw_only=True)
    beta2: float = field(default=0.999, kw_only=True)
    epsilon: float = field(default=1e-8, kw_only=True)

    def __post_init__(self) -> None:
        rates = 0 < self.learning_rate < math.inf and self.epsilon > 0
        if not (rates and 0 <= self.beta1 < 1 and 0 <= self.beta2 < 1):
            raise ValueError(f"{self} needs a positive rate and epsilon, and betas in [0, 1).")

    def _start(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from each gradient in turn to the step to take."""
        mean: Any = 0.0
        square: Any = 0.0
        count = 0

        def step(gradient: np.ndarray) -> np.ndarray:
            nonlocal mean, square, count
            count += 1
            mean = self.beta1 * mean + (1 - self.beta1) * gradient
            square = self.beta2 * square + (1 - self.beta2) * gradient**2
            size = np.sqrt(square / (1 - self.beta2**count)) + self.epsilon
            return -self.learning_rate / (1 - self.beta1**count) * mean / size

        return step


@dataclass(frozen=True)
class Training:
    """The final parameters, in the structure of the first, and the loss before each step."""

    params: Any
    losses: np.ndarray


def train(
    loss: Callable[[Any, Any], Any],
    params: Any,
    data: Any,
    *,
    optimizer: Adam = Adam(1e-3),  # noqa: B008 (it is immutable)
    steps: int,
    batch_size: int | None = None,
    seed: Any = None,
    ad: Differentiator = "auto",
    progress: bool = True,
) -> Training:
    """Minimise `loss(params, batch)`, starting from `params`, which is left as it was.

    `data` is an array, or a structure of arrays with the same number of rows. A batch has that
    structure and `batch_size` rows, drawn without replacement, or else all of them. A DataFrame
    arrives as a dict of its columns. The loss is compiled once, for all batches.
    """
    if operator.index(steps) < 0:
        raise ValueError(f"steps must not be negative, but it is {steps}.")
    if not isinstance(optimizer, Adam):
        raise TypeError(f"optimizer must be like Adam(1e-3), but it is {optimizer!r}.")
    x, unflatten = flatten(params)
    if not len(x):
        raise TypeError(f"There are no floats to train in {params!r}. Write 2.0 for 2.")
    columns, rebuild = _columns(data)
    batches = _batches(columns, batch_size, np.random.default_rng(seed))

    def objective(vector: Any, *batch: Any) -> tuple[Any, list[Any]]:
        rows = batch or [column.copy() for column in columns]
        return resolve(loss)(unflatten(vector), rebuild(rows)), []

    batch = next(batches)
    prepared = prepare(ad, objective, x, *batch)
    step, losses = optimizer._start(), np.empty(steps)
    with ProgressBar(progress) as bar:
        for done in range(steps):
            losses[done], gradient = prepared(x, *batch)
            if not (math.isfinite(losses[done]) and np.isfinite(gradient).all()):
                raise _diverged(done, losses[done])
            x, batch = x + step(gradient), next(batches)
            bar.show(done + 1, steps, "Training", f"loss {losses[done]:.5g}")
    return Training(unflatten(x), losses)


def _diverged(done: int, loss: float) -> ModelError:
    problem = "the gradient is not finite" if math.isfinite(loss) else f"the loss is {loss}"
    advice = "Try a smaller learning rate" if done else "Check the starting parameters"
    return ModelError(f"At step {done + 1} {problem}.\n{advice}, and look for NaN in the data.")


def _columns(data: Any) -> tuple[list[np.ndarray], Callable[[Any], Any]]:
    """Return the arrays of the data, and a function that gives others the data's structure."""

    def is_table(item: object) -> bool:
        return hasattr(type(item), "columns") and hasattr(type(item), "__array__")

    def is_column(item: Any) -> bool:
        if isinstance(item, list):
            return bool(item) and np.isscalar(item[0]) and not isinstance(item[0], str)
        return hasattr(type(item), "__array__") and np.ndim(item) > 0

    tables, rebuild = leaves_of(data, is_table)
    data = rebuild([{name: table[name] for name in table.columns} for table in tables])
    columns, rebuild = leaves_of(data, is_column)
    if any(map(np.ma.is_masked, columns)):
        raise ValueError("The data has masked entries. Drop their rows, or fill them.")
    return [np.asarray(column) for column in columns], rebuild


def _batches(
    columns: list[np.ndarray], size: int | None, rng: np.random.Generator
) -> Iterator[list[np.ndarray]]:
    """Yield batches of rows for ever, from one shuffle after another; none if there is no size."""
    while size is None:
        yield []
    counts = sorted({len(column) for column in columns})
    if len(counts) != 1:
        raise ValueError(f"Batches need arrays with one number of rows, but the data has {counts}.")
    if not 0 < operator.index(size) <= counts[0]:
        raise ValueError(f"batch_size is {size}, but the data has {counts[0]} rows.")
    if wrong := [column.dtype for column in columns if column.dtype.kind not in "fiub"]:
        raise TypeError(f"Batches hold numbers, not {wrong[0]}. Give labels integer codes.")
    while True:
        order = rng.permutation(counts[0])
        for start in range(0, len(order) - size + 1, size):
            yield [column[order[start : start + size]] for column in columns]
