"""Choosing how to trace a loop: pass by pass, once for all passes, or as a native `while`."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from functools import partial
from types import CellType
from typing import Any

from ppl.tracing.array import is_live
from ppl.tracing.control.branches.flow import Block, Flow, current_paths
from ppl.tracing.control.branches.merging import Unmergeable
from ppl.tracing.control.loops.carrying import LoopFacts, refuse_loop
from ppl.tracing.control.loops.once import can_trace_once, trace_once
from ppl.tracing.control.loops.sequences import Indexable, indexable, is_long, plain
from ppl.tracing.control.loops.skimming import Skim
from ppl.tracing.control.loops.whiles import trace_while
from ppl.tracing.control.snapshots import closure_of
from ppl.tracing.limits import passes
from ppl.tracing.runs import state

# An iterator may never run out, so at most this many of its passes may follow a traced `break`.
_MOST_MASKED = 200
# A loop of this many passes that holds a long loop is traced once, so as not to repeat its code.
_FEW = 3


class LoopFlow(Flow):
    """The control flow of a call that may have loops."""

    def repeat(self, facts: tuple[Any, ...], body: Block, orelse: Block) -> bool | None:
        """Run a `while`, whose body starts with its test."""
        one_pass = partial(self.until, "continue", body)
        return self._loop(partial(_run_while, self, LoopFacts(*facts), one_pass, body), orelse)

    def each(
        self, facts: tuple[Any, ...], items: Iterable[Any], body: Block, orelse: Block
    ) -> bool | None:
        """Run a `for`."""
        return self._loop(partial(_run_for, self, LoopFacts(*facts), items, body), orelse)

    def _loop(self, passes: Block, orelse: Block) -> bool | None:
        outer = self.targets

        def whole() -> bool | None:
            if self.until("done", passes):
                return True
            with self.aimed(outer):
                return orelse()

        return self.until("break", whole)


def run_function(body: Block, is_model: bool) -> Any:
    """Run the body of a rewritten function. One that reaches its end returns None."""
    flow = LoopFlow(body)
    return flow.run(lambda: body(flow) or (not is_model and flow.leave("return", None)))


def _run_while(
    flow: Flow, facts: LoopFacts, one_pass: Block, body: Block, *cells: CellType
) -> bool:
    """Run a `while` pass by pass, and trace the rest once when a test on a parameter may end it.

    By then its variables have been set, so their shapes are known.
    """
    paths = current_paths()
    mask, spare = paths.mask, facts.peeled
    while not one_pass():
        if paths.mask is not mask:
            if not spare:
                return trace_while(flow, facts, one_pass, body, *cells)
            spare -= 1
    return True


def _run_for(flow: Flow, facts: LoopFacts, items: Iterable[Any], body: Block) -> bool | None:
    """Run a `for` in the best way that the hints still allow."""
    if not state.run and state.skim and state.skim.is_on:
        return _skim(flow, facts, items, body, state.skim)
    sequence = indexable(items) if state.run and state.run.merges else None
    if sequence and state.run:
        sequence = sequence._replace(length=state.run.decided(sequence.length))
        is_worth = "long" in facts.hints or is_long(sequence.length)
        if is_worth and can_trace_once(facts, sequence.length):
            with _retrace_on_error(facts, "unroll"):
                return trace_once(flow, facts, sequence, body)
        if is_live(sequence.length):
            return _count(flow, facts, sequence, body, 0)
    return _unroll(flow, facts, items, sequence, body)


def _unroll(
    flow: Flow, facts: LoopFacts, items: Iterable[Any], sequence: Indexable | None, body: Block
) -> bool:
    """Trace a `for` pass by pass, and change course if a pass shows that to be a poor choice."""
    paths = current_paths()
    mask, masked = paths.mask, 0
    tried, numbered = paths.hints.tried.total(), paths.numbered
    is_indexed = sequence and type(items) is Indexable and paths.loop
    order = map(sequence.at, range(sequence.length)) if sequence and is_indexed else plain(items)
    for done, item in enumerate(passes(order, facts.place), 1):
        if flow.until("continue", partial(body, item)):
            return True
        has_some_left = paths.mask is not mask  # Some points have left the loop by a jump.
        if sequence is None:
            if has_some_left and not isinstance(items, Sized):
                masked += 1
            if masked > _MOST_MASKED:
                refuse_loop("an iterator gives the passes")
            continue
        if sequence.length >= _FEW and paths.hints.tried.total() > tried:
            paths.hints.retrace(facts.place, "long")
        if sequence.length > 1 and paths.loop and paths.numbered > numbered:
            # A line has numbered its calls by the outer loop's passes, and a second pass of this
            # loop would put them out of order.
            paths.hints.retrace(facts.place, "long")
        may_count = paths.hints.can_retrace and "mask" not in facts.hints
        if has_some_left and may_count and is_long(sequence.length - done):
            with _retrace_on_error(facts, "mask"):
                return _count(flow, facts, sequence, body, done)
    return False


def _skim(flow: Flow, facts: LoopFacts, items: Iterable[Any], body: Block, skim: Skim) -> bool:
    """Run a plain loop, but trace the rest of it once if that is long."""
    sequence = None if facts.peeled or "unroll" in facts.hints else indexable(items)
    since = skim.passes
    for done, item in enumerate(passes(plain(items), facts.place), 1):
        if flow.until("continue", partial(body, item)):
            return True
        left = sequence.length - done if sequence else 0
        if skim.is_due(since, done, left) and sequence:
            break
    else:
        return False
    rebound = [cell for name, cell in closure_of(body).items() if name in facts.rebound]
    skim.passes += (skim.passes - since) // done * left
    with _retrace_on_error(facts, "unroll"), skim.tracing([body, *flow.roots], rebound):
        if not can_trace_once(facts, left):
            refuse_loop("a pass is skimmed")
        return bool(trace_once(flow, facts, sequence.after(done), body))


def _count(flow: Flow, facts: LoopFacts, sequence: Indexable, body: Block, done: int) -> bool:
    """Run the rest of a `for` as a `while` that counts."""
    counter = CellType(done)

    def end_if_last() -> bool | None:
        is_more = counter.cell_contents < sequence.length
        return flow.branch(is_more, lambda: False, partial(flow.leave, "done"))

    def one_pass() -> bool | None:
        item = sequence.at(counter.cell_contents)
        counter.cell_contents += 1
        return flow.until("continue", partial(body, item)) or end_if_last()

    flow.roots.append(counter)
    try:
        loop = trace_while if done else _run_while
        return end_if_last() or loop(flow, facts, one_pass, body, counter)
    finally:
        flow.roots.pop()


@contextmanager
def _retrace_on_error(facts: LoopFacts, hint: str) -> Iterator[None]:
    """Start the recording again with a hint if the block raises.

    A body that cannot take a traced position may fail in any way, so every exception counts. None
    is lost: a real fault in the body is raised again when the loop runs pass by pass.
    """
    hints = current_paths().hints
    hints.open.append(facts.place)
    try:
        yield
    except Exception as error:
        # The first pass may set the name, or be the odd one, as in `p[z[t - 1]] if t else start`.
        if isinstance(error.__context__ or error, NameError | Unmergeable):
            facts.peel_more()
        hints.retrace(facts.place, hint)
        raise
    finally:
        hints.open.pop()
