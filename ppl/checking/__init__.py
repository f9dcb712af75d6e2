"""Tests that users run on their own models and distributions."""

from ppl.checking.conformance import check_distribution
from ppl.checking.gradients import check_gradients

__all__ = ["check_distribution", "check_gradients"]
