"""`sample_many`: many fits, of which any may fail without harming the rest."""

import inspect
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from ppl.errors import ConvergenceWarning, warn
from ppl.fitting.options import SEED_BITS, Options, Pool
from ppl.fitting.progress import ProgressBar
from ppl.inference.sampling import SamplerChoice, method_of, run_method, sample
from ppl.language import Model, require_model
from ppl.remote.tasks import Workers, holding_warnings
from ppl.traces import Trace

# A fit's trace, or the exception that ended it, and its warnings.
Outcome = tuple[Any, list[Warning]]
_MOST_NAMED = 5


def sample_many(
    models: Iterable[Model],
    sampler: SamplerChoice = None,
    draws: int = 1000,
    *,
    seed: int | None = None,
    executor: Pool | None = None,
    progress: bool = True,
    **options: Any,
) -> list[Trace | Exception]:
    """Return a trace for each model, in order. A fit that fails has its exception in its place.

    Failures share one warning, and so do the fits' own warnings of each kind. Ctrl-C returns the
    fits that have finished, with a `concurrent.futures.CancelledError` for each of the others.

    Args:
        models: model functions that have been called with their data.
        sampler: as for `sample`.
        draws: as for `sample`.
        seed: gives each fit a seed of its own, which its trace records, whatever the executor.
        executor: a Dask client or a `concurrent.futures.Executor`, on which each fit is one task.
            None fits one model after another.
        progress: show a bar that counts the fits.
        options: the other arguments of `sample` but `resume` and `store`. With an executor,
            `cores` is 1 unless it is given.
    """
    if isinstance(models, Model) or not isinstance(models, Iterable):
        raise ValueError(f"models must be a list, as in [model(y) for y in data], not {models!r}.")
    models = [require_model(m) for m in models]
    method = method_of(sampler)
    if executor is not None:
        options.setdefault("cores", 1)
    each = options_for_each(len(models), draws=draws, seed=seed, **options)
    fits = [(run_method, m, method, own) for m, own in zip(models, each, strict=True)]
    outcomes: dict[int, Outcome] = {}
    try:
        run_each(fits, executor, progress, outcomes)
    except KeyboardInterrupt:
        if not outcomes:
            raise
        warn(f"Interrupted after {len(outcomes)} of {len(fits)} fits. The rest are cancelled.")
    report(dict(sorted(outcomes.items())), len(fits))
    cancelled = CancelledError("The fit was interrupted.")
    return [outcomes[i][0] if i in outcomes else cancelled for i in range(len(fits))]


def options_for_each(count: int, **options: Any) -> list[Options]:
    """Check arguments of `sample` once, and give each of `count` fits a seed of its own."""
    for name in {"resume", "store"} & options.keys():
        raise ValueError(f"{name}= is for one run. Call sample for each model to use it.")
    try:
        call = inspect.signature(sample).bind(None, progress=False, **options)
    except TypeError as error:
        raise TypeError(f"The options are those of sample(), which {error}") from None
    call.apply_defaults()
    shared = Options(**{k: v for k, v in call.arguments.items() if k not in ("m", "sampler")})
    words = np.random.SeedSequence(shared.seed).generate_state(count, np.uint64)
    return [replace(shared, seed=word >> (64 - SEED_BITS)) for word in words.tolist()]


def run_each(
    fits: Sequence[tuple[Any, ...]],
    executor: Pool | None,
    progress: bool,
    outcomes: dict[int, Outcome],
) -> None:
    """Call each fit, a function and its arguments, and fill in `outcomes` as they end."""
    with ProgressBar(progress) as bar:

        def poll() -> None:
            bar.show(len(outcomes), len(fits), "Fitting", f"{len(outcomes)} of {len(fits)} models")

        source = _in_turn(fits) if executor is None else _on(Workers(executor), fits, poll)
        with closing(source):
            for index, outcome in source:
                outcomes[index] = outcome
                poll()


def _fit(function: Callable[..., Any], *args: Any) -> Outcome:
    with holding_warnings() as held:
        return function(*args), held


def _attempt(function: Callable[..., Outcome], *args: Any) -> Outcome:
    try:
        return function(*args)
    except Exception as error:
        return error, []


def _in_turn(fits: Sequence[tuple[Any, ...]]) -> Generator[tuple[int, Outcome], None, None]:
    for index, fit in enumerate(fits):
        yield index, _attempt(_fit, *fit)


def _on(
    workers: Workers, fits: Sequence[tuple[Any, ...]], poll: Callable[[], None]
) -> Generator[tuple[int, Outcome], None, None]:
    pending: dict[Future, int] = {}
    try:
        for index, fit in enumerate(fits):
            try:
                pending[workers.submit(_fit, *fit)] = index
            except Exception as error:  # It cannot travel, or the executor has broken.
                yield index, (error, [])
        while pending:
            if task := workers.finished():
                yield pending.pop(task), _attempt(workers.result, task)
            poll()
    finally:
        for task in pending:
            task.cancel()


def report(outcomes: dict[int, Outcome], count: int) -> None:
    """Give one warning for the failures, and one for each kind that the fits gave."""
    failures = {i: error for i, (error, _) in outcomes.items() if isinstance(error, Exception)}
    if failures:
        error = next(iter(failures.values()))
        what = "failed, each with its exception in place of a trace"
        warn(_summary(list(failures), count, what, f"{type(error).__name__}: {error}"))
    kinds: dict[type[Warning], dict[int, list[str]]] = {}
    for index, (_, held) in outcomes.items():
        for warning in held:
            kinds.setdefault(type(warning), {}).setdefault(index, []).append(str(warning))
    for kind, messages in kinds.items():
        what = "may be unreliable" if kind is ConvergenceWarning else "gave warnings"
        warn(_summary(list(messages), count, what, "\n".join(messages[min(messages)])), kind)


def _summary(indexes: list[int], count: int, what: str, first: str) -> str:
    named = ", ".join(map(str, indexes[:_MOST_NAMED]))
    more = f" and {len(indexes) - _MOST_NAMED} more" if len(indexes) > _MOST_NAMED else ""
    return f"{len(indexes)} of {count} fits {what}: index {named}{more}. The first:\n{first}"
