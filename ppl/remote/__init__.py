"""Chains and whole fits on a Dask cluster or any executor, and how models travel there."""

from ppl.remote.many import sample_many

__all__ = ["sample_many"]
