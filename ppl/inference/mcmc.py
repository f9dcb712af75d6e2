"""Drive Markov chains from stretch to stretch, and lose no draws when that is cut short.

After each stretch its draws are named and handed to a `Destination`, with a checkpoint.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ppl.errors import ConvergenceWarning, warn
from ppl.fitting.chains import Chains, Process, Stretch
from ppl.fitting.method import Method
from ppl.fitting.options import Options
from ppl.fitting.progress import ProgressBar
from ppl.gibbs.blocks import MarkovSampler
from ppl.inference.background import background_of
from ppl.inference.processes import process_of
from ppl.language import Model
from ppl.runs.checkpoint import Checkpoint
from ppl.runs.destination import Destination, InMemory
from ppl.runs.identity import positions_of, probe
from ppl.runs.plan import TracePlan
from ppl.traces import Trace, convergence_problems, preload_container
from samplers.meeting import meet
from samplers.results import named_statistics
from samplers.threads import State, iterations_in, single_threaded_blas

# A stretch draws at most about this many numbers, so that neither a stored run nor what `keep`
# leaves out is ever in memory all at once.
BLOCK_SIZE = 2**22
# A checkpoint keeps the positions of a few draws, at which a later run checks the deterministics.
_FIRST_DRAWS, _FIRST_NUMBERS = 64, 2**11


@dataclass(frozen=True)
class MCMC(Method):
    """The method of every Markov sampler. With none, it is the default one for the model."""

    sampler: MarkovSampler | None

    _runs_chains = True

    def _sample(self, model: Model, options: Options) -> Trace:
        return sample_posterior(model, self.sampler, options)


def sample_posterior(model: Model, sampler: MarkovSampler | None, options: Options) -> Trace:
    """Return a trace of the chains' draws, and warn if they look unreliable.

    An exception in mid-run, Ctrl-C included, carries the draws so far as its `partial_trace`.
    """
    earlier = None
    if options.resume is not None:
        from ppl.runs.resuming import continuation, sampler_of

        earlier, options = continuation(options)
        sampler = sampler or sampler_of(options.resume)
    with _destination(options) as destination:
        earlier = earlier or destination.checkpoint
        if earlier is not None and not options.is_seeded:
            options.seed = earlier.identity["seed"]
        if earlier is not None:
            options.winds = earlier.identity.get("winds", False)
            then = earlier.identity["sampler"]
            options.sums = then["name"] != "Gibbs" or "summed" in then
        start = perf_counter()
        process = process_of(model, sampler, options)
        compile_time = perf_counter() - start
        plan = TracePlan(process, options, earlier)
        destination.begin(plan)

        try:
            with single_threaded_blas():
                with ProgressBar(options.progress) as bar:
                    driver = Driver(process, options, plan, destination, earlier, compile_time)
                    driver.run(bar)
                driver.audit()
            background = background_of(process, driver.visited())
            problems = convergence_problems(*destination.to_check(), background)
            trace = destination.trace()
            if problems:
                warn("\n- ".join(["The draws may be unreliable:", *problems]), ConvergenceWarning)
            return trace
        except BaseException as error:
            if destination.draws:
                with suppress(Exception):
                    vars(error)["partial_trace"] = destination.trace()
                    error.add_note(
                        f"The {destination.draws} draws that each chain had made are in this "
                        "exception's partial_trace."
                    )
            raise


def _destination(options: Options) -> AbstractContextManager[Destination]:
    if options.store is None:
        return nullcontext(InMemory(options))
    from ppl.runs.store import open_store

    return open_store(options.store)


class Driver:
    """Takes chains from their start, or from a checkpoint, to the end of the plan."""

    def __init__(
        self,
        process: Process,
        options: Options,
        plan: TracePlan,
        destination: Destination,
        earlier: Checkpoint | None,
        compile_time: float,
    ) -> None:
        self._process, self._options, self._plan = process, options, plan
        self._destination, self._compile_time = destination, compile_time
        self._sampling_time = earlier.sampling_time if earlier else 0.0
        # A run that goes on after an interrupt first repeats some of these.
        self._earlier_draws = earlier.draws if earlier else 0
        self._end = process.warmup + options.draws * options.thin
        self._chains: Any = Chains(process, options, earlier.states if earlier else None)
        self._states: list[State] = self._chains.save()
        self._attrs: dict[str, Any] = {}
        self._first_positions = np.empty((options.chains, 0, process.dim))
        if earlier is not None and earlier.first_positions is not None:
            self._first_positions = earlier.first_positions
        self._visited = np.empty((0, 0, 0))  # For the audit: the draws of the longest stretch.
        self._began = perf_counter() - compile_time
        if options.executor is not None:
            from ppl.remote.chains import RemoteChains

            prepare = partial(process_of, process.model, process.sampler)
            self._chains = RemoteChains(process, options, self._states, prepare)

    def run(self, bar: ProgressBar) -> None:
        """Run every stretch. Whatever ends one early, first deliver what all chains had drawn."""
        chains, options = self._chains, self._options
        length = chains.shortest
        if options.store is not None and self._destination.checkpoint is None:
            self._deliver(self._next(0, length), self._states)  # No draws yet: it makes the store.
        if self._process.is_native and options.store is None:
            # Most runs are then one stretch. Otherwise stretches start short and grow.
            length = max(length, iterations_in(chains.seconds, chains.step_cost * options.chains))
        while (done := self._states[0]["iteration"]) < self._end:
            stretch = self._next(done, length)
            began, compiled = perf_counter(), self._process.late_compile_time
            try:
                try:
                    self._advance(stretch, done, lambda: self._report(bar))
                finally:
                    compiling = self._process.late_compile_time - compiled
                    self._sampling_time += (seconds := perf_counter() - began - compiling)
                    self._compile_time += compiling
                writing = self._deliver(stretch, chains.save())
            except BaseException:
                # The states are those from before the stretch: a resumed run repeats its draws.
                with suppress(Exception):
                    self._deliver(stretch, self._states)
                raise
            pace = (stretch.until - done) / max(seconds, 1e-6)
            fitting = int(pace * max(chains.seconds, 5 * writing))
            length = max(chains.shortest, min(4 * length, fitting))
            self._report(bar)

    def _advance(self, stretch: Stretch, done: int, poll: Callable[[], None]) -> None:
        """Run a stretch. On the way, let the chains learn from each other at their meeting."""
        chains, meeting = self._chains, self._process.meeting
        if meeting is not None and done <= meeting < stretch.until:
            chains.advance(stretch._replace(until=meeting), poll)
            for index, state in meet(chains.save()).items():
                chains.replace(index, state)
        chains.advance(stretch, poll)

    def visited(self) -> np.ndarray:
        """Return some (chain, draw, dim) positions of the finished run."""
        known = [self._visited, self._first_positions, positions_of(self._states)[:, None]]
        return next(rows for rows in known if rows.size)

    def audit(self) -> None:
        """Audit the finished run, and record that unless this call has changed nothing."""
        record = self._process.audit.run(self.visited(), perf_counter() - self._began)
        if self._attrs and (checkpoint := self._destination.checkpoint):
            self._destination.commit(checkpoint, self._attrs | record)

    def _next(self, done: int, length: int) -> Stretch:
        """Plan a stretch of about `length` iterations, which ends on a draw that is kept."""
        process, options = self._process, self._options
        chains, warmup, thin = options.chains, process.warmup, options.thin
        room = max(1, BLOCK_SIZE // (chains * self._plan.width))
        is_whole = self._end - done <= length and options.draws <= room and not options.keep_warmup
        if done >= warmup or is_whole:
            first = max(done, warmup)
            count = min((self._end - first) // thin, max(1, length // thin), room)
            until = first + count * thin
        else:
            first, thin, until = done, 1, min(warmup, done + length)
            count = min(until - done, room) if options.keep_warmup else 0
            until = done + count if count else until
        positions = np.empty((chains, count, process.dim))
        stats = np.empty((chains, count, len(process.statistics)))
        return Stretch(until, first, thin, positions, stats)

    def _deliver(self, stretch: Stretch, states: list[State]) -> float:
        """Hand over the draws that all chains have reached, and return how long writing took."""
        process, destination = self._process, self._destination
        count = max(0, min(self._chains.iterations) - stretch.first) // stretch.thin
        positions, stats = stretch.positions[:, :count], stretch.stats[:, :count]
        is_warmup = stretch.first < process.warmup
        start = stretch.first if is_warmup else (stretch.first - process.warmup) // stretch.thin
        if not is_warmup and count > self._visited.shape[1]:
            self._visited = positions
        variables = {}
        if positions.size:
            for name, values in process.variables(positions.reshape(-1, process.dim)).items():
                variables[name] = values.reshape(*positions.shape[:2], *values.shape[1:])
        draws = max(self._earlier_draws, 0 if is_warmup else start + count)
        probes, first = probe(process, positions_of(states)), self._first_positions
        room = min(_FIRST_DRAWS, _FIRST_NUMBERS // (len(states) * process.dim)) - start
        if not is_warmup and states is not self._states and start == first.shape[1] and room > 0:
            first = np.concatenate([first, positions[:, :room]], axis=1)
        identity, seconds = self._plan.identity, self._sampling_time
        checkpoint = Checkpoint(identity, states, probes, draws, seconds, first)
        attrs = {
            "seed": self._options.seed,
            "sampling_time": self._sampling_time,
            "compile_time": self._compile_time,
            **process.describe(states),
            "gradient_evaluations": sum(state["gradient_evaluations"] for state in states),
        }
        began = perf_counter()
        if positions.size:
            prefix = "warmup_" if is_warmup else ""
            destination.write(f"{prefix}posterior", start, variables)
            named = named_statistics(stats, process.statistics)
            destination.write(f"{prefix}sample_stats", start, named)
        destination.commit(checkpoint, attrs)
        self._states, self._attrs, self._first_positions = states, attrs, first
        return perf_counter() - began

    def _report(self, bar: ProgressBar) -> None:
        iterations = self._chains.iterations
        if min(iterations) < self._end:
            preload_container()
            stage = "Warming up" if min(iterations) < self._process.warmup else "Sampling"
            note = f"divergences: {self._chains.divergences}"
            bar.show(sum(iterations), len(iterations) * self._end, stage, note)
