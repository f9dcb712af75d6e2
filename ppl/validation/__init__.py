"""Judging a model by fitting it again: to part of its data, or to data that it simulates.

`refits` runs the fits. `row_latents` integrates out what only a left-out row informs, and `elpd`
gives the scores ArviZ's form.
"""

from ppl.validation.calibration import calibrate
from ppl.validation.leaving_out import cross_validate, loo

__all__ = ["calibrate", "cross_validate", "loo"]
