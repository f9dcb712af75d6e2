"""Many fits of one model, on every core or on an executor."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ppl.errors import warn
from ppl.fitting.method import Method
from ppl.fitting.options import Options, Pool
from ppl.inference.many import Outcome, options_for_each, report, run_each
from ppl.inference.sampling import SamplerChoice, method_of, run_method
from ppl.language import Model
from ppl.remote.cores import Cores
from ppl.remote.tasks import holding_warnings
from ppl.traces import Trace
from samplers.threads import available_cores


@dataclass
class Refit:
    """One fit, to be made wherever its task runs."""

    method: Method
    options: Options

    def __call__(self, model: Model) -> Trace:
        return run_method(model, self.method, self.options)


class Refits:
    """How to fit. `options` are those of `sample`, and are checked at once."""

    def __init__(
        self,
        sampler: SamplerChoice,
        executor: Pool | None,
        progress: bool,
        options: Mapping[str, Any],
    ) -> None:
        self._method, self._executor, self._progress = method_of(sampler), executor, progress
        self._options = options
        self._given: set[str] = set()
        options_for_each(0, **options)

    @contextmanager
    def warning_once(self) -> Iterator[None]:
        """Give the model's warnings inside this block, and not again for each fit."""
        with holding_warnings() as held:
            yield
        for warning in held:
            if str(warning) not in self._given:
                self._given.add(str(warning))
                warn(str(warning), type(warning))

    def map(self, task: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Return `task(refit, *each)` for each of the arguments, or what it raised."""
        count, cores = len(arguments), available_cores()
        share = max(1, cores // count) if self._executor is None else 1
        options = options_for_each(count, **{"cores": share, **self._options})
        tasks = [
            (task, Refit(self._method, own), *each)
            for own, each in zip(options, arguments, strict=True)
        ]
        outcomes: dict[int, Outcome] = {}
        here = Cores(cores)
        try:
            run_each(tasks, self._executor or here, self._progress, outcomes)
        finally:
            here.shutdown()
        results = [outcomes[index][0] for index in range(count)]
        new = {
            index: (None, [w for w in outcomes[index][1] if str(w) not in self._given])
            for index in range(count)
        }
        report(new, count)
        return results
