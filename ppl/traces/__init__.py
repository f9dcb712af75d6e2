"""Draws as ArviZ reads them, and the checks that follow every run."""

from ppl.traces.container import Trace, build_trace, preload_container
from ppl.traces.convergence import convergence_problems
from ppl.traces.labels import Labels
from ppl.traces.summary import summarize

__all__ = [
    "Labels",
    "Trace",
    "build_trace",
    "convergence_problems",
    "preload_container",
    "summarize",
]
